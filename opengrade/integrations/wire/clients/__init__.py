"""The hooks, one module for each HTTP client. Each has `hook(module)`, which can be exited."""
