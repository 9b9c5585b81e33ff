"""Shortening names. Ids, paths and settings often differ only at their end."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from os.path import commonprefix
from typing import Any

from opengrade.models.plain import dumps
from opengrade.reporting.text import ELLIPSIS, clean, fit

_LEAD_IN = 8
_ROUNDS = 3
"""Some of the names that looked alike may still do so, and part further on."""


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
    """A page's label for each name. Those that would look alike show the part that differs."""
    return _labels(names, most, shortened, "…")


def fit_apart(names: Iterable[str], columns: int) -> dict[str, str]:
    """As `told_apart` for plain text, which is cut at its end and measured in columns."""
    return _labels(names, columns, fit, ELLIPSIS)


def _labels(
    names: Iterable[str], most: int, cut: Callable[[str, int], str], mark: str
) -> dict[str, str]:
    texts = {name: whole(name) for name in names}
    labels = {name: cut(text, most) for name, text in texts.items()}
    lead_in = min(_LEAD_IN, max(most - 2 * len(mark), 0) // 2)
    for _ in range(_ROUNDS):
        for alike in _alike(labels):
            shared = commonprefix([texts[name] for name in alike])  # noqa: RUF071 (text, not paths)
            if (start := len(shared) - lead_in) > 0:
                labels |= {name: cut(mark + texts[name][start:], most) for name in alike}
    for alike in _alike(labels):
        labels |= {name: texts[name] for name in alike}
    return labels


def _alike(labels: dict[str, str]) -> list[list[str]]:
    names = defaultdict(list)
    for name, label in labels.items():
        names[label].append(name)
    return [group for group in names.values() if len(group) > 1]
