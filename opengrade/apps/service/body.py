"""Filling in the body of a request for one item."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

from opengrade.integrations.calling import announce, read_chat
from opengrade.models.conversations import conversation_of
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import dumps

_DEFAULT = {"question": "{question}"}
_PLACEHOLDER = re.compile(r"\{(question|history|session_id)\}")
_NO_HISTORY = (
    "The service got follow-up questions without the turns before them. To send those, put "
    '"{history}" in the body: body={"question": "{question}", "history": "{history}"}.'
)


class Body:
    """A JSON template, or a function of the item."""

    def __init__(self, given: Any) -> None:
        self._given = _DEFAULT if given is None else _parsed(given)
        template = "" if callable(self._given) else dumps(self._given).decode()
        self._names = set(_PLACEHOLDER.findall(template))
        if template and "question" not in self._names:
            raise ValueError(
                'The body has no "{question}" in it, so every item would ask the same. Write it '
                'like {"message": "{question}"}.'
            )

    def for_item(self, item: DatasetItemResponse, session_id: str) -> Any:
        """The body to send. What is filled in is never searched for placeholders."""
        if callable(self._given):
            return self._given(item)
        chat = read_chat(item)
        history = [turn.model_dump() for turn in chat.history] if chat else []
        remembers = "session_id" in self._names and conversation_of(item) is not None
        if history and "history" not in self._names and not remembers:
            announce(_NO_HISTORY)
        question = chat.question if chat else item.input
        values = {"question": question, "history": history, "session_id": session_id}
        return _filled(self._given, values)


def _parsed(template: Any) -> Any:
    if not isinstance(template, str) or template == "{question}":
        return template
    try:
        return orjson.loads(template)
    except ValueError as error:
        raise ValueError(f"The body is not JSON ({error}). Pass it as a dict.") from None


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(template, Mapping):
        return {key: _filled(inner, values) for key, inner in template.items()}
    if isinstance(template, list | tuple):
        return [member for inner in template for member in _members(inner, values)]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda found: _as_text(found[1], values[found[1]]), template)


def _members(template: Any, values: Mapping[str, Any]) -> list[Any]:
    """In a list the turns stand one by one, so that the question can follow them."""
    return values["history"] if template == "{history}" else [_filled(template, values)]


def _as_text(name: str, value: Any) -> str:
    if name == "history":
        return "\n".join(f"{turn['role']}: {turn['content']}" for turn in value)
    return value if isinstance(value, str) else dumps(value).decode()
