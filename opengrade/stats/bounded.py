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
    guesses = _fitted_quantiles(scores, counts, [chance * 1.1, chance])
    if not guesses[1] > _AS_GOOD_AS_ZERO:
        return 0.0
    return _WeightedMean(scores, counts, guesses[1]).quantile(chance, guesses)


def _fitted_quantiles(scores: Floats, counts: Floats, chances: list[float]) -> Floats:
    """Quantiles of a beta distribution with the weighted mean's own mean and variance."""
    total, top = counts.sum(), scores[-1]
    mean = counts @ scores / total / top
    variance = counts @ (scores / top - mean) ** 2 / total / (total + 1)
    size = mean * (1 - mean) / variance - 1
    quantiles: Floats = top * special.betaincinv(mean * size, (1 - mean) * size, chances)
    return quantiles


class _WeightedMean:
    """The distribution of the mean under random weights, for limits around `near`."""

    def __init__(self, scores: Floats, counts: Floats, near: float) -> None:
        self._scores, self._counts = scores, counts
        unit = 1 / math.sqrt(counts @ (scores - near) ** 2)
        matters = self._decay(np.outer(_REACHES * unit, scores - near)) > 1e-11
        reach = _REACHES[min(int(matters.sum()), len(_REACHES) - 1)]
        # Even steps as far as the integrand may wave, and then growing ones through a long tail.
        even = math.sqrt(counts.sum())
        step = _SPACING / even
        nodes = np.arange(step / 2, math.asinh(reach / even), step)
        self._points, self._weights = unit * even * np.sinh(nodes), step / np.tanh(nodes)

    def quantile(self, chance: float, guesses: Floats) -> float:
        """Find it by secants, on scales where the distribution function is nearly a line."""
        target = special.ndtri(chance)
        before, at = special.logit(guesses)
        missed_before = self._normal_score(before) - target
        for _ in range(30):
            missed = self._normal_score(at) - target
            if abs(missed) < 1e-8 or missed == missed_before:
                break
            step = missed * (at - before) / (missed - missed_before)
            before, missed_before, at = at, missed, at - step
        return float(special.expit(at))

    def _normal_score(self, log_odds: float) -> float:
        """The chance of a mean under the limit with these log odds, as a normal deviate."""
        terms = np.outer(self._points, self._scores - special.expit(log_odds))
        waves = np.sin(np.arctan(terms) @ self._counts) * self._decay(terms)
        chance = 0.5 - waves @ self._weights / math.pi
        return float(special.ndtri(min(max(chance, 1e-15), 1 - 1e-15)))

    def _decay(self, terms: Floats) -> Floats:
        return np.exp(-0.5 * (np.log1p(terms * terms) @ self._counts))
