"""How large a loss a set of paired scores from 0 to 1 leaves possible.

Items that all moved a little don't rule out rare ones that fall from 1 to 0. Gaffke's bound allows
for them: it adds one such item, and takes a low quantile of the mean under uniformly random
weights. That quantile is read from a gamma distribution with the same three moments.
"""

import math
from bisect import bisect_left

from scipy import special

from opengrade.stats.intervals import ALPHA, Floats

_WORST_GAIN = -1.0
_MOST_ITEMS = 10_000_000
_Moments = tuple[float, float, float]
"""The means of the gains, of their squares and of their cubes."""


def lowest_gain(gains: Floats) -> float:
    """The lower limit of a 95% interval for the mean of gains that lie from -1 to 1."""
    return _bound(_moments(gains), len(gains))


def items_for_margin(gains: Floats, margin: float) -> int | None:
    """How many items with gains like these rule out a loss past `margin`. None if none would."""
    moments, sizes = _moments(gains), range(len(gains) + 1, _MOST_ITEMS)
    at = bisect_left(sizes, True, key=lambda n: _bound(moments, n) >= -margin)
    return sizes[at] if at < len(sizes) else None


def _moments(gains: Floats) -> _Moments:
    return float(gains.mean()), float((gains**2).mean()), float((gains**3).mean())


def _bound(moments: _Moments, n: int) -> float:
    mean, square, cube = (
        (n * moment + _WORST_GAIN**power) / (n + 1) for power, moment in enumerate(moments, 1)
    )
    variance = (square - mean**2) / (n + 2)
    if variance <= 0:
        return mean
    third = 2 * (cube - 3 * mean * square + 2 * mean**3) / ((n + 2) * (n + 3))
    spread = math.sqrt(variance)
    return max(_WORST_GAIN, mean + spread * _low_quantile(third / spread**3))


def _low_quantile(skew: float) -> float:
    """The 2.5% point of a gamma distribution with mean 0, variance 1 and this skew."""
    if abs(skew) < 1e-3:
        return float(special.ndtri(ALPHA / 2))
    shape, level = 4 / skew**2, ALPHA / 2 if skew > 0 else 1 - ALPHA / 2
    return (float(special.gammaincinv(shape, level)) - shape) * skew / 2
