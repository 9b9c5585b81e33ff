"""A copy of an app for one item, so that no item sees another's state and the original is spared.

Lists, deques, dicts and sets are copied with what they hold, whatever their names. LlamaIndex's
memories start afresh. Indexes, models and clients stay shared.
"""

import copy
from collections import deque
from collections.abc import Iterable
from typing import Any, TypeVar

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.chat_engine import CondenseQuestionChatEngine
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.memory import BaseMemory
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.storage.chat_store import BaseChatStore, SimpleChatStore
from llama_index.core.workflow import Workflow

from opengrade.integrations.llama_index.memories import fresh_memory
from opengrade.integrations.llama_index.versions import RESOURCE_MANAGER

App = TypeVar("App")
_CONTAINERS = (list, deque, dict, set)
_LIBRARY_PACKAGES = ("builtins", "llama_index", "llama_index_instrumentation", "workflows")
_PLAIN_TYPES = {str, bytes, int, float, bool, type(None)}
_MAX_DEPTH = 4
_MAX_MEMBERS = 1000
"""A larger container, such as a corpus, is copied without copying each of its members."""


def isolated(app: App) -> App:
    """Copy an engine or a workflow for one item."""
    return _Copier().copy_object(app, _MAX_DEPTH)


def holds_conversation(value: Any, depth: int = _MAX_DEPTH) -> bool:
    """Whether the value is, or holds, one of LlamaIndex's memories or chat engines."""
    seen: set[int] = set()
    level = [value]
    for _ in range(depth + 1):
        if any(isinstance(part, BaseMemory | BaseChatEngine | BaseChatStore) for part in level):
            return True
        unseen = {id(part): part for part in level if id(part) not in seen}
        seen.update(unseen)
        level = [inner for part in unseen.values() for inner in _parts(part)]
    return False


def _parts(value: Any) -> Iterable[Any]:
    """What a small container, an engine or an object that is not LlamaIndex's holds."""
    if isinstance(value, _CONTAINERS):
        if len(value) > _MAX_MEMBERS:
            return ()
        members = list(value.values() if isinstance(value, dict) else value)
        return () if _PLAIN_TYPES.issuperset(map(type, members)) else members
    is_other = not _is_from_library(type(value)) and not callable(value)
    looks_inside = is_other or isinstance(value, BaseQueryEngine)
    return list(getattr(value, "__dict__", {}).values()) if looks_inside else ()


def _is_from_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARY_PACKAGES


class _Copier:
    """Makes one item's copies. A value that the app holds in two places is copied once."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, Any]] = {}
        """By the original's id: the original, which keeps that id taken, and its copy."""

    def copy_object(self, original: App, depth: int) -> App:
        """Make a shallow copy, and give it its own state."""
        twin = self._remember(original, copy.copy(original))
        if isinstance(twin, Workflow):
            vars(twin).update(_class_containers(twin))
        for fields in (vars(twin), getattr(twin, "__pydantic_private__", None) or {}):
            fields.update({name: self.own(value, depth) for name, value in fields.items()})
        if isinstance(twin, CondenseQuestionChatEngine):
            _copy_synthesizer(twin)
        return twin

    def own(self, value: Any, depth: int = _MAX_DEPTH) -> Any:
        """The item's own version of a value, or the value itself if items can share it."""
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        if isinstance(value, BaseMemory):
            return self._remember(value, fresh_memory(value))
        if isinstance(value, BaseChatStore):
            return self._remember(value, SimpleChatStore())
        if isinstance(value, RESOURCE_MANAGER):
            return _Resources(value, self)
        if isinstance(value, _CONTAINERS):
            return self._copy_container(value, depth)
        if depth and (isinstance(value, Workflow) or holds_conversation(value, depth)):
            return self.copy_object(value, depth - 1)
        return value

    def _copy_container(self, original: Any, depth: int) -> Any:
        twin = self._remember(original, copy.copy(original))
        if depth and not isinstance(twin, set) and _parts(twin):
            for key, member in list(twin.items() if isinstance(twin, dict) else enumerate(twin)):
                if (
                    type(member) not in _PLAIN_TYPES
                    and (own := self.own(member, depth - 1)) is not member
                ):
                    twin[key] = own
        return twin

    def _remember(self, original: Any, twin: App) -> App:
        self._copies[id(original)] = original, twin
        return twin


def _class_containers(workflow: Workflow) -> dict[str, Any]:
    """The containers that the app declared on the workflow's class, where it is not an agent."""
    if hasattr(workflow, "__pydantic_fields_set__"):
        return {}
    declared = (name for kind in type(workflow).__mro__ for name in vars(kind))
    names = {name for name in declared if not name.startswith("__")} - {*dir(Workflow)}
    values = {name: getattr(type(workflow), name, None) for name in names - {*vars(workflow)}}
    return {name: value for name, value in values.items() if isinstance(value, _CONTAINERS)}


class _Resources:
    """A workflow's resources. They are made once and shared, but each item has its own memories."""

    def __init__(self, shared: Any, copier: _Copier) -> None:
        self._shared = shared
        self._copier = copier

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shared, name)

    async def get(self, resource: Any) -> Any:
        value = await self._shared.get(resource)
        return self._copier.own(value) if isinstance(value, BaseMemory | BaseChatEngine) else value


def _copy_synthesizer(engine: CondenseQuestionChatEngine) -> None:
    """Give the engine its own synthesizer, whose streaming it switches off and on at each call."""
    if isinstance(engine._query_engine, RetrieverQueryEngine):
        inner = engine._query_engine = copy.copy(engine._query_engine)
        inner._response_synthesizer = copy.copy(inner._response_synthesizer)
