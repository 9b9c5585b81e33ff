"""Running an app over an experiment's items: check it, choose a driver, and feed the ledger."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opengrade.apps.targets import make_target
from opengrade.client.logs import Logs
from opengrade.experiments.caching import building
from opengrade.experiments.conversations import driver_for
from opengrade.experiments.drivers import Driver
from opengrade.experiments.ledger import Ledger
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions
from opengrade.integrations.target import Target
from opengrade.models.base import new_id
from opengrade.models.items import DatasetItemResponse
from opengrade.models.runs import Run
from opengrade.reporting.progress import progress
from opengrade.runtime.active import current_runtime
from opengrade.scoring.doc_ids import detach_documents


@dataclass(frozen=True)
class CheckedApp:
    """How to call the user's app here, and what a worker process needs to work that out anew."""

    target: Target
    given: Any
    sweep_params: Mapping[str, Any] | None
    token: str = field(default_factory=new_id)
    """Tells a worker whether it has loaded this app."""
    rotation: str = field(default_factory=new_id)
    """Shared by apps that take turns, which a worker therefore keeps side by side."""


def checked_app(
    given: Any,
    items: Iterable[DatasetItemResponse],
    options: RunOptions,
    sweep_params: Mapping[str, Any] | None = None,
) -> CheckedApp:
    """Work out how to call the app, and refuse it if it can't take an item or reach a worker."""
    with building(options.cache_folder):
        target = make_target(given, options.retrieval_only, sweep_params)
    for item in items:
        target.check(item)
    if options.executor is not None:
        from opengrade.experiments.cluster import check_sendable

        check_sendable(options, given, sweep_params)
    return CheckedApp(target, given, sweep_params)


def run_items(
    app: CheckedApp, planned: list[LiveRun], ledger: Ledger, options: RunOptions, logs: Logs
) -> None:
    """Make the planned runs, and wait for their scores. `logs` takes what workers log."""
    experiment, settings = ledger.experiment, current_runtime().settings
    executor = options.executor
    prepare_scoring(ledger, options)
    if app.target.note:
        current_runtime().say_once(app.target.note)
        ledger.writer.update({"notes": {"target": app.target.note}})
    if executor is None:
        driver = driver_for(app.target, planned, options)
    else:
        from opengrade.experiments.cluster import Assignment, OnExecutor

        assignment = Assignment(
            app.given,
            app.sweep_params,
            options.for_workers(),
            settings.capture_content,
            traced=not settings.disabled,
            token=app.token,
            rotation=app.rotation,
        )
        driver = OnExecutor(executor, assignment, planned, logs)
    with progress(experiment.name, len(planned), quiet=settings.quiet) as advance:
        _collect(driver, ledger, advance, options.raise_on_error)


def prepare_scoring(ledger: Ledger, options: RunOptions) -> None:
    """Give slow metrics their threads. With one, they take turns with an app in this process."""
    threads = options.max_concurrency
    take_turns = threads == 1 and options.executor is None
    ledger.scoring.background.use_threads(threads, take_turns=take_turns)


def take_finished_runs(runs: Sequence[Run], ledger: Ledger, options: RunOptions) -> None:
    """Give the experiment runs that exist already, and wait for their scores."""
    experiment, quiet = ledger.experiment, current_runtime().settings.quiet
    prepare_scoring(ledger, options)
    runs = [run for run in runs if (run.item_id, run.repeat) not in ledger.runs]  # on a resume
    with progress(experiment.name, len(runs), quiet=quiet) as advance:
        for run in runs:
            live = LiveRun(ledger.items[run.item_id], run, run.output, experiment_id=experiment.id)
            live.already_scored = tuple(run.scores)
            detach_documents(run, options.doc_id)
            ledger.accept(live, advance)
            ledger.keep_up()
        ledger.scoring.background.drain()


def _collect(
    driver: Driver, ledger: Ledger, advance: Callable[[], None], raise_on_error: bool
) -> None:
    try:
        for live in driver:
            ledger.accept(live, advance)
            if raise_on_error and live.exception is not None:
                raise live.exception
            ledger.check_judge()
            ledger.keep_up()
    finally:
        for live in driver.stop():
            ledger.accept(live)
    ledger.scoring.background.drain()
