"""Taking the start of a large value, so that what a span has no room for is never converted."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import orjson
from pydantic import BaseModel

from opengrade.models.plain import MAX_DEPTH, dumps

_NUMBERS = frozenset({int, float, bool, type(None)})
_MANY, _AT_ONCE = 16, 512
_EVERYDAY_MEMBERS = 250
_LEAST_BYTES = 2
"""Of any member in JSON: one character and a comma."""


def encode_if_small(value: Any, room: int) -> bytes | None:
    """The JSON of an everyday value that can't be much over `room` bytes. None for any other.

    Most values are such, and measuring one is quicker than copying it.
    """
    try:
        return orjson.dumps(value, _fields_not_none) if _is_small(value, room) else None
    except TypeError:  # such as a key that is no text
        return None


def _is_small(value: Any, room: int) -> bool:
    """Whether it has few members and little text, in nothing but dicts, lists and models."""
    pending, places = [value], _EVERYDAY_MEMBERS
    for member in pending:
        if type(member) is str:
            room -= len(member)
        elif type(member) not in _NUMBERS:
            kind: Any = type(member)
            if kind is dict:
                member = member.values()
            elif kind is not list:
                if field_reader(kind) is not _fields_not_none:
                    return False
                member = member.__dict__.values()
            if (places := places - len(member)) < 0:
                return False
            pending += member
    return room >= 0


class Shortener:
    """Copies a value's members in order, until their JSON is sure to be over `room` bytes."""

    __slots__ = ("room",)

    def __init__(self, room: int) -> None:
        self.room = room
        """Below zero once something may have been left out."""

    def take(self, value: Any, depth: int = 0) -> Any:
        """Raises RecursionError for a value that is nested too deeply, or holds itself."""
        kind: Any = type(value)
        if kind in _NUMBERS:
            return value
        if depth > MAX_DEPTH:
            raise RecursionError
        if kind is dict:
            return self._entries(self._first_entries(value), depth + 1)
        if isinstance(value, (list, tuple)):
            return self._members(value, depth + 1)
        if isinstance(value, (str, bytes, bytearray)):
            return self._text(value)
        if (read_fields := field_reader(kind)) is not None:
            return self._entries(read_fields(value), depth + 1)
        return self._collection(value, depth + 1)

    def _text(self, value: Any) -> Any:
        room, self.room = self.room, self.room - len(value)
        return value if self.room >= 0 else value[: max(room, 0)]

    def _collection(self, value: Any, depth: int) -> Any:
        if isinstance(value, Mapping):
            return self._entries(self._first_entries(value), depth)
        if isinstance(value, set | frozenset | deque) and len(value) * _LEAST_BYTES > self.room:
            return self._members(value, depth)
        is_array = hasattr(type(value), "tolist") and hasattr(type(value), "__len__")
        if not is_array or (dimensions := getattr(value, "ndim", 1)) == 0:
            return value
        first = getattr(value, "iloc", value)[: max(self.room, 0) // _LEAST_BYTES + 1]
        return self._members(first if dimensions > 1 else first.tolist(), depth)

    def _first_entries(self, value: Mapping[Any, Any]) -> dict[Any, Any]:
        """Copy as many as could fit, in one step, since another thread may be changing them."""
        return dict(value if len(value) < self.room else islice(value.items(), 1 + abs(self.room)))

    def _entries(self, entries: dict[Any, Any], depth: int) -> dict[Any, Any]:
        """Shorten a dict of our own, in place."""
        room = self.room
        for key, member in entries.items():
            room -= _LEAST_BYTES
            if room < 0:
                entries = dict(islice(entries.items(), list(entries).index(key)))
                break
            if (kind := type(member)) is str and len(member) <= room:
                room -= len(member)
            elif kind not in _NUMBERS:
                self.room = room
                entries[key] = self.take(member, depth)
                room = self.room
        self.room = room
        return entries

    def _members(self, value: Iterable[Any], depth: int) -> list[Any]:
        if type(value) is list and len(value) > _MANY and type(value[0]) in _NUMBERS:
            start = value[: max(self.room, 0) // _LEAST_BYTES + 1]
            if _NUMBERS.issuperset(map(type, start)):
                return self._numbers(start)
        members = []
        for member in value:
            self.room -= _LEAST_BYTES
            if self.room < 0:
                break
            members.append(member if type(member) in _NUMBERS else self.take(member, depth))
        return members

    def _numbers(self, numbers: list[Any]) -> list[Any]:
        """Measure many at once, since a float takes ten times the least that a member can."""
        end = 0
        while end < len(numbers) and self.room >= 0:
            self.room -= len(dumps(numbers[end : end + _AT_ONCE])) - 1
            end += _AT_ONCE
        return numbers[:end]


@lru_cache(maxsize=512)
def field_reader(kind: Any) -> Callable[[Any], dict[str, Any]] | None:
    """Return a function that reads the fields of a model or dataclass. None for other types."""
    if issubclass(kind, BaseModel):
        return _fields_not_none
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.name[0] != "_"]
        return lambda value: {name: getattr(value, name, None) for name in names}
    return None


def _fields_not_none(model: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in model.__dict__.items() if value is not None}
