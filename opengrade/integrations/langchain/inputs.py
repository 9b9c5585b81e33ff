"""Turning an item into the input that an app takes."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    convert_to_messages,
    get_buffer_string,
)

from opengrade.integrations.calling import history_error, other_fields, read_chat, shape_error
from opengrade.integrations.langchain.needs import keys_read_first, needs_of
from opengrade.integrations.langchain.parts import core_of, is_a
from opengrade.integrations.langchain.turns import form_read
from opengrade.integrations.target import Adapted
from opengrade.models.chat import ChatTurn
from opengrade.models.items import DatasetItemResponse
from opengrade.models.names import history_key, question_key
from opengrade.models.turns import as_exchanges


class Inputs:
    """Builds one app's input for each item."""

    def __init__(self, adapted: Adapted, name: str, *, remembers: bool) -> None:
        """`remembers` is whether the app gets its history from a memory and not from its input."""
        self._name = name
        self._given = adapted.input
        self._remembers = remembers
        self._needs = needs = needs_of(adapted.app)
        core = core_of(adapted.app)
        self._is_graph = is_a(core, "Pregel") and hasattr(core, "builder")
        listed = [key for key, form in needs.keys.items() if form == "messages"]
        self._history = None if remembers else history_key(needs.keys)
        self._thread = "messages" if "messages" in needs.keys and not remembers else None
        self._question = self._given if isinstance(self._given, str) else self._find_question(core)
        if self._question in listed or self._question == "messages":
            self._thread, self._question = self._question, None
        elif self._thread is None and len(listed) == 1 and not remembers:
            if self._question is None:
                self._thread, self._history = listed[0], None
            else:
                self._history = self._history or listed[0]
        if self._thread and self._question and not self._is_graph and self._history is None:
            self._history, self._thread = self._thread, None
        for key in filter(None, (self._history, self._thread)):
            if not needs.keys.get(key):
                form = form_read(adapted.app, key)
                needs.keys[key] = "" if key == self._thread and form != "dicts" else form

    def build(self, item: DatasetItemResponse) -> Any:
        """Make the input. Raises AppShapeError if it can't, or a history would be lost."""
        if callable(self._given):
            return self._given(item)
        if (chat := read_chat(item)) is None:
            return self._as_given(item.input)
        if self._needs.keys or self._needs.takes_dict or self._question:
            return self._as_fields(chat.question, chat.history, other_fields(item))
        if other_fields(item):
            return item.input
        if self._needs.takes_messages and not self._needs.takes_text:
            history = [] if self._remembers else to_messages(chat.history)
            return [*history, HumanMessage(chat.question)]
        if chat.history and not self._remembers:
            raise history_error(self._name)
        return chat.question

    def _find_question(self, core: Any) -> str | None:
        """The key that takes the question, or None if none plainly does."""
        needs = self._needs
        keys = [key for key in needs.keys if key not in (self._history, self._thread)]
        keys = [key for key in keys if needs.keys[key] in ("", "text")]
        first = [key for key in keys_read_first(core) if key in keys] if self._is_graph else []
        if self._thread and self._is_graph:
            # Beside messages, a key such as `query` may be one that a node fills in.
            return question_key(first) or question_key([k for k in keys if "question" in k.lower()])
        if named := question_key(first) or question_key(keys):
            return named
        for narrowed in (keys, [key for key in keys if key in needs.required], set(first)):
            if len(narrowed) == 1:
                return next(iter(narrowed))
        return None

    def _as_given(self, value: Any) -> Any:
        """Pass on an input that is no question, if it can fit the app."""
        if isinstance(self._given, str):
            return {self._given: value}
        if isinstance(value, list) and self._thread:
            return {self._thread: value}
        keys = self._needs.keys
        is_known = bool(keys) or self._needs.takes_text
        if isinstance(value, Mapping) and is_known and keys.keys().isdisjoint(value):
            wanted, found = ", ".join(map(repr, keys)) or "text", ", ".join(map(repr, value))
            raise shape_error(self._name, f"takes {wanted}, and an item's input has {found}")
        return value

    def _as_fields(self, question: str, history: list[ChatTurn], others: dict[str, Any]) -> Any:
        needs, fields = self._needs, dict(others)
        if self._question is None and self._thread is None:
            keys = ", ".join(map(repr, needs.keys)) or "none that can be seen"
            problem = f"shows no key for the question (its keys: {keys})"
            raise shape_error(self._name, problem, "input='the key that takes the question'")
        if history and not (self._history or self._thread or self._remembers):
            raise history_error(self._name)
        if self._question is not None:
            fields[self._question] = question
        if self._history is not None:
            fields[self._history] = _in_form(history, needs.keys[self._history])
        if self._thread is not None:
            turns = [*history, ChatTurn(role="user", content=question)]
            fields[self._thread] = _in_form(turns, needs.keys.get(self._thread, ""))
        self._refuse_missing(needs.required - fields.keys())
        return needs.model(**fields) if needs.model and not self._is_graph else fields

    def _refuse_missing(self, missing: set[str]) -> None:
        if missing:
            pairs = [f"{self._question or self._thread!r}: item.input"]
            pairs += [f"{key!r}: ..." for key in sorted(missing)]
            problem = f"also needs {', '.join(map(repr, sorted(missing)))}"
            raise shape_error(self._name, problem, f"input=lambda item: {{{', '.join(pairs)}}}")


def to_messages(turns: list[ChatTurn]) -> list[BaseMessage]:
    return convert_to_messages([(turn.role, turn.content) for turn in turns])


def _in_form(turns: list[ChatTurn], form: str) -> Any:
    """Write the turns in one of the forms of `Needs.keys`."""
    if form == "dicts":
        return [turn.model_dump() for turn in turns]
    if form == "roles":
        return [(turn.role, turn.content) for turn in turns]
    if form == "pairs":
        return as_exchanges([turn.model_dump() for turn in turns])
    messages = to_messages(turns)
    if form == "lines":
        return [get_buffer_string([message]) for message in messages]
    return get_buffer_string(messages) if form == "text" else messages
