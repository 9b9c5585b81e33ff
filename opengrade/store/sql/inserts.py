"""Writing many rows at once, as plain inserts or as upserts.

SQLAlchemy writes each statement, once for each dialect. The rows then go straight to the driver,
many to a statement. `executemany` would give up the GIL for each row, and then wait out a whole
time slice of any busy thread to get it back.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Table

from opengrade.store.sql.queries import max_parameters

# Few sizes, so that the driver reuses its parsed statements.
_ROWS_PER_STATEMENT = {"sqlite": (512, 64, 8, 1), "postgresql": (64, 8, 1)}
_POSITIONAL_STYLE = {"sqlite": "qmark", "postgresql": "format"}


@dataclass(frozen=True, kw_only=True)
class OnConflict:
    """What becomes of a stored row when a new one has the same primary key."""

    replace: tuple[str, ...] | None = None
    """The columns that take the new row's values. By default, all the others."""


REPLACE = OnConflict()
KEEP = OnConflict(replace=())


def insert_rows(
    connection: Connection,
    table: Table,
    rows: Iterable[tuple[Any, ...]],
    on_conflict: OnConflict | None = None,
) -> None:
    """Insert rows that hold a value for every column but `key`. Text must be `storable`."""
    values = list(chain.from_iterable(rows))
    if not values:
        return
    dialect, names = connection.dialect.name, _without_empty_columns(table, values)
    statement = _statement(dialect, table, names, on_conflict)
    done, most = 0, max_parameters(connection)
    for n_rows in _ROWS_PER_STATEMENT[dialect]:
        while (size := n_rows * len(names)) <= min(len(values) - done, most):
            some = tuple(values[done : done + size])
            connection.exec_driver_sql(_for_rows(statement, n_rows), some)
            done += size


def _without_empty_columns(table: Table, values: list[Any]) -> tuple[str, ...]:
    """Take out the columns that are None in every row, and return the names of the rest.

    Binding a None takes sqlite3 ten times as long as a number.
    """
    columns = [column for column in table.columns if column.name != "key"]
    n_rows = len(values) // len(columns)
    for at in reversed(range(len(columns))):
        if values[at] is None and values[at :: len(columns)].count(None) == n_rows:
            del values[at :: len(columns)], columns[at]
    return tuple(column.name for column in columns)


@cache
def _statement(
    dialect: str, table: Table, names: tuple[str, ...], on_conflict: OnConflict | None
) -> str:
    """Return the SQL that inserts one row, with a positional parameter for each named column."""
    module = import_module(f"sqlalchemy.dialects.{dialect}")
    insert = module.insert(table).inline()
    if on_conflict is not None:
        insert = _as_upsert(insert, on_conflict)
    driver = module.dialect(paramstyle=_POSITIONAL_STYLE[dialect])
    return str(insert.compile(dialect=driver, column_keys=list(names)))


@cache
def _for_rows(statement: str, n_rows: int) -> str:
    """Repeat the row after VALUES. Compiling 512 rows would take 30 ms a table in each process."""
    return re.sub(r"(?<=VALUES )\(.*?\)", lambda row: ",".join([row[0]] * n_rows), statement)


def _as_upsert(insert: Any, on_conflict: OnConflict) -> Any:
    unique = insert.table.primary_key.columns.keys()
    replaced = on_conflict.replace
    if replaced is None:
        replaced = tuple(column.name for column in insert.table.c if column.name not in unique)
    if not replaced:
        return insert.on_conflict_do_nothing(index_elements=unique)
    new = insert.excluded
    return insert.on_conflict_do_update(
        index_elements=unique, set_={name: new[name] for name in replaced}
    )
