"""Running an ASGI or WSGI app in this process, where its work belongs to the item that asked."""

import asyncio
import atexit
import contextvars
import inspect
import threading
from collections.abc import Callable, MutableMapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import httpx

from opengrade.apps.service.replies import ServiceError
from opengrade.concurrency.loops import event_loop

Message = MutableMapping[str, Any]
_SHUTDOWN_SECONDS = 5
_transports: dict[int, "AsgiTransport"] = {}
"""By the id of the app, so that each app starts once however many tasks call it."""


def transport_for(app: Any) -> httpx.BaseTransport:
    """What carries a request to an app of either kind."""
    if not callable(app):
        raise TypeError(f"A {type(app).__name__} is not a URL, an ASGI app or a WSGI app.")
    if inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(type(app).__call__):
        return _transports.setdefault(id(app), AsgiTransport(app))
    return httpx.WSGITransport(app)


class AsgiTransport(httpx.BaseTransport):
    """Runs an app's lifespan and all its requests on one event loop, as a server does."""

    def __init__(self, app: Callable[..., Any]) -> None:
        self._app = app
        self._state: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> asyncio.AbstractEventLoop:
        """Run the app's startup, unless that is done. It belongs to no item."""
        with self._lock:
            if self._loop is None:
                self._loop = contextvars.Context().run(_start_lifespan, self._app, self._state)
            return self._loop

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        running = asyncio.run_coroutine_threadsafe(self._respond(request), self.start())
        try:
            return running.result(request.extensions["timeout"]["read"])
        finally:
            running.cancel()

    async def _respond(self, request: httpx.Request) -> httpx.Response:
        async def app(scope: Message, receive: Any, send: Any) -> None:
            await self._app({**scope, "state": dict(self._state)}, receive, send)

        response = await httpx.ASGITransport(app).handle_async_request(request)
        body = b"".join([piece async for piece in response.aiter_raw()])
        stream = httpx.ByteStream(body)
        return httpx.Response(response.status_code, headers=response.headers, stream=stream)


def _start_lifespan(app: Callable[..., Any], state: dict[str, Any]) -> asyncio.AbstractEventLoop:
    """Wait for the app's startup, and have it shut down when the process ends."""
    loop, started = event_loop(), Future[Message]()
    inbox: asyncio.Queue[Message] = asyncio.Queue()
    inbox.put_nowait({"type": "lifespan.startup"})

    async def send(message: Message) -> None:
        if not started.done():
            started.set_result(message)

    async def live() -> None:
        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state}
        try:
            with suppress(Exception):  # That is how an app says that it has no lifespan.
                await app(scope, inbox.get, send)
        finally:
            await send({"type": "lifespan.unsupported"})

    def shut_down() -> None:
        loop.call_soon_threadsafe(inbox.put_nowait, {"type": "lifespan.shutdown"})
        with suppress(Exception):
            living.result(_SHUTDOWN_SECONDS)

    living = asyncio.run_coroutine_threadsafe(live(), loop)
    if (outcome := started.result())["type"] == "lifespan.startup.failed":
        raise ServiceError(f"The app failed to start: {outcome.get('message', '').strip()}")
    atexit.register(shut_down)
    return loop
