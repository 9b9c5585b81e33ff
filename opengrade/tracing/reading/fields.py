"""Typed access to a span's attributes."""

import math
import re
from collections.abc import Mapping
from typing import Any

import orjson

_NUMBERED = re.compile(r"(.+?)\.([0-9]{1,9})\.(.+)")


class Fields:
    """A span's attributes, or those of one entry of a numbered list among them.

    A reader takes the names that a value goes by, and gives the first that has the right type.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._read: set[str] = set()
        self._lists: dict[str, dict[int, Fields]] | None = None

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def value(self, *names: str) -> Any:
        """The value as it is."""
        for name in names:
            if (value := self._values.get(name)) is not None:
                self._read.add(name)
                return value
        return None

    def text(self, *names: str) -> str | None:
        """A string."""
        for name in names:
            if isinstance(value := self._values.get(name), str):
                self._read.add(name)
                return str(value)
        return None

    def number(self, *names: str) -> float | None:
        """A finite number."""
        for name in names:
            value: Any = self._values.get(name)
            if type(value) is int or (type(value) is float and math.isfinite(value)):
                self._read.add(name)
                return value
        return None

    def count(self, *names: str) -> int | None:
        """A whole number of zero or more."""
        number = self.number(*names)
        return int(number) if number is not None and number >= 0 and number % 1 == 0 else None

    def flag(self, name: str) -> bool:
        """Whether the value is true."""
        return self.value(name) is True

    def entries(self, name: str) -> list["Fields"]:
        """The entries `name.0.*`, `name.1.*` and so on, in order."""
        numbered = self._numbered().get(name, {})
        return [numbered[index] for index in sorted(numbered)]

    def unread(self) -> dict[str, Any]:
        """The attributes that no reader has taken."""
        left = {name: value for name, value in self._values.items() if name not in self._read}
        for name, numbered in self._numbered().items():
            for index, entry in numbered.items():
                for key in entry._values.keys() - entry.unread().keys():
                    left.pop(f"{name}.{index}.{key}", None)
        return left

    def _numbered(self) -> dict[str, dict[int, "Fields"]]:
        if self._lists is None:
            lists: dict[str, dict[int, dict[str, Any]]] = {}
            for name, value in self._values.items():
                if match := _NUMBERED.fullmatch(name):
                    lists.setdefault(match[1], {}).setdefault(int(match[2]), {})[match[3]] = value
            self._lists = {
                name: {index: Fields(values) for index, values in numbered.items()}
                for name, numbered in lists.items()
            }
        return self._lists


def parsed(value: Any) -> Any:
    """The structure that a JSON text holds. Any other value comes back as it is."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return value


def as_dict(value: Any) -> dict[str, Any]:
    """A dict, or the JSON of one. Anything else is empty."""
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """A list, or the JSON of one. Anything else is empty."""
    value = parsed(value)
    return list(value) if isinstance(value, list | tuple) else []


def texts_in(value: Any) -> list[str]:
    """Every string in plain data, in order."""
    texts, pending = [], [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, dict | list | tuple):
            pending += reversed(value.values() if isinstance(value, dict) else value)
    return texts
