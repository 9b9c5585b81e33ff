"""Putting the hooks on the HTTP clients, for an experiment or for the whole process."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from opengrade.integrations.destination import Destination
from opengrade.integrations.hooks import SharedHooks
from opengrade.integrations.imports import HooksOnImport
from opengrade.integrations.registry import WIRE
from opengrade.integrations.wire.exchange import trace_to

_SAME_INTERFACE = {"httpx2": "httpx"}


@cache
def hooks(module: str) -> SharedHooks:
    """The hooks on one client library, which the app has imported."""
    import_module(module)  # Waits for another thread that is still importing it.
    client = import_module(f"{__package__}.clients.{_SAME_INTERFACE.get(module, module)}")
    return SharedHooks(lambda: client.hook(sys.modules[module]))


_all_clients = HooksOnImport(WIRE.modules, hooks)


class WireInstrumentor:
    """Traces every model and embedding call in the process. All instances share one switch."""

    _is_on = False

    def instrument(self, *, og: Any = None, tracer_provider: Any = None) -> None:
        """Start tracing to an Opengrade instance, by default the active one, or to a provider."""
        trace_to(Destination(og, tracer_provider))
        if not WireInstrumentor._is_on:
            WireInstrumentor._is_on = True
            _all_clients.hold()

    def uninstrument(self) -> None:
        """Stop tracing, and take off the hooks unless an experiment is using them."""
        trace_to(None)
        if WireInstrumentor._is_on:
            WireInstrumentor._is_on = False
            _all_clients.release()
