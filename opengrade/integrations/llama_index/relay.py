"""Following a streaming response's tokens, without ever reading ahead of the app."""

from __future__ import annotations

import weakref
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from typing import Any

from opengrade.integrations.llama_index.frames import Frame, current_frame
from opengrade.integrations.llama_index.streams import Stream
from opengrade.tracing.record import current_step


def follow(frame: Frame, response: Any) -> Stream | None:
    """Relay a streaming response's tokens, and end the frame's step with the last of them.

    The model is often called only once the first token is asked for, long after the span has
    closed. Each token is therefore fetched inside the frame, which puts that call in its place.
    """
    tokens = response.response_gen
    if not isinstance(tokens, Generator | AsyncGenerator):
        return None
    stream = Stream()
    relay = _relay if isinstance(tokens, Generator) else _arelay
    response.response_gen = relay(tokens, frame, stream)  # type: ignore[arg-type]
    weakref.finalize(response.response_gen, stream.close)
    stream.join(frame.step)
    return stream


def _relay(tokens: Generator[Any], frame: Frame, stream: Stream) -> Generator[Any]:
    try:
        while True:
            with _inside(frame, stream):
                try:
                    token = next(tokens)
                except StopIteration:
                    return
            stream.pieces.append(token if isinstance(token, str) else "")
            yield token
    finally:
        try:
            tokens.close()
        finally:
            stream.close()


async def _arelay(tokens: AsyncGenerator[Any], frame: Frame, stream: Stream) -> AsyncGenerator[Any]:
    try:
        while True:
            with _inside(frame, stream):
                try:
                    token = await anext(tokens)
                except StopAsyncIteration:
                    return
            stream.pieces.append(token if isinstance(token, str) else "")
            yield token
    finally:
        stream.close()


@contextmanager
def _inside(frame: Frame, stream: Stream) -> Iterator[None]:
    before = current_frame.get(), current_step.get()
    current_frame.set(frame)
    current_step.set(frame.scope)
    try:
        yield
    except Exception as error:
        stream.close(error)
        raise
    finally:
        current_frame.set(before[0])
        current_step.set(before[1])
