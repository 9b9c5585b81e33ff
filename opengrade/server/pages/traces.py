"""The list of traces, one trace, and turning a trace into a test case."""

from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Form, Response

from opengrade.analysis.waterfall import waterfall
from opengrade.datasets import DatasetError, load_dataset
from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID, REPEAT
from opengrade.models.base import new_id, now
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, DatasetResponse
from opengrade.models.plain import dumps
from opengrade.models.traces import Trace, TraceFilter
from opengrade.server.pages.visit import Page, PageNumber, Visit, Visiting, go_to

_SPANS_A_PAGE = 250
Field = Annotated[str, Form()]
router = APIRouter()


@router.get("/traces")
def traces(visit: Visiting, q: str = "", page: PageNumber = 1) -> Response:
    project, paging, where = visit.choose_project(), Page(page), TraceFilter(search=q.strip())
    rows = project and visit.store.list_traces(project, where, paging.start, paging.size + 1)
    return visit.show("traces.html", rows=rows or [], q=q, page=paging)


@router.get("/traces/{trace_id}")
def trace_page(visit: Visiting, trace_id: str, span: str = "", page: PageNumber = 1) -> Response:
    trace, project = _find(visit, trace_id)
    fall = waterfall(trace)
    at = next((at for at, row in enumerate(fall.rows) if row.span.span_id == span), None)
    paging = Page.of(page if at is None else at // _SPANS_A_PAGE + 1, len(fall.rows), _SPANS_A_PAGE)
    chosen = fall.rows[paging.start if at is None else at]
    return visit.show(
        "trace.html",
        trace=trace,
        fall=fall,
        page=paging,
        chosen=chosen,
        question=_as_typed(fall.rows[0].input),
        item_url=_item_url(visit, trace),
        datasets=list(dict.fromkeys(found.name for found in visit.store.list_datasets(project))),
    )


@router.post("/traces/{trace_id}/dataset")
def add_to_dataset(
    visit: Visiting,
    trace_id: str,
    dataset: Field = "",
    question: Field = "",
    reference: Field = "",
    gold: Field = "",
    is_json: Annotated[bool, Form()] = False,
) -> Response:
    trace, project = _find(visit, trace_id)
    name, question, reference = (_typed(text) for text in (dataset, question, reference))
    if not name or not question:
        raise OpengradeAPIError(422, "A test case needs an input, and a dataset to go into.")
    ids = [line.strip() for line in gold.splitlines() if line.strip()]
    row = {"input": _structure(question) if is_json else question}
    row |= {"expected_output": reference or None, "expected_doc_ids": ids or None}
    try:
        [item] = load_dataset([row])
    except DatasetError as error:
        raise OpengradeAPIError(422, str(error)) from error
    item.source_trace_id = trace.id
    saved = _append(visit, project, name, item)
    return go_to(visit.url("datasets", saved.id, added=item.id))


def _append(visit: Visit, project: str, name: str, item: DatasetItemResponse) -> DatasetResponse:
    """To the latest version of that name, which is made if there is none."""
    new = DatasetResponse(id=new_id(), project_id=project, name=name, created_at=now())
    versions = visit.store.list_datasets(project, name) or [visit.store.save_dataset(new, [])]
    try:
        return visit.store.append_items(versions[0].id, [item])
    except OpengradeAPIError as error:
        if error.status != 409:
            raise
        raise OpengradeAPIError(409, f"The dataset {name!r} already has this input.") from error


def _find(visit: Visit, trace_id: str) -> tuple[Trace, str]:
    """The trace and its project."""
    found = visit.store.get_traces([trace_id])
    project = visit.choose_project(
        lambda id_: visit.store.count_traces(id_, TraceFilter(ids=[trace_id]))
    )
    if not found or project is None:
        raise OpengradeAPIError(
            404, f"This store has no trace {trace_id!r}. One that just ended may take a second."
        )
    return found[0], project


def _item_url(visit: Visit, trace: Trace) -> str | None:
    for span in trace.spans:
        if (item := span.attributes.get(DATASET_ITEM_ID)) is not None:
            experiment, repeat = (span.attributes.get(name) for name in (EXPERIMENT_ID, REPEAT))
            return visit.url("experiments", str(experiment), item=item, repeat=repeat or None)
    return None


def _as_typed(value: Any) -> str:
    """An input as the form shows it: text as it is, and a structure as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return dumps(value).decode()


def _typed(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _structure(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise OpengradeAPIError(
            422, f"The input is not JSON ({error}). Mend it, or untick 'Read as JSON'."
        ) from error
