"""DeepEval's metrics. They keep their results on themselves, so each call gets its own copy."""

import copy
from importlib import import_module
from typing import Any

from opengrade.metrics.foreign.arguments import Binding, Parameters
from opengrade.metrics.foreign.describe import class_names, describe, from_a_library, high_is_bad
from opengrade.metrics.foreign.fields import Fields, Role
from opengrade.metrics.foreign.tool_calls import for_deepeval
from opengrade.metrics.scorer import Scorer
from opengrade.models.scores import ERROR, FAIL, PASS, SKIPPED, Score

_ROLES: dict[str, Role | None] = {
    "input": "question",
    "actual_output": "answer",
    "expected_output": "reference",
    "retrieval_context": "texts",
    "context": "background",
    "tools_called": "calls",
    "expected_tools": "gold_calls",
}


def scorer(metric: Any, name: str | None, binding: Binding) -> Scorer:
    name = name or _name(metric)
    if class_names(metric) & {"BaseConversationalMetric", "BaseArenaMetric"}:
        raise TypeError(f"{name!r} grades whole conversations or contests. Use a single-turn one.")
    test_case = import_module("deepeval.test_case").LLMTestCase
    quiet = "_show_indicator" in Parameters.of(metric.measure).names

    def call(fields: dict[str, Any]) -> Score:
        own = _copy(metric)
        case = test_case(**for_deepeval(fields))
        value = own.measure(case, **({"_show_indicator": False} if quiet else {}))
        return _result(own, value)

    lower = _passes_when_low(metric)
    if lower is None and high_is_bad(metric) and not from_a_library(type(metric)):
        lower = True
    spec = describe(metric, name, metric.measure, lower)
    required = _required(metric)
    return Fields(binding, dict.fromkeys(required) | _ROLES, required).scorer(spec, call)


def _name(metric: Any) -> str:
    name = getattr(metric, "__name__", None)
    return name if isinstance(name, str) and name != "Base Metric" else type(metric).__name__


def _required(metric: Any) -> list[str]:
    declared = getattr(metric, "evaluation_params", None) or getattr(metric, "_required_params", ())
    return [field.value for field in declared] if isinstance(declared, list) else []


def _passes_when_low(metric: Any) -> bool | None:
    """Asked of the metric: its releases differ on which end of toxicity or bias is good."""
    verdicts = []
    for value in (-1e9, 1e9):
        probe = _copy(metric)
        try:
            probe.score, probe.error = value, None
            verdicts.append(bool(probe.is_successful()))
        except Exception:
            return None
    return verdicts[0] if verdicts[0] != verdicts[1] else None


def _copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Copy a metric with its containers, inner metrics and graph nodes. Models are shared."""
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    if type(value) in (list, tuple, set):
        return type(value)(_copy(member, copies) for member in value)
    if type(value) is dict:
        return {key: _copy(member, copies) for key, member in value.items()}
    is_node = type(value).__module__.startswith("deepeval.metrics.dag")
    if isinstance(value, type) or not (is_node or hasattr(value, "is_successful")):
        return value
    own = copies[id(value)] = copy.copy(value)
    vars(own).update({name: _copy(member, copies) for name, member in vars(value).items()})
    if vars(own).get("async_mode"):
        # Otherwise each thread would drive the shared model's async client from its own loop.
        own.async_mode = False
    return own


def _result(metric: Any, returned: Any) -> Score:
    if error := getattr(metric, "error", None):
        return Score(None, ERROR, str(error))
    reason = getattr(metric, "reason", None)
    if getattr(metric, "skipped", False):
        return Score(None, SKIPPED, reason)
    value = getattr(metric, "score", None) if returned is None else returned
    if value is None:
        return Score(None, ERROR, reason or "The metric gave no score.")
    verdict = metric.is_successful()
    return Score(value, None if verdict is None else PASS if verdict else FAIL, reason)
