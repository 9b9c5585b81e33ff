"""Running an app over a dataset. `docs/architecture.md` follows one item through these files."""
