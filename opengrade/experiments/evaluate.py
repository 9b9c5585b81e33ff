"""The entry points that run an app, or only its retrieval, over a dataset."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, TypeAlias

from opengrade.client import Client
from opengrade.client.test_sets import DatasetLike, read_test_set
from opengrade.concurrency.loops import awaitable_twin
from opengrade.corpus import CorpusSource
from opengrade.experiments.experiment import Experiment
from opengrade.experiments.opening import open_experiment, run_experiment
from opengrade.experiments.options import Baseline, RunOptions, check_count
from opengrade.experiments.planning import default_name, plan_experiment
from opengrade.experiments.running import checked_app
from opengrade.metrics.plan import Metric
from opengrade.models.documents import DocId
from opengrade.models.items import DatasetItemResponse
from opengrade.results.experiment import ExperimentResult
from opengrade.scoring.session import runtime_for

App: TypeAlias = Callable[[DatasetItemResponse], Any] | object
"""A function of one item, a framework's object, `adapt(...)` of either, or `"module:attribute"`."""


def evaluate(
    *,
    dataset: DatasetLike,
    task: App,
    metrics: Sequence[Metric] | None = None,
    metrics_set_id: str | None = None,
    name: str | None = None,
    params: Mapping[str, Any] | None = None,
    baseline: Baseline = None,
    max_concurrency: int = 1,
    project: str | None = None,
    version: str | None = None,
    git: bool | Mapping[str, Any] = True,
    task_type: str | None = None,
    app_config_id: str | None = None,
    app_config_alias: str | None = None,
    raise_on_error: bool = False,
    timeout: float = 600.0,
    repeats: int = 1,
    group_by: str | None = None,
    og: Any = None,
    client: Client | None = None,
    item_timeout: float | None = None,
    resume: bool = False,
    executor: Executor | None = None,
    doc_id: DocId = None,
    cache: bool = False,
    corpus: CorpusSource | None = None,
) -> ExperimentResult:
    """Run `task` on every item, score it, store it, and compare it with a baseline.

    Args:
        dataset: A file, a folder, rows, a data frame, or a stored dataset's name or id.
        task: A function of one item, or a LangChain or LlamaIndex app as it is.
        metrics: Built-in names, dicts and functions. None is the project's default set.
        metrics_set_id: A stored set of built-in metrics to use instead.
        name: Need not be unique. By default the task's name and the time.
        params: Settings to store with the experiment, and to show beside a baseline's.
        baseline: An experiment's id, name, `alias:<name>`, result or exported file.
        max_concurrency: How many items run at once; with an executor, within each batch.
        project: Another project than the instance's.
        version: By default the short commit.
        git: True reads the commit from the checkout or CI; a dict sets it.
        task_type: Stored with the dataset; inferred by default.
        app_config_id: A stored app config, whose snapshot replaces `params`.
        app_config_alias: The same, by its alias.
        raise_on_error: Stop at the first task that raises, instead of scoring it 0.
        timeout: Seconds to wait on scoring that makes no progress. It never limits a task.
        repeats: Runs for each item. They are averaged, and flaky items are counted.
        group_by: A metadata field, or a dotted path, to report means by.
        og: The instance to use instead of the active one.
        client: The store to use instead of the instance's.
        item_timeout: Seconds after which a task counts as failed.
        resume: Continue the latest experiment of this name and dataset.
        executor: Run the items on a process pool or a cluster.
        doc_id: A metadata key, or a function of a retrieved document, that gives its id.
        corpus: The documents that the app searches: a folder, a map of id to text, or a list.
            Each stretch of them in an answer prompt is then a retrieved document.
        cache: Answer the app's model and embedding calls from disk if they were made before.
    """
    return _run(dataset, task, RunOptions.from_arguments(locals()))


def evaluate_retrieval(
    *,
    dataset: DatasetLike,
    retriever: Callable[..., Any] | object,
    k: int = 5,
    metrics: Sequence[Metric] | None = None,
    name: str | None = None,
    params: Mapping[str, Any] | None = None,
    baseline: Baseline = None,
    max_concurrency: int = 1,
    project: str | None = None,
    version: str | None = None,
    git: bool | Mapping[str, Any] = True,
    doc_id: DocId = None,
    raise_on_error: bool = False,
    timeout: float = 600.0,
    repeats: int = 1,
    group_by: str | None = None,
    client: Client | None = None,
    og: Any = None,
    item_timeout: float | None = None,
    resume: bool = False,
    executor: Executor | None = None,
    cache: bool = False,
    corpus: CorpusSource | None = None,
) -> ExperimentResult:
    """Score retrieval alone, by default with hit, recall and MRR at `k`.

    `retriever` is a framework's retriever, chain or engine, or a function that returns documents,
    best first. A function gets the item, or the question if its first parameter is named `query`,
    `question`, `text` or `q`. The other arguments are those of `evaluate`.
    """
    check_count("k", k)
    return _run(dataset, retriever, RunOptions.from_arguments(locals(), retrieval_k=k))


aevaluate = awaitable_twin(evaluate)
aevaluate_retrieval = awaitable_twin(evaluate_retrieval)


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
    corpus: CorpusSource | None = None,
) -> Experiment:
    """Create an experiment for a loop of your own. The arguments are those of `evaluate`."""
    options = RunOptions.from_arguments(locals())
    runtime = runtime_for(og, client, project)
    options = options.with_settings(runtime.settings)
    test_set = read_test_set(runtime, dataset, task_type)
    return open_experiment(plan_experiment(runtime, test_set, options), test_set, options)


def _run(dataset: DatasetLike, app: App, options: RunOptions) -> ExperimentResult:
    runtime = runtime_for(options.og, options.client, options.project)
    options = options.with_settings(runtime.settings)
    test_set = read_test_set(runtime, dataset, options.task_type)
    checked = checked_app(app, test_set.items, options)
    options = replace(options, name=options.name or default_name(checked.target.name))
    return run_experiment(plan_experiment(runtime, test_set, options), test_set, checked, options)
