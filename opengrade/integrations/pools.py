"""Following an item into a thread pool of the app's own.

A plain ThreadPoolExecutor drops context variables, so a search made in one would go unseen and
the item would be scored on the rest of its documents. It also waits for its threads at exit, so a
search that hangs in one would keep the process alive after its item had timed out.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from opengrade.concurrency.exiting import before_pools_wait, forget_thread
from opengrade.integrations.hooks import wrapped_method
from opengrade.tracing.record import RunRecord, Step, current_step, innermost_step, suppressed

_working: dict[threading.Thread, RunRecord] = {}
"""The pools' threads that are at work for an item, with its trace."""


def steps_follow_thread_pools() -> ExitStack:
    """Run the work that an item submits under that item's step, until the result is exited."""
    # Not at the top: this import fails in an exit hook, where an app may still want to trace.
    from concurrent.futures import ThreadPoolExecutor

    return wrapped_method(ThreadPoolExecutor, "submit", _submit)


def _submit(submit: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if suppressed.get():
        return submit(_run_suppressed, *args, **kwargs)
    step = current_step.get()
    if step is None or step.record.steps is None:
        return submit(*args, **kwargs)
    if step.record.time_limit is not None:
        before_pools_wait(_forget_overdue_threads)
    return submit(_run_under, innermost_step() or step, *args, **kwargs)


def _run_suppressed(work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Keep what a metric submits from being taken for the app's work."""
    token = suppressed.set(True)
    try:
        return work(*args, **kwargs)
    finally:
        suppressed.reset(token)


def _run_under(step: Step, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token, thread = current_step.set(step), threading.current_thread()
    _working[thread] = step.record
    try:
        return work(*args, **kwargs)
    finally:
        _working.pop(thread, None)
        current_step.reset(token)


def _forget_overdue_threads() -> None:
    """Keep the pools from waiting for work whose item has timed out. All else they finish."""
    for thread, record in _working.copy().items():
        limit = record.time_limit
        if thread.daemon and limit and time.perf_counter() - record.clock_start >= limit:
            forget_thread(thread)
