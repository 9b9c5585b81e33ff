"""Stored experiments and their aliases."""

import builtins
from collections.abc import Mapping
from typing import Any

from opengrade.analysis.groups import check_group_by
from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.client.logs import storable_metrics, storable_params
from opengrade.client.resource import Resource
from opengrade.models.base import new_id, now
from opengrade.models.catalog import ExperimentAliasResponse
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.reports import ExperimentCompareResponse, ExperimentSummaryResponse
from opengrade.models.runs import ItemRun
from opengrade.results.lookup import find_alias, find_experiment
from opengrade.results.stored import load_records, load_result, load_sheet


class Experiments(Resource):
    def create(
        self,
        project_id: str | None = None,
        *,
        name: str,
        dataset_id: str,
        model_config: Mapping[str, Any] | None = None,
        version: str | None = None,
        baseline_experiment_id: str | None = None,
        metrics_set_id: str | None = None,
    ) -> ExperimentResponse:
        """Create an experiment with no runs, to hand to `Experiment`."""
        experiment = ExperimentResponse(
            id=new_id(),
            project_id=self._project(project_id),
            name=name,
            dataset_id=dataset_id,
            version=version,
            baseline_experiment_id=baseline_experiment_id,
            metrics_set_id=metrics_set_id,
            created_at=now(),
            n_items=self._store.get_dataset(dataset_id).n_items,
        )
        experiment.experiment_model_config = storable_params(model_config)
        self._store.create_experiment(experiment)
        return experiment

    def get(self, experiment_id: str) -> ExperimentResponse:
        return self._store.get_experiment(experiment_id)

    def list_outputs(self, experiment_id: str) -> builtins.list[ItemRun]:
        return load_result(self._runtime, self.get(experiment_id)).items

    def summary(self, experiment_id: str, group_by: str | None = None) -> ExperimentSummaryResponse:
        from opengrade.analysis.summary import summarize  # loads SciPy

        return summarize(self._sheet(experiment_id, group_by))

    def compare(
        self, experiment_id: str, baseline_id: str, group_by: str | None = None
    ) -> ExperimentCompareResponse:
        from opengrade.reporting.comparison import Comparison  # loads SciPy

        return Comparison.of(self._sheet(experiment_id, group_by), self._sheet(baseline_id))

    def update_params(self, experiment_id: str, params: Mapping[str, Any]) -> ExperimentResponse:
        changes = {"experiment_model_config": storable_params(params)}
        return self._store.update_experiment(experiment_id, changes)

    def log_metrics(self, experiment_id: str, metrics: Mapping[str, float]) -> dict[str, float]:
        changes = {"experiment_metrics": storable_metrics(metrics)}
        return self._store.update_experiment(experiment_id, changes).experiment_metrics

    def get_metrics(self, experiment_id: str) -> dict[str, float]:
        return self.get(experiment_id).experiment_metrics

    def set_alias(
        self, alias: str, experiment_id: Any, note: str | None = None
    ) -> ExperimentAliasResponse:
        """Promote a finished experiment, so that `baseline="alias:<alias>"` means it."""
        experiment = find_experiment(self._runtime, experiment_id, finished=True)
        name = alias.removeprefix("alias:")
        return self._store.set_alias(experiment.project_id, name, experiment.id, note)

    def get_alias(self, alias: str) -> ExperimentAliasResponse:
        return find_alias(self._runtime, alias)

    def alias_history(self, alias: str) -> builtins.list[ExperimentAliasResponse]:
        """List the promotions to an alias, newest first."""
        return self._store.alias_history(self._project(None), alias)

    def list(self, project_id: str | None = None) -> builtins.list[ExperimentResponse]:
        """List the experiments, newest first."""
        return self._store.list_experiments(self._project(project_id))

    def _sheet(self, experiment_id: str, group_by: str | None = None) -> ScoreSheet:
        experiment = self.get(experiment_id)
        if group_by in (None, experiment.group_by):
            return load_sheet(self._store, experiment)
        experiment.group_by = group_by
        records = load_records(self._store, experiment)
        check_group_by(records.items, group_by)
        return build_sheet(experiment, records.items, records.runs)
