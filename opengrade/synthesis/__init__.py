"""Writing a test set from an app's documents, with an LLM whose every draft is checked in code."""
