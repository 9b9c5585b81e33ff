"""Tracing by hand: `trace`, `span` and scores on a trace, for one instance or the active one."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar, overload
from uuid import UUID

from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID, REPEAT, TOOL_NAME
from opengrade.models.plain import plain
from opengrade.models.scores import FAIL, PASS
from opengrade.models.secrets import describe_error, scrub
from opengrade.models.traces import TraceFilter, TraceScore
from opengrade.runtime.active import current_runtime, scoped
from opengrade.runtime.instance import Runtime
from opengrade.tracing.block import Scope, SpanBlock
from opengrade.tracing.call_ids import trace_of_run
from opengrade.tracing.channel import log
from opengrade.tracing.decorator import traced
from opengrade.tracing.record import (
    UNSET,
    RunRecord,
    Step,
    current_step,
    discard,
    suppressed,
)
from opengrade.tracing.setters import Setters, add_attributes, never_raises
from opengrade.tracing.traced_call import Capture
from opengrade.tracing.tracer import Tracer, flush_stores
from opengrade.tracing.values import safe_text, snapshot

F = TypeVar("F", bound=Callable[..., Any])
_TRACE_ID = re.compile(r"[0-9a-f]{32}")
_NO_TRACE = "Call it inside a span, or pass trace_id= (32 hex digits, or LangChain's run id)."
_RANDOM_UUIDS = (4, 7)


class Tracing(Setters):
    """The tracing functions, bound to the runtime that `get_runtime` gives at each call."""

    def __init__(self, get_runtime: Callable[[], Runtime]) -> None:
        self._get_runtime = get_runtime

    @overload
    def trace(self, name: F, /) -> F: ...

    @overload
    def trace(
        self,
        name: str | None = None,
        *,
        kind: str = "CHAIN",
        capture_input: bool = True,
        capture_output: bool = True,
        redact: Callable[[dict[str, Any]], Any] | Iterable[str] | None = None,
        redact_output: Callable[[Any], Any] | None = None,
        join_chunks: Callable[[list[Any]], Any] | None = None,
    ) -> Callable[[F], F]: ...

    def trace(
        self,
        name: Any = None,
        *,
        kind: str = "CHAIN",
        capture_input: bool = True,
        capture_output: bool = True,
        redact: Callable[[dict[str, Any]], Any] | Iterable[str] | None = None,
        redact_output: Callable[[Any], Any] | None = None,
        join_chunks: Callable[[list[Any]], Any] | None = None,
    ) -> Any:
        """Decorate a function, coroutine or generator so that each call is a span.

        The input is recorded as parameter name to value. `redact` names parameters to withhold,
        or is a function from that dict to what to record; `redact_output` is a function of the
        result. `join_chunks` makes a generator's output from the list of what it yielded.
        """
        if not callable(redact):
            redact = frozenset([redact] if isinstance(redact, str) else redact or ())
        capture = Capture(capture_input, capture_output, redact, redact_output, join_chunks)

        def decorate(function: Any) -> Any:
            label = name if isinstance(name, str) else _name_of(function)
            begin = partial(self._begin, label, kind)
            if _kind_of(kind) == "TOOL" and not isinstance(name, str):
                # A model, and the gold, know a tool by the function's own name.
                begin = partial(begin, attributes={TOOL_NAME: label.rpartition(".")[2]})
            return traced(function, begin, capture)

        return decorate if name is None or isinstance(name, str) else decorate(name)

    def span(
        self,
        name: str,
        kind: str = "CHAIN",
        input: Any = UNSET,
        attributes: Mapping[str, Any] | None = None,
    ) -> SpanBlock:
        """A span around a `with` or `async with` block. `kind` is an OpenInference span kind."""
        return SpanBlock(partial(self._begin, name, kind, input, attributes))

    def log_score(
        self,
        name: str,
        value: float,
        *,
        trace_id: str | UUID | None = None,
        label: str | None = None,
        explanation: str | None = None,
        threshold: float | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> bool:
        """Score a trace, by default the current one. Bad input gives False and a logged reason."""

        def score(trace_id: str) -> TraceScore:
            if not isinstance(name, str) or not name.strip():
                raise ValueError("A score needs a name.")
            number, verdict = _finite(value), label
            if threshold is not None and label in (None, PASS):
                verdict = PASS if number >= _finite(threshold) else FAIL
            details = scrub(plain(dict(metadata or {})))
            return TraceScore(
                trace_id, safe_text(name), number, _text(verdict), _text(explanation), None, details
            )

        return self._add_score(score, trace_id)

    def log_feedback(
        self,
        positive: bool,
        *,
        trace_id: str | UUID | None = None,
        comment: str | None = None,
        user_id: str | None = None,
    ) -> bool:
        """Record a thumb up or down as the score `user_feedback`, one for each user and trace.

        `trace_id` may also be LangChain's run id. False if no trace has that.
        """

        def score(trace_id: str) -> TraceScore:
            if positive not in (True, False):
                raise ValueError("Feedback is True or False.")
            return TraceScore(
                trace_id, "user_feedback", float(positive), None, _text(comment), _text(user_id)
            )

        return self._add_score(score, trace_id)

    def _get_tracer(self) -> Tracer:
        return self._get_runtime().tracer

    def _begin(
        self, name: str, kind: str, input: Any = UNSET, attributes: Mapping[str, Any] | None = None
    ) -> Scope:
        """Inside an instance's span, module-level functions and callbacks use that instance."""
        scope: Scope = {current_step: None}
        try:
            runtime = scope[scoped] = self._get_runtime()
            step = scope[current_step] = runtime.tracer.start(_kind_of(kind), str(name))
            if input is not UNSET:
                step.input = snapshot(input)
            if attributes:
                add_attributes(step, attributes)
        except Exception as error:
            log.warning("Opengrade: a span was not recorded in full: %s", describe_error(error))
            scope[current_step] = scope[current_step] or Step(RunRecord(discard), None, "", "")
        return scope

    def _add_score(self, make: Callable[[str], TraceScore], trace_id: str | UUID | None) -> bool:
        try:
            if suppressed.get() or not (tracer := self._get_tracer()).enabled:
                return False
            current = self.current_trace_id()
            if trace_id is None or trace_id == current:
                if current is None:
                    raise ValueError(_NO_TRACE)
                return tracer.add_score(make(current))
            if not _TRACE_ID.fullmatch(given := str(trace_id).lower().replace("-", "")):
                raise ValueError(_NO_TRACE)
            found = _trace_meant(self._get_runtime(), UUID(given))
            is_queued = tracer.add_score(make(found or given))  # Its trace may yet come.
            if found is None:
                raise ValueError(f"No stored trace has the id or the run id {trace_id}.")
            return is_queued
        except Exception as error:
            log.warning("Opengrade: a score was not recorded: %s", describe_error(error))
            return False


def _trace_meant(runtime: Runtime, id_: UUID) -> str | None:
    """The id of the trace that an id stands for. None for a run id that no trace has.

    Only a run id of another process is looked up, so that feedback seldom waits for the store.
    """
    if (known := trace_of_run(id_)) or id_.version not in _RANDOM_UUIDS:
        return known or id_.hex
    if not runtime.settings.store:
        return None
    flush_stores()
    for where in (TraceFilter(ids=[id_.hex]), TraceFilter(run_id=id_.hex)):
        for line in runtime.store.list_traces(runtime.project.id, where, limit=1):
            return line.id
    return None


def _kind_of(kind: Any) -> str:
    """A span kind as text, also where OpenInference's enum was given."""
    return str(getattr(kind, "value", kind)).upper()


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', 'builtins')}.{named.__qualname__}"


def _finite(value: Any) -> float:
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise ValueError("A score or threshold must be a finite number.")
    return float(value)


def _text(value: object) -> str | None:
    return None if value is None else safe_text(str(value))


_active = Tracing(current_runtime)
current_trace_id = _active.current_trace_id
log_feedback = _active.log_feedback
log_score = _active.log_score
set_attribute = _active.set_attribute
set_attributes = _active.set_attributes
set_error = _active.set_error
set_input = _active.set_input
set_metadata = _active.set_metadata
set_output = _active.set_output
set_retrieval_documents = _active.set_retrieval_documents
set_search_query = _active.set_search_query
set_session = _active.set_session
set_tags = _active.set_tags
set_user = _active.set_user
span = _active.span
trace = _active.trace
using_attributes = _active.using_attributes


@never_raises
def bind_evaluation(*, experiment_id: str, dataset_item_id: str, repeat: int = 0) -> None:
    """Link the current span's trace to an item's run, so that it shows under that item."""
    ids = {EXPERIMENT_ID: str(experiment_id), DATASET_ITEM_ID: str(dataset_item_id)}
    set_attributes(ids | ({REPEAT: int(repeat)} if repeat else {}))
