"""The tokens, cost and tool calls of a run."""

from typing import Any

from opengrade.evidence.lists import ancestors
from opengrade.models.attributes import TOOL_NAME, USAGE
from opengrade.tracing.record import Step

_ATTRIBUTES = {
    name: USAGE[name] for name in ("prompt_tokens", "completion_tokens", "total_tokens", "cost_usd")
}
USAGE_ATTRIBUTES = frozenset(key for keys in _ATTRIBUTES.values() for key in keys)


def usage_of(steps: list[Step]) -> dict[str, Any]:
    """Sum the tokens and cost, and list the tool calls.

    A figure that a finished model call lacks is left out, never the sum of the rest. A span that
    repeats the counts of the calls inside it adds nothing.
    """
    context: dict[str, Any] = {}
    counted: set[tuple[Step, str]] = set()
    stated: set[tuple[Step, str]] = set()
    for step in reversed(steps):
        if step.call is not None or not USAGE_ATTRIBUTES.isdisjoint(step.attributes or ()):
            for name, amount in _amounts(step).items():
                if (step, name) not in counted:
                    context[name] = context.get(name, 0) + amount
                    stated.add((step, name))
                    counted.update((outer, name) for outer in ancestors(step))
    for step in steps if context else ():
        if step.call is not None and step.call.reply is not None:
            context = {
                name: amount
                for name, amount in context.items()
                if (step, name) in counted or any((s, name) in stated for s in ancestors(step))
            }
    if tools := [_tool_call(step) for step in steps if step.kind == "TOOL"]:
        context["tool_calls"] = tools
    return context


def _amounts(step: Step) -> dict[str, float]:
    attributes = step.attributes or {}
    amounts = {}
    for name, keys in _ATTRIBUTES.items():
        for value in (getattr(step.call, name, None), *map(attributes.get, keys)):
            if isinstance(value, int | float) and 0 <= value < float("inf"):
                amounts[name] = value
                break
    if "prompt_tokens" in amounts and "completion_tokens" in amounts:
        amounts.setdefault("total_tokens", amounts["prompt_tokens"] + amounts["completion_tokens"])
    return amounts


def _tool_call(step: Step) -> dict[str, Any]:
    name = (step.attributes or {}).get(TOOL_NAME, step.name)
    return {"name": name, "success": step.error is None}
