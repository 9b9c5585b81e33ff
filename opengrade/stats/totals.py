"""The total over a whole dataset, foretold from a few of its items."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

_QUANTILE = 0.99
"""Above the 0.975 of a 95% interval, since a few items mostly miss the dearest ones."""
_LEAST_SPREAD = 0.1
"""As a share of the mean. A few equal amounts don't show that the rest are equal too."""


class Range(NamedTuple):
    """An expected amount, and the bounds that should hold the real one 95 times in 100."""

    expected: float
    low: float
    high: float


def foretell_total(sample: Sequence[float], count: float) -> Range:
    """The sum of `count` new amounts like those of a random sample of two or more.

    It is Student's prediction interval on the scale of logarithms, since amounts can't be below
    0 and have a long upper tail.
    """
    mean, n = statistics.fmean(sample), len(sample)
    if not mean:
        return Range(0.0, 0.0, 0.0)
    spread = max(statistics.stdev(sample) / mean if n > 1 else 0.0, _LEAST_SPREAD)
    quantile = float(special.stdtrit(max(n - 1, 1), _QUANTILE))
    factor = math.exp(quantile * spread * math.sqrt(1 / n + 1 / count))
    return Range(mean * count, mean * count / factor, mean * count * factor)
