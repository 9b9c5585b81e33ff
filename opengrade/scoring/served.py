"""Finding the spans that a service added to a run's own trace, by continuing its `traceparent`."""

import time
from collections.abc import Iterator, Sequence

from opengrade.evidence.observe import observe
from opengrade.models.attributes import RETURNED_LIST, SERVICE_REQUEST
from opengrade.models.evidence import AWAITS_SPANS
from opengrade.models.runs import Run
from opengrade.models.traces import RUN_SPAN_PREFIX, Span
from opengrade.store.protocol import Store
from opengrade.tracing.reading import parents_first, record_of

_BATCH_SECONDS = 6.0
"""OpenTelemetry's batch processor exports every five seconds."""
_POLL_SECONDS = 0.25
_TRACES_AT_ONCE = 200


def is_served(run: Run) -> bool:
    """Whether a service was asked to continue the trace of this run, which did not fail."""
    return run.error is None and AWAITS_SPANS in run.context


def split_traces(store: Store, runs: Sequence[Run]) -> Iterator[tuple[Run, list[Span], list[Span]]]:
    """Each run with its own spans, and those that a service added to its trace."""
    for start in range(0, len(runs), _TRACES_AT_ONCE):
        batch = runs[start : start + _TRACES_AT_ONCE]
        spans: dict[str | None, list[Span]] = {}
        for trace in store.get_traces([run.trace_id or "" for run in batch]):
            spans.setdefault(trace.id, []).extend(trace.spans)
        for run in batch:
            yield run, *_split(spans.get(run.trace_id, []))


def _split(spans: list[Span]) -> tuple[list[Span], list[Span]]:
    """Ours lead up to the run's span, and not through a request. A service's may lack a parent."""
    if not any(SERVICE_REQUEST in span.attributes for span in spans):
        return spans, []
    own: dict[str | None, Span] = {}
    for span, _ in parents_first(spans):
        if (parent := own.get(span.parent_id)) is None:
            is_own = span.parent_id is None and span.name.startswith(RUN_SPAN_PREFIX)
        else:
            is_own = SERVICE_REQUEST not in parent.attributes or RETURNED_LIST in span.attributes
        if is_own:
            own[span.span_id] = span
    return list(own.values()), [span for span in spans if span.span_id not in own]


def is_whole(own: list[Span], served: list[Span]) -> bool:
    """Whether the service's outermost span has come, or the call that wrote its answer."""
    requests = {span.span_id for span in own if SERVICE_REQUEST in span.attributes}
    if any(span.parent_id in requests for span in served):
        return True
    return bool(served and observe(record_of([*own, *served])).answer_calls)


def await_service(store: Store, runs: Sequence[Run], *, needs_documents: bool) -> None:
    """Wait while a service's spans keep coming.

    Where a score needs documents that are not declared, the first has as long as a batch takes.
    """
    runs = list(filter(is_served, runs))
    is_needed = needs_documents and any(run.documents_source != "explicit" for run in runs)
    deadline, counts = time.time() + _POLL_SECONDS, dict[str | None, int]()
    began = time.time()
    while runs:
        waiting = []
        for run, own, served in split_traces(store, runs):
            began = min([began, *(span.end_ns / 1e9 for span in own[:1])])
            if len(served) > counts.get(run.trace_id, 0):
                counts[run.trace_id], deadline = len(served), time.time() + _BATCH_SECONDS
            if not is_whole(own, served):
                waiting.append(run)
        if time.time() > max(deadline, began + _BATCH_SECONDS if is_needed else 0):
            return
        runs = waiting
        time.sleep(_POLL_SECONDS)
