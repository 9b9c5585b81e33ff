"""A chat store as conversations under test see it: read from the user's, and written to memory.

The app's own `get_session_history` still chooses the session, since that is where a memory forgets
or is shared between users. Each session that it names has one stand-in, which takes the writes.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from opengrade.integrations.langchain.parts import is_a


class Sessions:
    """The stand-ins of one app's sessions, shared by all its conversations."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, Any]] = {}
        """By `id`, a session in memory and its copy. Holding the first keeps the id its own."""
        self._written: dict[tuple[Any, str], list[BaseMessage]] = {}

    def standing_in(self, get_session: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a `get_session_history`, so that nothing is written to what it returns."""
        store = getattr(get_session, "__code__", type(get_session))  # alike in each build of an app

        @wraps(get_session)  # LangChain reads the parameters' names
        def get_stand_in(*args: Any, **kwargs: Any) -> Any:
            session = get_session(*args, **kwargs)
            if _is_all_in_memory(session):
                copy = session.model_copy(update={"messages": list(session.messages)})
                return self._copies.setdefault(id(session), (session, copy))[1]
            address = _address(session) or repr((args, kwargs))
            return _Overlay(session, self._written.setdefault((store, address), []))

        return get_stand_in


def _is_all_in_memory(session: Any) -> bool:
    """Whether a session is a model that holds its messages, and no name of a place to put them."""
    if not isinstance(session, BaseModel) or "messages" not in vars(session):
        return False
    others = vars(session) | (session.__pydantic_private__ or {}) | {"messages": None}
    return all(isinstance(value, int | float | None) for value in others.values())


def _address(session: Any) -> str:
    """The name under which a store keeps the session. Empty if its class doesn't show one."""
    if is_a(session, "FileChatMessageHistory"):
        return str(session.file_path)
    return str(getattr(session, "session_id", None) or getattr(session, "_session_id", None) or "")


class _Overlay(BaseChatMessageHistory):
    """A stored session, followed by the messages that were kept from it."""

    def __init__(self, stored: Any, written: list[BaseMessage]) -> None:
        self._stored, self._written = stored, written

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return [*self._stored.messages, *self._written]

    async def aget_messages(self) -> list[BaseMessage]:
        return [*await self._stored.aget_messages(), *self._written]

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._written += messages

    def clear(self) -> None:
        self._written.clear()
