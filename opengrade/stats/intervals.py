"""Confidence intervals for the mean of one sample of scores."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from opengrade.stats.bounded import fitted_lowest_mean, lowest_mean, tally

ALPHA = 0.05
Floats = NDArray[np.float64]
Interval = tuple[float, float]


def mean_interval(scores: Floats, *, bounded: bool = True) -> Interval | None:
    """A 95% interval for the mean, or None when there is too little to give one.

    Scores from 0 to 1 get Gaffke's, which for pass/fail is Clopper and Pearson's. Others get
    Student's, widened on the side of the long tail. So do all with `bounded=False`, which says
    that the metric has a wider range than these scores show.
    """
    if len(scores) == 0:
        return None
    if bounded and is_from_0_to_1(scores):
        counts = tally(scores)
        return lowest_mean(counts, ALPHA / 2), 1 - lowest_mean(counts[::-1], ALPHA / 2)
    return leaning_interval(scores, ALPHA) if len(scores) > 1 else None


def interval_from_sums(
    n: int, mean: float, mean_square: float, *, bounded: bool = False
) -> Interval | None:
    """A 95% interval for a mean, where a database has summed the values up.

    Scores that are `bounded` by 0 and 1 get nearly that of `mean_interval`. Others get Student's.
    """
    if bounded:
        mirrored = 1 - mean, 1 - 2 * mean + mean_square
        low = fitted_lowest_mean(n, mean, mean_square, ALPHA / 2)
        return low, 1 - fitted_lowest_mean(n, *mirrored, ALPHA / 2)
    if n < 2:
        return None
    reach = t_quantile(n, ALPHA) * math.sqrt(max(mean_square - mean * mean, 0) / (n - 1))
    return mean - reach, mean + reach


def share_interval(count: float, total: float, alpha: float = ALPHA) -> Interval:
    """Clopper and Pearson's exact interval for a proportion."""
    rest = total - count
    low = special.betaincinv(count, rest + 1, alpha / 2) if count > 0 else 0.0
    high = special.betaincinv(count + 1, rest, 1 - alpha / 2) if rest > 0 else 1.0
    return float(low), float(high)


def leaning_interval(values: Floats, alpha: float) -> Interval:
    """Student's interval, with the limit on the side of the long tail moved out as Hall's is."""
    mean, error = float(values.mean()), standard_error(values)
    if is_constant(values):
        return mean, mean
    n, t = len(values), t_quantile(len(values), alpha)
    standard = (values - mean) / (error * math.sqrt(n))
    lean = float((standard * standard * standard).mean()) / (3 * math.sqrt(n))
    if abs(lean) < 1e-9:
        return mean - t * error, mean + t * error
    far = max(t, (1 - math.cbrt(1 - 3 * abs(lean) * (t + abs(lean) / 2))) / abs(lean))
    return mean - (far if lean < 0 else t) * error, mean + (far if lean > 0 else t) * error


def t_quantile(n: int, alpha: float) -> float:
    return float(special.stdtrit(n - 1, 1 - alpha / 2))


def standard_error(values: Floats) -> float:
    # Scaled first, since the squares of very large or small scores leave the range of a float.
    scale = float(np.abs(values).max()) or 1.0
    return scale * float((values / scale).std(ddof=1)) / math.sqrt(len(values))


def is_binary(scores: Floats) -> bool:
    return bool(((scores == 0) | (scores == 1)).all())


def is_constant(values: Floats) -> bool:
    return bool(np.ptp(values) <= 1e-9 * np.abs(values).max())


def is_from_0_to_1(scores: Floats) -> bool:
    """Whether no score is outside that range. NaN is no score."""
    return not ((scores < 0) | (scores > 1)).any()
