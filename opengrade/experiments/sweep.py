"""One experiment for each configuration, on the same test set."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from opengrade.apps.targets import check_sweep_function
from opengrade.client import Client
from opengrade.client.test_sets import DatasetLike, read_test_set
from opengrade.concurrency.loops import awaitable_twin
from opengrade.experiments.evaluate import Pacing, run
from opengrade.experiments.options import check_count
from opengrade.experiments.start import (
    Baseline,
    DocId,
    Request,
    check_resumable,
    default_name,
    prepare,
)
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
) -> SweepResult:
    """Run every combination in `grid`, or each of `variants`, one after another, and rank them.

    `task` or `retriever` is a function of `(item, params)` that returns an output, documents, or
    a chain or engine to run on the item. A function of `params` alone builds the app once for
    each configuration. The other arguments are those of `evaluate` and `evaluate_retrieval`.
    """
    if (task is None) == (retriever is None):
        raise ValueError("Pass either task= (a whole app) or retriever= (retrieval only).")
    check_count("k", k)
    function, configurations = task or retriever, _configurations(grid, variants)
    check_sweep_function(function)
    request = Request(name, metrics, params, baseline, version, git, repeats, group_by)
    request = replace(request, retrieval_k=None if task else k, doc_id=doc_id, resume=resume)
    pacing = Pacing(max_concurrency, raise_on_error, timeout, item_timeout, executor)
    if executor is not None:
        from opengrade.experiments.cluster import check_executor

        check_executor(executor, function, configurations, params, doc_id)
    runtime = runtime_for(og, client, project)
    test_set = read_test_set(runtime, dataset, task_type)
    setup, request.baseline = prepare(runtime, test_set, request)
    if setup.judge is not None:
        setup.judge.close()
    name = name or default_name("sweep")
    runs = _runs(configurations)
    merged = [{**(params or {}), **one.params} for one in runs]
    requests = [
        replace(request, name=f"{name} [{one.label}]", params=given | {"sweep": name})
        for one, given in zip(runs, merged, strict=True)
    ]
    for its_request in requests if resume else ():
        check_resumable(runtime, test_set, its_request, setup)
    for one, given, its_request in zip(runs, merged, requests, strict=True):
        try:
            one.result = run(runtime, test_set, function, its_request, pacing, given)
        except Exception as error:
            if raise_on_error or isinstance(error, OpengradeConnectionError):
                raise
            one.error = describe_error(error)
        else:
            if len(one.result.errors) == len(one.result.items):
                one.error = one.result.errors[0].error
    results = [one.result.experiment for one in runs if one.result]
    names = list(dict.fromkeys(spec.name for found in results for spec in found.metrics))
    return SweepResult(name, runs, Links(runtime.settings, runtime.project.id).sweep(name), names)


asweep = awaitable_twin(sweep)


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


def _runs(configurations: list[dict[str, Any]]) -> list[SweepRun]:
    """With distinct labels, since resuming finds each configuration by its name."""
    seen: Counter[str] = Counter()
    runs = [SweepRun(configuration) for configuration in configurations]
    for one in runs:
        seen[label := one.label] += 1
        one.twin = seen[label]
    return runs
