"""One check of a monitor: score the new traces, look for rises, and tell of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from opengrade.monitoring import telling
from opengrade.monitoring.alerts import find_alerts
from opengrade.monitoring.scoring import Progress, Watch, score_new
from opengrade.monitoring.state import State
from opengrade.runtime.instance import Runtime


@dataclass
class Check:
    """What a check did."""

    progress: Progress
    n_alerts: int
    webhook_problem: str | None


def run_check(
    runtime: Runtime,
    watch: Watch,
    show: Callable[[str], None],
    *,
    webhook: str | None = None,
    backlog: bool = False,
    seconds_apart: float = 3600,
) -> Check:
    """Check once. Each new alert is stored, given to `show` and posted to the webhook.

    Args:
        backlog: Whether the judge scores the traces from before its first start too.
        seconds_apart: How often checks are made. More of them make each test stricter.
    """
    state, began, n_alerts = State.load(runtime), time.time_ns(), 0
    progress = score_new(runtime, watch, state, backlog=backlog)
    alerts = find_alerts(
        runtime,
        progress.identities,
        sample=watch.sample,
        checked_ns=state.checked_ns,
        seconds_apart=seconds_apart,
    )
    for alert in alerts:
        if webhook and alert.id not in state.undelivered:
            state.undelivered.append(alert.id)
            state.save(runtime)  # first, so that no crash leaves a stored alert unsent
        if runtime.store.add_alert(runtime.project.id, alert):
            show(telling.as_text(telling.describe(runtime, alert)))
            n_alerts += 1
        elif webhook:  # Another monitor raised it just now.
            state.undelivered.remove(alert.id)
    state.checked_ns = began
    state.save(runtime)
    return Check(progress, n_alerts, _deliver(runtime, state, webhook) if webhook else None)


def _deliver(runtime: Runtime, state: State, webhook: str) -> str | None:
    """Post the alerts that are due, oldest first, until one is not taken. Returns why not."""
    stored = runtime.store.list_alerts(runtime.project.id, limit=None) if state.undelivered else []
    for alert in reversed(stored):
        if alert.id in state.undelivered:
            if problem := telling.post(webhook, telling.describe(runtime, alert)):
                return problem
            state.undelivered.remove(alert.id)
            state.save(runtime)
    return None
