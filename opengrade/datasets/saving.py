"""Writing items as a file that people can edit, and that is read back as the same items.

Each value is written in the plainest form that its column's reader turns back into it.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opengrade.datasets import gold, names
from opengrade.datasets.identity import hashed_id
from opengrade.datasets.items import read_cell
from opengrade.datasets.table import CellError, DatasetError, Row
from opengrade.datasets.verbatim import MARK, write_verbatim
from opengrade.datasets.yaml_text import typed_text, write_yaml
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import dumps

_FIRST_COLUMNS = ("id", "input", "expected_output", *gold.READERS, "context")
_OF_A_TRACE = ("actual_output", "source_trace_id", "source_span_id")
_PLAIN_KEY = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_UNSAFE = re.compile(r"\A[\s=+\-@#'＝＋－＠]|\s\Z|[\x00-\x09\x0b-\x1f\ufeff]")
_BOOLEANS = ("true", "false", "wahr", "falsch", "vrai", "faux", "verdadero", "falso")
_SHORT_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")
_WORD = re.compile(r"[^\W\d_]+")
_WORD_OF_A_NUMBER = re.compile(
    r"[aeptz]|[ap]m|[年月日]|(?:jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])\w{0,6}",
    re.I,
)


@dataclass(frozen=True)
class _Format:
    write: Callable[[list[Row]], bytes]
    forms: Callable[[Any, str], Iterator[tuple[Any, Any]]]
    """The ways to write a column's value, plainest first, each with the cell that is read back."""
    flat: bool = False


def check_suffix(path: Path) -> None:
    """Raise DatasetError unless a file's name ends in a format that can be written."""
    if path.suffix.lower() not in _FORMATS:
        raise DatasetError(f"{path} must end in one of {', '.join(_FORMATS)}.")


def dataset_bytes(items: Sequence[DatasetItemResponse], path: Path) -> bytes:
    """Return the content of the file, in the format that its name ends in."""
    check_suffix(path)
    kind = _FORMATS[path.suffix.lower()]
    if any(item.hidden_gold and item.input is None for item in items):
        raise DatasetError("This dataset was stored without its text, so it can't be saved.")
    rows = [{name: _cell(name, value, kind) for name, value in _row(i).items()} for i in items]
    return kind.write(rows)


def _row(item: DatasetItemResponse) -> Row:
    """The item's values by column. An id that its question gives anyway is left out."""
    row: Row = {"id": None if item.id == hashed_id(item.input) else item.id, "input": item.input}
    row |= {"expected_output": item.expected_output, "context": item.context}
    origin = {name: value for name in _OF_A_TRACE if (value := getattr(item, name)) is not None}
    others: Row = {}
    for key, value in (origin | item.metadata).items():
        (row if _may_be_column(key) else others)[key] = value
    row["metadata"] = others or None
    return {name: value for name, value in row.items() if value is not None}


def _may_be_column(key: str) -> bool:
    """Whether a column of this name is read back as this key of the metadata, and nothing else."""
    return key in gold.READERS or bool(_PLAIN_KEY.fullmatch(key) and not names.is_known(key))


def _cell(name: str, value: Any, kind: _Format) -> Any:
    for written, read in kind.forms(value, name):
        if not (isinstance(read, str) and (read.startswith(MARK) or not read.strip())):
            try:
                if dumps(read_cell(name, read, flat=kind.flat)) == dumps(value):
                    return written
            except CellError:
                continue
    return write_verbatim(value)


def _json_forms(value: Any, name: str) -> Iterator[tuple[Any, Any]]:
    yield value, value


def _yaml_forms(value: Any, name: str) -> Iterator[tuple[Any, Any]]:
    yield value, typed_text(value) if name in ("input", "expected_output") else value


def _csv_forms(value: Any, name: str) -> Iterator[tuple[Any, Any]]:
    texts = [value] if isinstance(value, str) else [dumps(value).decode()]
    if isinstance(value, bool):
        texts = ["yes" if value else "no"]  # a spreadsheet would translate TRUE
    elif isinstance(value, list) and name in gold.READERS and all(type(m) is str for m in value):
        texts.insert(0, " | ".join(value))
    return ((text, text) for text in texts if text != name and _stays_text(text))


def _stays_text(cell: str) -> bool:
    """Whether a spreadsheet keeps the cell as it is, and makes no formula, number or date of it."""
    if _UNSAFE.search(cell) or cell.lower() in _BOOLEANS:
        return False
    if cell.startswith(("[", "{")) or _SHORT_INTEGER.fullmatch(cell):
        return True
    has_words = any(not _WORD_OF_A_NUMBER.fullmatch(word[0]) for word in _WORD.finditer(cell))
    return has_words or not any(map(str.isdigit, cell))


def _write_csv(rows: list[Row]) -> bytes:
    """With a byte-order mark, since Excel reads any other file in a legacy encoding."""
    used = {name: None for row in rows for name in row}
    header = list({name: None for name in _FIRST_COLUMNS if name in used} | used)
    text = io.StringIO()
    text.write(",".join(header) + "\n")
    csv.DictWriter(text, header, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def _write_json_lines(rows: list[Row]) -> bytes:
    return b"".join(dumps(row) + b"\n" for row in rows)


_YAML = _Format(write_yaml, _yaml_forms)
_FORMATS = {
    ".csv": _Format(_write_csv, _csv_forms, flat=True),
    ".jsonl": _Format(_write_json_lines, _json_forms),
    ".yaml": _YAML,
    ".yml": _YAML,
}
