"""Items that are the turns of one conversation.

Each turn is an item of its own, whose metadata says which conversation it is of and where it
comes. Its history is no part of the dataset: the app's answers make it, so each run keeps its own.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opengrade.models.items import DatasetItemResponse

TURN_OF, TURN = "turn_of", "turn"
"""Metadata keys: the conversation's id, and the turn's number from 1."""
STANDALONE_QUESTION = "standalone_question"
"""Metadata key: a follow-up as it would be asked with no history."""
HISTORY, SESSION_ID = "turn_history", "session_id"
"""Keys in the context of a turn's run: the messages before it, and the id that its app got."""


def conversation_of(item: DatasetItemResponse) -> str | None:
    """The id of the conversation that an item is a turn of, if it is one."""
    found = item.metadata.get(TURN_OF)
    return None if found is None else str(found)


def turn_number(item: DatasetItemResponse) -> int:
    """Where an item comes in its conversation. One that is in none stands first."""
    return int(item.metadata.get(TURN, 1)) if TURN_OF in item.metadata else 1


def by_conversation(items: Iterable[DatasetItemResponse]) -> Iterator[list[DatasetItemResponse]]:
    """Group the items into conversations, each in order. Any other item is a group of one."""
    items = list(items)
    turns: dict[str, list[DatasetItemResponse]] = {}
    for item in items:
        if (key := conversation_of(item)) is not None:
            turns.setdefault(key, []).append(item)
    for item in items:
        if not turns or (key := conversation_of(item)) is None:
            yield [item]
        elif item is turns[key][0]:
            yield sorted(turns[key], key=turn_number)


def chat_fields(item: DatasetItemResponse) -> dict[str, Any]:
    """A turn's input as an object, with its question under `question`."""
    return dict(item.input) if isinstance(item.input, Mapping) else {"question": item.input}


def as_asked(item: DatasetItemResponse, context: Mapping[str, Any]) -> DatasetItemResponse:
    """A turn with the history and the session id that a run's context holds. Others as they are."""
    if HISTORY not in context or TURN_OF not in item.metadata or item.input is None:
        return item
    asked = chat_fields(item) | {"history": context[HISTORY]}
    metadata = item.metadata | {SESSION_ID: context.get(SESSION_ID)}
    return item.model_copy(update={"input": asked, "metadata": metadata})


def is_follow_up(item: DatasetItemResponse) -> bool:
    """Whether something was said before the item's question."""
    has_history = isinstance(item.input, Mapping) and bool(item.input.get("history"))
    return has_history or turn_number(item) > 1
