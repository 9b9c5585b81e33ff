"""Finding the answer in what a chain or a graph returned."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from opengrade.evidence.calls import Call, is_retrieving
from opengrade.evidence.final import given_texts
from opengrade.evidence.lists import ended
from opengrade.evidence.matching import squash
from opengrade.integrations.calling import shape_error, words_of
from opengrade.integrations.langchain.documents import holds_documents, is_document_list
from opengrade.models.errors import OpengradeError
from opengrade.tracing.record import Step

_ANSWER_WORDS = ("answer", "output", "result", "response", "generation", "reply", "completion")
_OWN_WORDS = {"final", "text", "ai", "llm", "assistant", "bot", "agent", "generated", "structured"}
_LAST_RESORTS = ("text", "content", "summary")


def answer_in(result: Any, given: Any, name: str, steps: list[Step]) -> Any:
    """The answer's text; None for a list of documents; a structure that has no text, as it is."""
    if isinstance(result, list) and (not result or is_document_list(result)):
        return None
    if isinstance(result, tuple) and holds_documents(result):
        texts = [member for member in result if isinstance(member, str | AIMessage)]
        result = texts[0] if len(texts) == 1 else result
    if not isinstance(result, Mapping):
        return _text(result)
    if "__interrupt__" in result:
        raise OpengradeError(f"{name} paused at an interrupt and gave no answer.")
    given = given if isinstance(given, Mapping) else {}
    fields = {
        key: value
        for key, value in result.items()
        if value is not None and not (isinstance(value, str) and given.get(key) == value)
    }
    calls = [Call(s, s.call) for s in steps if s.call and s.call.reply and not is_retrieving(s)]
    last_reply = calls[-1].call.reply.content if calls and calls[-1].call.reply else None
    if (key := _answer_key(fields, last_reply)) is not None:
        if not _is_log(fields, key, calls, steps):
            return _text(fields[key])
        rest = {other: value for other, value in fields.items() if not _ends_in_reply(value)}
        if (key := _answer_key(rest, None)) is not None:
            return _text(fields[key])
        raise _unclear(name, result)
    if holds_documents(fields) and last_reply is None:
        return None
    if not holds_documents(fields) and given.keys().isdisjoint(result):
        return result
    raise _unclear(name, result)


def _unclear(name: str, result: Mapping[Any, Any]) -> Exception:
    problem = f"returned no key that is clearly the answer (found: {', '.join(map(repr, result))})"
    return shape_error(name, problem, "output='the key of the answer'")


def _is_log(fields: Mapping[Any, Any], key: Any, calls: list[Call], steps: list[Step]) -> bool:
    """Whether these are messages that end in the app's own words, while another key has the answer.

    A route, a query or a grade under another key is no answer: the message is then a refusal.
    """
    if not _ends_in_reply(fields[key]):
        return False
    found = min((ended(step) for step in steps if step.documents is not None), default=0)
    queries = {step.query.strip() for step in steps if step.query}
    drafts = [
        call for call in calls if call.step.start_ns >= found > 0 and call.said not in queries
    ]
    message = str(_text(fields[key]))
    if any(_came_from(call, message) for call in drafts):
        return False
    others = [value for value in fields.values() if isinstance(value, str)]
    drafts = [call for call in drafts if not call.is_asked_to_grade(given_texts(steps))]
    return any(_came_from(call, text) for call in drafts for text in others)


def _came_from(call: Call, text: str) -> bool:
    if not call.gist:
        return not call.fields and not text
    return call.is_answer(squash(text)) or call.went_into(squash(text)) or call.stands_in(text)


def _answer_key(fields: Mapping[Any, Any], last_reply: str | None) -> Any:
    named = [key for word in _ANSWER_WORDS for key in _named(fields, word)]
    named.sort(key=lambda key: "final" not in key.lower())
    filled = [key for key in named if fields[key] != "" and not holds_documents(fields[key])]
    threads = [key for key, value in fields.items() if _ends_in_reply(value)]
    replies = [key for key, value in fields.items() if _is_reply(value, last_reply)]
    ending = [key for key in fields if _ends_like_answer(key) and not holds_documents(fields[key])]
    others = [key for key in _LAST_RESORTS if isinstance(fields.get(key), str)]
    empty = [key for key in named if fields[key] == ""]
    texts = [key for key, value in fields.items() if isinstance(value, str | AIMessage)]
    only = texts if len(texts) == 1 and last_reply is not None and holds_documents(fields) else []
    threads.sort(key=lambda key: key != "messages")
    return next(
        iter([*filled, *threads, *replies[-1:], *ending[-1:], *others, *empty, *only]), None
    )


def _named(fields: Mapping[Any, Any], word: str) -> list[str]:
    keys = (key for key in fields if isinstance(key, str))
    return [key for key in keys if [w for w in words_of(key) if w not in _OWN_WORDS] == [word]]


def _ends_like_answer(key: Any) -> bool:
    return isinstance(key, str) and words_of(key)[-1:] in (["answer"], ["response"])


def _is_reply(value: Any, last_reply: str | None) -> bool:
    text = str(value.text) if isinstance(value, AIMessage) else value
    return isinstance(text, str) and last_reply is not None and text.strip() == last_reply.strip()


def _ends_in_reply(value: Any) -> bool:
    last = value[-1] if isinstance(value, list) and value else None
    if isinstance(last, dict):
        return last.get("role") in ("assistant", "ai")
    if isinstance(last, tuple):
        return len(last) == 2 and last[0] in ("assistant", "ai")
    waits = isinstance(last, AIMessage) and bool(last.tool_calls) and not last.text
    return isinstance(last, BaseMessage) and not isinstance(last, HumanMessage) and not waits


def _text(value: Any) -> Any:
    if _ends_in_reply(value):
        last = value[-1]
        value = last["content"] if isinstance(last, dict) else last
        value = value[1] if isinstance(value, tuple) else value
    if isinstance(value, BaseMessage):
        return str(value.text)
    if isinstance(value, str):
        return "".join(value) if type(value) is not str else value
    fields = dict(value) if isinstance(value, BaseModel) else getattr(value, "__dict__", value)
    if isinstance(fields, Mapping) and (key := _answer_key(fields, None)) is not None:
        return _text(fields[key])
    return value
