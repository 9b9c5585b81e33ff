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
_TURN_CALLS = 128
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
class _Call:
    """One scorer on one run."""

    scorer: Scorer
    request: _Request
    seconds: float = 0.0
    followers: Sequence["_Call"] = ()
    """The calls that the same thread makes right after it, and that end with it."""
    scores: Scores | None = None
    """A follower's, once it has them."""


def _judged_calls(scorers: Sequence[Scorer], request: _Request) -> list[_Call]:
    """A run's calls to the judge. Those that send the documents take turns, to share them."""
    calls = [_Call(scorer, request) for scorer in scorers]
    in_turn = [call for call in calls if call.scorer.reads_documents]
    if len(in_turn) < 2:
        return calls
    in_turn[0].followers = in_turn[1:]
    return [in_turn[0], *(call for call in calls if not call.scorer.reads_documents)]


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
        self._held: list[_Call] = []
        """Calls to users' metrics that wait for the next turn."""
        self._open_local = self._open_remote = 0
        self._local_seconds = 0.0
        """A moving average of the time that a call to a user's metric takes."""
        self._stalls: Counter[str] = Counter()
        self._lock = threading.RLock()
        self._idle = threading.Condition(self._lock)
        self._last_progress = self._last_local_progress = self._last_turn = time.monotonic()
        self._interruption: BaseException | None = None

    @property
    def backlog(self) -> int:
        """The number of calls that have not ended."""
        return len(self._held) + self._open_local + self._open_remote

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
        remote = [scorer for scorer in scorers if scorer.pace == "remote"]
        self._held += [_Call(scorer, request) for scorer in scorers if scorer.pace != "remote"]
        if remote:
            with self._lock:
                self._open_remote += len(remote)
                self._remote.submit(*_judged_calls(remote, request))
        # Handing over costs more than a cheap metric, so quick runs share a turn, unless the
        # next task could change this one's output.
        is_cheap = self._takes_turns or 0 < self._local_seconds < _QUICK_SECONDS
        can_wait = is_cheap and (case.returned is None or isinstance(case.returned, _IMMUTABLE))
        is_due = time.monotonic() - self._last_turn > _TURN_SECONDS
        if not can_wait or is_due or len(self._held) >= _TURN_CALLS:
            self.take_turn()

    def take_turn(self) -> None:
        """Start the calls that were held back and, when taking turns, wait for them."""
        held, self._held = self._held, []
        if held:
            with self._lock:
                if not self._open_local:
                    self._last_local_progress = time.monotonic()
                self._open_local += len(held)
                self._local.submit(*held)
                self._add_threads_if_slow()
            if self._takes_turns:
                self._wait_until(lambda: not self._open_local)
        self._last_turn = time.monotonic()

    def drain(self, leaving: int = 0, meanwhile: Callable[[], None] | None = None) -> None:
        """Wait until at most `leaving` calls are open, calling `meanwhile` many times a second."""
        self.take_turn()
        self._wait_until(lambda: self._open_local + self._open_remote <= leaving, meanwhile)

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

    def _grade(self, call: _Call) -> Scores:
        # A metric's work is not traced. The thread is ours, so these need no reset.
        if not suppressed.get() or current_step.get() is not None:
            suppressed.set(True)
            current_step.set(None)
        scorer = call.scorer
        has_stalled = self._stalls and self._stalls[scorer.spec.name] >= _MOST_STALLS
        started = time.perf_counter()
        scores = self._timed_out(scorer) if has_stalled else grade(scorer, call.request.case)
        call.seconds = time.perf_counter() - started
        for follower in call.followers:
            follower.scores = self._grade(follower)
        return scores

    def _take_outcome(self, call: _Call, outcome: Scores | BaseException) -> None:
        """End a call. Ctrl-C in a metric, or a fault of ours, is raised again in the caller."""
        with self._lock:
            try:
                if isinstance(outcome, BaseException):
                    raise outcome
                if not self.closed:
                    self._complete(call, outcome)
            except BaseException as interruption:
                self._interruption = interruption
                self._close_pools()
                self._idle.notify_all()

    def _complete(self, call: _Call, scores: Scores) -> None:
        request = call.request
        for name, score in scores.items():
            request.undelivered[self._names.claim(call.scorer.spec, name, score)] = score
        request.subject.scoring_seconds += call.seconds
        request.remaining -= 1
        # A score that took time may have been paid for, so it doesn't wait for the run's others.
        if not request.remaining or call.seconds > _QUICK_SECONDS:
            self._deliver(request.subject, request.undelivered)
            request.undelivered.clear()
        if not request.remaining and request.on_done is not None:
            request.on_done()
        self._count_ended(call)
        for follower in call.followers:
            self._complete(follower, follower.scores or self._timed_out(follower.scorer))

    def _count_ended(self, call: _Call) -> None:
        self._last_progress = time.monotonic()
        if call.scorer.pace == "remote":
            self._open_remote -= 1
            still_open = self._open_remote
        else:
            self._open_local -= 1
            still_open = self._open_local
            self._last_local_progress = self._last_progress
            self._local_seconds += 0.02 * (call.seconds - self._local_seconds)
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
        stuck = [(pool, call) for pool in (self._local, self._remote) for call in pool.running()]
        self._stalls.update({call.scorer.spec.name for _, call in stuck})
        for pool, call in stuck:
            if pool.abandon(call):
                before_pools_wait(wait_briefly_for_pools)
                self._complete(call, self._timed_out(call.scorer))

    def _timed_out(self, scorer: Scorer) -> Scores:
        reason = f"TimeoutError: scoring made no progress for {self.timeout:g} s (see timeout=)."
        return {scorer.spec.name: Score(None, ERROR, reason)}
