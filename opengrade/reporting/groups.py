"""The means of each group, weakest first, with their changes from the baseline."""

from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.reports import (
    ExperimentCompareResponse,
    ExperimentSummaryResponse,
    GroupSummary,
)
from opengrade.reporting.blocks import COLUMNS, GAP, Line, Section, Table
from opengrade.reporting.comparison import group_verdicts, mean_rows
from opengrade.reporting.names import fit_apart
from opengrade.reporting.wording import brief_name, metric_label, number

_SHOWN_GROUPS = 8


def groups_section(
    sheet: ScoreSheet,
    summary: ExperimentSummaryResponse,
    comparison: ExperimentCompareResponse | None,
) -> Section:
    """As many groups and metrics as fit."""
    scored = [at for at, row in enumerate(summary.evaluators) if row.mean_score is not None]
    if not summary.groups or not scored:
        return Section(None, [])
    groups = weakest_first(summary)
    deltas, shown = _deltas(comparison), list(scored)
    room = COLUMNS - len(GAP)
    while (table := _table(sheet, groups, shown, deltas)).width() > room and shown[1:]:
        shown.pop()
    parts: list[Line | Table] = [table, *(group_verdicts(comparison) if comparison else [])]
    if groups[_SHOWN_GROUPS:] or shown != scored:
        parts.append(Line(f"result.groups has every metric of all {len(groups)} groups.", "faint"))
    return Section(f"By {summary.group_by}, weakest first", parts)


def weakest_first(summary: ExperimentSummaryResponse) -> list[GroupSummary]:
    """By the first metric that was scored; none if there is no such metric."""
    scored = [at for at, row in enumerate(summary.evaluators) if row.mean_score is not None]
    return sorted(summary.groups, key=lambda group: _weakness(group, scored[0])) if scored else []


def _table(
    sheet: ScoreSheet,
    groups: list[GroupSummary],
    metrics: list[int],
    deltas: dict[tuple[str, str], str],
) -> Table:
    def cell(group: GroupSummary, at: int) -> str:
        row = group.evaluators[at]
        return number(row.mean_score) + deltas.get((group.value, row.evaluator_name), "")

    labels = fit_apart((group.value for group in groups), 28)
    rows = [
        [labels[group.value], f"{group.n_items:,}", *(cell(group, at) for at in metrics)]
        for group in groups[:_SHOWN_GROUPS]
    ]
    specs = (sheet.spec(groups[0].evaluators[at].evaluator_name) for at in metrics)
    names = [brief_name(metric_label(spec), 28) for spec in specs]
    return Table(rows, "<>" + ">" * len(metrics), ["", "items", *names])


def _deltas(comparison: ExperimentCompareResponse | None) -> dict[tuple[str, str], str]:
    return {
        (group.value, row.evaluator_name): f" ({number(row.delta, signed=True)})"
        for group in (comparison.groups if comparison else ())
        for row in mean_rows(group.metrics)
        if row.delta is not None
    }


def _weakness(group: GroupSummary, metric: int) -> tuple[bool, float]:
    row = group.evaluators[metric]
    if row.mean_score is None:
        return True, 0
    return False, -row.mean_score if row.lower_is_better else row.mean_score
