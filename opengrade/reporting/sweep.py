"""The leaderboard of a sweep."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opengrade.analysis.columns import SCORED
from opengrade.analysis.direction import how_to_declare
from opengrade.analysis.effects import Effect
from opengrade.analysis.ranking import flattering_errors, value_of
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats, mean, summarize_metric
from opengrade.models.reports import MetricComparison
from opengrade.reporting import wording
from opengrade.reporting.blocks import COLUMNS, Cell, Line, Report, Section, Table
from opengrade.reporting.experiment import link_lines
from opengrade.reporting.usage import dollars, replayed
from opengrade.reporting.wording import brief_name, count, number

_LATENCY = "opengrade.latency_p50_ms"
_MOST_EFFECTS = 12
_FEWEST_OTHER_METRICS = 2
_LABEL_COLUMNS = 30
"""A configuration's label is wrapped to make room, down to this width."""
_ENOUGH_SCORED = 0.9
"""Below this share of another run's scored items, a lead may come from what was left out."""
Columns = list[tuple[str, str, list[Cell | str]]]
"""The title, alignment and cells of each column."""


@dataclass(frozen=True)
class Entry:
    label: str
    title: str
    """The label, but with the part of each long value that differs from the other runs'."""
    sheet: ScoreSheet | None
    error: str | None
    url: str | None
    tied: bool
    change: MetricComparison | None
    """Against the baseline."""
    worse_by: float | None
    stopped_after: int | None


@dataclass(frozen=True)
class Leaderboard:
    name: str
    metric: str
    """Empty if nothing was scored."""
    lower_is_better: bool | None
    """None if that is unclear. Nothing is then ranked."""
    other_metrics: Sequence[str]
    entries: Sequence[Entry]
    """Best first."""
    effects: Sequence[Effect]
    url: str | None
    ui_command: str | None

    def title_of(self, metric: str, columns: int = 26) -> str:
        """A metric's name with its cutoff, to head a column."""
        sheets = (e.sheet for e in self.entries if e.sheet and metric in e.sheet.columns)
        sheet = next(sheets, None)
        name = wording.metric_label(sheet.spec(metric)) if sheet else metric
        return brief_name(name.removeprefix("opengrade."), columns)

    @property
    def ranked_by(self) -> str:
        """Such as `ranked by mrr (k=5)`. Empty if nothing is ranked."""
        if not self.metric or self.lower_is_better is None:
            return ""
        direction = " (lower is better)" if self.lower_is_better else ""
        return f"ranked by {self.title_of(self.metric)}{direction}"


def sweep_report(board: Leaderboard) -> Report:
    title = f"{brief_name(board.name, 60)}: {count(len(board.entries), 'configuration')}"
    if board.ranked_by:
        title += f", {board.ranked_by}"
    ran = [(entry, entry.sheet) for entry in board.entries if entry.sheet]
    failed = [[entry.title, entry.error or ""] for entry in board.entries if not entry.sheet]
    return [
        Section(None, [Line(title, "strong"), headline(board)]),
        *(Section(None, [table]) for table in (_tables(board, ran) if ran else ())),
        Section("What each parameter does", effect_parts(board)),
        Section("Failed to run", [Table(failed, "~~")] if failed else []),
        Section(None, list(footnotes(board))),
        Section(None, link_lines(board.url, board.ui_command)),
    ]


def headline(board: Leaderboard) -> Line:
    tied = [entry for entry in board.entries if entry.tied]
    if board.lower_is_better is None:
        return Line(f"Not ranked. {how_to_declare(board.metric)}", "warning")
    if not tied:
        return Line("Nothing was scored.", "warning")
    best = brief_name(tied[0].title, 200)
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


def _tables(board: Leaderboard, ran: list[tuple[Entry, ScoreSheet]]) -> list[Table]:
    """The leaderboard. Trade-offs and other metrics get a second table if they lack room."""
    entries, sheets = [entry for entry, _ in ran], [sheet for _, sheet in ran]
    columns: Columns = [
        ("", "=", [_mark(entry, board) for entry in entries]),
        ("configuration", "~", [Cell(entry.title, link=entry.url) for entry in entries]),
        *(_ranked_columns(sheets, board) if board.metric else []),
    ]
    if any(sheet.errors for sheet in sheets):
        errors = [int((floats(sheet.failed) > 0).sum()) for sheet in sheets]
        columns.append(("errors", ">", [Cell(f"{n:,}", "bad" if n else None) for n in errors]))
    if any(entry.change for entry in entries):
        columns.append(("vs baseline", "=", [change_cell(entry.change) for entry in entries]))
    costs: Columns = [(title, ">", [*cells]) for title, cells in tradeoffs(entries).items()]
    others = _other_metrics(sheets, board)
    wrappable = max(0, _as_table(columns[1:2]).width() - _LABEL_COLUMNS)
    n_wanted = min(len(others[:-1]), _FEWEST_OTHER_METRICS)
    wanted = columns + costs + others[:n_wanted]
    if wanted == columns or _as_table(wanted).width() - wrappable <= COLUMNS:
        return [_filled(wanted, others[n_wanted:])]
    return [_as_table(columns), _filled(columns[:2] + costs, others)]


def _other_metrics(sheets: list[ScoreSheet], board: Leaderboard) -> Columns:
    """The other metrics' means, then the latency."""
    names = [name for name in [*board.other_metrics, _LATENCY] if name != board.metric]
    values = {name: [value_of(sheet, name) for sheet in sheets] for name in names}
    return [
        (board.title_of(name), ">", [*map(number, found)])
        for name, found in values.items()
        if _n_known(found)
    ]


def _filled(columns: Columns, optional: Columns) -> Table:
    """A table of the columns, and of as many optional ones as fit the line."""
    for column in optional:
        if _as_table([*columns, column]).width() <= COLUMNS:
            columns = [*columns, column]
    return _as_table(columns)


def _mark(entry: Entry, board: Leaderboard) -> Cell:
    """`best`, `tied`, `stopped` or nothing."""
    if entry.tied:
        return Cell("best" if entry is board.entries[0] else "tied", "good")
    return Cell("") if entry.stopped_after is None else Cell("stopped", "warning")


def tradeoffs(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Columns by title: how much worse each run may be, and what it uses for an item."""
    columns = {}
    if len(entries) > 1 and any(entry.worse_by is not None for entry in entries):
        columns["worse by"] = [number(entry.worse_by) for entry in entries]
    documents, tokens, cost = (
        [_per_item(entry.sheet, name) for entry in entries]
        for name in ("documents", "total_tokens", "cost_usd")
    )
    if _n_known(documents):
        columns["docs"] = _texts(documents, lambda n: f"{round(n, 1):g}")
    if _n_known(tokens) > _n_known(cost):
        columns["tokens"] = _texts(tokens, lambda n: f"{n:,.0f}")
    if _n_known(cost):
        columns["cost"] = _texts(cost, dollars)
    return columns


def _per_item(sheet: ScoreSheet | None, name: str) -> float | None:
    """The mean use of the items that worked. Unknown unless each of them told."""
    if sheet is None or name not in sheet.usage:
        return None
    used = floats(sheet.usage[name])[floats(sheet.failed) < 1]
    return None if np.isnan(used).any() else mean(used)


def _n_known(values: Sequence[float | None]) -> int:
    return sum(value is not None for value in values)


def _texts(values: Sequence[float | None], as_text: Callable[[float], str]) -> list[str]:
    return [wording.NONE if value is None else as_text(value) for value in values]


def _ranked_columns(sheets: list[ScoreSheet], board: Leaderboard) -> Columns:
    metric, title = board.metric, board.title_of(board.metric)
    means: list[Cell | str] = [Cell(number(value_of(s, metric)), "strong") for s in sheets]
    rows = [summarize_metric(s, metric) if metric in s.columns else None for s in sheets]
    if not any(rows):
        return [(title, ">", means), ("items", ">", [f"{len(s.ids):,}" for s in sheets])]
    return [
        (title, ">", means),
        ("95% interval", ">", [wording.interval(r.ci_low, r.ci_high) if r else "" for r in rows]),
        ("scored", ">", [f"{r.n_scored:,} of {r.n_items:,}" if r else "" for r in rows]),
    ]


def effect_parts(board: Leaderboard) -> list[Table | Line]:
    """A table of the params' effects on the ranking metric. Of many, the largest are shown."""
    largest = sorted(board.effects, key=lambda effect: -abs(effect.delta))[:_MOST_EFFECTS]
    rows = [_effect_row(effect, board) for effect in board.effects if effect in largest]
    if not rows:
        return []
    header = ("parameter", "change", board.title_of(board.metric), "95% interval", "", "over")
    parts: list[Table | Line] = [Table(rows, "<~>>==", header)]
    if n_hidden := len(board.effects) - len(rows):
        parts.append(Line(f"{n_hidden:,} smaller ones are in sweep.effects().", "faint"))
    return parts


def _effect_row(effect: Effect, board: Leaderboard) -> list[Cell | str]:
    verdict = Cell("")
    if effect.is_clear and board.lower_is_better is not None:
        is_better = (effect.delta < 0) == board.lower_is_better
        verdict = Cell("better", "good") if is_better else Cell("worse", "bad")
    return [
        effect.param,
        f"{effect.before} to {effect.after}",
        number(effect.delta, signed=True),
        wording.interval(effect.ci_low, effect.ci_high, signed=True),
        verdict,
        f"{count(effect.n_pairs, 'pair')}, {count(effect.n_items, 'item')}",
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
        yield Line("tied: it may be the best. That does not make it equal to the best.", "faint")
    columns = list(tradeoffs(board.entries))
    if "worse by" in columns:
        text = "worse by: the most that it may fall short of the best, with 95% confidence."
        yield Line(text, "faint")
    if used := [title for title in columns if title != "worse by"]:
        yield Line(f"{wording.listed(used)}: the mean for an item.", "faint")
    if any(entry.stopped_after is not None for entry in board.entries):
        text = "stopped: clearly worse by then. To finish it, pass resume=True without early_stop."
        yield Line(text, "faint")
    if any(entry.change for entry in board.entries):
        text = (
            "vs baseline: a change with no verdict is not clear, allowing for the number of runs."
        )
        yield Line(text, "faint")
    sheets = [entry.sheet for entry in board.entries if entry.sheet]
    if any(flattering_errors(s, board.metric, bool(board.lower_is_better)) for s in sheets):
        yield Line("Runs with task errors come last, since crashing could improve this.", "faint")
    yield from replayed(sheets)
    yield from map(Line, dict.fromkeys(n for s in sheets for n in s.experiment.notes.values()))


def _as_table(columns: Columns) -> Table:
    titles, align, cells = zip(*columns, strict=True)
    return Table(list(zip(*cells, strict=True)), "".join(align), titles)
