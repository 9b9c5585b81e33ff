"""Creating an experiment. Whatever is wrong with the request is refused before anything runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike
from typing import Any, TypeAlias

from opengrade.analysis.groups import check_group_by
from opengrade.client import Client
from opengrade.client.logs import storable_params
from opengrade.client.test_sets import DatasetLike, TestSet, read_test_set, store_test_set
from opengrade.experiments.experiment import Experiment
from opengrade.experiments.options import check_count
from opengrade.experiments.resume import find_earlier, reopen
from opengrade.experiments.revision import read_git
from opengrade.metrics.ids import field_named
from opengrade.metrics.plan import Metric
from opengrade.models.base import new_id, now
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.plain import plain
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.results.experiment import ExperimentResult
from opengrade.results.lookup import find_experiment
from opengrade.runtime.instance import Runtime
from opengrade.scoring.metrics_sets import default_set, make_plan, set_for
from opengrade.scoring.session import open_session_judge, runtime_for
from opengrade.scoring.setup import Setup

Baseline: TypeAlias = str | PathLike[str] | ExperimentResponse | ExperimentResult | None
DocId: TypeAlias = Callable[[Any], Any] | str | None
MAX_REPEATS = 100
_NO_CONTENT = "Stored without questions, documents or answers (capture_content=False)."


@dataclass
class Request:
    """What the entry points ask for, under their own parameters' names."""

    name: str | None
    metrics: Sequence[Metric] | None
    params: Mapping[str, Any] | None
    baseline: Any
    version: str | None
    git: bool | Mapping[str, Any]
    repeats: int
    group_by: str | None
    metrics_set_id: str | None = None
    app_config_id: str | None = None
    app_config_alias: str | None = None
    retrieval_k: int | None = None
    doc_id: DocId = None
    resume: bool = False
    timeout: float = 600.0
    stem: str = "experiment"
    """What a default name starts with."""

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, MAX_REPEATS)
        if not isinstance(self.git, bool | Mapping):
            raise TypeError("git takes True, False, or a dict such as {'commit': '...'}.")
        if not isinstance(self.name, str | None):
            raise TypeError(f"name takes a text, not a {type(self.name).__name__}.")
        if self.resume and not self.name:
            raise ValueError("resume=True needs name=, which says what to continue.")
        if self.app_config_id and self.app_config_alias:
            raise ValueError("Pass app_config_id or app_config_alias, not both.")
        if not (self.doc_id is None or callable(self.doc_id) or isinstance(self.doc_id, str)):
            raise TypeError("doc_id takes a function of one document, or a metadata key.")
        if self.metrics is not None and not isinstance(self.metrics, str | Mapping):
            self.metrics = list(self.metrics) if hasattr(self.metrics, "__iter__") else self.metrics


def start_experiment(
    name: str | None = None,
    *,
    dataset: DatasetLike,
    metrics: Sequence[Metric] | None = None,
    metrics_set_id: str | None = None,
    params: Mapping[str, Any] | None = None,
    baseline: Baseline = None,
    project: str | None = None,
    version: str | None = None,
    git: bool | Mapping[str, Any] = True,
    task_type: str | None = None,
    app_config_id: str | None = None,
    app_config_alias: str | None = None,
    repeats: int = 1,
    group_by: str | None = None,
    og: Any = None,
    client: Client | None = None,
    doc_id: DocId = None,
) -> Experiment:
    """Create an experiment for a loop of your own. The arguments are those of `evaluate`."""
    request = Request(
        name,
        metrics,
        params,
        baseline,
        version,
        git,
        repeats,
        group_by,
        metrics_set_id,
        app_config_id,
        app_config_alias,
        doc_id=doc_id,
    )
    runtime = runtime_for(og, client, project)
    return open_experiment(runtime, read_test_set(runtime, dataset, task_type), request)


def default_name(stem: str) -> str:
    return f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"


def prepare(runtime: Runtime, test_set: TestSet, request: Request) -> tuple[Setup, str | None]:
    """Check the metrics, groups and baseline, and store the dataset. Gives the baseline's id."""
    judge = open_session_judge(runtime)
    plan = make_plan(
        runtime,
        request.metrics,
        request.metrics_set_id,
        judge,
        test_set.items,
        retrieval_k=request.retrieval_k,
        columns=test_set.dataset.columns,
    )
    if request.group_by is not None:
        check_group_by(test_set.items, request.group_by)
    store_test_set(runtime, test_set, request.group_by)
    doc_id = request.doc_id
    setup = Setup(plan, judge, timeout=request.timeout)
    if doc_id is not None:
        setup.id_field = field_named(doc_id if isinstance(doc_id, str) else "id")
        setup.doc_id = doc_id if callable(doc_id) else None
    if request.baseline is None:
        return setup, None
    found = find_experiment(
        runtime, request.baseline, finished=True, dataset_id=test_set.dataset.id
    )
    return setup, found.id


def open_experiment(runtime: Runtime, test_set: TestSet, request: Request) -> Experiment:
    client = Client.of(runtime)
    setup, baseline_id = prepare(runtime, test_set, request)
    wanted = _describe(client, test_set, request, setup)
    wanted.baseline_experiment_id = baseline_id
    if request.resume and (earlier := find_earlier(runtime, wanted)):
        experiment, setup.resumed = reopen(runtime, earlier, wanted), True
    else:
        runtime.store.create_experiment(experiment := wanted)
    return Experiment(
        client=client,
        experiment=experiment,
        items=test_set.items,
        metrics_set_id=experiment.metrics_set_id,
        score_on_server=bool(setup.plan.entries),
        local_metrics=setup.plan.local,
        baseline_id=experiment.baseline_experiment_id,
        repeats=request.repeats,
        group_by=experiment.group_by,
        setup=setup,
    )


def check_resumable(runtime: Runtime, test_set: TestSet, request: Request, setup: Setup) -> None:
    find_earlier(
        runtime, _describe(Client.of(runtime), test_set, replace(request, git=False), setup)
    )


def _describe(
    client: Client, test_set: TestSet, request: Request, setup: Setup
) -> ExperimentResponse:
    runtime, settings = client.runtime, client.runtime.settings
    params = _params(client, request)
    git = read_git(False if request.git is True and settings.disable_git else request.git)
    commit = str((git or {}).get("commit") or "")[:7]
    specs = [scorer.spec for scorer in setup.plan.scorers]
    notes = {
        "dataset": test_set.describe(),
        CONTENT_NOTE: None if settings.capture_content else _NO_CONTENT,
    }
    uses_default = request.metrics is None and request.retrieval_k is None
    set_id = request.metrics_set_id or (
        default_set(runtime).id if uses_default else set_for(runtime, setup.plan)
    )
    experiment = ExperimentResponse(
        id=new_id(),
        project_id=runtime.project.id,
        name=request.name or default_name(request.stem),
        dataset_id=test_set.dataset.id,
        version=str(request.version or settings.version or commit) or None,
        git=git,
        app_config_id=params.get("app_config_id") if _has_app_config(request) else None,
        metrics_set_id=set_id,
        status="running",
        created_at=now(),
        n_items=len(test_set.items),
        repeats=request.repeats,
        group_by=request.group_by,
        retrieval_k=request.retrieval_k,
        metrics=specs,
        notes={topic: note for topic, note in notes.items() if note} | setup.plan.notes,
        started_with=plain({"params": params, "metrics": specs, "doc_id": setup.id_field}),
    )
    experiment.experiment_model_config = params
    return experiment


def _has_app_config(request: Request) -> bool:
    return bool(request.app_config_id or request.app_config_alias)


def _params(client: Client, request: Request) -> dict[str, Any]:
    if _has_app_config(request):
        config = client.app_configs.find(request.app_config_id, request.app_config_alias)
        fields = {"name", "version", "content_hash", "prompt", "model", "retrieval"}
        return {"app_config_id": config.id, **config.model_dump(include=fields)}
    params = storable_params(request.params)
    return params if request.retrieval_k is None else params | {"eval_mode": "retrieval"}
