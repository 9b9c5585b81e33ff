"""Quick readings of a few fields, for work that is done on every trace that is stored."""

from collections.abc import Sequence
from typing import Any

from opengrade.models.traces import Span
from opengrade.tracing.reading.calls import count_calls_once, read_usage
from opengrade.tracing.reading.fields import Fields
from opengrade.tracing.reading.steps import read_input, read_kind, read_output
from opengrade.tracing.record import Message, RunRecord, Step, discard

_SOME_REPLY = Message("assistant", "")


def kind_of(span: Span) -> str:
    """The span's OpenInference kind. A span of no known convention has none."""
    return read_kind(Fields(span.attributes))


def input_of(span: Span) -> Any:
    """What the span's step was given, or `UNSET`."""
    return read_input(Fields(span.attributes))


def output_of(span: Span) -> Any:
    """What the span's step gave, or `UNSET`."""
    return read_output(Fields(span.attributes))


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
