"""Ending a retrieval-only run just before the model call that answers.

The prompt has been built by then, so the documents are found in it as in a full run.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Hashable
from copy import copy
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from opengrade.evidence.calls import is_retrieving
from opengrade.evidence.lists import ancestors, ended, identity
from opengrade.evidence.observe import Observation, observe, observe_steps
from opengrade.integrations.calling import RetrievalDone
from opengrade.integrations.langchain.capture import RECORDER
from opengrade.integrations.langchain.handler import open_steps
from opengrade.integrations.langchain.outline import Outline
from opengrade.tracing.record import UNSET, RunRecord, Step

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.005
_POSITIONS = ("seq:step:", "map:key:", "branch:", "condition:")


class Stopper(BaseCallbackHandler):
    """LangChain may call handlers in any order, so a stopper has the call recorded first."""

    run_inline = True

    def on_llm_start(self, serialized: Any, prompts: Any, **run: Any) -> Any:
        RECORDER.on_llm_start(serialized, prompts, **run)
        return self._before(run)

    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> Any:
        RECORDER.on_chat_model_start(serialized, messages, **run)
        return self._before(run)

    def _before(self, run: dict[str, Any]) -> Any:
        raise NotImplementedError


class StopAtStep(Stopper):
    """Stops at the first model call of the step that the user named, once there are documents."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _before(self, run: dict[str, Any]) -> None:
        step = open_steps.get(run["run_id"].int)
        if step is None or is_retrieving(step) or not _has_documents(step.record):
            return
        if any(outer.name == self._name for outer in ancestors(step)):
            _stop(run["run_id"])


class Lessons:
    """For each place in one chain where a model is called, whether a run can end there."""

    def __init__(self, outline: Outline, note: str) -> None:
        """`note` is for a run that has nowhere to stop."""
        self.outline, self.note = outline, note
        self.stops: dict[Hashable, bool] = {}
        self._learner: tuple[object, float] | None = None
        self._lock = threading.Lock()

    def must_wait(self, place: Hashable, run: object) -> bool:
        """One run at a time goes on into the unknown. The others wait for what it learns."""
        with self._lock:
            if place in self.stops:
                return False
            if self._learner is None:
                self._learner = run, time.monotonic()
            learner, since = self._learner
            return learner is not run and time.monotonic() - since < _PATIENCE_SECONDS

    def release(self, run: object) -> None:
        with self._lock:
            if self._learner is not None and self._learner[0] is run:
                self._learner = None


class StopWhereLearnt(Stopper):
    """Follows one run. A call's place is its path, its prompt template and its turn there."""

    def __init__(self, lessons: Lessons) -> None:
        self._lessons = lessons
        self._paths: dict[UUID | None, tuple[Hashable, ...]] = {}
        self._templates: dict[UUID | None, str] = {}
        self._turns: Counter[Hashable] = Counter()
        self._places: dict[Step, Hashable] = {}
        self._waits: dict[Step, float] = {}
        self._stopped = False
        self._began = time.monotonic()

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        self._paths[run["run_id"]] = self._path(run)
        if run.get("run_type") == "prompt":
            self._templates[run.get("parent_run_id")] = repr(serialized)

    def _before(self, run: dict[str, Any]) -> Any:
        if (place := self._place(run)) is not None:
            while self._must_wait(place):
                time.sleep(_POLL_SECONDS)
            self._stop_if_learnt(place, run["run_id"])

    def finish(self, record: RunRecord, *, succeeded: bool) -> None:
        """Learn from the run, unless it failed. Its answer and its waits are not latency."""
        now = time.time_ns()
        try:
            if succeeded:
                self._learn(record)
        finally:
            self._lessons.release(self)
        stops = (step for step, place in self._places.items() if self._lessons.stops.get(place))
        cut = min((step.start_ns for step in stops), default=now)
        waits = (seconds for step, seconds in self._waits.items() if step.start_ns < cut)
        record.unneeded_seconds = sum(waits) + (time.time_ns() - cut) / 1e9

    def _learn(self, record: RunRecord) -> None:
        lessons = self._lessons
        if any(place not in lessons.stops for place in self._places.values()):
            stop = None if self._stopped else _stopping_point(list(self._places), lessons.outline)
            for step, place in self._places.items():
                lessons.stops.setdefault(place, step is stop)
        can_stop = any(lessons.stops[place] for place in self._places.values())
        if not can_stop and _has_answered(record):
            record.note = lessons.note

    def _must_wait(self, place: Hashable) -> bool:
        """A slow answer in another run must not use up this one's `item_timeout`."""
        limit = next(iter(self._places)).record.time_limit
        has_time = limit is None or time.monotonic() - self._began < limit / 4
        return self._lessons.must_wait(place, self) and has_time

    def _path(self, run: dict[str, Any]) -> tuple[Hashable, ...]:
        positions = sorted(tag for tag in run.get("tags") or () if tag.startswith(_POSITIONS))
        return *self._paths.get(run.get("parent_run_id"), ()), run.get("name"), *positions

    def _place(self, run: dict[str, Any]) -> Hashable | None:
        step = open_steps.get(run["run_id"].int)
        if step is None or is_retrieving(step):
            return None
        has_documents = _has_documents(step.record)
        if self._lessons.outline.hides and not has_documents:
            return None
        path = self._path(run), self._templates.get(run.get("parent_run_id")), has_documents
        self._turns[path] += 1
        place = self._places[step] = path, self._turns[path]
        return place

    def _stop_if_learnt(self, place: Hashable, run_id: UUID) -> None:
        if (step := open_steps.get(run_id.int)) is not None:
            self._waits[step] = (time.time_ns() - step.start_ns) / 1e9
        if self._lessons.stops.get(place):
            self._stopped = True
            _stop(run_id)


class AsyncStopWhereLearnt(StopWhereLearnt):
    """Waits without blocking the event loop, which the learning run needs."""

    run_inline = False  # Stopping ahead of an inline handler would leave its call never awaited.

    async def on_llm_start(self, serialized: Any, prompts: Any, **run: Any) -> None:
        await super().on_llm_start(serialized, prompts, **run)

    async def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:
        await super().on_chat_model_start(serialized, messages, **run)

    async def _before(self, run: dict[str, Any]) -> None:
        if (place := self._place(run)) is not None:
            while self._must_wait(place):
                await asyncio.sleep(_POLL_SECONDS)
            self._stop_if_learnt(place, run["run_id"])


def _has_documents(record: RunRecord) -> bool:
    steps = tuple(record.steps or ())
    return record.documents is not None or any(step.documents is not None for step in steps)


def _has_answered(record: RunRecord) -> bool:
    seen = observe(record)
    calls = [step for step in record.steps or () if step.call and not is_retrieving(step)]
    return bool(seen.answer_calls or (calls and not seen.documents))


def _stop(run_id: UUID) -> None:
    """The call is never made, so LangChain reports no end of it."""
    if (step := open_steps.pop(run_id.int)) is not None:
        step.answers = True
        step.end()
    raise RetrievalDone


def _stopping_point(calls: list[Step], outline: Outline) -> Step | None:
    """The first answer call at which this run, cut short, would have shown the same documents."""
    whole = observe(calls[0].record)
    answering = [call for call in calls if call in whole.answer_calls] or calls[-1:]
    if outline.varies:
        answering = [call for call in answering if call is calls[-1]]
    elif not whole.documents:
        answering = answering[-1:]
    return next((call for call in answering[:1] + answering[-1:] if _suffices(call, whole)), None)


def _suffices(call: Step, whole: Observation) -> bool:
    steps = call.record.steps or []
    if any(s.kind in ("RETRIEVER", "TOOL") and ended(s) > call.start_ns for s in steps):
        return False
    cut = observe_steps(call.record, _as_if_stopped(steps, call))
    if cut.documents is None or whole.documents is None:
        return cut.documents is whole.documents
    return list(map(identity, cut.documents)) == list(map(identity, whole.documents))


def _as_if_stopped(steps: list[Step], call: Step) -> list[Step]:
    """Copies of the steps as they stood when the call began."""
    copies: dict[Step | None, Step] = {}
    for step in steps[: steps.index(call) + 1]:
        twin = copies[step] = copy(step)
        twin.parent = copies.get(step.parent)
        if ended(step) > call.start_ns or step is call:
            twin.output, twin.documents = UNSET, None
            twin.call = step.call and replace(step.call, reply=None)
    copies[call].answers = True
    return list(copies.values())
