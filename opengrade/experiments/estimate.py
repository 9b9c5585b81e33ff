"""Foretelling a run's calls, tokens, dollars and time, by running a few of its items."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from opengrade.client.test_sets import DatasetLike, TestSet, read_test_set, store_test_set
from opengrade.corpus import CorpusSource, read_corpus
from opengrade.experiments.evaluate import App
from opengrade.experiments.opening import run_experiment
from opengrade.experiments.options import RunOptions, check_count
from opengrade.experiments.planning import ExperimentPlan, plan_scoring
from opengrade.experiments.running import checked_app
from opengrade.metrics.plan import Metric
from opengrade.metrics.scorer import Case
from opengrade.models.attributes import PROVIDER
from opengrade.models.conversations import by_conversation
from opengrade.models.items import DatasetItemResponse
from opengrade.models.runs import Run
from opengrade.results.estimate import Amounts, Estimate
from opengrade.runtime.active import current_runtime, scoped_to
from opengrade.runtime.instance import Runtime
from opengrade.stats.totals import Range, foretell_total
from opengrade.tracing.reading import record_of
from opengrade.tracing.record import Step

_HOW_TO_PRICE = "Give a model's price with Opengrade(prices={'model': (0.4, 1.6)})."


class _Use(NamedTuple):
    """What some work used. None is unknown."""

    calls: float | None = 0
    tokens: float | None = 0
    cost_usd: float | None = 0
    seconds: float | None = 0


def estimate(
    *,
    dataset: DatasetLike,
    task: App,
    metrics: Sequence[Metric] | None = None,
    items: int = 5,
    repeats: int = 1,
    max_concurrency: int = 1,
    item_timeout: float | None = None,
    corpus: CorpusSource | None = None,
) -> Estimate:
    """Run and score a few random items, and tell what `evaluate` would use on them all.

    Those few are paid for. Nothing is stored, and no cache is read, so the figures are those of a
    first run. `items` is how many to try, a conversation counting as one: more give closer
    bounds. The other arguments are those of `evaluate`.
    """
    check_count("items", items)
    if items < 2:
        raise ValueError("items must be 2 or more: one item can't show how much they differ.")
    runtime, options = current_runtime(), RunOptions.from_arguments(locals())
    return estimate_run(runtime, read_test_set(runtime, dataset), task, options, items)


def estimate_run(
    runtime: Runtime, test_set: TestSet, app: App, options: RunOptions, items: int = 5
) -> Estimate:
    """Estimate a run with these options, from `items` of its items."""
    units = list(by_conversation(test_set.items))
    sample = random.Random(0).sample(units, min(items, len(units)))
    plan = _plan_in_memory(runtime, test_set, options)
    lines = plan.judge.max_concurrency if plan.judge else 1
    judged = _meter_the_judge(plan)
    runs = _run_once(plan, test_set, [item for unit in sample for item in unit], app, options)
    ran = {run.item_id: _use_of_app(run, plan.runtime) for run in runs}
    of_app = [_sum(ran[item.id] for item in unit if item.id in ran) for unit in sample]
    of_judge = [_sum(use for item in unit for use in judged[item.id]) for unit in sample]
    count = len(units) * options.repeats
    app_share = _foretell(of_app, count, min(options.max_concurrency, count))
    judge_share = _foretell(of_judge, count, min(lines, count))
    total = _foretell(list(map(_sum, zip(of_app, of_judge, strict=True))), count, 1)
    return Estimate(
        **vars(total) | {"seconds": _longer(app_share.seconds, judge_share.seconds)},
        app=app_share,
        judge=judge_share,
        n_items=len(test_set.items),
        n_sampled=len(runs),
        notes=_notes(app_share, total),
    )


def _plan_in_memory(runtime: Runtime, test_set: TestSet, options: RunOptions) -> ExperimentPlan:
    """The project's metrics, with no cache of verdicts, and a store that is thrown away."""
    settings = replace(runtime.settings, store=False, otlp_endpoint=None, quiet=True)
    plan = plan_scoring(Runtime(settings, runtime.judge, runtime.store), test_set, options)
    settings = replace(settings, project_id=None, project_slug=None, disabled=False)
    plan.runtime = Runtime(settings, runtime.judge)
    if options.corpus is not None:
        from opengrade.corpus.stretches import StretchFinder

        plan.corpus = StretchFinder(read_corpus(options.corpus))
    return plan


def _meter_the_judge(plan: ExperimentPlan) -> dict[str, list[_Use]]:
    """Have the judged metrics run one at a time, and note by item what each uses."""
    uses: dict[str, list[_Use]] = defaultdict(list)
    if (judge := plan.judge) is None:
        return uses
    judge.max_concurrency = 1

    def metered(score: Callable[[Case], Any]) -> Callable[[Case], Any]:
        def call(case: Case) -> Any:
            before, started = judge.usage(), time.perf_counter()
            try:
                return score(case)
            finally:
                used = judge.usage() - before
                tokens = _total([used.prompt_tokens, used.completion_tokens])
                seconds = time.perf_counter() - started
                uses[case.item.id].append(_Use(used.calls, tokens, used.cost_usd, seconds))

        return call

    plan.metrics.scorers[:] = [
        replace(one, score=metered(one.score)) if one.pace == "remote" else one
        for one in plan.metrics.scorers
    ]
    return uses


def _run_once(
    plan: ExperimentPlan,
    whole: TestSet,
    sample: list[DatasetItemResponse],
    app: App,
    options: RunOptions,
) -> list[Run]:
    """Run and score the sample. Raises ValueError if it broke, which would look cheap."""
    runtime = plan.runtime
    dataset = whole.dataset.model_copy(update={"project_id": runtime.project.id})
    test_set = TestSet(dataset, [item.model_copy() for item in sample], is_stored=False)
    store_test_set(runtime, test_set)
    kept = {key: getattr(options, key) for key in ("retrieval_k", "doc_id", "item_timeout")}
    once = RunOptions(name="estimate", prices=runtime.settings.prices, **kept)
    with scoped_to(runtime):
        result = run_experiment(plan, test_set, checked_app(app, test_set.items, once), once)
    runs = runtime.store.get_runs(result.id)
    errors = [f"The task failed: {run.error}" for run in runs if run.error]
    judged = {scorer.spec.name for scorer in plan.metrics.scorers if scorer.pace == "remote"}
    scores = [score for run in result.items for key, score in run.results.items() if key in judged]
    errors += [score.explanation or "" for score in scores if score.label == "ERROR"]
    if errors:
        raise ValueError(
            f"There is no estimate, since work that breaks off looks cheap. {errors[0]}"
        )
    return runs


def _use_of_app(run: Run, runtime: Runtime) -> _Use:
    traces = runtime.store.get_traces([run.trace_id] if run.trace_id else [])
    steps = [step for trace in traces for step in record_of(trace.spans).steps or ()]
    calls = sum(step.call is not None or _is_remote_embedding(step) for step in steps)
    missing = None if calls else 0
    tokens, cost = (run.context.get(key, missing) for key in ("total_tokens", "cost_usd"))
    return _Use(calls, tokens, cost, (run.latency_ms or 0) / 1000)


def _is_remote_embedding(step: Step) -> bool:
    return step.kind == "EMBEDDING" and PROVIDER in (step.attributes or ())


def _sum(uses: Iterable[_Use]) -> _Use:
    return _Use(*map(_total, zip(*uses, strict=True)))


def _total(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(amount or 0 for amount in amounts)


def _foretell(sample: list[_Use], count: int, at_once: int) -> Amounts:
    sample = [use._replace(seconds=(use.seconds or 0) / at_once) for use in sample]
    columns = zip(_Use._fields, zip(*sample, strict=True), strict=True)
    return Amounts(
        **{name: None if None in one else foretell_total(one, count) for name, one in columns}
    )


def _longer(app: Range | None, judge: Range | None) -> Range | None:
    """Judging overlaps with the tasks, so a run takes the longer of the two, and at most both."""
    if app is None or judge is None:
        return None
    return Range(max(app.expected, judge.expected), max(app.low, judge.low), app.high + judge.high)


def _notes(app: Amounts, total: Amounts) -> list[str]:
    notes = []
    if app.calls is not None and not app.calls.expected:
        notes.append("No model call of the app was seen. Any that it makes are not counted.")
    if total.cost_usd is None:
        notes.append(f"A call had no known price, or no count of its tokens. {_HOW_TO_PRICE}")
    return notes
