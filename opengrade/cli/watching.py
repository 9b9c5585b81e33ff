"""From a policy's `monitor:` section to checks, their remarks and an exit code."""

import os
import time
from pathlib import Path
from string import Template

import typer

from opengrade.analysis.gate.policy import JudgeSettings, Monitor
from opengrade.analysis.gate.reading import read_any_policy
from opengrade.cli.exits import CRASHED, GATE_FAILED, PASSED
from opengrade.cli.options import open_runtime
from opengrade.cli.output import Output, say
from opengrade.cli.running import judge_of, load_metrics
from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError
from opengrade.models.secrets import describe_error
from opengrade.models.times import age_of
from opengrade.monitoring.check import Check, run_check
from opengrade.monitoring.scoring import Watch
from opengrade.monitoring.telling import check_webhook
from opengrade.reporting.text import clean_block
from opengrade.runtime.active import Activation


class Watcher:
    """Runs a policy's monitor. Alerts go to stdout, and all else to stderr."""

    def __init__(
        self, path: Path, project: str | None, project_id: str | None, store: str | None
    ) -> None:
        self._output = Output()
        self._output.reserve()
        policy = read_any_policy(path)
        if policy.monitor is None:
            raise ValueError(f"{path} needs a section like `monitor: {{metrics: [groundedness]}}`.")
        if not (project or project_id):
            project, project_id = policy.project, policy.project_id
        store = store or policy.api_base_url or policy.base_url
        self._runtime = open_runtime(project, project_id, store)
        self._watch = _watch_of(policy.monitor, policy.evaluate.judge)
        self._webhook = policy.monitor.webhook and _webhook_of(policy.monitor.webhook)

    def check_once(self, *, backlog: bool) -> None:
        """Check, and exit. An outage is no pass, since traces or alerts were left behind."""
        check = self._check(backlog, 3600)
        is_stuck = check.progress.outage or check.webhook_problem
        raise typer.Exit(GATE_FAILED if check.n_alerts else CRASHED if is_stuck else PASSED)

    def keep_checking(self, every: str, *, backlog: bool) -> None:
        """Check until interrupted. Once a check has worked, a store's outage is waited out."""
        seconds = age_of(every, "--every").total_seconds()
        if seconds <= 0:
            raise ValueError("--every must be more than 0, such as 1m.")
        self._check(backlog, seconds)
        while True:
            time.sleep(seconds)
            try:
                self._check(False, seconds)
            except (OpengradeConnectionError, OpengradeAPIError) as error:
                say(f"The check failed, and will be made again: {describe_error(error)}")

    def _check(self, backlog: bool, seconds: float) -> Check:
        with Activation(self._runtime):
            check = run_check(
                self._runtime,
                self._watch,
                lambda text: self._output.line(clean_block(text)),
                webhook=self._webhook,
                backlog=backlog,
                seconds_apart=seconds,
            )
        _remark_on(check)
        return check


def _remark_on(check: Check) -> None:
    progress = check.progress
    say(f"Traces scored: {len(progress.scored):,}. New alerts: {check.n_alerts}.")
    for name, reason in progress.errors.items():
        say(f"{name} could not score some traces: {reason}")
    if progress.is_capped:
        say(
            "The judge's daily cap is reached, so traces go unjudged until midnight UTC. "
            "Lower `sample` to spread the cap over the day."
        )
    if progress.outage:
        say(f"{progress.outage} The next check goes on from there.")
    if check.webhook_problem:
        say(f"The webhook took no alert ({check.webhook_problem}). The next check sends it again.")


def _watch_of(settings: Monitor, gates_judge: JudgeSettings | None) -> Watch:
    judge = settings.judge or gates_judge
    if judge is None and os.environ.get("OPENGRADE_JUDGE_MODEL", "").strip():
        judge = JudgeSettings()
    return Watch(
        metrics=list(load_metrics(settings.metrics)),
        sample=settings.sample,
        judge=judge_of(judge) if judge else None,
        max_calls_per_day=settings.max_calls_per_day,
        max_usd_per_day=settings.max_usd_per_day,
    )


def _webhook_of(written: str) -> str:
    """The URL, with each `${NAME}` read from the environment."""
    template = Template(written)
    for name in template.get_identifiers():
        if f"${{{name}}}" in written and not os.environ.get(name):
            raise ValueError(f"{name} is not set, and the webhook's URL is read from it.")
    check_webhook(url := template.safe_substitute(os.environ).strip())
    return url
