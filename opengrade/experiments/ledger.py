"""The runs of a live experiment: each is scored, diagnosed and stored as it comes in.

Two facts belong to the whole experiment and may change with any run: which field is the
documents' id, and whether retrieval was seen at all. Earlier runs are then scored again.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from opengrade.analysis.diagnosis import diagnose, find_sightings
from opengrade.experiments.recorder import Recorder
from opengrade.experiments.trial import Attempt, Job
from opengrade.metrics.ids import IdField
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.runs import ItemRun, Run
from opengrade.models.scores import ERROR, MetricSpec, Score
from opengrade.models.traces import Span
from opengrade.results.links import Links
from opengrade.results.views import DOC_ID_ERROR, case_of, fill_view
from opengrade.runtime.instance import Runtime
from opengrade.scoring.coordinator import Scores, Scoring
from opengrade.scoring.notes import retrieval_notes
from opengrade.scoring.setup import Setup

NEVER_RAN = "NotRun: the experiment finished without running this item"
_NOT_RESCORED = Score(None, ERROR, "Run again since this metric was added. Re-score it.")
_OUTDATED = Score(None, ERROR, "Not yet scored with the settled documents. Resume the experiment.")
_FACTS = ("id_field", "id_conflict", "retrieval_seen")


@dataclass(slots=True)
class Entry:
    item: DatasetItemResponse
    run: Run
    output: Any
    owed: Sequence[Scorer] = ()
    """Slow scorers that are to grade this run when the experiment finishes."""
    view: ItemRun | None = None
    has_content: bool = True
    """False for a run that was resumed from a store that keeps no text."""


class Ledger:
    def __init__(
        self,
        runtime: Runtime,
        experiment: ExperimentResponse,
        items: Sequence[DatasetItemResponse],
        setup: Setup,
    ) -> None:
        self.experiment, self._runtime, self._judge = experiment, runtime, setup.judge
        self.scoring = Scoring(setup.plan.scorers, judge=setup.judge, timeout=setup.timeout)
        self.items = {item.id: item for item in items}
        gold = {id_ for item in items for id_ in gold_grades(item)}
        self._new_id_field = partial(IdField, gold, setup.id_field)
        self.ids = self._new_id_field()
        self.recorder = Recorder(
            runtime, experiment.id, lambda: self.ids.matching | {self.ids.name}
        )
        self.entries: dict[tuple[str, int], Entry] = {}
        self._lock, self._turn = threading.RLock(), threading.Lock()
        self._replaced = False
        self._run_note: str | None = None
        self._added_later: list[MetricSpec] = []
        self._earlier_usage = experiment.judge_usage
        if setup.resumed:
            self._restore()

    def accept(self, attempt: Attempt, on_scored: Callable[[], None] | None = None) -> Entry:
        """Take in a finished run. Without `on_scored`, it is owed its slow scores."""
        run = attempt.run
        entry = Entry(self.items[run.item_id], run, attempt.output)
        with self._lock:
            if self.entries.pop((run.item_id, run.repeat), None) is not None:
                self._replaced = True
            self._learn_from(run)
            self._run_note = self._run_note or attempt.note
            if run.stages:
                run.sightings = find_sightings(entry.item, run.stages, attempt.final_step, self.ids)
            case = self._score_now(entry, self.scoring.instant)
            self.entries[run.item_id, run.repeat] = entry
            self.recorder.add(attempt)
        if on_scored is None:
            entry.owed = self.scoring.slow if case else ()
        elif case and self.scoring.slow:
            self.scoring.submit(case, self.scoring.slow, partial(self._deliver, entry, on_scored))
        else:
            on_scored()
        return entry

    def score_locally(self, entry: Entry) -> None:
        """Settle what a run is owed by the user's own metrics, while its output is unchanged."""
        if local := [scorer for scorer in entry.owed if scorer.pace != "remote"]:
            entry.owed = [scorer for scorer in entry.owed if scorer.pace == "remote"]
            with self._turn:
                self.scoring.submit(self._case(entry), local, partial(self._deliver, entry, None))
                self.scoring.take_turn()

    def keep_up(self) -> None:
        if self.recorder.is_behind():
            with self._turn:  # first, so that most runs are written once, with their scores
                self.scoring.take_turn()
            self.recorder.flush()

    def _restore(self) -> None:
        """Take over the successful runs of an earlier attempt, owing them any score they lack."""
        has_content = self._runtime.settings.capture_content
        specs = self.experiment.metrics
        self._added_later = [spec for spec in specs if spec.name not in self.scoring.specs]
        for run in self._runtime.store.get_runs(self.experiment.id, stages=True):
            owed = [scorer for scorer in self.scoring.slow if self._is_unscored(run, scorer)]
            if run.error is None and (has_content or not owed):
                entry = Entry(self.items[run.item_id], run, run.output, owed, None, has_content)
                self.entries[run.item_id, run.repeat] = entry
                self._watch(run)
            run.stages = []
        self._settle_facts(self._seen_in_entries())

    def _seen_in_entries(self) -> bool | None:
        runs = [entry.run for entry in self.entries.values()]
        if any(run.documents is not None for run in runs):
            return True
        return False if any(run.error is None for run in runs) else None

    def _forget_replaced_runs(self) -> None:
        """A run that was made again no longer has a say in the id field."""
        self.recorder.flush()
        self.ids = self._new_id_field()
        for run in self._runtime.store.get_runs(self.experiment.id, stages=True):
            self._watch(run)
        with self._lock:
            self._settle_facts(self._seen_in_entries())

    def jobs(self, repeats: int, *, missing_only: bool) -> list[Job]:
        return [
            (item, repeat)
            for item in self.items.values()
            for repeat in range(repeats)
            if not missing_only or (item.id, repeat) not in self.entries
        ]

    def complete(self) -> None:
        """Finish all scoring."""
        if self._replaced:
            self._forget_replaced_runs()
        ran = {item_id for item_id, _ in self.entries}
        for item_id in self.items.keys() - ran:
            self.accept(Attempt(Run(item_id, error=NEVER_RAN, ran=False), None))
        self.scoring.drain()
        for entry in self.entries.values():
            if entry.owed:
                deliver = partial(self._deliver, entry, None)
                self.scoring.submit(self._case(entry), entry.owed, deliver)
                entry.owed = ()
        self.scoring.drain()
        if len(self.scoring.specs) > len(self.scoring.scorers):
            for entry in self.entries.values():
                self._deliver(entry, None, self.scoring.spread(entry.run.scores))
        specs = {spec.name: spec for spec in (*self.scoring.final_specs(), *self._added_later)}
        self.experiment.metrics = list(specs.values())
        for entry in self.entries.values() if self._added_later else ():
            if unscored := specs.keys() - entry.run.scores.keys():
                self._deliver(entry, None, dict.fromkeys(unscored, _NOT_RESCORED))

    def facts(self) -> dict[str, Any]:
        """What scoring found out about the experiment as a whole, as changes to it."""
        experiment, judge = self.experiment, self._judge
        runs = ((entry.item, entry.run) for entry in self.entries.values())
        notes = retrieval_notes(experiment, self.items.values(), runs, self.ids)
        notes["judge stopped"] = judge.stopped if judge else None
        if self._run_note:
            notes["target"] = self._run_note
        usage = judge.usage() if judge else None
        if self._earlier_usage is not None:
            usage = self._earlier_usage + usage
        return {"notes": notes, "metrics": experiment.metrics, "judge_usage": usage}

    def close(self) -> None:
        if not self.scoring.closed:
            self.scoring.close()
            if self._judge is not None:
                self._judge.cancel()
                self._judge.close()

    def views(self, links: Links) -> list[ItemRun]:
        experiment = self.experiment
        return [
            fill_view(e.view or ItemRun(e.item, e.run.repeat), e.run, e.output, experiment, links)
            for e in self.ordered()
            if e.run.ran
        ]

    def ordered(self) -> list[Entry]:
        position = {item_id: index for index, item_id in enumerate(self.items)}
        return sorted(self.entries.values(), key=lambda e: (position[e.run.item_id], e.run.repeat))

    def _is_unscored(self, run: Run, scorer: Scorer) -> bool:
        score = run.scores.get(scorer.spec.name)
        return score is None or score.label == ERROR

    def _learn_from(self, run: Run) -> None:
        seen = self.experiment.retrieval_seen
        if run.documents is not None:
            self._watch(run)
            seen = True
        elif run.error is None and seen is None:
            seen = False
        self._settle_facts(seen)

    def _watch(self, run: Run) -> None:
        self.ids.watch(run.documents or ())
        for stage in run.stages:
            self.ids.watch(stage.documents)

    def _settle_facts(self, seen: bool | None) -> None:
        experiment, facts = self.experiment, (self.ids.name, self.ids.conflict, seen)
        before = experiment.id_field, experiment.id_conflict, experiment.retrieval_seen
        if facts == before:
            return
        experiment.id_field, experiment.id_conflict, experiment.retrieval_seen = facts
        self.recorder.update(dict(zip(_FACTS, facts, strict=True)))
        for entry in self.entries.values():
            shown = entry.run.documents is not None and entry.run.error is None
            if facts[:2] != before[:2] or not shown:
                self._score_again(entry)

    def _score_again(self, entry: Entry) -> None:
        scorers = [scorer for scorer in self.scoring.scorers if scorer.reads_documents]
        if not entry.has_content:
            by_id = bool(gold_grades(entry.item))
            scorers = [s for s in scorers if by_id and s.spec.aspect == "retrieval"]
            scorers = [s for s in scorers if s.pace == "instant"]
        if self._score_now(entry, [scorer for scorer in scorers if scorer.pace == "instant"]):
            due = {scorer.spec.name for scorer in (*scorers, *entry.owed)}
            entry.owed = [scorer for scorer in self.scoring.slow if scorer.spec.name in due]
            # Should the process stop first, these must not pass for scores.
            self._merge(entry, dict.fromkeys((s.spec.name for s in entry.owed), _OUTDATED))
        self.recorder.rescore(entry.run)

    def _score_now(self, entry: Entry, scorers: Sequence[Scorer]) -> Case | None:
        """Returns the run as scorers see it, unless it failed."""
        if entry.run.error is not None:
            self._merge(entry, self.scoring.of_failure(entry.item, self.experiment))
            return None
        case = self._case(entry)
        self._merge(entry, self.scoring.now(case, scorers))
        return case

    def _case(self, entry: Entry) -> Case:
        spans = partial(self._spans, entry.run)
        return case_of(entry.item, entry.run, entry.output, self.experiment, spans)

    def _spans(self, run: Run) -> list[Span]:
        self.recorder.flush()
        traces = self._runtime.store.get_traces([run.trace_id] if run.trace_id else [])
        return [span for trace in traces for span in trace.spans]

    def _deliver(self, entry: Entry, on_scored: Callable[[], None] | None, scores: Scores) -> None:
        with self._lock:
            if self.entries.get((entry.run.item_id, entry.run.repeat)) is entry:
                self._merge(entry, scores)
                self.recorder.rescore(entry.run)
        if on_scored is not None:
            on_scored()

    def _merge(self, entry: Entry, scores: Scores) -> None:
        run = entry.run
        run.scores = run.scores | scores  # a new dict: the recorder may be reading the old one
        if run.error is None and len(run.scores) < len(self.scoring.scorers):
            return  # no diagnosis until every score is in
        if entry.has_content or gold_grades(entry.item):
            id_field = matchable_field(self.experiment, run)
            run.diagnosis, run.dropped_by = diagnose(entry.item, run, self.scoring.specs, id_field)


def matchable_field(experiment: ExperimentResponse, run: Run) -> str | None:
    """The id field for diagnosis; None where the run's documents can't be set against the gold."""
    usable = experiment.retrieval_seen and not experiment.id_conflict
    return experiment.id_field if usable and DOC_ID_ERROR not in run.context else None
