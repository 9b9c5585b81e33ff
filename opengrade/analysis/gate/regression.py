"""Rules against the baseline.

Paired tests are corrected together, by Holm's method, in two families: those on all the items, and
those on a part, so that adding groups never hides a loss in the whole. The tests are two-sided and
only a loss fails, so equal systems fail the first in 2.5% of gates at most, and the second, which
is held to half the level, in 1.25%.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from opengrade.analysis.changes import new_failures, pair_ids
from opengrade.analysis.columns import LACKING, SCORED
from opengrade.analysis.gate.certainty import certainty
from opengrade.analysis.gate.checks import (
    NEVER_ENFORCED,
    Check,
    Waiver,
    at_least,
    bounded,
    figure,
    status_of,
    unavailable,
)
from opengrade.analysis.gate.power import (
    TESTABLE_PAIRS,
    is_at_worst,
    powerless_regression,
    with_threshold,
)
from opengrade.analysis.gate.subject import Scope, Subject
from opengrade.analysis.pairing import Pairing
from opengrade.analysis.verdicts import compare_metric
from opengrade.models.reports import MetricComparison
from opengrade.stats.corrections import holm
from opengrade.stats.intervals import ALPHA
from opengrade.stats.paired import differences

_AT_WORST = "every item has the worst score, and the baseline is too near that for a loss to show"
_IF_A_COUNT = "; if it is a count, of which 1 is fine, give the metric threshold=1"


@dataclass(frozen=True)
class _Change:
    """One metric on some pairs, waiting for its p-value to be corrected."""

    name: str
    pairing: Pairing
    row: MetricComparison
    max_delta: float | None
    if_untestable: Waiver | Literal["limit"] = "limit"
    """Where the test can't fail: a plain limit decides alone, or this sets the check aside."""
    if_at_worst: Waiver = "untestable"
    """What sets the check aside where the worst possible scores would pass it."""

    @property
    def gain(self) -> float:
        """The change, with better as positive."""
        return (self.row.delta or 0.0) * (-1 if self.row.lower_is_better else 1)

    @property
    def could_be_clear(self) -> bool:
        """Whether enough items moved, either way, for a test to reach its level."""
        is_clear = self.row.p_value is not None and self.row.p_value < ALPHA
        return is_clear or self.row.n_worse + self.row.n_better >= TESTABLE_PAIRS

    @cached_property
    def evidence(self) -> bytes:
        """Equal for metrics that moved alike on every item, as hit and recall do on one gold id."""
        moves = differences(*self.pairing.values(self.row.evaluator_name))
        gains = -moves if self.row.lower_is_better else moves
        return (
            self.pairing.ours.tobytes()
            + (np.sign(gains) + 0.0).tobytes()
            + str(self.row.p_value).encode()
        )


def regressions(subject: Subject) -> list[Check]:
    policy, pairing = subject.policy, subject.pairing
    if policy.regression is None and (policy.groups is None or policy.groups.max_delta is None):
        return []
    if isinstance(pairing, str):
        return [unavailable("regression.baseline", pairing, allowed_by="missing_baseline")]
    found = [*_overall(subject, pairing), *_by_group(subject, pairing)]
    changes = [one for one in found if isinstance(one, _Change)]
    corrected = _corrected([one for one in changes if not one.pairing.is_part], weight=1)
    corrected |= _corrected([one for one in changes if one.pairing.is_part], weight=2)
    checks: list[Check] = []
    rows: list[MetricComparison] = []
    at_worst: list[MetricComparison] = []
    for one in found:
        if isinstance(one, Check):
            checks.append(one)
            continue
        check = _judge(one, corrected.get(one.name, one.row.p_value))
        if check.passed and is_at_worst(one.pairing, one.row):
            why = _AT_WORST + (_IF_A_COUNT if one.row.lower_is_better else "")
            check = unavailable(one.name, why, one.max_delta, one.if_at_worst)
            at_worst.append(one.row)
        else:
            rows.append(one.row)
        checks.append(check)
    if changes or all(check.allowed_by in NEVER_ENFORCED for check in checks):
        checks += powerless_regression(subject, rows, at_worst)
    return checks


def _corrected(changes: list[_Change], weight: int) -> dict[str, float]:
    """A metric that repeats another, or hardly moved, is no further chance of a false alarm."""
    moved = [one for one in changes if one.could_be_clear]
    tests = {one.evidence: p for one in moved if (p := one.row.p_value) is not None}
    adjusted = dict(zip(tests, holm(list(tests.values())), strict=True))
    return {
        one.name: min(1.0, weight * adjusted[one.evidence])
        for one in moved
        if one.evidence in adjusted
    }


def _overall(subject: Subject, pairing: Pairing) -> Iterator[Check | _Change]:
    if (rule := subject.policy.regression) is None:
        return
    names, budgets = subject.compared, rule.max_new_failures
    if not isinstance(budgets, dict):
        budgets = {} if budgets is None else dict.fromkeys(names, budgets)
    for name in dict.fromkeys([*names, *budgets]):
        check, row = f"regression.{name}.mean_score", compare_metric(pairing, name)
        if gap := _gap(subject, pairing, row, check):
            yield gap
            continue
        if name in names:
            has_limit = rule.max_delta is not None or name in budgets
            waiver: Waiver = None if rule.metrics else "untestable"
            change = _Change(
                check, pairing, row, rule.max_delta, "limit" if has_limit else waiver, waiver
            )
            yield change
            yield from _without_errors(change, 1, rule.non_inferiority_margin)
            yield from certainty(pairing, row, rule)
        if name in budgets:
            yield with_threshold(subject, name, _new_failures(pairing, name, budgets[name]))


def _without_errors(change: _Change, least: int, margin: float | None = None) -> Iterator[_Change]:
    """A baseline's crash scores 0, and beating that must not pay for a loss on other items.

    Both sides' crashes are left out, or equal systems that crash now and then would differ.
    """
    pairing = change.pairing
    ours, theirs = pairing.failed()
    if not theirs.any():
        return
    rest = pairing.within(pairing.ours[(ours == 0) & (theirs == 0)].tolist())
    row = compare_metric(rest, change.row.evaluator_name)
    limits = [min(0.0, one) for one in (change.max_delta, margin and -margin) if one is not None]
    if row.n_paired >= least:
        yield _Change(f"{change.name}.without_errors", rest, row, max(limits, default=None))


def _gap(subject: Subject, pairing: Pairing, row: MetricComparison, check: str) -> Check | None:
    """Why the metric can't be compared, if it can't."""
    name = row.evaluator_name
    column = pairing.candidate.columns.get(name)
    if column is None:
        remedy = "to drop it, list the others in regression.metrics"
        return unavailable(check, f"this experiment has no scores on it; {remedy}")
    if subject.is_new_default(name):
        why = "it is a default metric that the baseline has no scores on"
        return unavailable(check, why, allowed_by="new_default")
    if column.mean is None:
        return unavailable(check, "this experiment has no scores on it")
    if row.delta is None:
        is_ours = name in pairing.baseline.columns and pairing.lacks_direction(name)
        return unavailable(check, row.reason or "", None, None if is_ours else "missing_baseline")
    ours, theirs = (states[~pairing.gold_changed(name)] for states in pairing.states(name))
    n_scored = int(((ours == SCORED) & (theirs != LACKING)).sum())
    if 2 * row.n_items_paired < n_scored:
        why = f"only {row.n_items_paired:,} of {n_scored:,} items were scored on both sides"
        return unavailable(check, why, allowed_by="low_coverage")
    return None


def _by_group(subject: Subject, pairing: Pairing) -> Iterator[Check | _Change]:
    if (rule := subject.policy.groups) is None:
        return
    overall = subject.policy.regression
    max_delta = overall.max_delta if overall and rule.max_delta is None else rule.max_delta
    parts = [(scope, scope.part_of(pairing)) for scope in subject.groups]
    for name in rule.metrics or subject.compared:
        check = f"groups.regression.{name}.mean_score"
        if gap := _gap(subject, pairing, compare_metric(pairing, name), check):
            yield gap
            continue
        found = [_in_group(*part, name, max_delta, rule.min_items) for part in parts]
        yield from found
        changes = [one for one in found if isinstance(one, _Change)]
        for change in changes:
            yield from _without_errors(change, rule.min_items)
        if not changes:
            yield unavailable(check, "no group has enough items in the baseline to compare")


def _in_group(
    scope: Scope, pairing: Pairing, name: str, max_delta: float | None, min_items: int
) -> Check | _Change:
    check, row = f"{scope.prefix}regression.{name}.mean_score", compare_metric(pairing, name)
    # A group is tested at half the level, which takes one more item.
    needed = max(min_items, TESTABLE_PAIRS + 1) if max_delta is None else min_items
    if row.n_paired < needed:
        why = f"{row.n_paired} of the {needed} {row.unit}s needed were scored on both sides"
        return unavailable(check, why, max_delta, "min_items")
    return _Change(check, pairing, row, max_delta, "min_items" if max_delta is None else "limit")


def _judge(change: _Change, p_value: float | None) -> Check:
    row, limit = change.row, change.max_delta
    is_past = limit is not None and not at_least(change.gain, limit)
    is_clear = p_value is not None and p_value < ALPHA and change.gain < 0
    if change.if_untestable != "limit" and not is_clear and (why := _why_untestable(row)):
        # Items that all got worse, past what the test could ever show, must not slip through.
        is_lost = row.n_worse == row.n_paired >= TESTABLE_PAIRS and not change.pairing.is_part
        return unavailable(change.name, why, None, None if is_lost else change.if_untestable)
    paired = f"{row.n_paired:,} {row.unit}s"
    facts = [f"{figure(row.baseline or 0)} -> {figure(row.candidate or 0)} on {paired}"]
    if is_past:
        hint = " (it is signed: a negative one allows a drop)" * (limit is not None and limit > 0)
        facts.append(f"{figure(change.gain, limit)} is under max_delta {limit:.12g}{hint}")
    if p_value is None:
        facts.append("too few for a test")
    elif is_clear or (change.gain < 0 and not is_past):
        among = ", allowing for the other tests" * (p_value != row.p_value)
        facts.append(f"{'clearly' if is_clear else 'not clearly'} worse (p={p_value:.2g}{among})")
    status = status_of(not (is_past or is_clear))
    return Check(change.name, change.gain + 0.0, limit, status, "; ".join(facts))


def _why_untestable(row: MetricComparison) -> str | None:
    if row.n_paired < TESTABLE_PAIRS:
        return (
            f"a test needs {TESTABLE_PAIRS} {row.unit}s scored on both sides; "
            "with fewer, set max_delta"
        )
    if row.n_worse == row.n_paired:
        return (
            f"all {row.n_paired:,} {row.unit}s got worse, which is too few to show among the tests"
        )
    return None


def _new_failures(pairing: Pairing, name: str, most: int) -> Check:
    ids = pair_ids(pairing, new_failures(pairing, name))
    what = "the count of newly failing items"
    return replace(
        bounded(f"regression.{name}.new_failures", what, len(ids), "max", most), item_ids=ids
    )
