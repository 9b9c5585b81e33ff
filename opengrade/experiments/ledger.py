"""The runs of a live experiment: each is scored, diagnosed and stored as it comes in.

Two facts belong to the whole experiment and may change with any run: which field is the
documents' id, and whether retrieval was seen at all. Earlier runs are then scored again. What can
only be told from all the runs is left to `closing`.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

from opengrade.analysis.diagnosis import find_sightings
from opengrade.experiments.judge_meter import JudgeMeter
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions
from opengrade.experiments.planning import ExperimentPlan
from opengrade.experiments.writer import RunWriter
from opengrade.metrics.ids import IdField
from opengrade.models.conversations import as_asked, by_conversation
from opengrade.models.errors import OpengradeError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.plain import plain
from opengrade.models.runs import Run
from opengrade.models.scores import MetricSpec
from opengrade.models.traces import Span
from opengrade.scoring.cases import RunToScore
from opengrade.scoring.coordinator import Coordinator
from opengrade.scoring.notes import retrieval_notes
from opengrade.scoring.settling import Settling, saw_retrieval

_STOPPED_WITH_JUDGE = (
    "The run was stopped too, since with capture_content=False its answers can't be scored later. "
    "Continue it with resume=True."
)
_FACTS = ("id_field", "id_conflict", "retrieval_seen")


class Ledger:
    """Holds an experiment's runs, has them scored, and hands each change to the writer."""

    def __init__(
        self,
        plan: ExperimentPlan,
        experiment: ExperimentResponse,
        items: Sequence[DatasetItemResponse],
        options: RunOptions,
    ) -> None:
        self.experiment, self.plan, self.runtime = experiment, plan, plan.runtime
        self.scoring = Coordinator(
            experiment,
            plan.metrics.scorers,
            load_spans=self._spans,
            on_change=self._store_scores,
            judge=plan.judge,
            timeout=options.timeout,
        )
        self.items = {item.id: item for item in items}
        gold = {id_ for item in items for id_ in gold_grades(item)}
        self._new_id_field = partial(IdField, gold, options.id_field)
        self.ids, self.doc_id = self._new_id_field(), options.doc_id
        self.writer = RunWriter(
            plan.runtime, experiment.id, lambda: self.ids.matching | {self.ids.name}
        )
        self.runs: dict[tuple[str, int], LiveRun] = {}
        self.lock, self._turn = self.scoring.lock, threading.Lock()
        self.settling = Settling(plan.corpus)
        self.has_replaced_runs = False
        self._names_stored = 0
        self._run_note: str | None = None
        self.added_later: list[MetricSpec] = []
        self.judge_meter = JudgeMeter(plan.judge, experiment.judge_usage)
        if options.resume:
            self._restore()

    def accept(self, live: LiveRun, on_scored: Callable[[], None] | None = None) -> None:
        """Take in a finished run. Without `on_scored`, its slow scores wait until the end."""
        run, key = live.run, live.key
        live.item = as_asked(self.items[run.item_id], run.context)  # a worker sends back a copy
        with self.lock:
            if self.runs.pop(key, None) is not None:
                self.has_replaced_runs = True
            self.settling.take_in(live.item, run)
            self.learn_from(run)
            self._run_note = self._run_note or live.note
            if run.stages:
                run.sightings = find_sightings(live.item, run.stages, live.final_step, self.ids)
            self.scoring.score_now(live)
            self.runs[key] = live
            self.writer.add(live)
        if on_scored is not None:
            self.scoring.start(live, on_scored)

    def score_locally(self, live: LiveRun) -> None:
        """Score a run with the user's own metrics now, while its output is unchanged."""
        with self._turn:
            self.scoring.start(live, judged=False)
            self.scoring.background.take_turn()

    def keep_up(self) -> None:
        if self.writer.is_behind():
            with self._turn:  # first, so that most runs are written once, with their scores
                self.scoring.background.take_turn()
            self.writer.save()

    def check_judge(self) -> None:
        """Raise if the judge has stopped and no text is stored: more runs would go unscored."""
        stopped = self.plan.judge and self.plan.judge.stopped
        if not stopped or self.runtime.settings.capture_content:
            return
        if len(self.runs) < len(self.items) * self.experiment.repeats:
            raise OpengradeError(f"{stopped} {_STOPPED_WITH_JUDGE}")

    def _restore(self) -> None:
        """Take over the stored runs that succeeded. Any score that they lack is left pending.

        A run whose stored form can't give that score is left out, and so is made again.
        """
        has_content = self.runtime.settings.capture_content
        specs = self.experiment.metrics
        self.scoring.names.recall(specs)
        self.added_later = [spec for spec in specs if spec.name not in self.scoring.names.specs]
        for run in self.runtime.store.get_runs(self.experiment.id, stages=True):
            item = self.items[run.item_id]
            live = LiveRun(item, run, run.output, experiment_id=self.experiment.id)
            live.has_content, live.has_lost_output = has_content, run.is_converted
            live.pending_scorers = self.scoring.unscored(run)
            is_unsettled = bool(self.experiment.retrieval_seen) and run.documents is None
            can_be_scored = all(map(live.can_feed, live.pending_scorers))
            if run.error is None and can_be_scored and (has_content or not is_unsettled):
                self.runs[live.key] = live
                self._watch(run)
                self.settling.watch(run)
            run.stages = []
        self._settle_facts(self._was_retrieval_seen())

    def _was_retrieval_seen(self) -> bool | None:
        runs = [live.run for live in self.runs.values()]
        if any(map(saw_retrieval, runs)):
            return True
        return False if any(run.error is None for run in runs) else None

    def forget_replaced_runs(self) -> None:
        """Choose the id field again, from only the latest run of each item and repeat."""
        self.writer.flush()
        self.ids = self._new_id_field()
        for run in self.runtime.store.get_runs(self.experiment.id, stages=True):
            self._watch(run)
        with self.lock:
            self._settle_facts(self._was_retrieval_seen())

    def planned_runs(
        self, items: Iterable[DatasetItemResponse], *, missing_only: bool
    ) -> list[LiveRun]:
        """The runs to make of these items, in their order. A conversation runs whole."""
        return [
            LiveRun(item, Run(item.id, repeat), experiment_id=self.experiment.id)
            for turns in by_conversation(items)
            for repeat in range(self.experiment.repeats)
            if not missing_only or any((turn.id, repeat) not in self.runs for turn in turns)
            for item in turns
        ]

    def facts(self) -> dict[str, Any]:
        """What scoring found out about the experiment as a whole, as changes to it."""
        experiment, judge = self.experiment, self.plan.judge
        corpus = self.plan.corpus.corpus if self.plan.corpus else None
        notes = retrieval_notes(
            experiment, self.items.values(), self.runs.values(), self.ids, corpus
        )
        notes["judge stopped"] = judge.stopped if judge else None
        if self._run_note:
            notes["target"] = self._run_note
        return {
            "notes": notes,
            "metrics": experiment.metrics,
            "judge_usage": self.judge_meter.usage(),
            "prompts_seen": experiment.prompts_seen,
        }

    def close(self) -> None:
        if not self.scoring.background.closed:
            self.scoring.background.close()
            if not self.plan.is_shared:
                self.plan.close()

    def ordered(self) -> list[LiveRun]:
        """The runs so far, in dataset order."""
        return list(filter(None, map(self.runs.get, self._keys_in_order())))

    def take_in_order(self) -> Iterator[LiveRun]:
        """Give up the runs one by one, in dataset order."""
        return (self.runs.pop(key) for key in self._keys_in_order() if key in self.runs)

    def _keys_in_order(self) -> Iterator[tuple[str, int]]:
        return product(self.items, range(self.experiment.repeats))

    def learn_from(self, run: Run) -> None:
        seen = self.experiment.retrieval_seen
        if saw_retrieval(run):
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
        self.writer.update(dict(zip(_FACTS, facts, strict=True)))
        for live in self.runs.values():
            shown = live.run.documents is not None and live.run.error is None
            if facts[:2] != before[:2] or not shown:
                self.scoring.score_again(live)

    def _spans(self, run: Run) -> list[Span]:
        self.writer.flush()
        traces = self.runtime.store.get_traces([run.trace_id] if run.trace_id else [])
        return [span for trace in traces for span in trace.spans]

    def _store_scores(self, subject: RunToScore) -> None:
        """Have a run's new scores written, unless it was replaced or is not yet taken in."""
        run = subject.run
        if self.runs.get((run.item_id, run.repeat)) is subject:
            self.writer.rescore(run)
        if (names := self.scoring.names).has_grown and len(names.specs) > self._names_stored:
            # A resume must know which metric gave these results, or it would pay for them again.
            self._names_stored = len(names.specs)
            self.experiment.metrics = [*names.specs.values(), *self.added_later]
            self.writer.update(plain({"metrics": self.experiment.metrics}))
