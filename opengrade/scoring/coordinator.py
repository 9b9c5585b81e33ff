"""The one path by which runs get their scores, live or when re-scored.

Our own arithmetic runs at once. Users' metrics and judges run on threads, so that one that hangs
can be left behind. Submitting never waits for a backlog, which would keep finished runs unstored.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING

from opengrade.concurrency.loops import raise_if_cancelled
from opengrade.concurrency.pool import start_thread
from opengrade.metrics.grading import carry_over, grade, grade_failure
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.scores import ERROR, SKIPPED, MetricSpec, Score
from opengrade.tracing.record import current_step, suppressed

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession

Scores = dict[str, Score]
_TURN_SECONDS = 0.05
_POLL_SECONDS = 0.02
_QUICK_SECONDS = 0.0003
_NO_RETRIEVAL = Score(None, SKIPPED, "No retrieval was seen.")


@dataclass(slots=True, eq=False)
class _Request:
    case: Case
    deliver: Callable[[Scores], None]
    remaining: int
    scores: Scores = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class _Job:
    scorer: Scorer
    request: _Request


@dataclass
class _Lane:
    size: int
    queue: SimpleQueue[_Job | None] = field(default_factory=SimpleQueue)
    running: set[_Job] = field(default_factory=set)
    threads: int = 0
    open: int = 0
    job_seconds: float = 0.0
    """A moving average."""
    moved: float = 0.0
    """When a job last ended, or work came to the idle lane."""

    def threads_wanted(self) -> int:
        """Threads that take quick jobs only get in each other's way, so one does those alone."""
        is_slow = self.job_seconds > _QUICK_SECONDS or time.monotonic() - self.moved > _POLL_SECONDS
        return min(self.size if is_slow else 1, self.open)


class Scoring:
    def __init__(
        self,
        scorers: Sequence[Scorer],
        *,
        threads: int = 1,
        judge: "JudgeSession | None" = None,
        timeout: float = 600.0,
    ) -> None:
        """With one thread, users' metrics take turns with the caller and never run beside it."""
        self.scorers = list(scorers)
        self.instant = [scorer for scorer in scorers if scorer.pace == "instant"]
        self.slow = [scorer for scorer in scorers if scorer.pace != "instant"]
        self.specs = {scorer.spec.name: scorer.spec for scorer in scorers}
        """By score name. It grows when a scorer names its own results."""
        self.timeout = timeout
        self._names: dict[str, dict[str, str]] = {name: {} for name in self.specs}
        self._judge = judge
        self._local = _Lane(threads)
        # The judge holds its own limit. Spare threads build prompts and store verdicts meanwhile.
        self._remote = _Lane(judge.max_concurrency * 5 // 4 if judge else 1, job_seconds=math.inf)
        self._takes_turns = threads == 1
        self._held: list[_Job] = []
        self._stalls: list[str] = []
        self._changed = threading.Condition()
        self._last_progress = self._last_turn = time.monotonic()
        self._interruption: BaseException | None = None
        self.closed = False

    @property
    def is_busy(self) -> bool:
        return bool(self._held or self._local.open or self._remote.open)

    def use_threads(self, threads: int, *, take_turns: bool) -> None:
        self._local.size, self._takes_turns = threads, take_turns

    def now(self, case: Case, scorers: Iterable[Scorer]) -> Scores:
        """Grade with scorers that take no time."""
        scores: Scores = {}
        for scorer in scorers:
            scores.update(grade(scorer, case))
        return scores

    def of_failure(self, item: DatasetItemResponse, experiment: ExperimentResponse) -> Scores:
        """The scores of a run that raised, timed out or never ran."""
        unseen = experiment.retrieval_seen is False
        return {
            scorer.spec.name: _NO_RETRIEVAL
            if unseen and scorer.spec.aspect == "retrieval"
            else grade_failure(scorer, item)
            for scorer in self.scorers
        }

    def submit(
        self, case: Case, scorers: Sequence[Scorer], deliver: Callable[[Scores], None]
    ) -> None:
        """Grade in the background, then call `deliver` once. Calls to it never overlap."""
        if self._interruption is not None:
            raise self._interruption
        request = _Request(case, deliver, len(scorers))
        if not scorers:
            with self._changed:
                deliver({})
        for scorer in scorers:
            if scorer.pace == "remote":
                self._release(self._remote, [_Job(scorer, request)])
            else:
                self._held.append(_Job(scorer, request))
        # Handing over costs more than a cheap metric, so quick runs share a turn, unless the
        # next task could change this one's output.
        is_cheap = self._takes_turns or 0 < self._local.job_seconds < _QUICK_SECONDS
        can_wait = is_cheap and isinstance(case.returned, str | int | float | None)
        if not can_wait or time.monotonic() - self._last_turn > _TURN_SECONDS:
            self.take_turn()

    def drain(self) -> None:
        self.take_turn()
        self._wait(lambda: not self._local.open and not self._remote.open)

    def close(self) -> None:
        """Start nothing more and deliver nothing more."""
        with self._changed:
            self.closed = True
        self.rest()

    def rest(self) -> None:
        """Let the threads end. New work starts new ones."""
        for lane in (self._local, self._remote):
            for _ in range(lane.threads):
                lane.queue.put(None)
            lane.threads = 0

    def final_specs(self) -> list[MetricSpec]:
        """One for each score name, in the order of the metrics."""
        return [self.specs[name] for scorer in self.scorers for name in self.names_of(scorer)]

    def names_of(self, scorer: Scorer) -> list[str]:
        return list(self._names[scorer.spec.name].values()) or [scorer.spec.name]

    def spread(self, scores: Scores) -> Scores:
        """A scorer that named its own results failed or skipped under its own name: move that."""
        moved = scores
        for own, names in self._names.items():
            if own in scores and names.keys() - {own}:
                carried = {n: carry_over(scores[own], self.specs[n]) for n in names.values()}
                moved = {name: score for name, score in carried.items() if score} | moved
                if own not in names:
                    del moved[own]
        return moved

    def take_turn(self) -> None:
        held, self._held = self._held, []
        if held:
            self._release(self._local, held)
            if self._takes_turns:
                self._wait(lambda: not self._local.open)
        self._last_turn = time.monotonic()

    def _release(self, lane: _Lane, jobs: list[_Job]) -> None:
        with self._changed:
            if not lane.open:
                lane.moved = time.monotonic()
            lane.open += len(jobs)
            self._staff(lane)
        for job in jobs:
            lane.queue.put(job)

    def _staff(self, lane: _Lane) -> None:
        for _ in range(lane.threads_wanted() - lane.threads):
            lane.threads += 1
            start_thread(partial(self._work, lane))

    def _work(self, lane: _Lane) -> None:
        suppressed.set(True)
        current_step.set(None)
        while (job := lane.queue.get()) is not None and not self.closed:
            lane.running.add(job)
            try:
                started = time.monotonic()
                scores = self._grade(job)
                with self._changed:
                    if job not in lane.running or self.closed:
                        return
                    lane.moved = time.monotonic()
                    lane.job_seconds = 0.98 * lane.job_seconds + 0.02 * (lane.moved - started)
                    self._complete(lane, job, scores)
                    if lane.job_seconds > _QUICK_SECONDS:
                        self._staff(lane)
            except BaseException as interruption:
                with self._changed:
                    self._interruption = interruption
                    self._changed.notify_all()
                return

    def _grade(self, job: _Job) -> Scores:
        scorer, case = job.scorer, job.request.case
        if self._stalls.count(scorer.spec.name) > 1:
            return self._stalled(scorer)
        return grade(scorer, case)

    def _complete(self, lane: _Lane, job: _Job, scores: Scores) -> None:
        lane.running.discard(job)
        request = job.request
        for name, score in scores.items():
            request.scores[self._claim(job.scorer.spec, name, score)] = score
        request.remaining -= 1
        if not request.remaining:
            request.deliver(request.scores)
        lane.open -= 1
        self._last_progress = time.monotonic()
        if not lane.open:
            self._changed.notify_all()

    def _claim(self, spec: MetricSpec, name: str, score: Score) -> str:
        """The name to store a result under: its own, unless another metric has that."""
        names = self._names[spec.name]
        if name not in names:
            if name == spec.name and score.value is None:
                return name
            taken = name != spec.name and name in self.specs
            names[name] = f"{spec.name}.{name}" if taken else name
            self.specs[names[name]] = spec if name == spec.name else spec.under(names[name])
        return names[name]

    def _wait(self, done: Callable[[], bool]) -> None:
        since = time.monotonic()
        with self._changed:
            while not done():
                if self._interruption is not None:
                    raise self._interruption
                raise_if_cancelled()
                judge_alive = self._judge.last_activity if self._judge else since
                if time.monotonic() - max(since, self._last_progress, judge_alive) > self.timeout:
                    self._leave_behind()
                    since = time.monotonic()
                self._staff(self._local)
                self._changed.wait(_POLL_SECONDS)

    def _leave_behind(self) -> None:
        """Give up on the calls in progress. A metric that stalls twice is not called again."""
        for lane in (self._local, self._remote):
            stuck = list(lane.running)
            self._stalls += {job.scorer.spec.name for job in stuck}
            for job in stuck:
                self._complete(lane, job, self._stalled(job.scorer))
            lane.threads -= len(stuck)
            self._staff(lane)

    def _stalled(self, scorer: Scorer) -> Scores:
        reason = f"TimeoutError: scoring made no progress for {self.timeout:g} s (see timeout=)."
        return {scorer.spec.name: Score(None, ERROR, reason)}
