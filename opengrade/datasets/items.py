"""Turning rows into items. This runs once a row, so all that can be is decided beforehand."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from opengrade.datasets import chat, gold
from opengrade.datasets.cells import clean, excerpt, filled_values, flag, is_blank, structure
from opengrade.datasets.columns import MISSING_INPUT, Plan
from opengrade.datasets.identity import hashed_id
from opengrade.datasets.log_names import EARLIER_RETRIEVALS
from opengrade.datasets.names import OURS, meaning
from opengrade.datasets.references import reference
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import CellError, DatasetError, Row, Table
from opengrade.datasets.verbatim import MARK, read_verbatim
from opengrade.models.documents import id_text
from opengrade.models.errors import DatasetColumnError
from opengrade.models.items import DatasetItemResponse, unchecked_item
from opengrade.models.turns import Turn

Reader = Callable[[Any], Any]
_FLOAT_ID = re.compile(r"\d+\.0")


class ItemBuilder:
    def __init__(self, table: Table, plan: Plan) -> None:
        self._table = table
        self._plan = plan
        self._is_chat = "history" in plan.sources
        self._steps = [self._step(ours, name) for ours, name in plan.sources.items()]
        self._seconds = [self._step(ours, name) for ours, name in plan.seconds.items()]
        self.unnamed: list[int] = []
        """The rows that have no id of their own."""

    def build(self, index: int, row: Row) -> DatasetItemResponse:
        fields: Row = {}
        metadata: Row = {}
        keys = self._plan.keys
        column = ""
        try:
            for column, key, read, is_gold in self._steps:
                value = clean(row[column]) if column in row else None
                if value is None or (type(value) is str and not value.strip()):
                    continue
                if type(value) is str and value.startswith(MARK):
                    value = _read_marked(key, value, read)
                elif read:
                    value = read(value)
                if value is not None:
                    (metadata if is_gold else fields)[key] = value
            for column, key, read, _ in self._seconds:
                if key not in fields and not is_blank(row.get(column)):
                    fields[key] = read(clean(row[column]))
                    keys = {name: key for name, key in keys.items() if name != column}
            for column in row if keys else ():
                if column in keys and (value := clean(row[column])) is not None:
                    is_marked = type(value) is str and value.startswith(MARK)
                    metadata[keys[column]] = _read_marked("", value, None) if is_marked else value
        except CellError as problem:
            raise self._fault(index, column, problem) from None
        return self._item(index, fields, metadata)

    def read_logged_lists(self, items: list[DatasetItemResponse]) -> None:
        """Make lists of an app's retrievals that are written as text, once the ids are settled."""
        keys = [key for name, key in self._plan.keys.items() if folded(name) in EARLIER_RETRIEVALS]
        for key in keys if self._table.flat else ():
            for item in items:
                if key in item.metadata:
                    item.metadata[key] = structure(item.metadata[key])

    def _item(self, index: int, fields: Row, metadata: Row) -> DatasetItemResponse:
        if "input" not in fields:
            raise self._no_input(index)
        asked = cell = fields["input"]
        if type(asked) is chat.Unwrapped:
            asked, cell = asked
        if self._is_chat:
            history = fields.pop("history", [])
            asked, cell = _with_history(asked, history), _with_history(cell, history)
        fields["input"] = asked
        if "id" not in fields:
            fields["id"] = hashed_id(cell)
            self.unnamed.append(index)
        fields["metadata"] = metadata | fields["metadata"] if "metadata" in fields else metadata
        return unchecked_item(fields)

    def _step(self, ours: str, name: str) -> tuple[str, str, Any, bool]:
        key = "answerable" if ours == "unanswerable" else ours
        read = _reader(ours, name, self._table.flat)
        if read and ours in ("id", "expected_doc_ids") and _has_float_ids(self._table, name):
            return name, key, lambda text: read(text.removesuffix(".0")), key in gold.READERS
        return name, key, read, key in gold.READERS

    def _fault(self, index: int, column: str, problem: CellError) -> DatasetError:
        read_as = [ours for ours, name in self._plan.sources.items() if name == column]
        if read_as in ([], ["input"]):
            return self._table.fault(index, column, problem)
        other = (
            f"If it means something else: load_dataset(source, columns={{{read_as[0]!r}: None}})."
        )
        return self._table.fault(index, column, f"{problem} {other}")

    def _no_input(self, index: int) -> DatasetColumnError:
        table = self._table
        where = f" in {table.position(index)}" if table.numbers else ""
        return DatasetColumnError(
            missing=MISSING_INPUT,
            found=[name for name, value in table.rows[index].items() if not is_blank(value)],
            row_index=index,
            path=table.path,
            remedy=f"Fill in {self._plan.sources['input']!r}{where}, or remove the row.",
        )


def copy_item(index: int, item: DatasetItemResponse) -> DatasetItemResponse:
    """A copy that shares nothing, checked again since the user may have edited the item."""
    fields: Row = {}
    for name, value in vars(item).items():
        try:
            if value is not None and name != "dataset_id":
                fields[name] = _metadata(clean(value)) if name == "metadata" else clean(value)
        except CellError as problem:
            raise Table([]).fault(index, name, problem) from None
    if "input" not in fields and not item.hidden_gold:
        remedy = "Give the item an input."
        raise DatasetColumnError(
            missing=MISSING_INPUT, found=list(fields), row_index=index, remedy=remedy
        )
    if not (id_ := id_text(item.id)):
        raise DatasetError(f"The item in row {index} (counting from 0) has no id. Give it one.")
    fields["id"] = id_
    return DatasetItemResponse(**fields)


def read_cell(name: str, cell: Any, *, flat: bool) -> Any:
    """Read one cell of a column that has one of our own names, or else is plain metadata."""
    read = _reader(name, name, flat) if name in OURS else None
    return read(clean(cell)) if read else cell


def _read_marked(key: str, cell: str, read: Reader | None) -> Any:
    """Read a cell that may spell out its exact value. Only gold must still take its one form."""
    value = read_verbatim(cell)
    if value is None:
        return read(cell) if read else cell
    return read(value) if read and key not in ("input", "expected_output", "context") else value


def _reader(ours: str, name: str, flat: bool) -> Reader | None:
    if ours == "input":
        return chat.question_in if folded(name) == "messages" else partial(_input, flat)
    if ours == "expected_output":
        plural = folded(name).endswith(("answers", "truths"))
        return partial(reference, flat=flat or plural, unwrap=folded(name) != ours, pipes=plural)
    if ours == "expected_doc_ids" and (meaning(name) and not folded(name).endswith("s")):
        return gold.doc_id_or_ids
    if ours == "context":
        return structure if flat else None
    others: dict[str, Reader] = {
        "id": _id,
        "history": chat.history,
        "metadata": _metadata,
        "unanswerable": lambda value: not flag(value),
    }
    return (gold.READERS | others)[ours]


def _has_float_ids(table: Table, name: str) -> bool:
    """Whether pandas wrote the ids as 12.0, which it does to a column that has a gap."""
    values = filled_values(table, name)
    are_floats = all(type(value) is str and _FLOAT_ID.fullmatch(value) for value in values)
    return table.flat and are_floats and any(is_blank(row.get(name)) for row in table.rows)


def _input(flat: bool, value: Any) -> Any:
    if type(value) is str and not (flat and value[0] in "[{"):
        return value
    return chat.read_input(value, flat=flat)


def _with_history(value: Any, history: list[Turn]) -> Any:
    if isinstance(value, dict):
        return value | {"history": history} if history else value
    return {"history": history, "question": id_text(value) or value}


def _id(value: Any) -> str:
    if (text := id_text(value)) is None:
        raise CellError(f"holds {excerpt(value)}. An id is a text or a number.")
    return text.strip()


def _metadata(value: Any) -> Row:
    found = structure(value)
    if not isinstance(found, dict):
        return {"metadata": found}
    for key in gold.READERS.keys() & found.keys():
        found[key] = None if is_blank(found[key]) else gold.READERS[key](found[key])
    return {key: member for key, member in found.items() if member is not None}
