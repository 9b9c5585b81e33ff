"""Finding stored traces, and reading each as a run."""

from functools import cached_property
from typing import Any

from opengrade.evidence.exchange import answer_in_spans, outermost_first, question_in_spans
from opengrade.evidence.spans import observe_spans
from opengrade.models.times import Moment, moment_ns
from opengrade.models.traces import Trace, TraceFilter
from opengrade.runtime.active import current_runtime
from opengrade.tracing.tracer import flush_stores

_UNFILTERED_LIMIT = 100
_BY_FILTER: Any = ...


class TraceResult(Trace):
    """A stored trace, with what its spans show. Each property is read when it is first used."""

    @cached_property
    def question(self) -> str | None:
        """What the app was asked."""
        return question_in_spans(sorted(self.spans, key=outermost_first))

    @cached_property
    def answer(self) -> str | None:
        """The text that the app answered with."""
        return answer_in_spans(sorted(self.spans, key=outermost_first))

    @cached_property
    def documents(self) -> list[dict[str, Any]] | None:
        """What reached the answer. None if no retrieval was seen, or it can't be told."""
        found = observe_spans(self.spans).documents
        return None if found is None else [document.as_dict() for document in found]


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
    found = runtime.store.get_traces([line.id for line in lines])
    return [TraceResult(trace.id, trace.spans, trace.scores) for trace in found]
