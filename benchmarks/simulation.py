"""Seeded trials of the statistics on scores whose true means are known.

An item's score is a function of a normal draw. Two systems' draws are correlated, as scores on the
same questions are, and a better system's are shifted up.
"""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from opengrade.analysis.columns import Column
from opengrade.analysis.sheet import build_sheet
from opengrade.models import DatasetItemResponse, ExperimentResponse
from opengrade.models.base import now
from opengrade.results.experiment import ExperimentResult
from opengrade.results.sweep import SweepResult, SweepRun
from opengrade.stats.intervals import is_binary, mean_interval
from opengrade.stats.paired import paired_test

Shape = Callable[[np.ndarray], np.ndarray]
_GRID = special.ndtri((np.arange(400_000) + 0.5) / 400_000)


def pass_fail(rate: float) -> Shape:
    return lambda z: (z > special.ndtri(1 - rate)).astype(float)


def bell(z: np.ndarray) -> np.ndarray:
    return np.clip(0.6 + 0.15 * z, 0, 1)


def reciprocal_rank(*shares: float) -> Shape:
    """`shares` of the items have their gold at ranks 1, 2 and so on. The rest miss it."""
    scores = np.array([*(1 / rank for rank in range(1, len(shares) + 1)), 0])
    return lambda z: scores[np.searchsorted(np.cumsum(shares), special.ndtr(-z))]


KINDS: dict[str, list[Shape]] = {
    "pass/fail": [pass_fail(rate) for rate in (0.1, 0.3, 0.5, 0.7, 0.9)],
    "bell": [bell, lambda z: 50 + 10 * z],
    "skewed": [
        reciprocal_rank(0.45, 0.15, 0.08, 0.05, 0.04),
        reciprocal_rank(0.8, 0.1, 0.03, 0.01, 0.01),
        reciprocal_rank(0.1, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05),
    ],
}


@dataclass
class Rates:
    false_alarms: float
    mean_covered: float
    delta_covered: float
    power: float
    reference_power: float
    """Of the exact McNemar test for pass/fail scores, else of the paired t-test."""


def simulate(shape: Shape, n: int, correlation: float, trials: int) -> Rates:
    """The change is sized to each `n`, so that power is middling and a loss of it would show."""
    draws = _draws(np.random.default_rng([n, trials]), (3, trials, n), correlation)
    shift = 2.5 * math.sqrt(2 * (1 - correlation) / n)
    baseline, equal, better = shape(draws[0]), shape(draws[1]), shape(draws[2] + shift)
    mean = shape(_GRID).mean()
    delta = shape(_GRID + shift).mean() - mean
    tests = list(map(paired_test, better, baseline))
    return Rates(
        np.mean([test.significant for test in map(paired_test, equal, baseline)]),
        np.mean([low <= mean <= high for low, high in map(mean_interval, baseline)]),
        np.mean([test.ci_low <= delta <= test.ci_high for test in tests]),
        np.mean([test.significant for test in tests]),
        np.mean(_reference_p_values(better, baseline) < 0.05),
    )


def sweep_false_alarms(shape: Shape, n: int, trials: int, runs: int = 12) -> tuple[float, float]:
    """How often a sweep of equal runs sets any apart from its best, and from an equal baseline."""
    scores = shape(_draws(np.random.default_rng([n, runs]), (runs + 1, trials, n), 0.5))
    experiment = ExperimentResponse(id="", project_id="", name="", dataset_id="", created_at=now())
    blank = build_sheet(experiment, [DatasetItemResponse(id=str(at)) for at in range(n)], [])
    from_best = from_baseline = 0
    for baseline, *rows in scores.swapaxes(0, 1):
        sweep = SweepResult("", [SweepRun({}, _result(blank, row)) for row in rows], "")
        from_best += len(sweep.tied_with_best()) < runs
        from_baseline += any(paired_test(row, baseline, family=runs).significant for row in rows)
    return from_best / trials, from_baseline / trials


def sampling_error(rate: float, trials: int) -> float:
    """Three standard errors, since a run reads the worst of many settings."""
    return 3 * math.sqrt(rate * (1 - rate) / trials)


def _draws(rng: np.random.Generator, size: tuple[int, ...], correlation: float) -> np.ndarray:
    shared, own = rng.standard_normal(size[1:]), rng.standard_normal(size)
    return math.sqrt(correlation) * shared + math.sqrt(1 - correlation) * own


def _reference_p_values(candidate: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    change = candidate - baseline
    if is_binary(baseline):
        ups, downs = (change > 0).sum(axis=1), (change < 0).sum(axis=1)
        return 2 * stats.binom.cdf(np.minimum(ups, downs), ups + downs, 0.5)
    varied = np.ptp(change, axis=1) > 0
    p_values = np.where(change[:, 0] == 0, 1.0, 0.0)
    p_values[varied] = stats.ttest_1samp(change[varied], 0, axis=1).pvalue
    return p_values


def _result(blank, scores: np.ndarray) -> ExperimentResult:
    values = array("d", scores.tobytes())
    column = Column(values, values, bytes(len(values)), float(scores.mean()), [], [])
    sheet = replace(blank, columns={"score": column}, failed=array("d", bytes(8 * len(values))))
    return ExperimentResult.of(sheet, [], dataset_items=[], url="")
