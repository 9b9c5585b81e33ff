"""A copy of an app that remembers only the running item, and writes nothing of the user's."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import BaseMessage, get_buffer_string
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from opengrade.integrations.langchain.parts import is_a
from opengrade.integrations.langchain.sessions import Sessions

item_history: ContextVar[Sequence[BaseMessage]] = ContextVar("opengrade_history", default=())
_OTHER_STORES = ("entity_store", "kg", "retriever")


class Isolated:
    """Copies the parts of an app that hold state, shallowly, and shares the rest with it."""

    def __init__(self, app: Runnable[Any, Any], sessions: Sessions | None = None) -> None:
        """With `sessions` the copy is for one conversation, whose turns it remembers itself."""
        self._sessions, self._keeps_memory = sessions, sessions is not None
        self.has_checkpointer = False
        self.session_keys: list[str] = []
        """The keys of the config by which the app finds its chat store's session."""
        self.remembers = False
        """Whether a memory hands the app its history."""
        self._copies: dict[int, Any] = {}
        self.app: Runnable[Any, Any] = self._copy(app)

    def _copy(self, part: Any) -> Any:
        if isinstance(part, dict | list | tuple):
            return self._copy_container(part)
        if not isinstance(part, Runnable):
            return part
        if id(part) not in self._copies:
            self._copies[id(part)] = part
            self._copies[id(part)] = self._copy_runnable(part)
        return self._copies[id(part)]

    def _copy_container(self, container: Any) -> Any:
        members = list(container.values() if isinstance(container, dict) else container)
        copies = [self._copy(member) for member in members]
        if all(copy is member for copy, member in zip(copies, members, strict=True)):
            return container
        if isinstance(container, dict):
            return dict(zip(container, copies, strict=True))
        return type(container)(copies)

    def _copy_runnable(self, part: Any) -> Any:
        if is_a(part, "Pregel"):
            self.has_checkpointer |= bool(part.checkpointer)
            return _copy_graph(part, self._keeps_memory)
        if not isinstance(part, BaseModel) or is_a(part, "BaseRetriever", "BaseLanguageModel"):
            return part
        fields = vars(part)
        changes = {name: self._copy(value) for name, value in fields.items()}
        changes = {name: value for name, value in changes.items() if value is not fields[name]}
        if is_a(part, "RunnableWithMessageHistory"):
            self.remembers = True
            self.session_keys += [spec.id for spec in fields["history_factory_config"]]
            if self._sessions is not None:
                own = fields["get_session_history"]
                changes["get_session_history"] = self._sessions.standing_in(own)
            else:
                changes |= {"get_session_history": lambda: _Session(), "history_factory_config": []}
        elif is_a(part, "Chain") and fields["memory"] is not None:
            changes["memory"] = memory = _ItemMemory(fields["memory"])
            self.remembers |= memory.is_chat
            if self._keeps_memory and _is_plain_chat_memory(fields["memory"]):
                changes["memory"] = _emptied(fields["memory"])
        return part.model_copy(update=changes) if changes else part


class _Session:
    """Stands in for a chat store's session."""

    @property
    def messages(self) -> list[BaseMessage]:
        return list(item_history.get())

    async def aget_messages(self) -> list[BaseMessage]:
        return self.messages

    def add_messages(self, messages: Any) -> None:
        """The turn is forgotten."""

    async def aadd_messages(self, messages: Any) -> None:
        """The turn is forgotten."""


def _is_plain_chat_memory(memory: Any) -> bool:
    """Whether all that a legacy memory holds is its messages, and perhaps their summary."""
    return is_a(memory, "BaseChatMemory") and vars(memory).keys().isdisjoint(_OTHER_STORES)


def _emptied(memory: Any) -> Any:
    """A legacy memory with the same settings, which has heard nothing and is kept nowhere."""
    summaries = dict.fromkeys(vars(memory).keys() & {"buffer", "moving_summary_buffer"}, "")
    return memory.model_copy(update={"chat_memory": InMemoryChatMessageHistory(), **summaries})


def _copy_graph(graph: Any, keeps_memory: bool) -> Any:
    """Copy a graph without its cache, and with a checkpointer and store that write nowhere."""
    changes: dict[str, Any] = {}
    if graph.checkpointer and keeps_memory:
        from langgraph.checkpoint.memory import MemorySaver

        changes["checkpointer"] = MemorySaver(serde=getattr(graph.checkpointer, "serde", None))
    elif graph.checkpointer:
        changes["checkpointer"] = None
    if getattr(graph, "cache", None) is not None:
        changes["cache"] = None
    if hasattr(graph.store, "batch"):
        from opengrade.integrations.langchain.overlay import OverlayStore

        changes["store"] = OverlayStore(graph.store)
    elif graph.store is not None:  # from an early LangGraph 0.2, where nodes can't reach it
        changes["store"] = None
    return graph.copy(changes) if changes else graph


class _ItemMemory:
    """Stands in for a legacy chain's memory. One that summarises gives the turns in full."""

    def __init__(self, memory: Any) -> None:
        self._memory = memory
        self.memory_variables: list[str] = memory.memory_variables
        self._parts = [
            _ItemMemory(part)
            for part in getattr(memory, "memories", None) or ()
            if is_a(part, "BaseMemory")
        ]
        self.is_chat: bool = is_a(
            memory, "BaseChatMemory", "ConversationStringBufferMemory"
        ) or any(part.is_chat for part in self._parts)

    def load_memory_variables(self, inputs: dict[str, Any]) -> dict[str, Any]:
        memory = self._memory
        if self._parts:
            loaded = (part.load_memory_variables(inputs) for part in self._parts)
            return {name: value for variables in loaded for name, value in variables.items()}
        if not self.is_chat:
            return dict(memory.load_memory_variables(inputs))
        key = getattr(memory, "memory_key", None) or self.memory_variables[-1]
        return dict.fromkeys(self.memory_variables, "") | {key: self._history()}

    async def aload_memory_variables(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return self.load_memory_variables(inputs)

    def save_context(self, inputs: Any, outputs: Any) -> None:
        """The turn is forgotten."""

    async def asave_context(self, inputs: Any, outputs: Any) -> None:
        """The turn is forgotten."""

    def _history(self) -> list[BaseMessage] | str:
        memory, messages = self._memory, list(item_history.get())
        if (window := getattr(memory, "k", None)) is not None:
            messages = messages[-2 * window :] if window else []
        if getattr(memory, "return_messages", False):
            return messages
        prefixes = getattr(memory, "human_prefix", "Human"), getattr(memory, "ai_prefix", "AI")
        return get_buffer_string(messages, *prefixes)
