"""A live experiment: run its items, then finish it."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from opengrade.analysis.sheet import build_sheet
from opengrade.client import Client
from opengrade.client.logs import active_logs
from opengrade.experiments.closing import complete, settle
from opengrade.experiments.heartbeat import Heartbeat
from opengrade.experiments.ledger import Ledger
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions, check_seconds
from opengrade.experiments.planning import ExperimentPlan, plan_by_hand
from opengrade.experiments.running import CheckedApp, checked_app, run_items, take_finished_runs
from opengrade.integrations.capture import capturing
from opengrade.metrics.custom import LocalMetric
from opengrade.models.base import now
from opengrade.models.experiments import ExperimentResponse, Status
from opengrade.models.items import DatasetItemResponse, private_copy
from opengrade.models.plain import plain
from opengrade.models.runs import ItemRun, Run, run_statistics
from opengrade.results.experiment import ExperimentResult
from opengrade.results.links import Links
from opengrade.results.stored import result_of, save_sheet
from opengrade.results.views import fill_view
from opengrade.runtime.active import scoped_to
from opengrade.scoring.session import runtime_for
from opengrade.tracing.record import current_step

if TYPE_CHECKING:
    from contextvars import Token


@dataclass(init=False, repr=False, eq=False)
class Experiment:
    """An experiment that your own loop runs. Made by `start_experiment`.

    Iterate `items()`, wrap each in `run(item)`, then call `finish()`.
    As a context manager, a clean exit finishes it and sets `result`. An exception skips that;
    the runs so far stay stored.
    """

    experiment: ExperimentResponse
    baseline_id: str | None
    repeats: int
    group_by: str | None
    result: ExperimentResult | None

    def __init__(
        self,
        *,
        client: Client,
        experiment: ExperimentResponse,
        items: list[DatasetItemResponse],
        metrics_set_id: str | None,
        score_on_server: bool,
        local_metrics: list[LocalMetric],
        baseline_id: str | None,
        repeats: int = 1,
        group_by: str | None = None,
        og: Any = None,
        plan: ExperimentPlan | None = None,
        options: RunOptions | None = None,
    ) -> None:
        self.client, self.experiment, self.baseline_id = client, experiment, baseline_id
        self.metrics_set_id, self.score_on_server = metrics_set_id, score_on_server
        self.local_metrics, self.repeats, self.group_by = local_metrics, repeats, group_by
        self.result = None
        if plan is None:  # it was created through the client, not by `start_experiment`
            experiment.repeats, experiment.group_by = repeats, group_by
            experiment.baseline_experiment_id = baseline_id
            set_id = metrics_set_id if score_on_server else None
            plan = plan_by_hand(runtime_for(og, client), experiment, items, local_metrics, set_id)
        self._runtime = plan.runtime
        self._options = replace(
            options or RunOptions(), name=experiment.name, retrieval_k=experiment.retrieval_k
        )
        self._ledger = Ledger(plan, experiment, items, self._options)
        self._heartbeat = Heartbeat(self._ledger)
        self._links = Links(self._runtime.settings, experiment.project_id)
        self._entered: list[Token[Any]] = []

    @property
    def id(self) -> str:
        return self.experiment.id

    @property
    def name(self) -> str:
        return self.experiment.name

    @property
    def dataset_id(self) -> str:
        return self.experiment.dataset_id

    @property
    def url(self) -> str:
        return self._links.experiment(self.id)

    @property
    def params(self) -> dict[str, Any]:
        """The params, or the app config's snapshot when one was bound."""
        return dict(self.experiment.experiment_model_config)

    def log_params(self, /, **params: Any) -> dict[str, Any]:
        """Merge into the params and return them all. A 409 once scored, or with an app config."""
        stored = self.client.experiments.update_params(self.id, params)
        self.experiment.experiment_model_config = stored.experiment_model_config
        return self.params

    def log_metrics(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """Set experiment-level scalars, one final value for each key, and return them all."""
        logged = self.client.experiments.log_metrics(self.id, metrics)
        for holder in (self, self.result):
            if holder is not None:
                holder.experiment.experiment_metrics = dict(logged)
        return logged

    def items(self) -> list[DatasetItemResponse]:
        """The dataset's items, as copies that you may change."""
        return [private_copy(item) for item in self._ledger.items.values()]

    def runs(self) -> list[ItemRun]:
        """The runs so far, in dataset order."""
        if self.result is not None:
            return list(self.result.items)
        return [self._fill_view(live) for live in self._ledger.ordered() if live.run.ran]

    def run_task(
        self,
        task: Callable[[DatasetItemResponse], Any] | object,
        *,
        max_concurrency: int = 1,
        raise_on_error: bool = False,
        item_timeout: float | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Run a function, chain or engine on every item, `repeats` times."""
        options = replace(
            self._options,
            max_concurrency=max_concurrency,
            raise_on_error=raise_on_error,
            item_timeout=item_timeout,
            executor=executor,
        )
        self._run_app(checked_app(task, self._ledger.items.values(), options), options)

    @contextlib.contextmanager
    def run(self, item: DatasetItemResponse | str, *, repeat: int = 0) -> Iterator[ItemRun]:
        """Record one run of an item. Running the same item and repeat again replaces it.

        An exception in the block is recorded as the run's error, and propagates.
        """
        self._check_open()
        self._ledger.check_judge()
        live = LiveRun(own := self._own(item, repeat), Run(own.id, repeat), experiment_id=self.id)
        root = live.begin(self._options)
        view = ItemRun(private_copy(own), repeat, trace_id=live.run.trace_id)
        view.url = self._links.item(self.id, own.id, repeat)
        view.trace_url = view.trace_id and self._links.trace(view.trace_id)
        with self._active():
            token = current_step.set(root)
            try:
                root.record.clock_start = time.perf_counter()
                yield view
                live.take_log(view)
                live.stop()
            except BaseException as error:
                live.stop(exception=error)
                raise
            finally:
                current_step.reset(token)
                if live.interruption is None:
                    self._ledger.accept(live.conclude(self._options, view.context))
                    self._ledger.score_locally(live)
                    live.view = view
                    self._fill_view(live)
                    self._ledger.keep_up()

    def finish(
        self, *, timeout: float = 600.0, bind_timeout: float = 30.0, poll_interval: float = 1.0
    ) -> ExperimentResult:
        """Score what is left, write everything, and compare with the baseline.

        Args:
            timeout: How long to wait on scoring that makes no progress.
            bind_timeout: How long to keep trying a store that doesn't confirm the last writes.
            poll_interval: The pause between those tries.
        """
        if self.result is not None:
            return self.result
        self._check_open()
        if not self._ledger.runs:
            raise RuntimeError(
                "No item was run. Call run_task(task) or `with exp.run(item)` first."
            )
        return self._end("completed", timeout, bind_timeout, poll_interval)

    def _end(
        self, status: Status, timeout: float, bind_timeout: float = 30.0, poll_interval: float = 1.0
    ) -> ExperimentResult:
        """Finish, or with the status `stopped`, end with only the items that have run."""
        check_seconds("timeout", timeout)
        self._ledger.scoring.background.timeout = timeout
        try:
            self._ledger.scoring.background.drain()
            # Completing reads the store, which would wait for a server by its own timeout.
            self._ledger.writer.confirm(bind_timeout, poll_interval)
            if status == "completed":
                complete(self._ledger)
            else:
                settle(self._ledger)
            self._heartbeat.stop()
            self._ledger.writer.confirm(bind_timeout, poll_interval)
            self.result = self._conclude(status)
        except BaseException as error:
            self._abort(error)
            raise
        self._ledger.close()
        self.result.items += self._take_runs()
        settings = self._runtime.settings
        if settings.store and not settings.quiet and "sweep" not in self.params:
            print(f"Opengrade: {self.url}", file=sys.stderr)
        return self.result

    def __enter__(self) -> Self:
        self._entered.append(active_logs.set(self))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        active_logs.reset(self._entered.pop())
        if error is None:
            self.finish()
        elif self.result is None:
            self._abort(error)

    def _run_app(
        self,
        app: CheckedApp,
        options: RunOptions,
        items: Sequence[DatasetItemResponse] | None = None,
    ) -> None:
        """Run the app on every item, or on those of `items` that have no run yet."""
        self._check_open()
        ledger, missing_only = self._ledger, options.resume or items is not None
        planned = ledger.planned_runs(items or ledger.items.values(), missing_only=missing_only)
        with self._active():
            run_items(app, planned, ledger, options, self)

    def _take_finished(self, runs: Sequence[Run]) -> None:
        with self._active():
            take_finished_runs(runs, self._ledger, self._options)

    def _conclude(self, status: Status) -> ExperimentResult:
        """Store the means and the score sheet, and make a result that has no runs yet."""
        ledger, items = self._ledger, list(self._ledger.items.values())
        runs = [live.run for live in ledger.ordered()]
        self.experiment.status = status
        self.experiment.revision = self._runtime.store.get_experiment(self.id).revision
        sheet = build_sheet(self.experiment, items, runs)
        changes = ledger.facts() | {"status": status, "finished_at": now()}
        changes["experiment_metrics"] = run_statistics(runs)
        private = not self._runtime.settings.capture_content
        save_sheet(self._runtime.store, sheet, plain(changes), cache=not private)
        self.experiment = sheet.experiment
        return result_of(self._runtime, sheet, [], items)

    def _take_runs(self) -> Iterator[ItemRun]:
        """Empty the ledger, freeing each run as its view is made, so that both are never held."""
        for live in self._ledger.take_in_order():
            if live.run.ran:
                yield self._fill_view(live)

    def _fill_view(self, live: LiveRun) -> ItemRun:
        view = live.view or ItemRun(live.item, live.run.repeat)
        return fill_view(view, live.run, live.output, self.experiment, self._links)

    def _abort(self, error: BaseException) -> None:
        """Store what finished and mark the experiment stopped. A second failure is not raised."""
        ledger = self._ledger
        self._heartbeat.stop()
        if ledger.scoring.background.backlog:
            ledger.close()
        ledger.scoring.background.release_threads()
        status = "failed" if isinstance(error, Exception) else "cancelled"
        ledger.writer.update(plain(ledger.facts()) | {"status": status})
        ledger.writer.stop_waiting()
        with contextlib.suppress(Exception):
            ledger.writer.flush()
            self.experiment.status = status  # type: ignore[assignment]

    @contextlib.contextmanager
    def _active(self) -> Iterator[None]:
        with self._logging(), scoped_to(self._runtime), capturing():
            yield

    @contextlib.contextmanager
    def _logging(self) -> Iterator[None]:
        """Within the block, `log_metrics` and `log_params` write to this experiment."""
        token = active_logs.set(self)
        try:
            yield
        finally:
            active_logs.reset(token)

    def _check_open(self) -> None:
        if self._ledger.scoring.background.closed:
            state = "was stopped" if self.result is None else "is finished"
            raise RuntimeError(
                f"The experiment {self.name!r} {state}. Start another, or continue it with "
                "evaluate(name=..., resume=True)."
            )

    def _own(self, item: DatasetItemResponse | str, repeat: int) -> DatasetItemResponse:
        item_id = item if isinstance(item, str) else item.id
        if item_id not in self._ledger.items:
            raise ValueError(
                f"Item {item_id!r} is not in this experiment. Take it from exp.items()."
            )
        if not isinstance(repeat, int) or not 0 <= repeat < self.repeats:
            raise ValueError(f"repeat counts from 0, and repeats is {self.repeats}; got {repeat}.")
        return self._ledger.items[item_id]
