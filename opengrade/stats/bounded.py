"""How low the mean of scores from 0 to 1 may be, whatever their shape: Gaffke's bound (2005).

Scores that keep together don't rule out rare ones of 0. So the bound adds one 0 to the sample, and
takes a low quantile of the mean under uniformly random weights. For pass/fail scores that is
Clopper and Pearson's limit. The quantile is computed by Imhof's integral (1961), since a curve
fitted to its moments can fall when a score rises.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
_STEPS = 128
_GRID = np.linspace(0, 1, _STEPS + 1)
_SPACING = 0.2
_REACHES = 1.5 ** np.arange(2, 50)
"""How far the integral may have to go, in units of the scores' spread."""
_AS_GOOD_AS_ZERO = 1e-7


def tally(scores: Floats) -> Floats:
    """Count the scores at each point of a fixed grid, so that later work doesn't grow with them.

    A score between two points is shared by them. That keeps the mean, and only widens a bound.
    """
    position = scores * _STEPS
    below = np.minimum(position.astype(np.intp), _STEPS - 1)
    rest = position - below
    counts = np.bincount(below, 1 - rest, _STEPS + 1) + np.bincount(below + 1, rest, _STEPS + 1)
    return counts.astype(np.float64)


def lowest_mean(counts: Floats, chance: float) -> float:
    """The limit that the true mean is under with at most this chance, from a `tally`."""
    counts = counts + (_GRID == 0)
    scores, counts = _GRID[counts > 0], counts[counts > 0]
    if len(scores) == 1:
        return 0.0
    if len(scores) == 2:
        return float(scores[1] * special.betaincinv(counts[1], counts[0], chance))
    return _WeightedMean(scores, counts).quantile(chance)


def fitted_lowest_mean(n: int, mean: float, mean_square: float, chance: float) -> float:
    """Nearly `lowest_mean`, where only sums of the scores are known. Equal to it for pass/fail."""
    mean, mean_square = mean * n / (n + 1), mean_square * n / (n + 1)
    variance = (mean_square - mean * mean) / (n + 2)
    return _fitted_quantile(mean, variance, chance) if min(mean, variance) > 1e-15 else 0.0


def _fitted_quantile(mean: float, variance: float, chance: float) -> float:
    """That of the beta distribution with this mean and variance."""
    size = mean * (1 - mean) / variance - 1
    return float(special.betaincinv(mean * size, (1 - mean) * size, chance))


class _WeightedMean:
    """The distribution of the mean of scores under uniformly random weights."""

    def __init__(self, scores: Floats, counts: Floats) -> None:
        self._scores, self._counts = scores, counts
        total = counts.sum()
        self._mean = counts @ scores / total
        self._variance = counts @ (scores - self._mean) ** 2 / total / (total + 1)

    def quantile(self, chance: float) -> float:
        """Find it by secants on scales where the distribution is nearly a line, or by halving."""
        # No log-concave distribution has a quantile further out than this.
        floor = self._mean - math.sqrt(self._variance) * (1 - math.log(chance))
        low, high = special.logit([max(floor, _AS_GOOD_AS_ZERO), self._mean])
        if not low < high:
            return 0.0
        target = special.ndtri(chance)
        before, missed_before = high, -target
        at = max(low, special.logit(_fitted_quantile(self._mean, self._variance, chance)))
        for _ in range(60):
            missed = special.ndtri(self._chance_under(special.expit(at))) - target
            low, high = (at, high) if missed < 0 else (low, at)
            if abs(missed) < 1e-8 or high - low < 1e-10:
                break
            step = missed * (at - before) / (missed - missed_before or math.inf)
            before, missed_before = at, missed
            at = at - step if low < at - step < high else (low + high) / 2
        limit = float(special.expit(at))
        return limit if limit > 2 * _AS_GOOD_AS_ZERO else 0.0

    def _chance_under(self, limit: float) -> float:
        points, weights = self._nodes(self._scores - limit)
        terms = np.outer(points, self._scores - limit)
        waves = np.sin(np.arctan(terms) @ self._counts) * self._decay(terms)
        return min(max(0.5 - float(waves @ weights) / math.pi, 1e-15), 1 - 1e-15)

    def _nodes(self, distances: Floats) -> tuple[Floats, Floats]:
        """Where the integrand is sampled, and with what weights."""
        unit = 1 / math.sqrt(self._counts @ distances**2)
        matters = self._decay(np.outer(_REACHES * unit, distances)) > 1e-11
        reach = _REACHES[min(int(matters.sum()), len(_REACHES) - 1)]
        # Even steps as far as the integrand may wave, and then growing ones through a long tail.
        even = math.sqrt(self._counts.sum())
        step = _SPACING / even
        nodes = np.arange(step / 2, math.asinh(reach / even), step)
        return unit * even * np.sinh(nodes), step / np.tanh(nodes)

    def _decay(self, terms: Floats) -> Floats:
        return np.exp(-0.5 * (np.log1p(terms * terms) @ self._counts))
