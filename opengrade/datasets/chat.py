"""Inputs that are more than a question: conversations, and objects that are written in a cell."""

from typing import Any, NamedTuple

from opengrade.datasets.cells import is_blank, strict_structure, structure
from opengrade.datasets.names import meaning
from opengrade.datasets.table import CellError
from opengrade.models.messages import role_of
from opengrade.models.turns import NotATurnError, Turn, read_turn, read_turns

_TEXT_KEYS = ("content", "text", "value", "message")


class Unwrapped(NamedTuple):
    """An input that was taken out of a larger cell. The whole cell still identifies its row."""

    input: Any
    cell: Any


def history(value: Any) -> list[Turn]:
    """Read the earlier turns of a conversation."""
    try:
        return read_turns(strict_structure(value))
    except NotATurnError as problem:
        raise CellError(f"can't be read: {problem}") from None


def read_input(value: Any, *, flat: bool) -> Any:
    """A conversation in our form, an object's question, or any other input as it is."""
    found = structure(value) if flat else value
    if isinstance(found, dict) and "question" in found and "history" in found:
        if is_blank(found["question"]):
            raise CellError("has an empty 'question'. Fill it in, or remove the row.")
        return found | {"history": history(found["history"] or [])}
    if isinstance(found, dict) and found.keys() == {"messages"}:
        found = found["messages"]
    if (chat := _conversation(found)) is not None:
        return chat if all(map(_is_plain_message, found)) else Unwrapped(chat, value)
    if isinstance(value, str) and isinstance(found, dict) and (asked := _asked_in(found)):
        return Unwrapped(asked, value)
    return value


def question_in(messages: Any) -> Any:
    """For a column that holds whole conversations. Their last reply may be gold, or an app's."""
    if isinstance(turns := structure(messages), list) and last_reply(turns) is not None:
        raise CellError(
            "ends with the assistant's turn. End it with the question, and put that turn in "
            "'expected_output' if it is the right answer. To score it, use og.score."
        )
    return read_input(messages, flat=True)


def last_reply(value: Any) -> str | None:
    """The text of the assistant's message, alone or at the end of a list of them."""
    last = value[-1] if isinstance(value, list) and value else value
    turn = read_turn(last) if isinstance(last, dict) else None
    return turn["content"] if turn and turn["role"] == "assistant" else None


def _conversation(messages: Any) -> dict[str, Any] | None:
    """A list of messages that ends with the user's, as a history and a question."""
    if not (isinstance(messages, list) and messages and all(map(role_of, messages))):
        return None
    try:
        turns = read_turns(messages)
    except NotATurnError:
        return None
    if not turns or turns[-1]["role"] != "user":
        return None
    return {"history": turns[:-1], "question": turns[-1]["content"]}


def _is_plain_message(message: dict[str, Any]) -> bool:
    """Whether a message is just a turn: it is no tool's, and its text is not in parts."""
    body = data if isinstance(data := message.get("data"), dict) else message
    return role_of(message) != "tool" and any(isinstance(body.get(k), str) for k in _TEXT_KEYS)


def _asked_in(fields: dict[str, Any]) -> Any:
    """An object's question, alone or with its other fields. None if it has no question."""
    named = {key: found[0] for key in fields if (found := meaning(key))}
    questions = [key for key, ours in named.items() if ours == "input"]
    if len(questions) != 1 or not isinstance(question := fields[questions[0]], str):
        return None
    others = {key: value for key, value in fields.items() if key != questions[0]}
    for key in (key for key, ours in named.items() if ours == "history"):
        others["history"] = history(others.pop(key) or [])
    return {"question": question} | others if others else question.strip()
