"""The summary of one experiment: how good, how sure, better or not, and where it failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opengrade.analysis.direction import how_to_declare, is_direction_unclear
from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.items import DatasetItemResponse
from opengrade.models.reports import (
    EvaluatorSummary,
    ExperimentCompareResponse,
    ExperimentSummaryResponse,
)
from opengrade.models.runs import ItemRun
from opengrade.reporting import comparison as versus
from opengrade.reporting import failures, usage, wording
from opengrade.reporting.blocks import COLUMNS, Cell, Line, Report, Section, Table
from opengrade.reporting.groups import groups_section
from opengrade.reporting.turns import turns_section
from opengrade.reporting.wording import brief, brief_name, count, listed, number

_CHANGE_HEADER = ("change", "95% interval", "verdict")


@dataclass(frozen=True)
class Findings:
    """All that the summary is made from."""

    sheet: ScoreSheet
    summary: ExperimentSummaryResponse
    comparison: ExperimentCompareResponse | None = None
    baseline: ScoreSheet | None = None
    items: Sequence[DatasetItemResponse] = ()
    runs: Sequence[ItemRun] = ()
    url: str | None = None
    ui_command: str | None = None
    shown: int = versus.SHOWN_ITEMS
    """How many items to list."""

    def label(self, item_id: str) -> list[Cell | str]:
        url = next((run.url for run in self.runs if run.item.id == item_id), None)
        return wording.item_cells(item_id, self.items, url)

    def to_dict(self) -> dict[str, Any]:
        parts = {"experiment": self.sheet.experiment, "summary": self.summary}
        found = {key: part.model_dump(mode="json", by_alias=True) for key, part in parts.items()}
        comparison = self.comparison.model_dump(mode="json") if self.comparison else None
        return {"metrics": self.sheet.means(), **found, "comparison": comparison}


def experiment_report(findings: Findings) -> Report:
    return [*finding_sections(findings), Section(None, list(_next_steps(findings)))]


def finding_sections(findings: Findings) -> Report:
    sheet, summary, comparison = findings.sheet, findings.summary, findings.comparison
    n_unknown = failures.count_unknown(sheet)
    got_worse = comparison is not None and comparison.worse
    return [
        Section(None, list(_heading(findings))),
        Section(None, _metrics(sheet, summary, comparison)),
        Section(None, list(remark_lines(findings))),
        failures.diagnosis(summary, n_unknown),
        failures.unknown_stage(n_unknown),
        failures.errors(summary),
        *([versus.what_changed(comparison)] if comparison else []),
        turns_section(sheet, summary),
        groups_section(sheet, summary, comparison),
        *([versus.worse_items(comparison, findings.label, findings.shown)] if comparison else []),
        *([] if got_worse else [failures.worst(sheet, findings.label, findings.shown)]),
        Section(None, [*usage.lines(sheet, findings.baseline), *_notes(findings)]),
    ]


def link_lines(url: str | None, ui_command: str | None) -> list[Line]:
    if not url:
        return []
    start = f"Start the UI with `{ui_command}`, then open:" if ui_command else "See more at:"
    return [Line(start, verbatim=True), Line(url, link=url, verbatim=True)]


def _heading(findings: Findings) -> Iterator[Line]:
    experiment = findings.sheet.experiment
    facts = [count(len(findings.sheet.ids), "item")]
    if n_conversations := findings.summary.n_conversations:
        facts[0] += f" in {count(n_conversations, 'conversation')}"
    if experiment.repeats > 1:
        is_whole = findings.sheet.n_runs == len(findings.sheet.ids) * experiment.repeats
        facts[0] += f" x {'' if is_whole else 'up to '}{experiment.repeats} repeats"
    if experiment.version:
        is_dirty = (experiment.git or {}).get("dirty")
        facts.append(f"version {brief_name(experiment.version)}{' (edited)' if is_dirty else ''}")
    if findings.baseline:
        facts.append(f"baseline {brief_name(findings.baseline.experiment.name)}")
    yield Line(f"{brief_name(experiment.name, 80)}: {', '.join(facts)}", "strong")
    yield from versus.unfinished(findings.sheet, "experiment")
    if findings.comparison:
        yield versus.headline(findings.comparison)


def _metrics(
    sheet: ScoreSheet,
    summary: ExperimentSummaryResponse,
    comparison: ExperimentCompareResponse | None,
) -> list[Line | Table]:
    shown = [row for row in summary.evaluators if not never_applied(row)]
    if not shown:
        return [Line("Nothing was scored.", "warning" if summary.evaluators else None)]
    header = ["metric", "mean", "95% interval", "scored"]
    means = [_mean_cells(row, sheet) for row in shown]
    if comparison is None:
        passed = [wording.percent(row.pass_rate) for row in shown]
        rows = [[*cells, share] for cells, share in zip(means, passed, strict=True)]
        return [Table(rows, "~>>>>", [*header, "passed"])]
    found = {r.evaluator_name: versus.change_cells(r) for r in versus.mean_rows(comparison.metrics)}
    changes = [found.get(row.evaluator_name, ["", "", ""]) for row in shown]
    rows = [[*cells, *change] for cells, change in zip(means, changes, strict=True)]
    table = Table(rows, "~>>>>>=", [*header, *_CHANGE_HEADER])
    if table.width() <= COLUMNS:
        return [table]
    second = Table([[row[0], *row[4:]] for row in rows], "~>>=", ["metric", *_CHANGE_HEADER])
    return [Table(means, "~>>>", header), Line(""), second]


def _mean_cells(row: EvaluatorSummary, sheet: ScoreSheet) -> list[Cell | str]:
    return [
        wording.metric_label(sheet.spec(row.evaluator_name)),
        Cell(number(row.mean_score), "strong"),
        wording.interval(row.ci_low, row.ci_high),
        Cell(f"{row.n_scored:,} of {row.n_items:,}", "warning" if row.n_error else None),
    ]


def never_applied(row: EvaluatorSummary) -> bool:
    """Such a metric gets a sentence, not a row of dashes."""
    return row.n_skipped == row.n_items


def remark_lines(findings: Findings) -> Iterator[Line]:
    sheet, rows = findings.sheet, findings.summary.evaluators
    remarks: dict[str, list[str]] = {}
    for row in rows:
        if remark := "; ".join(_remarks_on(row, sheet)):
            remarks.setdefault(remark, []).append(brief(row.evaluator_name, versus.WHOLE_NAME))
    for remark, names in remarks.items():
        yield Line(f"{listed(names, 6)}: {remark}.")
    if findings.comparison and findings.baseline:
        yield from versus.caveats(findings.comparison, findings.baseline)


def _remarks_on(row: EvaluatorSummary, sheet: ScoreSheet) -> Iterator[str]:
    lacks = " or ".join(sheet.columns[row.evaluator_name].lacks)
    if never_applied(row):
        why = (
            f", since no item has {lacks}" if row.n_lacking == row.n_items > 0 else " on every item"
        )
        yield f"skipped{why}"
        return
    if is_direction_unclear(sheet, row.evaluator_name):
        yield how_to_declare(row.evaluator_name).removesuffix(".")
    elif row.lower_is_better:
        yield "lower is better"
    if row.n_error:
        yield f"the metric failed on {count(row.n_error, 'item')}"
    if row.n_lacking:
        yield f"{count(row.n_lacking, 'item')} skipped for having no {lacks}"
    if skipped := row.n_skipped - row.n_lacking:
        yield f"{count(skipped, 'item')} skipped"
    if row.n_missing:
        yield f"{count(row.n_missing, 'item')} not scored yet"
    if row.n_flaky:
        yield f"{count(row.n_flaky, 'flaky item')} (passed on some repeats only)"
    if sheet.errors and not row.lower_is_better and (row.mean_score or 0) < 0:
        yield "a task error's 0 raises this mean"


def _notes(findings: Findings) -> list[Line]:
    notes = findings.sheet.experiment.notes.values()
    return [Line(note) for note in notes if not failures.is_among_errors(note, findings.summary)]


def _next_steps(findings: Findings) -> Iterator[Line]:
    experiment = findings.sheet.experiment
    name = repr(experiment.name)
    if experiment.state in ("stopped", "failed") or findings.summary.n_task_errors:
        yield Line(f"To run only what is missing or failed, pass name={name}, resume=True.")
    elif findings.comparison is None and experiment.status == "completed":
        yield Line(f"To see whether a change helps, run again with baseline={name}.")
    yield from link_lines(findings.url, findings.ui_command)
