"""One item of an experiment, and a person's label on it."""

from dataclasses import asdict
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Form, Response

from opengrade.analysis import browsing
from opengrade.analysis.evidence import marked_lists
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.waterfall import waterfall
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.evidence import why_unknown
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_quotes
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.models.runs import Run
from opengrade.models.traces import Trace
from opengrade.scoring.cases import is_retrieval_only
from opengrade.server.pages.agents import compared_calls, conversation_around
from opengrade.server.pages.selection import Selecting
from opengrade.server.pages.visit import Visit, Visiting, go_to

_SHOWN_TRACES = 20
_LABELS = {"right": 1, "wrong": 0, "none": None}
router = APIRouter()


class Place(NamedTuple):
    """An item among those that the filters let through."""

    previous: str | None = None
    next: str | None = None
    number: int | None = None
    total: int = 0
    page: int = 1
    """The page of the list that has it."""


class Step(NamedTuple):
    """Where J or K leads."""

    item: str
    repeat: int | None


def item_page(
    visit: Visit,
    experiment: ExperimentResponse,
    item_id: str,
    repeat: int,
    selection: browsing.Selection,
    undo: str | None = None,
) -> Response:
    """Show one run. `undo` is the item that was labelled on the way here."""
    item = _item(visit, experiment, item_id)
    if not 0 <= repeat < experiment.repeats:
        raise OpengradeAPIError(404, f"{experiment.name!r} has no repeat {repeat}.")
    runs = {run.repeat: run for run in visit.store.get_runs(experiment.id, [item_id], stages=True)}
    run, labels = runs.get(repeat), visit.store.get_labels(experiment.id)
    sheet = visit.sheets.get(experiment)
    place = _place(sheet, item_id, selection, labels, visit.items_a_page) if sheet else Place()
    if undo is not None:
        place = place._replace(previous=undo)
    back, forth = _neighbours(visit, experiment, place, selection.metric)
    if repeat in (failing := browsing.repeats_shown(runs.values(), selection)):
        steps = [back, *(Step(item_id, n or None) for n in failing), forth]
        at = failing.index(repeat) + 1
        back, forth = steps[at - 1], steps[at + 1]
    return visit.show(
        "item.html",
        experiment=experiment,
        item=item,
        run=run,
        repeat=repeat,
        runs=runs,
        hidden=CONTENT_NOTE in experiment.notes,
        has_answer=not is_retrieval_only(experiment),
        quotes=gold_quotes(item),
        lists=marked_lists(item, run, experiment) if run else [],
        traces=[(trace, waterfall(trace)) for trace in _traces(visit, experiment, run)],
        label=labels.get(item_id),
        n_labels=len(labels),
        undo=undo if undo in labels else None,
        place=place,
        steps=(back, forth),
        tools=compared_calls(item, run, experiment),
        turns=conversation_around(visit, experiment, sheet, item_id, repeat),
        why_no_documents=_why_no_documents(experiment, run),
    )


@router.post("/experiments/{experiment_id}/label")
def label_item(
    visit: Visiting,
    selection: Selecting,
    experiment_id: str,
    item: str,
    label: Annotated[Literal["right", "wrong", "none"], Form()],
    then: str | None = None,
) -> Response:
    """Ids come in the address, since a form would change the line ends in them."""
    experiment = visit.store.get_experiment(experiment_id)
    visit.enter(experiment.project_id)
    visit.store.set_label(experiment.id, _item(visit, experiment, item).id, _LABELS[label])
    shown = item if then is None or label == "none" else then
    repeat = visit.repeats_to_open(experiment, [shown], selection.metric).get(shown)
    query = {"item": shown, "repeat": repeat, "undo": None if shown == item else item}
    return go_to(visit.url("experiments", experiment.id, **query, **asdict(selection)))


def _neighbours(
    visit: Visit, experiment: ExperimentResponse, place: Place, metric: str | None
) -> list[Step | None]:
    """The items before and after, each at the repeat that best shows its failure."""
    ids = [place.previous, place.next]
    repeats = visit.repeats_to_open(experiment, [id_ for id_ in ids if id_ is not None], metric)
    return [None if id_ is None else Step(id_, repeats.get(id_)) for id_ in ids]


def _why_no_documents(experiment: ExperimentResponse, run: Run | None) -> str | None:
    """Say why a run's documents are unknown, unless the app seems to have none at all."""
    if run is None or run.error is not None or run.documents is not None:
        return None
    if experiment.retrieval_seen or run.documents_source in ("unknown_answer_call", "not_logged"):
        return why_unknown(run.documents_source)
    if run.evidence and run.evidence.prompts:
        return "the answer's prompt was seen, but no search. Pass corpus= to find them in it."
    return None


def _item(visit: Visit, experiment: ExperimentResponse, item_id: str) -> DatasetItemResponse:
    for item in visit.store.get_items(experiment.dataset_id, [item_id]):
        return item
    raise OpengradeAPIError(404, f"The experiment {experiment.name!r} has no item {item_id!r}.")


def _traces(visit: Visit, experiment: ExperimentResponse, run: Run | None) -> list[Trace]:
    """The run's own, then those that were bound to it."""
    if run is None:
        return []
    bound = visit.store.bound_traces(experiment.id, run.item_id, run.repeat)
    ids = dict.fromkeys(filter(None, [run.trace_id, *bound]))
    return visit.store.get_traces(list(ids)[:_SHOWN_TRACES])


def _place(
    sheet: ScoreSheet,
    item_id: str,
    selection: browsing.Selection,
    labels: dict[str, int],
    page_size: int,
) -> Place:
    chosen = browsing.masks(sheet, labels)[selection.show] & browsing.narrowed(sheet, selection)
    position = sheet.ids.index(item_id)
    # An item that was just labelled may have left the selection, but still has neighbours in it.
    is_member, total, chosen[position] = chosen[position], int(chosen.sum()), True
    ordered = browsing.in_order(sheet, selection.order)
    ordered = ordered[chosen[ordered]]
    at = int((ordered == position).argmax())
    return Place(
        sheet.ids[ordered[at - 1]] if at else None,
        sheet.ids[ordered[at + 1]] if at + 1 < len(ordered) else None,
        at + 1 if is_member else None,
        total,
        at // page_size + 1,
    )
