"""What users get back from a run, and read later."""
