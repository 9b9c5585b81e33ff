"""A pool of threads that can abandon work that hangs. Tasks, metrics and judges all run on it.

Python can't stop a thread, and the standard pool waits for its own at exit. Here a hung thread is
forgotten and replaced, and never keeps the process alive.
"""

import contextvars
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

J = TypeVar("J")
R = TypeVar("R")


def start_thread(work: Callable[[], object], name: str = "opengrade") -> None:
    """Run `work` on a thread that sees the caller's context variables and never holds up exit."""
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(work,), name=name, daemon=True).start()


class Pool(Generic[J, R]):
    """Runs jobs in the order given, on up to `size` threads that start as they are needed.

    Each job ends in exactly one way: it is passed to `finish`, or `abandon` returns True for it,
    or `close` returns it. Jobs are told apart by identity, so submit an object only once.

    Args:
        size: The most threads that work at once, not counting abandoned ones.
        work: Does one job. It sees the context variables of the caller that started its thread.
        finish: Gets the job and what `work` returned or raised, on the same thread. It must not
            raise, so leave to `work` whatever touches a user's objects.
        name: The threads' name.
    """

    def __init__(
        self,
        size: int,
        work: Callable[[J], R],
        finish: Callable[[J, R | BaseException], object],
        *,
        name: str = "opengrade",
    ) -> None:
        self.size, self._work, self._finish, self._name = size, work, finish, name
        self._queue: SimpleQueue[J | None] = SimpleQueue()
        self._unfinished: dict[int, J] = {}
        """Queued and running jobs, by `id`. Whoever takes one out is the one who ends it."""
        self._running: dict[int, J] = {}
        self._threads = 0
        self._is_closed = False
        self._lock = threading.Lock()

    def submit(self, *jobs: J) -> bool:
        """Queue the jobs, without waiting. Returns False, and queues none, once closed."""
        with self._lock:
            if self._is_closed:
                return False
            for job in jobs:
                self._unfinished[id(job)] = job
                self._queue.put(job)
            self._start_workers()
        return True

    def grow(self, size: int) -> None:
        """Allow up to `size` threads, if that is more than now."""
        if size > self.size:
            with self._lock:
                self.size = size
                self._start_workers()

    def running(self) -> list[J]:
        """The jobs that a thread is working on now."""
        return list(self._running.values())

    def abandon(self, job: J) -> bool:
        """Give up on a running job, and replace its thread. Returns False if it isn't running."""
        with self._lock:
            if self._running.pop(id(job), None) is None or not self._claim(job):
                return False
            self._threads -= 1
            self._start_workers()
        return True

    def release_threads(self) -> None:
        """Let the threads of an idle pool end. Later jobs start new ones."""
        with self._lock:
            if not self._unfinished:
                for _ in range(self._threads):
                    self._queue.put(None)
                self._threads = 0

    def close(self) -> list[J]:
        """Start nothing more, and give up on what is running. Returns the unfinished jobs."""
        with self._lock:
            self._is_closed = True
            unfinished = [job for job in list(self._unfinished.values()) if self._claim(job)]
        self.release_threads()
        return unfinished

    def _claim(self, job: J) -> bool:
        """Take the right to end a job. Only the first caller gets it."""
        return self._unfinished.pop(id(job), None) is not None

    def _start_workers(self) -> None:
        while self._threads < min(self.size, len(self._unfinished)):
            start_thread(self._serve, self._name)
            self._threads += 1

    def _serve(self) -> None:
        while (job := self._queue.get()) is not None and not self._is_closed:
            self._running[id(job)] = job
            outcome: R | BaseException
            try:
                outcome = self._work(job)
            except BaseException as error:
                outcome = error
            is_mine = self._claim(job)
            self._running.pop(id(job), None)
            if not is_mine:
                return  # abandoned: another thread has taken this one's place
            self._finish(job, outcome)
