"""Many experiments in a plot and a table, ranked if they are a sweep; or two, item by item."""

from collections.abc import Sequence
from typing import Any, Literal

from fastapi import APIRouter, Response

from opengrade.analysis import changes
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import summarize_metric
from opengrade.analysis.trends import differently_scored, figure_names, figures
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.reporting import comparison as versus
from opengrade.reporting import sweep as leaderboard
from opengrade.reporting import usage
from opengrade.results.experiment import ExperimentResult
from opengrade.results.sweep import SweepResult, SweepRun
from opengrade.server.pages.sheets import is_changing
from opengrade.server.pages.visit import Page, PageNumber, Visit, Visiting

_RECENT = 50
_SEARCHED_FOR_SWEEPS = 300
_LATENCY = "opengrade.latency_p50_ms"
Moved = Literal["worse", "better"]
router = APIRouter()


@router.get("/experiments/compare")
def compare(
    visit: Visiting,
    sweep: str = "",
    x: str = "",
    y: str = "",
    baseline: str = "",
    candidate: str = "",
    moved: Moved | None = None,
    page: PageNumber = 1,
) -> Response:
    if baseline and candidate:
        ours, theirs = map(visit.store.get_experiment, (candidate, baseline))
        return _two(visit, ours, theirs, moved, page)
    store = visit.store
    project = visit.choose_project(lambda id_: store.list_experiments(id_, sweep=sweep, limit=1))
    recent = store.list_experiments(project, limit=_SEARCHED_FOR_SWEEPS) if project else []
    rows = visit.sweep(sweep) if sweep else recent[:_RECENT]
    if candidate and not sweep and all(row.id != candidate for row in rows):
        rows.append(store.get_experiment(candidate))
    sweeps = [sweep, *(found.experiment_model_config.get("sweep") for found in recent)]
    names = figure_names(rows)
    y = y if y in names else next(iter(names), "")
    x = x if x in names else _LATENCY if _LATENCY in names else names[:2][-1] if names else ""
    view: dict[str, Any] = {"rows": rows, "board": None, "live": False}
    return visit.show(
        "compare.html",
        sweep=sweep,
        sweeps=list(dict.fromkeys(map(str, filter(None, sweeps)))),
        names=names,
        x=x,
        y=y,
        candidate=candidate,
        figures={row.id: figures(row) for row in rows},
        mixed=[name for name in dict.fromkeys((x, y)) if differently_scored(rows, name)],
        datasets={found.id: found for found in store.list_datasets(project)} if project else {},
        aliases=visit.aliases(),
        **view | (_ranked(visit, sweep, rows, y) if sweep and names else {}),
    )


def _ranked(
    visit: Visit, name: str, rows: Sequence[ExperimentResponse], metric: str
) -> dict[str, Any]:
    """Only finished runs compete. The others follow them in the table."""
    finished = [row for row in rows if row.status == "completed"]
    ids = {row.baseline_experiment_id for row in finished}
    wanted = [*finished, *map(visit.store.get_experiment, filter(None, ids))]
    sheets = {row.id: sheet for row in wanted if (sheet := visit.sheets.get(row))}
    live = any(row.status == "running" for row in rows)
    if any(row.id not in sheets for row in wanted):
        return {"live": True}
    if not any(metric in figures(row) for row in finished):
        return {"live": live}
    varied = _varied_params(rows)
    runs = [_sweep_run(sheets[row.id], sheets, varied) for row in finished]
    board = SweepResult(name, runs, "").standings(metric)
    entries = {entry.url: entry for entry in board.entries}
    order = list(entries)
    return {
        "rows": sorted(rows, key=lambda r: order.index(r.id) if r.id in entries else len(order)),
        "live": live,
        "board": board,
        "leaderboard": leaderboard,
        "entries": entries,
        "intervals": {
            row.id: summarize_metric(sheets[row.id], metric)
            for row in finished
            if metric in sheets[row.id].columns
        },
    }


def _varied_params(rows: Sequence[ExperimentResponse]) -> list[str]:
    params = [row.experiment_model_config for row in rows]
    keys = dict.fromkeys(key for given in params for key in given if key != "sweep")
    return [k for k in keys if any(p.get(k) != params[0].get(k) for p in params)] or list(keys)


def _sweep_run(sheet: ScoreSheet, sheets: dict[str, ScoreSheet], varied: list[str]) -> SweepRun:
    """Its `url` is the experiment's id, by which the table finds it."""
    experiment = sheet.experiment
    baseline = sheets.get(experiment.baseline_experiment_id or "")
    result = ExperimentResult.of(sheet, [], dataset_items=[], url=experiment.id, baseline=baseline)
    params = {k: v for k, v in experiment.experiment_model_config.items() if k in varied}
    all_failed = sheet.errors and sum(cause.runs for cause in sheet.errors) == sheet.n_runs
    return SweepRun(params, result, sheet.errors[0].message if all_failed else None)


def _two(
    visit: Visit,
    candidate: ExperimentResponse,
    baseline: ExperimentResponse,
    moved: Moved | None,
    page: int,
) -> Response:
    visit.enter(candidate.project_id)
    ours, theirs = visit.sheets.get(candidate), visit.sheets.get(baseline)
    found = _differences(visit, ours, theirs, moved, page) if ours and theirs else None
    return visit.show(
        "pair.html",
        candidate=candidate,
        baseline=baseline,
        aliases=visit.aliases(),
        live=is_changing(ours, candidate) or is_changing(theirs, baseline),
        hidden=[CONTENT_NOTE in side.notes for side in (baseline, candidate)],
        **found or {"comparison": None},
    )


def _differences(
    visit: Visit, ours: ScoreSheet, theirs: ScoreSheet, moved: Moved | None, number: int
) -> dict[str, Any]:
    pairing, comparison = visit.sheets.compare(ours, theirs)
    worse, better = changes.changed_pairs(pairing)
    moved = moved or ("better" if len(better) and not len(worse) else "worse")
    pairs = worse if moved == "worse" else better
    page = Page.of(number, len(pairs), visit.items_a_page)
    shown = changes.describe_pairs(pairing, pairs[page.rows])
    ids = [change.item_id for change in shown]
    return {
        "comparison": comparison,
        "n_moved": {"worse": len(worse), "better": len(better)},
        "versus": versus,
        "ours": ours,
        "theirs": theirs,
        "usage": list(usage.lines(ours, theirs)),
        "moved": moved,
        "page": page,
        "changes": shown,
        "items": {i.id: i for i in visit.store.get_items(ours.experiment.dataset_id, ids)},
        "runs": [visit.telling_runs(sheet.experiment.id, ids) for sheet in (theirs, ours)],
    }
