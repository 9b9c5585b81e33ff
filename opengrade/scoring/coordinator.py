"""The one path by which runs get their scores and their diagnosis, wherever they came from.

Runs that exist already go through `score_all`. A live experiment, whose runs arrive one by one,
calls `score_now` and `start` on each. Both end with `finish`.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING

from opengrade.analysis.diagnosis import diagnose
from opengrade.metrics.grading import grade, grade_failure
from opengrade.metrics.scorer import Case, Scorer
from opengrade.metrics.texts import is_empty_answer
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import gold_grades
from opengrade.models.runs import Run
from opengrade.models.scores import ERROR, SKIPPED, MetricSpec, Score
from opengrade.models.traces import Span
from opengrade.scoring.background import BackgroundScoring
from opengrade.scoring.cases import RunToScore, case_of, is_retrieval_only, matchable_field
from opengrade.scoring.names import ScoreNames, Scores

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession

_SAVE_SECONDS = 0.5
_MOST_BACKLOG = 2048
_NO_RETRIEVAL = Score(None, SKIPPED, "No retrieval was seen.")
_OUTDATED = Score(None, ERROR, "Not yet scored with the settled documents. Resume the experiment.")


class Coordinator:
    """Scores and diagnoses runs in place: built-in arithmetic at once, the rest on threads.

    Args:
        experiment: Gives the id field and whether retrieval was seen, as they are at the time.
        scorers: The metrics.
        load_spans: Gives a run's spans, for the few metrics that read them.
        on_change: Called with a run whenever its scores change, on any thread, under `lock`.
        judge: The session that judged metrics ask.
        timeout: How long to wait on scoring that makes no progress.
    """

    def __init__(
        self,
        experiment: ExperimentResponse,
        scorers: Sequence[Scorer],
        *,
        load_spans: Callable[[Run], list[Span]],
        on_change: Callable[[RunToScore], None] | None = None,
        judge: "JudgeSession | None" = None,
        timeout: float = 600.0,
    ) -> None:
        self.scorers = list(scorers)
        self.slow = [scorer for scorer in scorers if scorer.pace != "instant"]
        self.names = ScoreNames(scorers)
        self.background = BackgroundScoring(self.names, self.add_scores, judge, timeout)
        self.lock = threading.RLock()
        """Held while a run's scores change. Never hold it around a call that may wait for one."""
        self._instant = [scorer for scorer in scorers if scorer.pace == "instant"]
        self._experiment, self._load_spans, self._on_change = experiment, load_spans, on_change
        self._unsaved: dict[RunToScore, None] | None = None
        """During `score_all`, the runs whose scores changed since they were last saved."""
        self._saved_at = 0.0

    def score_all(
        self,
        runs: Iterable[RunToScore],
        save: Callable[[list[RunToScore]], None],
        *,
        threads: int,
        on_done: Callable[[], None] | None = None,
    ) -> list[RunToScore]:
        """Score a stream of runs, which is read only as fast as scoring keeps up.

        `save` gets the runs with new scores, on this thread: twice a second, and on an
        interruption. A run may come again with more. Returns those that are still to be saved.
        """
        self.background.use_threads(threads, take_turns=False)
        self._unsaved, self._saved_at = {}, time.monotonic()
        save_if_due = partial(self._save_if_due, save)
        try:
            for subject in runs:
                self.score_now(subject)
                self.start(subject, on_done)
                save_if_due()
                if self.background.backlog > _MOST_BACKLOG:
                    self.background.drain(_MOST_BACKLOG // 2, save_if_due)
            self.background.drain(meanwhile=save_if_due)
            return self._take_unsaved()
        except BaseException:
            self.background.close()
            with contextlib.suppress(Exception):  # the first error is the one to show
                save(self._take_unsaved())
            raise
        finally:
            self._unsaved = None

    def unscored(self, run: Run) -> list[Scorer]:
        """Return the slow scorers that have no score on a stored run, or an ERROR."""
        return [s for s in self.slow if not self.names.recall_scores(s.spec, run.scores)]

    def score_now(self, subject: RunToScore) -> None:
        """Give a run the scores that take no time, and leave the slow scorers pending."""
        run = subject.run
        if subject.has_content and not is_retrieval_only(self._experiment):
            run.is_empty = run.error is None and is_empty_answer(run.output)
        slow, scored = self.slow, subject.already_scored
        if scored:
            slow = [scorer for scorer in slow if scorer.spec.name not in scored]
        with self.lock:
            self._score_with(subject, self._instant, slow)

    def score_again(self, subject: RunToScore, *, every_instant: bool = False) -> None:
        """Score a run again after its documents or their ids changed, as `score_now` does.

        `every_instant` also repeats the built-in metrics that read no documents, such as budgets.
        """
        scorers = [scorer for scorer in self.scorers if scorer.reads_documents]
        if not subject.has_content:
            by_id = bool(gold_grades(subject.item))
            scorers = [s for s in scorers if by_id and s.spec.aspect == "retrieval"]
            scorers = [s for s in scorers if s.pace == "instant"]
        with self.lock:
            due = {scorer.spec.name for scorer in (*scorers, *subject.pending_scorers)}
            instant = [s for s in self._instant if every_instant or s.spec.name in due]
            subject.case = None
            self._score_with(subject, instant, [s for s in self.slow if s.spec.name in due])
            if pending := [scorer.spec.name for scorer in subject.pending_scorers]:
                # Should the process stop first, the old scores must not pass for new ones.
                self.add_scores(subject, dict.fromkeys(pending, _OUTDATED))
                subject.pending_scorers = list(filter(subject.can_feed, subject.pending_scorers))

    def start(
        self,
        subject: RunToScore,
        on_done: Callable[[], None] | None = None,
        *,
        judged: bool = True,
    ) -> None:
        """Start a run's pending scorers in the background, then call `on_done`.

        With `judged=False`, those that ask the judge stay pending.
        """
        with self.lock:
            scorers, case = subject.pending_scorers, subject.case
            subject.pending_scorers, subject.case = (), None
            if not judged:
                subject.pending_scorers = [s for s in scorers if s.pace == "remote"]
                scorers = [s for s in scorers if s.pace != "remote"]
        if scorers:
            self.background.submit(subject, case or self.case_of(subject), scorers, on_done)
        elif on_done is not None:
            on_done()

    def finish(self, runs: Collection[RunToScore]) -> list[MetricSpec]:
        """Run every pending scorer and wait for it. Returns a spec for each score name."""
        self.background.drain()  # first, so that no outdated score arrives after its replacement
        for subject in runs:
            if subject.pending_scorers:
                self.start(subject)
        self.background.drain()
        if self.names.has_grown:
            for subject in runs:
                self.add_scores(subject, self.names.spread(subject.run.scores))
        return self.names.final_specs()

    def add_scorer(self, scorer: Scorer, runs: Iterable[RunToScore]) -> None:
        """Score every run with one more built-in metric. Nothing may be in the background."""
        with self.lock:
            self.scorers.append(scorer)
            self._instant.append(scorer)
            self.names.add(scorer.spec)
            for subject in runs:
                if subject.run.error is not None:
                    self.add_scores(subject, self._scores_of_failure(subject, [scorer]))
                elif subject.has_content or scorer.spec.name not in subject.run.scores:
                    self.add_scores(subject, grade(scorer, self.case_of(subject)))

    def case_of(self, subject: RunToScore) -> Case:
        """Make what scorers see of a run that succeeded."""
        spans = MethodType(self._load_spans, subject.run)  # a `partial` is three objects
        return case_of(subject.item, subject.run, subject.output, self._experiment, spans)

    def add_scores(self, subject: RunToScore, scores: Scores) -> None:
        """Merge scores into a run, and diagnose it once it has them all."""
        with self.lock:
            run = subject.run
            run.scores = run.scores | scores  # a new dict: a writer may be reading the old one
            if run.error is not None or len(run.scores) >= len(self.scorers):
                update_diagnosis(subject, self.names.specs, self._experiment)
            if self._unsaved is not None:
                self._unsaved[subject] = None
            if self._on_change is not None:
                self._on_change(subject)

    def _score_with(
        self, subject: RunToScore, instant: Sequence[Scorer], slow: Sequence[Scorer]
    ) -> None:
        if subject.run.error is not None:
            self.add_scores(subject, self._scores_of_failure(subject, self.scorers))
            return
        case, scores = subject.case or self.case_of(subject), {}
        for scorer in instant:
            scores.update(grade(scorer, case))
        subject.pending_scorers, subject.case = slow, case if slow else None
        if scores or not slow:
            self.add_scores(subject, scores)

    def _scores_of_failure(self, subject: RunToScore, scorers: Sequence[Scorer]) -> Scores:
        """Return these metrics' scores for a run that raised, timed out or never ran."""
        unseen = self._experiment.retrieval_seen is False
        return {
            scorer.spec.name: _NO_RETRIEVAL
            if unseen
            and scorer.spec.aspect == "retrieval"
            and not scorer.prompts_suffice(subject.item)
            else grade_failure(scorer, subject.item)
            for scorer in scorers
        }

    def _save_if_due(self, save: Callable[[list[RunToScore]], None]) -> None:
        if self._unsaved and time.monotonic() - self._saved_at > _SAVE_SECONDS:
            changed = self._take_unsaved()
            try:
                save(changed)
            except BaseException:
                with self.lock:
                    self._unsaved = dict.fromkeys(changed) | self._unsaved
                raise
            self._saved_at = time.monotonic()

    def _take_unsaved(self) -> list[RunToScore]:
        with self.lock:
            changed, self._unsaved = list(self._unsaved or ()), {}
        return changed


def update_diagnosis(
    subject: RunToScore, specs: Mapping[str, MetricSpec], experiment: ExperimentResponse
) -> None:
    """Diagnose a run from its scores. With no text and no gold ids, its old diagnosis stays."""
    if subject.has_content or gold_grades(subject.item):
        run = subject.run
        id_field = matchable_field(subject.item, run, experiment)
        finding = diagnose(subject.item, run, specs, id_field, experiment.contested_ids)
        run.diagnosis, run.dropped_by = finding
