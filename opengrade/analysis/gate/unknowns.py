"""What was not measured is unknown, and unknown is no pass.

The rules of a policy judge the numbers that exist. This module, which every gate runs, accounts
for the rest: runs that were not made or gave nothing, items with no score, and lost pairs.
"""

from collections.abc import Iterator

import numpy as np

from opengrade.analysis.columns import ERRORED, LACKING, MISSING, SCORED, SKIPPED
from opengrade.analysis.gate.checks import Check, status_of, unavailable
from opengrade.analysis.gate.policy import Allowance
from opengrade.analysis.gate.subject import Scope, Subject
from opengrade.analysis.pairing import Pairing
from opengrade.analysis.summary import floats

MAX_UNKNOWN_PERCENT = 5
_ALLOWED_BY: dict[str, Allowance] = {
    "gone": "changed_dataset",
    "edited": "changed_dataset",
    "skipped": "low_coverage",
    "errored": "low_coverage",
}


def unknowns(subject: Subject) -> Iterator[Check]:
    """Check that the experiment, and each number that the policy reads, rests on enough."""
    yield from _whole_experiment(subject)
    yield _task_errors(subject)
    yield from _empty_answers(subject)
    yield from _known_cost(subject)
    for name in subject.gated:
        yield _scored(subject, name, Scope())
    for name in subject.relied_on:
        yield from _still_paired(subject, name)
    for name, scope in subject.gated_groups:
        if not (check := _scored(subject, name, scope)).passed:
            yield check


def _too_many(n_unknown: int, total: int, *, always_allowed: int = 1) -> bool:
    """One item is over 5% of any small set, however rare such items are."""
    return n_unknown > always_allowed and 100 * n_unknown > MAX_UNKNOWN_PERCENT * total


def _whole_experiment(subject: Subject) -> Iterator[Check]:
    why = subject.sheet.why_unfinished()
    detail = f"it is not finished ({why})" if why else "it ran to its end"
    yield Check("experiment.finished", None, None, status_of(not why), detail)
    if len(commits := subject.sheet.experiment.commits) > 1:
        detail = f"it ran at {' and '.join(commits)}; run it again without resume"
        yield Check("experiment.commits", len(commits), 1, "failed", detail, [], "mixed_commits")
    if subject.policy.evaluate.require_baseline:
        why = subject.pairing if isinstance(subject.pairing, str) else None
        yield Check("baseline.required", None, None, status_of(not why), why or "there is one")


def _task_errors(subject: Subject) -> Check:
    sheet = subject.sheet
    ids = sheet.ids.take(np.flatnonzero(floats(sheet.failed) > 0).tolist())
    detail = f"the task failed on {len(ids):,} of {len(sheet.ids):,} items"
    allowed_by: Allowance | None = "task_errors" if len(ids) < len(sheet.ids) else None
    return Check("task_errors", len(ids), 0, status_of(not ids), detail, ids, allowed_by)


def _empty_answers(subject: Subject) -> Iterator[Check]:
    """An empty answer fails where an answer metric is gated, or the baseline had an answer."""
    sheet, positions = subject.sheet, subject.sheet.empty
    if positions and not any(sheet.spec(name).aspect == "answer" for name in subject.gated):
        answered = _answered_before(subject.shared) if subject.shared else set()
        positions = [at for at in positions if at in answered]
    if ids := sheet.ids.take(positions):
        detail = f"the answer is empty on {len(ids):,} of {len(sheet.ids):,} items"
        yield Check("empty_answers", len(ids), 0, "failed", detail, ids, "empty_answers")


def _answered_before(pairing: Pairing) -> set[int]:
    """The candidate's positions of the items that the baseline answered, or may have."""
    if not (pairing.candidate.has_outputs or pairing.baseline.has_outputs):
        return set()  # An app that only logs its documents.
    answered = (pairing.failed()[1] < 1) & ~np.isin(pairing.theirs, pairing.baseline.empty)
    return set(pairing.ours[answered].tolist())


def _known_cost(subject: Subject) -> Iterator[Check]:
    sheet = subject.sheet
    if not subject.policy.limits_cost or "cost_usd" not in sheet.usage:
        return
    succeeded = int((floats(sheet.failed) < 1).sum())
    known = int((~np.isnan(floats(sheet.usage["cost_usd"]))).sum())
    if _too_many(succeeded - known, succeeded, always_allowed=0):
        detail = f"the cost is known for {known:,} of {succeeded:,} items"
        yield Check("cost.known", known / succeeded, None, "failed", detail, [], "low_coverage")


def _scored(subject: Subject, name: str, scope: Scope) -> Check:
    """Count runs, since one scored repeat would stand for any number that were not.

    Items that the dataset gives nothing to score against don't count either way.
    """
    sheet, check = subject.sheet, f"{scope.prefix}{name}.coverage"
    counts = scope.run_states(sheet, name, without=subject.rightly_declined(name))
    n_scored, n_skipped = counts[SCORED], counts[SKIPPED]
    n_errors = counts[ERRORED] + counts[MISSING]
    if not (total := n_scored + n_skipped + n_errors):
        return unavailable(check, f"no item has {' or '.join(sheet.columns[name].lacks)}")
    unit = "runs" if sheet.experiment.repeats > 1 else "items"
    facts = [f"scored on {n_scored:,} of {total:,} {unit}"]
    if n_errors:
        facts.append(f"the metric failed or never ran on {n_errors:,}")
    if sheet.spec(name).is_budget:  # The run that was not counted may be the one that overspent.
        is_low = _too_many(n_errors + n_skipped, total, always_allowed=0)
        skips = f"what the app used is unknown on {n_skipped:,}"
    else:
        is_low = _too_many(n_errors, total) or 2 * n_skipped > total or not n_scored
        skips = f"what the app returned left {n_skipped:,} unscored"
    detail = "; ".join([*facts, skips] if n_skipped else facts)
    allowed_by: Allowance | None = "low_coverage" if n_scored else None
    return Check(check, n_scored / total, None, status_of(not is_low), detail, [], allowed_by)


def _still_paired(subject: Subject, name: str) -> Iterator[Check]:
    """Check that nearly every item that the baseline scored still has a score to compare."""
    pairing = subject.shared
    if pairing is None or name not in pairing.baseline.columns:
        return
    total = pairing.baseline.columns[name].states.count(SCORED)
    lost = _lost_pairs(subject, pairing, name, total)
    if not (n_lost := sum(lost.values())):
        return
    causes = ", ".join(f"{n:,} {cause}" for cause, n in lost.items())
    detail = f"{n_lost:,} of the {total:,} items that the baseline scored have no pair: {causes}"
    status = status_of(not _too_many(n_lost, total))
    allowed_by = _allowance(lost, total, subject.policy.allow)
    yield Check(f"{name}.paired", 1 - n_lost / total, None, status, detail, [], allowed_by)


def _lost_pairs(subject: Subject, pairing: Pairing, name: str, total: int) -> dict[str, int]:
    """Count the baseline's scores that have no counterpart, by cause."""
    ours, theirs = pairing.states(name)
    scored, edited = theirs == SCORED, pairing.gold_changed(name)
    if subject.sheet.spec(name).kind == "custom":  # It may read any column.
        edited = edited | (ours == LACKING)
    # The 0 of a crash is no score that the candidate could have lost.
    due = scored & ~edited & (pairing.failed()[1] < 1)
    declined = np.isin(pairing.ours, subject.rightly_declined(name))
    counts = {
        "gone": total - scored.sum(),
        "edited": (scored & edited).sum(),
        "skipped": (due & (ours == SKIPPED) & ~declined).sum(),
        "errored": (due & np.isin(ours, (ERRORED, MISSING))).sum(),
    }
    return {cause: int(n) for cause, n in counts.items() if n}


def _allowance(lost: dict[str, int], total: int, allow: list[Allowance]) -> Allowance:
    """The allowance that waives the loss or, if too much remains, the one that is missing."""
    remaining = {cause: n for cause, n in lost.items() if _ALLOWED_BY[cause] not in allow}
    is_waived = not _too_many(sum(remaining.values()), total)
    causes = (lost.keys() - remaining.keys() if is_waived else None) or remaining.keys()
    return _ALLOWED_BY[max(causes, key=lost.__getitem__)]
