"""Text files: CSV and its relatives, JSON and JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from opengrade.datasets.cells import JSON
from opengrade.datasets.columns import Chosen
from opengrade.datasets.grid import HEADER_WITHIN, Record, find_header, read_grid, widest
from opengrade.datasets.layouts import rows_of, with_bare_questions
from opengrade.datasets.table import (
    MAX_BYTES,
    MAX_CELL,
    MAX_ROWS,
    TOO_DEEP,
    CellError,
    DatasetError,
    Table,
    check_limit,
)

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"
_DOS_END = b"\x1a"
_NOT_SAVED_BY_EDITORS = (
    *("hz", "utf-7", "hp-roman8", "johab", "cp1140", "cp424", "cp500", "cp875", "cp1026", "cp273"),
    "cp437",  # cp850 reads its letters alike
    *(f"iso8859-{part}" for part in (3, 4, 10, 14, 15, 16)),
)
"""Encodings that spreadsheets don't offer by default, and that their files can pass for."""
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_SAMPLE_REACH = 12
_PREVIEW = 500_000
_LIST_MARK = re.compile(r"(?:[-*•]|\d+[.)])\s+")
_SPACE = re.compile(r"[\s\ufeff]*")


def read_text(path: Path, encoding: str | None = None) -> tuple[str, list[str]]:
    """Read a file's text, with one kind of line end, and a note if its encoding was a guess."""
    check_limit(path.stat().st_size, MAX_BYTES, "bytes", path)
    data = path.read_bytes().removesuffix(_DOS_END)
    is_given = encoding is not None
    encoding = encoding or _detected_encoding(data, path)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as problem:
        place = f"{path}, byte {problem.start:,}"
        raise DatasetError(f"{place} is not valid {encoding}. Save it as UTF-8.") from None
    except (LookupError, UnicodeError):
        raise DatasetError(f"{encoding!r} is no encoding. Give one such as 'cp1250'.") from None
    is_certain = is_given or encoding.lower().startswith(("utf", "ascii"))
    notes = [] if is_certain else [_guess_note(path, encoding, text)]
    return (re.sub(r"\r(?:\r?\n)?", "\n", text) if "\r" in text else text), notes


def _guess_note(path: Path, encoding: str, text: str) -> str:
    """Name the encoding, and show a word that it decided, so that a wrong guess can be seen."""
    at = found.start() if (found := _NOT_ASCII.search(text)) else 0
    sample = text[max(0, at - _SAMPLE_REACH) : at + _SAMPLE_REACH]
    return (
        f"{path.name} is not UTF-8 and was read as {encoding}, as in {sample!r}. If that is "
        "garbled, save it as UTF-8 or pass encoding= to load_dataset."
    )


def _detected_encoding(data: bytes, path: Path) -> str:
    import chardet

    encoding = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        no_match_encoding=None,
        exclude_encodings=_NOT_SAVED_BY_EDITORS,
    )["encoding"]
    if encoding is None:
        raise DatasetError(f"{path} is not text in any known encoding. Save it as UTF-8.")
    return encoding


def read_lines(path: Path, text: str, chosen: Chosen) -> Table:
    """Read a text file: a table if it has a header, and else one question on each line."""
    heads = [_head(text[:_PREVIEW], separator) for separator in _SEPARATORS]
    if chosen.get("input") or any(find_header(head, chosen) or _is_table(head) for head in heads):
        return read_delimited(path, text, chosen)
    lines = {n: line.strip() for n, line in enumerate(_lines(text), 1) if not line.isspace()}
    check_limit(len(lines), MAX_ROWS, "rows", path)
    if all(map(_LIST_MARK.match, lines.values())):
        lines = {number: _LIST_MARK.sub("", line, count=1) for number, line in lines.items()}
    note = f"{path.name} has no header, so each line was read as a question."
    rows = [{"input": line} for line in lines.values()]
    return Table(rows, path, numbers=list(lines), notes=[note])


def _is_table(head: list[Record]) -> bool:
    """Whether the lines have equally many cells, and no space after a separator as prose has."""
    widths = {len(cells) for _, cells in head}
    is_prose = any(cell.startswith(" ") for _, cells in head[:1] for cell in cells[1:])
    return len(widths) == 1 and widths != {1} and not is_prose


def read_delimited(path: Path, text: str, chosen: Chosen) -> Table:
    separator, header = _layout(text[:_PREVIEW], chosen)
    padded = len(header[1]) > 1 and all(cell.startswith(" ") for cell in header[1][1:] if cell)
    options: dict[str, Any] = {"delimiter": separator, "skipinitialspace": padded}
    if separator in ("\t", _ONE_COLUMN) and not _is_quoted(text, options):
        options["quoting"] = csv.QUOTE_NONE
    records = read_records(path, text, header[0], options)
    header = next(records, header)
    if padded:
        records = ((number, [cell.strip() for cell in cells]) for number, cells in records)
    return read_grid(header, records, path)


def _layout(preview: str, chosen: Chosen) -> tuple[str, Record]:
    """The separator under which there is a header, and that header."""
    heads = {separator: _head(preview, separator) for separator in _SEPARATORS}
    found = {s: header for s, head in heads.items() if (header := find_header(head, chosen))}
    found = found or {separator: widest(head[:5]) for separator, head in heads.items()}
    separator = max(found, key=lambda s: (len(found[s][1]) > 1, -found[s][0], len(found[s][1])))
    return separator if len(found[separator][1]) > 1 else _ONE_COLUMN, found[separator]


def _head(preview: str, separator: str) -> list[Record]:
    # The limit belongs to the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    reader = csv.reader(io.StringIO(preview), delimiter=separator)
    return list(islice((record for record in _numbered(reader, 1) if record[1]), HEADER_WITHIN))


def _numbered(reader: Any, first: int) -> Iterator[Record]:
    number = first
    for cells in reader:
        yield number, cells
        number = first + reader.line_num


def _is_quoted(text: str, options: dict[str, Any]) -> bool:
    """Tab-separated files are often written with no quoting, so that a quote mark is just text."""
    with suppress(csv.Error):
        return '"' not in text or all(
            True for _ in csv.reader(_lines(text), strict=True, **options)
        )
    return False


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def read_records(path: Path, text: str, first: int, options: dict[str, Any]) -> Iterator[Record]:
    reader = csv.reader(islice(_lines(text), max(first - 1, 0), None), strict=True, **options)
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as problem:
        if "field limit" in str(problem):
            check_limit(MAX_CELL + 1, MAX_CELL, f"characters in a cell of line {number}", path)
        raise DatasetError(
            f"{path}, line {number} has a double quote that is not closed, or text after a "
            'closing one. Put the whole cell in double quotes and write "" for each one inside it.'
        ) from problem


def read_json(path: Path, text: str) -> Table:
    """One JSON document, or one after another, whichever the file's name promises."""
    values, numbers = [], []
    for number, value in _documents(path, text):
        values.append(value)
        numbers.append(number)
        if len(values) > MAX_ROWS:
            break
    return _table_of(path, values, numbers)


def read_yaml(path: Path, text: str) -> Table:
    """Read one YAML document, in any layout that JSON may have, or one document for each row."""
    from opengrade.datasets.yaml_text import read_documents, with_typed_texts

    table = _table_of(path, read_documents(path, text), [])
    table.rows = [with_typed_texts(row) for row in table.rows]
    return table


def _table_of(path: Path, values: list[Any], numbers: list[int]) -> Table:
    """Make a table of a file's documents: the rows in its only one, or else each as a row."""
    is_one_row = path.suffix.lower() != ".json" and values and _is_row(values[0])
    if len(values) == 1 and not is_one_row:
        values, numbers = rows_of(values[0], str(path)), []
    check_limit(len(values), MAX_ROWS, "rows", path)
    values = with_bare_questions(values)
    table = Table(values, path, numbers=numbers)
    for index, row in enumerate(values):
        if type(row) is not dict:
            raise DatasetError(
                f"{path}, {table.position(index)} is not an object. "
                'Each row is one, like {"input": "a question"}.'
            )
    return table


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"input", "user_input", "messages"})


def _documents(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    start, end, number = 0, 0, 1
    while (following := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        number += text.count("\n", start, following)
        start = following
        try:
            value, end = JSON.raw_decode(text, start)
        except json.JSONDecodeError as problem:
            begun = f", in the value that begins in line {number}" * (problem.lineno != number)
            raise DatasetError(
                f"{path}, line {problem.lineno}, column {problem.colno} is not valid JSON"
                f"{begun}: {problem.msg}. Correct it there."
            ) from None
        except RecursionError:
            raise DatasetError(f"{path}, line {number} {TOO_DEEP}") from None
        except CellError as problem:
            raise DatasetError(f"{path}, from line {number} on, {problem}") from None
        except ValueError:
            raise DatasetError(f"{path}, line {number} has too long a number. Quote it.") from None
        yield number, value
