"""Watching each rate against its own past, and making an alert of a rise.

The rates are read from the stored traces at every check, so late spans and late feedback count
once, and deleted traces not at all.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from opengrade.models.plain import digest
from opengrade.models.traces import FEEDBACK, Alert, TraceFilter, TraceSummary
from opengrade.runtime.instance import Runtime
from opengrade.stats.rises import Rise, find_rise, level_of_a_check

ERRORS = "errors"
_PAST, _MOST_PAST = 10_000, 100_000
_EXAMPLES = 3
_UNTIL = "until_ns"
_WORDS = {ERRORS: "Errors", FEEDBACK: "Thumbs-down"}


class _Outcome(NamedTuple):
    start_ns: int
    failed: bool
    trace_id: str


def find_alerts(
    runtime: Runtime,
    metrics: Collection[str],
    *,
    sample: float,
    checked_ns: int | None,
    seconds_apart: float,
) -> Iterator[Alert]:
    """An alert for each rate that has risen since its last one. `metrics` are identities."""
    outcomes = _outcomes(_recent_traces(runtime, sample, checked_ns), metrics)
    earlier = runtime.store.list_alerts(runtime.project.id, limit=None)
    last_alerts = {alert.subject: alert for alert in reversed(earlier)}
    level = level_of_a_check(max(len(outcomes), len(metrics) + 2), seconds_apart)
    for subject, series in outcomes.items():
        last = last_alerts.get(subject)
        if last is not None:  # Its past begins anew, so that one rise gives one alert.
            series = [one for one in series if one.start_ns > last.details.get(_UNTIL, 0)]
        n_new = sum(one.start_ns >= checked_ns for one in series) if checked_ns else 0
        if rise := find_rise([one.failed for one in series], level, n_new):
            id_ = digest([runtime.project.id, subject, last and last.id])[:16]
            yield _alert(id_, subject, series[rise.start :], rise)


def _recent_traces(runtime: Runtime, sample: float, checked_ns: int | None) -> list[TraceSummary]:
    """All since the last check, and enough before it to show what is usual. Oldest first."""
    store, project = runtime.store, runtime.project.id
    n_new = checked_ns and store.count_traces(project, TraceFilter(live=True, since_ns=checked_ns))
    limit = (n_new or 0) + min(round(_PAST / sample), _MOST_PAST)
    return store.list_traces(project, TraceFilter(live=True), limit=limit)[::-1]


def _outcomes(lines: list[TraceSummary], metrics: Collection[str]) -> dict[str, list[_Outcome]]:
    outcomes: defaultdict[str, list[_Outcome]] = defaultdict(list)
    for line in lines:
        failed = {
            s.name: s.failed for s in line.scores if s.metric in metrics and s.value is not None
        }
        failed[ERRORS] = line.error is not None
        failed[FEEDBACK] = any(score.name == FEEDBACK and score.failed for score in line.scores)
        for subject, has_failed in failed.items():
            outcomes[subject].append(_Outcome(line.start_ns, has_failed, line.id))
    return outcomes


def _alert(id_: str, subject: str, since: list[_Outcome], rise: Rise) -> Alert:
    failures = [one.trace_id for one in since if one.failed]
    began = datetime.fromtimestamp(since[0].start_ns / 1e9, UTC)
    message = (
        f"{_WORDS.get(subject, f'Failures of {subject}')} rose from {rise.usual_rate:.1%} to "
        f"{rise.rate:.1%} since {began:%Y-%m-%d %H:%M} UTC: {len(failures):,} of "
        f"{len(since):,} traces."
    )
    details = {"failed": len(failures), "traces": len(since), _UNTIL: since[-1].start_ns}
    times, examples = (since[0].start_ns, time.time_ns()), failures[::-1][:_EXAMPLES]
    return Alert(id_, subject, message, *times, rise.rate, rise.usual_rate, examples, details)
