"""Running trials on a `concurrent.futures.Executor`: a process pool, or Dask on many machines.

Items go out in batches, and attempts come back with their spans to the one process that scores
and stores them. Placing the work, and running it again if a worker dies, is the executor's job.
"""

import contextvars
import pickle
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import Any

from opengrade.apps.targets import make_target
from opengrade.client.logs import Logs, active_logs
from opengrade.concurrency.loops import raise_if_cancelled
from opengrade.experiments.drivers import POLL_SECONDS, Driver, local_driver
from opengrade.experiments.trial import Attempt, Conditions, Job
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
_loaded: dict[str, Target] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs, apart from the items."""

    app: Any
    params: Mapping[str, Any] | None
    conditions: Conditions
    concurrency: int
    capture_content: bool
    traced: bool
    token: str = field(default_factory=new_id)
    """Tells this call from an equal one, whose results an executor may have kept."""


@dataclass
class _Batch:
    """A worker's results. It also stands in there for the experiment, to collect what is logged."""

    attempts: list[Attempt] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    scores: list[TraceScore] = field(default_factory=list)
    unstarted: list[Job] = field(default_factory=list)
    seconds: float = 0.0

    def log_params(self, /, **params: Any) -> dict[str, Any]:
        self.params |= plain(params)
        return self.params

    def log_metrics(self, metrics: Mapping[str, float]) -> dict[str, float]:
        self.metrics |= metrics
        return self.metrics


def check_executor(executor: Any, *to_send: Any) -> None:
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor= takes a concurrent.futures.Executor, not a {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    if isinstance(executor, ProcessPoolExecutor):
        try:
            pickle.dumps(to_send)
        except Exception as error:
            raise _unsendable(error) from error


def _unsendable(error: Exception) -> TypeError:
    return TypeError(
        f"The task, its params or doc_id= can't be sent to a worker ({describe_error(error)}). "
        "Pass the task as 'module:attribute', so that each worker loads it for itself."
    )


class OnExecutor:
    def __init__(
        self, executor: Executor, assignment: Assignment, jobs: Sequence[Job], logs: Logs
    ) -> None:
        self._executor, self._assignment, self._logs = executor, assignment, logs
        self._jobs = list(jobs)[::-1]
        self._out: set[Future[_Batch]] = set()
        self._done: SimpleQueue[Future[_Batch]] = SimpleQueue()
        self._unread: list[Attempt] = []
        self._size = assignment.concurrency
        self._window = 16

    def __iter__(self) -> Iterator[Attempt]:
        while self._jobs or self._out:
            raise_if_cancelled()
            while self._jobs and len(self._out) < self._window:
                self._send()
            try:
                self._receive(self._done.get(timeout=POLL_SECONDS))
            except Empty:
                self._widen()
            while self._unread:
                yield self._unread.pop()

    def stop(self) -> list[Attempt]:
        for future in list(self._out):
            if not future.cancel() and future.done() and future.exception() is None:
                self._receive(future)
        return self._unread

    def _widen(self) -> None:
        """No executor tells its size, so the window grows for as long as we are kept waiting."""
        self._window = min(_MAX_BATCHES_OUT, self._window + 2)

    def _send(self) -> None:
        # Batches shrink towards the end, so that the workers finish together.
        size = max(self._assignment.concurrency, min(self._size, len(self._jobs) // 8))
        jobs = _take(self._jobs, size)
        try:
            future = self._executor.submit(_run_batch, self._assignment, jobs)
        except (TypeError, pickle.PicklingError) as error:
            raise _unsendable(error) from error
        self._out.add(future)
        future.add_done_callback(self._done.put)

    def _receive(self, future: Future[_Batch]) -> None:
        self._out.discard(future)
        batch = future.result()
        self._unread += reversed(batch.attempts)
        self._jobs += batch.unstarted
        for score in batch.scores:
            current_runtime().tracer.add_score(score)
        pace = max(batch.seconds, 1e-6) / max(len(batch.attempts), 1)
        self._size = min(_MAX_BATCH, int(_BATCH_SECONDS / pace))
        if batch.params:
            self._logs.log_params(**batch.params)
        if batch.metrics:
            self._logs.log_metrics(batch.metrics)


def _run_batch(assignment: Assignment, jobs: list[Job]) -> _Batch:
    return contextvars.Context().run(_work, assignment, jobs)


def _work(assignment: Assignment, jobs: list[Job]) -> _Batch:
    batch, target = _Batch(unstarted=jobs[::-1]), _target_for(assignment)
    content, traced = assignment.capture_content, assignment.traced
    tracer = Tracer(capture_content=content, enabled=traced, write_scores=batch.scores.extend)
    active_logs.set(batch)
    scoped.set(Runtime(Settings(store=False, capture_content=content), tracer=tracer))
    conditions = replace(assignment.conditions, stop_on_error=False)  # the caller does that
    started, concurrency = time.perf_counter(), assignment.concurrency
    with capturing():
        # Items may turn out slower than those before them, and results wait for the whole batch.
        while batch.unstarted and batch.seconds < 2 * _BATCH_SECONDS:
            some = _take(batch.unstarted, 1 if concurrency == 1 else 4 * concurrency)
            attempts = _attempts(local_driver(target, some, conditions, concurrency))
            batch.attempts += [_portable(attempt, tracer) for attempt in attempts]
            batch.seconds = time.perf_counter() - started
    tracer.flush()
    return batch


def _attempts(driver: Driver) -> list[Attempt]:
    try:
        return list(driver)
    finally:
        driver.stop()


def _take(jobs: list[Job], count: int) -> list[Job]:
    return [jobs.pop() for _ in range(min(count, len(jobs)))]


def _target_for(assignment: Assignment) -> Target:
    with _loading:
        if assignment.token not in _loaded:
            _loaded.clear()
            retrieval_only = assignment.conditions.retrieval_only
            _loaded[assignment.token] = make_target(
                assignment.app, retrieval_only, assignment.params
            )
        return _loaded[assignment.token]


def _portable(attempt: Attempt, tracer: Tracer) -> Attempt:
    """Whatever can't be pickled is replaced by its stand-in."""
    run = attempt.run
    for documents in (run.documents or (), *(stage.documents for stage in run.stages)):
        for document in documents:
            document.metadata = plain(document.metadata)
    attempt.spans = tracer.spans_of(attempt.record) if attempt.record else []
    attempt.record = None
    if not _survives_pickling(attempt.output):
        attempt.output = run.output
    if not _survives_pickling(attempt.exception):
        attempt.exception = RuntimeError(run.error)
    return attempt


def _survives_pickling(value: Any) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True
