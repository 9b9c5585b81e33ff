"""Turns LlamaIndex's spans into steps, through one pair of handlers on its root dispatcher.

The handlers see every LlamaIndex call in the process, and leave at once unless it is under
`current_step` or a drop-in asks for it.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from inspect import BoundArguments
from typing import Any

from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.span_handlers import BaseSpanHandler
from llama_index.core.workflow import Event

from opengrade.integrations.hooks import SharedHooks
from opengrade.integrations.llama_index import contents, model_calls, roles
from opengrade.integrations.llama_index.frames import (
    Frame,
    current_frame,
    forget_open_frames,
    latest_frame,
)
from opengrade.integrations.llama_index.lookups import hook_lookups
from opengrade.integrations.llama_index.stopping import is_failure, watches
from opengrade.models.secrets import describe_error
from opengrade.tracing.record import Step, current_step, innermost_step, step_finders, suppressed

StartRoot = Callable[[Any, str, str], Step | None]
"""From the object called, a kind and a name to the root of a new trace, if one is wanted."""

_log = logging.getLogger("opengrade")
_UUID_SUFFIX = 37
_RUNS = (roles.WORKFLOW, roles.AGENT)
_start_root: StartRoot | None = None


def _install() -> ExitStack:
    """Put the hooks on. They come off when the result is exited."""
    dispatcher, spans, events = get_dispatcher(), _Spans(), _Events()

    def remove_handlers() -> None:
        # New lists, since another thread may be going through the old ones.
        dispatcher.span_handlers = [h for h in dispatcher.span_handlers if h is not spans]
        dispatcher.event_handlers = [h for h in dispatcher.event_handlers if h is not events]
        forget_open_frames()

    installed = hook_lookups()
    dispatcher.add_span_handler(spans)
    dispatcher.add_event_handler(events)
    installed.callback(remove_handlers)
    return installed


HANDLERS = SharedHooks(_install)


def hooks(module: str) -> SharedHooks:
    """What the registry holds during an experiment."""
    return HANDLERS


def start_traces_with(start_root: StartRoot) -> None:
    """Have `start_root` decide whether a call that is under no step begins a trace."""
    global _start_root
    _start_root = start_root


class _Spans(BaseSpanHandler[Any]):
    """Opens and closes steps. It logs its own errors, since the dispatcher drops them unseen."""

    def span_enter(
        self,
        id_: str,
        bound_args: BoundArguments,
        instance: Any = None,
        parent_id: str | None = None,
        tags: Any = None,
        **kwargs: Any,
    ) -> None:
        if (_start_root is None and current_step.get() is None) or suppressed.get():
            return
        try:
            _enter(id_, bound_args.arguments, instance, parent_id)
        except Exception:
            _log.debug("Could not record the start of %s", id_, exc_info=True)

    def span_exit(
        self, id_: str, bound_args: Any, instance: Any = None, result: Any = None, **kwargs: Any
    ) -> None:
        if (frame := _leave(id_)) is None:
            if not suppressed.get():
                contents.note_unknown_tool(result)
            return
        stream = None
        try:
            stream = contents.finish(frame, result)
        except Exception:
            _log.debug("Could not record the result of %s", id_, exc_info=True)
        if stream is not None and frame.outer is not None:
            frame.outer.stream = stream
        if stream is None and not frame.shares_step:
            frame.step.end()

    def span_drop(
        self, id_: str, bound_args: Any, instance: Any = None, err: Any = None, **kwargs: Any
    ) -> None:
        if (frame := _leave(id_)) is not None and not frame.shares_step:
            frame.step.end(describe_error(err) if is_failure(err) else None)

    def new_span(self, *args: Any, **kwargs: Any) -> None:
        """Required by the base class, whose table of open spans is not used."""

    prepare_to_exit_span = prepare_to_drop_span = new_span


class _Events(BaseEventHandler):
    """Follows the replies that models stream."""

    def handle(self, event: Any, **kwargs: Any) -> None:
        if model_calls.streams:
            try:
                model_calls.on_event(event)
            except Exception:
                _log.debug("Could not record a streamed reply", exc_info=True)


def _enter(id_: str, arguments: dict[str, Any], instance: Any, parent_id: str | None) -> None:
    """Open a step for a span, unless the span is plumbing or the inner half of another."""
    outer = _open_frame(parent_id, arguments)
    name = id_[:-_UUID_SUFFIX]
    owner: type = type(instance)
    if (role := roles.role_of(owner, name)) is None:
        if outer is not None and outer.role is roles.ENGINE:
            contents.note_history(outer, arguments)
        return
    scope = current_step.get()
    if role is roles.MODEL and (call := model_calls.enclosing_call(outer)) is not None:
        if call.instance is instance:
            frame = Frame(id_, role, instance, call.step, scope)
            frame.shares_step = True
            current_frame.set(frame)
            return
        call.step.kind, call.step.call = "CHAIN", None  # A wrapper: the inner model is the call.
    if outer and outer.instance is instance and outer.role is role and role is not roles.FUNCTION:
        contents.note_nodes(outer, arguments)
        return  # `_query` inside `query`
    if (step := _start(outer, instance, role.kind, roles.step_name(role, owner, name))) is not None:
        frame = Frame(id_, role, instance, step, scope)
        current_frame.set(frame)
        contents.begin(frame, arguments)
        if (watch := watches.get(step.record)) is not None:
            watch.on_span(frame)


def _start(outer: Frame | None, instance: Any, kind: str, name: str) -> Step | None:
    parent = innermost_step()
    is_nested = outer is not None and outer.step is parent
    # A drop-in's tracer knows whether the app's own span around this call goes where it sends.
    if not is_nested and _start_root and (step := _start_root(instance, kind, name)):
        return step
    return None if parent is None else parent.child(kind, name)


def _current_step() -> Step | None:
    frame = latest_frame()
    if frame is not None and frame.role in _RUNS and frame.step.end_ns is not None:
        frame = frame.outer
    return None if frame is None else frame.step


step_finders.append(_current_step)


def _open_frame(parent_id: str | None, arguments: dict[str, Any]) -> Frame | None:
    """The current frame, less a workflow that the caller only started.

    Where `Workflow.run` returns a future, its span stays current in the caller for good. Only
    steps, which take an event, are really inside it.
    """
    frame = latest_frame()
    if frame is None or frame.role not in _RUNS:
        return frame
    if frame.id == parent_id and not any(isinstance(value, Event) for value in arguments.values()):
        current_frame.set(frame.outer)
        return frame.outer
    return frame


def _leave(id_: str) -> Frame | None:
    """Close and return the span's frame, if it had one."""
    frame = current_frame.get()
    if frame is not None and frame.role in _RUNS and frame.id != id_:
        frame = frame.outer
    if frame is None or frame.id != id_:
        return None
    current_frame.set(frame.outer)
    return frame
