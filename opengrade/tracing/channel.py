"""A bounded queue with its own thread, between the app and one destination.

Putting never waits: what doesn't fit, or can't be delivered, is counted and reported.
"""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any, Generic, TypeVar

from opengrade.models.forks import ForkHooks, around_fork
from opengrade.models.secrets import describe_error
from opengrade.tracing.record import suppressed

T = TypeVar("T")
log = logging.getLogger("opengrade")

_LINGER_SECONDS = 0.25
_IDLE_ROUNDS = 8
_REPORT_EVERY_SECONDS = 60
_FORK_WAIT_SECONDS = 3
_EXIT_WAIT_SECONDS = 5
_EXIT_ROUNDS = 6
TOO_FAST = "they came faster than they could be delivered"


class Channel(Generic[T]):
    """Holds up to `capacity` items, and delivers up to `batch` at a time.

    The thread starts with the first item and ends when idle, so an unused channel costs nothing.
    """

    def __init__(
        self,
        what: str,
        deliver: Callable[[list[T]], object],
        *,
        capacity: int,
        batch: int,
        writes_to_store: bool = False,
        endpoint: str | None = None,
    ) -> None:
        self._what = what
        self._deliver = deliver
        self._capacity = capacity
        self._batch = batch
        self.writes_to_store = writes_to_store
        self.endpoint = endpoint
        self._reset()
        _channels[next(_numbers)] = self

    def _reset(self) -> None:
        self.lost = 0
        self.delivered = 0
        self.is_abandoned = False
        self._queue: deque[T] = deque()
        self._taken = 0
        """How many items have left the queue."""
        self._settled = 0
        """How many of those were delivered or lost."""
        self._reported = self._lost_when_confirmed = 0
        self._cause = ""
        self._next_report = 0.0
        self._running = self._busy = self._hurried = False
        # Re-entrant, since the garbage collector can end a stream's step at any point.
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._urgent = threading.Condition(self._lock)

    @property
    def pending(self) -> int:
        return self._count_accepted() - self._settled

    @property
    def is_behind(self) -> bool:
        return self._load > self._capacity // 2

    @property
    def _load(self) -> int:
        """What is queued, in the unit of `capacity` and `batch`."""
        return len(self._queue)

    def put(self, item: T) -> bool:
        """Queue an item, and say whether there was room.

        The app calls this for every step, so it usually takes no lock. Threads that race can
        each exceed the capacity by one item.
        """
        waiting = len(self._queue)
        if waiting >= self._capacity:
            self._lose(1, TOO_FAST)
            return False
        self._queue.append(item)
        if not self._running:
            self._start()
        elif waiting == self._batch - 1:
            self.hurry()
        return True

    def hurry(self) -> None:
        """Stop waiting for a fuller batch."""
        with self._lock:
            self._hurried = bool(self._queue)
            self._urgent.notify()

    def wait(self, deadline: float) -> bool:
        """Wait until what was put so far is delivered or lost. False if time ran out."""
        target = self._count_accepted()
        if self._queue and not self._start():
            while self._queue and time.monotonic() < deadline:
                self._send_batch()
        self.hurry()
        with self._lock:
            seconds = deadline - time.monotonic()
            is_done = self._progress.wait_for(lambda: self._settled >= target, seconds)
        self._report()
        return is_done

    def confirm(self) -> bool:
        """Whether nothing was lost since the last call."""
        with self._lock:
            lost_before, self._lost_when_confirmed = self._lost_when_confirmed, self.lost
            return self.lost == lost_before

    def abandon(self) -> None:
        """Count what is still pending as lost, because the process is ending."""
        with self._lock:
            self._take(len(self._queue))
            if self._taken > self._settled:
                self._lose(self._taken - self._settled, "the process ended first")
                self._settled, self.is_abandoned = self._taken, True
        self._report()

    def _count_accepted(self) -> int:
        """Count the items that were ever queued."""
        with self._lock:
            return self._taken + len(self._queue)

    def _start(self) -> bool:
        with self._lock:
            if self._running:
                return True
            self._running = True
        try:
            threading.Thread(target=self._work, name="opengrade-tracing", daemon=True).start()
        except RuntimeError:  # out of threads, or the interpreter is shutting down
            self._running = False
        _hook_exit(os.getpid())
        return self._running

    def _work(self) -> None:
        suppressed.set(True)
        idle = 0
        while True:
            with self._lock:
                self._urgent.wait_for(lambda: self._hurried, _LINGER_SECONDS)
                self._hurried = False
                idle = 0 if self._queue else idle + 1
                if idle >= _IDLE_ROUNDS:
                    # Cleared before the last look, so a racing `put` is seen or starts a thread.
                    self._running = False
                    if not self._queue:
                        return
                    self._running = True
            target = self._count_accepted()
            while self._queue and (self._settled < target or self._load >= self._batch):
                self._send_batch()

    def _send_batch(self) -> None:
        with self._lock:
            batch = self._take_batch()
            self._busy = True
        try:
            self._deliver(batch)
            self.delivered += len(batch)
        except Exception as error:
            self._lose(len(batch), describe_error(error))
        # Before anyone who waits is woken, since the process may then end.
        if time.monotonic() >= self._next_report:
            self._report()
        with self._lock:
            self._settled += len(batch)
            self._busy = False
            self._progress.notify_all()

    def _lose(self, number: int, cause: str) -> None:
        with self._lock:
            self.lost, self._cause = self.lost + number, cause

    def _take_batch(self) -> list[T]:
        """Take the oldest items off the queue. The caller holds the lock."""
        return self._take(min(len(self._queue), self._batch))

    def _take(self, number: int) -> list[T]:
        self._taken += number
        return [self._queue.popleft() for _ in range(number)]

    def _report(self) -> None:
        with self._lock:
            news, self._reported = self.lost - self._reported, self.lost
        if news:
            self._next_report = time.monotonic() + _REPORT_EVERY_SECONDS
            log.warning(
                "Opengrade lost %d %s (%d in all): %s", news, self._what, self.lost, self._cause
            )


_channels: weakref.WeakValueDictionary[int, Channel[Any]] = weakref.WeakValueDictionary()
_numbers = count()
_exit_has_begun = threading.Event()
_paused: list[Channel[Any]] = []


def all_channels() -> list[Channel[Any]]:
    """Oldest first. A channel that feeds others is made before them."""
    return [channel for ref in _channels.valuerefs() if (channel := ref()) is not None]


def drain(channels: list[Channel[Any]], seconds: float) -> list[Channel[Any]]:
    """Wait until what was put so far is delivered or lost. Return those that took too long."""
    deadline, late = time.monotonic() + seconds, []
    for channel in channels:
        for waiting in channels:
            waiting.hurry()
        if not channel.wait(deadline):
            late.append(channel)
    return late


def finish_if_exiting() -> None:
    """The app's own exit hooks may run after ours, and then nothing else waits for their spans."""
    # `is_alive` alone would not do: a Ctrl-C inside it can mark the main thread as ended for good.
    if _exit_has_begun.is_set():
        main = threading.main_thread()
        if threading.get_ident() == main.ident and not main.is_alive():
            _finish()


@cache
def _hook_exit(pid: int) -> None:
    atexit.register(_finish)
    if not threading.main_thread().is_alive():  # It may be too late for the hook to run.
        _exit_has_begun.set()
    # A child of multiprocessing skips atexit.
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        util.Finalize(None, _finish, exitpriority=0)


def _finish() -> None:
    """Keep delivering while that gets somewhere: a dead destination can't hold the process."""
    _exit_has_begun.set()
    channels = all_channels()
    alive = [channel for channel in channels if not channel.is_abandoned]
    for _ in range(_EXIT_ROUNDS):
        before = {channel: channel.delivered for channel in alive}
        drain(alive, _EXIT_WAIT_SECONDS)
        if not any(c.pending and c.delivered > before[c] for c in alive):
            break
    for channel in channels:
        channel.abandon()


def _before_fork() -> None:
    """A lock that a writer holds at the fork, such as SQLite's, is never freed in the child."""
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    for channel in all_channels():
        if channel.writes_to_store and channel._running:
            channel._lock.acquire()
            _paused.append(channel)
            while channel._busy and channel._progress.wait(deadline - time.monotonic()):
                pass


def _after_fork_in_parent() -> None:
    while _paused:
        _paused.pop()._lock.release()


def _after_fork_in_child() -> None:
    """What is pending is the parent's to deliver."""
    _paused.clear()
    for channel in all_channels():
        channel._reset()


around_fork["writers"] = ForkHooks(_before_fork, _after_fork_in_parent, _after_fork_in_child)
