"""Items that must pass, whatever the means say."""

from collections.abc import Iterator

from opengrade.analysis.columns import LACKING, SKIPPED
from opengrade.analysis.gate.checks import Check, status_of, unavailable
from opengrade.analysis.gate.fit import flagged, why_none_flagged
from opengrade.analysis.gate.policy import Critical
from opengrade.analysis.gate.power import with_threshold
from opengrade.analysis.gate.subject import Subject


def critical_items(subject: Subject) -> Iterator[Check]:
    if (rule := subject.policy.critical) is None:
        return
    sheet, positions = subject.sheet, flagged(subject.items, rule.by)
    if not positions:
        yield unavailable("critical.items", why_none_flagged(subject.items, rule.by))
        return
    unchecked = set(positions)
    for name in rule.metrics or subject.in_use:
        graded = [at for at in positions if _applies(subject, name, at)]
        if graded:
            check = with_threshold(subject, name, _failures(subject, name, graded, rule))
            yield check
            if _vouches(subject, name, check):
                unchecked.difference_update(graded)
        elif rule.metrics:
            yield unavailable(f"critical.{name}.failures", "it applies to no critical item")
    if ids := [sheet.ids[at] for at in sorted(unchecked)]:
        detail = f"no metric can fail {len(ids):,} of {len(positions):,} critical items"
        yield Check("critical.items", None, None, "unavailable", detail, ids, "low_coverage")


def _vouches(subject: Subject, name: str, check: Check) -> bool:
    """Whether the check tells if its items were answered well, as a default budget doesn't."""
    is_relevant = subject.sheet.spec(name).is_quality or subject.is_named(name)
    return is_relevant and check.allowed_by != "untestable"


def _applies(subject: Subject, name: str, at: int) -> bool:
    return not _is_excused(subject, at, subject.sheet.columns[name].states[at])


def _is_excused(subject: Subject, at: int, state: int) -> bool:
    """An answer that leaves a metric nothing to score is no pass, unless declining was right."""
    return state == LACKING or (state == SKIPPED and subject.may_decline(at))


def _failures(subject: Subject, name: str, positions: list[int], rule: Critical) -> Check:
    sheet, column, most = subject.sheet, subject.sheet.columns[name], rule.max_failures
    unscored = {at for at, state in column.gaps if not _is_excused(subject, at, state)}
    unscored.update(sheet.empty if sheet.spec(name).aspect == "answer" else ())
    ids = [
        sheet.ids[at]
        for at in positions
        if column.passes[at] != 1 or sheet.failed[at] != 0 or at in unscored
    ]
    detail = f"{len(ids):,} of {len(positions):,} critical items did not pass; {most} may"
    status = status_of(len(ids) <= most)
    return Check(f"critical.{name}.failures", len(ids), most, status, detail, ids)
