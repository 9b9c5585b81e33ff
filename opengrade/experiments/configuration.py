"""One experiment of a sweep, which may be run in parts. Its app is built at most once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.client.test_sets import TestSet
from opengrade.experiments.closing import settle
from opengrade.experiments.experiment import Experiment
from opengrade.experiments.opening import open_experiment
from opengrade.experiments.options import RunOptions
from opengrade.experiments.planning import ExperimentPlan, describe_experiment
from opengrade.experiments.resume import find_earlier
from opengrade.experiments.running import CheckedApp, checked_app, prepare_scoring
from opengrade.models.base import new_id
from opengrade.models.errors import OpengradeConnectionError
from opengrade.models.experiments import FAILURE_NOTE
from opengrade.models.items import DatasetItemResponse
from opengrade.models.privacy import hide_error
from opengrade.models.secrets import describe_error
from opengrade.results.membership import Place
from opengrade.results.sweep_runs import SweepRun, error_of_all


class Configuration:
    """Running it fills in its `SweepRun`. A failure ends it, and lets the others go on."""

    def __init__(
        self,
        outcome: SweepRun,
        place: Place,
        sweep_name: str,
        plan: ExperimentPlan,
        test_set: TestSet,
        function: Any,
        options: RunOptions,
    ) -> None:
        self.outcome, self._place = outcome, place
        self._plan, self._test_set, self._function = plan, test_set, function
        self._params = {**(options.params or {}), **outcome.params}
        name, stored = f"{sweep_name} [{outcome.label}]", self._params | {"sweep": sweep_name}
        self._options = replace(options, name=name, params=stored)
        self._experiment: Experiment | None = None
        self._app: CheckedApp | None = None
        self.rotation = new_id()
        """Configurations that take turns share one, so that workers keep all their apps."""

    @property
    def is_open(self) -> bool:
        """Whether it was begun, and has not ended."""
        return self._experiment is not None

    def check_resumable(self) -> None:
        """Raise if an earlier experiment of its name can't be continued."""
        wanted = describe_experiment(self._plan, self._test_set, self._options)
        find_earlier(self._plan.runtime, wanted)

    def run(self, items: Sequence[DatasetItemResponse]) -> None:
        """Make the runs that these items lack."""
        with self._turn() as experiment:
            if experiment._ledger.planned_runs(items, missing_only=True):
                self._app = self._app or checked_app(
                    self._function, self._test_set.items, self._options, self._params
                )
                app = replace(self._app, rotation=self.rotation)
                experiment._run_app(app, self._options, items)

    def scores_on(self, items: Sequence[DatasetItemResponse], *, uncut: bool) -> ScoreSheet | None:
        """Finish scoring what has run, and give these items' scores. `uncut` adds `recall@all`."""
        with self._turn() as experiment:
            ledger, ids = experiment._ledger, {item.id for item in items}
            settle(ledger, uncut=uncut)
            runs = [live.run for live in ledger.runs.values() if live.run.item_id in ids]
            return build_sheet(ledger.experiment, items, runs)
        return None

    def end(self) -> None:
        """Store the result: as finished if every item ran, and otherwise as stopped."""
        with self._turn() as experiment:
            is_whole = not experiment._ledger.planned_runs(self._test_set.items, missing_only=True)
            result = experiment._end("completed" if is_whole else "stopped", self._options.timeout)
            self.outcome.result, self.outcome.error = result, error_of_all(result.sheet)
        self._experiment = self._app = None

    def abort(self, error: BaseException) -> None:
        """Store what has run, if it is still open, and leave it to be resumed."""
        if (experiment := self._experiment) is not None:
            self._experiment = self._app = None
            experiment._abort(error)

    @contextmanager
    def _turn(self) -> Iterator[Experiment]:
        """Make this the active experiment. If the block fails, record why."""
        experiment = self._experiment = self._experiment or self._open()
        with experiment._ledger.judge_meter.counting(), experiment._logging():
            try:
                yield experiment
            except Exception as error:
                if isinstance(error, OpengradeConnectionError):
                    raise
                self._fail(experiment, error)
                if self._options.raise_on_error:
                    raise

    def _open(self) -> Experiment:
        experiment = open_experiment(self._plan, self._test_set, self._options)
        experiment._ledger.scoring.background.timeout = self._options.timeout
        prepare_scoring(experiment._ledger, self._options)
        experiment._ledger.writer.update(self._place.noted_on(experiment.experiment))
        return experiment

    def _fail(self, experiment: Experiment, error: Exception) -> None:
        runtime, why = self._plan.runtime, describe_error(error)
        self.outcome.error = why
        self.abort(error)
        note = why if runtime.settings.capture_content else hide_error(why)
        runtime.store.update_experiment(experiment.id, {"notes": {FAILURE_NOTE: note}})
