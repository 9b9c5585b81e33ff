"""Telling whether a failure rate has just risen, by a test that may be repeated every hour.

Each of a few windows of the latest outcomes is compared with all that came before it, by Fisher's
exact test. The chance of a false alert is shared out over every test of a month, so its bound holds
at any rate and any traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from scipy.stats import hypergeom

FALSE_ALERTS_A_MONTH = 0.05
_MONTH_SECONDS = 30 * 86_400
_WINDOWS = (25, 50, 100, 200, 400, 800, 1600)
_LONGEST_WINDOW = 3200


@dataclass(frozen=True)
class Rise:
    """The outcomes from `start` on failed at `rate`, and those before at `usual_rate`."""

    start: int
    rate: float
    usual_rate: float


def level_of_a_check(n_watched: int, seconds_apart: float = 3600) -> float:
    """The chance of a false alert that one check of one of `n_watched` rates may have."""
    return FALSE_ALERTS_A_MONTH * min(seconds_apart, 3600) / _MONTH_SECONDS / n_watched


def find_rise(failed: Sequence[bool], level: float, n_new: int = 0) -> Rise | None:
    """The rise at the end of the outcomes, oldest first, if they show one.

    The last `n_new` came since the previous check. However many they are, one window holds them.
    """
    before = np.concatenate([[0], np.cumsum(failed, dtype=np.int64)])
    total, n_failed = len(failed), before[-1]
    windows = np.array([*_WINDOWS, max(_LONGEST_WINDOW, n_new)])
    tested = windows[windows < total]
    recent = n_failed - before[total - tested]
    is_higher = recent * total > n_failed * tested
    if not is_higher.any():
        return None
    chances = hypergeom.sf(recent[is_higher] - 1, total, n_failed, tested[is_higher])
    if chances.min() > level / len(windows):
        return None
    start = _likeliest_start(before)
    return Rise(
        start, float((n_failed - before[start]) / (total - start)), float(before[start] / start)
    )


def _likeliest_start(before: NDArray[np.int64]) -> int:
    """Where a step up in the rate fits best. `before` counts the failures before each place."""
    total = len(before) - 1
    starts = np.arange(1, total)
    early, late = before[starts], before[-1] - before[starts]
    fit = _log_likelihood(early, starts) + _log_likelihood(late, total - starts)
    fit[late * starts <= early * (total - starts)] = -np.inf
    return int(starts[fit.argmax()])


def _log_likelihood(failed: NDArray[np.int64], count: NDArray[np.int64]) -> NDArray[np.float64]:
    rate = failed / count
    return np.asarray(xlogy(failed, rate) + xlogy(count - failed, 1 - rate))
