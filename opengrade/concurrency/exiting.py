"""Letting the process end although abandoned work hangs in a standard thread pool.

Such a pool waits for all its threads at exit, and has no public way to be told otherwise.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

_GRACE_SECONDS = 3


@cache
def before_pools_wait(hook: Callable[[], None]) -> None:
    """Call `hook` once at exit, before the pools' own hook, which `atexit` is too late for."""
    with suppress(AttributeError, RuntimeError):
        _pools()  # hooks run newest first, so theirs must be there already
        threading._register_atexit(hook)  # type: ignore[attr-defined]


def forget_thread(thread: threading.Thread) -> None:
    """Keep its pool from waiting for a thread."""
    getattr(_pools(), "_threads_queues", {}).pop(thread, None)


def wait_briefly_for_pools() -> None:
    """Give the pools' threads that were started from ours a moment to end, and forget them."""
    pools, deadline = _pools(), time.monotonic() + _GRACE_SECONDS
    queues = getattr(pools, "_threads_queues", {})
    ours = {thread: queue for thread, queue in list(queues.items()) if thread.daemon}
    pools._shutdown = True
    for queue in ours.values():
        queue.put(None)
    for thread in ours:
        thread.join(max(0, deadline - time.monotonic()))
        forget_thread(thread)


def _pools() -> Any:
    from concurrent.futures import thread

    return thread
