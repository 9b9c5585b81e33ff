"""Following an item into a thread pool of the app's own.

A plain ThreadPoolExecutor drops context variables, so a search made in one would go unseen and
the item would be scored on the rest of its documents.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from opengrade.integrations.hooks import wrapped_method
from opengrade.tracing.record import Step, current_step, innermost_step, suppressed


def steps_follow_thread_pools() -> ExitStack:
    """Run the work that an item submits under that item's step, until the result is exited."""
    # Not at the top: this import fails in an exit hook, where an app may still want to trace.
    from concurrent.futures import ThreadPoolExecutor

    return wrapped_method(ThreadPoolExecutor, "submit", _submit)


def _submit(submit: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    step = current_step.get()
    if step is None or step.record.steps is None or suppressed.get():
        return submit(*args, **kwargs)
    return submit(_run_under, innermost_step() or step, *args, **kwargs)


def _run_under(step: Step, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current_step.set(step)
    try:
        return work(*args, **kwargs)
    finally:
        current_step.reset(token)
