"""The runs of a sweep, and their order on one metric."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from opengrade.analysis import ranking
from opengrade.analysis.sheet import ScoreSheet
from opengrade.results.experiment import ExperimentResult
from opengrade.results.params import shown

if TYPE_CHECKING:
    from opengrade.analysis.contest import Contest


@dataclass
class SweepRun:
    """One configuration of a sweep: its params, and its experiment or why there is none."""

    params: dict[str, Any]
    result: ExperimentResult | None = None
    error: str | None = None
    twin: int = field(default=1, kw_only=True, repr=False)
    """Which of several configurations that would have the same label this is."""
    _find_worse_by: Callable[[], float | None] | None = field(
        default=None, init=False, repr=False, compare=False
    )

    @property
    def label(self) -> str:
        """Such as `model=a, top_k=3`. Keys are hidden, and a model object is shown by its name."""
        label = ", ".join(f"{key}={text}" for key, text in shown(self.params).items())
        return (label or "default") + (f" #{self.twin}" if self.twin > 1 else "")

    @property
    def stopped_after(self) -> int | None:
        """How many items it ran before `early_stop` stopped it. None if it was not stopped."""
        if self.result is None or self.result.experiment.status != "stopped":
            return None
        return sum(not math.isnan(share) for share in self.result.sheet.failed)

    @property
    def worse_by(self) -> float | None:
        """How much worse than the best it may be, with 95% confidence, on the ranking metric.

        It is 0 only for a clear winner, and None where it can't be told.
        """
        return self._find_worse_by() if self._find_worse_by else None

    def value(self, metric: str) -> float | None:
        """The mean of a metric, or an experiment metric such as `opengrade.latency_p95_ms`."""
        return None if self.result is None else ranking.value_of(self.result.sheet, metric)


def error_of_all(sheet: ScoreSheet) -> str | None:
    """The commonest error, if every run of the experiment had one."""
    all_failed = sheet.errors and sum(cause.runs for cause in sheet.errors) == sheet.n_runs
    return sheet.errors[0].message if all_failed else None


def number_twins(runs: Sequence[SweepRun]) -> None:
    """Give each configuration a label of its own, since resuming finds it by its name."""
    seen: Counter[str] = Counter()
    for run in runs:
        seen[label := run.label] += 1
        run.twin = seen[label]


class Ranked:
    """Runs in the order of a metric. With `lower=None`, an unclear direction, none has a place."""

    def __init__(self, runs: Sequence[SweepRun], metric: str, lower: bool | None) -> None:
        self.metric, self.lower = metric, lower
        self._sheets = {
            id(run): run.result.sheet
            for run in runs
            if run.result and run.error is None and run.value(metric) is not None
            if lower is not None
        }
        placed = sorted((run for run in runs if id(run) in self._sheets), key=self._standing)
        self.finished = [run for run in placed if run.stopped_after is None]
        self.all = placed + [run for run in runs if id(run) not in self._sheets]

    @cached_property
    def tied(self) -> list[SweepRun]:
        """The finished runs that can't be told from the first."""
        sheets = [self._sheets[id(run)] for run in self.finished]
        return [
            run
            for run, sheet in zip(self.finished, sheets, strict=True)
            if self._contest.is_tied(sheet, sheets[0])
        ]

    def worse_by(self, run: SweepRun) -> float | None:
        """How much worse than the best a run may be."""
        if id(run) not in self._sheets or not self.tied:
            return None
        tied = [self._sheets[id(rival)] for rival in self.tied]
        return self._contest.worse_by(self._sheets[id(run)], tied)

    @cached_property
    def _contest(self) -> "Contest":
        from opengrade.analysis.contest import Contest  # loads SciPy

        return Contest(self.metric, bool(self.lower), len(self._sheets))

    def _standing(self, run: SweepRun) -> tuple[bool, tuple[float, ...]]:
        standing = ranking.standing(self._sheets[id(run)], self.metric, bool(self.lower))
        return run.stopped_after is not None, standing
