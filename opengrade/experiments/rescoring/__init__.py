"""Adding metrics to a stored experiment."""
