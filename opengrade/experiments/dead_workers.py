"""Going on after a worker process has died, as one does of a segfault or for lack of memory."""

from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions


class WorkerDiedError(RuntimeError):
    """The error of a run whose worker process died, also when it ran nothing else."""


def is_death(error: BaseException | None) -> bool:
    """Whether this is how a process pool, or Dask, says that a worker died."""
    return isinstance(error, BrokenProcessPool) or type(error).__name__ == "KilledWorker"


def failed_by_death(live: LiveRun, options: RunOptions) -> LiveRun:
    """Make the finished run of an item that kills its worker."""
    live.begin(options)
    live.stop(
        exception=WorkerDiedError(
            f"item {live.item.id!r} killed its worker process, also when it ran alone. "
            "Look for a crash in native code, an exit, or too little memory."
        )
    )
    return live.conclude(options)


def most_at_once(executor: Executor) -> int | None:
    """How many calls a process pool works on at once. It takes them in order."""
    return getattr(executor, "_max_workers", None)


def pool_like(broken: Any) -> ProcessPoolExecutor:
    """Make a new pool with the settings of a broken one, which can never be used again."""
    return ProcessPoolExecutor(
        broken._max_workers,
        broken._mp_context,
        broken._initializer,
        broken._initargs,
        max_tasks_per_child=broken._max_tasks_per_child,
    )
