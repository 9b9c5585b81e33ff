"""Choosing the reader for a path."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from opengrade.datasets.beir import QUERIES, read_beir
from opengrade.datasets.columns import Chosen
from opengrade.datasets.excel import read_excel
from opengrade.datasets.memory import from_arrow
from opengrade.datasets.table import (
    MAX_BYTES,
    MAX_ROWS,
    DatasetError,
    DatasetNotFound,
    Table,
    check_limit,
)
from opengrade.datasets.text import read_delimited, read_json, read_lines, read_text, read_yaml
from opengrade.models.errors import MissingExtraError, OpengradeError

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_OTHER_SUFFIXES = (".xls", ".ods", ".numbers", ".pdf", ".docx", ".zip", ".gz")
_STARTS_AS_JSON = re.compile(r"\s*(\[\s*)?\{")
_PARQUET_BATCH = 64
_FORMATS = "CSV, TSV, JSON, JSON Lines, YAML, Excel (.xlsx) or Parquet"


def read_path(
    source: str | os.PathLike[str], chosen: Chosen, encoding: str | None
) -> tuple[Table, str]:
    """The rows, and the name that the dataset is stored under."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown user)
    if source == "" or not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
        raise DatasetNotFound(f"There is no file or folder {str(source)!r} (in {Path.cwd()}).")
    try:
        return _read(path, chosen, encoding)
    except OSError as problem:
        raise DatasetError(
            f"{path} can't be read: {problem.strerror}. Check its permissions, and close any "
            "program that has it open."
        ) from problem


def _read(path: Path, chosen: Chosen, encoding: str | None) -> tuple[Table, str]:
    if path.name == QUERIES and (path.parent / "qrels").is_dir():
        path = path.parent
    if path.is_dir():
        if not (path / QUERIES).is_file():
            raise DatasetNotFound(f"The folder {path} has no {QUERIES}. Give a {_FORMATS} file.")
        return read_beir(path), path.resolve().name
    if path.parent.name == "qrels" and (path.parent.parent / QUERIES).is_file():
        folder = path.parent.parent
        return read_beir(folder, path), f"{folder.resolve().name}-{path.stem}"
    check_limit(path.stat().st_size, MAX_BYTES, "bytes", path)
    return _read_file(path, chosen, encoding), path.stem


def _read_file(path: Path, chosen: Chosen, encoding: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _read_binary(path, "an Excel workbook", lambda: read_excel(path, chosen))
    if suffix in (".parquet", ".pq"):
        return _read_binary(path, "a Parquet file", lambda: _read_parquet(path))
    if suffix in _OTHER_SUFFIXES:
        raise DatasetError(f"{path} is of a kind that can't be read. Save it as {_FORMATS}.")
    text, notes = read_text(path, encoding)
    text = _unfenced(text)
    if suffix in (".yaml", ".yml"):
        table = read_yaml(path, text)
    elif suffix in _JSON_SUFFIXES or (
        suffix not in _TABLE_SUFFIXES and _STARTS_AS_JSON.match(text)
    ):
        table = read_json(path, text)
    elif suffix == ".txt":
        table = read_lines(path, text, chosen)
    else:
        table = read_delimited(path, text, chosen)
    table.notes += notes
    return table


def _unfenced(text: str) -> str:
    """Test sets are often copied from a chat with a model, code fence and all."""
    if text.startswith("```") and (inner := text.rstrip()).endswith("\n```"):
        return inner[inner.index("\n") : -3]
    return text


def _read_binary(path: Path, kind: str, read: Callable[[], Table]) -> Table:
    """A damaged file makes these libraries raise nearly anything."""
    try:
        return read()
    except (OpengradeError, PermissionError):
        raise
    except Exception as problem:
        raise DatasetError(
            f"{path} can't be read as {kind} ({problem}). Save it again, with no password."
        ) from problem


def _read_parquet(path: Path) -> Table:
    try:
        import pyarrow.parquet
    except ImportError as missing:
        raise MissingExtraError("Reading a Parquet file", "files") from missing
    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        groups = map(about.row_group, range(about.num_row_groups))
        check_limit(about.num_rows, MAX_ROWS, "rows", path)
        check_limit(sum(group.total_byte_size for group in groups), MAX_BYTES, "bytes", path)
        # Parquet stores a repeated value once, so the real size shows only in reading.
        batches, size = [], 0
        for batch in file.iter_batches(_PARQUET_BATCH, use_threads=False):
            check_limit(size := size + batch.nbytes, MAX_BYTES, "bytes", path)
            batches.append(batch)
        table = from_arrow(pyarrow.Table.from_batches(batches, file.schema_arrow))
    table.path = path
    return table
