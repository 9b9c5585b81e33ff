"""The leaderboard of a sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opengrade.analysis.columns import SCORED
from opengrade.analysis.ranking import value_of
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats, summarize_metric
from opengrade.models.reports import MetricComparison
from opengrade.reporting import wording
from opengrade.reporting.blocks import COLUMNS, Cell, Line, Report, Section, Table
from opengrade.reporting.experiment import link_lines
from opengrade.reporting.usage import replayed
from opengrade.reporting.wording import brief, count, number

_LATENCY = "opengrade.latency_p50_ms"
_ENOUGH_SCORED = 0.9
"""Below this share of another run's scored items, a lead may come from what was left out."""
Columns = list[tuple[str, str, list[Cell | str]]]
"""The title, alignment and cells of each column."""


@dataclass(frozen=True)
class Entry:
    label: str
    sheet: ScoreSheet | None
    error: str | None
    url: str | None
    tied: bool
    change: MetricComparison | None
    """Against the baseline."""


@dataclass(frozen=True)
class Leaderboard:
    name: str
    metric: str
    """Empty if nothing was scored."""
    lower_is_better: bool
    other_metrics: Sequence[str]
    entries: Sequence[Entry]
    """Best first."""
    url: str | None
    ui_command: str | None


def sweep_report(board: Leaderboard) -> Report:
    title = f"{brief(board.name, 60)}: {count(len(board.entries), 'configuration')}"
    if board.metric:
        title += f", ranked by {board.metric}{' (lower is better)' * board.lower_is_better}"
    ran = [(entry, entry.sheet) for entry in board.entries if entry.sheet]
    failed = [[entry.label, entry.error or ""] for entry in board.entries if not entry.sheet]
    return [
        Section(None, [Line(title, "strong"), headline(board)]),
        Section(None, [_table(board, ran)] if ran else []),
        Section("Failed to run", [Table(failed, "~~")] if failed else []),
        Section(None, list(footnotes(board))),
        Section(None, link_lines(board.url, board.ui_command)),
    ]


def headline(board: Leaderboard) -> Line:
    tied = [entry for entry in board.entries if entry.tied]
    if not tied:
        return Line("Nothing was scored.", "warning")
    best = brief(tied[0].label, 200)
    scored = [_n_scored(entry, board.metric) for entry in board.entries]
    if scored[0] < _ENOUGH_SCORED * max(scored):
        items = f"{count(scored[0], 'item')} where another has {max(scored):,}"
        return Line(f"No clear winner: {best} leads, but was scored on {items}.", "warning")
    if len(tied) == 1:
        return Line(f"Best: {best}.", "good")
    return Line(f"No clear winner: {best} leads, but {len(tied) - 1} more can't be told from it.")


def _n_scored(entry: Entry, metric: str) -> int:
    column = entry.sheet.columns.get(metric) if entry.sheet else None
    return column.states.count(SCORED) if column else 0


def _table(board: Leaderboard, ran: list[tuple[Entry, ScoreSheet]]) -> Table:
    entries, sheets = [entry for entry, _ in ran], [sheet for _, sheet in ran]
    marks = ["best" if at == 0 else "tied" for at in range(len(entries))]
    columns: Columns = [
        ("", "=", [Cell(m * e.tied, "good") for m, e in zip(marks, entries, strict=True)]),
        ("configuration", "~", [Cell(entry.label, link=entry.url) for entry in entries]),
        *(_ranked_columns(sheets, board.metric) if board.metric else []),
    ]
    if any(sheet.errors for sheet in sheets):
        errors = [int((floats(sheet.failed) > 0).sum()) for sheet in sheets]
        columns.append(("errors", ">", [Cell(f"{n:,}", "bad" if n else None) for n in errors]))
    if any(entry.change for entry in entries):
        columns.append(("vs baseline", "=", [change_cell(entry.change) for entry in entries]))
    for name in [*board.other_metrics, _LATENCY]:
        values = [value_of(sheet, name) for sheet in sheets]
        extra: Columns = [(_title(name), ">", [*map(number, values)])]
        has_values = name != board.metric and any(value is not None for value in values)
        if has_values and _as_table(columns + extra).width() <= COLUMNS:
            columns += extra
    return _as_table(columns)


def _ranked_columns(sheets: list[ScoreSheet], metric: str) -> Columns:
    means: list[Cell | str] = [Cell(number(value_of(s, metric)), "strong") for s in sheets]
    rows = [summarize_metric(s, metric) if metric in s.columns else None for s in sheets]
    if not any(rows):
        return [(_title(metric), ">", means), ("items", ">", [f"{len(s.ids):,}" for s in sheets])]
    return [
        (_title(metric), ">", means),
        ("95% interval", ">", [wording.interval(r.ci_low, r.ci_high) if r else "" for r in rows]),
        ("scored", ">", [f"{r.n_scored:,} of {r.n_items:,}" if r else "" for r in rows]),
    ]


def change_cell(row: MetricComparison | None) -> Cell:
    if row is None:
        return Cell("")
    verdict = wording.verdict(row)
    word = {"improved": "better", "regression": "worse", "unchanged": ""}.get(row.status)
    return Cell(
        f"{number(row.delta, signed=True)} {verdict.text if word is None else word}", verdict.tone
    )


def footnotes(board: Leaderboard) -> Iterator[Line]:
    if sum(entry.tied for entry in board.entries) > 1:
        text = "tied: a paired test can't tell it from the best, allowing for the number of runs."
        yield Line(text, "faint")
    if any(entry.change for entry in board.entries):
        text = (
            "vs baseline: a change with no verdict is not clear, allowing for the number of runs."
        )
        yield Line(text, "faint")
    sheets = [entry.sheet for entry in board.entries if entry.sheet]
    if board.lower_is_better and any(sheet.errors for sheet in sheets):
        yield Line("Runs with task errors come last, since crashing would lower this.", "faint")
    yield from replayed(sheets)
    yield from map(Line, dict.fromkeys(n for s in sheets for n in s.experiment.notes.values()))


def _title(metric: str) -> str:
    return brief(metric.removeprefix("opengrade."), 20)


def _as_table(columns: Columns) -> Table:
    titles, align, cells = zip(*columns, strict=True)
    return Table(list(zip(*cells, strict=True)), "".join(align), titles)
