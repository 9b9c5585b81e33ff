"""A sweep's params as short texts."""

from collections.abc import Mapping, Sequence
from typing import Any

from opengrade.models.plain import dumps, plain
from opengrade.models.secrets import scrub

_UNSET = "(not set)"
_MOST = 60


def shown(params: Mapping[str, Any]) -> dict[str, str]:
    """Each value as a short text. Keys are hidden, and a model object is shown by its name."""
    return {key: _shorten(text) for key, text in _texts(params).items()}


def _texts(params: Mapping[str, Any]) -> dict[str, str]:
    hidden = scrub({str(key): _brief(value) for key, value in params.items()})
    return {key: str(value) for key, value in hidden.items()}


def told_apart(configurations: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """As `shown`, with every param in each. A long value shows where it differs from the others.

    Unequal values that still look alike get a number.
    """
    from opengrade.reporting.names import fit_apart

    texts = [_texts(params) for params in configurations]
    names = dict.fromkeys(str(name) for params in configurations for name in params)
    alike: dict[tuple[str, str], dict[bytes, int]] = {}
    labels = {
        name: fit_apart((row[name] for row in texts if len(row.get(name, "")) > _MOST), _MOST)
        for name in names
    }
    rows = []
    for params, whole in zip(configurations, texts, strict=True):
        row = dict.fromkeys(names, _UNSET)
        for (name, full), value in zip(whole.items(), params.values(), strict=False):
            text = labels.get(name, {}).get(full, full)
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
    return text if len(text) <= _MOST else f"{text[: _MOST - 3]}..."
