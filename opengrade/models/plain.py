"""Turning any object into strict JSON.

Nothing here raises on odd input: what JSON can't hold gets a readable stand-in.
"""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import orjson
from pydantic import BaseModel

MAX_DEPTH = 64
_INTEGERS = range(-(2**63), 2**63)
_EMPTY_HASH = hashlib.blake2b(digest_size=16)


def plain(value: Any) -> Any:
    """A copy of `value` made only of dicts, lists, text, finite numbers, booleans and None."""
    return value if type(value) is str and value.isascii() else _plain(value, set())


def _plain(value: Any, ancestors: set[int]) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value in _INTEGERS else str(value)
    if kind is float:
        return value if math.isfinite(value) else None
    if id(value) in ancestors:
        return "<circular reference>"
    if len(ancestors) >= MAX_DEPTH:
        return "<nested too deeply>"
    ancestors.add(id(value))
    try:
        if isinstance(value, Mapping):
            return {_plain(str(key), ancestors): _plain(v, ancestors) for key, v in value.items()}
        if isinstance(value, list | tuple):
            return [_plain(member, ancestors) for member in value]
        return _plain(_simpler(value), ancestors)
    except Exception:
        return f"<{kind.__name__}>"
    finally:
        ancestors.discard(id(value))


def _simpler(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: getattr(value, name) for name in names if not name.startswith("_")}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str | PurePath | UUID | Decimal):
        return "".join(str(value))
    if hasattr(value, "tolist"):
        return value.tolist()
    # A default repr holds an address, which would make equal settings look different.
    has_repr = not callable(value) and repr(value) != object.__repr__(value)
    return repr(value) if has_repr else f"<{getattr(value, '__name__', type(value).__name__)}>"


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Strict JSON in UTF-8."""
    return memoryview(dumps_briefly(value, sort_keys)).tobytes()


def dumps_briefly(value: Any, sort_keys: bool = False) -> bytes:
    """As `dumps`, for bytes that are used at once: these hold on to 8 KB, however short."""
    option = orjson.OPT_SORT_KEYS if sort_keys else None
    try:
        return orjson.dumps(value, plain, option)
    except TypeError:
        return orjson.dumps(plain(value), None, option)


def digest(value: Any) -> str:
    """32 hex digits that depend on the content of `value` and not on the order of its keys."""
    hasher = _EMPTY_HASH.copy()
    hasher.update(dumps_briefly(value, sort_keys=True))
    return hasher.hexdigest()
