"""The conversation that the running item is a turn of, and what an app keeps for its length."""

import uuid
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from opengrade.models.conversations import chat_fields
from opengrade.models.items import DatasetItemResponse

Kept = TypeVar("Kept")
SESSION_KEYS = ("session_id", "thread_id", "conversation_id")
"""The names under which apps take the id of a conversation."""


class Conversation:
    """One run through a conversation's turns, which come one at a time."""

    def __init__(self, shared: dict[str, Any]) -> None:
        self.shared = shared
        """The same for all the conversations with this app."""
        self.session_id = str(uuid.uuid4())
        self.n_answered = 0
        self._kept: dict[str, Any] = {}

    def keep(self, name: str, make: Callable[[], Kept]) -> Kept:
        """Make something at the first turn that asks for it, and give later turns the same."""
        if name not in self._kept:
            self._kept[name] = make()
        kept: Kept = self._kept[name]
        return kept

    def unheard(self, item: DatasetItemResponse) -> DatasetItemResponse:
        """The turn for an app with a memory, which is told only the history that opens the row."""
        return without_history(item) if self.n_answered else item


current_conversation: ContextVar[Conversation | None] = ContextVar("opengrade_chat", default=None)


def kept(name: str, make: Callable[[], Kept]) -> Kept:
    """What `make` gives: once for a whole conversation, and anew for any other item."""
    conversation = current_conversation.get()
    return make() if conversation is None else conversation.keep(name, make)


def without_history(item: DatasetItemResponse) -> DatasetItemResponse:
    """The turn with its question alone."""
    return item.model_copy(update={"input": chat_fields(item) | {"history": []}})
