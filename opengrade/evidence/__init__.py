"""Reading a run's steps: its answer, documents, query and usage. Nothing here does I/O."""
