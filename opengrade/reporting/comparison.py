"""The report of a comparison, whose parts an experiment's summary shows too."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

from pydantic import PrivateAttr

from opengrade.analysis.columns import LACKING
from opengrade.analysis.comparison import compare_sheets
from opengrade.analysis.groups import Groups
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats
from opengrade.models.items import DatasetItemResponse
from opengrade.models.reports import (
    Difference,
    ExperimentCompareResponse,
    ItemChange,
    MetricComparison,
)
from opengrade.reporting import wording
from opengrade.reporting.blocks import Cell, Line, Report, Section, Table
from opengrade.reporting.names import fit_apart, whole
from opengrade.reporting.notebook import to_html
from opengrade.reporting.terminal import to_text
from opengrade.reporting.wording import brief, brief_name, count, listed, number

WHOLE_NAME = 300
"""The columns for a name in a sentence, which wraps. Long names often differ only at the end."""
SHOWN_ITEMS = 5
_SHOWN_CHANGES = 6
_HOPELESS = 1_000_000
Labeller = Callable[[str], Sequence[Cell | str]]
"""The cells that stand for an item, given its id."""


class Comparison(ExperimentCompareResponse):
    """A comparison that prints as a report, and renders as one in a notebook."""

    _report: Report = PrivateAttr(default=())

    @classmethod
    def of(
        cls,
        ours: ScoreSheet,
        theirs: ScoreSheet,
        groups: Groups | None = None,
        family: int = 1,
        *,
        find_items: Callable[[list[str]], Sequence[DatasetItemResponse]] = lambda ids: (),
    ) -> Self:
        """`compare_sheets`. `find_items` gets a few ids, so that their questions can be shown."""
        found = compare_sheets(ours, theirs, groups, family)
        items = find_items(found.worse_ids[:SHOWN_ITEMS]) if found.worse_ids else ()
        comparison = cls.model_construct(**dict(found))
        comparison._report = comparison_report(found, ours, theirs, items)
        return comparison

    def summary(self) -> str:
        return to_text(self._report)

    __str__ = __repr__ = summary

    def _repr_html_(self) -> str:
        return to_html(self._report)


def comparison_report(
    comparison: ExperimentCompareResponse,
    candidate: ScoreSheet,
    baseline: ScoreSheet,
    items: Sequence[DatasetItemResponse] = (),
) -> Report:
    names = [sheet.experiment.name for sheet in (candidate, baseline)]
    labels = fit_apart(names, 40)
    title = Line(" against the baseline ".join(labels[name] for name in names), "strong")
    rows = [
        [
            wording.metric_label(candidate.spec(row.evaluator_name)),
            number(row.baseline),
            number(row.candidate),
            f"{row.n_paired:,}",
            *change_cells(row),
        ]
        for row in mean_rows(comparison.metrics)
        if (row.candidate, row.baseline) != (None, None)
    ]
    header = ["metric", "baseline", "candidate", "paired", "change", "95% interval", "verdict"]
    return [
        Section(None, [title, *unfinished(candidate, "candidate"), headline(comparison)]),
        Section(None, [Table(rows, "~>>>>>=", header)] if rows else []),
        Section(None, [*caveats(comparison, baseline), *_experiment_metrics(comparison)]),
        what_changed(comparison),
        Section("Groups", group_verdicts(comparison)),
        worse_items(comparison, lambda item_id: wording.item_cells(item_id, items)),
    ]


def mean_rows(rows: Sequence[MetricComparison]) -> list[MetricComparison]:
    return [row for row in rows if row.metric == "mean_score"]


def change_cells(row: MetricComparison) -> list[Cell | str]:
    interval = wording.interval(row.ci_low, row.ci_high, signed=True)
    return [number(row.delta, signed=True), interval, wording.verdict(row)]


def headline(comparison: ExperimentCompareResponse) -> Line:
    """The verdict in one line. Only a metric of quality can say that all is well."""
    better = _names([row for row in comparison.improved if row.is_quality])
    worse = _names(comparison.regressions)
    if better and worse:
        return Line(f"Mixed: better on {better}, worse on {worse}.", "warning")
    if worse:
        return Line(f"Worse than the baseline on {worse}.", "bad")
    if better:
        return Line(f"Better than the baseline on {better}.", "good")
    if any(row.is_quality for row in mean_rows(comparison.unchanged)):
        return Line("No clear change from the baseline.")
    if any(row.p_value is not None for row in comparison.metrics if not row.is_quality):
        return Line("No verdict: no metric of quality was compared with the baseline.", "warning")
    return Line("Nothing could be compared with the baseline.", "warning")


def unfinished(sheet: ScoreSheet, role: str) -> list[Line]:
    experiment = sheet.experiment
    if not (why := sheet.why_unfinished()):
        return []
    done = f"{sheet.n_runs:,} of {count(len(sheet.ids) * experiment.repeats, 'run')}"
    text = f"The {role} is not finished ({why}): its figures rest on {done}."
    return [Line(text, "warning")]


def caveats(comparison: ExperimentCompareResponse, baseline: ScoreSheet) -> Iterator[Line]:
    """How far the verdicts can be trusted, and why a metric has none."""
    rows = mean_rows(comparison.metrics)
    yield from unfinished(baseline, "baseline")
    yield from _baseline_errors(baseline)
    yield from _unpaired(comparison)
    yield from _partly_paired(comparison, baseline)
    yield from _pass_rates(comparison)
    if comparison.family > 1:
        yield Line(f"The changes allow for the sweep's {comparison.family} configurations.")
    unclear = [row for row in rows if row.status == "unchanged" and row.is_quality]
    yield from map(_sensitivity, [row for row in unclear if row.items_needed][:3] or unclear[:1])
    reasons: dict[str, list[str]] = {}
    for row in rows:
        if row.reason and (row.candidate, row.baseline) != (None, None):
            reasons.setdefault(row.reason, []).append(row.evaluator_name)
    for reason, names in reasons.items():
        each = "for each, " if names[1:] and reason.startswith("it") else ""
        yield Line(f"No verdict on {listed(names)}: {each}{reason}.", "warning")


def differences(comparison: ExperimentCompareResponse) -> list[Difference]:
    """The params and the facts about the code that differ, each said once."""
    code = {change.key: change for change in comparison.code}
    if "commit" in code and _is_short_commit(code.get("version"), code["commit"]):
        del code["version"]
    code.pop("dirty", None)
    return [*comparison.params, *code.values()]


def what_changed(comparison: ExperimentCompareResponse) -> Section:
    changes = differences(comparison)
    lines = [Line(_difference(change)) for change in changes[:_SHOWN_CHANGES]]
    if changes[_SHOWN_CHANGES:]:
        lines.append(Line(f"and {len(changes) - _SHOWN_CHANGES} more", "faint"))
    return Section("What changed", lines)


def group_verdicts(comparison: ExperimentCompareResponse) -> list[Line]:
    if not comparison.groups:
        return []
    lines = [
        Line(
            f"{brief(group.value, WHOLE_NAME)}: {row.evaluator_name} "
            f"{number(row.delta, signed=True)}, {wording.verdict(row).text}",
            wording.verdict(row).tone,
        )
        for status in ("regression", "improved")
        for group in comparison.groups
        for row in mean_rows(group.metrics)
        if row.status == status
    ]
    allowing = f"allowing for {count(len(comparison.groups), 'group')}"
    return lines[:_SHOWN_CHANGES] or [Line(f"No clear change in any one group, {allowing}.")]


def worse_items(
    comparison: ExperimentCompareResponse, label: Labeller, shown: int = SHOWN_ITEMS
) -> Section:
    rows = [[*label(c.item_id), _stage(c), _moves(c)] for c in comparison.worse[:shown]]
    title = f"{count(len(comparison.worse_ids), 'item')} got worse"
    title += f", {len(comparison.better_ids):,} got better"
    if not rows:
        return Section(None, [Line(f"{title}.")] if comparison.better or comparison.worse else [])
    return Section(title, [Table(rows, "<" * (len(rows[0]) - 2) + "==")])


def _names(rows: Sequence[MetricComparison]) -> str:
    return listed([row.evaluator_name for row in mean_rows(rows)])


def _pass_rates(comparison: ExperimentCompareResponse) -> Iterator[Line]:
    """Kept out of the headline, where a second test of each metric would add false alarms."""
    moved = [*comparison.regressions, *comparison.improved]
    means = {(row.evaluator_name, row.status) for row in mean_rows(moved)}
    for row in moved:
        if (row.evaluator_name, row.status) not in means:
            rates = f"{wording.percent(row.baseline)} to {wording.percent(row.candidate)}"
            verdict = wording.verdict(row)
            yield Line(
                f"{row.evaluator_name}: the pass rate went from {rates} ({verdict.text}).",
                verdict.tone,
            )


def _baseline_errors(baseline: ScoreSheet) -> Iterator[Line]:
    if failed := int((floats(baseline.failed) > 0).sum()):
        items = f"{failed:,} of {count(len(baseline.ids), 'item')}"
        yield Line(f"The baseline's task failed on {items}, which lowers its scores.", "warning")


def _partly_paired(comparison: ExperimentCompareResponse, baseline: ScoreSheet) -> Iterator[Line]:
    """A side's errors and skips leave items out of a change, and seldom at random."""
    names: dict[int, list[str]] = {}
    for row in mean_rows(comparison.metrics):
        if row.delta is not None:
            lacking = baseline.columns[row.evaluator_name].states.count(LACKING)
            if row.n_items_paired < comparison.n_paired - lacking:
                names.setdefault(row.n_items_paired, []).append(
                    brief(row.evaluator_name, WHOLE_NAME)
                )
    for n, metrics in names.items():
        items = f"{n:,} of {count(comparison.n_paired, 'item')}"
        yield Line(f"{listed(metrics)}: the change rests on the {items} scored on both sides.")


def _unpaired(comparison: ExperimentCompareResponse) -> Iterator[Line]:
    counts = {
        "new": comparison.n_only_candidate,
        "only in the baseline": comparison.n_only_baseline,
        "whose gold changed": comparison.n_gold_changed,
    }
    if left_out := [f"{n:,} {why}" for why, n in counts.items() if n]:
        paired = count(comparison.n_paired, "paired item")
        yield Line(f"The datasets differ: {paired}. Not paired: {listed(left_out)}.", "warning")
    if any(row.n_items_paired > comparison.n_paired for row in comparison.metrics):
        yield Line("An item still pairs on each metric whose own gold is unchanged.")


def _sensitivity(row: MetricComparison) -> Line:
    name, needed = row.evaluator_name, row.items_needed
    detectable = number(row.min_detectable_delta)
    if needed is None:
        paired = f"{row.n_paired:,} {row.unit}s"
        return Line(f"{name}: {paired} would show a change of {detectable} or more.")
    takes = "over a million" if needed > _HOPELESS else f"about {wording.roughly(needed)}"
    return Line(
        f"{name}: a change of {number(abs(row.delta or 0))} takes {takes} {row.unit}s to show; "
        f"these {row.n_paired:,} can show {detectable}."
    )


def _experiment_metrics(comparison: ExperimentCompareResponse) -> Iterator[Line]:
    for row in comparison.experiment_metrics:
        if row.candidate != row.baseline:
            yield Line(f"{row.key}: {number(row.baseline)} -> {number(row.candidate)}", "faint")


def _is_short_commit(version: Difference | None, commit: Difference) -> bool:
    return version is not None and all(
        str(full).startswith(str(short))
        for full, short in [
            (commit.baseline, version.baseline),
            (commit.candidate, version.candidate),
        ]
    )


def _difference(change: Difference) -> str:
    values = ["(none)" if v is None else whole(v) for v in (change.baseline, change.candidate)]
    labels = fit_apart(values, 36)
    old, new = (text[:7] if change.key == "commit" else labels[text] for text in values)
    return f"{brief_name(change.key)}: {old} -> {new}"


def _stage(change: ItemChange) -> str:
    return "" if change.diagnosis == "ok" else change.diagnosis or ""


def _moves(change: ItemChange) -> str:
    moves = [
        f"{brief_name(name, 20)} {wording.score(old)} -> {wording.score(new)}"
        for name, (old, new) in change.scores.items()
    ]
    return wording.first_of(moves)
