"""The means at each turn of a conversation, which show where a chat goes wrong."""

from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.reports import ExperimentSummaryResponse
from opengrade.reporting.blocks import COLUMNS, GAP, Section, Table
from opengrade.reporting.wording import metric_label, number


def turns_section(sheet: ScoreSheet, summary: ExperimentSummaryResponse) -> Section:
    """A row for each metric, and a column for as many turn numbers as fit."""
    scored = [at for at, row in enumerate(summary.evaluators) if row.mean_score is not None]
    if len(summary.turns) < 2 or not scored:
        return Section(None, [])

    def table(n_turns: int) -> Table:
        turns = summary.turns[:n_turns]
        rows = [["items", *(f"{turn.n_items:,}" for turn in turns)]]
        for at in scored:
            label = metric_label(sheet.spec(summary.evaluators[at].evaluator_name))
            rows.append([label, *(number(turn.evaluators[at].mean_score) for turn in turns)])
        return Table(rows, "<" + ">" * len(turns), ["turn", *(turn.value for turn in turns)])

    shown = len(summary.turns)
    while shown > 2 and table(shown).width() > COLUMNS - len(GAP):
        shown -= 1
    return Section("By turn", [table(shown)])
