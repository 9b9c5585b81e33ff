"""Adding metrics to a stored experiment. The task is never called."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from opengrade.experiments.options import check_count
from opengrade.experiments.rescoring.late_traces import load_records_with_late_traces
from opengrade.experiments.rescoring.report import show, warn_of_unscored
from opengrade.experiments.rescoring.result import EvaluationResult, TestResult
from opengrade.experiments.rescoring.runs import Rescoring
from opengrade.metrics.custom import LocalMetric, is_scoring_function
from opengrade.metrics.foreign.arguments import KeyMapping
from opengrade.metrics.foreign.opik import read_results
from opengrade.metrics.kinds import KINDS
from opengrade.metrics.opik_style import ScoreResult
from opengrade.metrics.options import is_number
from opengrade.metrics.plan import Metric, MetricPlan, NameTakenError, plan_metrics
from opengrade.metrics.retrieval import N_QUOTES
from opengrade.metrics.scorer import Scorer
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.plain import plain
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.models.secrets import describe_error
from opengrade.reporting.progress import progress
from opengrade.results.links import Links
from opengrade.results.lookup import ExperimentNotFound, find_experiment, is_uuid
from opengrade.results.stored import Records, save_sheet
from opengrade.runtime.instance import Runtime
from opengrade.scoring.metrics_sets import default_set
from opengrade.scoring.session import open_session_judge, runtime_for

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession

ExperimentScorer = Callable[[list[TestResult]], ScoreResult | list[ScoreResult]]


def evaluate_experiment(
    experiment_name: str,
    scoring_metrics: Sequence[Metric],
    scoring_functions: Sequence[Callable[..., Any]] | None = None,
    scoring_threads: int = 16,
    verbose: int = 1,
    scoring_key_mapping: KeyMapping | None = None,
    experiment_id: str | None = None,
    experiment_scoring_functions: Sequence[ExperimentScorer] | None = None,
    project_name: str | None = None,
    *,
    resume: bool = False,
    og: Any = None,
) -> EvaluationResult:
    """Score the stored outputs of an experiment, and add the scores to it.

    A metric that it already has is computed afresh and replaced. Scores are stored as they come
    in, so an interruption loses none.

    Args:
        experiment_name: A name, meaning its latest finished experiment, or `alias:<name>`.
        scoring_metrics: Anything that `metrics=` takes. The `score` of a metric in Opik's style
            gets the values that it names, from the item and the task's output.
        scoring_functions: Functions of `dataset_item` and `task_outputs`, or of `task_span`.
        scoring_threads: How many calls to your metrics run at once. A judge has its own limit.
        verbose: 0 prints nothing, 1 progress and the summary, 2 statistics too.
        scoring_key_mapping: A metric's parameter to the key that holds its value, or to a
            function of all the values.
        experiment_id: Wins over the name.
        experiment_scoring_functions: Each gets all the results, and returns scores for the
            experiment as a whole.
        project_name: By default the instance's project.
        resume: Keep the scores that an interrupted call with these metrics had made.
    """
    check_count("scoring_threads", scoring_threads)
    metrics = _all_metrics(scoring_metrics, scoring_functions)
    _check_callables(scoring_key_mapping or {}, experiment_scoring_functions or ())
    runtime = runtime_for(og, project=project_name)
    experiment = _find(runtime, experiment_name, experiment_id)
    records = load_records_with_late_traces(runtime.store, experiment)
    judge = open_session_judge(runtime)
    try:
        plan = _plan(runtime, records, metrics, scoring_key_mapping, judge)
        _check_stored(plan, records)
        rescoring = Rescoring(runtime, records, plan, judge)
        plan.check(records.items)
        quiet = verbose < 1 or runtime.settings.quiet
        with progress("Re-scoring", len(rescoring.runs), quiet=quiet) as advance:
            sheet = rescoring.score(scoring_threads, advance, resume=resume)
    finally:
        if judge is not None:
            judge.cancel()
            judge.close()
    results = rescoring.test_results()
    overall = _experiment_scores(experiment_scoring_functions or (), results)
    private = CONTENT_NOTE in experiment.notes
    save_sheet(runtime.store, sheet, _changes(plan, judge, overall), cache=not private)
    url = Links(runtime.settings, experiment.project_id).experiment(experiment.id)
    result = EvaluationResult(
        experiment.id,
        experiment.dataset_id,
        experiment.name,
        results,
        url,
        experiment.repeats,
        overall,
    )
    warn_of_unscored(rescoring)
    if verbose >= 1:
        show(runtime, rescoring, sheet, result, with_statistics=verbose >= 2)
    return result


def _all_metrics(metrics: Any, functions: Any) -> list[Metric]:
    for name, given in (("scoring_metrics", metrics), ("scoring_functions", functions)):
        if not isinstance(given, list | tuple | None):
            raise TypeError(f"{name} takes a list; got {type(given).__name__}.")
    for function in functions or ():
        if not is_scoring_function(function.fn if isinstance(function, LocalMetric) else function):
            raise ValueError(
                f"The scoring function {getattr(function, '__name__', function)!r} must take both "
                "dataset_item and task_outputs, or task_span. A function of a Sample goes in "
                "scoring_metrics."
            )
    return [*(metrics or ()), *(functions or ())]


def _check_callables(key_mapping: KeyMapping, experiment_scorers: Sequence[Any]) -> None:
    if not isinstance(key_mapping, Mapping):
        raise TypeError("scoring_key_mapping takes a dict, such as {'input': 'question'}.")
    for name, source in key_mapping.items():
        if not (isinstance(source, str) or callable(source)):
            raise TypeError(f"scoring_key_mapping[{name!r}] must be a key or a function.")
    if callable(experiment_scorers) or not all(map(callable, experiment_scorers)):
        raise TypeError("experiment_scoring_functions takes a list of functions.")


def _find(runtime: Runtime, name: str, experiment_id: str | None) -> ExperimentResponse:
    if experiment_id is not None and not is_uuid(str(experiment_id)):
        raise ExperimentNotFound(f"{experiment_id!r} is no experiment's id. Is it a name?")
    ref = name if experiment_id is None else str(experiment_id)
    return find_experiment(runtime, ref, finished=True)


def _plan(
    runtime: Runtime,
    records: Records,
    metrics: Sequence[Metric],
    key_mapping: KeyMapping | None,
    judge: "JudgeSession | None",
) -> MetricPlan:
    outputs = (run.output for run in records.runs if isinstance(run.output, dict))
    return plan_metrics(
        metrics,
        default_entries=default_set(runtime).entries,
        judge=judge,
        retrieval_k=records.experiment.retrieval_k,
        columns=runtime.store.get_dataset(records.experiment.dataset_id).columns,
        key_mapping=key_mapping,
        output_keys=set[str]().union(*outputs),
        stored=records.experiment.metrics,
    )


def _check_stored(plan: MetricPlan, records: Records) -> None:
    name = records.experiment.name
    built_in = {spec.name for spec in records.experiment.metrics if spec.kind != "custom"}
    for spec in (scorer.spec for scorer in plan.scorers):
        if spec.kind == "custom" and spec.name in built_in:
            raise NameTakenError.of(spec.name)
    if all(run.error is not None for run in records.runs):
        raise ValueError(
            f"The experiment {name!r} has no output to score, since none of its runs succeeded. "
            "Run them again with evaluate(name=..., resume=True)."
        )
    if CONTENT_NOTE in records.experiment.notes:
        scores = (score for run in records.runs for score in run.scores.values())
        by_ids = not any(N_QUOTES in score.metadata for score in scores)
        if unfed := [s.spec.name for s in plan.scorers if _may_need_text(s, by_ids)]:
            raise ValueError(
                f"{', '.join(unfed)} can't score {name!r}: its questions, documents and answers "
                "were not stored (capture_content=False). Only budgets and retrieval metrics on "
                "ids can be added; pass others to evaluate() itself."
            )


def _may_need_text(scorer: Scorer, by_ids: bool) -> bool:
    kind = scorer.spec.kind
    if kind not in KINDS or kind in ("evidence_share", "tool_call_success", "tool_match"):
        return True
    return scorer.spec.aspect == "answer" or (scorer.spec.aspect == "retrieval" and not by_ids)


def _experiment_scores(
    functions: Sequence[ExperimentScorer], results: list[TestResult]
) -> list[ScoreResult]:
    scores: list[ScoreResult] = []
    for function in functions:
        try:
            returned = function(list(results))
            together = scores + (returned if isinstance(returned, list) else [returned])
            read_results(together)  # raises for what is no ScoreResult, or repeats a name
            scores = together
        except Exception as error:
            name = getattr(function, "__name__", "An experiment scoring function")
            warnings.warn(f"{name} is left out: {describe_error(error)}", stacklevel=3)
    return scores


def _changes(
    plan: MetricPlan, judge: "JudgeSession | None", overall: list[ScoreResult]
) -> dict[str, Any]:
    usable = (
        s for s in overall if not s.scoring_failed and (s.value in (0, 1) or is_number(s.value))
    )
    changes: dict[str, Any] = {"experiment_metrics": {s.name: float(s.value) for s in usable}}
    if judge is not None and any(scorer.pace == "remote" for scorer in plan.scorers):
        changes["notes"] = {"judge": None, "judge stopped": judge.stopped}
    plain_changes: dict[str, Any] = plain(changes)
    return plain_changes
