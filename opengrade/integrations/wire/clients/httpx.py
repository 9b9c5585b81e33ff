"""The hooks on `httpx` and `httpx2`, which have one interface.

They wrap the step that sends one request, so each redirect and each retry is seen by itself,
whatever the transport.
"""

import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, closing
from datetime import timedelta
from functools import cache, partial
from typing import Any

from opengrade.integrations.hooks import wrapped_method
from opengrade.integrations.wire.cache.lookups import Lookup, Reply
from opengrade.integrations.wire.exchange import Exchange, begin, is_watching
from opengrade.integrations.wire.requests import NOT_A_MODEL_CALL, Url


def hook(httpx: Any) -> ExitStack:
    """Watch the requests of this library's clients."""
    hooks = ExitStack()
    for client, wrapper in ((httpx.Client, _send), (httpx.AsyncClient, _asend)):
        hooks.enter_context(wrapped_method(client, "_send_single_request", partial(wrapper, httpx)))
    return hooks


def _send(httpx: Any, send: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if not is_watching() or (exchange := _begin(httpx, *args, **kwargs)) is None:
        return send(*args, **kwargs)
    request, cached = _request_in(*args, **kwargs), exchange.cached
    with exchange:
        if cached.reply is not None:
            response = _response(httpx, request, cached.reply)
        elif cached.shorter_body is None:
            response = send(request)
        else:
            with closing(send(_with_body(httpx, request, cached.shorter_body))) as response:
                response.read()
            response = _completed(httpx, request, response, cached)
    return _follow(httpx, exchange, response)


async def _asend(httpx: Any, send: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if not is_watching() or (exchange := _begin(httpx, *args, **kwargs)) is None:
        return await send(*args, **kwargs)
    request, cached = _request_in(*args, **kwargs), exchange.cached
    with exchange:
        if cached.reply is not None:
            response = _response(httpx, request, cached.reply)
        elif cached.shorter_body is None:
            response = await send(request)
        else:
            response = await send(_with_body(httpx, request, cached.shorter_body))
            async with aclosing(response):
                await response.aread()
            response = _completed(httpx, request, response, cached)
    return _follow(httpx, exchange, response)


def _begin(httpx: Any, request: Any) -> Exchange | None:
    """A body that the app streams is left alone: reading it would use it up."""
    if request.method != "POST" or not isinstance(request.stream, httpx.ByteStream):
        return None
    if NOT_A_MODEL_CALL.keys() <= request.extensions.keys():
        return None
    url = request.url
    return begin(Url(url.host, url.port, url.path, url.query.decode("latin-1")), request.read)


def _request_in(request: Any) -> Any:
    return request


def _with_body(httpx: Any, request: Any, body: bytes) -> Any:
    headers = request.headers.copy()
    headers["Content-Length"] = str(len(body))
    return httpx.Request(
        "POST", request.url, headers=headers, content=body, extensions=request.extensions
    )


def _completed(httpx: Any, request: Any, partial_reply: Any, cached: Lookup) -> Any:
    if not partial_reply.is_success:
        return partial_reply
    return _response(httpx, request, cached.completed(partial_reply.content))


def _response(httpx: Any, request: Any, reply: Reply) -> Any:
    headers = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
    response = httpx.Response(
        200, headers=headers, stream=httpx.ByteStream(reply.body), request=request
    )
    response.elapsed = timedelta()
    return response


def _follow(httpx: Any, exchange: Exchange, response: Any) -> Any:
    """Hand the reply's bytes to the exchange as the app reads them."""
    exchange.answered(response.status_code, response.headers, is_decoded=response.is_closed)
    if response.is_closed:  # A transport may give a reply that is read already.
        exchange.add(response.content)
        exchange.finish()
    else:
        response.stream = _tap_class(httpx)(response.stream, exchange)
    return response


class _Tap:
    """A reply's stream, which shows each chunk to an exchange on its way to the app."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange
        self._finish = weakref.finalize(self, exchange.finish)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._exchange.add(chunk)
                yield chunk
        except BaseException as error:
            self._exchange.finish(error)
            raise

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._achunks()

    async def _achunks(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                self._exchange.add(chunk)
                yield chunk
        except BaseException as error:
            self._exchange.finish(error)
            raise
        finally:
            if hasattr(chunks, "aclose"):
                await chunks.aclose()

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._finish()

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._finish()


@cache
def _tap_class(httpx: Any) -> type[_Tap]:
    """The library checks that a stream is of its own classes."""
    return type("Tap", (_Tap, httpx.SyncByteStream, httpx.AsyncByteStream), {})
