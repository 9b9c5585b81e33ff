"""Finding the answer in what a chain or a graph returned."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from opengrade.evidence.calls import is_retrieving
from opengrade.integrations.calling import shape_error, words_of
from opengrade.integrations.langchain.documents import holds_documents, is_document_list
from opengrade.integrations.langchain.messages import visible_text
from opengrade.models.errors import OpengradeError
from opengrade.tracing.record import Step

_ANSWER_WORDS = ("answer", "output", "result", "response", "generation", "reply", "completion")
_QUALIFIERS = {
    "final",
    "text",
    "ai",
    "llm",
    "assistant",
    "bot",
    "agent",
    "generated",
    "structured",
}
_LAST_RESORTS = ("text", "content", "summary")


def answer_in(result: Any, given: Any, name: str, steps: list[Step]) -> Any:
    """Find the answer's text. A list of documents gives None, and a structure with no text itself.

    Raises AppShapeError if several parts of the result could be the answer.
    """
    if isinstance(result, list) and (not result or is_document_list(result)):
        return None
    if isinstance(result, tuple) and holds_documents(result):
        texts = [member for member in result if isinstance(member, str | AIMessage)]
        result = texts[0] if len(texts) == 1 else result
    if not isinstance(result, Mapping):
        return _text(result)
    if "__interrupt__" in result:
        raise OpengradeError(f"{name} paused at an interrupt and gave no answer.")
    return _answer_in_dict(result, given if isinstance(given, Mapping) else {}, name, steps)


def _answer_in_dict(
    result: Mapping[Any, Any], given: Mapping[Any, Any], name: str, steps: list[Step]
) -> Any:
    fields = {
        key: value
        for key, value in result.items()
        if value is not None and not (isinstance(value, str) and given.get(key) == value)
    }
    replies = _replies(steps)
    key = _answer_key(fields, replies[-1] if replies else None)
    if key is None:
        if holds_documents(fields) and not replies:
            return None
        if not holds_documents(fields) and given.keys().isdisjoint(result):
            return result
    elif _may_end_in_log_line(fields, key, steps):
        others = {other: value for other, value in fields.items() if not _ends_in_reply(value)}
        key = _answer_key(others, None)
    if key is None:
        found = ", ".join(map(repr, result))
        problem = f"returned no key that is clearly the answer (found: {found})"
        raise shape_error(name, problem, "output='the key of the answer'")
    return _text(fields[key])


def _replies(steps: list[Step]) -> list[str]:
    """The texts that the models wrote, in order, leaving out those that a retriever asked for."""
    calls = (step.call for step in steps if step.call and not is_retrieving(step))
    return [call.reply.content.strip() for call in calls if call.reply]


def _may_end_in_log_line(fields: Mapping[Any, Any], key: Any, steps: list[Step]) -> bool:
    """Whether these messages end in words that no model wrote, while another key holds a reply.

    The last message is then either a line of a log or a refusal, and nothing says which. Replies
    from before the first search, and those that became a query, can't be the answer.
    """
    if not _ends_in_reply(fields[key]):
        return False
    searched_at = min((s.end_ns for s in steps if s.documents is not None and s.end_ns), default=0)
    later = [step for step in steps if 0 < searched_at <= step.start_ns]
    queries = {step.query.strip() for step in steps if step.query}
    replies = [reply for reply in _replies(later) if reply and reply not in queries]

    def holds_reply(text: str) -> bool:
        return any(reply in text or (text and reply.endswith(text)) for reply in replies)

    others = (value.strip() for value in fields.values() if isinstance(value, str))
    return not holds_reply(str(_text(fields[key])).strip()) and any(map(holds_reply, others))


def _answer_key(fields: Mapping[Any, Any], last_reply: str | None) -> Any:
    """The key most likely to hold the answer, or None. Surer kinds of key are tried first."""
    named = [key for word in _ANSWER_WORDS for key in _keys_named(fields, word)]
    named.sort(key=lambda key: "final" not in key.lower())
    filled = [key for key in named if fields[key] != "" and not holds_documents(fields[key])]
    threads = [key for key, value in fields.items() if _ends_in_reply(value)]
    threads.sort(key=lambda key: key != "messages")
    replies = [key for key, value in fields.items() if _is_reply(value, last_reply)]
    ending = [key for key in fields if _ends_like_answer(key) and not holds_documents(fields[key])]
    others = [key for key in _LAST_RESORTS if isinstance(fields.get(key), str)]
    empty = [key for key in named if fields[key] == ""]
    texts = [key for key, value in fields.items() if isinstance(value, str | AIMessage)]
    only = texts if len(texts) == 1 and last_reply is not None and holds_documents(fields) else []
    candidates = [*filled, *threads, *replies[-1:], *ending[-1:], *others, *empty, *only]
    return candidates[0] if candidates else None


def _keys_named(fields: Mapping[Any, Any], word: str) -> list[str]:
    keys = (key for key in fields if isinstance(key, str))
    return [key for key in keys if [w for w in words_of(key) if w not in _QUALIFIERS] == [word]]


def _ends_like_answer(key: Any) -> bool:
    return isinstance(key, str) and words_of(key)[-1:] in (["answer"], ["response"])


def _is_reply(value: Any, reply: str | None) -> bool:
    text = visible_text(value) if isinstance(value, AIMessage) else value
    return isinstance(text, str) and text.strip() == reply


def _ends_in_reply(value: Any) -> bool:
    """Whether this is a list of messages whose last is neither the user's nor a bare tool call."""
    last = value[-1] if isinstance(value, list) and value else None
    if isinstance(last, dict):
        return last.get("role") in ("assistant", "ai")
    if isinstance(last, tuple):
        return len(last) == 2 and last[0] in ("assistant", "ai")
    if isinstance(last, AIMessage) and last.tool_calls:
        return bool(visible_text(last))
    return isinstance(last, BaseMessage) and not isinstance(last, HumanMessage)


def _text(value: Any) -> Any:
    """The text of a message, of the last of several, or of a structure's answer field."""
    if _ends_in_reply(value):
        last = value[-1]
        value = last["content"] if isinstance(last, dict) else last
        value = value[1] if isinstance(value, tuple) else value
    if isinstance(value, BaseMessage):
        return visible_text(value)
    if isinstance(value, str):
        return value if type(value) is str else "".join(value)
    fields = dict(value) if isinstance(value, BaseModel) else getattr(value, "__dict__", value)
    if isinstance(fields, Mapping) and (key := _answer_key(fields, None)) is not None:
        return _text(fields[key])
    return value
