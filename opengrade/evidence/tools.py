"""A run's tool calls: those that its models asked for, and those that were seen to run.

A call that shows both ways counts once. What a model asks for only to give its reply a shape, as
with structured output, is no tool call.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from opengrade.evidence.calls import parsed
from opengrade.evidence.lists import ancestors
from opengrade.evidence.offered_tools import had_no_choice, offered_tools, why_invalid
from opengrade.models.attributes import TOOL_NAME
from opengrade.models.plain import plain
from opengrade.models.tools import ToolCall, is_same_value
from opengrade.tracing.record import UNSET, Message, ModelCall, Step

_EXCEPTION = re.compile(r"[\w.]{0,80}(?:Error|Exception)[:(]|Traceback \(most recent call last\)")


@dataclass(slots=True, eq=False)
class _Request:
    """One call that a model's reply asks for."""

    step: Step
    call: ModelCall
    name: str
    arguments: Any
    result: Message | None
    """What a later prompt gives as its result."""


def tool_calls_of(steps: list[Step], output: Any) -> list[ToolCall]:
    """List the run's tool calls, in the order in which they were asked for or began."""
    ran = [step for step in steps if step.kind == "TOOL" and not _is_wrapped(step)]
    requests = list(_requests(steps))
    ran_as = _pair(requests, ran) if ran and requests else {}
    timed = [
        (request.step.start_ns, _requested(request, ran_as.get(request)))
        for request in requests
        if request in ran_as or request.result is not None or _is_left_to_the_app(request, output)
    ]
    paired = set(ran_as.values())
    timed += [(step.start_ns, _executed(step)) for step in ran if step not in paired]
    return [call for _, call in sorted(timed, key=lambda pair: pair[0])]


def _name(step: Step) -> Any:
    return (step.attributes or {}).get(TOOL_NAME, step.name)


def _is_wrapped(step: Step) -> bool:
    """Whether a tool's step lies in another of the same tool, as when two libraries record it."""
    outer = next((one for one in ancestors(step) if one is not step and one.kind == "TOOL"), None)
    return outer is not None and _name(outer) == _name(step)


def _requests(steps: list[Step]) -> Iterator[_Request]:
    calls = [(step, step.call) for step in steps if step.call is not None]
    for at, (step, call) in enumerate(calls):
        if (reply := call.reply) is None or not reply.tool_calls:
            continue
        found = (_results(reply, later.messages) for _, later in calls[at + 1 :])
        results = next(filter(None, found), {})
        for place, (name, arguments) in enumerate(reply.tool_calls):
            yield _Request(step, call, name, plain(parsed(arguments)), results.get(place))


def _results(reply: Message, prompt: list[Message]) -> dict[int, Message]:
    """The results that a prompt gives for a reply's calls, by their place: by id, else in order."""
    newest = list(takewhile(lambda message: not message.tool_calls, reversed(prompt)))[::-1]
    results = [message for message in newest if message.role in ("tool", "function")]
    by_id = {message.tool_call_id: message for message in results if message.tool_call_id}
    ids = [id_ for id_ in reply.tool_call_ids or () if id_]
    if by_id and len(set(ids)) == len(reply.tool_calls or ()):
        return {place: by_id[id_] for place, id_ in enumerate(ids) if id_ in by_id}
    asking = prompt[-len(newest) - 1].tool_calls if len(newest) < len(prompt) else None
    is_same = [name for name, _ in asking or ()] == [name for name, _ in reply.tool_calls or ()]
    return dict(enumerate(results)) if is_same else {}


def _pair(requests: list[_Request], ran: list[Step]) -> dict[_Request, Step]:
    """Find the step that carried out each request, by its arguments and then by its name alone."""
    pairs: dict[_Request, Step] = {}
    for by_arguments in (True, False):
        for step in [step for step in ran if step not in pairs.values()]:
            given = _arguments(step)
            fitting = [
                request
                for request in requests
                if request.name == _name(step)
                and request not in pairs
                and request.step.start_ns <= step.start_ns
                and (not by_arguments or is_same_value(request.arguments, given))
            ]
            if fitting:  # the first of the latest reply
                pairs[max(fitting, key=lambda request: request.step.start_ns)] = step
    return pairs


def _is_left_to_the_app(request: _Request, output: Any) -> bool:
    """Whether a request with no sign of an answer is a tool call, and not the model's reply."""
    if not offered_tools(request.call) or had_no_choice(request.call):
        return False
    result, arguments = plain(parsed(output)), request.arguments
    parts = [result, *result.values()] if isinstance(result, dict) else [result]
    fields = list(arguments.values()) if isinstance(arguments, dict) else []
    return not arguments or not (arguments in parts or (result and result in fields))


def _requested(request: _Request, step: Step | None) -> ToolCall:
    result = request.result
    error = (result.content or "The tool failed.") if result and result.is_error else None
    if step is not None:
        error = step.error or error
    elif error is None:
        error = why_invalid(request.name, request.arguments, offered_tools(request.call))
        if error is None and result is not None and _is_caught_error(result.content):
            error = result.content
    output = UNSET if step is None else step.output
    if output is UNSET and result is not None:
        output = result.content
    return _tool_call(request.name, request.arguments, output, error)


def _is_caught_error(result: str) -> bool:
    """Whether a result is an exception as Python writes one, or JSON that states an error."""
    data = parsed(result)
    return bool(data.get("error") if isinstance(data, dict) else _EXCEPTION.match(result))


def _executed(step: Step) -> ToolCall:
    return _tool_call(_name(step), _arguments(step), step.output, step.error)


def _arguments(step: Step) -> Any:
    return {} if step.input is UNSET else plain(parsed(step.input))


def _tool_call(name: str, arguments: Any, result: Any, error: str | None) -> ToolCall:
    call: ToolCall = {"name": name, "success": error is None, "arguments": arguments}
    if error is not None:
        return call | {"error": error}
    return call if result is UNSET else call | {"result": plain(result)}
