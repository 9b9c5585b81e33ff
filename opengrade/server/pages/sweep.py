"""A stored sweep, ranked as its own summary ranks it."""

from collections.abc import Sequence
from typing import Any

from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import summarize_metric
from opengrade.analysis.trends import figures
from opengrade.models.experiments import FAILURE_NOTE, ExperimentResponse
from opengrade.reporting import names
from opengrade.reporting import sweep as leaderboard
from opengrade.results.experiment import ExperimentResult
from opengrade.results.membership import place_of
from opengrade.results.params import shown
from opengrade.results.sweep import SweepResult
from opengrade.results.sweep_runs import SweepRun, error_of_all, number_twins
from opengrade.server.pages.visit import Visit


def sweep_view(
    visit: Visit, name: str, rows: Sequence[ExperimentResponse], metric: str | None
) -> dict[str, Any]:
    """What the page shows of a sweep. Runs that have not ended follow the others in the table."""
    ended = [r for r in rows if r.status in ("completed", "stopped") or FAILURE_NOTE in r.notes]
    ids = {row.baseline_experiment_id for row in ended}
    wanted = [*ended, *map(visit.store.get_experiment, filter(None, ids))]
    sheets = {row.id: sheet for row in wanted if (sheet := visit.sheets.get(row))}
    live = any(row.state == "running" for row in rows)
    if any(row.id not in sheets for row in wanted):
        return {"live": True}
    if not ended or (metric and not any(metric in figures(row) for row in ended)):
        return {"live": live}
    varied = _varied_params(rows)
    runs = [_sweep_run(sheets[row.id], sheets, varied) for row in ended]
    number_twins(runs)
    board = SweepResult(name, runs, "").standings(metric)
    id_of = {run.label: row.id for run, row in zip(runs, ended, strict=True)}
    entries = {id_of[entry.label]: entry for entry in board.entries}
    order = {id_: place for place, id_ in enumerate(entries)}
    return {
        "rows": sorted(rows, key=lambda row: order.get(row.id, len(order))),
        "live": live,
        "board": board,
        "leaderboard": leaderboard,
        "entries": entries,
        "cut_params": dict(zip((row.id for row in ended), _cut_params(runs), strict=True)),
        "tradeoffs": {
            title: dict(zip(entries, cells, strict=True))
            for title, cells in leaderboard.tradeoffs(board.entries).items()
        },
        "intervals": {
            id_: summarize_metric(entry.sheet, board.metric)
            for id_, entry in entries.items()
            if entry.sheet and board.metric in entry.sheet.columns
        },
    }


def _cut_params(runs: Sequence[SweepRun]) -> list[list[tuple[str, Any, str]]]:
    """For each run, the params that its label cuts short: name, value and the part that differs."""
    cut = [
        {key: run.params[key] for key, text in shown(run.params).items() if text.endswith("...")}
        for run in runs
    ]
    labels = names.told_apart((names.whole(v) for params in cut for v in params.values()), 70)
    return [[(key, v, labels[names.whole(v)]) for key, v in params.items()] for params in cut]


def _varied_params(rows: Sequence[ExperimentResponse]) -> list[str]:
    """The params that tell runs apart, for those that did not record which are their own."""
    params = [row.experiment_model_config for row in rows]
    keys = dict.fromkeys(key for given in params for key in given if key != "sweep")
    return [k for k in keys if any(p.get(k) != params[0].get(k) for p in params)] or list(keys)


def _sweep_run(sheet: ScoreSheet, sheets: dict[str, ScoreSheet], varied: list[str]) -> SweepRun:
    experiment = sheet.experiment
    stored, place = experiment.experiment_model_config, place_of(experiment)
    params = {key: stored[key] for key in (place.params if place else varied) if key in stored}
    if FAILURE_NOTE in experiment.notes:
        return SweepRun(params, error=experiment.notes[FAILURE_NOTE])
    baseline = sheets.get(experiment.baseline_experiment_id or "")
    result = ExperimentResult.of(sheet, [], dataset_items=[], url="", baseline=baseline)
    return SweepRun(params, result, error_of_all(sheet))
