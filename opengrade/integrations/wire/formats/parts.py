"""What the readers of all formats share. Any JSON may arrive, so each value's type is checked."""

import json
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson

from opengrade.tracing.record import Message, ModelCall

Json = dict[str, Any]
_HOSTED_SEARCHES = frozenset({"retrieval", "fileSearch", "file_search"})


@dataclass(frozen=True, eq=False)
class ChatFormat:
    """How to read one API's model calls."""

    prompt_keys: tuple[str, ...]
    """The request's keys that hold the prompt. It has the first, and the rest are parameters."""
    read_prompt: Callable[[Json], list[Message]]
    read_reply: Callable[[list[Json], ModelCall], bool]
    """Fills in a call from the reply's events, and says whether the reply came to its end.

    A reply that is not streamed is one event.
    """
    unseen_keys: tuple[str, ...] = ()
    """Keys by which a request refers to prompt text that the provider keeps."""

    def is_whole(self, body: Json) -> bool:
        """Whether a request holds all that the model is shown. The provider may search for it."""
        if any(map(body.get, self.unseen_keys)):
            return False
        return "tools" not in body or not any(
            tool.get("type") == "file_search" or not _HOSTED_SEARCHES.isdisjoint(tool)
            for tool in mappings(body["tools"])
        )


class Draft:
    """A message that is put together from blocks, or from the pieces of a stream."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.results: list[Message] = []
        """The results of tools, which some formats put inside a user's turn."""
        self._calls: dict[Hashable, _ToolDraft] = {}

    def add_text(self, piece: Any) -> None:
        if isinstance(piece, str) and piece:
            self.texts.append(piece)

    def add_thought(self, piece: Any) -> None:
        if isinstance(piece, str) and piece:
            self.thoughts.append(piece)

    def add_tool_call(self, id_: Any, name: Any, arguments: Any, place: Any = None) -> None:
        """Add a call, or a further piece of the one at this place in a stream."""
        key = place if isinstance(place, int) else object()
        call = self._calls.setdefault(key, _ToolDraft([]))
        call.id, call.name = call.id or text(id_), call.name or text(name)
        if isinstance(arguments, str):
            call.pieces.append(arguments)
        elif arguments is not None:
            call.whole = arguments

    def add_result(self, id_: Any, content: str, *, failed: bool = False) -> None:
        self.results.append(Message("tool", content, tool_call_id=text(id_), is_error=failed))

    def as_turn(self, role: Any) -> list[Message]:
        """The messages of one turn of a prompt: any tools' results, then the turn's own."""
        message = self._message(text(role) or "user", "\n".join(self.texts))
        is_empty = not message.content and not message.tool_calls
        return self.results if self.results and is_empty else [*self.results, message]

    def as_reply(self) -> Message:
        """The model's reply, with its reasoning apart, also where that is in `<think>` tags."""
        inline, closed, said = "".join(self.texts).rpartition("</think>")
        reply = self._message("assistant", said.lstrip() if closed else said)
        reply.reasoning = "".join(self.thoughts) + inline.replace("<think>", "").strip() or None
        return reply

    def _message(self, role: str, content: str) -> Message:
        if not self._calls or not (calls := [call for call in self._calls.values() if call.name]):
            return Message(role, content)
        named = [(call.name or "", call.arguments()) for call in calls]
        return Message(role, content, named, tool_call_ids=[call.id for call in calls])


@dataclass(slots=True)
class _ToolDraft:
    pieces: list[str]
    id: str | None = None
    name: str | None = None
    whole: Any = None

    def arguments(self) -> Any:
        """The arguments as data or, if the model wrote no valid JSON, as it wrote them."""
        if not (written := "".join(self.pieces)):
            return {} if self.whole is None else self.whole
        try:
            return parse_json(written)
        except ValueError:
            return written


def text(value: Any) -> str | None:
    """The value if it is a text that is not empty."""
    return value if isinstance(value, str) and value else None


def mapping(value: Any) -> Json:
    """The value if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    """The objects in a list. An object by itself is a list of one."""
    if isinstance(value, list):
        return [member for member in value if isinstance(member, dict)]
    return [value] if isinstance(value, dict) else []


def count(value: Any) -> int | None:
    """The value if it can be a number of tokens."""
    return value if type(value) is int and 0 <= value < 2**53 else None


def plus(first: int | None, *more: int | None) -> int | None:
    """A count with its optional parts. It is unknown if the first is."""
    return None if first is None else first + sum(filter(None, more))


def as_text(value: Any) -> str:
    """A text as it is, and other data as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def parse_json(source: str | bytes | bytearray) -> Any:
    """Parse what the app's own parser would. Raises ValueError.

    orjson is the quicker, but refuses half an emoji, which a text cut by length may end in.
    """
    try:
        return orjson.loads(source)
    except ValueError:
        if source[:1] not in ("{", b"{"):
            raise
    try:
        return json.loads(source)
    except RecursionError as error:
        raise ValueError("The JSON is nested too deeply.") from error


def joined(pieces: Iterable[Any]) -> str:
    """The texts among the pieces, a line apart."""
    return "\n".join(piece for piece in pieces if isinstance(piece, str) and piece)


def system_message(content: str) -> list[Message]:
    return [Message("system", content)] if content else []
