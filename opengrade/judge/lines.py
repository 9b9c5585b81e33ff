"""The calls in flight to a judge, each on a thread of a pool and under a timeout.

A thread takes the next call the moment it has a reply, so no slot idles while threads wake one
another. A call inherits no app's context and is never traced, and one that hangs is abandoned.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from opengrade.concurrency.pool import Pool
from opengrade.judge.backend import THREAD_NAME, Reply, Request
from opengrade.judge.failures import Cancelled, TimedOut
from opengrade.tracing.record import suppressed


@dataclass
class _Call:
    request: Request
    deadline: float = math.inf
    outcomes: SimpleQueue[Reply | BaseException] = field(default_factory=SimpleQueue)


class Lines:
    """Sends requests for any number of threads, at most `size` at a time."""

    def __init__(
        self,
        size: int,
        timeout: float,
        admit: Callable[[Request], None],
        send: Callable[[Request], Reply],
    ) -> None:
        """`admit` runs just before each `send`, outside the timeout. It may wait, or raise."""
        self._timeout, self._admit, self._send = timeout, admit, send
        self._pool = Pool(size, self._make_call, _hand_back, name=THREAD_NAME)

    def call(self, request: Request) -> Reply:
        """Send a request and wait for its reply. Raises a Failure."""
        call = _Call(request)
        if not self._pool.submit(call):
            raise Cancelled
        outcome = self._wait_for(call)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def close(self) -> None:
        """Stop waiting for the calls in flight, and let the threads end."""
        for call in self._pool.close():
            call.outcomes.put(Cancelled())

    def _make_call(self, call: _Call) -> Reply:
        self._admit(call.request)
        call.deadline = time.monotonic() + self._timeout
        context = Context()
        context.run(suppressed.set, True)
        return context.run(self._send, call.request)

    def _wait_for(self, call: _Call) -> Reply | BaseException:
        while (left := call.deadline - time.monotonic()) > 0:
            with suppress(Empty):
                return call.outcomes.get(timeout=min(left, self._timeout))
        return TimedOut(self._timeout) if self._pool.abandon(call) else call.outcomes.get()


def _hand_back(call: _Call, outcome: Reply | BaseException) -> None:
    call.outcomes.put(outcome)
