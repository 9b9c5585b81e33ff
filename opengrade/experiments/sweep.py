"""One experiment for each configuration, on the same test set."""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

from opengrade.apps.targets import check_sweep_function
from opengrade.client import Client
from opengrade.client.test_sets import DatasetLike, read_test_set
from opengrade.concurrency.loops import awaitable_twin
from opengrade.corpus import CorpusSource
from opengrade.experiments.configuration import Configuration
from opengrade.experiments.options import Baseline, RunOptions, check_count
from opengrade.experiments.planning import default_name, plan_experiment
from opengrade.experiments.rounds import run_in_rounds, run_to_the_end
from opengrade.experiments.uncut import share_uncut_recall
from opengrade.metrics.plan import Metric
from opengrade.models.documents import DocId
from opengrade.models.items import DatasetItemResponse
from opengrade.results.links import Links
from opengrade.results.membership import Place
from opengrade.results.sweep import SweepResult
from opengrade.results.sweep_runs import SweepRun, number_twins
from opengrade.scoring.session import runtime_for


def sweep(
    *,
    dataset: DatasetLike,
    task: Callable[..., Any] | str | None = None,
    retriever: Callable[..., Any] | str | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    variants: Sequence[Mapping[str, Any]] | None = None,
    metrics: Sequence[Metric] | None = None,
    name: str | None = None,
    params: Mapping[str, Any] | None = None,
    baseline: Baseline = None,
    k: int = 5,
    max_concurrency: int = 1,
    repeats: int = 1,
    group_by: str | None = None,
    project: str | None = None,
    version: str | None = None,
    git: bool | Mapping[str, Any] = True,
    task_type: str | None = None,
    raise_on_error: bool = False,
    timeout: float = 600.0,
    og: Any = None,
    client: Client | None = None,
    item_timeout: float | None = None,
    resume: bool = False,
    executor: Executor | None = None,
    doc_id: DocId = None,
    corpus: CorpusSource | None = None,
    cache: bool = False,
    early_stop: bool = False,
) -> SweepResult:
    """Run every combination in `grid`, or each of `variants`, one after another, and rank them.

    `task` or `retriever` is a function of `(item, params)` that returns an output, documents, or
    a chain or engine to run on the item. A function of `params` alone builds the app once for
    each configuration. With `early_stop`, a configuration is stopped once it is clearly worse than
    the best, on the metric that ranks them. The other arguments are those of
    `evaluate` and `evaluate_retrieval`.
    """
    if (task is None) == (retriever is None):
        raise ValueError("Pass either task= (a whole app) or retriever= (retrieval only).")
    check_count("k", k)
    options = RunOptions.from_arguments(locals(), retrieval_k=None if task else k)
    function, configurations = task or retriever, _configurations(grid, variants)
    check_sweep_function(function)
    if executor is not None:
        from opengrade.experiments.cluster import check_sendable

        check_sendable(options, function, configurations, params)
    runtime = runtime_for(og, client, project)
    options = options.with_settings(runtime.settings)
    test_set = read_test_set(runtime, dataset, task_type)
    name, runs = name or default_name("sweep"), [SweepRun(own) for own in configurations]
    number_twins(runs)
    with closing(plan_experiment(runtime, test_set, options)) as plan:
        plan.is_shared, began = True, time.time()
        places = [Place(began, at, list(map(str, run.params))) for at, run in enumerate(runs)]
        configured = [
            Configuration(run, place, name, plan, test_set, function, options)
            for run, place in zip(runs, places, strict=True)
        ]
        for configuration in configured if resume else ():
            configuration.check_resumable()
        _run_all(configured, test_set.items, early_stop)
        share_uncut_recall(plan, runs)
    results = [one.result.experiment for one in runs if one.result]
    names = list(dict.fromkeys(spec.name for found in results for spec in found.metrics))
    return SweepResult(name, runs, Links(runtime.settings, runtime.project.id).sweep(name), names)


asweep = awaitable_twin(sweep)


def _run_all(
    configured: Sequence[Configuration], items: Sequence[DatasetItemResponse], early_stop: bool
) -> None:
    run = run_in_rounds if early_stop else run_to_the_end
    try:
        run(configured, items)
    except BaseException as error:
        for configuration in configured:
            configuration.abort(error)
        raise


def _configurations(
    grid: Mapping[str, Sequence[Any]] | None, variants: Sequence[Mapping[str, Any]] | None
) -> list[dict[str, Any]]:
    if (grid is None) == (variants is None):
        raise ValueError("Pass either grid={'top_k': [3, 5]} or variants=[{'top_k': 3}, ...].")
    if grid is not None:
        for key, values in grid.items():
            if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
                raise ValueError(f"grid[{key!r}] must be a list of values. Write [{values!r}].")
        combinations = itertools.product(*grid.values()) if grid else ()
        variants = [dict(zip(grid, values, strict=True)) for values in combinations]
    configurations = list(variants or ())
    if not all(isinstance(variant, Mapping) for variant in configurations):
        raise TypeError("Each of variants must be a dict of params.")
    if not configurations:
        raise ValueError("The sweep has no configuration. Give each param at least one value.")
    return [dict(variant) for variant in configurations]
