"""The tool calls that an item expects, and how they pair with those that a run made.

A call is a dict with a `name` and `arguments`. A run's also has `success`, and a `result` or an
`error` where one was seen.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import dumps

ToolCall = dict[str, Any]
Pairs = list[tuple[int, int]]
"""Positions of an expected call and of the call that meets it."""
EXPECTED_TOOLS = "expected_tools"
_ARGUMENT_KEYS = ("arguments", "args", "input_parameters", "inputParameters", "parameters", "input")


def read_call(written: Any) -> ToolCall:
    """Read a tool's name, or a call as other libraries write one. Raises ValueError."""
    if isinstance(written, Mapping) and isinstance(written.get("function"), Mapping):
        written = written["function"]
    fields = written if isinstance(written, Mapping) else {"name": written}
    if not isinstance(name := fields.get("name"), str) or not name.strip():
        raise ValueError("it names no tool")
    given: Any = next((fields[key] for key in _ARGUMENT_KEYS if fields.get(key) is not None), {})
    if not isinstance(arguments := _from_json(given), Mapping):
        raise ValueError("its arguments are not an object")
    return {"name": name.strip(), "arguments": dict(arguments)}


def expected_calls(item: DatasetItemResponse) -> list[ToolCall] | None:
    """The item's `expected_tools`. Empty if no tool should be called, and None for no gold."""
    written = item.metadata.get(EXPECTED_TOOLS)
    return None if written is None else [read_call(call) for call in written]


def lacks_expected_tools(item: DatasetItemResponse) -> str | None:
    """The column that a metric of tool calls needs, if the item lacks it."""
    return EXPECTED_TOOLS if item.metadata.get(EXPECTED_TOOLS) is None else None


def describe_call(call: Mapping[str, Any]) -> str:
    """Write a call as code would: `order_status(order_id="A-7")`."""
    arguments = call.get("arguments") or {}
    if not isinstance(arguments, Mapping):
        return f"{call.get('name')}({dumps(arguments).decode()})"
    listed = (f"{key}={dumps(value).decode()}" for key, value in arguments.items())
    return f"{call.get('name')}({', '.join(listed)})"


def pair_calls(expected: Sequence[ToolCall], made: Sequence[ToolCall], *, ordered: bool) -> Pairs:
    """Pair as many expected calls as can be with a call of their own, in order if asked."""
    fits = [[at for at, call in enumerate(made) if _meets(call, wanted)] for wanted in expected]
    return _longest_in_order(fits) if ordered else _largest_matching(fits)


def _meets(call: ToolCall, wanted: ToolCall) -> bool:
    """Whether a call is to the tool that is wanted, with at least the arguments that are."""
    if call.get("name") != wanted["name"]:
        return False
    given, needed = call.get("arguments"), wanted["arguments"]
    if not isinstance(given, Mapping):  # A tool's only argument may be passed without its name.
        given = dict.fromkeys(needed, given) if len(needed) == 1 else {}
    return all(key in given and is_same_value(given[key], needed[key]) for key in needed)


def is_same_value(one: Any, other: Any) -> bool:
    """Compare JSON values. A number equals a text that spells it, and never a boolean."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(is_same_value(one[k], other[k]) for k in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same_value, one, other))
    if isinstance(one, int | float) or isinstance(other, int | float):
        one, other = _from_json(one), _from_json(other)
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _from_json(value: Any) -> Any:
    try:
        return orjson.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _largest_matching(fits: list[list[int]]) -> Pairs:
    """An expected call gives up its match to another that has no other choice (Kuhn's method)."""
    owners: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for at in sorted(fits[wanted], key=owners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in owners or place(owners[at], tried):
                    owners[at] = wanted
                    return True
        return False

    for wanted in range(len(fits)):
        place(wanted, set())
    return sorted((wanted, at) for at, wanted in owners.items())


def _longest_in_order(fits: list[list[int]]) -> Pairs:
    """The longest common subsequence. `chains[n]` is the chain of n pairs that ends earliest."""
    chains: list[Pairs] = [[]]
    for wanted, places in enumerate(fits):
        for at in reversed(places):
            length = sum(chain[-1][1] < at for chain in chains[1:]) + 1
            if length == len(chains) or at < chains[length][-1][1]:
                chains[length : length + 1] = [[*chains[length - 1], (wanted, at)]]
    return chains[-1]
