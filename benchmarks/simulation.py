"""Seeded trials of the statistics on scores whose true means are known.

An item's score is a function of a normal draw. Two systems' draws are correlated, as scores on the
same questions are, and a better system's are shifted up.
"""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special, stats

from opengrade.analysis.columns import Column
from opengrade.analysis.contest import Contest
from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.experiments.rounds import look_after
from opengrade.models import DatasetItemResponse, ExperimentResponse
from opengrade.models.base import now
from opengrade.models.scores import MetricSpec
from opengrade.results.experiment import ExperimentResult
from opengrade.results.sweep import SweepResult
from opengrade.results.sweep_runs import SweepRun
from opengrade.stats.intervals import is_binary, mean_interval
from opengrade.stats.paired import paired_test

Shape = Callable[[np.ndarray], np.ndarray]
_GRID = special.ndtri((np.arange(400_000) + 0.5) / 400_000)


def pass_fail(rate: float) -> Shape:
    return lambda z: (z > special.ndtri(1 - rate)).astype(float)


def bell(z: np.ndarray) -> np.ndarray:
    return np.clip(0.6 + 0.15 * z, 0, 1)


def rare_zeros(rate: float) -> Shape:
    """Scores bunched near 0.85, but for a share of zeros that small samples often miss."""
    return lambda z: np.where(z < special.ndtri(rate), 0.0, np.clip(0.85 + 0.02 * z, 0, 1))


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
    "rare zeros": [rare_zeros(rate) for rate in (0.01, 0.05, 0.15)],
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
    """How often a sweep of equal runs leaves its first out of the tie with the best.

    And how often it sets any apart from an equal baseline. Equal runs are the hardest case.
    """
    scores = shape(_draws(np.random.default_rng([n, runs]), (runs + 1, trials, n), 0.5))
    left_out = from_baseline = 0
    for baseline, *rows in scores.swapaxes(0, 1):
        results = [ExperimentResult.of(_sheet(row), [], dataset_items=[], url="") for row in rows]
        sweep = SweepResult("", [SweepRun({}, result) for result in results], "")
        left_out += not any(run is sweep.runs[0] for run in sweep.tied_with_best())
        from_baseline += any(paired_test(row, baseline, family=runs).significant for row in rows)
    return left_out / trials, from_baseline / trials


def stop_early(scores: np.ndarray) -> np.ndarray:
    """How many items `early_stop=True` would run of each row of scores."""
    runs, n = scores.shape
    counts, looks, contest = np.full(runs, n), look_after(n), Contest("score", False, runs)
    for size in looks:
        running = np.flatnonzero(counts == n)
        sheets = [_sheet(scores[row, :size]) for row in running]
        counts[running[contest.hopeless(sheets, len(looks))]] = size
    return counts


def best_stopped(shape: Shape, runs: int, lead: float, trials: int, n: int = 500) -> float:
    """How often `early_stop=True` stops a run whose draws lead all the others' by `lead`."""
    draws = _draws(np.random.default_rng([n, runs]), (runs, trials, n), 0.5)
    draws[0] += lead
    return np.mean([stop_early(scores)[0] < n for scores in shape(draws).swapaxes(0, 1)])


def false_winners(shape: Shape, runs: int, n: int, trials: int, early_stop: bool = False) -> float:
    """How often a sweep of equal runs has a clear winner: one that nothing is tied with."""
    draws = _draws(np.random.default_rng([n, runs]), (runs, trials, n), 0.5)
    winners = 0
    for scores in shape(draws).swapaxes(0, 1):
        counts = stop_early(scores) if early_stop else np.full(runs, n)
        sheets = [_sheet(row) for row in scores[counts == n]]
        best, contest = max(sheets, key=_mean_score), Contest("score", False, runs)
        winners += not any(contest.is_tied(sheet, best) for sheet in sheets if sheet is not best)
    return winners / trials


def _mean_score(sheet: ScoreSheet) -> float:
    return sheet.columns["score"].mean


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


@cache
def _blank_sheet(n: int) -> ScoreSheet:
    experiment = ExperimentResponse(id="", project_id="", name="", dataset_id="", created_at=now())
    experiment.metrics = [MetricSpec(name="score", kind="custom")]
    return build_sheet(experiment, [DatasetItemResponse(id=str(at)) for at in range(n)], [])


def _sheet(scores: np.ndarray) -> ScoreSheet:
    values, n = array("d", scores.tobytes()), len(scores)
    column = Column(values, values, bytes(n), float(scores.mean()), [], [])
    return replace(_blank_sheet(n), columns={"score": column}, failed=array("d", bytes(8 * n)))
