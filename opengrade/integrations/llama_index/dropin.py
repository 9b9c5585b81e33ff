"""Tracing an existing LlamaIndex app in one line."""

import threading
from typing import Any

from llama_index.core import Settings
from llama_index.core.callbacks.base_handler import BaseCallbackHandler
from llama_index.core.callbacks.schema import CBEventType

from opengrade.integrations.destination import Destination
from opengrade.integrations.llama_index import capture
from opengrade.tracing.record import Step

_EVERY_EVENT = list(CBEventType)
# An engine built from an index does not take over the index's callback manager, but its parts do.
_PARTS = ("_retriever", "retriever", "_query_engine", "_response_synthesizer", "_llm", "llm")
_switching = threading.Lock()


class OpengradeCallbackHandler(BaseCallbackHandler):
    """Traces the engines, retrievers and models whose callback manager holds it.

    In `Settings.callback_manager` it traces everything, workflows and older engines included.

    Args:
        og: The instance to record to; by default, the one that is active at each call.
        tracer_provider: An OpenTelemetry provider of your own to send the spans to.
    """

    def __init__(self, *, og: Any = None, tracer_provider: Any = None) -> None:
        # Callback events miss rerankers, workflows and late streams. The handler only marks what
        # to trace, and the dispatcher's spans say what happened.
        super().__init__(_EVERY_EVENT, _EVERY_EVENT)
        self._destination = Destination(og, tracer_provider)
        capture.start_traces_with(_start_root)
        capture.HANDLERS.hold()

    @property
    def last_trace_id(self) -> str | None:
        """The trace id of the last call that this handler traced, for `log_feedback`.

        None if calls overlapped on this thread, as async ones may: use `og.span` around each.
        """
        return self._destination.last_call.trace_id()

    def __deepcopy__(self, memo: Any) -> "OpengradeCallbackHandler":
        return self

    def on_event_start(self, *args: Any, event_id: str = "", **kwargs: Any) -> str:
        return event_id

    def on_event_end(self, *args: Any, **kwargs: Any) -> None: ...

    def start_trace(self, *args: Any, **kwargs: Any) -> None: ...

    def end_trace(self, *args: Any, **kwargs: Any) -> None: ...


class LlamaIndexInstrumentor:
    """Traces every LlamaIndex call in the process. All instances share one switch."""

    _destination: Destination | None = None

    def instrument(self, *, og: Any = None, tracer_provider: Any = None) -> None:
        """Start tracing. The arguments are those of `OpengradeCallbackHandler`."""
        _switch_to(Destination(og, tracer_provider))

    def uninstrument(self) -> None:
        """Stop tracing. Handlers and experiments go on as they were."""
        _switch_to(None)


def _switch_to(destination: Destination | None) -> None:
    """Set the instrumentor's destination, and hold the hooks for as long as it has one."""
    with _switching:
        if destination is not None:
            capture.start_traces_with(_start_root)
            capture.HANDLERS.hold()
        if LlamaIndexInstrumentor._destination is not None:
            capture.HANDLERS.release()
        LlamaIndexInstrumentor._destination = destination


def _start_root(instance: Any, kind: str, name: str) -> Step | None:
    destination = (
        _asked_by(instance, depth=2)
        or _held_by(Settings._callback_manager)
        or LlamaIndexInstrumentor._destination
    )
    if destination is None:
        return None
    destination.last_call.note(step := destination.start(kind, name))
    return step


def _asked_by(instance: Any, depth: int) -> Destination | None:
    fields = getattr(instance, "__dict__", {})
    found = _held_by(fields.get("callback_manager") or fields.get("_callback_manager"))
    for name in _PARTS if depth else ():
        if found is None and name in fields:
            found = _asked_by(fields[name], depth - 1)
    return found


def _held_by(manager: Any) -> Destination | None:
    for handler in getattr(manager, "handlers", ()):
        if isinstance(handler, OpengradeCallbackHandler):
            return handler._destination
    return None
