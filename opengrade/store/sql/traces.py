"""Spans, the list of traces that is kept up as they arrive, and scores on traces."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import orjson
from sqlalchemy import ColumnElement, select, tuple_

from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID, INPUT, OUTPUT, REPEAT
from opengrade.models.plain import dumps
from opengrade.models.traces import Span, Trace, TraceScore, TraceSummary
from opengrade.store.sql import schema
from opengrade.store.sql.inserts import KEEP, REPLACE, OnConflict, insert_rows
from opengrade.store.sql.queries import Part, holds, key_of, page, rows_among
from opengrade.store.sql.schema import bindings, projects, storable, trace_scores, traces

_SHOWN = 200
"""How many characters of a root span's texts the list shows and searches."""

_ROWS_AT_ONCE = 128
_REPEAT = re.compile("[0-9]{1,9}").fullmatch


def _is_outermost(new: Any) -> ColumnElement[bool]:
    """Whether the span of a new row should stand for its trace in place of the stored one.

    The root may come last, or never. Until then the span that began first stands for the trace.
    """
    old = traces.c
    return tuple_(new.has_parent, new.start_ns, old.end_ns) <= tuple_(
        old.has_parent, old.start_ns, new.end_ns
    )


_KEEP_OUTERMOST = OnConflict(unique=("id", "project_key"), only_if=_is_outermost)


class Traces(Part):
    def write_spans(self, project_id: str, spans: Sequence[Span]) -> None:
        groups: defaultdict[str, list[Span]] = defaultdict(list)
        for span in spans:
            groups[storable(span.trace_id)].append(span)
        bodies = [(id_, dumps(group)) for id_, group in groups.items()]
        lines = [_line(id_, group) for id_, group in groups.items()]
        bound = [_binding(span) for span in spans if DATASET_ITEM_ID in span.attributes]
        with self.database.write(f"traces of {project_id}") as connection:
            key = key_of(connection, projects, project_id)
            insert_rows(connection, schema.spans, bodies)
            insert_rows(connection, traces, [(key, *line) for line in lines], _KEEP_OUTERMOST)
            insert_rows(connection, bindings, bound, KEEP)

    def write_trace_scores(self, project_id: str, scores: Sequence[TraceScore]) -> None:
        bodies = {
            (storable(s.trace_id), storable(s.name), storable(s.user_id or "")): dumps(s)
            for s in scores
        }
        with self.database.write(f"traces of {project_id}") as connection:
            key_of(connection, projects, project_id)
            rows = [(*identity, body) for identity, body in bodies.items()]
            insert_rows(connection, trace_scores, rows, REPLACE)

    def list_traces(
        self, project_id: str, search: str | None = None, offset: int = 0, limit: int | None = 100
    ) -> list[TraceSummary]:
        column = traces.c
        query = select(column.id, column.start_ns, column.end_ns, column.body)
        query = query.order_by(column.start_ns.desc(), column.id.desc())
        with self.database.read() as connection:
            query = query.where(column.project_key == key_of(connection, projects, project_id))
            if search:
                query = query.where(holds(column.words, search) | (column.id == search))
            return [_summary(*row) for row in connection.execute(page(query, offset, limit))]

    def get_traces(self, trace_ids: Sequence[str]) -> list[Trace]:
        # By span id, so that a batch which was sent twice reads as one.
        spans: defaultdict[str, dict[str, Span]] = defaultdict(dict)
        scores: defaultdict[str, list[TraceScore]] = defaultdict(list)
        with self.database.read() as connection:
            query = select(schema.spans).order_by(schema.spans.c.trace_id, schema.spans.c.key)
            for _, id_, body in rows_among(connection, query, schema.spans.c.trace_id, trace_ids):
                spans[id_].update({span["span_id"]: Span(**span) for span in orjson.loads(body)})
            query = select(trace_scores).order_by(*trace_scores.primary_key)
            for row in rows_among(connection, query, trace_scores.c.trace_id, spans):
                scores[row.trace_id].append(TraceScore(**orjson.loads(row.body)))
        return [
            Trace(id_, _earliest_first(spans[id_]), scores[id_])
            for id_ in trace_ids
            if id_ in spans
        ]

    def bound_traces(self, experiment_id: str, item_id: str, repeat: int = 0) -> list[str]:
        query = select(bindings.c.trace_id).order_by(bindings.c.trace_id)
        query = query.filter_by(experiment_id=experiment_id, item_id=item_id, repeat=str(repeat))
        with self.database.read() as connection:
            return list(connection.scalars(query))

    def list_bindings(self, experiment_id: str) -> list[tuple[str, int, str]]:
        query = select(bindings).filter_by(experiment_id=experiment_id).order_by("trace_id")
        with self.database.read() as connection:
            rows = chain.from_iterable(connection.execute(query).partitions(_ROWS_AT_ONCE))
            return [(item, int(n), trace) for _, trace, item, n in rows if _REPEAT(n)]


def _outermost_first(span: Span) -> tuple[bool, int, int]:
    return span.parent_id is not None, span.start_ns, -span.end_ns


def _earliest_first(spans: dict[str, Span]) -> list[Span]:
    return sorted(sorted(spans.values(), key=_outermost_first), key=attrgetter("start_ns"))


def _line(trace_id: str, spans: list[Span]) -> tuple[Any, ...]:
    """The trace's row in the list, as far as these spans tell."""
    root = spans[0] if len(spans) == 1 else min(spans, key=_outermost_first)
    read = root.attributes.get
    name, error = root.name[:_SHOWN], _start(root.error)
    asked, answered = _start(read(INPUT)), _start(read(OUTPUT))
    words = storable(f"{name}\n{asked or ''}\n{answered or ''}\n{error or ''}".casefold())
    body = dumps((name, asked, error, _start(read(EXPERIMENT_ID))))
    return root.start_ns, trace_id, root.end_ns, 0 if root.parent_id is None else 1, words, body


def _summary(id_: str, start_ns: int, end_ns: int, body: bytes) -> TraceSummary:
    name, asked, error, experiment_id = orjson.loads(body)
    return TraceSummary(id_, name, start_ns, end_ns, asked, error, experiment_id)


def _start(value: Any) -> str | None:
    return None if value is None else str(value)[:_SHOWN]


def _binding(span: Span) -> tuple[str, str, str, str]:
    """All as text, since another program may have set the attributes to anything."""
    read = span.attributes.get
    return (
        storable(str(read(EXPERIMENT_ID))),
        storable(span.trace_id),
        storable(str(read(DATASET_ITEM_ID))),
        storable(str(read(REPEAT) or 0)),
    )
