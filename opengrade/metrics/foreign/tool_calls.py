"""Tool calls as the objects that DeepEval's and Ragas's metrics take."""

from importlib import import_module
from typing import Any

from opengrade.metrics.tools import UNKNOWN_CALLS
from opengrade.models.tools import ToolCall


def for_deepeval(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a test case, with its calls as DeepEval's `ToolCall`."""
    make = import_module("deepeval.test_case").ToolCall
    return fields | {
        key: [
            make(name=call["name"], input_parameters=_named(call), output=call.get("result"))
            for call in fields[key]
        ]
        for key in fields.keys() & {"tools_called", "expected_tools"}
        if all(isinstance(call, dict) for call in fields[key])
    }


def for_ragas(fields: dict[str, Any]) -> dict[str, Any]:
    """Ragas's tool metrics read the calls from a conversation, which they take as `user_input`."""
    if "reference_tool_calls" not in fields:
        return fields
    if "tool_calls" not in fields:
        raise ValueError(UNKNOWN_CALLS)
    messages, fields = import_module("ragas.messages"), dict(fields)

    def converted(calls: list[ToolCall]) -> list[Any]:
        return [messages.ToolCall(name=call["name"], args=_named(call) or {}) for call in calls]

    calls = converted(fields.pop("tool_calls"))
    return fields | {
        "user_input": [
            messages.HumanMessage(content=fields["user_input"]),
            messages.AIMessage(content="", tool_calls=calls),
        ],
        "reference_tool_calls": converted(fields["reference_tool_calls"]),
    }


def _named(call: ToolCall) -> dict[str, Any] | None:
    arguments = call.get("arguments") or None
    return arguments if isinstance(arguments, dict | None) else {"input": arguments}
