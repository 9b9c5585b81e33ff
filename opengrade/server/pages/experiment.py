"""One experiment: its verdict, means, diagnosis and items. And promoting it to an alias."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response

from opengrade.analysis import browsing
from opengrade.analysis.columns import ERRORED
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import summarize
from opengrade.models.errors import OpengradeAPIError
from opengrade.reporting import comparison as versus
from opengrade.reporting import failures, usage
from opengrade.reporting.experiment import Findings, never_applied, remark_lines
from opengrade.reporting.groups import weakest_first
from opengrade.results.stored import sweep_size
from opengrade.server.pages.item import item_page
from opengrade.server.pages.selection import Selecting
from opengrade.server.pages.sheets import is_changing
from opengrade.server.pages.visit import Page, PageNumber, Visit, Visiting, go_to

_UNKNOWN = browsing.Selection(stage="unknown")
router = APIRouter()


@router.get("/experiments/{experiment_id}")
def experiment_page(
    visit: Visiting,
    selection: Selecting,
    experiment_id: str,
    item: str | None = None,
    repeat: int = 0,
    undo: str | None = None,
    page: PageNumber = 1,
) -> Response:
    experiment = visit.store.get_experiment(experiment_id)
    visit.enter(experiment.project_id)
    if item is not None:
        return item_page(visit, experiment, item, repeat, selection, undo)
    baseline_id = experiment.baseline_experiment_id
    baseline = visit.store.get_experiment(baseline_id) if baseline_id else None
    sheet, theirs = visit.sheets.get(experiment), visit.sheets.get(baseline) if baseline else None
    return visit.show(
        "experiment.html",
        experiment=experiment,
        baseline=baseline,
        dataset=visit.store.get_dataset(experiment.dataset_id),
        aliases=visit.aliases(),
        live=is_changing(sheet, experiment) or (baseline is not None and theirs is None),
        sheet=sheet,
        **(
            _findings(visit, sheet, theirs) | _items(visit, sheet, selection, page) if sheet else {}
        ),
    )


@router.post("/experiments/{experiment_id}/promote")
def promote(
    visit: Visiting,
    experiment_id: str,
    alias: Annotated[str, Form(max_length=200)] = "",
    note: Annotated[str, Form(max_length=2000)] = "",
) -> Response:
    experiment = visit.store.get_experiment(experiment_id)
    if not (name := alias.strip().removeprefix("alias:")):
        raise OpengradeAPIError(422, "Give the alias a name, such as 'production'.")
    project = visit.enter(experiment.project_id)
    visit.store.set_alias(project.id, name, experiment.id, note.strip() or None)
    return go_to(visit.url("experiments", experiment.id))


def _findings(visit: Visit, sheet: ScoreSheet, baseline: ScoreSheet | None) -> dict[str, Any]:
    summary = summarize(sheet)
    comparison = None
    if baseline:
        comparison = visit.sheets.compare(
            sheet, baseline, sweep_size(visit.store, sheet.experiment)
        ).figures
    kinds, n_unknown = browsing.masks(sheet, ()), failures.count_unknown(sheet)
    n_failed = int(kinds["failed"].sum())
    n_blamed = sum(n for stage, n in summary.diagnosis.items() if stage != "ok")
    return {
        "n_failed": n_failed,
        "n_unblamed": max(n_failed - n_blamed - n_unknown, 0),
        "n_unscored": int(kinds["unscored"].sum()),
        "unknown_stage": failures.unknown_stage(n_unknown),
        "summary": summary,
        "comparison": comparison,
        "versus": versus,
        "metrics": [row for row in summary.evaluators if not never_applied(row)],
        "remarks": list(remark_lines(Findings(sheet, summary, comparison, baseline))),
        "diagnosis": failures.diagnosis(summary, n_unknown),
        "errors": failures.errors(summary),
        "funnel": browsing.funnel(sheet),
        "groups": weakest_first(summary),
        "usage": list(usage.lines(sheet, baseline)),
    }


def _items(
    visit: Visit, sheet: ScoreSheet, selection: browsing.Selection, number: int
) -> dict[str, Any]:
    experiment = sheet.experiment
    labels = visit.store.get_labels(experiment.id)
    kinds, narrowed = browsing.masks(sheet, labels), browsing.narrowed(sheet, selection)
    ordered = browsing.in_order(sheet, selection.order)
    chosen = ordered[(kinds[selection.show] & narrowed)[ordered]]
    page = Page.of(number, len(chosen), visit.items_a_page)
    positions = chosen[page.rows].tolist()
    shuffled = browsing.in_order(sheet, "random")
    unlabelled = shuffled[kinds["unlabelled"][shuffled]]
    ids = sheet.ids.take(positions)
    found = visit.store.get_items(experiment.dataset_id, ids)
    return {
        "selection": selection,
        "counts": {show: int((mask & narrowed).sum()) for show, mask in kinds.items()},
        "is_stage_unknown": browsing.narrowed(sheet, _UNKNOWN),
        "errored": ERRORED,
        "page": page,
        "positions": positions,
        "items": {item.id: item for item in found},
        "repeats": visit.repeats_to_open(experiment, ids, selection.metric),
        "labels": labels,
        "sample": sheet.ids[unlabelled[0]] if len(unlabelled) else None,
    }
