"""Rules that take evidence to pass, so that more of them can only make the gate stricter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opengrade.analysis.gate.checks import Check, bounded, unavailable
from opengrade.analysis.gate.policy import Regression
from opengrade.analysis.pairing import Pairing
from opengrade.analysis.verdicts import MIN_PAIRS
from opengrade.models.reports import MetricComparison
from opengrade.stats.intervals import Floats
from opengrade.stats.margins import items_for_margin, lowest_gain

_UNTESTED = f"an interval needs {MIN_PAIRS} items scored on both sides"


def certainty(pairing: Pairing, row: MetricComparison, rule: Regression) -> Iterator[Check]:
    """Check one metric against `non_inferiority_margin` and `max_detectable_delta`."""
    if rule.non_inferiority_margin is not None:
        yield _non_inferiority(pairing, row, rule.non_inferiority_margin)
    if (most := rule.max_detectable_delta) is not None:
        name, smallest = (
            f"regression.{row.evaluator_name}.detectable_delta",
            row.min_detectable_delta,
        )
        if smallest is None:
            yield unavailable(name, _UNTESTED, most)
        else:
            yield bounded(name, "the smallest change that would show", smallest, "max", most)


def _non_inferiority(pairing: Pairing, row: MetricComparison, margin: float) -> Check:
    name = f"regression.{row.evaluator_name}.non_inferiority"
    if row.ci_low is None or row.ci_high is None:
        return unavailable(name, _UNTESTED, -margin)
    worst = -row.ci_high if row.lower_is_better else row.ci_low
    if (gains := _unit_gains(pairing, row)) is not None:
        worst = min(worst, lowest_gain(gains))
    check = bounded(name, "the worst likely change", worst, "min", 0.0 - margin)
    if check.passed or gains is None:
        return check
    needed = items_for_margin(gains, margin)
    advice = f"it takes about {needed:,} {row.unit}s" if needed else "no number of items would do"
    return replace(check, detail=f"{check.detail}; with changes like these, {advice}")


def _unit_gains(pairing: Pairing, row: MetricComparison) -> Floats | None:
    """Each pair's change with better as positive, if the scores run from 0 to 1."""
    ours, theirs = pairing.per_unit(*pairing.values(row.evaluator_name))
    scores = np.concatenate([ours, theirs])
    if scores.min() < 0 or scores.max() > 1:
        return None
    return theirs - ours if row.lower_is_better else ours - theirs
