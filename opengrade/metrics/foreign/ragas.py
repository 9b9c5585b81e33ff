"""Ragas's metrics, both the classic ones and those with `ascore`. Their async forms are used."""

from importlib import import_module
from typing import Any

from opengrade.metrics.foreign.arguments import Binding, Parameters
from opengrade.metrics.foreign.describe import HARMS, describe, high_is_bad
from opengrade.metrics.foreign.fields import Fields, Role
from opengrade.metrics.foreign.tool_calls import for_ragas
from opengrade.metrics.scorer import Scorer
from opengrade.models.scores import ERROR, FAIL, PASS, Score

_ROLES: dict[str, Role] = {
    "user_input": "question",
    "response": "answer",
    "reference": "reference",
    "retrieved_contexts": "texts",
    "retrieved_context_ids": "ids",
    "reference_context_ids": "gold_ids",
    "reference_contexts": "quotes",
    "reference_tool_calls": "gold_calls",
}
_VERDICTS = dict.fromkeys(("pass", "yes", "true", "correct"), PASS)
_VERDICTS |= dict.fromkeys(("fail", "no", "false", "incorrect"), FAIL)


def classic_scorer(metric: Any, name: str | None, binding: Binding) -> Scorer:
    sample = import_module("ragas").SingleTurnSample

    async def call(fields: dict[str, Any]) -> Score:
        return Score(await metric.single_turn_ascore(sample(**fields)))

    required = sorted(getattr(metric, "required_columns", {}).get("SINGLE_TURN", ()))
    names = required or list(_ROLES)
    if required and hasattr(metric, "get_required_columns"):
        names = sorted(metric.get_required_columns(with_optional=True)["SINGLE_TURN"])
    method = getattr(metric, "_single_turn_ascore", metric.single_turn_score)
    spec = describe(metric, name or metric.name, method, _lower_is_better(metric))
    return Fields(binding, _roles(names), required).scorer(spec, call)


def classic_tool_scorer(metric: Any, name: str | None, binding: Binding) -> Scorer:
    """Make a scorer of a classic metric that reads only conversations, as those of tools do."""
    sample = import_module("ragas").MultiTurnSample
    required = sorted(metric.required_columns["MULTI_TURN"])
    if "reference_tool_calls" not in required:
        raise TypeError(f"{metric.name!r} grades whole conversations. Use a single-turn one.")

    async def call(fields: dict[str, Any]) -> Score:
        return Score(await metric.multi_turn_ascore(sample(**for_ragas(fields))))

    spec = describe(metric, name or metric.name, metric._multi_turn_ascore, None)
    return Fields(binding, _roles(required), required).scorer(spec, call)


def scorer(metric: Any, name: str | None, binding: Binding) -> Scorer:
    method = getattr(metric, "_func", None) or metric.ascore
    parameters = Parameters.of(method)
    names, required = parameters.names, parameters.required
    extra = {}
    if hasattr(metric, "get_variables") and not names:
        names = required = metric.get_variables()
        extra["llm"] = _llm(metric)

    async def call(fields: dict[str, Any]) -> Score:
        return _result(await metric.ascore(**for_ragas(fields), **extra))

    spec = describe(metric, name or metric.name, method, _lower_is_better(metric))
    return Fields(binding, _roles(names or list(_ROLES)), required).scorer(spec, call)


def _roles(names: list[str]) -> dict[str, Role | None]:
    roles = {name: _ROLES.get(name) for name in names}
    return roles | {"tool_calls": "calls"} if "reference_tool_calls" in roles else roles


def _lower_is_better(metric: Any) -> bool | None:
    return True if high_is_bad(metric) or metric.name in HARMS else None


def _llm(metric: Any) -> Any:
    if getattr(metric, "llm", None) is None:
        raise ValueError(
            f"The Ragas metric {metric.name!r} takes its model with each call. "
            "Give it one first: my_metric.llm = llm_factory(...)."
        )
    return metric.llm


def _result(result: Any) -> Score:
    value, reason = result.value, getattr(result, "reason", None)
    if value is None:
        return Score(None, ERROR, reason or "The metric gave no value.")
    if not isinstance(value, str):
        return Score(value, None, reason)
    verdict = _VERDICTS.get(value.lower())
    if verdict is None:
        return Score(None, ERROR, f"The label {value!r} is neither a number nor pass or fail.")
    # "Pass" is a verdict; "yes" only answers the metric's question, which may be about a harm.
    label = verdict if value.upper() == verdict else None
    return Score(None if label else float(verdict == PASS), label, reason, {"label": value})
