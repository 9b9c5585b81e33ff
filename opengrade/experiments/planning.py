"""What is checked and worked out before an experiment runs. A sweep does it once for all its runs.

Whatever is wrong with the metrics, the groups or the baseline is refused here, at no cost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from opengrade.analysis.groups import check_group_by
from opengrade.client import Client
from opengrade.client.logs import storable_params
from opengrade.client.test_sets import TestSet, store_test_set
from opengrade.corpus import read_corpus
from opengrade.experiments.git import read_edits, read_git
from opengrade.experiments.options import RunOptions
from opengrade.metrics.plan import Metric, MetricPlan
from opengrade.models.base import new_id, now
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import plain
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.results.lookup import find_experiment
from opengrade.runtime.instance import Runtime
from opengrade.scoring.defaults import add_defaults_of
from opengrade.scoring.metrics_sets import default_set, make_plan, set_for
from opengrade.scoring.session import open_session_judge

if TYPE_CHECKING:
    from opengrade.corpus.stretches import StretchFinder
    from opengrade.judge import JudgeSession

_NO_CONTENT = "Stored without questions, documents or answers (capture_content=False)."


@dataclass
class ExperimentPlan:
    """The options, resolved: the scorers and their judge, the baseline and the commit."""

    runtime: Runtime
    metrics: MetricPlan
    judge: "JudgeSession | None"
    metrics_set_id: str | None = None
    baseline_id: str | None = None
    git: dict[str, Any] | None = None
    edits: str | None = None
    """A hash of what is not committed, in a dirty checkout."""
    corpus: "StretchFinder | None" = None
    answers_hash: str | None = None
    """Where answers that exist already are scored, a hash of them."""
    is_shared: bool = False
    """True in a sweep, which closes the plan itself. Otherwise its one experiment does."""

    def close(self) -> None:
        """Stop the judge's calls and close its connections."""
        if self.judge is not None:
            self.judge.close()


def plan_experiment(runtime: Runtime, test_set: TestSet, options: RunOptions) -> ExperimentPlan:
    """Check the options, index the corpus, store the dataset, and read the commit."""
    plan = plan_scoring(runtime, test_set, options)
    if options.group_by is not None:
        check_group_by(test_set.items, options.group_by)
    if options.corpus is not None:
        from opengrade.corpus.stretches import StretchFinder

        plan.corpus = StretchFinder(read_corpus(options.corpus))
    store_test_set(runtime, test_set, options.group_by)
    if options.baseline is not None:
        dataset_id = test_set.dataset.id
        baseline = find_experiment(runtime, options.baseline, finished=True, dataset_id=dataset_id)
        if baseline.status == "stopped":
            raise ValueError(
                f"{baseline.name!r} was stopped early, so it can't be a baseline. Finish it by "
                "running its sweep with resume=True and without early_stop."
            )
        plan.baseline_id = baseline.id
        add_defaults_of(baseline.metrics, plan.metrics, answers=not options.retrieval_only)
    plan.metrics_set_id = _metrics_set_id(runtime, plan.metrics, options)
    plan.git = read_git(
        False if options.git is True and runtime.settings.disable_git else options.git
    )
    if plan.git and plan.git.get("dirty"):
        plan.edits = read_edits()
    return plan


def plan_scoring(runtime: Runtime, test_set: TestSet, options: RunOptions) -> ExperimentPlan:
    """Open the judge, and make and check the scorers. Nothing is stored."""
    judge, metrics = open_session_judge(runtime), options.metrics
    if isinstance(metrics, Iterator):  # planning may read it twice
        metrics = list(metrics)
    metric_plan = make_plan(
        runtime,
        metrics,
        options.metrics_set_id,
        judge,
        test_set.items,
        retrieval_k=options.retrieval_k,
        columns=test_set.dataset.columns,
    )
    return ExperimentPlan(runtime, metric_plan, judge)


def plan_by_hand(
    runtime: Runtime,
    experiment: ExperimentResponse,
    items: Sequence[DatasetItemResponse],
    metrics: Sequence[Metric],
    metrics_set_id: str | None,
) -> ExperimentPlan:
    """Plan an experiment that the user created through the client, and store it as running."""
    judge = open_session_judge(runtime)
    metric_plan = make_plan(runtime, metrics, metrics_set_id, judge, items)
    experiment.metrics = [scorer.spec for scorer in metric_plan.scorers]
    experiment.status = "running"
    changed = ("repeats", "group_by", "baseline_experiment_id", "metrics", "status")
    changes = {name: getattr(experiment, name) for name in changed}
    runtime.store.update_experiment(experiment.id, plain(changes))
    return ExperimentPlan(runtime, metric_plan, judge)


def default_name(stem: str) -> str:
    """The stem, followed by the local time."""
    return f"{stem}-{datetime.now():%Y%m%d-%H%M%S}"


def describe_experiment(
    plan: ExperimentPlan, test_set: TestSet, options: RunOptions
) -> ExperimentResponse:
    """Make the record of a new experiment, without storing it."""
    settings, params = plan.runtime.settings, _params(plan.runtime, options)
    commit = str((plan.git or {}).get("commit") or "")[:7]
    specs = [scorer.spec for scorer in plan.metrics.scorers]
    notes = {
        "dataset": test_set.describe(),
        CONTENT_NOTE: None if settings.capture_content else _NO_CONTENT,
    }
    experiment = ExperimentResponse(
        id=new_id(),
        project_id=plan.runtime.project.id,
        name=options.name or default_name("experiment"),
        dataset_id=test_set.dataset.id,
        version=str(options.version or settings.version or commit) or None,
        git=plan.git,
        baseline_experiment_id=plan.baseline_id,
        app_config_id=params.get("app_config_id") if options.has_app_config else None,
        metrics_set_id=plan.metrics_set_id,
        status="running",
        created_at=now(),
        n_items=len(test_set.items),
        repeats=options.repeats,
        group_by=options.group_by,
        retrieval_k=options.retrieval_k,
        metrics=specs,
        notes={topic: note for topic, note in notes.items() if note} | plan.metrics.notes,
        started_with=plain(
            {"params": params, "metrics": specs, "doc_id": options.id_field, "edits": plan.edits}
        ),
    )
    if plan.answers_hash is not None:
        experiment.started_with["answers"] = plan.answers_hash
    if plan.corpus is not None:
        experiment.started_with["corpus"] = plan.corpus.corpus.content_hash
    experiment.experiment_model_config = params
    return experiment


def _metrics_set_id(runtime: Runtime, metrics: MetricPlan, options: RunOptions) -> str | None:
    if options.metrics_set_id:
        return options.metrics_set_id
    if options.metrics is None and not options.retrieval_only:
        return default_set(runtime).id
    return set_for(runtime, metrics)


def _params(runtime: Runtime, options: RunOptions) -> dict[str, Any]:
    if options.has_app_config:
        configs = Client.of(runtime).app_configs
        config = configs.find(options.app_config_id, options.app_config_alias)
        fields = {"name", "version", "content_hash", "prompt", "model", "retrieval"}
        return {"app_config_id": config.id, **config.model_dump(include=fields)}
    params = storable_params(options.params)
    return params | {"eval_mode": "retrieval"} if options.retrieval_only else params
