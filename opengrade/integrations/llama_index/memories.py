"""Starting one of LlamaIndex's memories afresh, without touching the original or its store."""

import threading
from typing import Any

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import (
    BaseMemory,
    ChatMemoryBuffer,
    ChatSummaryMemoryBuffer,
    SimpleComposableMemory,
)
from llama_index.core.storage.chat_store import SimpleChatStore

from opengrade.integrations.llama_index.versions import SQL_MEMORY

# `Memory` can hang when several threads use it at once.
_reading = threading.Lock()


def fresh_memory(memory: BaseMemory) -> BaseMemory:
    """Make a memory with the same limits, which holds only the system turns and is kept nowhere."""
    fresh = _emptied(memory)
    if turns := system_turns(memory):
        fresh.set(turns)
    return fresh


def system_turns(memory: Any) -> list[ChatMessage]:
    """Copy the instructions that a memory was seeded with."""
    if isinstance(memory, SimpleComposableMemory):
        return system_turns(memory.primary_memory)
    if not _may_hold_instructions(memory):
        return []
    with _reading:
        return [turn.model_copy(deep=True) for turn in memory.get_all() if turn.role == "system"]


def _may_hold_instructions(memory: Any) -> bool:
    if isinstance(memory, SQL_MEMORY):
        # With no table nothing was put in it, and reading would open its database.
        return getattr(memory.sql_store, "_table", True) is not None
    if isinstance(memory, ChatSummaryMemoryBuffer):
        return False  # Its system turn is the summary of an earlier conversation.
    return isinstance(memory, BaseMemory) and "chat_store" in vars(memory)


def _emptied(memory: BaseMemory) -> BaseMemory:
    if isinstance(memory, SimpleComposableMemory):
        return _emptied(memory.primary_memory)
    if "chat_store" in vars(memory):
        return memory.model_copy(update={"chat_store": SimpleChatStore()})
    if isinstance(memory, SQL_MEMORY):
        return _emptied_sql_memory(memory)
    return ChatMemoryBuffer.from_defaults()


def _emptied_sql_memory(memory: Any) -> BaseMemory:
    if not memory.memory_blocks:
        # The same window, without opening a database for each item.
        limit = int(memory.token_limit * memory.chat_history_token_ratio)
        return ChatMemoryBuffer(token_limit=limit, tokenizer_fn=memory.tokenizer_fn)
    read_only = {"accept_short_term_memory": False}
    blocks = [block.model_copy(update=read_only) for block in memory.memory_blocks]
    store = SQL_MEMORY[0].from_defaults().sql_store
    emptied: BaseMemory = memory.model_copy(update={"sql_store": store, "memory_blocks": blocks})
    return emptied
