"""Giving runs the steps that were recorded elsewhere: in bound traces, or by a service."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from opengrade.evidence.observe import Observation, observe
from opengrade.evidence.usage import TOTALS
from opengrade.models.attributes import DATASET_ITEM_ID, REPEAT
from opengrade.models.documents import DocId, Document
from opengrade.models.evidence import AWAITS_SPANS, MISSED_CALL
from opengrade.models.runs import Run
from opengrade.models.stand_ins import with_stand_in
from opengrade.models.traces import RUN_SPAN_PREFIX, Span
from opengrade.scoring.cases import DOC_ID_ERROR
from opengrade.scoring.doc_ids import detach_documents
from opengrade.scoring.served import is_served, is_whole, split_traces
from opengrade.store.protocol import Store
from opengrade.tracing.reading import parents_first, record_of
from opengrade.tracing.tracer import flush_stores

BOUND_SPANS = "bound_spans"
"""The key in a run's context that counts the spans which it took from bound traces."""

_ARRIVAL_SECONDS = 1.0

RunKey = tuple[str, int]


def await_bound_traces(
    store: Store, experiment_id: str, runs: Sequence[Run], *, lacks_documents: bool
) -> bool:
    """Give another process a moment to write its last spans. False if no trace is to be expected.

    One is expected if any has come already, or if the runs lack documents that the gold calls for.
    """
    is_expected = lacks_documents or any(map(is_served, runs))
    is_expected = is_expected or bool(_bound_trace_ids(store, experiment_id, runs))
    if is_expected:
        time.sleep(_ARRIVAL_SECONDS)
    return is_expected


def read_bound_traces(
    store: Store, experiment_id: str, runs: Sequence[Run], doc_id: DocId = None
) -> Iterator[tuple[Run, str | None]]:
    """A changed copy of each run whose bound traces have spans that it has not yet taken.

    Each comes with the name of the step that produced its documents. The runs' own spans must be
    in the store.
    """
    bound = _bound_trace_ids(store, experiment_id, runs)
    linked = [run for run in runs if is_served(run) or (run.item_id, run.repeat) in bound]
    for run, own, served in split_traces(store, linked):
        traces = store.get_traces(ids) if (ids := bound.get((run.item_id, run.repeat))) else []
        others = _of_last_attempt(own, [trace.spans for trace in traces])
        spans = [span for trace in others for span in _of_item(trace, run)]
        if len(served) + len(spans) > run.context.get(BOUND_SPANS, 0):
            changed, final_step = _with_spans(run, own, [*served, *spans], doc_id)
            if is_served(run):
                changed.context[AWAITS_SPANS] = not (spans or is_whole(own, served))
            yield changed, final_step


def _bound_trace_ids(
    store: Store, experiment_id: str, runs: Sequence[Run]
) -> dict[RunKey, list[str]]:
    """The ids of the traces that are bound to each successful run, besides its own."""
    flush_stores()
    owners = {run.trace_id: run for run in runs}
    ids = store.list_bound_trace_ids(experiment_id)
    if len(ids) == len(owners.keys() & ids):  # Each is a run's own, as in most experiments.
        return {}
    others = [
        (item_id, repeat, trace_id)
        for item_id, repeat, trace_id in store.list_bindings(experiment_id)
        if not (run := owners.get(trace_id)) or run.item_id != item_id or run.repeat != repeat
    ]
    succeeded = {(run.item_id, run.repeat) for run in runs if run.error is None}
    bound: dict[RunKey, list[str]] = {}
    for item_id, repeat, trace_id in others:
        if (item_id, repeat) in succeeded:
            bound.setdefault((item_id, repeat), []).append(trace_id)
    return bound


def _of_last_attempt(own: list[Span], traces: list[list[Span]]) -> list[list[Span]]:
    """Where an item was run again, leave out its earlier attempts and what was bound to them.

    With no sign of another attempt all traces count, since another machine's clock may be behind.
    """
    bound = [spans for spans in traces if not spans[0].name.startswith(RUN_SPAN_PREFIX)]
    started = own[0].start_ns if own else 0
    since = [spans for spans in bound if max(span.end_ns for span in spans) >= started]
    return since if since or len(bound) < len(traces) else bound


def _of_item(spans: list[Span], run: Run) -> list[Span]:
    """The whole trace or, where it served several runs, the spans under this run's binding."""
    if len({_binding(span) for span in spans} - {None}) <= 1:
        return spans
    bindings: dict[str | None, tuple[str, str] | None] = {}
    for span, _ in parents_first(spans):
        bindings[span.span_id] = _binding(span) or bindings.get(span.parent_id)
    return [span for span in spans if bindings[span.span_id] == (run.item_id, str(run.repeat))]


def _binding(span: Span) -> tuple[str, str] | None:
    item_id = span.attributes.get(DATASET_ITEM_ID)
    return None if item_id is None else (str(item_id), str(span.attributes.get(REPEAT) or 0))


def _with_spans(
    run: Run, own: list[Span], bound: list[Span], doc_id: DocId
) -> tuple[Run, str | None]:
    seen = _observe(run, own, bound)
    context = _context(run, _observe(run, own, []) if own else None, seen)
    changed = replace(run, context=context | {BOUND_SPANS: len(bound)})
    # Spans may lack a run's text, so what was read live stands unless there is something to add.
    adds_steps = any(
        step.documents is not None or step.call is not None for step in record_of(bound).steps or ()
    )
    is_kept = _is_declared(run) or not adds_steps
    changed.documents = None if is_kept else seen.documents and _traced(seen.documents)
    changed.stages = [replace(stage, documents=_traced(stage.documents)) for stage in seen.stages]
    if not is_kept:
        changed.context.pop(DOC_ID_ERROR, None)
    detach_documents(changed, doc_id)
    if is_kept:
        changed.documents = run.documents
    if adds_steps:
        changed.documents_source, changed.evidence = seen.source, seen.evidence
        changed.context.pop(MISSED_CALL, None)
    return changed, seen.final_step


def _observe(run: Run, own: list[Span], bound: list[Span]) -> Observation:
    record = record_of(own, bound)
    if _is_declared(run):
        record.documents = run.documents
    if run.output is not None:
        record.output = run.output
    return observe(record)


def _is_declared(run: Run) -> bool:
    """Whether the task itself named the run's documents, which no bound trace overrules."""
    return run.documents_source == "explicit" and BOUND_SPANS not in run.context


def _context(run: Run, before: Observation | None, after: Observation) -> dict[str, Any]:
    """The run's context with what is now seen in place of what was. Logged values stay."""
    captured, now = ({} if before is None else _captured(before)), _captured(after)
    if BOUND_SPANS in run.context:
        return {key: v for key, v in run.context.items() if key not in TOTALS} | now
    return now | {key: v for key, v in run.context.items() if captured.get(key) != v}


def _captured(seen: Observation) -> dict[str, Any]:
    query = {} if seen.search_query is None else {"search_query": seen.search_query}
    return seen.context | query


def _traced(documents: list[Document]) -> list[Document]:
    return list(map(with_stand_in, documents))
