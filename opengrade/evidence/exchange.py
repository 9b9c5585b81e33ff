"""What a trace's app was asked and what it answered, read from as few spans as will tell.

Each function takes the spans in `outermost_first` order. The root usually tells all. A web
framework's span tells nothing, and a route that returns a stream has no answer: then the spans that
led to a model call are read, and not their neighbours, such as a check of the user's key.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from opengrade.evidence.inputs import is_stand_in, question_in
from opengrade.evidence.replies import run_texts
from opengrade.models.answers import NO_TEXTS, RunTexts, answer_text
from opengrade.models.attributes import IS_OUTERMOST
from opengrade.models.traces import Span
from opengrade.tracing.reading import input_of, kind_of, output_of, record_of
from opengrade.tracing.reading.outline import asked_in, reply_in
from opengrade.tracing.record import UNSET
from opengrade.tracing.values import CUT

INNER_KINDS = ("LLM", "RETRIEVER", "RERANKER", "EMBEDDING", "TOOL")


class Outcome(NamedTuple):
    """How a call of the app ended. All None where the spans don't show it."""

    answer: str | None = None
    output: Any = None
    error: str | None = None


def outermost_first(span: Span) -> tuple[bool, int, int]:
    """A sort key that puts the root first or, while it is missing, the span that began first."""
    return span.parent_id is not None, span.start_ns, -span.end_ns


def find_question(spans: Sequence[Span]) -> tuple[str, Span] | None:
    """The question, and the outermost span that was given it."""
    if spans and (question := _question_of(spans[0])):
        return question, spans[0]
    leading = _leading_to_calls(spans)
    for span in spans[1:]:
        if question := _question_of(span):
            is_aside = leading and span.span_id not in leading and kind_of(span) not in INNER_KINDS
            if not is_aside or any(question in (asked_in(call) or "") for call in _calls(spans)):
                return question, span
    return None


def find_outcome(spans: Sequence[Span]) -> Outcome:
    """The root's result or else that of the last span to end, of those that led to a model call."""
    if not spans:
        return Outcome()
    if (outcome := _outcome_of(spans[0], spans)) is not None:
        return outcome
    leading = _leading_to_calls(spans)
    inner = [span for span in spans[1:] if not leading or span.span_id in leading]
    outcomes = (_outcome_of(span, spans) for span in sorted(inner, key=lambda span: -span.end_ns))
    return next((outcome for outcome in outcomes if outcome is not None), Outcome())


def is_whole(spans: Sequence[Span]) -> bool:
    """Whether every span's parent has come, but for one that another program keeps."""
    ids = {None, *(span.span_id for span in spans)}
    return all(span.parent_id in ids or IS_OUTERMOST in span.attributes for span in spans)


def is_cut_json(value: Any) -> bool:
    """Whether a value is the start of a structure that was too large to keep."""
    return isinstance(value, str) and value.endswith(CUT) and value.startswith(("{", "["))


def _question_of(span: Span) -> str | None:
    if kind_of(span) == "LLM":
        return asked_in(span)
    given = input_of(span)
    return None if is_cut_json(given) else question_in(given)


def _outcome_of(span: Span, spans: Sequence[Span]) -> Outcome | None:
    if span.error is not None:
        return Outcome(error=span.error)
    if (kind := kind_of(span)) == "LLM":
        return Outcome(reply, reply) if (reply := reply_in(span)) else None
    if kind in INNER_KINDS or (output := output_of(span)) is UNSET or is_cut_json(output):
        return None
    answer = answer_text(output, _texts_for(output, spans))
    return None if answer is None or is_stand_in(answer) else Outcome(answer, output)


def _calls(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if kind_of(span) == "LLM"]


def _leading_to_calls(spans: Sequence[Span]) -> set[str]:
    """The ids of the model calls and of the spans around them."""
    parents = {span.span_id: span.parent_id for span in spans}
    leading: set[str] = set()
    for call in _calls(spans):
        id_: str | None = call.span_id
        while id_ is not None and id_ not in leading:
            leading.add(id_)
            id_ = parents.get(id_)
    return leading


def _texts_for(output: Any, spans: Sequence[Span]) -> RunTexts:
    """The trace's replies. Reading them is slow, so not for an output that is plain as it is."""
    if not isinstance(output, dict | list) or (isinstance(output, dict) and "answer" in output):
        return NO_TEXTS
    return run_texts(record_of(spans).steps or [])
