"""Adding a handler to LangChain runs that were given none."""

import threading
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from opengrade.integrations.destination import in_experiment
from opengrade.integrations.hooks import SharedHooks
from opengrade.integrations.langchain.handler import RecordingHandler, enclosing_handler
from opengrade.integrations.langchain.stores import store_hooks
from opengrade.integrations.langchain.tools import tool_hooks
from opengrade.tracing import strays
from opengrade.tracing.record import current_step, suppressed

EXPERIMENT_HANDLER = RecordingHandler()
"""Records for every experiment; the current step tells it which item a run belongs to."""


class _StrayCalls(BaseCallbackHandler):
    """Notes the time of a model call that is made outside any item, and reads none of it."""

    run_inline = True

    def on_llm_start(self, *args: Any, **run: Any) -> None:
        strays.note_call()

    on_chat_model_start = on_llm_start


class _Hook:
    """LangChain asks this for a handler, as it would a context variable, when a run begins."""

    registered = False
    instrumented: RecordingHandler | None = None
    stray_calls: _StrayCalls | None = None
    is_held_for_handlers = False

    def get(self) -> BaseCallbackHandler | None:
        if suppressed.get():
            return None
        # Asked twice for every run, so the common case makes no further call.
        if current_step.get() and in_experiment():
            return EXPERIMENT_HANDLER
        return self.instrumented or self.stray_calls


_hook = _Hook()
_lock = threading.Lock()


def _handler_for_stores() -> RecordingHandler | None:
    handler = _hook.get()
    return handler if isinstance(handler, RecordingHandler) else enclosing_handler()


def _method_hooks() -> ExitStack:
    installed = ExitStack()
    installed.enter_context(store_hooks(_handler_for_stores))
    installed.enter_context(tool_hooks())
    return installed


def _experiment_hooks() -> ExitStack:
    installed = ExitStack()
    installed.enter_context(_methods)
    _hook.stray_calls = _StrayCalls()
    installed.callback(setattr, _hook, "stray_calls", None)
    return installed


_methods = SharedHooks(_method_hooks)
_experiments = SharedHooks(_experiment_hooks)


def install() -> None:
    """Record the LangChain calls that items make. LangChain has no way to remove a hook."""
    with _lock:
        if not _hook.registered:
            register_configure_hook(cast(ContextVar[Any], _hook), inheritable=True)
            _hook.registered = True


def hooks(module: str) -> AbstractContextManager[None]:
    """What the registry holds during an experiment."""
    install()
    return _experiments


class OpengradeCallbackHandler(RecordingHandler):
    """Traces the chains, graphs, retrievers, tools and models that it is passed to.

    Args:
        og: The instance to record to; by default, the one that is active at each call.
        tracer_provider: An OpenTelemetry provider of your own to send the spans to.
    """

    def __init__(self, *, og: Any = None, tracer_provider: Any = None) -> None:
        super().__init__(og=og, tracer_provider=tracer_provider)
        with _lock:
            if (
                not _hook.is_held_for_handlers
            ):  # A store that is searched directly calls no handler.
                _methods.hold()
                _hook.is_held_for_handlers = True


class LangChainInstrumentor:
    """Traces every LangChain and LangGraph call in the process. All instances share one switch."""

    def instrument(self, *, og: Any = None, tracer_provider: Any = None) -> None:
        """Start tracing. The arguments are those of `OpengradeCallbackHandler`."""
        handler = RecordingHandler(og=og, tracer_provider=tracer_provider)
        install()
        with _lock:
            if _hook.instrumented is None:
                _methods.hold()
            _hook.instrumented = handler

    def uninstrument(self) -> None:
        """Stop tracing, and take off the hooks unless an experiment is using them."""
        with _lock:
            if _hook.instrumented is not None:
                _methods.release()
            if _hook.is_held_for_handlers:
                _methods.release()
            _hook.instrumented, _hook.is_held_for_handlers = None, False
