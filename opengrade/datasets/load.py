"""From any source to checked items: read it, choose the columns, build the items, identify them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opengrade.datasets.columns import Chosen, Plan, check_choice, plan_columns
from opengrade.datasets.conversations import check_turns, with_turns_as_rows
from opengrade.datasets.identity import content_hash, settle_ids
from opengrade.datasets.items import ItemBuilder, copy_item
from opengrade.datasets.memory import read_memory
from opengrade.datasets.nested import spread
from opengrade.datasets.table import DatasetError, Row, Table
from opengrade.models.conversations import TURN_OF
from opengrade.models.items import DatasetItemResponse

Ready = dict[int, DatasetItemResponse]
"""The rows that are items already, by position."""
_INLINE = "inline-"


class LoadedDataset(list[DatasetItemResponse]):
    """A list of items, and what was learnt in reading them."""

    def __init__(
        self,
        items: Iterable[DatasetItemResponse] = (),
        *,
        name: str | None = None,
        columns: Mapping[str, str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(items)
        self.content_hash = content_hash(self)
        """Of the items as they were loaded."""
        self.name = name or _INLINE + self.content_hash[:12]
        self.columns = dict(columns or {})
        """Our name to the source's, for each column that was read under another name."""
        self.task_type = _task_type(self)
        self.notes = list(notes)
        """Sentences for the summary."""


def load_dataset(
    source: Any, *, columns: Chosen | None = None, encoding: str | None = None
) -> LoadedDataset:
    """Read a test set from a file, a BEIR folder, a data frame or any iterable of dicts.

    `columns` maps our names to the source's, as in `{"input": "Frage"}`; `None` in place of a
    name reads no column as that. The source is never changed, and the items share nothing with it.
    """
    chosen = dict(columns or {})
    check_choice(chosen)
    table, ready, name = read_source(source, chosen, encoding)
    if len(ready) < len(table.rows) or table.header:
        table = spread(table if ready else with_turns_as_rows(table, chosen), chosen)
    if not isinstance(source, LoadedDataset):
        return dataset_of(table, ready, chosen, name, {})
    name = None if source.name.startswith(_INLINE) else source.name
    loaded = dataset_of(table, ready, chosen, name, {})
    loaded.columns, loaded.notes = source.columns | loaded.columns, source.notes + loaded.notes
    return loaded


def read_source(
    source: Any, chosen: Chosen, encoding: str | None
) -> tuple[Table, Ready, str | None]:
    """Read the rows, those of them that are items already, and a file's name."""
    if not isinstance(source, str | os.PathLike):
        return *read_memory(source), None
    from opengrade.datasets.files import read_path  # rows in memory need no file reader

    table, name = read_path(source, chosen, encoding)
    return table, {}, name


def dataset_of(
    table: Table, ready: Ready, chosen: Chosen, name: str | None, logged: Mapping[str, str]
) -> LoadedDataset:
    """Make the items of a table, which is used up. `logged` are a log's columns to leave out."""
    if len(ready) < len(table.rows) or table.header:
        plan = plan_columns(table, chosen, logged)
    elif ready and chosen:
        raise DatasetError("These items are loaded already. Give columns= with their source.")
    else:
        plan = Plan()
    table.check_not_empty()
    renamed = {
        ours: theirs for ours, theirs in {**plan.sources, **logged}.items() if ours != theirs
    }
    items, notes = _items(table, ready, plan), table.notes + plan.notes
    return LoadedDataset(items, name=name, columns=renamed | plan.respelled(), notes=notes)


def _items(table: Table, ready: Ready, plan: Plan) -> list[DatasetItemResponse]:
    builder = ItemBuilder(table, plan)
    items = []
    spent: Row = {}
    for index, row in enumerate(table.rows):
        items.append(
            copy_item(index, ready[index]) if index in ready else builder.build(index, row)
        )
        table.rows[index] = spent  # so that the rows and the items are never all held at once
    settle_ids(items, builder.unnamed, table)
    builder.read_logged_lists(items)
    check_turns(items, table)
    return items


def _task_type(items: Sequence[DatasetItemResponse]) -> str:
    keys = set[str]().union(*(item.metadata for item in items))
    if TURN_OF in keys:
        return "rag_chat"
    if any(type(i.input) is dict and {"history", "question"} <= i.input.keys() for i in items):
        return "rag_chat"
    if "expected_doc_ids" in keys or "expected_passages" in keys:
        return "rag_qa"
    return "generic"
