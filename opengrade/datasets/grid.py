"""Rows of text cells, as in a CSV file or a sheet: finding the header and reading the rest."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from opengrade.datasets.cells import excerpt
from opengrade.datasets.columns import Chosen
from opengrade.datasets.names import meaning
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import MAX_COLUMNS, MAX_ROWS, DatasetError, Table, check_limit

Record = tuple[int, list[str]]
"""A line's or a row's number, and its cells."""

HEADER_WITHIN = 50
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?|__index_level_\d+__)?")
_LONGEST_NAME = 200
_TITLES = 3


def find_header(records: Sequence[Record], chosen: Chosen) -> Record | None:
    """The record that names a column of questions, with nothing but titles above it."""
    wanted = folded(chosen.get("input") or "")
    lone = None
    for index, record in enumerate(records):
        short = [cell for cell in record[1][:MAX_COLUMNS] if len(cell) < _LONGEST_NAME]
        # Below a row that may be the header, `Q` and `A` are more likely data.
        shortest = 2 if any(_width(r) == _width(record) for r in records[:index]) else 1
        known = [found[0] for c in short if len(c) >= shortest and (found := meaning(c))]
        is_named = wanted in map(folded, short) if wanted else "input" in known
        # A name alone in its record is the only column, or a title.
        is_open = lone is None or folded("".join(lone[1])) == "questions"
        if _width(record) > 1:
            if is_named and (len(known) > 1 or (is_open and _stands_out(record, records[:index]))):
                return record
            if lone:
                break
        elif is_named and is_open:
            wider = [above for above in records[:index] if _width(above) > 1]
            lone = record if _stands_out(record, wider) else lone
    return lone


def _stands_out(record: Record, above: Sequence[Record]) -> bool:
    """Whether the records above are of another shape, so that this is not a row like them."""
    if all(_width(title) < _width(record) for title in above):
        return True
    return len(above) <= _TITLES and all(
        len(cells) != len(record[1]) or cells[0].rstrip().endswith(":") for _, cells in above
    )


def _width(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record[1])


def widest(records: Sequence[Record]) -> Record:
    """What is most likely the header when no name is known, so that the error can list it."""
    return max(records, key=_width, default=(0, []))


def column_names(cells: list[str], source: object) -> list[str]:
    """The header's names, each distinct. An unnamed index has the name ''."""
    cells = cells[: max((n for n, cell in enumerate(cells, 1) if cell.strip()), default=0)]
    check_limit(len(cells), MAX_COLUMNS, "columns", source)
    names: list[str] = []
    for number, cell in enumerate(cells, 1):
        name = cell.replace("\ufeff", "").strip()
        if _UNNAMED.fullmatch(name):
            name = f"column_{number}" if any(names) and not name.startswith("__") else ""
        elif name in names and meaning(name):
            raise DatasetError(f"{source} has two columns named {name!r}. Rename or remove one.")
        elif name in names:
            name = f"{name}_column_{number}"
        names.append(name)
    return names


def read_grid(
    header: Record, records: Iterable[Record], path: Path, sheet: str | None = None
) -> Table:
    start, labels = header
    names = column_names(labels, path)
    numbers: list[int] = []
    unit = f"sheet {sheet!r}, row" if sheet else "line"
    table = Table([], path, flat=True, numbers=numbers, unit=unit, headed=True)
    for count, (number, cells) in enumerate(records if names else ()):
        if count > MAX_ROWS:
            check_limit(count, MAX_ROWS, "rows", path)
        if number <= start or (len(labels) > 1 and cells == labels):
            continue  # a header comes again where files were joined
        row = {n: cell for n, cell in zip(names, cells, strict=False) if n and cell.strip()}
        if len(cells) > len(names) and (unnamed := _unnamed(cells, len(names))):
            if sheet is None and len(cells) > len(labels):
                raise _slipped(path, number, names[-1], next(iter(unnamed.values())))
            row |= unnamed
        if row:
            table.rows.append(row)
            numbers.append(number)
    table.header = [name for name in dict.fromkeys(names + table.names()) if name]
    return table


def _unnamed(cells: list[str], named: int) -> dict[str, str]:
    return {f"column_{n}": cell for n, cell in enumerate(cells[named:], named + 1) if cell.strip()}


def _slipped(path: Path, number: int, last: str, stray: str) -> DatasetError:
    return DatasetError(
        f"{path}, line {number} has {excerpt(stray)} to the right of the last column, {last!r}. "
        "Name that column or, if a cell holds the separator, put the cell in double quotes."
    )
