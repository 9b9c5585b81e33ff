"""One experiment for each configuration, on the same test set."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from typing import Any

from opengrade.apps.targets import check_sweep_function
from opengrade.client import Client
from opengrade.client.test_sets import DatasetLike, TestSet, read_test_set
from opengrade.concurrency.loops import awaitable_twin
from opengrade.corpus import CorpusSource
from opengrade.experiments.experiment import run_experiment
from opengrade.experiments.options import Baseline, DocId, RunOptions, check_count
from opengrade.experiments.planning import (
    ExperimentPlan,
    default_name,
    describe_experiment,
    plan_experiment,
)
from opengrade.experiments.resume import find_earlier
from opengrade.experiments.running import checked_app
from opengrade.experiments.uncut import share_uncut_recall
from opengrade.metrics.plan import Metric
from opengrade.models.errors import OpengradeConnectionError
from opengrade.models.secrets import describe_error
from opengrade.results.links import Links
from opengrade.results.sweep import SweepResult, SweepRun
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
) -> SweepResult:
    """Run every combination in `grid`, or each of `variants`, one after another, and rank them.

    `task` or `retriever` is a function of `(item, params)` that returns an output, documents, or
    a chain or engine to run on the item. A function of `params` alone builds the app once for
    each configuration. The other arguments are those of `evaluate` and `evaluate_retrieval`.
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
    options = options.with_cache(runtime.settings)
    test_set = read_test_set(runtime, dataset, task_type)
    name, runs = name or default_name("sweep"), _labelled_runs(configurations)
    with closing(plan_experiment(runtime, test_set, options)) as plan:
        plan.is_shared = True
        configured = [_Configuration(one, name, options) for one in runs]
        for configuration in configured if resume else ():
            find_earlier(runtime, describe_experiment(plan, test_set, configuration.options))
        for configuration in configured:
            configuration.run(plan, test_set, function)
        share_uncut_recall(plan, runs)
    results = [one.result.experiment for one in runs if one.result]
    names = list(dict.fromkeys(spec.name for found in results for spec in found.metrics))
    return SweepResult(name, runs, Links(runtime.settings, runtime.project.id).sweep(name), names)


asweep = awaitable_twin(sweep)


class _Configuration:
    """One experiment of a sweep. Running it fills in its `SweepRun`."""

    def __init__(self, outcome: SweepRun, sweep_name: str, options: RunOptions) -> None:
        self.outcome, self.params = outcome, {**(options.params or {}), **outcome.params}
        name, stored = f"{sweep_name} [{outcome.label}]", self.params | {"sweep": sweep_name}
        self.options = replace(options, name=name, params=stored)

    def run(self, plan: ExperimentPlan, test_set: TestSet, function: Any) -> None:
        try:
            app = checked_app(function, test_set.items, self.options, self.params)
            result = self.outcome.result = run_experiment(plan, test_set, app, self.options)
        except Exception as error:
            if self.options.raise_on_error or isinstance(error, OpengradeConnectionError):
                raise
            self.outcome.error = describe_error(error)
        else:
            if len(result.errors) == len(result.items):
                self.outcome.error = result.errors[0].error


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


def _labelled_runs(configurations: list[dict[str, Any]]) -> list[SweepRun]:
    """Give each configuration a label of its own, since resuming finds it by its name."""
    seen: Counter[str] = Counter()
    runs = [SweepRun(configuration) for configuration in configurations]
    for one in runs:
        seen[label := one.label] += 1
        one.twin = seen[label]
    return runs
