"""Finding stored traces, and reading each as a run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from opengrade.evidence.exchange import (
    INNER_KINDS,
    Outcome,
    find_outcome,
    find_question,
    is_cut_json,
    outermost_first,
)
from opengrade.evidence.history import SessionTurns, find_history
from opengrade.evidence.inputs import other_fields_in
from opengrade.evidence.observe import Observation, observe
from opengrade.evidence.summary import session_of
from opengrade.evidence.usage import usage_of
from opengrade.models.runs import Run
from opengrade.models.scrubbed import marked_parts
from opengrade.models.times import Moment, moment_ns
from opengrade.models.traces import Span, Trace, TraceFilter
from opengrade.models.turns import Turn
from opengrade.pricing import Prices
from opengrade.runtime.active import current_runtime
from opengrade.store.protocol import Store
from opengrade.tracing.costs import put_price
from opengrade.tracing.reading import input_of, kind_of, record_of
from opengrade.tracing.record import RunRecord
from opengrade.tracing.tracer import flush_stores

_UNFILTERED_LIMIT = 100
_MOST_EXCHANGES = 100
_BY_FILTER: Any = ...


class TraceResult(Trace):
    """A stored trace, with what its spans show. Each property is read when it is first used."""

    _session: SessionTurns = list

    @property
    def question(self) -> str | None:
        """What the app was asked."""
        return self._asked[0] if self._asked else None

    @cached_property
    def history(self) -> list[Turn]:
        """The earlier turns that the app went by, each with a `role` and a `content`."""
        if self.question is None:
            return []
        return find_history(self._record.steps or [], self.question, self._session)

    @property
    def answer(self) -> str | None:
        """The text that the app answered with."""
        return self._outcome.answer

    @property
    def error(self) -> str | None:
        """What the app raised in place of answering."""
        return self._outcome.error

    @cached_property
    def documents(self) -> list[dict[str, Any]] | None:
        """What reached the answer. None if no retrieval was seen, or it can't be told."""
        found = self._seen.documents
        return None if found is None else [document.as_dict() for document in found]

    @cached_property
    def input(self) -> Any:
        """The input of a test case that repeats this call. None if the spans show none."""
        given = [input_of(span) for span in self._ordered[:1] if kind_of(span) not in INNER_KINDS]
        is_inner = self._asked is None or kind_of(self._asked[1]) in INNER_KINDS
        if is_inner and given and (fields := other_fields_in(given[0], None)):
            return fields  # The app takes no question: it builds its prompt from these.
        if self._asked is None:
            return None
        question, span = self._asked
        fields = {} if is_inner else other_fields_in(input_of(span), question)
        if self.history:
            fields["history"] = self.history
        return {"question": question, **fields} if fields else question

    @property
    def is_input_cut(self) -> bool:
        """Whether the app's input was too large to keep."""
        given = [span for span in self._ordered if kind_of(span)]
        return bool(given) and kind_of(given[0]) != "LLM" and is_cut_json(input_of(given[0]))

    def as_run(self, prices: Prices | None = None) -> Run:
        """The run that the spans show, with no scores. Its item's id is the trace's.

        `prices` give a cost to the calls that have none, such as those in other libraries' spans.
        """
        seen, run = self._seen, Run(self.id, trace_id=self.id, error=self.error)
        run.output, run.has_output = self._outcome.output, self.answer is not None
        run.documents = seen.documents and [replace(one) for one in seen.documents]
        run.documents_source, run.stages, run.evidence = seen.source, seen.stages, seen.evidence
        began = min(span.start_ns for span in self.spans)
        run.latency_ms = (max(span.end_ns for span in self.spans) - began) / 1e6
        run.context = {**seen.context, "latency_ms": run.latency_ms}
        if prices and "cost_usd" not in run.context:
            run.context |= _usage_at(prices, self.spans)
        if seen.search_query is not None:
            run.context["search_query"] = seen.search_query
        run.altered = marked_parts(run)
        return run

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """A copy keeps the history, and not the store that it may be read from."""
        return {"history": self.history}, {
            "id": self.id,
            "spans": self.spans,
            "scores": self.scores,
        }

    @cached_property
    def _ordered(self) -> list[Span]:
        return sorted(self.spans, key=outermost_first)

    @cached_property
    def _asked(self) -> tuple[str, Span] | None:
        return find_question(self._ordered)

    @cached_property
    def _outcome(self) -> Outcome:
        return find_outcome(self._ordered)

    @cached_property
    def _record(self) -> RunRecord:
        record = record_of(self.spans)
        if self.answer is not None:
            record.output = self._outcome.output
        return record

    @cached_property
    def _seen(self) -> Observation:
        return observe(self._record)


def _usage_at(prices: Prices, spans: Sequence[Span]) -> dict[str, Any]:
    steps = record_of(spans).steps or []
    for step in steps:
        put_price(step, prices)
    return usage_of(steps)


def read_traces(store: Store, project_id: str, trace_ids: Sequence[str]) -> list[TraceResult]:
    """Those of the traces that exist, in the order asked for."""
    found = [TraceResult(one.id, one.spans, one.scores) for one in store.get_traces(trace_ids)]
    exchanges: dict[str, list[Turn]] = {}
    for trace in found:
        trace._session = partial(_session_turns, store, project_id, trace.spans, exchanges)
    return found


def _session_turns(
    store: Store, project_id: str, spans: list[Span], exchanges: dict[str, list[Turn]]
) -> list[Turn]:
    """The session's turns before these spans. `exchanges` keeps those read so far, by trace."""
    if (session := session_of(spans)) is None:
        return []
    where = TraceFilter(session_id=session, until_ns=min(span.start_ns for span in spans))
    ids = [line.id for line in store.list_traces(project_id, where, limit=_MOST_EXCHANGES)]
    for stored in store.get_traces([id_ for id_ in ids if id_ not in exchanges]):
        trace = TraceResult(stored.id, stored.spans)
        if trace.question and trace.answer:
            exchanges[trace.id] = [
                {"role": "user", "content": trace.question},
                {"role": "assistant", "content": trace.answer},
            ]
    return [turn for id_ in reversed(ids) for turn in exchanges.get(id_, ())]


def traces(
    limit: int | None = _BY_FILTER,
    *,
    live: bool | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    user_id: str | None = None,
    session_id: str | None = None,
    failed: str | None = None,
    search: str | None = None,
) -> list[TraceResult]:
    """The project's stored traces that meet every filter, newest first.

    Args:
        limit: By default 100 with no filter, and all with one. None gives all.
        live: True leaves out experiments' traces, and False keeps only those.
        since: Those that began at this datetime or later, or within an age such as `"1d"`.
        until: Those that began before this datetime or age.
        user_id: Those in which any span names this user.
        session_id: The same for a session.
        failed: The name of a score that they failed. `"user_feedback"` finds thumbs down.
        search: A part of the question, the answer or the error, in any case; or a trace's id.
    """
    if failed is not None and not isinstance(failed, str):
        raise TypeError(f"failed is the name of a score, such as 'user_feedback', not {failed!r}.")
    where = TraceFilter(
        live=live,
        since_ns=None if since is None else moment_ns(since, "since"),
        until_ns=None if until is None else moment_ns(until, "until"),
        user_id=None if user_id is None else str(user_id),
        session_id=None if session_id is None else str(session_id),
        failed=failed,
        search=search or None,
    )
    if limit is _BY_FILTER:
        limit = _UNFILTERED_LIMIT if where == TraceFilter() else None
    runtime = current_runtime()
    flush_stores()
    lines = runtime.store.list_traces(runtime.project.id, where, limit=limit)
    return read_traces(runtime.store, runtime.project.id, [line.id for line in lines])
