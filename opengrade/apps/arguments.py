"""What a plain function is called with: the question and the earlier turns, or the whole item."""

import inspect
import re
import typing
from collections.abc import Callable, Iterator
from functools import partial
from types import UnionType
from typing import Any

from opengrade.integrations.bytecode import uses_of
from opengrade.integrations.calling import announce, other_fields, read_chat
from opengrade.integrations.conversation import SESSION_KEYS
from opengrade.models.chat import ChatTurn, question_of
from opengrade.models.conversations import SESSION_ID, conversation_of
from opengrade.models.items import DatasetItemResponse
from opengrade.models.names import history_key, question_key, words_of
from opengrade.models.signatures import read_signature, read_type_hints
from opengrade.models.turns import Turn, as_exchanges

_ITEM_FIELDS = frozenset({"input", "expected_output", "metadata"})
_ITEM = DatasetItemResponse.__name__
_WANTED_TEXT = re.compile(r"\bstr(ing)?\b")


class Arguments:
    """Reads a function's signature once, and then makes its arguments for each item."""

    def __init__(self, function: Callable[..., Any], question_at: str | None = None) -> None:
        """`question_at` names the parameter that takes the question, if the user said which."""
        self._name = getattr(function, "__name__", type(function).__name__)
        self._parameters = _parameters(function)
        self._hints = read_type_hints(_written_function(function))
        self._question_at = question_at
        self.first = question_at or next(iter(self._parameters), None)
        self.takes_question = question_at is not None or self._wants_question(function)
        others = [name for name in self._parameters if name != self.first]
        self._also_required = [
            name for name in others if self._parameters[name].default is inspect.Parameter.empty
        ]
        self._history = history_key(others) if self.takes_question else None
        self._session = next((name for name in others if name in SESSION_KEYS), None)

    def for_item(self, item: DatasetItemResponse) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments of the call."""
        session = self._session_of(item)
        if not self.takes_question:
            return [item], session
        chat = None if type(item.input) is str else read_chat(item)
        keywords = self._fields_taken(item) | session if chat else session
        turns = chat.history if chat else []
        if self._history is not None:
            keywords[self._history] = _in_form(turns, self._hints.get(self._history))
        elif turns and not session:
            announce(
                f"{self._name} got follow-up questions without the turns before them. To pass "
                f"those, give it a history parameter: def ask({self.first}, history)."
            )
        question = chat.question if chat else item.input
        first = self._parameters.get(self.first or "")
        if self._question_at or (first is not None and first.kind is first.KEYWORD_ONLY):
            return [], {**keywords, str(self.first): question}
        return [question], keywords

    def unfilled(self, item: DatasetItemResponse) -> list[str]:
        """The required parameters for which this item has no value."""
        if not self._also_required:
            return []
        filled = {self._history, *self._fields_taken(item), *self._session_of(item)}
        return [name for name in self._also_required if name not in filled]

    def hint_for(self, error: Exception) -> str | None:
        """What to change, if a function that got the item failed as if it wanted the question.

        The reverse is told too.
        """
        if self.takes_question:
            return self._hint_for_item(error)
        if self.first is None:
            return None
        message = str(error)
        is_mistyped = isinstance(error, TypeError) and _WANTED_TEXT.search(message)
        if isinstance(error, AttributeError):
            wanted_text = _ITEM in message and hasattr(str, error.name or "")
        else:
            wanted_text = _ITEM in message or bool(is_mistyped and self.first != "item")
        if not wanted_text or _ITEM in str(self._hints.get(self.first)):
            return None
        return (
            f"{self._name} was given the whole item. To get the question as text, write "
            f"`{self.first}: str` or name the parameter `question`."
        )

    def _hint_for_item(self, error: Exception) -> str | None:
        is_text = isinstance(error, AttributeError) and isinstance(error.obj, str)
        if not is_text or getattr(error, "name", None) not in _ITEM_FIELDS:
            return None
        return f"{self._name} was given the question. To get the item, name the parameter `item`."

    def _session_of(self, item: DatasetItemResponse) -> dict[str, Any]:
        """For a turn of a conversation, the keyword by which the function takes its id."""
        if self._session is None or conversation_of(item) is None:
            return {}
        return {self._session: item.metadata.get(SESSION_ID)}

    def _fields_taken(self, item: DatasetItemResponse) -> dict[str, Any]:
        """The input's other fields, such as a language, that a parameter is named after."""
        if not self.takes_question or question_of(item.input) is None:
            return {}
        fields = other_fields(item).items()
        return {k: value for k, value in fields if k in self._parameters and k != self.first}

    def _wants_question(self, function: Callable[..., Any]) -> bool:
        if self.first is None:
            return False
        kinds = list(_alternatives(self._hints.get(self.first)))
        if str in kinds or "str" in kinds:
            return True
        if _ITEM in str(kinds) or _reads_item_fields(function, self.first):
            return False
        words = words_of(self.first)
        return question_key([self.first]) is not None or not {"question", "query"}.isdisjoint(words)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters. Empty for a function that starts with `*args` or has no signature."""
    try:
        parameters = list(read_signature(function).parameters.values())
    except ValueError:
        return {}
    if parameters and parameters[0].kind is parameters[0].VAR_POSITIONAL:
        return {}
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _written_function(function: Any) -> Any:
    """The function that holds the code, under any decorators, partials or callable object."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _written_function(function.func)
    return function if inspect.isroutine(function) else inspect.unwrap(type(function).__call__)


def _reads_item_fields(function: Any, parameter: str) -> bool:
    """Whether the code reads `parameter.input` or the like, which no string has."""
    code = getattr(_written_function(function), "__code__", None)
    uses = uses_of(code, parameter) if code is not None else []
    return any(how == "attribute" and name in _ITEM_FIELDS for how, name in uses)


def _alternatives(hint: Any) -> Iterator[Any]:
    """The types that a hint allows, apart from None."""
    if typing.get_origin(hint) in (typing.Union, UnionType):
        for inner in typing.get_args(hint):
            yield from _alternatives(inner)
    elif typing.get_origin(hint) is typing.Annotated:
        yield from _alternatives(typing.get_args(hint)[0])
    elif isinstance(hint, str):  # An annotation that could not be resolved.
        yield from (name.strip() for name in hint.split("|") if name.strip() != "None")
    elif hint is not type(None):
        yield hint


def _in_form(history: list[ChatTurn], hint: Any) -> Any:
    """Write the turns as the parameter's annotation asks, else as `role` and `content` dicts."""
    turns: list[Turn] = [turn.model_dump() for turn in history]
    lines = [f"{turn['role']}: {turn['content']}" for turn in turns]
    whole = next(_alternatives(hint), None)
    if whole in (str, "str"):
        return "\n".join(lines)
    member = next(_alternatives(next(iter(typing.get_args(whole)), None)), None)
    kind = typing.get_origin(member) or member
    if kind is str:
        return lines
    if kind in (tuple, list):
        return [kind(pair) for pair in as_exchanges(turns)]
    if kind is Any or not isinstance(kind, type) or hasattr(kind, "keys") or kind is object:
        return turns
    if kind.__module__.startswith("langchain"):
        from opengrade.integrations.langchain.inputs import to_messages

        return to_messages(history)
    return [kind(**turn) for turn in turns]
