"""From the settings of `opengrade evaluate` to a call of `evaluate` or `evaluate_retrieval`."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any

from opengrade.analysis.gate.policy import Evaluation, JudgeSettings
from opengrade.cli import user_code
from opengrade.cli.app_choice import AppChoice
from opengrade.cli.pipeline import Pipeline
from opengrade.client.test_sets import TestSet, read_test_set
from opengrade.datasets import load_dataset
from opengrade.experiments.caching import building, cache_folder
from opengrade.experiments.evaluate import evaluate, evaluate_retrieval
from opengrade.experiments.options import RunOptions, check_count
from opengrade.experiments.release import (
    check_against_baseline,
    check_before_running,
    metrics_of,
    stored_version,
)
from opengrade.metrics.kinds import DEFAULT_K
from opengrade.results.estimate import Estimate
from opengrade.results.experiment import ExperimentResult
from opengrade.results.lookup import find_experiment
from opengrade.runtime.active import Activation
from opengrade.runtime.instance import Runtime


def run_app(pipeline: Pipeline) -> ExperimentResult:
    settings, runtime = pipeline.policy.evaluate, pipeline.runtime
    app, k = AppChoice(settings), _cutoff(settings)
    test_set, metrics = _prepare(runtime, settings)
    arguments = _checked_arguments(pipeline, test_set, metrics, k)
    arguments["dataset"] = test_set
    if not settings.resume:
        arguments["name"] = settings.name or app.name()
    with building(cache_folder(runtime.settings, settings.cache)):
        target = app.load()
    # Importing the app may have activated an instance of its own, which must not take this run.
    with Activation(runtime), _workers(settings.workers) as executor:
        if k is None:
            return evaluate(task=target, executor=executor, **arguments)
        return evaluate_retrieval(retriever=target, k=k, executor=executor, **arguments)


def estimate_app(pipeline: Pipeline) -> Estimate:
    """Estimate the run that `run_app` would make. No gate is checked."""
    from opengrade.experiments.estimate import estimate_run

    settings, runtime = pipeline.policy.evaluate, pipeline.runtime
    app, k = AppChoice(settings), _cutoff(settings)
    test_set, metrics = _prepare(runtime, settings)
    arguments = _arguments(settings) | {"metrics": metrics, "resume": False, "baseline": None}
    arguments["max_concurrency"] = settings.concurrency * (settings.workers or 1)
    options = RunOptions.from_arguments(arguments, retrieval_k=k)
    return estimate_run(runtime, test_set, app.load(), options)


def _prepare(runtime: Runtime, settings: Evaluation) -> tuple[TestSet, list[Any] | None]:
    """Set the judge, and read the dataset and the metrics."""
    runtime.judge = judge_of(settings.judge) if settings.judge else None
    dataset, metrics = _dataset_and_metrics(runtime, settings)
    if settings.columns:
        dataset = load_dataset(dataset, columns=settings.columns)
    return read_test_set(runtime, dataset), metrics


def score_log(
    pipeline: Pipeline, log: str, *, encoding: str | None, sample: float
) -> ExperimentResult:
    """Score a log. Of a policy's `evaluate:` section, what concerns an app is passed over."""
    from opengrade.experiments.logged import read_answers, score_runs

    settings, runtime = pipeline.policy.evaluate, pipeline.runtime
    runtime.judge = judge_of(settings.judge) if settings.judge else None
    _, metrics = _dataset_and_metrics(runtime, settings)
    answered = read_answers(
        runtime, log, columns=settings.columns, encoding=encoding, sample=sample
    )
    arguments = _checked_arguments(pipeline, answered.test_set, metrics, None)
    options = RunOptions.from_arguments(arguments | {"repeats": 1})
    with Activation(runtime):
        return score_runs(runtime, answered, options)


def _checked_arguments(
    pipeline: Pipeline, test_set: TestSet, metrics: list[Any] | None, k: int | None
) -> dict[str, Any]:
    """The options of the run, once it is known that the policy could pass."""
    runtime, policy = pipeline.runtime, pipeline.policy
    check_before_running(runtime, policy, test_set, metrics, k)
    arguments = _arguments(policy.evaluate)
    baseline = pipeline.baseline(stored_version(runtime, test_set))
    check_against_baseline(runtime, policy, baseline)
    return arguments | {"metrics": metrics, "baseline": baseline}


def _cutoff(settings: Evaluation) -> int | None:
    if settings.retriever:
        return DEFAULT_K if settings.k is None else settings.k
    if settings.k is not None:
        raise ValueError("--k is for --retriever. With a task, put it in the metric's name: hit@3.")
    return None


def _dataset_and_metrics(runtime: Runtime, settings: Evaluation) -> tuple[Any, list[Any] | None]:
    dataset: Any = settings.dataset
    metrics = None if settings.metrics is None else list(load_metrics(settings.metrics))
    if settings.script:
        script = user_code.import_module(user_code.module_name(settings.script))
        dataset = getattr(script, "DATASET", None) if dataset is None else dataset
        metrics = getattr(script, "METRICS", None) if metrics is None else metrics
    if settings.from_experiment:
        earlier = find_experiment(runtime, settings.from_experiment)
        dataset = earlier.dataset_id if dataset is None else dataset
        metrics = metrics_of(runtime, earlier, settings.k) if metrics is None else metrics
    if dataset is None:
        raise ValueError("Name the questions with --dataset, such as --dataset questions.csv.")
    return dataset, metrics


def load_metrics(written: list[Any]) -> Iterator[Any]:
    """The metrics of a policy or an option, with each `module:attribute` imported."""
    for entry in written:
        for one in entry.split(",") if isinstance(entry, str) else [entry]:
            metric = one.strip() if isinstance(one, str) else one
            if isinstance(metric, str) and ":" in metric:
                metric = user_code.load(metric)
            yield from metric if isinstance(metric, list | tuple) else [metric]


def _arguments(settings: Evaluation) -> dict[str, Any]:
    """The settings that are options of the run. One named alike is passed on as it is."""
    doc_id = settings.doc_id
    return settings.model_dump(include=set(RunOptions.names())) | {
        "max_concurrency": settings.concurrency,
        "doc_id": user_code.load(doc_id) if doc_id and ":" in doc_id else doc_id,
    }


def judge_of(settings: JudgeSettings) -> Any:
    """The judge that a policy describes."""
    from opengrade.judge import Judge

    if not (model := settings.model or os.environ.get("OPENGRADE_JUDGE_MODEL")):
        raise ValueError("The policy's judge needs a `model`, or OPENGRADE_JUDGE_MODEL.")
    key = os.environ.get(settings.api_key_env or "")
    if settings.api_key_env and not key:
        raise ValueError(f"{settings.api_key_env} is not set, and the judge's key is read from it.")
    return Judge(model, base_url=settings.base_url, api_key=key, max_usd=settings.max_usd)


@contextmanager
def _workers(count: int | None) -> Iterator[Executor | None]:
    if count is None:
        yield None
        return
    check_count("--workers", count)
    # A fork would copy the app's threads and connections in whatever state they are.
    with ProcessPoolExecutor(count, get_context("spawn")) as pool:
        yield pool
