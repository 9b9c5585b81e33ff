"""Applying a whole policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from opengrade.analysis.gate.checks import NEVER_ENFORCED, Check, unavailable
from opengrade.analysis.gate.critical import critical_items
from opengrade.analysis.gate.fit import check_fit, check_scalars
from opengrade.analysis.gate.limits import mean_limits, scalar_limits, usage_limits
from opengrade.analysis.gate.policy import PerGroup, Policy
from opengrade.analysis.gate.regression import regressions
from opengrade.analysis.gate.subject import Scope, Subject
from opengrade.analysis.gate.unknowns import unknowns
from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.items import DatasetItemResponse


@dataclass(frozen=True)
class Outcome:
    """The checks of one gate."""

    subject: Subject
    checks: list[Check] = field(default_factory=list)
    waived: list[Check] = field(default_factory=list)
    """What would have failed but for `allow`, and the parts of a rule that can't be tested."""


def apply_policy(
    policy: Policy,
    sheet: ScoreSheet,
    items: Sequence[DatasetItemResponse],
    baseline: ScoreSheet | None = None,
) -> Outcome:
    """`items` are in the sheet's order. Raises PolicyError if the policy doesn't fit."""
    subject = Subject(policy, sheet, items, baseline)
    _check_names(subject)
    outcome, allowed = Outcome(subject), {*NEVER_ENFORCED, *policy.allow}
    if policy.evaluate.require_baseline:
        allowed.discard("missing_baseline")
    for check in [*_rules(subject), *unknowns(subject)]:
        is_waived = not check.passed and check.allowed_by in allowed
        (outcome.waived if is_waived else outcome.checks).append(check)
    return outcome


def _check_names(subject: Subject) -> None:
    policy, sheet = subject.policy, subject.sheet
    check_fit(policy, [sheet.spec(name) for name in sheet.columns], subject.items)
    # An app that crashed may not have reached its log_metrics, which is no fault of the policy.
    if sheet.experiment.status == "completed" and not sheet.errors:
        sheets = filter(None, [sheet, subject.baseline])
        logged = [key for one in sheets for key in one.experiment.experiment_metrics]
        check_scalars(policy.experiment_metrics, logged)


def _rules(subject: Subject) -> Iterator[Check]:
    policy, sheet = subject.policy, subject.sheet
    for name, bounds in policy.bounds.items():
        yield from mean_limits(sheet, name, bounds, Scope())
    yield from usage_limits(subject)
    yield from scalar_limits(subject)
    yield from regressions(subject)
    yield from critical_items(subject)
    if policy.groups:
        yield from _group_limits(subject, policy.groups)


def _group_limits(subject: Subject, rule: PerGroup) -> Iterator[Check]:
    sheet = subject.sheet
    for name, bounds in subject.policy.bounds.items():
        if rule.metrics and name not in rule.metrics:
            continue
        sizes = [(scope, scope.n_gradable(sheet, name)) for scope in subject.groups]
        for scope, size in sizes:
            if size >= rule.min_items:
                yield from mean_limits(sheet, name, bounds, scope)
            else:
                why = f"it applies to {size} of the {rule.min_items} items needed"
                yield unavailable(f"{scope.prefix}{name}", why, allowed_by="min_items")
        if all(size < rule.min_items for _, size in sizes):
            yield unavailable(f"groups.{name}", f"no group has {rule.min_items} items to score")
