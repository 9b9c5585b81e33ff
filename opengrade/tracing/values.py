"""The app's values on their way into a span: copied at once, turned into safe text later."""

from functools import lru_cache
from typing import Any

import orjson

from opengrade.models.attributes import JSON, TEXT
from opengrade.models.plain import dumps_briefly, plain
from opengrade.models.secrets import json_may_hold_secret, scrub, scrub_text
from opengrade.tracing.shortening import Shortener, encode_if_small, field_reader

MAX_VALUE_BYTES = 32_768
MAX_PROMPT_BYTES = 1_048_576
"""A prompt is the evidence of which documents were used, so it gets more room."""
CUT = "… [cut]"
_OVERHANG = 1024  # so that a key that lies across the cut is recognised
_ALWAYS_FITS = MAX_VALUE_BYTES // 4
_SHORT = 256
_SNAPSHOT_MEMBERS = 2048
_SNAPSHOT_DEPTH = 4
_CONTAINERS = (dict, list, tuple)
_SCALARS = frozenset({str, int, float, bool, type(None)})


def snapshot(value: Any, _room: int = _SNAPSHOT_MEMBERS, _depth: int = 0) -> Any:
    """A cheap copy of a value that the app may change before its span is built.

    Dicts, lists and tuples are copied four levels down, up to about two thousand members, and so
    are the fields of a model or dataclass that is the value or one of its entries. The rest is
    shared. No iterator is read.
    """
    kind: Any = type(value)
    if kind in _SCALARS:
        return value
    try:
        if not isinstance(value, _CONTAINERS):
            if _depth > 1 or (read_fields := field_reader(kind)) is None:
                return value
            value = read_fields(value)
        if len(value) > _room or _depth == _SNAPSHOT_DEPTH:
            return value
        room, depth = _room // (len(value) or 1), _depth + 1
        if isinstance(value, dict):
            return {k: v if type(v) is str else snapshot(v, room, depth) for k, v in value.items()}
        return [snapshot(v, room, depth) if isinstance(v, _CONTAINERS) else v for v in value]
    except RuntimeError:  # another thread is changing it
        return value


def safe_text(text: str, limit: int = MAX_VALUE_BYTES) -> str:
    """`text` without credentials, as valid Unicode of at most `limit` bytes."""
    if len(text) < _SHORT:
        return _safe_short_text(text)
    scrubbed = scrub_text(text[: limit + _OVERHANG])
    if len(text) > limit + _OVERHANG:
        return _cut(scrubbed.encode(errors="replace"), limit)
    return scrubbed if scrubbed.isascii() and len(scrubbed) <= limit else _capped(scrubbed, limit)


@lru_cache(maxsize=512)
def _safe_short_text(text: str) -> str:
    """Cached, since names recur, and one step's output is the next one's input."""
    text = scrub_text(text)
    return text if text.isascii() else _capped(text, MAX_VALUE_BYTES)


def safe_json(value: Any, limit: int = MAX_VALUE_BYTES) -> str:
    """`value` as JSON without credentials. Past `limit` bytes it ends in `CUT`."""
    encoded, is_whole = encode_if_small(value, limit), True
    if encoded is None:
        start, is_whole = _start_of(value, limit + _OVERHANG)
        encoded = dumps_briefly(start)
    if json_may_hold_secret(encoded):
        encoded = orjson.dumps(scrub(orjson.loads(encoded)))
    return encoded.decode() if is_whole and len(encoded) <= limit else _cut(encoded, limit)


def text_and_type(value: Any, limit: int = MAX_VALUE_BYTES) -> tuple[str, str]:
    """A value as safe text, and that text's media type."""
    if isinstance(value, str):
        return safe_text(value, limit), TEXT
    text = safe_json(value, limit)
    return text, TEXT if text.endswith(CUT) else JSON


def safe_attribute(value: Any) -> Any:
    """A value that OpenTelemetry can carry: text, a number, a flag or a list of texts."""
    if isinstance(value, str):
        return safe_text(value)
    if type(value) is bool or (type(value) is int and value.bit_length() < 64):
        return value
    if type(value) in _SCALARS:
        return plain(value)
    start, is_whole = _start_of(value, MAX_VALUE_BYTES)
    if not is_whole:
        return safe_json(value)
    value = plain(start)
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, str):
        return safe_text(value)
    is_texts = isinstance(value, list) and all(isinstance(member, str) for member in value)
    if is_texts and sum(map(len, value)) <= _ALWAYS_FITS:
        return [safe_text(member) for member in value]
    return safe_json(value)


def _start_of(value: Any, room: int) -> tuple[Any, bool]:
    """Return enough of a value to fill `room` bytes of JSON, and whether that is all of it."""
    shortener = Shortener(room)
    try:
        return shortener.take(value), shortener.room >= 0
    except Exception:  # `plain` has a stand-in for whatever it was
        return plain(value), True


def _capped(text: str, limit: int) -> str:
    encoded = text.encode(errors="replace")
    return encoded.decode() if len(encoded) <= limit else _cut(encoded, limit)


def _cut(encoded: bytes, limit: int) -> str:
    return encoded[: limit - len(CUT.encode())].decode(errors="ignore") + CUT
