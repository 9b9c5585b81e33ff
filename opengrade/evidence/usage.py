"""The tokens and cost of a run."""

import math
from typing import Any

from opengrade.evidence.lists import ancestors
from opengrade.models.attributes import ON_THE_WIRE, PRICED_COST, USAGE
from opengrade.tracing.record import Step

TOTALS = ("prompt_tokens", "completion_tokens", "total_tokens", "cost_usd")
_ATTRIBUTES = {name: USAGE[name] for name in TOTALS}
USAGE_ATTRIBUTES = frozenset({PRICED_COST, ON_THE_WIRE}).union(*_ATTRIBUTES.values())


Amounts = dict[str, float]


def usage_of(steps: list[Step]) -> dict[str, Any]:
    """Sum the tokens and cost.

    A figure that a finished model call lacks is left out, never the sum of the rest, and so is the
    cost if a billed embedding lacks it. A span that repeats the counts of the calls inside it, or
    of a call seen on the wire, adds nothing.
    """
    reports = {
        step: _amounts(step)
        for step in steps
        if step.call is not None or not USAGE_ATTRIBUTES.isdisjoint(step.attributes or ())
    }
    if len(reports) > 1:
        _merge_second_reports(reports)
    _fill_in_prices(reports)
    return _totals(reports) if len(reports) > 1 else next(iter(reports.values()), {})


def _merge_second_reports(reports: dict[Step, Amounts]) -> None:
    """Fold into each call seen on the wire one other step that states the very same counts.

    That is another library's span of the call, or one that the app wrote by hand after it.
    """
    on_the_wire: dict[tuple[float, float], list[Step]] = {}
    others = []
    for step, amounts in reports.items():
        if "prompt_tokens" in amounts and "completion_tokens" in amounts:
            counts = amounts["prompt_tokens"], amounts["completion_tokens"]
            if ON_THE_WIRE in (step.attributes or ()):
                on_the_wire.setdefault(counts, []).append(step)
            else:
                others.append((step, counts))
    for step, counts in reversed(others):
        if seen := on_the_wire.get(counts):
            call = seen.pop()
            reports[call] = reports.pop(step) | reports[call]


def _fill_in_prices(reports: dict[Step, Amounts]) -> None:
    """Use a call's cost by price, unless one is stated on it or on a step around it."""
    priced = [step for step in reports if PRICED_COST in (step.attributes or ())]
    if not priced:
        return
    stated = {step for step, amounts in reports.items() if "cost_usd" in amounts}
    if any(_may_repeat_a_call(step, reports[step], priced) for step in stated):
        return
    for step in priced:
        cost = (step.attributes or {})[PRICED_COST]
        is_stated = step in stated or not stated.isdisjoint(ancestors(step))
        if not is_stated and isinstance(cost, int | float) and 0 <= cost < math.inf:
            reports[step]["cost_usd"] = cost


def _may_repeat_a_call(step: Step, amounts: Amounts, calls: list[Step]) -> bool:
    """Whether a step is a bare note of a model call's cost, which may be one of `calls` again."""
    is_bare = step.kind == "LLM" and "prompt_tokens" not in amounts
    return is_bare and not any(step in ancestors(call) for call in calls)


def _totals(reports: dict[Step, Amounts]) -> Amounts:
    """Sum each figure over the innermost steps that state it, if it covers every finished call."""
    totals: Amounts = {}
    counted: set[tuple[Step, str]] = set()
    stated: set[tuple[Step, str]] = set()
    for step, amounts in reversed(reports.items()):
        for name, amount in amounts.items():
            if (step, name) not in counted:
                totals[name] = totals.get(name, 0) + amount
                stated.add((step, name))
                counted.update((outer, name) for outer in ancestors(step))

    def covers(name: str, call: Step) -> bool:
        return (call, name) in counted or any((outer, name) in stated for outer in ancestors(call))

    calls = [step for step in reports if step.call is not None and step.call.reply is not None]
    # An embedding that was not seen on the wire and states no count is no report: it ran here.
    if not all(covers("cost_usd", step) for step in reports if step.kind == "EMBEDDING"):
        totals.pop("cost_usd", None)
    return {name: total for name, total in totals.items() if all(covers(name, c) for c in calls)}


def _amounts(step: Step) -> Amounts:
    attributes = step.attributes or {}
    amounts = {}
    for name, keys in _ATTRIBUTES.items():
        for value in (getattr(step.call, name, None), *map(attributes.get, keys)):
            if isinstance(value, int | float) and 0 <= value < math.inf:
                amounts[name] = value
                break
    if "prompt_tokens" in amounts and "completion_tokens" in amounts:
        amounts.setdefault("total_tokens", amounts["prompt_tokens"] + amounts["completion_tokens"])
    return amounts
