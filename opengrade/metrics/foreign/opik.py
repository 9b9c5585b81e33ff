"""Metrics and scoring functions in Opik's style, whether built on its classes or on ours."""

from collections.abc import Callable
from typing import Any

from opengrade.concurrency.loops import resolved
from opengrade.metrics.foreign.arguments import Binding, Parameters, require, task_outputs
from opengrade.metrics.foreign.describe import describe, high_is_bad
from opengrade.metrics.foreign.fields import best
from opengrade.metrics.foreign.task_span import error_info, span_tree
from opengrade.metrics.grading import read_score
from opengrade.metrics.opik_style import BaseMetric, ScoreResult
from opengrade.metrics.scorer import Case, Scorer, Several
from opengrade.metrics.source import fingerprint
from opengrade.models.answers import acceptable_answers
from opengrade.models.items import DatasetItemResponse, private_copy
from opengrade.models.scores import ERROR, SKIPPED, MetricSpec, Score
from opengrade.models.signatures import read_signature

_GOLD = ("reference", "expected_output")
_RESERVED = ("dataset_item", "task_outputs")
_SPAN = "task_span"


def function_scorer(function: Callable[..., Any], name: str, binding: Binding) -> Scorer:
    """The function gets the row and the task's outputs, unmapped, or the span tree."""
    parameters = Parameters.of(function)
    if unknown := [other for other in parameters.required if other not in (*_RESERVED, _SPAN)]:
        raise ValueError(
            f"The scoring function {name!r} asks for {unknown}. It can be given dataset_item, "
            "task_outputs and task_span."
        )

    def calls(case: Case) -> list[dict[str, Any]]:
        row = binding.row(private_copy(case.item))
        values = {"dataset_item": row, "task_outputs": task_outputs(case)}
        return [parameters.pick(values | _span_if_wanted(parameters, case))]

    spec = MetricSpec(name=name, kind="custom", code=fingerprint(function))
    reads_outputs = parameters.takes_any or "task_outputs" in parameters.names
    return _scorer(spec, function, calls, reads_documents=reads_outputs)


def metric_scorer(metric: Any, name: str | None, binding: Binding) -> Scorer:
    """`score` gets the run's flat values that it names."""
    method = _method(metric)
    own_name = getattr(metric, "name", None) or type(metric).__name__
    spec = describe(metric, name or own_name, method, high_is_bad(metric) or None)
    binder = _Binder(spec.name, method, binding, getattr(metric, "_default_reference", ""))
    parameters = Parameters.of(method)
    return _scorer(
        spec,
        method,
        binder.calls,
        own_name,
        lacks=binder.lacks,
        check=binder.check,
        reads_documents=parameters.takes_any or "context" in parameters.names,
    )


class _Binder:
    def __init__(self, name: str, method: Any, binding: Binding, own_reference: str | None) -> None:
        """`own_reference` is what Opik's `Contains` was made with; None needs the item's."""
        self._name, self._binding = name, binding
        self._parameters = parameters = Parameters.of(method)
        self._required = frozenset(parameters.required) - {_SPAN}
        self._gold = gold = next((other for other in parameters.names if other in _GOLD), "")
        self._needs_gold = gold in self._required or own_reference is None
        self._ignores_gold = bool(own_reference) and gold not in binding.key_mapping
        self._takes_one_text = bool(gold) and _takes_one_text(method, gold)

    def lacks(self, item: DatasetItemResponse) -> str | None:
        return self._binding.lacks_gold(item, self._gold) if self._needs_gold else None

    def check(self, case: Case) -> None:
        values = self._binding.values(case)
        if not self._required <= values.keys():
            require(self._name, sorted(self._required), values, case)

    def calls(self, case: Case) -> list[dict[str, Any]]:
        """The arguments for each acceptable answer; none if only retrieval is missing."""
        values, gold = self._binding.values(case), self._gold
        if self._required.difference(values) == {"context"}:
            return []
        self.check(case)
        arguments = self._parameters.pick(values) | _span_if_wanted(self._parameters, case)
        if self._ignores_gold:
            arguments.pop(gold, None)
        answers = arguments.get(gold)
        if self._takes_one_text and answers and not isinstance(values.get("output"), list):
            return [arguments | {gold: one} for one in acceptable_answers(answers)]
        return [arguments]


def _method(metric: Any) -> Any:
    """Without the wrapper that would report each call to Opik's server."""
    if "score" in getattr(metric, "__dict__", {}) and hasattr(metric.score, "__wrapped__"):
        return metric.score.__wrapped__
    if getattr(type(metric), "score", None) is BaseMetric.score:
        if type(metric).ascore is BaseMetric.ascore:
            raise TypeError(f"{type(metric).__name__} must define score().")
        return metric.ascore
    return metric.score


def _takes_one_text(method: Any, parameter: str) -> bool:
    """Opik's `Equals` declares `Any`, and would compare a text with the whole list as text."""
    annotation = read_signature(method).parameters[parameter].annotation
    is_equals = getattr(method, "__qualname__", "") == "Equals.score"
    return is_equals or annotation in (str, "str", str | None, "str | None", "Optional[str]")


def _span_if_wanted(parameters: Parameters, case: Case) -> dict[str, Any]:
    return {_SPAN: span_tree(case.spans())} if _SPAN in parameters.names else {}


def _scorer(
    spec: MetricSpec,
    function: Callable[..., Any],
    calls: Callable[[Case], list[dict[str, Any]]],
    own_name: str = "",
    **settings: Any,
) -> Scorer:
    def gather(results: list[Any]) -> Any:
        if not results:
            return Score(None, SKIPPED, "No retrieval was seen.")
        if not all(map(_is_opiks, results)):
            return (
                best([read_score(one, spec) for one in results], spec)
                if results[1:]
                else results[0]
            )
        scores, *others = map(read_results, results)
        for name in scores if others else ():
            scores[name] = best([one[name] for one in (scores, *others) if name in one], spec)
        if own_name != spec.name and own_name in scores:
            scores[spec.name] = scores.pop(own_name)
        return Several(scores) if scores else None

    def score(case: Case) -> Any:
        return gather([resolved(function(**arguments)) for arguments in calls(case)])

    return Scorer(spec, score, "blocking", **settings)


def _is_opiks(result: Any) -> bool:
    return isinstance(result, list) or (hasattr(result, "name") and hasattr(result, "value"))


def read_results(returned: Any) -> dict[str, Score]:
    """One ScoreResult or a list of them, as Scores by name."""
    scores = {}
    for result in returned if isinstance(returned, list) else [returned]:
        name = getattr(result, "name", None)
        if not isinstance(name, str) or not name:
            raise TypeError(f"Expected a ScoreResult with a name; got {type(result).__name__}.")
        if name in scores:
            raise ValueError(f"Two results are named {name!r}. Give each its own name.")
        metadata = dict(getattr(result, "metadata", None) or {})
        if (category := getattr(result, "category_name", None)) is not None:
            metadata["category_name"] = category
        label = ERROR if getattr(result, "scoring_failed", False) else None
        value = None if label else result.value
        scores[name] = Score(value, label, getattr(result, "reason", None), metadata)
    return scores


def to_result(name: str, score: Score) -> ScoreResult:
    """A failed score has the value 0, as in Opik, and `scoring_failed` to tell it by."""
    metadata = dict(score.metadata)
    category = metadata.pop("category_name", None)
    if score.value is not None:
        return ScoreResult(name, score.value, score.explanation, category, metadata or None)
    metadata.setdefault("error_info", error_info(score.explanation))
    return ScoreResult(name, 0.0, score.explanation, category, metadata, scoring_failed=True)
