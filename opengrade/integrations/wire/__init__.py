"""Model and embedding calls, read from the HTTP clients that every SDK sends them through."""

from opengrade.integrations.wire.capture import WireInstrumentor
from opengrade.integrations.wire.requests import NOT_A_MODEL_CALL

__all__ = ["NOT_A_MODEL_CALL", "WireInstrumentor"]
