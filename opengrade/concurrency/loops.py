"""The bridge between blocking code and event loops, in both directions.

The engine itself blocks. Under an awaitable twin, users' coroutines run on the caller's loop.
Otherwise they share one background loop that lives as long as the process, so an async client
never meets a closed loop and nothing in asyncio is patched.
"""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from opengrade.concurrency.pool import start_thread

P = ParamSpec("P")
R = TypeVar("R")


@dataclass
class _Caller:
    loop: asyncio.AbstractEventLoop
    cancelled: threading.Event = field(default_factory=threading.Event)


_caller: contextvars.ContextVar[_Caller | None] = contextvars.ContextVar("caller", default=None)
_background: list[asyncio.AbstractEventLoop] = []
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.clear)


def event_loop() -> asyncio.AbstractEventLoop:
    """Return the loop for users' coroutines: one that keeps running while this thread waits."""
    blocked = asyncio._get_running_loop()
    if (caller := _caller.get()) is not None and caller.loop is not blocked:
        return caller.loop
    with _lock:
        if not _background or _background[-1] is blocked:
            _background.append(asyncio.new_event_loop())
            threading.Thread(target=_background[-1].run_forever, daemon=True).start()
        return _background[-1]


def is_responsive(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether the loop runs a callback within half a second, which a blocked one does not."""
    answered = threading.Event()
    loop.call_soon_threadsafe(answered.set)
    return answered.wait(0.5)


def replace_loop(blocked: asyncio.AbstractEventLoop) -> asyncio.AbstractEventLoop:
    """Return a new loop in place of a blocked one. The caller's own is returned as it is."""
    with _lock:
        if blocked in _background:
            _background.remove(blocked)
    return event_loop()


def wait_for(awaitable: Awaitable[R]) -> R:
    """Await from blocking code, on `event_loop()` and in the current context."""
    outcome: Future[R] = Future()

    async def relay() -> None:
        try:
            outcome.set_result(await awaitable)
        except BaseException as error:  # a KeyboardInterrupt would otherwise stop the loop
            outcome.set_exception(error)

    running = asyncio.run_coroutine_threadsafe(relay(), event_loop())
    try:
        return outcome.result()
    finally:
        running.cancel()


def resolved(value: Any) -> Any:
    """Return the value, awaiting it first if need be. A plain function may return a coroutine."""
    return wait_for(value) if inspect.isawaitable(value) else value


def raise_if_cancelled() -> None:
    """Raise KeyboardInterrupt, as Ctrl-C would, if the awaitable twin above was cancelled."""
    if (caller := _caller.get()) is not None and caller.cancelled.is_set():
        raise KeyboardInterrupt


def awaitable_twin(blocking: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Make the `async` form of a blocking function, which then runs on a thread of its own."""

    @functools.wraps(blocking)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> R:
        caller = _Caller(asyncio.get_running_loop())
        outcome: Future[R] = Future()

        def work() -> None:
            _caller.set(caller)
            try:
                outcome.set_result(blocking(*args, **kwargs))
            except BaseException as error:
                outcome.set_exception(error)

        start_thread(work)
        finished = asyncio.wrap_future(outcome)
        try:
            return await asyncio.shield(finished)
        except asyncio.CancelledError:
            caller.cancelled.set()
            with contextlib.suppress(KeyboardInterrupt):
                await finished  # what is done gets stored first
            raise

    twin.__name__ = twin.__qualname__ = f"a{blocking.__name__}"
    return twin


def is_awaited() -> bool:
    """Whether this code runs under an awaitable twin."""
    return _caller.get() is not None
