"""Whether a rule could have failed. One that could not has measured nothing, and is no pass."""

from collections.abc import Iterator, Sequence

import numpy as np

from opengrade.analysis.gate.checks import Check, Waiver, unavailable
from opengrade.analysis.gate.subject import Subject
from opengrade.analysis.pairing import Pairing
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats
from opengrade.models.reports import MetricComparison
from opengrade.models.scores import MetricSpec

TESTABLE_PAIRS = 6
"""Five items that all get worse give p = 0.0625, and six give 0.031."""


def is_at_worst(pairing: Pairing, row: MetricComparison) -> bool:
    """Whether the scores run from 0 to 1, and the candidate has the worst one on every pair."""
    if row.lower_is_better and _can_exceed_one(pairing.candidate.spec(row.evaluator_name)):
        return False
    ours, theirs = pairing.per_unit(*pairing.values(row.evaluator_name))
    worst = 1 if row.lower_is_better else 0
    return bool((ours == worst).all() and ((theirs >= 0) & (theirs <= 1)).all())


def _can_exceed_one(spec: MetricSpec) -> bool:
    """Whether a metric of which less is better is a cost, or has a threshold that accepts 1."""
    return spec.aspect == "resource" or (spec.threshold is not None and spec.threshold >= 1)


def powerless_regression(
    subject: Subject, rows: Sequence[MetricComparison], at_worst: Sequence[MetricComparison]
) -> Iterator[Check]:
    """Refuse a `regression` rule under which the answers could have been anything.

    `at_worst` are the comparisons that even the worst scores did not fail, and `rows` the others.
    """
    rule = subject.policy.regression  # Without one, it is `groups.max_delta` that compares.
    has_limit = rule is None or rule.max_delta is not None or rule.max_new_failures is not None
    most = max((row.n_paired for row in rows if _shows_quality(subject, row)), default=0)
    if not most and any(row.is_quality for row in at_worst):
        why = "every metric of quality has its worst score on every item; check the app and gold"
        yield unavailable("regression.metrics", why)
        return
    if has_limit and (most or any(subject.is_named(row.evaluator_name) for row in rows)):
        return
    if not most:
        why = "no metric of quality was compared; add gold to the dataset, a judge or a metric"
        yield unavailable("regression.metrics", why, allowed_by=_if_baseline_lacks_it(subject))
    elif most < TESTABLE_PAIRS:
        why = (
            f"a test can't fail on under {TESTABLE_PAIRS} {subject.sheet.unit}s, and it has {most}"
        )
        yield unavailable("regression.metrics", f"{why}; add items, or set max_delta")


def _shows_quality(subject: Subject, row: MetricComparison) -> bool:
    """A default `tool_call_success` doesn't, since an agent that calls nothing scores 1."""
    name = row.evaluator_name
    is_vacuous = subject.sheet.spec(name).kind == "tool_call_success" and not subject.is_named(name)
    return row.is_quality and not is_vacuous


def _if_baseline_lacks_it(subject: Subject) -> Waiver:
    has_quality = any(subject.sheet.spec(name).is_quality for name in subject.in_use)
    return "missing_baseline" if has_quality else None


def with_threshold(subject: Subject, name: str, check: Check) -> Check:
    """Keep a pass on a pass/fail rule only if a poor score would have failed."""
    if not check.passed or _has_verdicts(subject.sheet, name):
        return check
    why = "it is graded and has no threshold, so nearly any score passes; give it a threshold"
    allowed_by: Waiver = None if subject.is_named(name) else "untestable"
    return unavailable(check.metric, why, check.threshold, allowed_by)


def _has_verdicts(sheet: ScoreSheet, name: str) -> bool:
    """Whether the metric has a threshold, labels its own scores, or scores only 0 and 1."""
    spec, column = sheet.spec(name), sheet.columns[name]
    if spec.threshold is not None or spec.gives_labels or name in sheet.pass_or_fail:
        return True
    return bool(np.allclose(floats(column.values), 1 - floats(column.passes), equal_nan=True))
