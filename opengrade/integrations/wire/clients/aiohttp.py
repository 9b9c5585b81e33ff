"""The hooks on `aiohttp`."""

import asyncio
import json
import weakref
from contextlib import ExitStack
from functools import partial
from typing import Any

from aiohttp import ClientConnectionError, ClientResponse, HttpVersion11, RequestInfo, StreamReader
from multidict import CIMultiDict, CIMultiDictProxy

from opengrade.integrations.hooks import wrapped_method
from opengrade.integrations.wire.cache.lookups import Reply
from opengrade.integrations.wire.exchange import Exchange, begin, is_watching
from opengrade.integrations.wire.requests import Url

_followed: dict[int, Exchange] = {}
"""By the id of a reply's stream, which takes no attribute. An entry goes with its reply."""


def hook(aiohttp: Any) -> ExitStack:
    """Watch the requests of every session, and the reading and breaking off of their replies."""
    hooks = ExitStack()
    hooks.enter_context(wrapped_method(aiohttp.ClientSession, "_request", _request))
    hooks.enter_context(wrapped_method(aiohttp.StreamReader, "_read_nowait_chunk", _read_chunk))
    hooks.enter_context(wrapped_method(aiohttp.StreamReader, "set_exception", _break_off))
    return hooks


async def _request(send: Any, session: Any, args: Any, kwargs: Any) -> Any:
    if not is_watching() or (exchange := _begin(session, *args, **kwargs)) is None:
        return await send(*args, **kwargs)
    cached = exchange.cached
    with exchange:
        if cached.reply is not None:
            response = _response(session, _url(session, *args, **kwargs), cached.reply)
        elif cached.shorter_body is None:
            response = await send(*args, **kwargs)
        else:
            response = await send(*args, **_with_body(kwargs, cached.shorter_body))
            if 200 <= response.status < 300:
                response = _response(session, response.url, cached.completed(await response.read()))
    decodes = kwargs.get("auto_decompress")
    return _follow(exchange, response, session.auto_decompress if decodes is None else decodes)


def _url(session: Any, method: str, str_or_url: Any, **given: Any) -> Any:
    url = session._build_url(str_or_url)
    return url.update_query(given["params"]) if given.get("params") else url


def _begin(session: Any, method: str, str_or_url: Any, **given: Any) -> Exchange | None:
    if method.upper() != "POST":
        return None
    try:
        url = _url(session, method, str_or_url, **given)
    except (ValueError, TypeError):  # The request itself will say what is wrong.
        return None

    def content() -> Any:
        data = given.get("data")
        if given.get("json") is not None:
            return json.dumps(given["json"])
        return None if isinstance(data, dict) else data

    return begin(Url(url.host or "", url.explicit_port, url.path, url.query_string), content)


def _with_body(given: dict[str, Any], body: bytes) -> dict[str, Any]:
    headers = CIMultiDict(given.get("headers") or {})
    headers.popall("Content-Length", None)
    headers.setdefault("Content-Type", "application/json")
    return given | {"data": body, "json": None, "headers": headers}


class _NoConnection:
    """Stands for the protocol and the writer of a reply that came over no connection."""

    connected, output_size, _reading_paused = True, 0, False

    def pause_reading(self, *args: Any, **kwargs: Any) -> None:
        """There is nothing to hold back."""

    resume_reading = pause_reading


def _response(session: Any, url: Any, reply: Reply) -> Any:
    """A reply that has arrived whole. aiohttp has no public way to make one."""
    loop, no_headers = asyncio.get_running_loop(), CIMultiDictProxy[str](CIMultiDict())
    known: dict[str, Any] = {"writer": None, "continue100": None, "timer": None, "traces": []}
    known |= {"request_info": RequestInfo(url, "POST", no_headers, url), "loop": loop}
    known |= {"session": session, "stream_writer": _NoConnection()}
    taken = ClientResponse.__init__.__code__.co_varnames  # They differ between releases.
    response = session._response_class("POST", url, **{k: known[k] for k in known if k in taken})
    headers = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
    response.status, response.reason, response.version = 200, "OK", HttpVersion11
    response._headers = CIMultiDictProxy(CIMultiDict(headers))
    response._raw_headers = tuple((k.encode(), v.encode()) for k, v in headers.items())
    protocol: Any = _NoConnection()
    response.content = StreamReader(protocol, max(len(reply.body), 2**16), loop=loop)
    response.content.feed_data(reply.body)
    response.content.feed_eof()
    return response


def _follow(exchange: Exchange, response: Any, is_decoded: bool) -> Any:
    exchange.answered(response.status, response.headers, is_decoded=is_decoded)
    stream = response.content
    _followed[id(stream)] = exchange
    weakref.finalize(response, _forget, id(stream), exchange)
    stream.on_eof(partial(_finish_if_read, stream, exchange))
    return response


def _forget(key: int, exchange: Exchange) -> None:
    if _followed.get(key) is exchange:
        del _followed[key]
    exchange.finish()


def _read_chunk(read: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    data = read(*args, **kwargs)
    if (exchange := _followed.get(id(stream))) is not None:
        exchange.add(data)
        _finish_if_read(stream, exchange)
    return data


def _break_off(set_exception: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    """A bare `ClientConnectionError` is how aiohttp marks a reply that the app let go."""
    if args and (exchange := _followed.get(id(stream))) is not None:
        exchange.finish(None if type(args[0]) is ClientConnectionError else args[0])
    return set_exception(*args, **kwargs)


def _finish_if_read(stream: Any, exchange: Exchange) -> None:
    if stream.at_eof():
        exchange.finish()
