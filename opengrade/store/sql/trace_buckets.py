"""Traces and their scores, summed up over equal stretches of time."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    FromClause,
    cast,
    func,
    literal,
    null,
    select,
)

from opengrade.models.traces import ScoreTotals, TraceBucket
from opengrade.store.sql.queries import Query, in_chunks
from opengrade.store.sql.schema import AnyText, scores, trace_list

_READ = ("id", "start_ns", "end_ns", "has_error", "tokens", "cost_usd")
_N_FIGURES, _N_TOTALS = 8, 4


def read_buckets(
    connection: Connection,
    key: int,
    wanted: Sequence[ColumnElement[bool]],
    score_names: Sequence[str],
    width_ns: int,
    *,
    choose_once: bool,
) -> list[TraceBucket]:
    """Sum up the project's traces that meet `wanted`, oldest bucket first.

    With `choose_once`, as suits a search or a list of ids, both sums read one copy of those traces.
    """
    chosen = select(*(trace_list.c[name] for name in _READ)).where(*wanted)
    lines = chosen.cte() if choose_once else chosen.subquery()
    # Written into the SQL, so that PostgreSQL sees one expression in SELECT and GROUP BY.
    number = lines.c.start_ns // literal(width_ns, BigInteger, literal_execute=True)
    buckets: dict[int, TraceBucket] = {}
    totals = []
    for names in list(in_chunks(connection, score_names)) or [[]]:
        of_scores = _score_totals(lines, number).where(*_scores_among(connection, key, names))
        for at, name, *figures in connection.execute(_volumes(lines, number).union_all(of_scores)):
            if name is None:
                buckets[at] = TraceBucket(at * width_ns, *figures)
            else:
                totals.append((at, name, ScoreTotals(*figures[:_N_TOTALS])))
    for at, name, total in totals:
        buckets[at].scores[name] = total
    return [buckets[at] for at in sorted(buckets)]


def _volumes(lines: FromClause, number: ColumnElement[int]) -> Query:
    """The bucket's number, no name, then the fields of a `TraceBucket` from `count` on."""
    line = lines.c
    latency_ms = (cast(line.end_ns, Double) - cast(line.start_ns, Double)) / 1e6
    counts = func.count(), func.sum(line.has_error)
    means = _mean(latency_ms), _mean(line.tokens), _mean(line.cost_usd)
    squares = _mean(latency_ms * latency_ms), _mean(line.cost_usd * line.cost_usd)
    figures = *counts, *means, func.count(line.cost_usd), *squares
    return select(number, cast(null(), AnyText), *figures).group_by(number)


def _score_totals(lines: FromClause, number: ColumnElement[int]) -> Query:
    """The bucket's number, the score's name, then a `ScoreTotals`, padded as `_volumes` needs."""
    score = scores.c
    means = _mean(score.value), _mean(score.value * score.value)
    padding = (null() for _ in range(_N_FIGURES - _N_TOTALS))
    query = select(number, score.name, func.count(), func.sum(score.failed), *means, *padding)
    query = query.select_from(lines.join(scores, score.trace_id == lines.c.id))
    return query.where(score.value.is_not(None)).group_by(number, score.name)


def _scores_among(connection: Connection, key: int, names: list[str]) -> list[ColumnElement[bool]]:
    """Choose the project's scores of these names.

    SQLite is quickest with the index by name. PostgreSQL is kept off it: until it has statistics
    of a project, it would compare each of those scores with each trace.
    """
    is_sqlite = connection.dialect.name == "sqlite"
    project = scores.c.project_key if is_sqlite else scores.c.project_key + 0
    return [project == key, scores.c.name.in_(names)]


def _mean(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return cast(func.avg(column), Double)
