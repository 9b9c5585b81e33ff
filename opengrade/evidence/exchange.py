"""What a trace's app was asked and what it answered, read from as few spans as will tell."""

from collections.abc import Sequence
from typing import Any

from opengrade.evidence.replies import run_texts
from opengrade.models.answers import NO_TEXTS, RunTexts, answer_text
from opengrade.models.traces import Span
from opengrade.tracing.reading import input_of, kind_of, output_of, record_of
from opengrade.tracing.reading.fields import texts_in
from opengrade.tracing.reading.outline import USER_ROLES, asked_in, reply_in
from opengrade.tracing.record import UNSET

_QUESTION_KEYS = (
    *("question", "query", "user_query", "query_str", "input", "user_input", "user_msg"),
    *("message", "prompt", "text", "content", "messages"),
)
_INNER_KINDS = ("LLM", "RETRIEVER", "RERANKER", "EMBEDDING", "TOOL")
_MAX_NESTING = 6


def outermost_first(span: Span) -> tuple[bool, int, int]:
    """A sort key that puts the root first or, while it is missing, the span that began first."""
    return span.parent_id is not None, span.start_ns, -span.end_ns


def question_in_spans(spans: Sequence[Span]) -> str | None:
    """The question of the outermost span that has one. `spans` is in `outermost_first` order."""
    for span in spans:
        question = asked_in(span) if kind_of(span) == "LLM" else question_in(input_of(span))
        if question:
            return question
    return None


def answer_in_spans(spans: Sequence[Span]) -> str | None:
    """The output of the outermost chain that has an answer, or else the last model call's reply.

    A web framework's span has none, nor has a route that returns a stream.
    """
    for span in spans:
        if (output := output_of(span)) is not UNSET and kind_of(span) not in _INNER_KINDS:
            answer = answer_text(output, _texts_for(output, spans))
            if answer is not None and not _is_stand_in(answer):
                return answer
            break
        if span.error is not None:
            return None
    last_first = sorted(spans, key=lambda span: -span.end_ns)
    return next(filter(None, map(_answer_of, last_first)), None)


def question_in(value: Any, _depth: int = 0) -> str | None:
    """The question in an app's input: a text, a chat's last user message, or a named field."""
    if isinstance(value, str):
        return None if _is_stand_in(value) else value
    if _depth > _MAX_NESTING:
        return None
    if isinstance(value, list):
        texts = (_user_text(message) for message in reversed(value))
        return next(filter(None, texts), None)
    if not isinstance(value, dict):
        return None
    named = [value[key] for key in _QUESTION_KEYS if key in value]
    found = (question_in(member, _depth + 1) for member in named or value.values())
    questions = list(filter(None, found))
    return questions[0] if questions and (named or len(questions) == 1) else None


def _user_text(message: Any) -> str | None:
    if isinstance(message, list) and len(message) == 2:
        return message[1] if message[0] in USER_ROLES and isinstance(message[1], str) else None
    if not isinstance(message, dict):
        return None
    if message.get("role", message.get("type")) not in USER_ROLES:
        return None
    message = message["data"] if isinstance(message.get("data"), dict) else message
    return answer_text(message) or "\n".join(texts_in(message.get("content")))


def _texts_for(output: Any, spans: Sequence[Span]) -> RunTexts:
    """The trace's replies. Reading them is slow, so not for an output that is plain as it is."""
    if not isinstance(output, dict | list) or (isinstance(output, dict) and "answer" in output):
        return NO_TEXTS
    return run_texts(record_of(spans).steps or [])


def _answer_of(span: Span) -> str | None:
    kind = kind_of(span)
    if kind == "LLM":
        return reply_in(span)
    if kind in _INNER_KINDS or (output := output_of(span)) is UNSET:
        return None
    answer = answer_text(output)
    return None if answer is None or _is_stand_in(answer) else answer


def _is_stand_in(text: str) -> bool:
    """Whether it is what `plain` writes for an object, such as `<StreamingResponse>`."""
    return text.startswith("<") and text.endswith(">") and text[1:-1].isidentifier()
