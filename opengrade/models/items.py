"""Datasets, their items, and the gold that an item carries."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import orjson
from pydantic import Field

from opengrade.models.base import Response
from opengrade.models.plain import dumps, dumps_briefly

TASK_TYPES = ("rag_qa", "rag_chat", "classification", "agent_tools", "generic")
_MAY_BE_STRUCTURES = ("input", "expected_output", "actual_output", "context", "metadata")
_STRUCTURES = frozenset({dict, list})


class DatasetItemResponse(Response):
    """One test case.

    `id` is its identity across dataset versions: the row's own id, else a hash of its input.
    """

    id: str
    dataset_id: str | None = None
    input: Any = None
    expected_output: Any = None
    actual_output: Any = None
    context: Any = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    source_trace_id: str | None = None
    source_span_id: str | None = None
    hidden_gold: str | None = None
    """Where the item's text was left out or altered: the fingerprint of the gold that it had."""

    def __str__(self) -> str:
        """The input alone, so that an app which puts the item in a prompt never sees the gold."""
        return self.input if isinstance(self.input, str) else dumps(self.input).decode()

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield "input", self.input


class DatasetResponse(Response):
    """One version of a stored test set. `items` is filled by `client.datasets.get`."""

    id: str
    project_id: str
    name: str
    version: int = 1
    description: str | None = None
    task_type: str | None = None
    created_at: datetime
    content_hash: str = ""
    n_items: int = 0
    n_added: int = 0
    """How many of its last items were added to it, and did not come with its file or rows."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Our name to the source's, for each column that was read under another name."""
    items: list[DatasetItemResponse] = Field(default_factory=list)


_DEFAULTS = dict.fromkeys(DatasetItemResponse.model_fields)
_ALL_FIELDS = set(_DEFAULTS)
"""Every item's `model_fields_set`: a set of its own would be half of a small item's memory."""
_set_slot = object.__setattr__


def unchecked_item(fields: dict[str, Any]) -> DatasetItemResponse:
    """Make an item of fields that are valid already, with `id` and `metadata` among them."""
    return _item_around(_DEFAULTS | fields)


def private_copy(item: DatasetItemResponse) -> DatasetItemResponse:
    """An item that users' code may change. A round trip through JSON copies its values."""
    fields = item.__dict__.copy()
    for name in _MAY_BE_STRUCTURES:
        if type(fields[name]) in _STRUCTURES:
            value = fields[name]
            fields[name] = orjson.loads(dumps_briefly(value)) if value else value.copy()
    return _item_around(fields)


def _item_around(fields: dict[str, Any]) -> DatasetItemResponse:
    """Do what `model_construct` would with a dict of every field, but quicker."""
    item = object.__new__(DatasetItemResponse)
    _set_slot(item, "__dict__", fields)
    _set_slot(item, "__pydantic_fields_set__", _ALL_FIELDS)
    _set_slot(item, "__pydantic_extra__", None)
    _set_slot(item, "__pydantic_private__", None)
    return item


def gold_grades(item: DatasetItemResponse) -> dict[str, float]:
    """The relevant documents' ids, as text, with their grades. Grade 0 is not relevant."""
    if not (gold := item.metadata.get("expected_doc_ids")):
        return {}
    if isinstance(gold, Mapping):
        return {str(id_): grade for id_, grade in gold.items() if grade > 0}
    if groups := gold_groups(item):
        return {id_: 1.0 for group in groups for id_ in group}
    return dict.fromkeys(map(str, gold), 1.0)


def gold_groups(item: DatasetItemResponse) -> list[list[str]]:
    """The gold ids in groups of alternatives, if given so. Any one id serves for its group."""
    gold = item.metadata.get("expected_doc_ids")
    return gold if type(gold) is list and gold and type(gold[0]) is list else []


def gold_quotes(item: DatasetItemResponse) -> list[str]:
    return item.metadata.get("expected_passages") or []


def is_unanswerable(item: DatasetItemResponse) -> bool:
    return item.metadata.get("answerable") is False or item.metadata.get("expected_refusal") is True


def header_key(heading: str) -> str:
    """The metadata key for a column's heading: `Question Type` is `question_type`."""
    words = heading.split()
    is_camel_case = len(words) == 1 and heading[0].islower()
    return heading if is_camel_case else "_".join(words).lower()


def metadata_at(item: DatasetItemResponse, path: str) -> Any:
    """The metadata value at a dotted path, or None. A key that holds dots itself comes first."""
    if path in item.metadata:
        return item.metadata[path]
    if (key := header_key(path)) in item.metadata:
        return item.metadata[key]
    value: Any = item.metadata
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value
