"""The one point at which credentials are taken out of what a program gives its store.

It lies in front of every kind of store, and of the outbox. The caller's records are never changed,
so runs are scored on the real text. Spans are not read again: `tracing.values` hides theirs when
they are made, since they also go to collectors.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from opengrade.models.catalog import AppConfigResponse, MetricsSetResponse
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, DatasetResponse
from opengrade.models.runs import Run, RunScores
from opengrade.models.scores import MetricSpec
from opengrade.models.scrubbed import (
    Scored,
    scrub_items,
    scrub_runs,
    scrub_scores,
    secrets_of,
    without_quotes,
)
from opengrade.models.secrets import scrub_text, without_secrets
from opengrade.models.traces import TraceScore
from opengrade.store.protocol import Store

Model = TypeVar("Model", bound=BaseModel)
Record = TypeVar("Record", DatasetItemResponse, Run)
_ITEMS_REMEMBERED = 16_384


def hiding_secrets(store: Store) -> Store:
    """Wrap a store so that no credential reaches it."""
    return store if isinstance(store, _HidingStore) else cast(Store, _HidingStore(store))


class _HidingStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._secrets: dict[str, set[str]] = {}
        """By item, the words of its and its runs' credentials. Later scores may quote them."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def save_dataset(self, dataset: DatasetResponse, items: Sequence[DatasetItemResponse]) -> Any:
        hidden = self._remembering(items, scrub_items(items))
        return self._store.save_dataset(_scrub_model(dataset), hidden)

    def append_items(self, dataset_id: str, items: Sequence[DatasetItemResponse]) -> Any:
        return self._store.append_items(dataset_id, scrub_items(items))

    def create_experiment(self, experiment: ExperimentResponse) -> None:
        self._store.create_experiment(_scrub_model(experiment))

    def update_experiment(self, experiment_id: str, changes: dict[str, Any]) -> Any:
        return self._store.update_experiment(experiment_id, without_secrets(changes))

    def write_runs(self, experiment_id: str, runs: Sequence[Run]) -> None:
        hidden = self._remembering(runs, scrub_runs(runs))
        self._store.write_runs(experiment_id, self._without_quotes(hidden))

    def write_scores(
        self, experiment_id: str, updates: Sequence[RunScores], metrics: Sequence[MetricSpec] = ()
    ) -> None:
        specs = list(map(_scrub_model, metrics))
        hidden = self._without_quotes(scrub_scores(updates))
        self._store.write_scores(experiment_id, hidden, specs)

    def write_trace_scores(self, project_id: str, scores: Sequence[TraceScore]) -> None:
        self._store.write_trace_scores(project_id, list(map(_scrub_trace_score, scores)))

    def set_alias(
        self, project_id: str, alias: str, experiment_id: str, note: str | None = None
    ) -> Any:
        return self._store.set_alias(project_id, alias, experiment_id, note and scrub_text(note))

    def save_metrics_set(self, metrics_set: MetricsSetResponse) -> Any:
        return self._store.save_metrics_set(_scrub_model(metrics_set))

    def save_app_config(self, config: AppConfigResponse) -> Any:
        return self._store.save_app_config(_scrub_model(config))

    def _remembering(self, given: Sequence[Record], hidden: list[Record]) -> list[Record]:
        """Note the credentials of each record that was altered, and return `hidden`."""
        for record, copy in zip(given, hidden, strict=True):
            if copy is not record:
                id_ = record.item_id if isinstance(record, Run) else record.id
                self._secrets[id_] = self._secrets.pop(id_, set()) | secrets_of(record)
        for id_ in list(self._secrets)[:-_ITEMS_REMEMBERED]:
            self._secrets.pop(id_, None)
        return hidden

    def _without_quotes(self, runs: list[Scored]) -> list[Scored]:
        if not self._secrets:
            return runs
        found = ((run, self._secrets.get(run.item_id)) for run in runs)
        return [without_quotes(run, words) if words else run for run, words in found]


def _scrub_model(model: Model) -> Model:
    fields = model.model_dump(mode="json", by_alias=True)
    hidden = without_secrets(fields)
    return model if hidden is fields else model.model_validate(hidden)


def _scrub_trace_score(score: TraceScore) -> TraceScore:
    texts = [score.label, score.explanation, score.metadata]
    if (hidden := without_secrets(texts)) is texts:
        return score
    return replace(score, label=hidden[0], explanation=hidden[1], metadata=hidden[2])
