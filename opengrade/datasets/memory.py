"""Sources that are Python objects: data frames, and iterables of rows."""

from collections.abc import Iterable, Mapping, Sized
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import BaseModel

from opengrade.datasets.cells import is_blank
from opengrade.datasets.grid import column_names
from opengrade.datasets.layouts import rows_of, with_bare_questions
from opengrade.datasets.table import MAX_ROWS, Row, Table, check_limit
from opengrade.models.items import DatasetItemResponse


def read_memory(source: Any) -> tuple[Table, dict[int, DatasetItemResponse]]:
    """The rows, and by position those that are items already, which leave an empty row."""
    if isinstance(source, Sized):
        check_limit(len(source), MAX_ROWS, "rows", None)
    if (frame := _read_frame(source)) is not None:
        return frame, {}
    if isinstance(source, Mapping):
        source = rows_of(source, "The dataset")
    if isinstance(source, bytes | BaseModel) or not _is_iterable(source):
        raise TypeError(
            f"A {type(source).__name__} is not a dataset. Give a file's path, a list of dicts, "
            "a data frame, or a stored dataset's name."
        )
    rows = with_bare_questions(list(islice(source, MAX_ROWS + 1)))
    check_limit(len(rows), MAX_ROWS, "rows", None)
    ready = {}
    for index, row in enumerate(rows):
        if type(row) is not dict:
            rows[index] = _as_dict(index, row)
            if isinstance(row, DatasetItemResponse):
                ready[index] = row
    table = Table(rows)
    if not all(type(name) is str for name in table.names()):
        table = Table([{str(name): value for name, value in row.items()} for row in rows])
    return table, ready


def _is_iterable(source: Any) -> bool:
    return isinstance(source, Iterable) or hasattr(source, "__getitem__")


def _as_dict(index: int, row: Any) -> Row:
    if isinstance(row, DatasetItemResponse):
        return {}
    if isinstance(row, Mapping | BaseModel):
        return dict(row)
    raise TypeError(
        f"Row {index} (counting from 0) of the dataset is a {type(row).__name__}. "
        "Each row is a dict, like {'input': 'a question'}."
    )


def _read_frame(source: Any) -> Table | None:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        named = any(name is not None for name in source.index.names)
        new = named and not set(source.index.names) & set(source.columns)
        frame = source.reset_index() if new else source
        return from_columns(frame.columns, [_pandas_values(c) for _, c in frame.items()])
    if hasattr(source, "collect_schema"):
        frame = source.lazy().head(MAX_ROWS + 1).collect()
        check_limit(len(frame), MAX_ROWS, "rows", None)
        return from_columns(frame.columns, [column.to_list() for column in frame])
    if hasattr(source, "to_pylist") and hasattr(source, "column_names"):
        return from_arrow(source)
    return None


def _pandas_values(column: Any) -> list[Any]:
    return list(column.astype(object).where(column.notna(), None))


def from_arrow(table: Any) -> Table:
    return from_columns(table.column_names, [_arrow_values(column) for column in table.columns])


def _arrow_values(column: Any) -> list[Any]:
    """Some writers store text as bytes. A 32-bit 0.1 is read as 0.1, and not as 0.10000000149."""
    kind = str(column.type)
    if kind == "float":
        column = column.cast("string").cast("double")
    elif kind in ("binary", "large_binary"):
        with suppress(ValueError):  # It is not text.
            column = column.cast("large_string")
    values: list[Any] = column.to_pylist(maps_as_pydicts="strict")
    return values


def from_columns(labels: Iterable[Any], columns: list[list[Any]]) -> Table:
    names = column_names([str(label) for label in labels], "The dataset")
    kept = {
        name: _whole_numbers(values) for name, values in zip(names, columns, strict=False) if name
    }
    rows = [dict(zip(kept, values, strict=True)) for values in zip(*kept.values(), strict=True)]
    filled = [index for index, row in enumerate(rows) if not all(map(is_blank, row.values()))]
    table = Table(rows, header=list(kept), flat=True)
    if len(filled) < len(rows):
        table.rows = [rows[index] for index in filled]
        table.numbers, table.unit = filled, "the row at position"
    return table


def _whole_numbers(values: list[Any]) -> list[Any]:
    """pandas turns a column of integers into floats when one of them is missing."""
    if all(v is None or (type(v) is float and v.is_integer()) for v in values) and None in values:
        return [None if value is None else int(value) for value in values]
    return values
