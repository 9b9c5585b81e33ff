"""YAML, in which a value stays what was typed: `no`, `007` and `1.10` are text.

The values are built from the parser's events, so that the limits hold while the file is read and
no tag ever makes an object.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from opengrade.datasets.cells import excerpt
from opengrade.datasets.names import meaning
from opengrade.datasets.table import MAX_NESTING, TOO_DEEP, CellError, DatasetError, Row
from opengrade.models.plain import dumps

MAX_REPEATED_VALUES = 1_000_000
MAX_REPEATED_CHARACTERS = 100_000_000
_ROW_DEPTH = 4
"""The most levels that a file may have around a row's values."""
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?\d{1,19}(\.\d{1,24})?(e[-+]\d{2,3})?")
_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {_TAG + kind for kind in ("int", "float", "bool", "null")}
_ODD_BREAKS = re.compile("[\x85\u2028\u2029]")


def read_documents(path: Path, text: str) -> list[Any]:
    """Read the value of each document in a YAML file."""
    builder = _Builder(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    try:
        return builder.documents()
    except CellError as problem:
        raise DatasetError(f"{path}, line {builder.line} {problem}") from None
    except yaml.YAMLError as problem:
        mark = getattr(problem, "problem_mark", None)
        cause = getattr(problem, "problem", None) or getattr(problem, "reason", problem)
        raise DatasetError(
            f"{path}, line {mark.line + 1 if mark else builder.line} is not valid YAML: {cause}. "
            "Indent with plain spaces, and put a text that holds ': ' in double quotes."
        ) from None


def with_typed_texts(row: Row) -> Row:
    """Return the row with its question and reference as text, even if they look like numbers."""
    return {name: typed_text(value) if _holds_text(name) else value for name, value in row.items()}


def typed_text(value: Any) -> Any:
    """Turn a number or a boolean, alone or in a list, back into the text that was typed."""
    if isinstance(value, list):
        return [member if isinstance(member, list) else typed_text(member) for member in value]
    if isinstance(value, bool):
        return dumps(value).decode()
    return repr(value) if isinstance(value, int | float) else value


def write_yaml(rows: list[Row]) -> bytes:
    """Write rows as a list that `read_documents` and other YAML readers read alike."""
    options: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": 2**30}
    return str(yaml.dump(rows, Dumper=_Dumper, **options)).encode()


def _holds_text(name: str) -> bool:
    found = meaning(name)
    return found is not None and found[0] in ("input", "expected_output")


def _scalar(text: str) -> Any:
    """Read an unquoted value. It is a number only if that number is written the same way."""
    if text in _WORDS:
        return _WORDS[text]
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match[1] or match[2] else int(text)
        return number if repr(number) == text else text
    return text


@dataclass(slots=True)
class _Size:
    values: int = 0
    characters: int = 0


class _Builder:
    """Builds plain values from events, and counts what aliases repeat."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._event: Any = None
        self._anchors: dict[str, tuple[Any, _Size]] = {}
        self._total, self._repeated = _Size(), _Size()

    @property
    def line(self) -> int:
        return 1 if self._event is None else int(self._event.start_mark.line) + 1

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if type(event) is yaml.DocumentStartEvent)
        values = [self._value(next(self._events), 0) for _ in starts]
        return [value for value in values if value is not None]

    def _value(self, event: Any, depth: int) -> Any:
        self._event, total = event, self._total
        if type(event) is yaml.AliasEvent:
            return self._repeat(str(event.anchor))
        if depth > MAX_NESTING + _ROW_DEPTH:
            raise CellError(TOO_DEEP)
        values, characters = total.values, total.characters
        total.values += 1
        value: Any
        if type(event) is yaml.ScalarEvent:
            total.characters += len(event.value)
            is_typed = event.tag in _TYPED_TAGS if event.tag else not event.style
            value = _scalar(event.value) if is_typed else event.value
        elif type(event) is yaml.SequenceStartEvent:
            value = [self._value(member, depth + 1) for member in self._members()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            size = _Size(total.values - values, total.characters - characters)
            self._anchors[event.anchor] = value, size
        return value

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> Row:
        own: Row = {}
        merged: Row = {}
        for event in self._members():
            self._value(event, depth)
            if type(event) is not yaml.ScalarEvent:
                raise CellError("has a key that is no text. Put the value in double quotes.")
            if event.value in own:
                raise CellError(
                    f"has the key {excerpt(event.value)} twice. Remove one, or begin each row "
                    "with '- '."
                )
            value = self._value(next(self._events), depth)
            if event.value == "<<" and not event.style:
                merged |= _merged(value)
            else:
                own[event.value] = value
        return merged | own if merged else own

    def _repeat(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise CellError(f"has *{anchor}, which names nothing above it. Put it in quotes.")
        value, size = self._anchors[anchor]
        for count in (self._total, self._repeated):
            count.values += size.values
            count.characters += size.characters
        repeated = self._repeated
        if repeated.values > MAX_REPEATED_VALUES or repeated.characters > MAX_REPEATED_CHARACTERS:
            raise CellError(
                f"takes aliases past their limit of {MAX_REPEATED_VALUES:,} values and "
                f"{MAX_REPEATED_CHARACTERS:,} characters. Use fewer, or save it as JSON Lines."
            )
        return value


def _merged(value: Any) -> Row:
    """The keys that `<<` brings in. The first mapping of a list wins."""
    mappings = value if isinstance(value, list) else [value]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise CellError("merges something that is no mapping. Give `<<` the alias of one.")
    return {key: member for mapping in mappings[::-1] for key, member in mapping.items()}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        if _scalar(text) != text or _ODD_BREAKS.search(text):
            style = '"'
        return self.represent_scalar(_TAG + "str", text, style)

    def number(self, number: float) -> yaml.ScalarNode:
        return self.represent_scalar(_TAG + "float", repr(number))


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(float, _Dumper.number)
