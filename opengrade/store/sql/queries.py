"""Statements that the parts of the SQL store share."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeAlias

from sqlalchemy import ColumnElement, Connection, Delete, Row, Select, Table, bindparam, select

from opengrade.models.errors import OpengradeAPIError
from opengrade.store.sql.database import Database

Query: TypeAlias = "Select[*tuple[Any, ...]]"
AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"

_OTHER_PARAMETERS = 20
_IDS_PER_QUERY = 5000
_LONGEST_SEARCH = 1000


class Part:
    """One topic of the store's methods."""

    def __init__(self, database: Database) -> None:
        self.database = database


def find(connection: Connection, table: Table, id_: str, *columns: str) -> AnyRow:
    """The row with that id, or 404."""
    row = connection.execute(_by_id(table, columns), {"id": id_}).first()
    if row is None:
        kind = table.name.removesuffix("s").replace("_", " ")
        raise OpengradeAPIError(404, f"There is no {kind} with the id {id_!r}.")
    return row


@cache
def _by_id(table: Table, columns: tuple[str, ...]) -> Query:
    """Built once, since building it takes longer than running it."""
    query = select(*(table.c[name] for name in columns)) if columns else select(table)
    return query.where(table.c.id == bindparam("id"))


def key_of(connection: Connection, table: Table, id_: str) -> int:
    return int(find(connection, table, id_, "key")[0])


def latest(connection: Connection, table: Table, project_key: int, name: str) -> "AnyRow | None":
    """The row of that name that was added last."""
    query = select(table).where(table.c.project_key == project_key, table.c.name == name)
    return connection.execute(query.order_by(table.c.key.desc()).limit(1)).first()


def page(query: Query, offset: int, limit: int | None) -> Query:
    check_page(offset, limit)
    return query.offset(offset).limit(limit)


def check_page(offset: int, limit: int | None) -> None:
    if offset < 0 or (limit or 0) < 0:
        raise OpengradeAPIError(422, "offset and limit can't be negative.")


def folded(text: str) -> str:
    """Text as it is searched: without differences of case or Unicode form."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def holds(words: ColumnElement[str], search: str) -> ColumnElement[bool]:
    """Whether a column of `folded` text contains `search`, in which nothing is a wildcard."""
    if len(search) > _LONGEST_SEARCH:
        raise OpengradeAPIError(422, f"A search may have up to {_LONGEST_SEARCH} characters.")
    pattern = re.sub("[%_/]", r"/\g<0>", folded(search))
    return words.like(f"%{pattern}%", escape="/")


def rows_among(
    connection: Connection, query: Query, column: ColumnElement[str], ids: Iterable[str]
) -> Iterator[AnyRow]:
    """The query's rows whose `column` is one of `ids`, however many those are."""
    for chunk in in_chunks(connection, ids):
        yield from connection.execute(query.where(column.in_(chunk))).all()


def delete_among(
    connection: Connection, statement: Delete, column: ColumnElement[str], ids: Iterable[str]
) -> None:
    """Delete the statement's rows whose `column` is one of `ids`, however many those are."""
    for chunk in in_chunks(connection, ids):
        connection.execute(statement.where(column.in_(chunk)))


def in_chunks(connection: Connection, ids: Iterable[str]) -> Iterator[list[str]]:
    """The distinct ids, as many at a time as one statement takes."""
    distinct = list(dict.fromkeys(ids))
    size = min(_IDS_PER_QUERY, max_parameters(connection) - _OTHER_PARAMETERS)
    return (distinct[start : start + size] for start in range(0, len(distinct), size))


def max_parameters(connection: Connection) -> int:
    """How many values one statement may have. In SQLite before 3.32 that is 999."""
    driver = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        return driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
    return 65_535
