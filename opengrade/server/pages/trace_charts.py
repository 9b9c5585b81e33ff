"""The traces that a filter shows, charted over time, with the monitor's alerts."""

import time
from dataclasses import dataclass, replace

from fastapi import APIRouter, Response

from opengrade.analysis.timeline import Series, bucket_width, timeline
from opengrade.models.traces import TraceFilter
from opengrade.reporting import usage, wording
from opengrade.server.pages.trace_filters import Filtering
from opengrade.server.pages.visit import Visit, Visiting

_DEFAULT_PERIODS = [hours * 3600 * 10**9 for hours in (1, 24, 7 * 24, 30 * 24)]
_CLOCK_SKEW_NS = 86_400 * 10**9
"""A trace from further in the future would push all others off the charts."""
_LAST_NS = 2**63 - 1
router = APIRouter()


@dataclass(frozen=True)
class Period:
    """The time that the charts span, in whole buckets."""

    start_ns: int
    end_ns: int
    width_ns: int
    width_name: str

    @classmethod
    def holding(cls, first_ns: int, last_ns: int) -> "Period":
        """The one that holds both moments."""
        width, name = bucket_width(last_ns - first_ns)
        return cls(first_ns // width * width, (last_ns // width + 1) * width, width, name)


@router.get("/traces/charts")
def charts_page(visit: Visiting, filters: Filtering) -> Response:
    project, where = visit.choose_project(), filters.where()
    period = project and _period(visit, project, where)
    series: list[Series] = []
    if project and period:
        where = replace(where, since_ns=max(where.since_ns or 0, period.start_ns))
        where = replace(where, until_ns=min(where.until_ns or _LAST_NS, period.end_ns))
        buckets = visit.store.trace_buckets(project, period.width_ns, where)
        series = timeline(buckets) if buckets else []
    return visit.show(
        "traces/charts.html",
        filters=filters,
        where=where,
        score_names=visit.store.list_score_names(project) if project else [],
        period=period,
        series=series,
        alerts=visit.store.list_alerts(project) if project else [],
        figure=_figure,
    )


def _period(visit: Visit, project: str, where: TraceFilter) -> Period | None:
    """From `since` on. Else the hour, day, week or at most 30 days that hold all the traces."""
    now = time.time_ns()
    until_ns = where.until_ns if where.until_ns is not None else now + _CLOCK_SKEW_NS
    in_time = TraceFilter(live=where.live, since_ns=where.since_ns, until_ns=until_ns)
    newest = visit.store.list_traces(project, in_time, limit=1)
    if not newest:
        return None
    last = min(where.until_ns - 1, now) if where.until_ns else now
    if where.since_ns is not None:
        return Period.holding(where.since_ns, max(last, newest[0].start_ns))
    last = newest[0].start_ns
    for length in _DEFAULT_PERIODS:
        first = max(last - length, 0)
        if not visit.store.list_traces(project, replace(in_time, until_ns=first), limit=1):
            break
    return Period.holding(first, last)


def _figure(series: Series, value: float) -> str:
    """A value in the unit of its series."""
    match series.kind:
        case "volume":
            return f"{value:,.0f}"
        case "errors":
            return f"{value * 100:.3g}%"
        case "latency":
            return usage.duration(value) if value else "0 ms"
        case "cost":
            return usage.dollars(value)
    return wording.score(value)
