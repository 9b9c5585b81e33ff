"""A sweep's params as short texts."""

from collections.abc import Mapping, Sequence
from typing import Any

from opengrade.models.plain import dumps, plain
from opengrade.models.secrets import scrub

_UNSET = "(not set)"


def shown(params: Mapping[str, Any]) -> dict[str, str]:
    """Each value as a short text. Keys are hidden, and a model object is shown by its name."""
    hidden = scrub({str(key): _brief(value) for key, value in params.items()})
    return {key: _shorten(str(value)) for key, value in hidden.items()}


def told_apart(configurations: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """As `shown`, with every param in each, and a number on unequal values that look alike."""
    names = dict.fromkeys(str(name) for params in configurations for name in params)
    alike: dict[tuple[str, str], dict[bytes, int]] = {}
    rows = []
    for params in configurations:
        row = dict.fromkeys(names, _UNSET)
        for (name, text), value in zip(shown(params).items(), params.values(), strict=False):
            seen = alike.setdefault((name, text), {})
            twin = seen.setdefault(dumps(plain(value)), len(seen) + 1)
            row[name] = f"{text} #{twin}" if twin > 1 else text
        rows.append(row)
    return rows


def _brief(value: Any) -> Any:
    stand_in = plain(value)
    if isinstance(value, dict | list | tuple) or not isinstance(stand_in, dict):
        return stand_in
    names = (stand_in.get(key) for key in ("model", "model_name", "name"))
    return next((name for name in names if isinstance(name, str)), type(value).__name__)


def _shorten(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."
