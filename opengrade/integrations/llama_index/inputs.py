"""Turning a dataset item into the arguments that each kind of app takes."""

import dis
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.workflow import StartEvent, Workflow

from opengrade.integrations import calling
from opengrade.integrations.bytecode import keys_read, uses_of
from opengrade.integrations.llama_index.versions import WORKFLOW_AGENTS
from opengrade.integrations.target import Adapted
from opengrade.models.chat import ChatTurn, RagChatInput, chat_input
from opengrade.models.items import DatasetItemResponse
from opengrade.models.names import history_key, question_key
from opengrade.models.signatures import read_signature

_EVENT_NAMES = ("ev", "event", "start_event")


def question_for(adapted: Adapted, item: DatasetItemResponse) -> Any:
    """The one argument of a retriever or a query engine."""
    if callable(adapted.input):
        return adapted.input(item)
    chat = _chat(adapted, item)
    if chat.history:
        raise _takes_no_history(adapted)
    return chat.question


def chat_for(adapted: Adapted, item: DatasetItemResponse) -> list[Any]:
    """The arguments of `chat`: the question, and the earlier turns if there are any."""
    chat = chat_input(adapted.input(item)) if callable(adapted.input) else _chat(adapted, item)
    if not chat.history:
        return [chat.question]
    try:
        read_signature(adapted.app.chat).bind(chat.question, [])
    except TypeError:
        raise _takes_no_history(adapted) from None
    return [chat.question, _messages(chat)]


class WorkflowInput:
    """The keywords of `run`: the fields of the start event, or those that its steps read."""

    def __init__(self, adapted: Adapted) -> None:
        self.adapted = adapted
        self.name = type(adapted.app).__name__
        self.fields = _start_event(adapted.app).model_fields
        self.keys = _start_keys(adapted.app)
        self.settings = {k for code, _ in _readers(adapted.app) for k in _keys_with_default(code)}

    def __call__(self, item: DatasetItemResponse) -> dict[str, Any]:
        config, given = calling.config_for(self.adapted, item), self.adapted.input
        value = given(item) if callable(given) else item.input
        if isinstance(value, StartEvent):
            return {**config, "start_event": value}
        if isinstance(value, Mapping) and (callable(given) or calling.read_chat(item) is None):
            keywords = {**config, **value}
        else:
            chat = chat_input(value) if callable(given) else _chat(self.adapted, item)
            others = calling.other_fields(item).items()
            keywords = config | {key: inner for key, inner in others if key in self.keys}
            keywords |= self._chat_keywords(chat, [k for k in self.keys if k not in keywords])
        missing = [n for n, f in self.fields.items() if f.is_required() and n not in keywords]
        if missing:
            problem = f"also needs {', '.join(map(repr, missing))} to start"
            raise calling.shape_error(self.name, problem, f"config={{{missing[0]!r}: ...}}")
        return keywords

    def explain_timeout(self, error: Exception, given: Mapping[str, Any]) -> Exception:
        """Name the keywords that were read and not given. A step that lacks one often waits."""
        absent = [key for key in self.keys if key not in given and key not in self.fields]
        if not absent or "start_event" in given:
            return error
        problem = f"timed out ({error}). It reads {', '.join(map(repr, absent))}, and got none"
        return calling.shape_error(self.name, problem, "config={'the keyword it needs': ...}")

    def _chat_keywords(self, chat: RagChatInput, keys: list[str]) -> dict[str, Any]:
        turns_key = history_key(keys) or ("messages" if "messages" in keys else None)
        if turns_key == "memory":
            turns_key = None  # In LlamaIndex that is an object, not a list of turns.
        if turns_key is None and chat.history:
            raise calling.history_error(self.name)
        if keys == ["messages"]:
            turns = [*chat.history, ChatTurn(role="user", content=chat.question)]
            return {"messages": self._history("messages", RagChatInput(history=turns, question=""))}
        question = {self._question_key([key for key in keys if key != turns_key]): chat.question}
        return question | ({turns_key: self._history(turns_key, chat)} if turns_key else {})

    def _history(self, key: str, chat: RagChatInput) -> Any:
        annotation = str(self.fields[key].annotation) if key in self.fields else "ChatMessage"
        if "ChatMessage" not in annotation and "dict" in annotation.lower():
            return [turn.model_dump() for turn in chat.history]
        if "ChatMessage" not in annotation and "str" in annotation:
            lines = [f"{turn.role}: {turn.content}" for turn in chat.history]
            return lines if "list" in annotation.lower() else "\n".join(lines)
        return _messages(chat)

    def _question_key(self, keys: list[str]) -> str:
        if isinstance(self.adapted.input, str):
            return self.adapted.input
        required = [k for k in keys if k not in self.fields or self.fields[k].is_required()]
        for candidates in (required, keys, [key for key in keys if key not in self.settings]):
            if named := question_key(candidates):
                return named
            if len(candidates) == 1:
                return candidates[0]
        found = ", ".join(map(repr, keys)) or "none"
        problem = f"does not show which keyword of run() takes the question (found: {found})"
        raise calling.shape_error(self.name, problem, "input='that keyword'")


def _start_event(workflow: Workflow) -> type[StartEvent]:
    return getattr(workflow, "start_event_class", StartEvent)


def _keys_with_default(code: CodeType) -> set[str]:
    """The names in `something.get("name", default)`."""
    ops = list(dis.get_instructions(code))
    return {
        key.argval
        for method, key, after in zip(ops, ops[1:], ops[2:], strict=False)
        if (method.argval, key.opname) == ("get", "LOAD_CONST") and "CALL" not in after.opname
    }


def _start_keys(workflow: Workflow) -> list[str]:
    if isinstance(workflow, WORKFLOW_AGENTS):
        return ["user_msg", "chat_history"]
    keys = list(_start_event(workflow).model_fields)
    keys += [key for code, event in _readers(workflow) for key in keys_read(code, event)]
    return [key for key in dict.fromkeys(keys) if not hasattr(_start_event(workflow), key)]


def _readers(workflow: Workflow) -> Iterator[tuple[CodeType, str]]:
    """The steps that take the start event and the helpers they hand it to, with its name there."""
    for step in workflow._get_steps().values():
        config = getattr(step, "_step_config", None) or getattr(step, "__step_config")
        if _start_event(workflow) not in config.accepted_events:
            continue
        function = inspect.unwrap(step)
        yield function.__code__, config.event_name
        if ("whole", "") in uses_of(function.__code__, config.event_name):
            for name in function.__code__.co_names:
                helper = getattr(type(workflow), name, None) or function.__globals__.get(name)
                if inspect.isfunction(helper):
                    yield from ((helper.__code__, event) for event in _EVENT_NAMES)


def _chat(adapted: Adapted, item: DatasetItemResponse) -> RagChatInput:
    if (chat := calling.read_chat(item)) is None:
        problem = f"takes a question, and the input of item {item.id} has none"
        raise calling.shape_error(
            type(adapted.app).__name__, problem, "input=lambda item: item.input['your_key']"
        )
    return chat


def _messages(chat: RagChatInput) -> list[ChatMessage]:
    return [ChatMessage(role=turn.role, content=turn.content) for turn in chat.history]


def _takes_no_history(adapted: Adapted) -> Exception:
    error = calling.shape_error(
        type(adapted.app).__name__,
        "takes no chat history, and an item has one. Use a chat engine, or leave it out on purpose",
        "input=lambda item: opengrade.chat_input(item).question",
    )
    return calling.HistoryError(str(error))
