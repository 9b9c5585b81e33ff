"""The hooks on `aiohttp`."""

import json
import weakref
from contextlib import ExitStack
from typing import Any

from opengrade.integrations.hooks import wrapped_method
from opengrade.integrations.wire.exchange import Exchange, begin, is_watching

_followed: dict[int, Exchange] = {}
"""By the id of a reply's stream, which takes no attribute. An entry goes with its reply."""


def hook(aiohttp: Any) -> ExitStack:
    """Watch the requests of every session, and the one method that all reading goes through."""
    hooks = ExitStack()
    hooks.enter_context(wrapped_method(aiohttp.ClientSession, "_request", _request))
    hooks.enter_context(wrapped_method(aiohttp.StreamReader, "_read_nowait_chunk", _read_chunk))
    return hooks


async def _request(send: Any, session: Any, args: Any, kwargs: Any) -> Any:
    if not is_watching() or (exchange := _begin(session, *args, **kwargs)) is None:
        return await send(*args, **kwargs)
    with exchange:
        response = await send(*args, **kwargs)
    decodes = kwargs.get("auto_decompress")
    return _follow(exchange, response, session.auto_decompress if decodes is None else decodes)


def _begin(session: Any, method: str, str_or_url: Any, **given: Any) -> Exchange | None:
    if method.upper() != "POST":
        return None
    try:
        url = session._build_url(str_or_url)
    except (ValueError, TypeError):  # The request itself will say what is wrong.
        return None

    def content() -> Any:
        data = given.get("data")
        if given.get("json") is not None:
            return json.dumps(given["json"])
        return None if isinstance(data, dict) else data

    return begin(url.host or "", url.explicit_port, url.path, content)


def _follow(exchange: Exchange, response: Any, is_decoded: bool) -> Any:
    exchange.answered(response.status, response.headers, is_decoded=is_decoded)
    stream = response.content
    _followed[id(stream)] = exchange
    weakref.finalize(response, _forget, id(stream), exchange)
    stream.on_eof(lambda: stream.at_eof() and exchange.finish())
    return response


def _forget(key: int, exchange: Exchange) -> None:
    if _followed.get(key) is exchange:
        del _followed[key]
    exchange.finish()


def _read_chunk(read: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    data = read(*args, **kwargs)
    if (exchange := _followed.get(id(stream))) is not None:
        exchange.add(data)
        if stream.at_eof():
            exchange.finish()
    return data
