"""Writing and reading whole traces: their spans, their scores and the runs they are bound to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import orjson
from sqlalchemy import Connection, Text, select, type_coerce

from opengrade.models.traces import Span, Trace, TraceScore
from opengrade.store.packing import to_spans
from opengrade.store.sql import schema
from opengrade.store.sql.queries import Part, key_of, rows_among
from opengrade.store.sql.schema import bindings, projects
from opengrade.store.sql.span_blocks import read_streams
from opengrade.store.sql.tombstones import scores_to_keep, without_deleted
from opengrade.store.sql.trace_writes import add_scores, add_spans, by_trace, traces_scope

_ROWS_AT_ONCE = 128
_REPEAT = re.compile("[0-9]{1,9}").fullmatch
_TRACES_AT_ONCE = 500
"""Bounds the decompressed text that is held beside the spans made from it."""


class Traces(Part):
    def write_spans(self, project_id: str, spans: Sequence[Span]) -> None:
        with self.database.write(traces_scope(project_id)) as connection:
            key = key_of(connection, projects, project_id)
            add_spans(connection, key, without_deleted(connection, key, by_trace(spans)))

    def write_trace_scores(self, project_id: str, scores: Sequence[TraceScore]) -> None:
        with self.database.write(traces_scope(project_id)) as connection:
            key = key_of(connection, projects, project_id)
            add_scores(connection, key, scores_to_keep(connection, key, scores))

    def get_traces(self, trace_ids: Sequence[str]) -> list[Trace]:
        spans: dict[str, list[Span]] = {}
        with self.database.read() as connection:
            for start in range(0, len(trace_ids), _TRACES_AT_ONCE):
                streams = read_streams(connection, trace_ids[start : start + _TRACES_AT_ONCE])
                for id_, stream in streams.items():
                    spans[id_] = sorted(to_spans(stream), key=_earliest_first)
            scores = read_scores(connection, spans)
        return [Trace(id_, spans[id_], scores[id_]) for id_ in trace_ids if id_ in spans]

    def bound_traces(self, experiment_id: str, item_id: str, repeat: int = 0) -> list[str]:
        query = select(bindings.c.trace_id).order_by(bindings.c.trace_id)
        query = query.filter_by(experiment_id=experiment_id, item_id=item_id, repeat=str(repeat))
        with self.database.read() as connection:
            return list(connection.scalars(query))

    def list_bindings(self, experiment_id: str) -> list[tuple[str, int, str]]:
        query = select(bindings.c.trace_id, bindings.c.item_id, bindings.c.repeat)
        query = query.filter_by(experiment_id=experiment_id).order_by("trace_id")
        with self.database.read() as connection:
            rows = chain.from_iterable(connection.execute(query).partitions(_ROWS_AT_ONCE))
            return [(item, int(n), trace) for trace, item, n in rows if _REPEAT(n)]

    def list_bound_trace_ids(self, experiment_id: str) -> list[str]:
        query = select(type_coerce(bindings.c.trace_id, Text))
        query = query.where(bindings.c.experiment_id == experiment_id)
        with self.database.read() as connection:
            return list(chain.from_iterable(connection.scalars(query).partitions(_ROWS_AT_ONCE)))


def read_scores(connection: Connection, ids: Iterable[str]) -> defaultdict[str, list[TraceScore]]:
    """Each trace's scores, by name."""
    column = schema.scores.c
    query = select(column.trace_id, column.body).order_by(*schema.scores.primary_key)
    scores: defaultdict[str, list[TraceScore]] = defaultdict(list)
    for id_, body in rows_among(connection, query, column.trace_id, ids):
        scores[id_].append(TraceScore(**orjson.loads(body)))
    return scores


def _earliest_first(span: Span) -> tuple[int, bool, int]:
    return span.start_ns, span.parent_id is not None, -span.end_ns
