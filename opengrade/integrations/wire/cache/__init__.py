"""`cache=True`: answering an app's model and embedding calls from disk."""

from opengrade.integrations.wire.cache.run import RunCache, cached_calls

__all__ = ["RunCache", "cached_calls"]
