"""Ending a retrieval-only run where the answer would begin, and only where that is certain.

LlamaIndex's dispatcher swallows whatever a handler raises, and its callback managers are the
app's own objects, some made in mid-run. So while such runs last, `CallbackManager.on_event_start`
is wrapped; the wrapper does nothing outside their contexts.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llama_index.core.callbacks import CallbackManager, CBEventType

from opengrade.evidence.calls import Call, is_retrieving
from opengrade.integrations.calling import RetrievalDone
from opengrade.integrations.llama_index import roles
from opengrade.integrations.llama_index.frames import Frame, current_frame
from opengrade.integrations.llama_index.last_step import (
    callers_only_return,
    calls_once,
    ends_with_answer,
    is_hand_written,
    only_delegates,
    uses_every_node,
)

_NOT_THE_START = (roles.RETRIEVER, roles.RERANKER, roles.PLANNER, roles.SYNTHESIZER)
_EVENTS = {CBEventType.SYNTHESIZE: roles.SYNTHESIZER, CBEventType.LLM: roles.MODEL}


class _StopWorkflow(Exception):
    """Older workflow runtimes hang on anything that is not an `Exception`."""


def is_failure(error: BaseException | None) -> bool:
    return isinstance(error, Exception) and not isinstance(error, _StopWorkflow)


class Watch:
    """Follows one item's run: marks the step that the user named, and stops there if asked."""

    def __init__(self, answer_step: str | None, *, stops: bool, in_workflow: bool) -> None:
        self.answer_step = answer_step
        self.stops = stops
        self.in_workflow = in_workflow
        self.stopped = False
        self._named: set[Frame] = set()

    def see(self, frame: Frame) -> None:
        name = frame.step.name
        if self.answer_step in (name, *name.split(".")[-2:]):
            # An engine's parts may be engines too, with steps of the same name.
            engines = [outer.instance for outer in frame.enclosing() if outer.role is roles.ENGINE]
            if self.in_workflow or (engines and all(map(only_delegates, engines[1:]))):
                frame.step.answers = True
                self._named.add(frame)

    def before(self, event: CBEventType) -> None:
        frame = current_frame.get()
        while frame is not None and frame.shares_step:
            frame = frame.outer
        if frame is None or frame.role is not _EVENTS.get(event):
            return
        if self.stopped or self._begins_answer(frame):
            self.stopped = frame.step.answers = True
            if frame.outer is not None:
                frame.outer.step.input_documents = None  # The prompt shows which it kept.
            raise _StopWorkflow if self.in_workflow else RetrievalDone

    def _begins_answer(self, frame: Frame) -> bool:
        outer = frame.outer
        if frame.role is roles.SYNTHESIZER:
            return uses_every_node(frame.instance) and self._is_last(frame)
        if outer is not None and outer.role is roles.SYNTHESIZER:
            is_only_call = calls_once(outer.instance) and callers_only_return()
            return (is_only_call or _holds_latest_list(frame)) and self._is_last(outer)
        return self._is_last(frame)

    def _is_last(self, frame: Frame) -> bool:
        around = list(frame.enclosing())
        if not around or any(outer.role in _NOT_THE_START for outer in around):
            return False
        named = not self._named.isdisjoint([frame, *around])
        if named and (frame.role is roles.SYNTHESIZER or _holds_latest_list(frame)):
            return True
        known = all(f.role is roles.ENGINE and ends_with_answer(f.instance) for f in around)
        # A model that a stock engine calls by itself only rewrites the question.
        asked = known and (frame.role is roles.SYNTHESIZER or is_hand_written(around[0].instance))
        return asked and callers_only_return() and not _may_be_a_check(frame)


def _may_be_a_check(frame: Frame) -> bool:
    """Whether a model has written prose since the last search, which may have been the answer."""
    if frame.role is not roles.MODEL:
        return False
    for step in reversed(frame.step.record.steps or ()):
        if step.kind == "RETRIEVER":
            break
        call = step.call
        if call and call.reply and not (is_retrieving(step) or Call(step, call).verdicts):
            return True
    return False


def _holds_latest_list(frame: Frame) -> bool:
    """Whether a prompt has every document found. If not, the step may have more calls to make."""
    steps, call = frame.step.record.steps or [], frame.step.call
    found = [step for step in steps if step.documents is not None]
    latest = max(found, key=lambda step: step.end_ns or 0).documents if found else None
    prompt = "\n".join(message.content for message in call.messages) if call else ""
    return latest is not None and all(document.text.strip() in prompt for document in latest)


watch: ContextVar[Watch | None] = ContextVar("opengrade_llama_watch", default=None)


@contextmanager
def watching(run: Watch) -> Iterator[None]:
    """Run the block under `run`. If that stops it, the block ends quietly."""
    token = watch.set(run)
    _gate.hold(int(run.stops))
    try:
        yield
    except (RetrievalDone, Exception):
        if not run.stopped:
            raise
    finally:
        _gate.hold(-int(run.stops))
        watch.reset(token)


class _Gate:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0
        self._original = CallbackManager.on_event_start

    def hold(self, change: int) -> None:
        with self._lock:
            if change > 0 and not self._runs:
                self._original = CallbackManager.on_event_start
                CallbackManager.on_event_start = _on_event_start  # type: ignore[method-assign]
            self._runs += change
            if change < 0 and not self._runs:
                CallbackManager.on_event_start = self._original  # type: ignore[method-assign]


def _on_event_start(self: Any, event_type: CBEventType, *args: Any, **kwargs: Any) -> str:
    if (run := watch.get()) is not None and run.stops:
        run.before(event_type)
    return _gate._original(self, event_type, *args, **kwargs)


_gate = _Gate()
