"""Ranking the experiments of a sweep: by which metric, and in what order. It loads no SciPy."""

from collections.abc import Sequence

from opengrade.analysis.columns import mean_of
from opengrade.analysis.direction import is_direction_unclear
from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.scores import name_prefers_lower

_UNCUT = "recall@all"


def value_of(sheet: ScoreSheet, metric: str) -> float | None:
    """The mean of a scored metric, else an experiment metric."""
    if metric in sheet.columns:
        return sheet.columns[metric].mean
    return sheet.experiment.experiment_metrics.get(metric)


def default_metric(sheets: Sequence[ScoreSheet]) -> str | None:
    """The first metric that was scored, and of those the first whose direction is clear.

    A cutoff hides what a larger top_k finds, so a default metric that has none goes first. A
    default budget, such as latency's, says nothing of quality and goes last.
    """
    names = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
    scored = [name for name in names if any(value_of(s, name) is not None for s in sheets)]
    if _UNCUT in scored and any(sheet.spec(_UNCUT).named is False for sheet in sheets):
        return _UNCUT
    scored.sort(key=lambda name: any(_is_default_budget(sheet, name) for sheet in sheets))
    clear = [name for name in scored if prefers_lower(sheets, name) is not None]
    return next(iter(clear or scored), None)


def _is_default_budget(sheet: ScoreSheet, metric: str) -> bool:
    if metric not in sheet.columns:
        return False
    spec = sheet.spec(metric)
    return spec.aspect == "resource" and spec.named is False


def prefers_lower(sheets: Sequence[ScoreSheet], metric: str) -> bool | None:
    """Whether lower is better. None if the metric's name and its results disagree on that."""
    scored = [s for s in sheets if metric in s.columns and s.columns[metric].mean is not None]
    if not scored:
        return name_prefers_lower(metric)
    if all(is_direction_unclear(sheet, metric) for sheet in scored):
        return None
    return scored[0].spec(metric).prefers_lower


def standing(sheet: ScoreSheet, metric: str, lower: bool) -> tuple[float, float, float]:
    """For a sheet with a value, a key that sorts the best first."""
    value, error_rate = value_of(sheet, metric) or 0.0, mean_of(sheet.failed) or 0.0
    return flattering_errors(sheet, metric, lower), value if lower else -value, error_rate


def flattering_errors(sheet: ScoreSheet, metric: str, lower: bool) -> float:
    """The share of runs that crashed, where that could improve the metric. Otherwise 0."""
    if not sheet.errors:
        return 0.0
    column = sheet.columns.get(metric)
    # A crash pays for itself only where it gets a 0, and no score is worse than 0.
    is_paid_for = (
        column is not None
        and not (lower or sheet.spec(metric).prefers_lower)
        and not any(value < 0 for value in column.values)
    )
    return 0.0 if is_paid_for else mean_of(sheet.failed) or 0.0
