"""Running a chain, graph, agent or retriever on one item."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs

from opengrade.evidence.observe import mark_answer_step
from opengrade.integrations.calling import (
    AppShapeError,
    RetrievalDone,
    chosen_output,
    config_for,
    full_run_note,
    read_chat,
    shape_error,
)
from opengrade.integrations.conversation import (
    SESSION_KEYS,
    Conversation,
    current_conversation,
    without_history,
)
from opengrade.integrations.langchain import capture
from opengrade.integrations.langchain.inputs import Inputs, to_messages
from opengrade.integrations.langchain.isolation import Isolated, item_history
from opengrade.integrations.langchain.outputs import answer_in
from opengrade.integrations.langchain.parts import (
    core_of,
    holds_model,
    is_a,
    is_async_only,
    parts_of,
)
from opengrade.integrations.langchain.sessions import Sessions
from opengrade.integrations.langchain.stopping import stopper_for_step, with_stop
from opengrade.integrations.target import Adapted, Target
from opengrade.models.chat import chat_input
from opengrade.models.documents import to_document
from opengrade.models.items import DatasetItemResponse
from opengrade.tracing.record import RunRecord, current_step


def make_target(adapted: Adapted, *, retrieval_only: bool) -> Target | None:
    """Work out how to run a LangChain app. None if the app is not a runnable."""
    if is_a(adapted.app, "StateGraph"):
        raise TypeError("This graph is not compiled yet. Pass graph.compile().")
    if is_a(adapted.app, "VectorStore"):
        raise TypeError("A vector store can't be run as it is. Pass store.as_retriever().")
    if not isinstance(adapted.app, Runnable):
        return None
    capture.install()
    runner = _Runner(adapted, retrieval_only)
    call = runner.acall if runner.is_async else runner.call
    return Target(runner.name, call, runner.is_async, runner.check, runner.note)


@dataclass
class _Invocation:
    input: Any
    config: RunnableConfig
    app: Runnable[Any, Any]
    result: Any = None
    output: Any = None


class _Runner:
    def __init__(self, adapted: Adapted, retrieval_only: bool) -> None:
        self._adapted = adapted
        self._retrieval_only = retrieval_only
        self.name: str = adapted.app.get_name()
        self.is_async = is_async_only(adapted.app)
        isolated = Isolated(adapted.app)
        self._app, self._remembers = isolated.app, isolated.remembers
        self._inputs = Inputs(adapted, self.name, remembers=isolated.remembers)
        self._has_memory = isolated.remembers or isolated.has_checkpointer
        self._session_keys = isolated.session_keys
        self._session_key = "session_id" if isolated.remembers else None
        if is_a(core_of(adapted.app), "Pregel"):
            self._session_key = "thread_id"
        self.note: str | None = None
        if adapted.answer_step is not None:
            self._check_step(adapted.answer_step)
        elif retrieval_only:
            self._stop_before_answer()
        stops_at_step = retrieval_only and adapted.answer_step is not None
        self._stops_early = stops_at_step or self._app is not isolated.app

    def _stop_before_answer(self) -> None:
        """Run a copy that stops at its answer call. If that is not plain, note the full run."""
        output = self._adapted.output
        stopping = None if callable(output) else with_stop(self._app, output or "answer")
        if stopping is not None:
            self._app = stopping
        elif holds_model(self._app):
            self.note = full_run_note(self.name)

    def check(self, item: DatasetItemResponse) -> None:
        if not callable(self._adapted.input):
            self._inputs.build(self._untold(item))

    def call(self, item: DatasetItemResponse) -> Any:
        with self._running(item) as run:
            run.result = run.app.invoke(run.input, run.config)
        return run.output

    async def acall(self, item: DatasetItemResponse) -> Any:
        with self._running(item) as run:
            run.result = await run.app.ainvoke(run.input, run.config)
        return run.output

    @contextmanager
    def _running(self, item: DatasetItemResponse) -> Iterator[_Invocation]:
        """Prepare the item's input and config, and read the result once the block has set it."""
        run = _Invocation(self._inputs.build(self._untold(item)), self._config(item), self._app)
        if (conversation := self._own_conversation(item)) is not None:
            run.app = conversation.keep("langchain app", lambda: self._copy_for(conversation))
            run.config["configurable"] = self._session_config(conversation, run.config)
        chat = read_chat(item) if self._remembers else None
        token = item_history.set(to_messages(chat.history) if chat else ())
        try:
            with suppress(RetrievalDone):
                yield run
                run.output = self._ranking(run) if self._retrieval_only else self._answer(run)
        finally:
            item_history.reset(token)
            if self._adapted.answer_step is not None:
                mark_answer_step(_record(), self._adapted.answer_step)

    def _own_conversation(self, item: DatasetItemResponse) -> Conversation | None:
        """The conversation, if the app's own memory is to hold it.

        One that opens with a fixed history, or whose runs stop early, is told its turns instead.
        """
        conversation = current_conversation.get() if self._has_memory else None
        if conversation is None or self._stops_early:
            return None
        is_told = conversation.keep("is told", lambda: bool(chat_input(item).history))
        return None if is_told else conversation

    def _untold(self, item: DatasetItemResponse) -> DatasetItemResponse:
        """The item, less a history that the app remembers by itself."""
        return item if self._own_conversation(item) is None else without_history(item)

    def _copy_for(self, conversation: Conversation) -> Runnable[Any, Any]:
        sessions = conversation.shared.setdefault("langchain sessions", Sessions())
        return Isolated(self._adapted.app, sessions).app

    def _session_config(self, conversation: Conversation, config: RunnableConfig) -> dict[str, Any]:
        """Name the session after the conversation. The user may give other keys, as `user_id`."""
        keys = dict.fromkeys(("thread_id", *self._session_keys), conversation.session_id)
        ours = {key: id_ for key, id_ in keys.items() if key in SESSION_KEYS}
        return keys | config.get("configurable", {}) | ours

    def _config(self, item: DatasetItemResponse) -> RunnableConfig:
        ours: RunnableConfig = {}
        if self._retrieval_only and self._adapted.answer_step is not None:
            ours["callbacks"] = [stopper_for_step(self._adapted.answer_step)]
        if self._session_key is not None:
            ours["configurable"] = {self._session_key: str(uuid.uuid4())}
        given = cast(RunnableConfig, config_for(self._adapted, item))
        return merge_configs(ours, given) if given else ours

    def _answer(self, run: _Invocation) -> Any:
        if self._adapted.output is not None:
            return chosen_output(self._adapted, run.result)
        return answer_in(run.result, run.input, self.name)

    def _ranking(self, run: _Invocation) -> Any:
        """Read a retrieval-only run that went to its end. Its answer shows which call answered."""
        chosen = self._adapted.output is not None
        result = self._answer(run) if chosen else run.result
        _keep_listed(_record(), result, chosen=chosen)
        with suppress(AppShapeError):
            if isinstance(answer := result if chosen else self._answer(run), str):
                _record().output = answer
        return result

    def _check_step(self, name: str) -> None:
        names: set[str] = set()
        for part in parts_of(self._adapted.app):
            if is_a(part, "Pregel"):
                names.update(part.nodes)
            if isinstance(part, Runnable):
                config = vars(part).get("config") or {}
                names.update((part.get_name(), config.get("run_name", "")))
        if name not in names:
            core = core_of(self._adapted.app)
            known = set(core.nodes if is_a(core, "Pregel") else names) - {"", "__start__"}
            problem = f"has no step named {name!r} (it has: {', '.join(sorted(known))})"
            raise shape_error(self.name, problem, "answer_step='one of those'")


def _record() -> RunRecord:
    step = current_step.get()
    return RunRecord() if step is None else step.record


def _keep_listed(record: RunRecord, result: Any, *, chosen: bool) -> None:
    """Take a returned list as the documents, if the user points to it or no other was seen."""
    unseen = not any(step.documents is not None for step in record.steps or ())
    if record.documents is None and isinstance(result, list) and (chosen or unseen):
        with suppress(TypeError):
            record.documents = [to_document(member) for member in result]
