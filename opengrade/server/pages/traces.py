"""The list of traces, a session as a conversation, and one trace."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from opengrade.analysis.waterfall import waterfall
from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID, REPEAT
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.traces import Trace, TraceFilter, TraceSummary
from opengrade.results.traces import TraceResult, read_traces
from opengrade.server.pages.trace_filters import Filtering
from opengrade.server.pages.visit import Page, PageNumber, Visit, Visiting

_SPANS_A_PAGE = 250
_ALERTS_SHOW_FOR_NS = 7 * 86_400 * 10**9
router = APIRouter()


@router.get("/traces")
def traces(visit: Visiting, filters: Filtering, page: PageNumber = 1) -> Response:
    project, store, paging = visit.choose_project(), visit.store, Page(page)
    shown = {"filters": filters, "page": paging, "rows": [], "has_hidden": False}
    shown |= {"alerts": [], "score_names": []}
    if project:
        rows = store.list_traces(project, filters.where(), paging.start, paging.size + 1)
        shown |= {"rows": rows, "score_names": store.list_score_names(project)}
        if not filters.given and page == 1:
            shown["alerts"] = store.list_alerts(project, time.time_ns() - _ALERTS_SHOW_FOR_NS, 4)
        if not rows and not filters.source:
            shown["has_hidden"] = bool(store.list_traces(project, TraceFilter(live=False), limit=1))
    return visit.show("traces/list.html", **shown)


@router.get("/traces/session")
def session_page(
    visit: Visiting, id_: Annotated[str, Query(alias="id")], page: PageNumber = 1
) -> Response:
    store, where = visit.store, TraceFilter(session_id=id_)
    project = visit.choose_project(lambda project: store.count_traces(project, where))
    if project is None or not (total := store.count_traces(project, where)):
        raise OpengradeAPIError(404, f"This project has no session {id_!r}.")
    # The store lists the newest first, and a conversation is read from its start.
    paging = Page.of(page, total)
    size = min(paging.size, total - paging.start)
    newest_first = store.list_traces(project, where, total - paging.start - size, size)
    lines = {line.id: line for line in reversed(newest_first)}
    turns = [(lines[trace.id], trace) for trace in read_traces(store, project, list(lines))]
    return visit.show("traces/session.html", id=id_, turns=turns, page=paging)


@router.get("/traces/{trace_id}")
def trace_page(visit: Visiting, trace_id: str, span: str = "", page: PageNumber = 1) -> Response:
    trace, line, _ = find_trace(visit, trace_id)
    fall = waterfall(trace)
    at = next((at for at, row in enumerate(fall.rows) if row.span.span_id == span), None)
    paging = Page.of(page if at is None else at // _SPANS_A_PAGE + 1, len(fall.rows), _SPANS_A_PAGE)
    return visit.show(
        "traces/trace.html",
        trace=trace,
        line=line,
        fall=fall,
        page=paging,
        chosen=fall.rows[paging.start if at is None else at],
        item_url=_item_url(visit, trace),
    )


def find_trace(visit: Visit, trace_id: str) -> tuple[TraceResult, TraceSummary, str]:
    """The trace, its line in the list, and its project, which the page enters."""
    store, where = visit.store, TraceFilter(ids=[trace_id])
    if project := visit.choose_project(lambda project: store.count_traces(project, where)):
        lines, found = store.list_traces(project, where), read_traces(store, project, [trace_id])
        if lines and found:
            return found[0], lines[0], project
    raise OpengradeAPIError(
        404,
        f"This project has no trace {trace_id!r}. It may have been deleted, and one that just "
        "ended may take a second.",
    )


def _item_url(visit: Visit, trace: Trace) -> str | None:
    for span in trace.spans:
        if (item := span.attributes.get(DATASET_ITEM_ID)) is not None:
            experiment, repeat = (span.attributes.get(name) for name in (EXPERIMENT_ID, REPEAT))
            return visit.url("experiments", str(experiment), item=item, repeat=repeat or None)
    return None
