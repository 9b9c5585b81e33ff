"""The runs of a live experiment: each is scored, diagnosed and stored as it comes in.

Two facts belong to the whole experiment and may change with any run: which field is the
documents' id, and whether retrieval was seen at all. Earlier runs are then scored again. What other
runs say of a run's documents is settled once, at the end.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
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
from opengrade.models.documents import Stage
from opengrade.models.errors import OpengradeError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.plain import plain
from opengrade.models.runs import Run
from opengrade.models.scores import ERROR, MetricSpec, Score
from opengrade.models.traces import Span
from opengrade.scoring.bound import await_bound_traces, read_bound_traces
from opengrade.scoring.cases import RunToScore, is_retrieval_only
from opengrade.scoring.coordinator import Coordinator
from opengrade.scoring.defaults import RECALL_AT_ALL, uncut_recall
from opengrade.scoring.notes import retrieval_notes
from opengrade.scoring.served import await_service
from opengrade.scoring.settling import Settling, saw_retrieval, were_prompts_seen

NEVER_RAN = "NotRun: the experiment finished without running this item"
_NOT_RESCORED = Score(None, ERROR, "Run again since this metric was added. Re-score it.")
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
        self.experiment, self._plan, self._runtime = experiment, plan, plan.runtime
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
        self.ids, self._doc_id = self._new_id_field(), options.doc_id
        self.writer = RunWriter(
            plan.runtime, experiment.id, lambda: self.ids.matching | {self.ids.name}
        )
        self.runs: dict[tuple[str, int], LiveRun] = {}
        self._lock, self._turn = self.scoring.lock, threading.Lock()
        self._settling = Settling(plan.corpus)
        self._replaced = False
        self._names_stored = 0
        self._run_note: str | None = None
        self._added_later: list[MetricSpec] = []
        self.judge_meter = JudgeMeter(plan.judge, experiment.judge_usage)
        if options.resume:
            self._restore()

    def accept(self, live: LiveRun, on_scored: Callable[[], None] | None = None) -> None:
        """Take in a finished run. Without `on_scored`, its slow scores wait until the end."""
        run, key = live.run, live.key
        live.item = as_asked(self.items[run.item_id], run.context)  # a worker sends back a copy
        with self._lock:
            if self.runs.pop(key, None) is not None:
                self._replaced = True
            self._settling.take_in(live.item, run)
            self._learn_from(run)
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
        stopped = self._plan.judge and self._plan.judge.stopped
        if not stopped or self._runtime.settings.capture_content:
            return
        if len(self.runs) < len(self.items) * self.experiment.repeats:
            raise OpengradeError(f"{stopped} {_STOPPED_WITH_JUDGE}")

    def _restore(self) -> None:
        """Take over the stored runs that succeeded. Any score that they lack is left pending.

        A run whose stored form can't give that score is left out, and so is made again.
        """
        has_content = self._runtime.settings.capture_content
        specs = self.experiment.metrics
        self.scoring.names.recall(specs)
        self._added_later = [spec for spec in specs if spec.name not in self.scoring.names.specs]
        for run in self._runtime.store.get_runs(self.experiment.id, stages=True):
            item = self.items[run.item_id]
            live = LiveRun(item, run, run.output, experiment_id=self.experiment.id)
            live.has_content, live.has_lost_output = has_content, run.is_converted
            live.pending_scorers = self.scoring.unscored(run)
            is_unsettled = bool(self.experiment.retrieval_seen) and run.documents is None
            can_be_scored = all(map(live.can_feed, live.pending_scorers))
            if run.error is None and can_be_scored and (has_content or not is_unsettled):
                self.runs[live.key] = live
                self._watch(run)
                self._settling.watch(run)
            run.stages = []
        self._settle_facts(self._was_retrieval_seen())

    def _was_retrieval_seen(self) -> bool | None:
        runs = [live.run for live in self.runs.values()]
        if any(map(saw_retrieval, runs)):
            return True
        return False if any(run.error is None for run in runs) else None

    def _forget_replaced_runs(self) -> None:
        """Choose the id field again, from only the latest run of each item and repeat."""
        self.writer.flush()
        self.ids = self._new_id_field()
        for run in self._runtime.store.get_runs(self.experiment.id, stages=True):
            self._watch(run)
        with self._lock:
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

    def complete(self) -> None:
        """Count the items that never ran as failures, and finish all scoring."""
        if self._replaced:
            self._forget_replaced_runs()
        ran = {item_id for item_id, _ in self.runs}
        for item_id in self.items.keys() - ran:
            run = Run(item_id, error=NEVER_RAN, ran=False)
            self.accept(LiveRun(self.items[item_id], run, experiment_id=self.experiment.id))
        self.settle()

    def settle(self, *, uncut: bool = False) -> None:
        """Finish scoring the runs so far. More may follow. `uncut` asks for `recall@all`."""
        self.scoring.background.drain()
        self._take_in_bound_traces()
        self._settle_documents()
        self._settle_contested_ids()
        self._add_uncut_recall(uncut)
        scored = self.scoring.finish(self.runs.values())
        specs = {spec.name: spec for spec in (*scored, *self._added_later)}
        self.experiment.metrics = list(specs.values())
        for live in self.runs.values() if self._added_later else ():
            if unscored := specs.keys() - live.run.scores.keys():
                self.scoring.add_scores(live, dict.fromkeys(unscored, _NOT_RESCORED))

    def _add_uncut_recall(self, is_asked_for: bool) -> None:
        """Score every run with `recall@all` too, where the default cutoff hid documents."""
        if RECALL_AT_ALL in self.scoring.names.specs:
            return
        had_it = any(spec.name == RECALL_AT_ALL for spec in self._added_later)
        # A sweep that stores no text could not add it to its earlier configurations.
        is_last_chance = self._plan.is_shared and not self._runtime.settings.capture_content
        runs, always = self.runs.values(), is_asked_for or had_it or is_last_chance
        if scorer := uncut_recall(self._plan.metrics, runs, always=always):
            self.scoring.add_scorer(scorer, runs)

    def _take_in_bound_traces(self) -> None:
        """Give runs the steps of the traces that were bound to them, and score those again."""
        store, id_ = self._runtime.store, self.experiment.id
        runs = [live.run for live in self.runs.values() if live.has_content]
        # Only a loop of the user's own is told the experiment's id, which a binding needs.
        lacks_documents = self.experiment.retrieval_seen is False and any(
            live.view is not None and gold_grades(live.item) for live in self.runs.values()
        )
        reads_documents = any(scorer.reads_documents for scorer in self.scoring.scorers)
        await_service(store, runs, needs_documents=reads_documents)
        if not await_bound_traces(store, id_, runs, lacks_documents=lacks_documents):
            return
        self.writer.flush()
        for run, final_step in read_bound_traces(store, id_, runs, self._doc_id):
            live = self.runs[run.item_id, run.repeat]
            with self._lock:
                live.run, live.final_step = run, final_step
                self._settling.take_in(live.item, run)
                self._learn_from(run)
                run.sightings = find_sightings(live.item, run.stages, final_step, self.ids)
                self.scoring.score_again(live, every_instant=True)
                self.writer.add(live)

    def _settle_documents(self) -> None:
        """Give each run the documents that the other runs show, and score it again."""
        if changed := {
            (r.item_id, r.repeat): r for r in self._settling.changes(self.runs.values())
        }:
            self.writer.flush()
            item_ids = list({item_id for item_id, _ in changed})
            for stored in self._runtime.store.get_runs(self.experiment.id, item_ids, stages=True):
                if settled := changed.get((stored.item_id, stored.repeat)):
                    self._replace_documents(settled, stored.stages)
        experiment, final = self.experiment, [live.run for live in self.runs.values()]
        experiment.prompts_seen = were_prompts_seen(final, is_retrieval_only(experiment))

    def _settle_contested_ids(self) -> None:
        """Score again the items whose gold names several of the sources that the runs showed."""
        before, contested = self.experiment.contested_ids, self.ids.contested
        if contested == before:
            return
        self.experiment.contested_ids = contested
        self.writer.update({"contested_ids": contested})
        changed = before.keys() | contested.keys()
        for live in self.runs.values():
            if not changed.isdisjoint(gold_grades(live.item)):
                self.scoring.score_again(live)

    def _replace_documents(self, settled: Run, stages: list[Stage]) -> None:
        live = self.runs[settled.item_id, settled.repeat]
        settled.stages = stages
        if live.run.documents_source == "last_list" and live.run.documents:
            last = Stage(live.final_step or "search", "CHAIN", live.run.documents)
            settled.stages = [*stages, last]
            settled.sightings = find_sightings(live.item, settled.stages, None, self.ids)
        with self._lock:
            live.run = settled
            self._learn_from(settled)
            self.scoring.score_again(live)
            self.writer.add(live)

    def facts(self) -> dict[str, Any]:
        """What scoring found out about the experiment as a whole, as changes to it."""
        experiment, judge = self.experiment, self._plan.judge
        corpus = self._plan.corpus.corpus if self._plan.corpus else None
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
            if not self._plan.is_shared:
                self._plan.close()

    def ordered(self) -> list[LiveRun]:
        """The runs so far, in dataset order."""
        keys = product(self.items, range(self.experiment.repeats))
        return [self.runs[key] for key in keys if key in self.runs]

    def _learn_from(self, run: Run) -> None:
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
        traces = self._runtime.store.get_traces([run.trace_id] if run.trace_id else [])
        return [span for trace in traces for span in trace.spans]

    def _store_scores(self, subject: RunToScore) -> None:
        """Have a run's new scores written, unless it was replaced or is not yet taken in."""
        run = subject.run
        if self.runs.get((run.item_id, run.repeat)) is subject:
            self.writer.rescore(run)
        if (names := self.scoring.names).has_grown and len(names.specs) > self._names_stored:
            # A resume must know which metric gave these results, or it would pay for them again.
            self._names_stored = len(names.specs)
            self.experiment.metrics = [*names.specs.values(), *self._added_later]
            self.writer.update(plain({"metrics": self.experiment.metrics}))
