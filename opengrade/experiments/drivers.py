"""Running many trials in this process: on the caller's thread, on threads, or on a loop.

A driver yields attempts as they finish, and starts nothing while too many wait to be taken.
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
from opengrade.concurrency.pool import start_thread
from opengrade.experiments.trial import Attempt, Conditions, Job, Trial
from opengrade.integrations.target import Target

POLL_SECONDS = 0.05
_BACKLOG = 1024


class Driver(Protocol):
    def __iter__(self) -> Iterator[Attempt]: ...

    def stop(self) -> list[Attempt]:
        """Start nothing more. Returns what had finished and was not yet yielded."""


def local_driver(
    target: Target, jobs: Iterable[Job], conditions: Conditions, concurrency: int
) -> Driver:
    if target.is_async:
        return _OnLoop(target, jobs, conditions, concurrency)
    if concurrency == 1 and conditions.item_timeout is None and not is_awaited():
        return _Inline(target, jobs, conditions)
    return _OnThreads(target, jobs, conditions, concurrency)


def _concluded(trial: Trial) -> Attempt:
    if trial.interruption is not None:
        raise trial.interruption
    return trial.conclude()


class _Inline:
    def __init__(self, target: Target, jobs: Iterable[Job], conditions: Conditions) -> None:
        self._target, self._jobs, self._conditions = target, jobs, conditions

    def __iter__(self) -> Iterator[Attempt]:
        for item, repeat in self._jobs:
            trial = Trial(item, repeat, self._conditions)
            contextvars.copy_context().run(trial.call, self._target.call)
            yield _concluded(trial)

    def stop(self) -> list[Attempt]:
        return []


class _Concurrent:
    """Whoever takes a trial out of `_running` reports it: its worker, or the watch on timeouts.

    Alone, a trial starts only once the one before was taken in, as on the caller's thread: the
    app may reuse its output object, or share a model with a metric.
    """

    def __init__(
        self, target: Target, jobs: Iterable[Job], conditions: Conditions, concurrency: int
    ) -> None:
        self._call, self._conditions = target.call, conditions
        self._jobs = list(jobs)[::-1]
        self._in_step = concurrency == 1
        self._concurrency = min(concurrency, len(self._jobs))
        self._running: dict[Trial, Job] = {}
        self._finished: SimpleQueue[Trial] = SimpleQueue()
        self._stopped = False
        self._prepare()

    def __iter__(self) -> Iterator[Attempt]:
        remaining, checked = len(self._jobs), time.perf_counter()
        for _ in range(self._concurrency):
            self._add_worker()
            self._free_a_place()
        while remaining:
            if (now := time.perf_counter()) - checked >= POLL_SECONDS:
                checked = now
                raise_if_cancelled()
                self._watch_timeouts(now)
            try:
                trial = self._finished.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            remaining -= 1
            yield _concluded(trial)
            if self._in_step:
                self._free_a_place()

    def stop(self) -> list[Attempt]:
        self._stopped = True
        for trial in list(self._running):
            if self._running.pop(trial, None):
                self._abandon(trial)
        for _ in range(self._concurrency):
            self._free_a_place()  # so that idle workers see the stop
        left = [self._finished.get() for _ in range(self._finished.qsize())]
        return [trial.conclude() for trial in left if trial.interruption is None]

    def _prepare(self) -> None:
        raise NotImplementedError

    def _add_worker(self) -> None:
        """Nothing, where no thread is tied up by a trial."""

    def _free_a_place(self) -> None:
        raise NotImplementedError

    def _abandon(self, trial: Trial) -> None:
        raise NotImplementedError

    def _next_trial(self) -> Trial | None:
        with contextlib.suppress(IndexError):
            if not self._stopped:
                job = self._jobs.pop()
                trial = Trial(*job, self._conditions)
                self._running[trial] = job
                return trial
        return None

    def _is_backlogged(self) -> bool:
        return self._finished.qsize() > _BACKLOG and not self._stopped

    def _report(self, trial: Trial) -> bool:
        """False if the trial had been given up."""
        if self._running.pop(trial, None) is None:
            return False
        if trial.exception is not None:
            self._stopped |= self._conditions.stop_on_error or trial.interruption is not None
        self._finished.put(trial)
        return True

    def _overdue(self, now: float) -> list[Trial]:
        limit = self._conditions.item_timeout
        return [t for t in list(self._running) if now - t.started >= limit] if limit else []

    def _watch_timeouts(self, now: float) -> None:
        for trial in self._overdue(now):
            self._time_out(trial)

    def _time_out(self, trial: Trial) -> None:
        if self._running.pop(trial, None):
            trial.time_out()
            self._finished.put(trial)
            self._abandon(trial)
            if not self._in_step:
                self._free_a_place()


class _OnThreads(_Concurrent):
    def _prepare(self) -> None:
        self._places: SimpleQueue[None] = SimpleQueue()

    def _add_worker(self) -> None:
        start_thread(self._work)

    def _free_a_place(self) -> None:
        self._places.put(None)

    def _abandon(self, trial: Trial) -> None:
        if not self._stopped:
            self._add_worker()

    def _work(self) -> None:
        self._places.get()
        while (trial := self._next_trial()) is not None:
            contextvars.copy_context().run(trial.call, self._call)
            if not self._report(trial):
                return
            if self._in_step:
                self._places.get()
            while self._is_backlogged():
                time.sleep(0.005)


class _OnLoop(_Concurrent):
    def _prepare(self) -> None:
        self._loop = event_loop()
        self._context = contextvars.copy_context()
        self._tasks: dict[Trial, asyncio.Task[None]] = {}

    def _free_a_place(self) -> None:
        self._loop.call_soon_threadsafe(self._launch, self._loop)

    def _abandon(self, trial: Trial) -> None:
        def cancel() -> None:
            if trial in self._tasks:
                self._tasks[trial].cancel()

        self._loop.call_soon_threadsafe(cancel)

    def _launch(self, loop: asyncio.AbstractEventLoop) -> None:
        if loop is not self._loop:
            return
        if self._is_backlogged():
            loop.call_later(0.005, self._launch, loop)
        elif (trial := self._next_trial()) is not None:
            work = self._work(trial, loop)
            self._tasks[trial] = loop.create_task(work, context=self._context.copy())

    async def _work(self, trial: Trial, loop: asyncio.AbstractEventLoop) -> None:
        await trial.acall(self._call)
        del self._tasks[trial]
        if self._report(trial) and not self._in_step:
            self._launch(loop)

    def _watch_timeouts(self, now: float) -> None:
        if not (overdue := self._overdue(now)):
            return
        if is_responsive(self._loop):
            super()._watch_timeouts(now)
            return
        # A blocking call in a coroutine holds up every trial. Only its own is to blame.
        task = asyncio.current_task(self._loop)
        owners = [trial for trial, own in list(self._tasks.items()) if own is task]
        if blamed := [trial for trial in overdue if trial in owners or not owners]:
            self._leave_loop(blamed)

    def _leave_loop(self, blamed: list[Trial]) -> None:
        """Go on with a new loop. Trials that were stranded on the old one start again."""
        if (fresh := replace_loop(self._loop)) is self._loop:
            return
        for trial in list(self._running):
            if job := self._running.pop(trial, None):
                self._abandon(trial)
                if trial in blamed:
                    trial.time_out()
                    self._finished.put(trial)
                else:
                    self._jobs.append(job)
        self._loop = fresh
        for _ in range(0 if self._in_step else self._concurrency):
            self._free_a_place()
