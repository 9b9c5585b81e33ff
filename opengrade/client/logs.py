"""An experiment's params and scalars: checking them, and logging them to the active experiment."""

import math
import numbers
import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from opengrade.models.plain import plain
from opengrade.models.secrets import scrub

_KEY = re.compile(r"[A-Za-z0-9_./-]{1,200}")


class Logs(Protocol):
    def log_params(self, /, **params: Any) -> dict[str, Any]: ...

    def log_metrics(self, metrics: Mapping[str, float]) -> dict[str, float]: ...


active_logs: ContextVar[Logs | None] = ContextVar("opengrade_experiment", default=None)


def log_params(**params: Any) -> dict[str, Any]:
    """`Experiment.log_params` on the active experiment."""
    return _active("log_params").log_params(**params)


def log_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    """`Experiment.log_metrics` on the active experiment."""
    return _active("log_metrics").log_metrics(metrics)


def storable_params(params: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(params, Mapping | None):
        raise TypeError(f"params takes a dict, not a {type(params).__name__}.")
    stored: dict[str, Any] = scrub(plain(params or {}))
    return stored


def storable_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    if not metrics:
        raise ValueError("log_metrics needs at least one value: log_metrics({'cost_usd': 1.2}).")
    for key, value in metrics.items():
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise ValueError(f"The key {key!r} must be 1 to 200 letters, digits or any of _ . - /")
        if key.startswith("opengrade."):
            raise ValueError(f"Keys that start with 'opengrade.' are reserved. Rename {key!r}.")
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not is_number or not math.isfinite(value):
            raise ValueError(f"The value of {key!r} must be a finite number; got {value!r}.")
    return {key: float(value) for key, value in metrics.items()}


def _active(function: str) -> Logs:
    if (logs := active_logs.get()) is None:
        raise RuntimeError(
            f"{function} needs an active experiment. Call it in a task, or inside "
            "`with og.start_experiment(...)`."
        )
    return logs
