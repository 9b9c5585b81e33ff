"""Whether two systems differ, from their scores on the same items.

The interval leaves out 0 exactly when the p-value is under 5%: both come from one test.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from opengrade.stats.intervals import (
    ALPHA,
    Floats,
    is_constant,
    is_from_0_to_1,
    leaning_interval,
    share_interval,
    standard_error,
    t_quantile,
)

POWER = 0.8
_FEWEST_CHANGES = 7.9
"""Six changes one way are the fewest that reach 5%; expecting 7.9 gives six in 80% of trials."""
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class PairedTest:
    delta: float
    ci_low: float
    ci_high: float
    p_value: float
    detectable: float
    """The smallest true change that this many items would show in 80% of trials."""
    items_needed: int | None
    """How many items would show a true change of `delta` as often. None if `delta` is 0."""

    @property
    def significant(self) -> bool:
        return self.p_value < ALPHA


def differences(candidate: Floats, baseline: Floats) -> Floats:
    """Candidate minus baseline, where a difference that is only rounding is 0."""
    change = candidate - baseline
    change[(change != 0) & (np.abs(change) <= _ROUNDING * np.abs(baseline))] = 0
    return change


def above_quantile(candidate: Floats, baseline: Floats, level: float) -> tuple[Floats, Floats]:
    """1 where a value is past the baseline's quantile. Equal quantiles leave equal shares past."""
    limit = np.quantile(baseline, level, method="inverted_cdf")
    return (candidate > limit).astype(float), (baseline > limit).astype(float)


def paired_test(candidate: Floats, baseline: Floats, family: float = 1) -> PairedTest:
    """A two-sided test on two or more pairs, as one of `family` such tests (Bonferroni).

    It is the paired t-test. Scores with two values, such as pass/fail, get the exact McNemar
    (sign) test, and so does a change that is the same on every item and has no variance.
    """
    change, alpha = differences(candidate, baseline), ALPHA / family
    largest = float(np.abs(change).max())
    if largest == 0:
        test = _sign_test(change, _span(baseline), alpha)
    elif is_constant(change) or _has_two_values(np.concatenate([candidate, baseline])):
        test = _sign_test(change, largest, alpha)
    else:
        test = _allowing_for_zeros(_t_test(change, alpha), candidate, baseline)
    return replace(test, p_value=min(1.0, test.p_value * family))


def _has_two_values(scores: Floats) -> bool:
    return bool(((scores == scores.min()) | (scores == scores.max())).all())


def _span(scores: Floats) -> float:
    """How far an item could have moved, when none did."""
    return 1.0 if is_from_0_to_1(scores) else float(np.ptp(scores)) or abs(float(scores[0]))


def _allowing_for_zeros(test: PairedTest, candidate: Floats, baseline: Floats) -> PairedTest:
    """For scores from 0 to 1, widen the interval to what zeros that the sample missed could do.

    A clear change keeps its limit nearer to 0, so no verdict changes.
    """
    if not (is_from_0_to_1(candidate) and is_from_0_to_1(baseline)):
        return test
    reach = share_interval(0, len(baseline))[1] * float(max(candidate.mean(), baseline.mean()))
    low = test.ci_low if test.ci_low > 0 else min(test.ci_low, test.delta - reach)
    high = test.ci_high if test.ci_high < 0 else max(test.ci_high, test.delta + reach)
    return replace(test, ci_low=max(low, -1.0), ci_high=min(high, 1.0))


def _t_test(change: Floats, alpha: float) -> PairedTest:
    n, delta, error = len(change), _mean(change), standard_error(change)
    p_value = 2 * float(special.stdtr(n - 1, -abs(delta) / error))
    t = t_quantile(n, alpha)
    low, high = leaning_interval(change, alpha)
    if p_value < alpha:  # the limit nearer to 0 stays the test's own
        low, high = (delta - t * error, high) if delta > 0 else (low, delta + t * error)
    detectable = (t + float(special.stdtrit(n - 1, POWER))) * error
    needed = n * (_z_sum(alpha) * error / delta) ** 2 + 2 if delta else None
    return PairedTest(delta, low, high, p_value, detectable, _whole(needed))


def _sign_test(change: Floats, size: float, alpha: float) -> PairedTest:
    n, ups, downs = len(change), int((change > 0).sum()), int((change < 0).sum())
    changed, net = (ups + downs) / n, abs(ups - downs) / n
    p_value = 1.0 if ups == downs else 2 * float(special.bdtr(min(ups, downs), ups + downs, 0.5))
    spread = _z_sum(alpha) * math.sqrt(changed)
    detectable = min(1.0, max(spread / math.sqrt(n) + 1 / n, _FEWEST_CHANGES / n))
    # The n at which spread / sqrt(n) + 1 / n, the same bound, falls to the change seen.
    needed = ((spread + math.sqrt(spread**2 + 4 * net)) / (2 * net)) ** 2 if net else None
    return PairedTest(
        delta=size * (ups - downs) / n,
        ci_low=size * _lowest_net_share(ups, downs, n, alpha),
        ci_high=-size * _lowest_net_share(downs, ups, n, alpha),
        p_value=p_value,
        detectable=size * detectable,
        items_needed=_whole(needed),
    )


def _lowest_net_share(ups: int, downs: int, n: int, alpha: float) -> float:
    """The lower limit of (ups - downs) / n, which is above 0 exactly when the sign test says so.

    That share is a product: how many items change, times how far the changes lean upward. Each
    factor has an exact interval, and the distances to their limits add in quadrature.
    """
    changes = ups + downs
    changed, lean = changes / n, (ups - downs) / (changes or 1)
    lowest_lean = 2 * share_interval(ups, changes, alpha)[0] - 1
    fewest, most = share_interval(changes, n, alpha)
    limit = fewest if lowest_lean > 0 else most
    distance = math.hypot(changed * (lean - lowest_lean), lowest_lean * (limit - changed))
    return max(-1.0, changed * lean - distance)


def _mean(change: Floats) -> float:
    mean = float(change.mean())
    return 0.0 if abs(mean) <= _ROUNDING * float(np.abs(change).mean()) else mean


def _z_sum(alpha: float) -> float:
    return float(special.ndtri(1 - alpha / 2) + special.ndtri(POWER))


def _whole(items: float | None) -> int | None:
    return None if items is None else math.ceil(min(items, 1e15))
