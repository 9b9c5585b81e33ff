"""Running items on a `concurrent.futures.Executor`: a process pool, or Dask on many machines.

Items go out in batches, and runs come back with their spans to the one process that scores
and stores them. When a worker dies, the runs that it may have had go out one at a time, so that
an item that kills its worker fails alone.
"""

import contextvars
import pickle
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from opengrade.apps.targets import make_target
from opengrade.client.logs import Logs, active_logs
from opengrade.concurrency.loops import raise_if_cancelled
from opengrade.experiments.caching import building
from opengrade.experiments.conversations import driver_for, is_same_conversation, never_run
from opengrade.experiments.dead_workers import failed_by_death, is_death, most_at_once, pool_like
from opengrade.experiments.drivers import POLL_SECONDS, Driver
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions
from opengrade.experiments.writer import finished_spans
from opengrade.integrations.capture import capturing
from opengrade.integrations.target import Target
from opengrade.models.base import new_id
from opengrade.models.plain import plain
from opengrade.models.secrets import describe_error
from opengrade.models.traces import TraceScore
from opengrade.runtime.active import current_runtime, scoped
from opengrade.runtime.instance import Runtime
from opengrade.runtime.settings import Settings
from opengrade.tracing.tracer import Tracer

_BATCH_SECONDS = 0.25
_MAX_BATCH = 256
_MAX_BATCHES_OUT = 512
_loaded: dict[str, dict[str, Target]] = {}
"""A worker's apps of the last rotation, by token."""
_loading = threading.Lock()


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs, apart from the items."""

    app: Any
    params: Mapping[str, Any] | None
    options: RunOptions
    capture_content: bool
    traced: bool
    token: str
    rotation: str
    """These two are those of the `CheckedApp`."""


@dataclass
class _Batch:
    """A worker's results. It also stands in there for the experiment, to collect what is logged."""

    finished: list[LiveRun] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    scores: list[TraceScore] = field(default_factory=list)
    unstarted: list[LiveRun] = field(default_factory=list)
    seconds: float = 0.0

    def log_params(self, /, **params: Any) -> dict[str, Any]:
        self.params |= plain(params)
        return self.params

    def log_metrics(self, metrics: Mapping[str, float]) -> dict[str, float]:
        self.metrics |= metrics
        return self.metrics


def check_sendable(options: RunOptions, *more: Any) -> None:
    """Refuse what a process pool could not pickle. Other executors have their own ways to."""
    if isinstance(options.executor, ProcessPoolExecutor):
        try:
            pickle.dumps((options.for_workers(), *more))
        except Exception as error:
            raise _unsendable(error) from error


def _unsendable(error: Exception) -> TypeError:
    return TypeError(
        f"The task, its params or doc_id= can't be sent to a worker ({describe_error(error)}). "
        "Pass the task as 'module:attribute', so that each worker loads it for itself."
    )


class OnExecutor:
    """The driver that sends runs to an executor, in batches of about a quarter of a second."""

    def __init__(
        self, executor: Executor, assignment: Assignment, planned: Sequence[LiveRun], logs: Logs
    ) -> None:
        self._executor, self._assignment, self._logs = executor, assignment, logs
        self._planned = list(planned)[::-1]
        self._given = executor
        self._out: dict[Future[_Batch], list[LiveRun]] = {}
        """The batches that were sent and have not come back, oldest first."""
        self._suspects: list[list[LiveRun]] = []
        """What is left of the batches that were lost with a worker."""
        self._alone: Future[_Batch] | None = None
        """The last batch that was one suspect, with nothing else out."""
        self._done: SimpleQueue[Future[_Batch]] = SimpleQueue()
        self._unread: list[LiveRun] = []
        self._size = assignment.options.max_concurrency
        self._window = 16

    def __iter__(self) -> Iterator[LiveRun]:
        while self._planned or self._suspects or self._out:
            raise_if_cancelled()
            self._send()
            try:
                self._receive(self._done.get(timeout=POLL_SECONDS))
            except Empty:
                self._widen()
            while self._unread:
                yield self._unread.pop()

    def stop(self) -> list[LiveRun]:
        for future in list(self._out):
            if not future.cancel() and future.done() and future.exception() is None:
                self._receive(future)
        if self._executor is not self._given:
            self._executor.shutdown(wait=False)
        return self._unread

    def _widen(self) -> None:
        """Keep more batches out. No executor tells its size, so this grows while we wait."""
        self._window = min(_MAX_BATCHES_OUT, self._window + 2)

    def _send(self) -> None:
        if self._suspects and not self._out:
            self._alone = self._send_batch(_take(self._suspects[0], 1))
            self._suspects = [batch for batch in self._suspects if batch]
        if self._suspects or self._alone in self._out:
            return
        least = self._assignment.options.max_concurrency
        while self._planned and len(self._out) < self._window:
            # Batches shrink towards the end, so that the workers finish together.
            size = max(least, min(self._size, len(self._planned) // 8))
            self._send_batch(_take(self._planned, size))

    def _send_batch(self, planned: list[LiveRun]) -> Future[_Batch]:
        future = self._submit(planned)
        self._out[future] = planned
        future.add_done_callback(self._done.put)
        return future

    def _submit(self, planned: list[LiveRun]) -> Future[_Batch]:
        # Dask would answer a call that equals an earlier one with that one's result, or its death.
        arguments = self._assignment, planned, new_id()
        try:
            return self._executor.submit(_run_batch, *arguments)
        except (TypeError, pickle.PicklingError) as error:
            raise _unsendable(error) from error
        except BrokenProcessPool:
            self._executor = pool_like(self._executor)
            return self._executor.submit(_run_batch, *arguments)

    def _take_back(self, future: Future[_Batch], lost: list[LiveRun]) -> None:
        """Deal with a batch that was lost to a worker's death."""
        if future is self._alone:
            self._submit([]).result()  # raises if workers die whatever the item
            self._unread.append(failed_by_death(lost[0], self._assignment.options))
            self._unread += map(never_run, lost[1:])  # its conversation's answers died with it
            self._planned += [live for batch in self._suspects for live in batch]
            self._suspects = []
        elif len(self._suspects) < (most_at_once(self._executor) or _MAX_BATCHES_OUT):
            self._suspects.append(lost[::-1])
        else:  # a pool that breaks also fails the batches that no worker had begun
            self._planned += lost[::-1]

    def _receive(self, future: Future[_Batch]) -> None:
        sent = self._out.pop(future)
        if is_death(future.exception()):
            self._take_back(future, sent)
            return
        batch = future.result()
        self._unread += reversed(batch.finished)
        self._planned += batch.unstarted
        for score in batch.scores:
            current_runtime().tracer.add_score(score)
        pace = max(batch.seconds, 1e-6) / max(len(batch.finished), 1)
        self._size = min(_MAX_BATCH, int(_BATCH_SECONDS / pace))
        if batch.params:
            self._logs.log_params(**batch.params)
        if batch.metrics:
            self._logs.log_metrics(batch.metrics)


def _run_batch(assignment: Assignment, planned: list[LiveRun], _call_id: str) -> _Batch:
    return contextvars.Context().run(_work, assignment, planned)


def _work(assignment: Assignment, planned: list[LiveRun]) -> _Batch:
    """Run a batch in a worker. Those not started in time go back with the results."""
    batch, target = _Batch(unstarted=planned[::-1]), _target_for(assignment)
    content, traced = assignment.capture_content, assignment.traced
    tracer = Tracer(capture_content=content, enabled=traced, write_scores=batch.scores.extend)
    active_logs.set(batch)
    scoped.set(Runtime(Settings(store=False, capture_content=content), tracer=tracer))
    started, concurrency = time.perf_counter(), assignment.options.max_concurrency
    with capturing():
        # Items may turn out slower than those before them, and results wait for the whole batch.
        while batch.unstarted and batch.seconds < 2 * _BATCH_SECONDS:
            some = _take(batch.unstarted, 1 if concurrency == 1 else 4 * concurrency)
            finished = _run_all(driver_for(target, some, assignment.options))
            batch.finished += [_portable(live, tracer) for live in finished]
            batch.seconds = time.perf_counter() - started
    tracer.flush()
    return batch


def _run_all(driver: Driver) -> list[LiveRun]:
    try:
        return list(driver)
    finally:
        driver.stop()


def _take(planned: list[LiveRun], count: int) -> list[LiveRun]:
    """Take runs off the end of a list, and the rest of the last one's conversation."""
    taken = [planned.pop() for _ in range(min(count, len(planned)))]
    while taken and planned and is_same_conversation(taken[-1], planned[-1]):
        taken.append(planned.pop())
    return taken


def _target_for(assignment: Assignment) -> Target:
    """Make the target once in each worker process, however many batches it is sent."""
    with _loading:
        if assignment.rotation not in _loaded:
            _loaded.clear()
        targets = _loaded.setdefault(assignment.rotation, {})
        if assignment.token not in targets:
            retrieval_only = assignment.options.retrieval_only
            with building(assignment.options.cache_folder):
                target = make_target(assignment.app, retrieval_only, assignment.params)
            targets[assignment.token] = target
        return targets[assignment.token]


def _portable(live: LiveRun, tracer: Tracer) -> LiveRun:
    """Make a run fit to send back: whatever can't be pickled gives way to its stored form."""
    run = live.run
    for documents in (run.documents or (), *(stage.documents for stage in run.stages)):
        for document in documents:
            document.metadata = plain(document.metadata)
    finished_spans(live, tracer)
    if not _survives_pickling(live.output):
        live.output = run.output
    if not _survives_pickling(live.exception):
        live.exception = RuntimeError(run.error)
    return live


def _survives_pickling(value: Any) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True
