"""Shortening names for a page. Ids, paths and settings often differ only at their end."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import commonprefix
from typing import Any

from opengrade.models.plain import dumps
from opengrade.reporting.text import clean

_LEAD_IN = 8


def whole(value: Any) -> str:
    """Any value on one line."""
    return clean(value if isinstance(value, str) else dumps(value).decode())


def shortened(value: Any, most: int = 120) -> str:
    """A name of at most `most` characters, cut in the middle."""
    text = whole(value)
    if len(text) <= most:
        return text
    return f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def told_apart(names: Iterable[str], most: int) -> dict[str, str]:
    """A short label for each name. Those that would look alike show the part that differs."""
    labels = {name: shortened(name, most) for name in names}
    for alike in _alike(labels):
        shared = commonprefix([whole(name) for name in alike])  # noqa: RUF071 (text, not paths)
        if (start := len(shared) - _LEAD_IN) > 0:
            labels |= {name: "…" + shortened(whole(name)[start:], most) for name in alike}
    for alike in _alike(labels):
        labels |= {name: whole(name) for name in alike}
    return labels


def _alike(labels: dict[str, str]) -> list[list[str]]:
    names = defaultdict(list)
    for name, label in labels.items():
        names[label].append(name)
    return [group for group in names.values() if len(group) > 1]
