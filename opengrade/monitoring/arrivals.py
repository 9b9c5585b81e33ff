"""Finding the traces that a group of metrics has yet to score."""

import time
from collections.abc import Collection, Iterator

from opengrade.datasets.logs import is_sampled
from opengrade.evidence.exchange import is_whole
from opengrade.experiments.traces import can_be_scored
from opengrade.models.scores import ERROR
from opengrade.models.traces import TraceFilter, TraceSummary
from opengrade.monitoring.state import Cursor
from opengrade.results.traces import TraceResult, read_traces
from opengrade.runtime.instance import Runtime

_BATCH = 200
_PATIENCE_NS = 5 * 60 * 10**9
"""How long after its last span a trace is scored although some are missing."""


def unscored(runtime: Runtime, cursor: Cursor, sample: float) -> Iterator[list[TraceResult]]:
    """Batches of new traces. The cursor moves past a batch only when the next is asked for."""
    store, project = runtime.store, runtime.project.id
    waited, end = list(cursor.waiting), store.last_arrival(project)
    for start in range(0, len(waited), _BATCH):
        ids = waited[start : start + _BATCH]
        lines = store.list_traces(project, TraceFilter(ids=ids), limit=None)
        ready, waiting = _sort_out(runtime, lines, cursor.metrics, sample)
        yield ready
        cursor.waiting = sorted({*cursor.waiting} - {*ids} | waiting)
    while cursor.after < end:
        lines = store.list_arrivals(project, cursor.after, TraceFilter(live=True), _BATCH)
        ready, waiting = _sort_out(runtime, lines, cursor.metrics, sample)
        yield ready
        cursor.waiting = sorted({*cursor.waiting} | waiting)
        cursor.after = lines[-1].arrival if lines else end


def _sort_out(
    runtime: Runtime, lines: list[TraceSummary], metrics: Collection[str], sample: float
) -> tuple[list[TraceResult], set[str]]:
    """The traces to score now, and the ids of those that are worth waiting for."""
    due = {one.id: one for one in lines if is_sampled(one.id, sample) and _lacks(one, metrics)}
    ready, waiting, now = [], set(), time.time_ns()
    for trace in read_traces(runtime.store, runtime.project.id, list(due)):
        if not is_whole(trace.spans) and now - due[trace.id].arrived_ns < _PATIENCE_NS:
            waiting.add(trace.id)
        elif can_be_scored(trace):
            ready.append(trace)
    return ready, waiting


def _lacks(line: TraceSummary, metrics: Collection[str]) -> bool:
    return not {score.metric for score in line.scores if score.label != ERROR}.issuperset(metrics)
