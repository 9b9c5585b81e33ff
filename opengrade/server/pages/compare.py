"""Many experiments in a plot and a table, ranked if they are a sweep; or two, item by item."""

from typing import Any, Literal

from fastapi import APIRouter, Response

from opengrade.analysis import changes
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.trends import differently_scored, figure_names, figures
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.reporting import comparison as versus
from opengrade.reporting import usage
from opengrade.server.pages.sheets import is_changing
from opengrade.server.pages.sweep import sweep_view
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
    view: dict[str, Any] = {"rows": rows, "board": None, "live": False}
    if sweep:
        view |= sweep_view(visit, sweep, rows, y if y in names else None)
    if y not in names:
        y = (view["board"] and view["board"].metric) or next(iter(names), "")
    x = x if x in names else _LATENCY if _LATENCY in names else names[:2][-1] if names else ""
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
        **view,
    )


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
