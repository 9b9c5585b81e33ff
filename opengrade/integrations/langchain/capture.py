"""Adding a handler to LangChain runs that were given none."""

import threading
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from typing import Any, cast

from langchain_core.tracers.context import register_configure_hook

from opengrade.integrations.destination import in_experiment
from opengrade.integrations.hooks import SharedHooks
from opengrade.integrations.langchain.handler import OpengradeCallbackHandler
from opengrade.integrations.langchain.stores import store_hooks
from opengrade.integrations.langchain.tools import tool_hooks
from opengrade.tracing.record import current_step, suppressed

EXPERIMENT_HANDLER = OpengradeCallbackHandler()
"""Records for every experiment; the current step tells it which item a run belongs to."""


class _Hook:
    """LangChain asks this for a handler, as it would a context variable, when a run begins."""

    registered = False
    instrumented: OpengradeCallbackHandler | None = None

    def get(self) -> OpengradeCallbackHandler | None:
        if suppressed.get():
            return None
        # Asked twice for every run, so the common case makes no further call.
        return EXPERIMENT_HANDLER if current_step.get() and in_experiment() else self.instrumented


_hook = _Hook()
_lock = threading.Lock()


def _method_hooks() -> ExitStack:
    installed = ExitStack()
    installed.enter_context(store_hooks(_hook.get))
    installed.enter_context(tool_hooks())
    return installed


_methods = SharedHooks(_method_hooks)


def install() -> None:
    """Record the LangChain calls that items make. LangChain has no way to remove a hook."""
    with _lock:
        if not _hook.registered:
            register_configure_hook(cast(ContextVar[Any], _hook), inheritable=True)
            _hook.registered = True


def hooks(module: str) -> AbstractContextManager[None]:
    """What the registry holds during an experiment. Outside an item the hook gives no handler."""
    install()
    return _methods


class LangChainInstrumentor:
    """Traces every LangChain and LangGraph call in the process. All instances share one switch."""

    def instrument(self, *, og: Any = None, tracer_provider: Any = None) -> None:
        """Start tracing. The arguments are those of `OpengradeCallbackHandler`."""
        handler = OpengradeCallbackHandler(og=og, tracer_provider=tracer_provider)
        install()
        with _lock:
            if _hook.instrumented is None:
                _methods.hold()
            _hook.instrumented = handler

    def uninstrument(self) -> None:
        """Stop tracing. Handlers and experiments go on as they were."""
        with _lock:
            if _hook.instrumented is not None:
                _methods.release()
            _hook.instrumented = None
