"""Single values: making them plain JSON, and reading the structures that are written as text."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from opengrade.datasets.table import MAX_CELL, MAX_NESTING, TOO_DEEP, CellError, Table
from opengrade.models.plain import plain

MAX_PYTHON = 1_000_000  # Python's parser needs hundreds of bytes for each character
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s+(?=['"]))?""", re.S)
_STRUCTURE = re.compile(r"""[\[({]\s*(?:[\[({]\s*)*+(?:['"“‘„]|np\.|[\])}]$)""")
_TABLE = re.compile(r"\A\s*\||^[ \t]*\|.*\|[ \t]*$|--:? ?\| ?:?--", re.M)
_TIGHT_PIPE = re.compile(r"(?<! )\||\|(?! )")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso"), False),
}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise CellError(f"has the key {excerpt(key)} twice in one object. Remove one.")
    return found


JSON = json.JSONDecoder(strict=False, object_pairs_hook=_object)


def clean(value: Any, depth: int = 0) -> Any:
    """A plain JSON copy. Past a limit it raises, where `plain` would put in a stand-in."""
    if type(value) is str:
        if len(value) > MAX_CELL:
            raise CellError(f"is longer than {MAX_CELL:,} characters, the limit. Shorten it.")
        return value if value.isascii() else plain(value)
    if depth >= MAX_NESTING and isinstance(value, list | tuple | Mapping):
        raise CellError(TOO_DEEP)
    if type(value) is list or isinstance(value, tuple | list):
        return [clean(member, depth + 1) for member in value]
    if isinstance(value, dict | Mapping):
        return {clean(str(key)): clean(member, depth + 1) for key, member in value.items()}
    return plain(value)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (not isinstance(value, list | dict) and plain(value) is None)


def filled_values(table: Table, name: str) -> Iterator[Any]:
    return (row[name] for row in table.rows if not is_blank(row.get(name)))


def structure(value: Any) -> Any:
    """The list or object that a text spells in JSON or Python; any other value as it is."""
    try:
        return strict_structure(value)
    except CellError:
        return value


def strict_structure(value: Any) -> Any:
    """As `structure`, but a text that starts as a list and isn't one is an error."""
    if type(value) is not str or not _STRUCTURE.match(text := value.strip()):
        return value
    try:
        return clean(_parse(text))
    except CellError:
        raise
    except (RecursionError, MemoryError):
        raise CellError(TOO_DEEP) from None
    except (ValueError, SyntaxError, TypeError):
        raise CellError(
            f"starts like a list or an object but can't be read as one: {excerpt(text)}. "
            'Write it as JSON, like ["a", "b"].'
        ) from None


def _parse(text: str) -> Any:
    simple = '"' not in text and "\\" not in text
    try:
        return JSON.decode(text.replace("'", '"') if simple else text)
    except json.JSONDecodeError:
        if len(text) > MAX_PYTHON:
            raise
    # NumPy prints ['a' 'b'], which Python would read as the one text 'ab'.
    text = _STRING.sub(lambda match: match[1] + ("," if match[2] else ""), text)
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)


def piped(text: str) -> list[str]:
    """The texts of a list that is written with pipes. Those of a table separate nothing."""
    if _TABLE.search(text):
        return [text]
    parts = _TIGHT_PIPE.split(text) if "\n" in text.strip() else text.split("|")
    return [part.strip() for part in parts]


def flag(value: Any) -> bool:
    found = _FLAGS.get(str(value).strip().lower())
    if found is None:
        raise CellError(f"holds {excerpt(value)}. Write true or false.")
    return found


def excerpt(value: Any) -> str:
    text = repr(value[:80] if isinstance(value, str) else value)
    return text if len(text) <= 70 else text[:67] + "..."
