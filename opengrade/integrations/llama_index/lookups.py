"""Telling LlamaIndex's lookups of tools and earlier turns from searches for documents.

Memories and object indexes use ordinary retrievers and have no spans of their own, so their
methods are wrapped to show when one is running.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from llama_index.core.memory import VectorMemory
from llama_index.core.objects import ObjectRetriever

from opengrade.integrations.hooks import wrapped_method
from opengrade.integrations.llama_index import roles
from opengrade.integrations.llama_index.frames import Frame
from opengrade.integrations.llama_index.versions import VECTOR_MEMORY_BLOCK

_in_lookup: ContextVar[bool] = ContextVar("opengrade_llama_lookup", default=False)


def is_lookup(frame: Frame) -> bool:
    """Whether a search is for earlier turns or tools, or for the examples of an answer's prompt."""
    return _in_lookup.get() or any(outer.role is roles.SYNTHESIZER for outer in frame.enclosing())


def hook_lookups() -> ExitStack:
    """Let `is_lookup` know of memories and object indexes, until the result is exited."""
    with ExitStack() as hooks:
        hooks.enter_context(wrapped_method(VectorMemory, "get", _look_up))
        hooks.enter_context(wrapped_method(ObjectRetriever, "retrieve", _look_up))
        hooks.enter_context(wrapped_method(ObjectRetriever, "aretrieve", _await_look_up))
        for block in VECTOR_MEMORY_BLOCK:
            hooks.enter_context(wrapped_method(block, "_aget", _await_look_up))
        return hooks.pop_all()


def _look_up(method: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _looking_up():
        return method(*args, **kwargs)


async def _await_look_up(
    method: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    with _looking_up():
        return await method(*args, **kwargs)


@contextmanager
def _looking_up() -> Iterator[None]:
    token = _in_lookup.set(True)
    try:
        yield
    finally:
        _in_lookup.reset(token)
