"""Splitting a dataset's items by a metadata field."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from opengrade.models.items import DatasetItemResponse, metadata_at
from opengrade.models.secrets import scrub_text

MAX_GROUPS = 50
NO_VALUE = "(none)"


@dataclass(frozen=True, slots=True)
class Groups:
    path: str
    members: "dict[str, array[int]]"
    """Each value's items, by position in the dataset. An item with a list is in several groups."""


def group_items(items: Sequence[DatasetItemResponse], path: str) -> Groups:
    """Groups in order of their values. Items without the field come last, under `(none)`."""
    members: dict[str, list[int]] = {}
    for position, item in enumerate(items):
        for value in _values(metadata_at(item, path)):
            members.setdefault(value, []).append(position)
    shown: dict[str, set[int]] = {}  # as a stored item has it
    for value, positions in members.items():
        shown.setdefault(scrub_text(value), set()).update(positions)
    return Groups(
        path, {value: array("I", sorted(shown[value])) for value in sorted(shown, key=_order)}
    )


def check_group_by(items: Sequence[DatasetItemResponse], path: str | None) -> None:
    """Raise ValueError unless `path` is None or splits `items` into at most 50 groups."""
    if path is None:
        return
    if not isinstance(path, str):
        raise TypeError(f"group_by is the name of one metadata field, not {path!r}.")
    seen: set[str] = set()
    for item in items:
        value = metadata_at(item, path)
        if isinstance(value, Mapping) and value:
            inner = f"{path}.{next(iter(value))}"
            raise ValueError(f"Can't group by {path!r}: it holds a dict. Try {inner!r}.")
        seen.update(_values(value))
        if len(seen) - (NO_VALUE in seen) > MAX_GROUPS:
            raise ValueError(
                f"Can't group by {path!r}: it has more than {MAX_GROUPS} distinct values. "
                "Group by a coarser field, such as a category."
            )
    if seen <= {NO_VALUE}:
        fields = dict.fromkeys(key for item in items for key in item.metadata)
        found = ", ".join(map(repr, islice(fields, 20))) or "none"
        raise ValueError(
            f"Can't group by {path!r}: no item has that metadata field (found: {found}). "
            "Name one of those, or add a column to the dataset."
        )


def _values(value: Any) -> Sequence[str]:
    if type(value) is str:
        return (value or NO_VALUE,)
    members = value if isinstance(value, list | tuple) else [value]
    return list({_text(member) for member in members if member not in (None, "")}) or [NO_VALUE]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    # A data frame turns a column of integers with gaps into floats.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _order(value: str) -> tuple[bool, int, str]:
    return value == NO_VALUE, len(value) if value.isdecimal() else 1000, value
