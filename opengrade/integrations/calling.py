"""The rules for calling an app and reading its answer that hold in every framework."""

from collections.abc import Mapping
from typing import Any

from opengrade.evidence.replies import run_texts
from opengrade.integrations.target import Adapted
from opengrade.models.answers import NO_TEXTS, RunTexts, answer_text
from opengrade.models.chat import RagChatInput, chat_input, question_of
from opengrade.models.errors import OpengradeError
from opengrade.models.items import DatasetItemResponse
from opengrade.runtime.active import current_runtime
from opengrade.tracing.record import current_step

_ASK = "input=lambda item: {'your_key': item.input}"
_CHAT = "input=lambda item: {'question': chat_input(item).question, 'your_history_key': ...}"


class AppShapeError(OpengradeError, TypeError):
    """How to call an app, or where its answer is, can't be worked out."""


class HistoryError(AppShapeError):
    """An item has a history, and the app shows no way to take one."""


class RetrievalDone(BaseException):
    """Ends a retrieval-only run at its answer step. Retries and fallbacks don't catch it."""


def shape_error(name: str, problem: str, arguments: str = _ASK) -> AppShapeError:
    """The error that shows the `adapt` call to write."""
    return AppShapeError(f"{name} {problem}. Pass it as opengrade.adapt(app, {arguments}).")


def history_error(name: str) -> AppShapeError:
    return HistoryError(
        f"An item has a chat history, and {name} shows no input that takes one. Say where it "
        f"goes with opengrade.adapt(app, {_CHAT}), or leave it out on purpose with "
        "opengrade.adapt(app, input=lambda item: opengrade.chat_input(item).question)."
    )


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


def texts_so_far(given: Any = None) -> RunTexts:
    """The current run's replies, prompts and input. `given` is the input as the app got it."""
    step = current_step.get()
    return NO_TEXTS if step is None else run_texts(list(step.record.steps or ()), given)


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
