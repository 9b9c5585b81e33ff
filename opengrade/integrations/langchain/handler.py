"""Turns LangChain's callbacks into steps.

Handlers keep no state: open steps are in one table, so a run that several handlers hear of is
recorded once, and a handler made for each request costs nothing. LangChain logs and drops an
exception that a handler raises.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any
from uuid import UUID
from weakref import ref

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.prompt_values import ChatPromptValue, StringPromptValue
from langchain_core.runnables.config import var_child_runnable_config

from opengrade.integrations.calling import RetrievalDone
from opengrade.integrations.conversation import SESSION_KEYS
from opengrade.integrations.destination import Destination, in_experiment
from opengrade.integrations.langchain.documents import (
    is_document_list,
    printed_rows,
    produced_documents,
    retrieved_documents,
)
from opengrade.integrations.langchain.messages import begin_call, finish_call, to_message
from opengrade.integrations.langchain.tools import note_handled_error
from opengrade.models.attributes import (
    METADATA,
    SESSION_ID,
    TAGS,
    TOOL_DESCRIPTION,
    TOOL_NAME,
    USER_ID,
)
from opengrade.models.documents import to_document
from opengrade.models.names import question_key
from opengrade.models.secrets import describe_error
from opengrade.tracing.call_ids import name_for_run
from opengrade.tracing.open_steps import OpenSteps
from opengrade.tracing.record import Message, Step, current_step, step_finders, suppressed
from opengrade.tracing.values import snapshot

open_steps = OpenSteps()
_salts = {0}
"""Each tracer provider of the user's gets its own copy of a run, under keys made with its salt."""
_last_retriever: ContextVar[ref[Step] | None] = ContextVar("opengrade_retriever", default=None)
_NOT_COPIED = frozenset({str, ChatPromptValue, StringPromptValue})
_CONTROL_FLOW = ("GraphBubbleUp", "GraphInterrupt")
_INTERNAL = ("ls_", "lc_", "langgraph_", "checkpoint_")


class RecordingHandler(BaseCallbackHandler):
    """Makes a step of each run that it hears of."""

    run_inline = True
    # The base class's are properties, and LangChain reads one for each event.
    ignore_llm = ignore_chain = ignore_agent = ignore_retriever = ignore_chat_model = False
    ignore_retry = ignore_custom_event = True

    def __init__(self, *, og: Any = None, tracer_provider: Any = None) -> None:
        self._destination = Destination(og, tracer_provider)
        self._salt = 0 if tracer_provider is None else id(tracer_provider)
        _salts.add(self._salt)

    @property
    def last_trace_id(self) -> str | None:
        """The trace id of the last call with this handler, for `log_feedback`.

        None if calls overlapped on this thread, as async ones may: make a handler for each.
        """
        return self._destination.last_call.trace_id()

    def __deepcopy__(self, memo: Any) -> "RecordingHandler":
        return self

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        kind = "PROMPT" if run.get("run_type") == "prompt" else "CHAIN"
        if (step := self._start(kind, serialized, run)) is not None:
            step.input = _value(inputs)
            if type(inputs) is dict and "input_documents" in inputs and kind == "CHAIN":
                _mark_answer_step(step, inputs["input_documents"])

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **run: Any) -> None:
        if (step := self._take(run_id)) is not None:
            try:
                if "inputs" in run:  # A streamed step learns its input last.
                    step.input = _value(run["inputs"])
                step.output = _value(outputs)
                if step.record.steps is not None and step.kind == "CHAIN":
                    step.documents = produced_documents(step, outputs)
            finally:
                step.end()

    def on_retriever_start(self, serialized: Any, query: Any, **run: Any) -> None:
        if (step := self._start("RETRIEVER", serialized, run)) is not None:
            _last_retriever.set(ref(step))
            if isinstance(query, str):
                step.query = query
            elif query is not None:
                step.input, step.query = snapshot(query), _query_in(query)

    def on_retriever_end(self, documents: Sequence[Any], *, run_id: UUID, **run: Any) -> None:
        if (step := self._take(run_id)) is not None:
            try:
                step.documents = retrieved_documents(step, documents)
            finally:
                step.end()

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        if (step := self._start("TOOL", serialized, run)) is not None:
            arguments = input_str if run.get("inputs") is None else run["inputs"]
            step.input = snapshot(arguments)
            step.attributes = (step.attributes or {}) | {
                TOOL_NAME: step.name,
                TOOL_DESCRIPTION: (serialized or {}).get("description"),
            }

    def on_tool_end(self, output: Any, *, run_id: UUID, **run: Any) -> None:
        if (step := self._take(run_id)) is not None:
            try:
                is_message = isinstance(output, ToolMessage)
                step.output = snapshot(output.content if is_message else output)
                note_handled_error(step, output)
                documents = produced_documents(step, output)
                if documents is None and is_message and step.record.steps is not None:
                    documents = produced_documents(step, printed_rows(output.content)) or None
                if documents is not None:
                    step.documents, step.query = documents, _query_in(step.input)
            finally:
                step.end()

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **run: Any
    ) -> None:
        if (step := self._start("LLM", serialized, run)) is not None:
            prompt = [to_message(message) for message in messages[0]]
            step.report_call(begin_call(prompt, run.get("metadata"), run.get("invocation_params")))

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        if (step := self._start("LLM", serialized, run)) is not None:
            prompt = [Message("user", text) for text in prompts]
            step.report_call(begin_call(prompt, run.get("metadata"), run.get("invocation_params")))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        if (step := self._take(run_id)) is not None:
            try:
                if step.call is not None:
                    finish_call(step.call, response)
            finally:
                step.end()

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        if (step := self._take(run_id)) is not None:
            if "inputs" in run:
                step.input = _value(run["inputs"])
            step.end(describe_error(error) if _is_failure(error) else None)

    on_llm_error = on_retriever_error = on_tool_error = on_chain_error

    def _start(self, kind: str, serialized: Any, run: dict[str, Any]) -> Step | None:
        salt = self._salt if self._salt and not in_experiment() else 0
        key, parent_id = run["run_id"].int ^ salt, run.get("parent_run_id")
        if (known := open_steps.get(key)) is not None or suppressed.get():
            if known is not None and parent_id is None:
                self._destination.last_call.note(known)
            return None
        name, scope = run.get("name") or _name_in(serialized) or kind.title(), current_step.get()
        parent = None if parent_id is None else open_steps.get(parent_id.int ^ salt)
        if parent is not None and (scope is None or scope.start_ns <= parent.start_ns):
            step = Step(parent.record, parent, kind, name)
        else:
            step = self._destination.start(kind, name)
            if run.get("metadata") or run.get("tags"):
                step.attributes = _labels(run.get("metadata"), run.get("tags"))
            if parent is None and step.record.steps is None:
                name_for_run(step, run["run_id"])
                self._destination.last_call.note(step)
        open_steps.add(key, step)
        return step

    def _take(self, run_id: UUID) -> Step | None:
        own = open_steps.pop(run_id.int ^ self._salt, None) if self._salt else None
        return own or open_steps.pop(run_id.int, None)


def is_in_retriever() -> bool:
    """Whether the running code is a retriever's, whose step stands for the searches it makes."""
    last = _last_retriever.get()
    step = last() if last else None
    while step is not None and (step.kind != "RETRIEVER" or step.end_ns is not None):
        step = step.parent
    return step is not None


def enclosing_handler() -> RecordingHandler | None:
    """The handler that was passed to the runnable or graph node whose function is running."""
    config = var_child_runnable_config.get()
    handlers = getattr(config.get("callbacks"), "handlers", ()) if config else ()
    return next((one for one in handlers if isinstance(one, RecordingHandler)), None)


def _enclosing_step() -> Step | None:
    """The step of the runnable or graph node whose function is running."""
    config = var_child_runnable_config.get()
    run_id = getattr(config.get("callbacks"), "parent_run_id", None) if config else None
    if not run_id:
        return None
    return next(filter(None, (open_steps.get(run_id.int ^ salt) for salt in tuple(_salts))), None)


step_finders.append(_enclosing_step)


def _value(value: Any) -> Any:
    """Copy a step's input or output. A message gives its text: the model's span has the rest."""
    kind = type(value)
    if kind in _NOT_COPIED or issubclass(kind, str):
        return value
    if BaseMessage in kind.__mro__ and type(value.content) is str and value.content:
        return value.content
    return snapshot(value)


def _mark_answer_step(step: Step, documents: Any) -> None:
    """Mark a stock stuff, refine, map-reduce or map-rerank chain as the step that answers."""
    is_outermost = step.parent is None or step.parent.input_documents is None
    if is_outermost and (is_document_list(documents) or documents == []):
        step.answers = True
        step.input_documents = [to_document(document) for document in documents]


def _name_in(serialized: Any) -> str | None:
    if not isinstance(serialized, dict):
        return None
    name: str | None = serialized.get("name") or (serialized.get("id") or [None])[-1]
    return name


def _labels(metadata: dict[str, Any] | None, tags: list[str] | None) -> dict[str, Any] | None:
    """Make span attributes of the metadata and tags in the caller's config."""
    labels: dict[str, Any] = {}
    if own := {k: v for k, v in (metadata or {}).items() if not k.startswith(_INTERNAL)}:
        labels[METADATA] = own
        labels[SESSION_ID] = next((str(own[key]) for key in SESSION_KEYS if key in own), None)
        labels[USER_ID] = str(own["user_id"]) if "user_id" in own else None
    if tags:
        labels[TAGS] = list(tags)
    return {name: value for name, value in labels.items() if value is not None} or None


def _query_in(arguments: Any) -> str | None:
    if not isinstance(arguments, dict):
        return arguments if isinstance(arguments, str) else None
    texts = {key: value for key, value in arguments.items() if isinstance(value, str)}
    key = question_key(texts) or next(iter(texts), None)
    return None if key is None else texts[key]


def _is_failure(error: BaseException) -> bool:
    """Whether an exception is a failure, and not a closed stream, a stop or an interrupt."""
    bubbles = any(base.__name__ in _CONTROL_FLOW for base in type(error).__mro__)
    return not bubbles and not isinstance(error, GeneratorExit | RetrievalDone)
