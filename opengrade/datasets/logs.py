"""Logs of answers: each row is an item, and the run that an app once made of it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from opengrade.datasets import gold, log_cells
from opengrade.datasets.cells import clean, is_blank
from opengrade.datasets.columns import Chosen
from opengrade.datasets.load import LoadedDataset, dataset_of, read_source
from opengrade.datasets.log_columns import logged_columns, split_choice, with_outputs_spread
from opengrade.datasets.nested import spread
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import CellError, DatasetError, Row, Table
from opengrade.models.documents import Document
from opengrade.models.items import DatasetItemResponse
from opengrade.models.runs import Run
from opengrade.models.tools import ToolCall, read_call

T = TypeVar("T")
_TOKENS = ("prompt_tokens", "completion_tokens", "total_tokens")
_SUMS = ("total", "totals", "sum", "average", "avg", "mean")
_UNITS = {"latency_ms": "ms", "latency_s": "s", "latency": ""}
_NO_ERROR = ("false", "no", "0", "ok")


@dataclass
class Log:
    """A test set, and one run for each of its items, in the same order."""

    dataset: LoadedDataset
    runs: list[Run]

    def sampled(self, share: float) -> "Log":
        """Keep about that share of the rows: the same ones in any log of the same questions."""
        if share == 1:
            return self
        kept = [index for index, run in enumerate(self.runs) if is_sampled(run.item_id, share)]
        if not kept:
            raise DatasetError(f"sample={share:g} takes none of {len(self.runs):,} rows. Raise it.")
        whole = self.dataset
        notes = [*whole.notes, f"Scored a sample: {len(kept):,} of {len(whole):,} rows."]
        items = (whole[index] for index in kept)
        part = LoadedDataset(items, name=whole.name, columns=whole.columns, notes=notes)
        return Log(part, [self.runs[index] for index in kept])


def is_sampled(key: str, share: float) -> bool:
    """Whether a sample of that share holds the key. A larger sample holds all of a smaller one."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=6).digest()) < share * 2**48


def read_log(source: Any, *, columns: Chosen | None = None, encoding: str | None = None) -> Log:
    """Read logged answers from a file, a data frame or any iterable of dicts, and check them."""
    of_items, of_app = split_choice(columns or {})
    table, ready, name = read_source(source, of_items, encoding)
    if ready:
        rows = [_row_of(ready[n]) if n in ready else row for n, row in enumerate(table.rows)]
        table = Table(rows)
    table.check_not_empty()
    table = with_outputs_spread(spread(table, {**of_items, **of_app}), of_app)
    logged = logged_columns(table, of_items, of_app)
    if {"id", "example_id", "execution_time"} <= set(table.names()):
        of_items = {"id": _example_ids(table), **of_items}
    _drop_sums(table, logged["answer"])
    reader = _RunReader(table, logged)
    runs = [reader.read(index) for index in range(len(table.rows))]
    dataset = dataset_of(table, {}, of_items, name, logged)
    dataset.notes += reader.notes(runs)
    for item, run in zip(dataset, runs, strict=True):
        run.item_id = item.id
    return Log(dataset, runs)


def _row_of(item: DatasetItemResponse) -> Row:
    fields = ("id", "input", "expected_output", "actual_output", "context")
    return item.metadata | {n: value for n in fields if (value := getattr(item, n)) is not None}


def _drop_sums(table: Table, answers: str) -> None:
    """Leave out a sheet's last rows if they have no answer and begin with `Total` or `Mean`."""
    while table.headed and table.rows and answers not in table.rows[-1]:
        label = str(next(iter(table.rows[-1].values()), "")).strip(": ")
        if label.lower() not in _SUMS:
            return
        table.rows.pop()
        table.notes.append(f"The row {label!r} was left out.")


def _example_ids(table: Table) -> str | None:
    """The column that identifies LangSmith's rows. Its `id` is the run's, and new every time."""
    ids = [str(row["example_id"]) for row in table.rows if not is_blank(row.get("example_id"))]
    return "example_id" if len(set(ids)) == len(ids) else None


class _RunReader:
    """Reads the cells that the app filled in. What was not logged stays unknown."""

    def __init__(self, table: Table, logged: dict[str, str]) -> None:
        self._table, self._logged = table, logged
        self._has_documents = "documents" in logged or "document_ids" in logged
        self._holds_messages = folded(logged["answer"]).endswith(("message", "messages"))
        is_one_text = folded(logged.get("documents", "")).rpartition("puts_")[2] == "context"
        self._read_texts = partial(log_cells.documents, is_one_text=is_one_text)
        self._latency = next((ours for ours in _UNITS if ours in logged), "latency")
        self._read_latency = partial(log_cells.milliseconds, unit=_UNITS[self._latency])

    def read(self, index: int) -> Run:
        """Read a row's run, which has no item id yet."""
        run = Run("", context=self._context(index))
        run.latency_ms = run.context.get("latency_ms")
        answer = self._cell(index, "answer", self._answer)
        if answer is None or gold.is_placeholder(answer):
            run.error = self._cell(index, "error", _error)
        if run.error is None:
            run.output, run.has_output = "" if answer is None else answer, True
        run.documents = self._documents(index)
        if run.documents is not None:
            run.documents_source = "explicit"
        elif self._has_documents and run.error is None:
            run.documents_source = "not_logged"
        return run

    def notes(self, runs: list[Run]) -> list[str]:
        """Sentences for the summary."""
        notes = []
        if not self._has_documents:
            notes.append("No column holds retrieved documents. columns= can name it: 'documents'.")
        if (name := self._logged.get("latency")) and all(run.latency_ms is None for run in runs):
            notes.append(f"{name!r} has no unit. columns= can name it 'latency_s' or 'latency_ms'.")
        return notes

    def _answer(self, cell: Any) -> Any:
        return log_cells.written_object(cell) if self._holds_messages else cell

    def _context(self, index: int) -> dict[str, Any]:
        found: Row = {name: self._cell(index, name, log_cells.count) for name in _TOKENS}
        parts = found["prompt_tokens"], found["completion_tokens"]
        if found["total_tokens"] is None and None not in parts:
            found["total_tokens"] = sum(parts)
        found["cost_usd"] = self._cell(index, "cost_usd", log_cells.amount)
        found["latency_ms"] = self._cell(index, self._latency, self._read_latency)
        found["tool_calls"] = self._cell(index, "tool_calls", _tool_calls)
        found["search_query"] = self._cell(index, "search_query", str)
        return {name: value for name, value in found.items() if value is not None}

    def _documents(self, index: int) -> list[Document] | None:
        texts = self._cell(index, "documents", self._read_texts)
        if texts is None:
            return self._cell(index, "document_ids", log_cells.documents_by_id)
        named = self._cell(
            index,
            "document_ids",
            lambda cell: log_cells.with_ids(texts, log_cells.documents_by_id(cell)),
        )
        return texts if named is None else named

    def _cell(self, index: int, ours: str, read: Callable[[Any], T]) -> T | None:
        name = self._logged.get(ours)
        if name is None or is_blank(cell := self._table.rows[index].get(name)):
            return None
        try:
            return read(clean(cell))
        except CellError as problem:
            remedy = f"If it means something else, give columns={{{ours!r}: None}}."
            raise self._table.fault(index, name, f"{problem} {remedy}") from None


def _tool_calls(cell: Any) -> list[ToolCall] | None:
    """Read logged calls. One worked unless the log says that it did not."""
    if (written := gold.tool_calls(cell)) is None:
        return None
    calls = []
    for entry in written:
        fields = entry if isinstance(entry, dict) else {}
        worked = bool(fields.get("success", not fields.get("error")))
        told = {"result": fields.get("result", fields.get("output")), "error": fields.get("error")}
        known = {key: value for key, value in told.items() if value is not None}
        calls.append(read_call(entry) | {"success": worked} | known)
    return calls


def _error(cell: Any) -> str | None:
    return None if gold.is_placeholder(cell) or str(cell).lower() in _NO_ERROR else str(cell)
