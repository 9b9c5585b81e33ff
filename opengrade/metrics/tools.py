"""Whether a run called the tools that its item expects, and whether they worked."""

from collections.abc import Callable, Sequence

from opengrade.metrics.scorer import Case
from opengrade.models.evidence import AWAITS_SPANS
from opengrade.models.scores import ERROR, SKIPPED, Score
from opengrade.models.tools import (
    Pairs,
    ToolCall,
    describe_call,
    expected_calls,
    lacks_expected_tools,
    pair_calls,
)

UNKNOWN_CALLS = (
    "The run's tool calls are unknown. A service must send its spans, and a log needs a "
    "'tool_calls' column, with [] where none was made."
)
_NO_TOOLS = Score(None, SKIPPED, "No tool call was recorded.")
_SHOWN_CALLS = 3
_SHOWN_LENGTH = 160


def calls_made(case: Case) -> list[ToolCall] | None:
    """The run's tool calls. None if it ran where its steps could not be seen."""
    if (calls := case.context.get("tool_calls")) is not None:
        return list(calls)
    return None if case.trace_id is None or case.context.get(AWAITS_SPANS) else []


def tool_call_success() -> Callable[[Case], bool | Score]:
    """No tool call failed. A run with none is scored only if its item says which it expects."""

    def score(case: Case) -> bool | Score:
        has_gold = not lacks_expected_tools(case.item)
        if (calls := calls_made(case) if has_gold else case.context.get("tool_calls")) is None:
            return _NO_TOOLS
        failed = [str(call.get("name", "a tool")) for call in calls if not call.get("success")]
        return not failed or Score(0.0, explanation=f"Failed: {', '.join(failed)}.")

    return score


def tool_match(ordered: bool, allow_extra: bool) -> Callable[[Case], Score]:
    """The F1 of the calls made against those expected. An empty list allows no call at all."""

    def score(case: Case) -> Score:
        expected = expected_calls(case.item) or []
        if (made := calls_made(case)) is None:
            return Score(None, ERROR, UNKNOWN_CALLS)
        pairs = pair_calls(expected, made, ordered=ordered)
        counts_extra = not allow_extra or not expected
        total = len(expected) + (len(made) if counts_extra else len(pairs))
        value = 2 * len(pairs) / total if total else 1.0
        return Score(value, None, _explain(expected, made, pairs) if value < 1 else None)

    return score


def _explain(expected: list[ToolCall], made: list[ToolCall], pairs: Pairs) -> str:
    met, used = {wanted for wanted, _ in pairs}, {at for _, at in pairs}
    missing = [call for at, call in enumerate(expected) if at not in met]
    extra = [call for at, call in enumerate(made) if at not in used]
    if not made:
        return f"No tool call was recorded. Expected: {_listed(missing)}."
    if len(pair_calls(expected, made, ordered=False)) == len(expected) > len(pairs):
        return f"The calls came in another order: {_listed(made)}."
    parts = {"Missing": missing, "Not expected": extra}
    return " ".join(f"{title}: {_listed(calls)}." for title, calls in parts.items() if calls)


def _listed(calls: Sequence[ToolCall]) -> str:
    shown = ", ".join(describe_call(call)[:_SHOWN_LENGTH] for call in calls[:_SHOWN_CALLS])
    return shown if len(calls) <= _SHOWN_CALLS else f"{shown} and {len(calls) - _SHOWN_CALLS} more"
