"""Calling a LlamaIndex retriever, engine, workflow or agent on one dataset item."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.indices.base import BaseIndex
from llama_index.core.tools import BaseTool
from llama_index.core.workflow import InputRequiredEvent, Workflow, WorkflowTimeoutError

from opengrade.integrations.calling import full_run_note
from opengrade.integrations.conversation import current_conversation, kept
from opengrade.integrations.llama_index import inputs, stock
from opengrade.integrations.llama_index.isolation import holds_conversation, isolated
from opengrade.integrations.llama_index.memories import system_turns
from opengrade.integrations.llama_index.results import answer_of, await_answer_of
from opengrade.integrations.llama_index.step_names import answer_step_names, check_answer_step
from opengrade.integrations.llama_index.stopping import watching
from opengrade.integrations.llama_index.versions import AGENT_WORKFLOW, WORKFLOW_AGENTS
from opengrade.integrations.target import Adapted, Target
from opengrade.models.errors import OpengradeError
from opengrade.models.items import DatasetItemResponse

_METHODS = (("_retrieve", "_aretrieve"), ("_query", "_aquery"), ("chat", "achat"))
_CUSTOM_METHODS = (("custom_query", "acustom_query"),)


def make_target(adapted: Adapted, *, retrieval_only: bool) -> Target | None:
    """How to run the app; None if it is not one of LlamaIndex's."""
    app = adapted.app
    if isinstance(app, BaseRetriever):
        build = _retriever
    elif isinstance(app, BaseQueryEngine | BaseChatEngine):
        build = _engine
    elif isinstance(app, Workflow):
        build = _workflow
    elif isinstance(app, WORKFLOW_AGENTS):
        # For most of 0.12 an agent is not a workflow, and its own `run` wraps it just so.
        build, adapted = _workflow, replace(adapted, app=AGENT_WORKFLOW[0](agents=[app]))
    else:
        _refuse_parts(adapted)
        return None
    return build(adapted, retrieval_only)


def _retriever(adapted: Adapted, retrieval_only: bool) -> Target:
    app = adapted.app
    _refuse_options(adapted, "config", "answer_step")

    def output(nodes: Any) -> Any:
        return None if adapted.output is None else answer_of(nodes, adapted)

    def call(item: DatasetItemResponse) -> Any:
        return output(app.retrieve(inputs.question_for(adapted, item)))

    async def acall(item: DatasetItemResponse) -> Any:
        return output(await app.aretrieve(inputs.question_for(adapted, item)))

    awaits, check = _is_async_only(app), _check(adapted, inputs.question_for)
    return Target(_name(app), acall if awaits else call, awaits, check)


def _engine(adapted: Adapted, retrieval_only: bool) -> Target:
    app, chats = adapted.app, isinstance(adapted.app, BaseChatEngine)
    _refuse_options(adapted, "config")
    check_answer_step(adapted)
    awaits, copies = _is_async_only(app), chats or holds_conversation(app)
    blocking, awaited = ("chat", "achat") if chats else ("query", "aquery")
    remembers = holds_conversation(vars(app))
    seeded = system_turns(vars(app).get("_memory") or vars(app).get("memory"))

    def arguments(_: Adapted, item: DatasetItemResponse) -> list[Any]:
        if not chats:
            return [inputs.question_for(adapted, item)]
        if remembers and (conversation := current_conversation.get()) is not None:
            item = conversation.unheard(item)
        question, *history = inputs.chat_for(adapted, item)
        # A history replaces all that the memory held.
        return [question, *([*seeded, *turns] for turns in history)]

    def call(item: DatasetItemResponse) -> Any:
        ask = getattr(_own_copy(app) if copies else app, blocking)
        with watching(adapted.answer_step, stops=retrieval_only, in_workflow=False):
            return answer_of(ask(*arguments(adapted, item)), adapted, lenient=retrieval_only)

    async def acall(item: DatasetItemResponse) -> Any:
        ask = getattr(_own_copy(app) if copies else app, awaited)
        with watching(adapted.answer_step, stops=retrieval_only, in_workflow=False):
            result = await ask(*arguments(adapted, item))
            return await await_answer_of(result, adapted, lenient=retrieval_only)

    note = _engine_note(app) if retrieval_only and not adapted.answer_step else None
    return Target(_name(app), acall if awaits else call, awaits, _check(adapted, arguments), note)


def _workflow(adapted: Adapted, retrieval_only: bool) -> Target:
    app, keywords = adapted.app, inputs.WorkflowInput(adapted)
    check_answer_step(adapted)
    stops = retrieval_only and adapted.answer_step is not None

    async def call(item: DatasetItemResponse) -> Any:
        with watching(adapted.answer_step, stops=stops, in_workflow=True):
            given = keywords(item)
            try:
                result, events = await _finished(_own_copy(app).run(**given))
            except WorkflowTimeoutError as error:
                raise keywords.explain_timeout(error, given) from None
            return await await_answer_of(result, adapted, lenient=retrieval_only, events=events)

    note = full_run_note(_name(app)) if retrieval_only and not stops else None
    check = _check(adapted, lambda _, item: keywords(item))
    return Target(_name(app), call, is_async=True, check=check, note=note)


def _own_copy(app: Any) -> Any:
    """The copy of the app for this item, which all the turns of a conversation share."""
    return kept("llama_index app", lambda: isolated(app))


async def _finished(handler: Any) -> tuple[Any, list[Any]]:
    """Run a workflow to its end, and return its result and the events that it streamed."""
    events = []
    try:
        async for event in handler.stream_events():
            events.append(event)
            if isinstance(event, InputRequiredEvent):
                raise OpengradeError(
                    "The workflow stopped to ask a person for input. Evaluate an async function "
                    "that runs it and sends the reply."
                )
        return await handler, events
    finally:
        if not handler.is_done():
            with suppress(Exception):
                await handler.cancel_run()


def _is_async_only(app: Any) -> bool:
    """Whether the app, or a part that it searches with, wrote only its async method."""
    methods = _CUSTOM_METHODS if hasattr(app, "custom_query") else _METHODS
    if any(_is_stub(app, blocking) and not _is_stub(app, twin) for blocking, twin in methods):
        return True
    parts = [vars(app).get(name) for name in ("_retriever", "_query_engine")]
    return any(_is_async_only(part) for part in parts if part is not None)


def _is_stub(app: Any, method: str) -> bool:
    """Whether a method uses nothing but, at most, NotImplementedError."""
    code = getattr(inspect.unwrap(getattr(type(app), method, len)), "__code__", None)
    return code is not None and {*code.co_names, *code.co_freevars} <= {"NotImplementedError"}


def _engine_note(app: Any) -> str | None:
    """The sentence that says that a retrieval-only run pays for answers, if it does."""
    if stock.stops_before_answering(app):
        return None
    if answer_step_names(app):
        return full_run_note(_name(app))
    return f"{_name(app)} runs in full, answers included, since it may search again after any."


def _check(
    adapted: Adapted, read: Callable[[Adapted, DatasetItemResponse], Any]
) -> Callable[[DatasetItemResponse], None]:
    def check(item: DatasetItemResponse) -> None:
        # The user's own functions run once, with the item.
        if not callable(adapted.input) and not callable(adapted.config):
            read(adapted, item)

    return check


def _refuse_options(adapted: Adapted, *options: str) -> None:
    unused = [option for option in options if getattr(adapted, option) is not None]
    if isinstance(adapted.input, str):
        unused.append("a key as input")
    if unused:
        raise ValueError(
            f"{_name(adapted.app)} has no use for {' or '.join(unused)}. To choose its question, "
            "pass opengrade.adapt(app, input=lambda item: ...)."
        )


def _refuse_parts(adapted: Adapted) -> None:
    app = adapted.app
    if isinstance(app, BaseIndex):
        raise TypeError(
            f"A {_name(app)} is an index, which can't be asked a question. Pass "
            "index.as_query_engine(), index.as_chat_engine() or index.as_retriever(), "
            "as it is or through opengrade.adapt(...)."
        )
    if isinstance(app, BaseTool) and adapted.input is None:
        raise TypeError(
            f"A {_name(app)} is a tool. Pass the engine or the agent that it belongs to, or "
            "opengrade.adapt(tool, input=lambda item: item.input)."
        )
    if isinstance(app, type) and issubclass(app, Workflow):
        raise TypeError(f"{app.__name__} is a class. Pass an instance: {app.__name__}(...).")


def _name(app: Any) -> str:
    return type(app).__name__
