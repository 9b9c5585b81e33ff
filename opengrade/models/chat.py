"""The input of a multi-turn test case."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from opengrade.models.base import Response
from opengrade.models.turns import read_turns

ChatRole = Literal["user", "assistant", "system"]


class ChatTurn(Response):
    """One earlier turn of a conversation."""

    role: ChatRole
    content: str


class RagChatInput(Response):
    """The earlier turns of a conversation and its last question."""

    history: list[ChatTurn] = Field(default_factory=list)
    question: str


def chat_input(item: object) -> RagChatInput:
    """Read a dataset item, or its input, as a chat. A plain question has an empty history."""
    value = getattr(item, "input", item)
    if isinstance(value, RagChatInput):
        return value
    if isinstance(value, str):
        return RagChatInput(question=value)
    if isinstance(value, Mapping) and "question" in value:
        history = [ChatTurn.model_validate(turn) for turn in read_turns(value.get("history") or [])]
        return RagChatInput(history=history, question=value["question"])
    raise ValueError(
        "A chat input is a question, or {'history': [...], 'question': '...'}; "
        f"got {type(value).__name__}."
    )


def question_of(value: object) -> str | None:
    """The question in an item's input, or None when the input is some other structure."""
    if isinstance(value, Mapping):
        value = value.get("question")
    return value if isinstance(value, str) else None
