"""Running many items in this process: on the caller's thread, on threads, or on a loop.

A driver yields runs as they finish, and starts nothing while too many wait to be taken.
"""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Iterable, Iterator
from queue import Empty, SimpleQueue
from typing import Protocol

from opengrade.concurrency.loops import (
    event_loop,
    is_awaited,
    is_responsive,
    raise_if_cancelled,
    replace_loop,
)
from opengrade.concurrency.pool import Pool
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions
from opengrade.integrations.target import Target

POLL_SECONDS = 0.05
_BACKLOG = 1024


class Driver(Protocol):
    def __iter__(self) -> Iterator[LiveRun]: ...

    def stop(self) -> list[LiveRun]:
        """Start nothing more. Returns what had finished and was not yet yielded."""


def local_driver(target: Target, planned: Iterable[LiveRun], options: RunOptions) -> Driver:
    """Choose how to run the target: threads are used only where the options need them."""
    if target.is_async:
        return _OnLoop(target, planned, options)
    if options.max_concurrency == 1 and options.item_timeout is None and not is_awaited():
        return _Inline(target, planned, options)
    return _OnThreads(target, planned, options)


def _concluded(live: LiveRun, options: RunOptions) -> LiveRun:
    if live.interruption is not None:
        raise live.interruption
    return live.conclude(options)


class _Inline:
    def __init__(self, target: Target, planned: Iterable[LiveRun], options: RunOptions) -> None:
        self._target, self._planned, self._options = target, planned, options

    def __iter__(self) -> Iterator[LiveRun]:
        for live in self._planned:
            live.begin(self._options)
            contextvars.copy_context().run(live.call, self._target.call)
            yield _concluded(live, self._options)

    def stop(self) -> list[LiveRun]:
        return []


class _Concurrent:
    """Whoever takes a run out of `_running` reports it: its worker, or the watch on timeouts.

    Alone, a run starts only once the one before was taken in, as on the caller's thread: the
    app may reuse its output object, or share a model with a metric.
    """

    def __init__(self, target: Target, planned: Iterable[LiveRun], options: RunOptions) -> None:
        self._call, self._options = target.call, options
        self._planned = list(planned)[::-1]
        self._in_step = options.max_concurrency == 1
        self._concurrency = min(options.max_concurrency, len(self._planned))
        self._running: dict[LiveRun, bool] = {}
        self._finished: SimpleQueue[LiveRun] = SimpleQueue()
        self._stopped = False
        self._prepare()

    def __iter__(self) -> Iterator[LiveRun]:
        remaining, checked = len(self._planned), time.perf_counter()
        for _ in range(self._concurrency):
            self._free_a_place()
        while remaining:
            if (now := time.perf_counter()) - checked >= POLL_SECONDS:
                checked = now
                raise_if_cancelled()
                self._watch_timeouts(now)
            try:
                live = self._finished.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            remaining -= 1
            yield _concluded(live, self._options)
            if self._in_step:
                self._free_a_place()

    def stop(self) -> list[LiveRun]:
        self._stopped = True
        for live in list(self._running):
            if self._running.pop(live, None):
                self._abandon(live)
        left = [self._finished.get() for _ in range(self._finished.qsize())]
        return [live.conclude(self._options) for live in left if live.interruption is None]

    def _prepare(self) -> None:
        raise NotImplementedError

    def _free_a_place(self) -> None:
        raise NotImplementedError

    def _abandon(self, live: LiveRun) -> None:
        raise NotImplementedError

    def _begin_next(self) -> LiveRun | None:
        with contextlib.suppress(IndexError):
            if not self._stopped:
                live = self._planned.pop()
                live.begin(self._options)
                self._running[live] = True
                return live
        return None

    def _is_backlogged(self) -> bool:
        return self._finished.qsize() > _BACKLOG and not self._stopped

    def _report(self, live: LiveRun) -> bool:
        """False if the run had been given up."""
        if self._running.pop(live, None) is None:
            return False
        if live.exception is not None:
            self._stopped |= self._options.raise_on_error or live.interruption is not None
        self._finished.put(live)
        return True

    def _overdue(self, now: float) -> list[LiveRun]:
        return [live for live in list(self._running) if live.is_overdue(now)]

    def _watch_timeouts(self, now: float) -> None:
        for live in self._overdue(now):
            self._time_out(live)

    def _time_out(self, live: LiveRun) -> None:
        if self._running.pop(live, None):
            live.time_out()
            self._finished.put(live)
            self._abandon(live)
            if not self._in_step:
                self._free_a_place()


class _OnThreads(_Concurrent):
    def stop(self) -> list[LiveRun]:
        self._pool.close()
        return super().stop()

    def _prepare(self) -> None:
        self._pool = Pool(self._concurrency, self._work, self._take_outcome)

    def _free_a_place(self) -> None:
        with contextlib.suppress(IndexError):
            self._pool.submit(self._planned.pop())

    def _abandon(self, live: LiveRun) -> None:
        self._pool.abandon(live)

    def _work(self, live: LiveRun) -> None:
        while self._is_backlogged():
            time.sleep(0.005)
        if not self._stopped:
            self._running[live] = True
            live.begin(self._options)
            contextvars.copy_context().run(live.call, self._call)

    def _take_outcome(self, live: LiveRun, fault: BaseException | None) -> None:
        if fault is not None:
            live.exception = fault
        if self._report(live) and not self._in_step:
            self._free_a_place()


class _OnLoop(_Concurrent):
    def _prepare(self) -> None:
        self._loop = event_loop()
        self._context = contextvars.copy_context()
        self._tasks: dict[LiveRun, asyncio.Task[None]] = {}

    def _free_a_place(self) -> None:
        self._loop.call_soon_threadsafe(self._launch, self._loop)

    def _abandon(self, live: LiveRun) -> None:
        def cancel() -> None:
            if live in self._tasks:
                self._tasks[live].cancel()

        self._loop.call_soon_threadsafe(cancel)

    def _launch(self, loop: asyncio.AbstractEventLoop) -> None:
        if loop is not self._loop:
            return
        if self._is_backlogged():
            loop.call_later(0.005, self._launch, loop)
        elif (live := self._begin_next()) is not None:
            work = self._work(live, loop)
            self._tasks[live] = loop.create_task(work, context=self._context.copy())

    async def _work(self, live: LiveRun, loop: asyncio.AbstractEventLoop) -> None:
        await live.acall(self._call)
        del self._tasks[live]
        if self._report(live) and not self._in_step:
            self._launch(loop)

    def _watch_timeouts(self, now: float) -> None:
        if not (overdue := self._overdue(now)):
            return
        if is_responsive(self._loop):
            super()._watch_timeouts(now)
            return
        # A blocking call in a coroutine holds up every run. Only its own is to blame.
        task = asyncio.current_task(self._loop)
        owners = [live for live, own in list(self._tasks.items()) if own is task]
        if blamed := [live for live in overdue if live in owners or not owners]:
            self._leave_loop(blamed)

    def _leave_loop(self, blamed: list[LiveRun]) -> None:
        """Go on with a new loop. Runs that were stranded on the old one start again."""
        if (fresh := replace_loop(self._loop)) is self._loop:
            return
        for live in list(self._running):
            if self._running.pop(live, None):
                self._abandon(live)
                if live in blamed:
                    live.time_out()
                    self._finished.put(live)
                else:
                    self._planned.append(live.afresh())
        self._loop = fresh
        for _ in range(0 if self._in_step else self._concurrency):
            self._free_a_place()
