"""Where an experiment's failures lie: by stage, by cause and by item."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import worst_items
from opengrade.models.reports import ErrorCause, ExperimentSummaryResponse
from opengrade.reporting import wording
from opengrade.reporting.blocks import Cell, Line, Section, Table
from opengrade.reporting.comparison import SHOWN_ITEMS, Labeller
from opengrade.reporting.wording import brief, brief_name, count

_SHOWN_CAUSES = 4
_ADVICE = {
    "wrong_tool": "Look at the tools' errors and descriptions, and the agent's prompt.",
    "bad_rewrite": "Look at the memory, and at the step that rewrites the question.",
    "not_retrieved": "Look at the index, the chunks and the search query.",
    "dropped": "Look at that step's cutoff or model.",
    "ranked_too_low": "Try a reranker, or a higher k.",
    "bad_answer": "Look at the prompt and the model.",
}


def diagnosis(summary: ExperimentSummaryResponse, n_unknown: int = 0) -> Section:
    """Such as "14 of 19 failures: found, then dropped by the reranker", and then the rest."""
    counts = {stage: n for stage, n in summary.diagnosis.items() if stage != "ok"}
    if not counts:
        return Section(None, [])
    first, *rest = sorted(counts, key=lambda stage: -counts[stage])
    total = sum(counts.values()) + n_unknown
    share = f"{counts[first]:,} of {total:,} failures" if total > 1 else "1 failure"
    advice = [Line(_ADVICE[first], "faint")] if first in _ADVICE else []
    others = [Line(f"{counts[stage]:,} more: {_stage(stage, summary)}") for stage in rest]
    title = f"{share}: {_stage(first, summary)}"
    parts = advice + others
    return Section(title, parts) if parts else Section(None, [Line(title, "strong")])


def count_unknown(sheet: ScoreSheet) -> int:
    """How many items failed an answer metric where nothing shows whether retrieval worked."""
    answers = [c for name, c in sheet.columns.items() if sheet.spec(name).aspect == "answer"]
    unknown = (at for at in range(len(sheet.ids)) if sheet.diagnosis_at(at) is None)
    return sum(any(column.passes[at] < 1 for column in answers) for at in unknown)


def unknown_stage(failed: int) -> Section:
    """The count of failures at no known stage, and what would tell it."""
    if not failed:
        return Section(None, [])
    advice = (
        "Gold documents, in expected_doc_ids or expected_passages, would tell whether retrieval "
        "or the answer failed."
    )
    return Section(f"{count(failed, 'failure')} at an unknown stage", [Line(advice, "faint")])


def errors(summary: ExperimentSummaryResponse) -> Section:
    rows = [_cause_row(message, {"task": n}) for n, message in _shown_causes(summary.errors)]
    rows += [_cause_row(message, counts) for message, counts in _metric_causes(summary).items()]
    title = "Errors"
    if summary.n_task_errors:
        title += (
            f": the task failed on {summary.n_task_errors:,} of {count(summary.n_items, 'item')}"
        )
        title += ", counted as 0" if summary.evaluators else ""
    return Section(title, [Table(rows, ">=~")] if rows else [])


def is_among_errors(note: str, summary: ExperimentSummaryResponse) -> bool:
    return note in _metric_causes(summary)


def worst(sheet: ScoreSheet, label: Labeller, shown: int = SHOWN_ITEMS) -> Section:
    rows = [
        [*label(sheet.ids[at]), _item_stage(sheet, at), _failed_scores(sheet, at)]
        for at in worst_items(sheet)[:shown].tolist()
    ]
    return Section("Worst items", [Table(rows, "<" * (len(rows[0]) - 2) + "==")] if rows else [])


def _stage(stage: str, summary: ExperimentSummaryResponse) -> str:
    steps = summary.dropped_by
    if stage != "dropped" or len(steps) < 2:
        return wording.stage(stage, next(iter(steps), None))
    shares = [f"{brief_name(step, 30)} ({n:,})" for step, n in steps.items()]
    return f"{wording.stage(stage)} by {wording.listed(shares, 3)}"


def _shown_causes(causes: list[ErrorCause]) -> Iterator[tuple[int, str]]:
    for cause in causes[:_SHOWN_CAUSES]:
        yield cause.count, "like " * cause.varies + cause.message
    if rest := causes[_SHOWN_CAUSES:]:
        yield sum(cause.count for cause in rest), "other errors"


def _metric_causes(summary: ExperimentSummaryResponse) -> dict[str, Counter[str]]:
    """Each message once, with its count by metric: a judge that stops fails them all alike."""
    causes: dict[str, Counter[str]] = defaultdict(Counter)
    for evaluator in summary.evaluators:
        for n, message in _shown_causes(evaluator.errors):
            causes[message][evaluator.evaluator_name] += n
    return causes


def _cause_row(message: str, counts: Mapping[str, int]) -> list[Cell | str]:
    source = brief(next(iter(counts)), 60) if len(counts) == 1 else count(len(counts), "metric")
    return [Cell(f"{sum(counts.values()):,} x", "bad"), source, message]


def _item_stage(sheet: ScoreSheet, at: int) -> str:
    stage = sheet.diagnosis_at(at)
    return stage if stage and stage != "ok" else ""


def _failed_scores(sheet: ScoreSheet, at: int) -> str:
    failed = [
        f"{brief_name(name, 20)} {wording.score(column.values[at])}"
        for name, column in sheet.columns.items()
        if column.passes[at] < 1
    ]
    return wording.first_of(failed)
