"""Adding spans and scores to traces, and keeping each trace's row in the list true.

The row is read from all of a trace's spans, anew whenever more arrive. For a trace so long that it
has sealed blocks, that would take ever longer, so it is noted as stale and the next reader does it.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection

from opengrade.evidence.summary import summarize
from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID, REPEAT
from opengrade.models.plain import dumps
from opengrade.models.traces import Span, TraceScore, TraceSummary
from opengrade.store.marks import marks_of
from opengrade.store.packing import to_spans
from opengrade.store.sql import schema
from opengrade.store.sql.inserts import KEEP, REPLACE, insert_rows
from opengrade.store.sql.queries import delete_among, folded
from opengrade.store.sql.schema import stale_traces, storable, trace_list
from opengrade.store.sql.span_blocks import append_to_streams, read_streams, read_tails

_SHOWN = 200
"""How many characters of each text the list shows."""
_COUNTS = range(2**53)

ByTrace = dict[str, list[Span]]


def traces_scope(project_id: str) -> str:
    """The scope in which writers of a project's traces take turns, which orders their arrivals."""
    return f"traces of {project_id}"


def by_trace(spans: Iterable[Span]) -> ByTrace:
    """Group spans by their trace's id."""
    groups: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        groups[span.trace_id].append(span)
    return {storable(id_): group for id_, group in groups.items()}


def add_spans(connection: Connection, project_key: int, groups: ByTrace) -> None:
    """Add each group of spans to its trace."""
    tails = read_tails(connection, project_key, groups)
    append_to_streams(connection, project_key, groups, tails)
    whole, stale = groups.copy(), []
    for id_, tail in tails.items():
        if tail.n_sealed:
            stale.append((project_key, id_))
            del whole[id_]
        else:
            whole[id_] = to_spans(tail.text)
    _list(connection, project_key, whole, replacing=tails.keys() & whole.keys())
    insert_rows(connection, stale_traces, stale, KEEP)
    _index(connection, project_key, groups)


def refresh_stale(connection: Connection, project_key: int) -> None:
    """Make the rows of the project's stale traces true."""
    taken = stale_traces.select().filter_by(project_key=project_key)
    for _, id_ in connection.execute(taken).all():
        for stream in read_streams(connection, [id_], project_key).values():
            _list(connection, project_key, {storable(id_): to_spans(stream)}, replacing=[id_])
    connection.execute(stale_traces.delete().filter_by(project_key=project_key))


def add_scores(connection: Connection, project_key: int, scores: Sequence[TraceScore]) -> None:
    """Store scores. Of two with one trace, name and user, the last stays."""
    latest = {
        (storable(s.trace_id), project_key, storable(s.name), storable(s.user_id or "")): s
        for s in scores
    }
    now = time.time_ns()
    rows = [(*key, _finite(s.value), int(s.failed), now, dumps(s)) for key, s in latest.items()]
    insert_rows(connection, schema.scores, rows, REPLACE)


def _list(
    connection: Connection, project_key: int, whole: ByTrace, replacing: Collection[str]
) -> None:
    if replacing:
        old_rows = trace_list.delete().filter_by(project_key=project_key)
        delete_among(connection, old_rows, trace_list.c.id, replacing)
    now = time.time_ns()
    rows = (_row(project_key, id_, summarize(spans), now) for id_, spans in whole.items())
    insert_rows(connection, trace_list, rows)


def _row(project_key: int, id_: str, line: TraceSummary, now: int) -> tuple[Any, ...]:
    """`trace_list._to_summary` reads it."""
    texts = [line.name, line.question, line.answer, line.error]
    words = "\n".join(filter(None, texts))
    shown = [text and text[:_SHOWN] for text in texts]
    return (
        project_key,
        id_,
        line.start_ns,
        line.end_ns,
        1 if line.experiment_id is None else 0,
        0 if line.error is None else 1,
        line.tokens if line.tokens is not None and line.tokens in _COUNTS else None,
        _finite(line.cost_usd),
        now,
        dumps([*shown, line.experiment_id, line.user_id, line.session_id]),
        storable(folded(words)),
    )


def _finite(number: float | None) -> float | None:
    """What a chart's sums can square: None for NaN or a huge number, and 0 for a tiny one."""
    if number is None or not abs(number) < 1e50:
        return None
    return float(number) if abs(number) > 1e-50 else 0.0


def _index(connection: Connection, project_key: int, groups: ByTrace) -> None:
    """Record the users, sessions and runs that the spans name."""
    marks, bindings = [], []
    for id_, spans in groups.items():
        for span in spans:
            if DATASET_ITEM_ID in span.attributes:
                bindings.append(_binding(id_, span))
            for mark in marks_of(span):
                marks.append((project_key, mark, id_))
    insert_rows(connection, schema.trace_marks, dict.fromkeys(marks), KEEP)
    insert_rows(connection, schema.bindings, bindings, KEEP)


def _binding(trace_id: str, span: Span) -> tuple[str, str, str, str]:
    """All as text, since another program may have set the attributes to anything."""
    read = span.attributes.get
    return (
        storable(str(read(EXPERIMENT_ID))),
        trace_id,
        storable(str(read(DATASET_ITEM_ID))),
        storable(str(repeat)) if (repeat := read(REPEAT)) else "0",
    )
