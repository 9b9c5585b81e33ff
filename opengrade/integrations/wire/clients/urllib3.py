"""The hooks on `urllib3`, which `requests` and `boto3` send through."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

from opengrade.integrations.hooks import wrapped_method
from opengrade.integrations.wire.cache.lookups import Reply
from opengrade.integrations.wire.exchange import Exchange, begin, is_watching
from opengrade.integrations.wire.requests import Url

_PARAMETERS = (
    "method",
    "url",
    "body",
    "headers",
    "retries",
    "redirect",
    "assert_same_host",
    "timeout",
)
_EXCHANGE = "_opengrade_exchange"
"""The attribute of a reply that is being followed."""


def hook(urllib3: Any) -> ExitStack:
    """Watch the requests of every connection pool, and the reading of their replies."""
    hooks = ExitStack()
    hooks.enter_context(wrapped_method(urllib3.HTTPConnectionPool, "urlopen", _urlopen))
    for name, wrapper in _REPLY_HOOKS.items():
        if name in vars(urllib3.HTTPResponse):
            hooks.enter_context(wrapped_method(urllib3.HTTPResponse, name, wrapper))
    return hooks


def _urlopen(urlopen: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    if not is_watching():
        return urlopen(*args, **kwargs)
    given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
    if (exchange := _begin(pool, given)) is None:
        return urlopen(*args, **kwargs)
    cached = exchange.cached
    with exchange:
        if cached.reply is not None:
            response = _response(given, cached.reply)
        elif cached.shorter_body is None:
            response = urlopen(*args, **kwargs)
        else:
            response = urlopen(**_with_body(given, cached.shorter_body))
            if 200 <= response.status < 300:
                is_read = given.get("preload_content", True)
                body = response.data if is_read else response.read(decode_content=True)
                response = _response(given, cached.completed(body))
    return _follow(exchange, response, is_read=given.get("preload_content", True))


def _begin(pool: Any, given: dict[str, Any]) -> Exchange | None:
    if given.get("method") != "POST":
        return None
    url = urlsplit(given["url"])  # It is whole only if the pool's host is a proxy.
    host, port = (url.hostname, url.port) if url.hostname else (pool.host, pool.port)
    return begin(Url(host, port, url.path, url.query), lambda: given.get("body"))


def _with_body(given: dict[str, Any], body: bytes) -> dict[str, Any]:
    """The arguments of the same request with another body, whose length urllib3 works out."""
    if headers := given.get("headers"):
        headers = {name: headers[name] for name in headers if name.lower() != "content-length"}
    return given | {"body": body, "headers": headers}


def _response(given: dict[str, Any], reply: Reply) -> Any:
    from urllib3 import HTTPResponse

    headers = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
    reading = {name: given.get(name, True) for name in ("preload_content", "decode_content")}
    return HTTPResponse(BytesIO(reply.body), headers, 200, reason="OK", **reading)


def _follow(exchange: Exchange, response: Any, *, is_read: bool) -> Any:
    exchange.answered(
        response.status, response.headers, is_decoded=is_read and response.decode_content
    )
    if is_read:
        exchange.add(response.data or b"")
        exchange.finish()
    else:
        setattr(response, _EXCHANGE, exchange)
        weakref.finalize(response, exchange.finish)
    return response


def _read(read: Any, response: Any, args: Any, kwargs: Any) -> Any:
    if (exchange := getattr(response, _EXCHANGE, None)) is None:
        return read(*args, **kwargs)
    amount, decodes = _read_arguments(*args, **kwargs)
    if response.decode_content if decodes is None else decodes:
        exchange.encoding = ""
    try:
        data = read(*args, **kwargs)
    except BaseException as error:
        exchange.finish(error)
        raise
    exchange.add(data or b"")
    if (amount != 0 and not data) or (amount is None and read.__name__ == "read"):
        exchange.finish()
    return data


def _read_chunked(read: Any, response: Any, args: Any, kwargs: Any) -> Any:
    if (exchange := getattr(response, _EXCHANGE, None)) is None:
        return read(*args, **kwargs)
    if _read_arguments(*args, **kwargs)[1]:
        exchange.encoding = ""
    return _to_the_end(_kept(read(*args, **kwargs), response, exchange), exchange)


def _stream(stream: Any, response: Any, args: Any, kwargs: Any) -> Any:
    """Its bytes come through `read` or `read_chunked`, but only it knows when they end."""
    chunks = stream(*args, **kwargs)
    exchange = getattr(response, _EXCHANGE, None)
    return chunks if exchange is None else _to_the_end(chunks, exchange)


def _close(close: Any, response: Any, args: Any, kwargs: Any) -> Any:
    if (exchange := getattr(response, _EXCHANGE, None)) is not None:
        exchange.finish()
    return close(*args, **kwargs)


def _kept(chunks: Iterator[bytes], response: Any, exchange: Exchange) -> Iterator[bytes]:
    """urllib3 closes a broken reply before it raises, which must not pass for the app's `close`."""
    while True:
        setattr(response, _EXCHANGE, None)
        try:
            chunk = next(chunks, None)
        finally:
            setattr(response, _EXCHANGE, exchange)
        if chunk is None:
            return
        exchange.add(chunk)
        yield chunk


def _to_the_end(chunks: Iterator[bytes], exchange: Exchange) -> Iterator[bytes]:
    try:
        yield from chunks
    except Exception as error:
        exchange.finish(error)
        raise
    exchange.finish()


def _read_arguments(
    amt: int | None = None, decode_content: bool | None = None, *_: Any, **__: Any
) -> tuple[int | None, bool | None]:
    return amt, decode_content


_REPLY_HOOKS = {
    "read": _read,
    "read1": _read,
    "read_chunked": _read_chunked,
    "stream": _stream,
    "close": _close,
}
