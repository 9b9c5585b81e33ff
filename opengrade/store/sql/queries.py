"""Statements that the parts of the SQL store share."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, select

from opengrade.models.errors import OpengradeAPIError
from opengrade.store.sql.database import Database

Query: TypeAlias = "Select[*tuple[Any, ...]]"
AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"

_IDS_PER_QUERY = 5000
_LONGEST_SEARCH = 1000


class Part:
    """One topic of the store's methods."""

    def __init__(self, database: Database) -> None:
        self.database = database


def find(connection: Connection, table: Table, id_: str, *columns: str) -> AnyRow:
    """The row with that id, or 404."""
    query = select(*(table.c[name] for name in columns)) if columns else select(table)
    row = connection.execute(query.where(table.c.id == id_)).first()
    if row is None:
        kind = table.name.removesuffix("s").replace("_", " ")
        raise OpengradeAPIError(404, f"There is no {kind} with the id {id_!r}.")
    return row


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


def holds(words: ColumnElement[str], search: str) -> ColumnElement[bool]:
    """Whether a column of case-folded text contains `search`, in which nothing is a wildcard."""
    if len(search) > _LONGEST_SEARCH:
        raise OpengradeAPIError(422, f"A search may have up to {_LONGEST_SEARCH} characters.")
    pattern = re.sub("[%_/]", r"/\g<0>", search.casefold())
    return words.like(f"%{pattern}%", escape="/")


def rows_among(
    connection: Connection, query: Query, column: ColumnElement[str], ids: Iterable[str]
) -> Iterator[AnyRow]:
    """The query's rows whose `column` is one of `ids`, however many those are."""
    distinct = list(dict.fromkeys(ids))
    for start in range(0, len(distinct), _IDS_PER_QUERY):
        chunk = distinct[start : start + _IDS_PER_QUERY]
        yield from connection.execute(query.where(column.in_(chunk))).all()
