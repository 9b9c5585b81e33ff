"""The rules for calling an app and reading its answer that hold in every framework."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from opengrade.integrations.target import Adapted
from opengrade.models.answers import answer_text
from opengrade.models.chat import RagChatInput, chat_input, question_of
from opengrade.models.errors import OpengradeError
from opengrade.models.items import DatasetItemResponse
from opengrade.runtime.active import current_runtime
from opengrade.tracing.record import current_step

_QUESTION_WORDS = ("question", "input", "query", "message", "msg", "prompt", "text", "q")
_ASKER_WORDS = frozenset({"user", "human", "original", "initial", "raw", "current", "str"})
_HISTORY_WORDS = frozenset({"history", "conversation", "memory", "turns"})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_ASK = "input=lambda item: {'your_key': item.input}"
_CHAT = "input=lambda item: {'question': chat_input(item).question, 'your_history_key': ...}"


class AppShapeError(OpengradeError, TypeError):
    """How to call an app, or where its answer is, can't be worked out."""


class RetrievalDone(BaseException):
    """Ends a retrieval-only run at its answer step. Retries and fallbacks don't catch it."""


def shape_error(name: str, problem: str, arguments: str = _ASK) -> AppShapeError:
    """The error that shows the `adapt` call to write."""
    return AppShapeError(f"{name} {problem}. Pass it as opengrade.adapt(app, {arguments}).")


def history_error(name: str) -> AppShapeError:
    return AppShapeError(
        f"An item has a chat history, and {name} shows no input that takes one. Say where it "
        f"goes with opengrade.adapt(app, {_CHAT}), or leave it out on purpose with "
        "opengrade.adapt(app, input=lambda item: opengrade.chat_input(item).question)."
    )


def words_of(key: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(key)]


def question_key(keys: Collection[str]) -> str | None:
    """The key whose name says that it takes the question: `question`, `user_query` and so on."""
    cores = {key: [word for word in words_of(key) if word not in _ASKER_WORDS] for key in keys}
    for word in _QUESTION_WORDS:
        if named := [key for key in keys if cores[key] == [word]]:
            return min(named, key=len)
    return None


def history_key(keys: Iterable[str]) -> str | None:
    """The key whose name says that it takes the earlier turns."""
    named = [key for key in keys if _HISTORY_WORDS.intersection(words_of(key)[-1:])]
    return max(named, key=lambda key: ("chat" in key, key == "history"), default=None)


def read_chat(item: DatasetItemResponse) -> RagChatInput | None:
    """The item's question and history, or None when its input is some other structure."""
    value = item.input
    if isinstance(value, int | float):
        return RagChatInput(question=str(value))
    if isinstance(value, RagChatInput) or question_of(value) is not None:
        return chat_input(value)
    return None


def other_fields(item: DatasetItemResponse) -> dict[str, Any]:
    """What the item's input holds beside its question and history."""
    fields = item.input if isinstance(item.input, Mapping) else {}
    return {key: value for key, value in fields.items() if key not in ("question", "history")}


def config_for(adapted: Adapted, item: DatasetItemResponse) -> dict[str, Any]:
    config = adapted.config
    return dict(config(item) if callable(config) else config or {})


def chosen_output(adapted: Adapted, result: Any) -> Any:
    """The answer that `adapt(output=...)` points to. A message gives its text."""
    if callable(adapted.output):
        value = adapted.output(result)
    else:
        key = str(adapted.output)
        fields = result if isinstance(result, Mapping) else getattr(result, "__dict__", {})
        if key not in fields and not hasattr(result, key):
            problem = f"has no {key!r} (found: {', '.join(map(repr, fields)) or 'no keys'})"
            raise shape_error("The app's result", problem, "output='the key of the answer'")
        value = fields[key] if key in fields else getattr(result, key)
    if isinstance(value, Mapping | int | float):
        return value
    text = answer_text(value)
    return value if text is None else text


def announce(note: str | None) -> None:
    """Say a note that is known only once an item runs: now on stderr, and later in the summary."""
    if note is not None and (step := current_step.get()) is not None:
        step.record.note = note
        current_runtime().say_once(note)


def full_run_note(name: str) -> str:
    """Say that a retrieval-only run of this app pays for answers. Shown before and after it."""
    return (
        f"{name} runs in full, answers included, since only a whole run shows where its retrieval "
        "ends. To stop earlier, pass opengrade.adapt(app, answer_step='the step that answers')."
    )
