"""Quick readings of a few fields, for work that is done on every trace that is stored."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from opengrade.models import attributes as names
from opengrade.models.attributes import (
    INPUT_MESSAGES,
    MESSAGE_CONTENT,
    MESSAGE_ROLE,
    OUTPUT_MESSAGES,
)
from opengrade.models.traces import Span
from opengrade.tracing.reading.calls import count_calls_once, read_usage
from opengrade.tracing.reading.fields import Fields
from opengrade.tracing.reading.steps import read_input, read_kind, read_output, step_of
from opengrade.tracing.record import UNSET, Message, RunRecord, Step, discard

USER_ROLES = ("user", "human")
_REPLY = f"{OUTPUT_MESSAGES}.0.{MESSAGE_CONTENT}"
_SOME_REPLY = Message("assistant", "")


def kind_of(span: Span) -> str:
    """The span's OpenInference kind. A span of no known convention has none."""
    if type(kind := span.attributes.get(names.KIND)) is str and kind:
        return kind.upper()
    return read_kind(Fields(span.attributes))


def input_of(span: Span) -> Any:
    """What the span's step was given, or `UNSET`."""
    if (
        span.attributes.get(names.INPUT_TYPE) == names.TEXT
        and names.WHOLE_INPUT not in span.attributes
    ):
        return span.attributes.get(names.INPUT, UNSET)
    return read_input(Fields(span.attributes))


def output_of(span: Span) -> Any:
    """What the span's step gave, or `UNSET`."""
    if span.attributes.get(names.OUTPUT_TYPE) == names.TEXT:
        return span.attributes.get(names.OUTPUT, UNSET)
    return read_output(Fields(span.attributes))


def asked_in(span: Span) -> str | None:
    """The text of the last user's message in an `LLM` span."""
    attributes, asked = span.attributes, None
    for index in count():
        prefix = f"{INPUT_MESSAGES}.{index}."
        if (role := attributes.get(prefix + MESSAGE_ROLE)) is None:
            break
        if role in USER_ROLES:
            asked = attributes.get(prefix + MESSAGE_CONTENT)
    if asked and isinstance(asked, str):
        return asked
    call = step_of(span).call
    texts = [m.content for m in (call.messages if call else ()) if m.role in USER_ROLES]
    return next(filter(None, reversed(texts)), None)


def reply_in(span: Span) -> str | None:
    """The text of an `LLM` span's reply."""
    if (reply := span.attributes.get(_REPLY)) and isinstance(reply, str):
        return reply
    call = step_of(span).call
    return call.reply.content if call and call.reply else None


def usage_outline(spans: Sequence[Span]) -> list[Step]:
    """Steps that hold only what counting tokens and cost needs. `spans` has parents first."""
    record = RunRecord(discard)
    steps: dict[str | None, Step] = {}
    for span in spans:
        step = steps[span.span_id] = Step(record, steps.get(span.parent_id), kind_of(span), "")
        step.attributes = span.attributes
        if step.kind == "LLM":
            step.call = read_usage(Fields(span.attributes))
            step.call.reply = _SOME_REPLY if span.error is None else None
    found = list(steps.values())
    count_calls_once(found)
    return found
