"""How large a loss a set of paired scores from 0 to 1 leaves possible.

Items that all moved a little don't rule out rare ones that fall from 1 to 0. The bound of
`bounded.py` allows for them, once the gains are scaled to lie from 0 to 1.
"""

from bisect import bisect_left

from opengrade.stats.bounded import Floats, lowest_mean, tally
from opengrade.stats.intervals import ALPHA

_MOST_ITEMS = 10_000_000


def lowest_gain(gains: Floats, family: float = 1) -> float:
    """The lower limit of a 95% interval, one of `family`, for the mean of gains from -1 to 1."""
    return _bound(tally((gains + 1) / 2), family)


def items_for_margin(gains: Floats, margin: float) -> int | None:
    """How many items with gains like these rule out a loss past `margin`. None if none would."""
    shares, sizes = tally((gains + 1) / 2) / len(gains), range(len(gains) + 1, _MOST_ITEMS)
    at = bisect_left(sizes, True, key=lambda n: _bound(shares * n) >= -margin)
    return sizes[at] if at < len(sizes) else None


def _bound(counts: Floats, family: float = 1) -> float:
    return 2 * lowest_mean(counts, ALPHA / 2 / family) - 1
