"""Reading a returned stream to its end, since a stream does its work only as it is read."""

import inspect
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping
from typing import Any

from opengrade.integrations.calling import texts_so_far
from opengrade.models.streams import stream_answer

Join = Callable[[list[Any]], Any]
_COMPLETE = (str, int, float, type(None))


def joined(chunks: list[Any]) -> Any:
    """What the chunks of a stream come to, or the chunks themselves if they hold no answer."""
    if chunks and all(isinstance(chunk, bytes) for chunk in chunks):
        chunks = [b"".join(chunks).decode(errors="replace")]
    answer = stream_answer(chunks, texts_so_far())
    return chunks if answer is None else answer


def needs_loop(result: Any) -> bool:
    """Whether a result, or one of its parts, can be read only on an event loop."""
    if isinstance(result, _COMPLETE):
        return False
    parts = (result, *_parts(result).values())
    return inspect.isawaitable(result) or any(map(_is_async_stream, parts))


def drained(result: Any, join: Join = joined) -> Any:
    """The result with its blocking streams read: itself, or a part as in `(stream, sources)`."""
    if (stream := _stream(result)) is not None:
        return join(list(stream))
    streams = {key: _stream(part) for key, part in _parts(result).items()}
    return _replaced(result, {k: joined(list(s)) for k, s in streams.items() if s is not None})


async def await_drained(result: Any, join: Join = joined) -> Any:
    """Await a result, and read its streams of either kind."""
    while inspect.isawaitable(result):
        result = await result
    if _is_async_stream(result):
        return join(await _chunks(result))
    streams = {key: part for key, part in _parts(result).items() if _is_async_stream(part)}
    read = {key: joined(await _chunks(stream)) for key, stream in streams.items()}
    return drained(_replaced(result, read), join)


def _stream(value: Any) -> Iterable[Any] | None:
    """A blocking stream: an iterator, Bedrock's events, or a response that is being written."""
    if isinstance(value, _COMPLETE):
        return None
    if isinstance(value, Iterator):
        return value
    if isinstance(value, dict) and type(value.get("stream")).__name__ == "EventStream":
        return list(value["stream"])
    if type(value).__name__ in ("StreamingResponse", "StreamingAgentChatResponse"):
        return list(value.response_gen or ()) or [str(value)]
    return None


def _is_async_stream(value: Any) -> bool:
    kind = type(value).__name__
    if kind == "StreamingAgentChatResponse":
        return value.achat_stream is not None
    if kind == "StreamingResponse":
        return hasattr(value, "body_iterator")  # Starlette's; LlamaIndex has one of that name.
    is_async_only = isinstance(value, AsyncIterable) and not isinstance(value, Iterator)
    return is_async_only or kind == "AsyncStreamingResponse"


async def _chunks(stream: Any) -> list[Any]:
    if hasattr(stream, "async_response_gen"):
        stream = stream.async_response_gen()
    return [chunk async for chunk in getattr(stream, "body_iterator", stream)]


def _parts(result: Any) -> Mapping[Any, Any]:
    if type(result) is tuple:
        return dict(enumerate(result))
    return result if type(result) is dict else {}


def _replaced(result: Any, read: Mapping[Any, Any]) -> Any:
    if not read:
        return result
    parts = {**_parts(result), **read}
    return tuple(parts.values()) if isinstance(result, tuple) else parts
