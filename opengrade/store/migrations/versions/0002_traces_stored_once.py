"""Compress each trace's spans together, list its question, answer and figures, and allow deleting.

The old rows go through the store's own writers. A later format that changes what those write must
first give this file its own copy of them: the frozen store of format 0001 tests that.
"""

from functools import reduce
from typing import Any

import orjson
from alembic import op
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
    column,
    func,
    select,
    table,
    tuple_,
)

from opengrade.models.plain import digest, dumps
from opengrade.models.traces import TraceScore
from opengrade.store.packing import to_spans
from opengrade.store.sql.queries import folded, rows_among
from opengrade.store.sql.schema import storable
from opengrade.store.sql.trace_writes import add_scores, add_spans
from opengrade.store.sql.upgrade_safety import progress

revision = "0002"
down_revision = "0001"

_ROWS_AT_ONCE = 200
_NULLABLE = ("tokens", "cost_usd", "value")
_traces = table("traces", column("project_key"), column("start_ns"), column("id"))
_spans = table("spans", column("key"), column("trace_id"), column("body"))
_scores = table("trace_scores", column("trace_id"), column("body"))
_datasets = table("datasets", *map(column, ("key", "project_key", "name", "version", "body")))
_items = table("items", *map(column, ("dataset_key", "position", "body", "source_trace_id")))


def upgrade() -> None:
    _add_trace_tables()
    _add_other_tables()
    connection = op.get_bind()
    _move_traces(connection)
    _move_early_scores(connection)
    _note_sources(connection)
    _count_added(connection)
    _fold_words(connection)
    for name in ("traces", "spans", "trace_scores"):
        op.drop_table(name)


def _table(name: str, /, *primary: str, rowid: bool = True, **types: Any) -> None:
    """Without `primary` columns, the table gets a counted `key` that never repeats."""
    columns: list[Column[Any]] = [
        Column(title, kind, nullable=title in _NULLABLE, autoincrement=False)
        for title, kind in types.items()
    ]
    if not primary:
        columns.insert(0, Column("key", BigInteger().with_variant(Integer, "sqlite")))
    key = PrimaryKeyConstraint(*(primary or ["key"]))
    op.create_table(name, *columns, key, sqlite_with_rowid=rowid, sqlite_autoincrement=not primary)


def _add_trace_tables() -> None:
    line: dict[str, Any] = {"project_key": BigInteger, "id": Text}
    line |= {"start_ns": BigInteger, "end_ns": BigInteger, "is_live": Integer, "has_error": Integer}
    line |= {"tokens": BigInteger, "cost_usd": Double, "arrived_ns": BigInteger}
    _table("trace_list", **line, body=LargeBinary, words=Text)
    op.create_index("trace_list_by_id", "trace_list", ["id", "project_key"], unique=True)
    figures = ["is_live", "has_error", "end_ns", "tokens", "cost_usd"]
    op.create_index("trace_list_by_time", "trace_list", ["project_key", "start_ns", "id", *figures])
    _table("stale_traces", "project_key", "trace_id", project_key=BigInteger, trace_id=Text)
    trace: dict[str, Any] = {"trace_id": Text, "project_key": BigInteger}
    _table("span_blocks", *trace, "number", **trace, number=Integer, body=LargeBinary)
    mark: dict[str, Any] = {"project_key": BigInteger, "mark": Text}
    _table("trace_marks", *mark, "trace_id", rowid=False, **mark, trace_id=Text)
    _table("deletions", *mark, rowid=False, **mark, cause=Text, deleted_ns=BigInteger)
    score: dict[str, Any] = trace | {"name": Text, "user_id": Text}
    result: dict[str, Any] = {"value": Double, "failed": Integer, "written_ns": BigInteger}
    _table("scores", *score, **score, **result, body=LargeBinary)
    by_name = ["project_key", "name", "trace_id", "failed", "value"]
    op.create_index("scores_by_name", "scores", by_name)


def _add_other_tables() -> None:
    _table("states", "project_key", "name", project_key=BigInteger, name=Text, body=LargeBinary)
    alert: dict[str, Any] = {"project_key": BigInteger, "id": Text}
    _table("alerts", *alert, **alert, created_ns=BigInteger, body=LargeBinary)
    op.add_column("items", Column("source_trace_id", Text))
    op.add_column("api_keys", Column("may_delete", Integer))


def _move_traces(connection: Connection) -> None:
    """Oldest first in each project, which becomes their order of arrival."""
    in_order = select(_traces).order_by(*_traces.c).limit(_ROWS_AT_ONCE)
    total = connection.scalar(select(func.count()).select_from(_traces)) or 0
    with progress("traces", total) as advance:
        rows = connection.execute(in_order).all()
        while rows:
            for key in dict.fromkeys(row.project_key for row in rows):
                _move(connection, key, [row.id for row in rows if row.project_key == key])
            advance(len(rows))
            rows = connection.execute(in_order.where(tuple_(*_traces.c) > tuple(rows[-1]))).all()


def _move(connection: Connection, project_key: int, ids: list[str]) -> None:
    bodies: dict[str, list[bytes]] = {id_: [] for id_ in ids}
    query = select(_spans).order_by(_spans.c.trace_id, _spans.c.key)
    for _, id_, body in rows_among(connection, query, _spans.c.trace_id, ids):
        bodies[id_].append(body)
    groups = {id_: to_spans(b"\n".join(lines)) for id_, lines in bodies.items()}
    add_spans(connection, project_key, groups)
    rows = rows_among(connection, select(_scores), _scores.c.trace_id, ids)
    add_scores(connection, project_key, [TraceScore(**orjson.loads(row.body)) for row in rows])
    connection.execute(_scores.delete().where(_scores.c.trace_id.in_(ids)))


def _move_early_scores(connection: Connection) -> None:
    """Scores whose trace has not come were kept without a project. They get the first."""
    scores = [TraceScore(**orjson.loads(row.body)) for row in connection.execute(select(_scores))]
    first = connection.scalar(select(func.min(table("projects", column("key")).c.key)))
    add_scores(connection, first or 0, scores)


def _note_sources(connection: Connection) -> None:
    rows = connection.execute(select(_items), execution_options={"yield_per": _ROWS_AT_ONCE})
    sources = [
        (row.dataset_key, row.position, source)
        for row in rows
        if (source := orjson.loads(row.body).get("source_trace_id"))
    ]
    for key, position, source in sources:
        change = _items.update().filter_by(dataset_key=key, position=position)
        connection.execute(change.values(source_trace_id=storable(source)))


def _count_added(connection: Connection) -> None:
    """Note how many of each version's last items were added to it, to outlast its file's edits.

    They are those from the first that came from a trace on, or that its hash shows to be appended.
    """
    earlier: dict[tuple[int, str], dict[str, Any]] = {}
    for row in connection.execute(select(_datasets).order_by(_datasets.c.version)).all():
        dataset, last = orjson.loads(row.body), earlier.get((row.project_key, row.name))
        sourced = select(func.min(_items.c.position)).where(_items.c.source_trace_id != "")
        first = connection.scalar(sourced.where(_items.c.dataset_key == row.key))
        n_own = dataset["n_items"] if first is None else first
        if last is not None and _extends(connection, row.key, dataset, last):
            n_own = last["n_items"] - last["n_added"]
        dataset["n_added"] = dataset["n_items"] - n_own
        earlier[row.project_key, row.name] = dataset
        if dataset["n_added"]:
            connection.execute(
                _datasets.update().filter_by(key=row.key).values(body=dumps(dataset))
            )


def _extends(
    connection: Connection, key: int, dataset: dict[str, Any], last: dict[str, Any]
) -> bool:
    """Whether its hash is that of the `last` version with items appended, singly or at once."""
    later = select(_items.c.body).where(_items.c.position >= last["n_items"])
    bodies = connection.scalars(later.filter_by(dataset_key=key).order_by(_items.c.position))
    contents = [digest(orjson.loads(body) | {"dataset_id": None}) for body in bodies]
    singly = reduce(lambda hash_, one: digest([hash_, one]), contents, last["content_hash"])
    return dataset["content_hash"] in (singly, digest([last["content_hash"], *contents]))


def _fold_words(connection: Connection) -> None:
    """Searches now ignore Unicode forms, so the words that they read must too."""
    experiments = table("experiments", column("key"), column("words"))
    for key, words in connection.execute(select(experiments)).all():
        if folded(words) != words:
            connection.execute(experiments.update().filter_by(key=key).values(words=folded(words)))
