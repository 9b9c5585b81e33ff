"""Running users' metrics and judges on threads, so that one that hangs can be abandoned.

Submitting never waits for a backlog, which would keep finished runs unstored.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opengrade.concurrency.exiting import before_pools_wait, wait_briefly_for_pools
from opengrade.concurrency.loops import raise_if_cancelled
from opengrade.concurrency.pool import Pool
from opengrade.metrics.grading import grade
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.scores import ERROR, Score
from opengrade.scoring.cases import RunToScore
from opengrade.scoring.names import ScoreNames, Scores
from opengrade.tracing.record import current_step, suppressed

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession

_TURN_SECONDS = 0.05
_TURN_JOBS = 48
"""Holding more keeps enough objects alive to set off the garbage collector."""
_POLL_SECONDS = 0.02
_QUICK_SECONDS = 0.0003
"""A metric that takes less costs less than handing it to a thread, or storing its score alone."""
_MOST_STALLS = 2
_IMMUTABLE = (str, int, float)


@dataclass(slots=True)
class _Request:
    """The slow scoring of one run."""

    subject: RunToScore
    case: Case
    remaining: int
    on_done: Callable[[], None] | None
    undelivered: Scores = field(default_factory=dict)


@dataclass(slots=True)
class _Job:
    """Scorers that one thread calls on one run, one after another."""

    request: _Request
    scorers: Sequence[Scorer]
    asks_judge: bool
    results: list[Scores]
    """One for each scorer that has ended."""
    seconds: float = 0.0


def _judged_jobs(request: _Request, scorers: Sequence[Scorer]) -> list[_Job]:
    """A run's calls to the judge. Those that send the documents take turns, to share them."""
    in_turn = [scorer for scorer in scorers if scorer.reads_documents]
    groups = [in_turn, *([scorer] for scorer in scorers if not scorer.reads_documents)]
    return [_Job(request, group, True, []) for group in groups if group]


def _separate_jobs(request: _Request, scorers: Sequence[Scorer]) -> list[_Job]:
    return [_Job(request, [scorer], False, []) for scorer in scorers]


class BackgroundScoring:
    """Calls slow scorers on two pools: one for users' metrics, one for those that ask the judge.

    `deliver` gets each run's new scores, on a pool's thread. Calls to it never overlap.
    """

    def __init__(
        self,
        names: ScoreNames,
        deliver: Callable[[RunToScore, Scores], None],
        judge: "JudgeSession | None",
        timeout: float,
    ) -> None:
        self.timeout = timeout
        """How long to wait on scoring that makes no progress."""
        self.closed = False
        self._names, self._deliver, self._judge = names, deliver, judge
        self._local = Pool(1, self._grade, self._take_outcome)
        # The judge holds its own limit. Spare threads build prompts and store verdicts meanwhile.
        size = judge.max_concurrency * 5 // 4 if judge else 1
        self._remote = Pool(size, self._grade, self._take_outcome)
        self._most_threads, self._takes_turns = 1, True
        self._held: list[_Job] = []
        """Jobs of users' metrics that wait for the next turn."""
        self._open_local = self._open_remote = 0
        """The jobs that each pool has not ended."""
        self._n_submitted = self._n_scored = 0
        self._local_seconds = 0.0
        """A moving average of the time that a call to a user's metric takes."""
        self._stalls: Counter[str] = Counter()
        self._lock = threading.RLock()
        self._idle = threading.Condition(self._lock)
        self._last_progress = self._last_local_progress = self._last_turn = time.monotonic()
        self._interruption: BaseException | None = None

    @property
    def backlog(self) -> int:
        """The number of runs that wait for a score."""
        return self._n_submitted - self._n_scored

    def use_threads(self, threads: int, *, take_turns: bool) -> None:
        """Set how many users' metrics run at once. In turns, none runs beside the caller."""
        self._most_threads, self._takes_turns = threads, take_turns

    def submit(
        self,
        subject: RunToScore,
        case: Case,
        scorers: Sequence[Scorer],
        on_done: Callable[[], None] | None,
    ) -> None:
        """Have one or more scorers grade a run, and call `on_done` after the last delivery."""
        if self._interruption is not None:
            raise self._interruption
        request = _Request(subject, case, len(scorers), on_done)
        self._n_submitted += 1
        if remote := [scorer for scorer in scorers if scorer.pace == "remote"]:
            scorers = [scorer for scorer in scorers if scorer.pace != "remote"]
            jobs = _judged_jobs(request, remote)
            with self._lock:
                self._open_remote += len(jobs)
                self._remote.submit(*jobs)
        # Handing over costs more than a cheap metric. So a run's quick metrics share a job, and
        # quick runs share a turn, unless the next task could change this one's output.
        are_quick = 0 < self._local_seconds < _QUICK_SECONDS
        if are_quick and scorers:
            self._held.append(_Job(request, scorers, False, []))
        else:
            self._held += _separate_jobs(request, scorers)
        is_fixed = case.returned is None or isinstance(case.returned, _IMMUTABLE)
        can_wait = is_fixed and (are_quick or self._takes_turns)
        is_due = time.monotonic() - self._last_turn > _TURN_SECONDS
        if not can_wait or is_due or len(self._held) >= _TURN_JOBS:
            self.take_turn()

    def take_turn(self) -> None:
        """Start the jobs that were held back and, when taking turns, wait for them."""
        held, self._held = self._held, []
        if held:
            with self._lock:
                if not self._open_local:
                    self._last_local_progress = time.monotonic()
                self._open_local += len(held)
                self._local.submit(*held)
                held.clear()  # so that each job is freed as it ends
                self._add_threads_if_slow()
            if self._takes_turns:
                self._wait_until(lambda: not self._open_local)
        self._last_turn = time.monotonic()

    def drain(self, leaving: int = 0, meanwhile: Callable[[], None] | None = None) -> None:
        """Wait until at most `leaving` runs are left, calling `meanwhile` many times a second."""
        self.take_turn()
        self._wait_until(lambda: self.backlog <= leaving, meanwhile)

    def release_threads(self) -> None:
        """Let idle threads end. New work starts new ones."""
        self._local.release_threads()
        self._remote.release_threads()

    def close(self) -> None:
        """Start nothing more and deliver nothing more."""
        with self._lock:
            self.closed = True
        self._close_pools()

    def _close_pools(self) -> None:
        self._local.close()
        self._remote.close()

    def _add_threads_if_slow(self) -> None:
        """Use all the threads allowed, once calls prove slow. On quick ones they only collide."""
        is_waiting = time.monotonic() - self._last_local_progress > _POLL_SECONDS
        if self._local_seconds > _QUICK_SECONDS or (is_waiting and self._open_local):
            self._local.grow(self._most_threads)

    def _grade(self, job: _Job) -> None:
        """Call a job's scorers. Of users' metrics, one that is slow leaves the rest for later."""
        # A metric's work is not traced. The thread is ours, so these need no reset.
        if not suppressed.get() or current_step.get() is not None:
            suppressed.set(True)
            current_step.set(None)
        case, started = job.request.case, time.perf_counter()
        for scorer in job.scorers:
            has_stalled = self._stalls and self._stalls[scorer.spec.name] >= _MOST_STALLS
            job.results.append(self._timed_out(scorer) if has_stalled else grade(scorer, case))
            job.seconds = time.perf_counter() - started
            if job.seconds > _QUICK_SECONDS and not job.asks_judge:
                break

    def _take_outcome(self, job: _Job, fault: BaseException | None) -> None:
        """End a job. Ctrl-C in a metric, or a fault of ours, is raised again in the caller."""
        with self._lock:
            try:
                if fault is not None:
                    raise fault
                if not self.closed:
                    self._complete(job, job.results)
            except BaseException as interruption:
                self._interruption = interruption
                self._close_pools()
                self._idle.notify_all()

    def _complete(self, job: _Job, results: list[Scores]) -> None:
        """Take in the results of a job's first scorers, and queue the others one by one."""
        request, claim = job.request, self._names.claim
        for scorer, scores in zip(job.scorers, results, strict=False):
            for name, score in scores.items():
                request.undelivered[claim(scorer.spec, name, score)] = score
        request.subject.scoring_seconds += job.seconds
        request.remaining -= len(results)
        # A score that took time may have been paid for, so it doesn't wait for the run's others.
        if not request.remaining or job.seconds > _QUICK_SECONDS:
            self._deliver(request.subject, request.undelivered)
            request.undelivered.clear()
        if not request.remaining:
            if request.on_done is not None:
                request.on_done()
            self._n_scored += 1
        if rest := job.scorers[len(results) :]:
            self._open_local += len(rest)
            self._local.submit(*_separate_jobs(request, rest))
        self._count_ended(job, job.seconds / len(results))

    def _count_ended(self, job: _Job, seconds_a_call: float) -> None:
        self._last_progress = time.monotonic()
        if job.asks_judge:
            self._open_remote -= 1
            still_open = self._open_remote
        else:
            self._open_local -= 1
            still_open = self._open_local
            self._last_local_progress = self._last_progress
            self._local_seconds += 0.02 * (seconds_a_call - self._local_seconds)
            if self._local_seconds > _QUICK_SECONDS:
                self._local.grow(self._most_threads)
        if not still_open:
            self._idle.notify_all()

    def _wait_until(
        self, done: Callable[[], bool], meanwhile: Callable[[], None] | None = None
    ) -> None:
        since = time.monotonic()
        while True:
            with self._lock:
                if done():
                    return
                if self._interruption is not None:
                    raise self._interruption
                raise_if_cancelled()
                judge_alive = self._judge.last_activity if self._judge else since
                if time.monotonic() - max(since, self._last_progress, judge_alive) > self.timeout:
                    self._abandon_running()
                    since = time.monotonic()
                self._add_threads_if_slow()
                self._idle.wait(_POLL_SECONDS)
            if meanwhile is not None:
                meanwhile()

    def _abandon_running(self) -> None:
        """Give up on the calls in progress. A metric that stalls twice is not called again."""
        stuck = [(pool, job) for pool in (self._local, self._remote) for job in pool.running()]
        hung = [scorer for _, job in stuck for scorer in job.scorers[len(job.results) :][:1]]
        self._stalls.update({scorer.spec.name for scorer in hung})
        for pool, job in stuck:
            if pool.abandon(job):
                before_pools_wait(wait_briefly_for_pools)
                results = job.results.copy()
                rest = job.scorers[len(results) :]
                # The next calls to a judge that hangs would hang too.
                results += map(self._timed_out, rest if job.asks_judge else rest[:1])
                self._complete(job, results)

    def _timed_out(self, scorer: Scorer) -> Scores:
        reason = f"TimeoutError: scoring made no progress for {self.timeout:g} s (see timeout=)."
        return {scorer.spec.name: Score(None, ERROR, reason)}
