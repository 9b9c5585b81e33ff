"""What every store does.

Methods are thread-safe, atomic and safe to retry. An unknown id raises OpengradeAPIError with
status 404, a conflict raises it with 409, and a store that can't be reached or written raises
OpengradeConnectionError. Lists of experiments, datasets and traces come newest first.
A remote store may apply a large write of runs or spans in several parts.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from opengrade.models.catalog import (
    AppConfigAliasResponse,
    AppConfigResponse,
    ExperimentAliasResponse,
    MetricsSetResponse,
    ProjectResponse,
)
from opengrade.models.deletion import Deletion, Selection
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, DatasetResponse
from opengrade.models.runs import Run, RunScores
from opengrade.models.scores import MetricSpec
from opengrade.models.traces import (
    Alert,
    Span,
    Trace,
    TraceBucket,
    TraceFilter,
    TraceScore,
    TraceSummary,
)


class Store(Protocol):
    def close(self) -> None: ...

    def health(self) -> dict[str, str]:
        """`{"status": "ok"}` if the database answers."""

    # Projects

    def ensure_project(self, name: str, slug: str | None = None) -> ProjectResponse:
        """The project of that name, created if there is none."""

    def list_projects(self) -> list[ProjectResponse]: ...

    # Datasets

    def save_dataset(
        self, dataset: DatasetResponse, items: Sequence[DatasetItemResponse]
    ) -> DatasetResponse:
        """The stored version with that name and `content_hash`; else a new one.

        A new version is numbered one past the name's highest, and at least `dataset.version`.
        The items' own `dataset_id` is ignored. If items were added to the name's last version,
        one more version follows, with these items and those.
        """

    def append_items(
        self, dataset_id: str, items: Sequence[DatasetItemResponse]
    ) -> DatasetResponse:
        """Add to that version or, if an experiment used it, to its name's next version.

        An item that is already there is passed over; another with the same id is a conflict.
        """

    def replace_item(
        self, dataset_id: str, item_id: str, item: DatasetItemResponse | None
    ) -> DatasetResponse:
        """Correct an item or, with None, remove it, in the version that `append_items` would use.

        The item keeps its id and its place. Correcting one that is not there is unknown.
        """

    def get_dataset(self, dataset_id: str) -> DatasetResponse:
        """The description, without `items`."""

    def list_datasets(self, project_id: str, name: str | None = None) -> list[DatasetResponse]: ...

    def get_items(
        self,
        dataset_id: str,
        ids: Sequence[str] | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[DatasetItemResponse]:
        """Items in dataset order."""

    # Experiments

    def create_experiment(self, experiment: ExperimentResponse) -> None:
        """Does nothing if the id is already there."""

    def update_experiment(self, experiment_id: str, changes: dict[str, Any]) -> ExperimentResponse:
        """Set fields by name, to plain JSON values.

        `experiment_model_config`, `experiment_metrics` and `notes` are merged key by key, and a
        note set to None is removed. Changing the params of an experiment that is `completed`, or
        that has an app config, is a conflict.
        """

    def get_experiment(self, experiment_id: str) -> ExperimentResponse: ...

    def list_experiments(
        self,
        project_id: str,
        name: str | None = None,
        sweep: str | None = None,
        search: str | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[ExperimentResponse]:
        """`sweep` matches that param; `search` is part of a name, version, param or alias."""

    # Runs

    def write_runs(self, experiment_id: str, runs: Sequence[Run]) -> None:
        """Each run replaces any with the same item and repeat.

        An item loses its label when the answer that was judged is replaced by another.
        """

    def write_scores(
        self, experiment_id: str, updates: Sequence[RunScores], metrics: Sequence[MetricSpec] = ()
    ) -> None:
        """Merge scores into their runs, and `metrics` into the experiment's, by name.

        The diagnosis of each run is replaced. A run that is not stored is unknown.
        """

    def get_runs(
        self, experiment_id: str, item_ids: Sequence[str] | None = None, stages: bool = False
    ) -> list[Run]:
        """Runs in no particular order. `Run.stages` is empty unless asked for."""

    def get_run_page(
        self, experiment_id: str, after: tuple[str, int] | None, limit: int, stages: bool = False
    ) -> list[Run]:
        """The runs that follow that item id and repeat, in an order that never changes."""

    def count_runs(self, experiment_id: str) -> int: ...

    def put_sheet(self, experiment_id: str, sheet: bytes, revision: int | None = None) -> None:
        """Keep the experiment's scores in the compact form that analysis reads. Only a cache.

        With the `revision` that the sheet was made from, it is dropped if that is out of date.
        """

    def get_sheet(self, experiment_id: str) -> bytes | None:
        """None if runs or scores were written since `put_sheet`."""

    def set_label(self, experiment_id: str, item_id: str, label: int | None) -> None:
        """Record a person's verdict on an item: 1 right, 0 wrong, None to take it back."""

    def get_labels(self, experiment_id: str) -> dict[str, int]: ...

    # Aliases, metrics sets and app configs

    def set_alias(
        self, project_id: str, alias: str, experiment_id: str, note: str | None = None
    ) -> ExperimentAliasResponse:
        """An experiment that is not `completed` is a conflict."""

    def list_aliases(self, project_id: str) -> list[ExperimentAliasResponse]:
        """Where each alias points now."""

    def alias_history(self, project_id: str, alias: str) -> list[ExperimentAliasResponse]:
        """Newest first; empty for an alias that was never set."""

    def save_metrics_set(self, metrics_set: MetricsSetResponse) -> MetricsSetResponse:
        """The name's latest version if its entries are equal, else its next version.

        Saving one with `is_project_default` takes that mark from the project's other sets.
        """

    def list_metrics_sets(self, project_id: str) -> list[MetricsSetResponse]: ...

    def save_app_config(self, config: AppConfigResponse) -> AppConfigResponse:
        """Stored as the next version of its name, unless the id is already there."""

    def list_app_configs(self, project_id: str) -> list[AppConfigResponse]: ...

    def set_app_config_alias(
        self, project_id: str, alias: str, app_config_id: str
    ) -> AppConfigAliasResponse: ...

    def list_app_config_aliases(self, project_id: str) -> list[AppConfigAliasResponse]: ...

    # Traces

    def write_spans(self, project_id: str, spans: Sequence[Span]) -> None:
        """A trace's spans may come in any order and over several calls."""

    def write_trace_scores(self, project_id: str, scores: Sequence[TraceScore]) -> None:
        """Each replaces any with the same trace, name and user. It may come before its trace."""

    def list_traces(
        self,
        project_id: str,
        where: TraceFilter | None = None,
        offset: int = 0,
        limit: int | None = 100,
    ) -> list[TraceSummary]:
        """By when they began, each with its scores."""

    def list_arrivals(
        self, project_id: str, after: int = 0, where: TraceFilter | None = None, limit: int = 1000
    ) -> list[TraceSummary]:
        """The traces whose `arrival` is past `after`, lowest first.

        Going on from the last one's misses none. A trace comes again if it gets more spans.
        """

    def last_arrival(self, project_id: str) -> int:
        """The highest `arrival` in the project, or 0."""

    def count_traces(self, project_id: str, where: TraceFilter | None = None) -> int: ...

    def trace_buckets(
        self, project_id: str, width_ns: int, where: TraceFilter | None = None
    ) -> list[TraceBucket]:
        """Counts and means for each multiple of `width_ns` in which traces began, oldest first."""

    def list_score_names(self, project_id: str) -> list[str]:
        """The names of the scores on the project's traces, in order."""

    def get_traces(self, trace_ids: Sequence[str]) -> list[Trace]:
        """Those that exist, in the order asked for."""

    def bound_traces(self, experiment_id: str, item_id: str, repeat: int = 0) -> list[str]:
        """Ids of the traces that hold a span bound to that run."""

    def list_bindings(self, experiment_id: str) -> list[tuple[str, int, str]]:
        """Item id, repeat and trace id for all runs at once: far faster than asking for each."""

    def list_bound_trace_ids(self, experiment_id: str) -> list[str]:
        """Just the trace id of each binding, which is faster still."""

    # Monitoring

    def get_state(self, project_id: str, name: str) -> dict[str, Any] | None:
        """What `put_state` last kept under that name."""

    def put_state(self, project_id: str, name: str, state: dict[str, Any]) -> None:
        """Keep a little plain JSON, such as a cursor. It must hold no user's text."""

    def add_alert(self, project_id: str, alert: Alert) -> bool:
        """False, with nothing changed, if the project has an alert with that id."""

    def list_alerts(
        self, project_id: str, since_ns: int = 0, limit: int | None = 100
    ) -> list[Alert]:
        """Those created at `since_ns` or later, newest first."""

    # Deleting

    def delete(
        self, project_id: str, selection: Selection, dry_run: bool = False, compact: bool = True
    ) -> Deletion:
        """Delete for good, also from the home folder, and list what remains.

        It takes several transactions: if it is cut short, calling it again finishes it. `compact`
        rewrites a SQLite file, or vacuums PostgreSQL. A team server wants a key that may delete.
        """
