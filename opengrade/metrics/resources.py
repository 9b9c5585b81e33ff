"""Metrics on what a run used. Each scores 1 within its budget, and skips what was not measured."""

from collections.abc import Callable

from opengrade.metrics.scorer import Case
from opengrade.models.scores import SKIPPED, Score


def within(key: str, budget: float) -> Callable[[Case], bool | Score]:
    """The run context's `key` is at most `budget`."""
    unmeasured = Score(None, SKIPPED, f"The run recorded no {key}.")

    def score(case: Case) -> bool | Score:
        if (used := case.context.get(key)) is None:
            return unmeasured
        if used <= budget:
            return True
        if not used > budget:
            raise ValueError(f"The run's {key} is {used}, not a number.")
        return Score(0.0, explanation=f"{key} is {used:g}, over the limit of {budget:g}.")

    return score
