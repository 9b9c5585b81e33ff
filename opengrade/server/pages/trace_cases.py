"""Making test cases of traces: of one, with its gold, or of all that a filter shows."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Form, Response

from opengrade.datasets import DatasetError, load_dataset
from opengrade.models.base import new_id, now
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, DatasetResponse
from opengrade.results.trace_cases import (
    case_from_trace,
    cases_from_traces,
    gold_offers,
    why_no_case,
)
from opengrade.results.traces import TraceResult, read_traces
from opengrade.server.pages.case_form import Typed, edited, fields_of
from opengrade.server.pages.trace_filters import Filtering
from opengrade.server.pages.traces import find_trace
from opengrade.server.pages.visit import Visit, Visiting, go_to

_MOST_TRACES = 5000
_BATCH = 200
DatasetName = Annotated[str, Form(max_length=200, pattern=r"\S")]
router = APIRouter()


@router.get("/traces/cases")
def ask_for_all(visit: Visiting, filters: Filtering) -> Response:
    project = visit.choose_project()
    return visit.show(
        "traces/cases.html",
        filters=filters,
        count=visit.store.count_traces(project, filters.where()) if project else 0,
        most=_MOST_TRACES,
        datasets=_dataset_names(visit, project) if project else [],
    )


@router.post("/traces/cases")
def add_all(visit: Visiting, filters: Filtering, project: str, dataset: DatasetName) -> Response:
    project = visit.enter(project).id
    lines = visit.store.list_traces(project, filters.where(), limit=_MOST_TRACES + 1)
    if len(lines) > _MOST_TRACES:
        raise OpengradeAPIError(422, f"A page adds up to {_MOST_TRACES:,} traces. Filter further.")
    try:
        cases = cases_from_traces(_read(visit, project, [line.id for line in lines]))
    except DatasetError as error:
        raise OpengradeAPIError(422, str(error)) from error
    latest = _latest(visit, project, dataset)
    known = {item.id for item in visit.store.get_items(latest.id, [case.id for case in cases])}
    new = [case for case in cases if case.id not in known]
    return visit.show(
        "traces/added.html",
        dataset=visit.store.append_items(latest.id, new),
        n_traces=len(lines),
        n_new=len(new),
        n_known=len(known),
        notes=cases.notes,
    )


@router.get("/traces/{trace_id}/dataset")
def ask_for_one(visit: Visiting, trace_id: str) -> Response:
    trace, _, project = find_trace(visit, trace_id)
    item, problem = _case(trace), why_no_case(trace)
    return visit.show(
        "traces/case.html",
        trace=trace,
        item=item,
        problem=problem,
        fields=fields_of(item),
        offers=[] if problem else gold_offers(trace),
        datasets=_dataset_names(visit, project),
    )


@router.post("/traces/{trace_id}/dataset")
def add_one(
    visit: Visiting,
    trace_id: str,
    typed: Typed,
    dataset: DatasetName,
    relevant: Annotated[list[int] | None, Form()] = None,
) -> Response:
    trace, _, project = find_trace(visit, trace_id)
    item = edited(_case(trace), typed)
    for key, ticked in _case(trace, relevant or ()).metadata.items():
        item.metadata[key] = list(dict.fromkeys([*ticked, *item.metadata.get(key, ())]))
    item.id = load_dataset([{"input": item.input}])[0].id  # It follows from the input.
    try:
        saved = visit.store.append_items(_latest(visit, project, dataset).id, [item])
    except OpengradeAPIError as error:
        if error.status != 409:
            raise
        message = f"The dataset {dataset!r} already has this input. Open that case to correct it."
        raise OpengradeAPIError(409, message) from error
    return go_to(visit.url("datasets", saved.id, added=item.id))


def _case(trace: TraceResult, relevant: Sequence[int] = ()) -> DatasetItemResponse:
    """The trace's case or, if its call can't be repeated, an empty one to be written by hand."""
    if why_no_case(trace):
        return DatasetItemResponse(id=trace.id, source_trace_id=trace.id)
    try:
        return case_from_trace(trace, relevant=relevant)
    except DatasetError as error:
        raise OpengradeAPIError(422, str(error)) from error


def _read(visit: Visit, project: str, ids: list[str]) -> Iterator[TraceResult]:
    for start in range(0, len(ids), _BATCH):
        yield from read_traces(visit.store, project, ids[start : start + _BATCH])


def _latest(visit: Visit, project: str, name: str) -> DatasetResponse:
    """The latest version of that name, which is made if there is none."""
    if versions := visit.store.list_datasets(project, name.strip()):
        return versions[0]
    new = DatasetResponse(id=new_id(), project_id=project, name=name.strip(), created_at=now())
    return visit.store.save_dataset(new, [])


def _dataset_names(visit: Visit, project: str) -> list[str]:
    return list(dict.fromkeys(found.name for found in visit.store.list_datasets(project)))
