"""The list of a project's traces: filtered, in order of arrival, or summed up over time."""

from collections.abc import Iterator
from contextlib import contextmanager

import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    exists,
    func,
    select,
)

from opengrade.models.errors import OpengradeAPIError
from opengrade.models.traces import TraceBucket, TraceFilter, TraceSummary
from opengrade.store.marks import mark_of
from opengrade.store.sql.queries import AnyRow, Part, Query, holds, key_of, page
from opengrade.store.sql.schema import projects, scores, stale_traces, trace_list, trace_marks
from opengrade.store.sql.trace_buckets import read_buckets
from opengrade.store.sql.trace_writes import refresh_stale, traces_scope
from opengrade.store.sql.traces import read_scores

Condition = ColumnElement[bool]
_MAX_IDS = 500
_column = trace_list.c
_LINES = select(*(column for column in trace_list.columns if column.name != "words"))


class TraceList(Part):
    def list_traces(
        self,
        project_id: str,
        where: TraceFilter | None = None,
        offset: int = 0,
        limit: int | None = 100,
    ) -> list[TraceSummary]:
        newest_first = _LINES.order_by(_column.start_ns.desc(), _column.id.desc())
        with self._reading(project_id) as (connection, key):
            query = newest_first.where(*conditions(key, where))
            return _summaries(connection, page(query, offset, limit))

    def list_arrivals(
        self, project_id: str, after: int = 0, where: TraceFilter | None = None, limit: int = 1000
    ) -> list[TraceSummary]:
        later = _LINES.where(_column.key > after).order_by(_column.key)
        with self._reading(project_id) as (connection, key):
            query = later.where(*conditions(key, where, by_time=False))
            return _summaries(connection, page(query, 0, limit))

    def last_arrival(self, project_id: str) -> int:
        with self._reading(project_id) as (connection, key):
            query = select(func.max(_column.key)).where(*conditions(key, None))
            return connection.scalar(query) or 0

    def count_traces(self, project_id: str, where: TraceFilter | None = None) -> int:
        with self._reading(project_id) as (connection, key):
            return connection.scalar(select(func.count()).where(*conditions(key, where))) or 0

    def trace_buckets(
        self, project_id: str, width_ns: int, where: TraceFilter | None = None
    ) -> list[TraceBucket]:
        if width_ns <= 0:
            raise OpengradeAPIError(422, "width_ns must be more than 0.")
        with self._reading(project_id) as (connection, key):
            wanted, names = conditions(key, where), _score_names(connection, key)
            once = bool(where and (where.search or where.ids))
            return read_buckets(connection, key, wanted, names, width_ns, choose_once=once)

    def list_score_names(self, project_id: str) -> list[str]:
        with self.database.read() as connection:
            return _score_names(connection, key_of(connection, projects, project_id))

    @contextmanager
    def _reading(self, project_id: str) -> Iterator[tuple[Connection, int]]:
        """A connection and the project's key, once no row of its list is stale."""
        with self.database.read() as connection:
            key = key_of(connection, projects, project_id)
            if not connection.scalar(select(exists().where(stale_traces.c.project_key == key))):
                yield connection, key
                return
        with self.database.write(traces_scope(project_id)) as connection:
            refresh_stale(connection, key)
        with self.database.read() as connection:
            yield connection, key


def conditions(key: int, where: TraceFilter | None, by_time: bool = True) -> list[Condition]:
    """What a row of the list must meet. Without `by_time`, the index by time is not used."""
    project = _column.project_key if by_time else _column.project_key + 0
    return [project == key, *_filters(key, where or TraceFilter())]


def _filters(key: int, where: TraceFilter) -> Iterator[Condition]:
    if where.live is not None:
        yield _column.is_live == int(where.live)
    if where.has_error is not None:
        yield _column.has_error == int(where.has_error)
    if where.since_ns is not None:
        yield _column.start_ns >= where.since_ns
    if where.until_ns is not None:
        yield _column.start_ns < where.until_ns
    for kind, id_ in (
        ("user", where.user_id),
        ("session", where.session_id),
        ("run", where.run_id),
    ):
        if id_ is not None:
            marked = select(trace_marks.c.trace_id).filter_by(mark=mark_of(kind, id_))
            yield _column.id.in_(marked.filter_by(project_key=key))
    if where.failed is not None:
        failing = select(scores.c.trace_id).filter_by(project_key=key, name=where.failed, failed=1)
        yield _column.id.in_(failing)
    if where.ids is not None:
        if len(where.ids) > _MAX_IDS:
            raise OpengradeAPIError(422, f"A filter may name up to {_MAX_IDS} traces.")
        yield _column.id.in_(where.ids)
    if where.search:
        yield holds(_column.words, where.search) | (_column.id == where.search)


def _summaries(connection: Connection, query: Query) -> list[TraceSummary]:
    lines = [_to_summary(row) for row in connection.execute(query)]
    found = read_scores(connection, (line.id for line in lines))
    for line in lines:
        line.scores = found[line.id]
    return lines


def _to_summary(row: AnyRow) -> TraceSummary:
    arrival, _, id_, start_ns, end_ns, _, _, tokens, cost_usd, arrived_ns, body = row
    name, *texts = orjson.loads(body)
    line = TraceSummary(id_, name, start_ns, end_ns, *texts)
    line.tokens, line.cost_usd = tokens, cost_usd
    line.arrival, line.arrived_ns = arrival, arrived_ns
    return line


def _score_names(connection: Connection, key: int) -> list[str]:
    """Step from each name to the next in the index, which DISTINCT would read whole."""
    first = select(func.min(scores.c.name)).where(scores.c.project_key == key)
    names: list[str] = []
    name = connection.scalar(first)
    while name is not None:
        names.append(name)
        name = connection.scalar(first.where(scores.c.name > name))
    return sorted(names)
