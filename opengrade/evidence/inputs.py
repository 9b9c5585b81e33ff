"""Finding the question, the earlier turns and the other fields in what an app was given."""

from typing import Any

from opengrade.models.answers import answer_text
from opengrade.models.messages import role_of
from opengrade.models.names import history_key, question_key
from opengrade.models.turns import NotATurnError, Turn, read_turns
from opengrade.tracing.reading.fields import texts_in
from opengrade.tracing.reading.outline import USER_ROLES

_QUESTION_KEYS = (
    *("question", "query", "user_query", "query_str", "input", "user_input", "user_msg"),
    *("message", "prompt", "text", "content", "messages"),
)
# A test that passed these on would write into a real user's conversation.
_NOT_REPLAYED = frozenset({"self", "session_id", "thread_id", "conversation_id", "chat_id"})
_MAX_NESTING = 6


def question_in(value: Any, _depth: int = 0) -> str | None:
    """The question in an app's input: a text, a chat's last user message, or a named field."""
    if isinstance(value, str):
        return None if is_stand_in(value) else value
    if _depth > _MAX_NESTING:
        return None
    if isinstance(value, list):
        texts = (_user_text(message) for message in reversed(value))
        return next(filter(None, texts), None)
    if not isinstance(value, dict):
        return None
    named = [value[key] for key in _QUESTION_KEYS if key in value]
    if not named and (key := question_key(value)) is not None:
        named = [value[key]]
    skipped = {history_key(value), *_NOT_REPLAYED} if not named and len(value) > 1 else ()
    members = named or [member for key, member in value.items() if key not in skipped]
    questions = list(filter(None, (question_in(member, _depth + 1) for member in members)))
    return questions[0] if questions and (named or len(questions) == 1) else None


def history_in(value: Any, question: str, _depth: int = 0) -> list[Turn]:
    """The turns before `question` that an input holds, in any form and under any key."""
    if isinstance(value, list):
        is_chat = bool(value) and all(role_of(one) or _speaks(one) for one in value)
        return _before(question, _turns(value)) if is_chat else []
    if not isinstance(value, dict) or _depth > _MAX_NESTING:
        return []
    if (key := history_key(value)) is not None and (turns := _turns(value[key])):
        return _before(question, turns, may_repeat=True)
    found = (history_in(member, question, _depth + 1) for member in value.values())
    return next(filter(None, found), [])


def other_fields_in(value: Any, question: str | None) -> dict[str, Any]:
    """What an input holds beside its conversation, such as a language or a filter."""
    if not isinstance(value, dict):
        return {}
    fields, turns_key = {}, history_key(value)
    for key, member in value.items():
        if question is not None and question_in(member) == question:
            if isinstance(member, dict) and role_of(member) is None:
                return other_fields_in(member, question)
        elif key != turns_key and key not in _NOT_REPLAYED and _is_data(member):
            fields[key] = member
    return fields


def is_stand_in(text: str) -> bool:
    """Whether it is what `plain` writes for an object, such as `<StreamingResponse>`."""
    return text.startswith("<") and text.endswith(">") and text[1:-1].isidentifier()


def _is_data(value: Any) -> bool:
    if isinstance(value, str):
        return not is_stand_in(value)
    return value not in (None, [], {}) and not history_in(value, "")


def _speaks(entry: Any) -> bool:
    """Whether it is a pair like `["user", "..."]`."""
    return isinstance(entry, list) and len(entry) == 2 and bool(role_of({"role": entry[0]}))


def _turns(value: Any) -> list[Turn]:
    try:
        return read_turns(value)
    except NotATurnError:
        return []


def _before(question: str, turns: list[Turn], *, may_repeat: bool = False) -> list[Turn]:
    """Cut a conversation at the question. In a history, an answered one was asked before too."""
    asked = [at for at, turn in enumerate(turns) if turn["role"] == "user"]
    if not asked or turns[asked[-1]]["content"] != question:
        return turns if turns and (may_repeat or turns[-1]["role"] != "user") else []
    return turns if may_repeat and asked[-1] < len(turns) - 1 else turns[: asked[-1]]


def _user_text(message: Any) -> str | None:
    if isinstance(message, list) and len(message) == 2:
        return message[1] if message[0] in USER_ROLES and isinstance(message[1], str) else None
    if not isinstance(message, dict) or role_of(message) != "user":
        return None
    message = message["data"] if isinstance(message.get("data"), dict) else message
    message = message["kwargs"] if isinstance(message.get("kwargs"), dict) else message
    return answer_text(message) or "\n".join(texts_in(message.get("content")))
