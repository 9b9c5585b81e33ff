"""The tables. A record is JSON in `body`; the other columns are there to find and order it.

A change here needs a migration in `store/migrations/versions` and a new `REVISION`.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "0002"
VERSION_TABLE = "opengrade_version"
_NUL = "\uffff"  # a noncharacter, which Unicode reserves for a program's own use


def storable(text: str) -> str:
    """Text that any database takes: PostgreSQL refuses NUL, and none takes a lone surrogate."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace("\0", _NUL) if "\0" in text else text


class AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and storable(value)

    def process_result_value(self, value: str | None, dialect: Any) -> str | None:
        return value and value.replace(_NUL, "\0")


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def _key() -> Column[int]:
    """Counts up as rows arrive. Other tables refer to it, since it is far shorter than an id."""
    return Column("key", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _versioned(name: str, *more: Column[Any]) -> Table:
    return Table(
        name,
        metadata,
        _key(),
        *_required(id=AnyText, project_key=BigInteger, name=AnyText, version=BigInteger),
        *more,
        *_required(body=LargeBinary),
        Index(f"{name}_by_id", "id", unique=True),
        Index(f"{name}_by_name", "project_key", "name", "version", unique=True),
    )


def _history(name: str) -> Table:
    return Table(
        name,
        metadata,
        _key(),
        *_required(project_key=BigInteger, name=AnyText, body=LargeBinary),
        Index(f"{name}_by_name", "project_key", "name"),
    )


metadata = MetaData()

schema_version = Table(
    VERSION_TABLE,
    metadata,
    *_required(version_num=String(32)),
    PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
)
projects = Table(
    "projects",
    metadata,
    _key(),
    *_required(id=AnyText, name=AnyText, slug=AnyText, body=LargeBinary),
    Index("projects_by_id", "id", unique=True),
)
datasets = _versioned("datasets", *_required(content_hash=AnyText))
metrics_sets = _versioned("metrics_sets")
app_configs = _versioned("app_configs")
experiment_aliases = _history("experiment_aliases")
app_config_aliases = _history("app_config_aliases")
items = Table(
    "items",
    metadata,
    *_required(dataset_key=BigInteger, position=BigInteger, id=AnyText, body=LargeBinary),
    Column("source_trace_id", AnyText),
    PrimaryKeyConstraint("dataset_key", "position"),
    Index("items_by_id", "dataset_key", "id", unique=True),
)
experiments = Table(
    "experiments",
    metadata,
    _key(),
    *_required(id=AnyText, project_key=BigInteger, dataset_key=BigInteger, name=AnyText),
    Column("sweep", AnyText),
    *_required(created_us=BigInteger, revision=BigInteger, words=AnyText, body=LargeBinary),
    Index("experiments_by_id", "id", unique=True),
    Index("experiments_by_time", "project_key", "created_us"),
    Index("experiments_by_dataset", "dataset_key"),
)
runs = Table(
    "runs",
    metadata,
    *_required(experiment_key=BigInteger, item_id=AnyText, repeat=BigInteger, body=LargeBinary),
    Column("stages", LargeBinary),
    PrimaryKeyConstraint("experiment_key", "item_id", "repeat"),
)
sheets = Table(
    "sheets",
    metadata,
    Column("experiment_key", BigInteger, primary_key=True, autoincrement=False),
    *_required(body=LargeBinary),
)
labels = Table(
    "labels",
    metadata,
    *_required(experiment_key=BigInteger, item_id=AnyText, label=Integer),
    PrimaryKeyConstraint("experiment_key", "item_id"),
)
# One row for each trace, made anew when it gets more spans, so `key` is the order of arrival.
trace_list = Table(
    "trace_list",
    metadata,
    _key(),
    *_required(project_key=BigInteger, id=AnyText, start_ns=BigInteger, end_ns=BigInteger),
    *_required(is_live=Integer, has_error=Integer),
    Column("tokens", BigInteger),
    Column("cost_usd", Double),
    *_required(arrived_ns=BigInteger, body=LargeBinary, words=AnyText),
    Index("trace_list_by_id", "id", "project_key", unique=True),
    # It holds all that filters and charts read, so that they pass over the texts.
    Index(
        "trace_list_by_time",
        *("project_key", "start_ns", "id", "is_live", "has_error", "end_ns", "tokens", "cost_usd"),
    ),
    sqlite_autoincrement=True,
)
# Traces whose row in the list waits for the next reader: see `trace_writes`.
stale_traces = Table(
    "stale_traces",
    metadata,
    *_required(project_key=BigInteger, trace_id=AnyText),
    PrimaryKeyConstraint("project_key", "trace_id"),
)
# A trace's spans, compressed together: see `store.packing`. Block 0 is the open one.
span_blocks = Table(
    "span_blocks",
    metadata,
    *_required(trace_id=AnyText, project_key=BigInteger, number=Integer, body=LargeBinary),
    PrimaryKeyConstraint("trace_id", "project_key", "number"),
)
# Each user and session that a trace's spans name, as a hash: see `marks`.
trace_marks = Table(
    "trace_marks",
    metadata,
    *_required(project_key=BigInteger, mark=AnyText, trace_id=AnyText),
    PrimaryKeyConstraint("project_key", "mark", "trace_id"),
    sqlite_with_rowid=False,
)
# The marks and trace ids that were deleted, so that late spans don't bring them back.
deletions = Table(
    "deletions",
    metadata,
    *_required(project_key=BigInteger, mark=AnyText, cause=AnyText, deleted_ns=BigInteger),
    PrimaryKeyConstraint("project_key", "mark"),
    sqlite_with_rowid=False,
)
# Written for every run and seldom read, so it is ordered for writing: trace ids rise with time.
bindings = Table(
    "bindings",
    metadata,
    *_required(experiment_id=AnyText, trace_id=AnyText, item_id=AnyText, repeat=AnyText),
    PrimaryKeyConstraint("experiment_id", "trace_id", "item_id", "repeat"),
    sqlite_with_rowid=False,
)
scores = Table(
    "scores",
    metadata,
    *_required(trace_id=AnyText, project_key=BigInteger, name=AnyText, user_id=AnyText),
    Column("value", Double),
    *_required(failed=Integer, written_ns=BigInteger, body=LargeBinary),
    PrimaryKeyConstraint("trace_id", "project_key", "name", "user_id"),
    Index("scores_by_name", "project_key", "name", "trace_id", "failed", "value"),
)
states = Table(
    "states",
    metadata,
    *_required(project_key=BigInteger, name=AnyText, body=LargeBinary),
    PrimaryKeyConstraint("project_key", "name"),
)
alerts = Table(
    "alerts",
    metadata,
    *_required(project_key=BigInteger, id=AnyText, created_ns=BigInteger, body=LargeBinary),
    PrimaryKeyConstraint("project_key", "id"),
)
api_keys = Table(
    "api_keys",
    metadata,
    _key(),
    *_required(id=AnyText, name=AnyText, hash=AnyText, cookie_hash=AnyText, created_s=BigInteger),
    Column("may_delete", Integer),
)
uploads = Table(
    "uploads",
    metadata,
    *_required(id=AnyText, part=Integer, created_s=BigInteger, body=LargeBinary),
    PrimaryKeyConstraint("id", "part"),
)
