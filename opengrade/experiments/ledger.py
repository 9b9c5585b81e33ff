"""The runs of a live experiment: each is scored, diagnosed and stored as it comes in.

Two facts belong to the whole experiment and may change with any run: which field is the
documents' id, and whether retrieval was seen at all. Earlier runs are then scored again. What other
runs say of a run's documents is settled once, at the end.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opengrade.analysis.diagnosis import diagnose, find_sightings
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions
from opengrade.experiments.planning import ExperimentPlan
from opengrade.experiments.writer import RunWriter
from opengrade.metrics.ids import IdField
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.documents import Stage
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.runs import ItemRun, Run
from opengrade.models.scores import ERROR, MetricSpec, Score
from opengrade.models.traces import Span
from opengrade.results.links import Links
from opengrade.results.views import DOC_ID_ERROR, case_of, fill_view, is_retrieval_only
from opengrade.scoring.bound import await_bound_traces, read_bound_traces
from opengrade.scoring.coordinator import Scores, Scoring
from opengrade.scoring.notes import retrieval_notes
from opengrade.scoring.settling import Settling, saw_retrieval, were_prompts_seen

NEVER_RAN = "NotRun: the experiment finished without running this item"
_NOT_RESCORED = Score(None, ERROR, "Run again since this metric was added. Re-score it.")
_OUTDATED = Score(None, ERROR, "Not yet scored with the settled documents. Resume the experiment.")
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
        self.scoring = Scoring(plan.metrics.scorers, judge=plan.judge, timeout=options.timeout)
        self.items = {item.id: item for item in items}
        gold = {id_ for item in items for id_ in gold_grades(item)}
        self._new_id_field = partial(IdField, gold, options.id_field)
        self.ids = self._new_id_field()
        self.writer = RunWriter(
            plan.runtime, experiment.id, lambda: self.ids.matching | {self.ids.name}
        )
        self.runs: dict[tuple[str, int], LiveRun] = {}
        self._lock, self._turn = threading.RLock(), threading.Lock()
        self._settling = Settling()
        self._replaced = False
        self._run_note: str | None = None
        self._added_later: list[MetricSpec] = []
        self._earlier_usage = experiment.judge_usage
        self._usage_at_start = plan.judge.usage() if plan.judge else None
        if options.resume:
            self._restore()

    def accept(self, live: LiveRun, on_scored: Callable[[], None] | None = None) -> None:
        """Take in a finished run. Without `on_scored`, its slow scores wait until the end."""
        run, key = live.run, live.key
        live.item = self.items[run.item_id]  # a worker process sends back a copy
        with self._lock:
            if self.runs.pop(key, None) is not None:
                self._replaced = True
            self._learn_from(run)
            self._settling.watch(run)
            self._run_note = self._run_note or live.note
            if run.stages:
                run.sightings = find_sightings(live.item, run.stages, live.final_step, self.ids)
            case = self._score_now(live, self.scoring.instant)
            self.runs[key] = live
            self.writer.add(live)
        if on_scored is None:
            live.pending_scorers = self.scoring.slow if case else ()
        elif case and self.scoring.slow:
            self.scoring.submit(case, self.scoring.slow, partial(self._deliver, live, on_scored))
        else:
            on_scored()

    def score_locally(self, live: LiveRun) -> None:
        """Score a run with the user's own metrics now, while its output is unchanged."""
        if local := [scorer for scorer in live.pending_scorers if scorer.pace != "remote"]:
            live.pending_scorers = [
                scorer for scorer in live.pending_scorers if scorer.pace == "remote"
            ]
            with self._turn:
                self.scoring.submit(self._case(live), local, partial(self._deliver, live, None))
                self.scoring.take_turn()

    def keep_up(self) -> None:
        if self.writer.is_behind():
            with self._turn:  # first, so that most runs are written once, with their scores
                self.scoring.take_turn()
            self.writer.flush()

    def _restore(self) -> None:
        """Take over the stored runs that succeeded. Any score that they lack is left pending."""
        has_content = self._runtime.settings.capture_content
        specs = self.experiment.metrics
        self._added_later = [spec for spec in specs if spec.name not in self.scoring.specs]
        for run in self._runtime.store.get_runs(self.experiment.id, stages=True):
            pending = [scorer for scorer in self.scoring.slow if self._is_unscored(run, scorer)]
            is_unsettled = bool(self.experiment.retrieval_seen) and run.documents is None
            if run.error is None and (has_content or not (pending or is_unsettled)):
                live = LiveRun(self.experiment.id, self.items[run.item_id], run, run.output)
                live.pending_scorers, live.has_content = pending, has_content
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

    def planned_runs(self, repeats: int, *, missing_only: bool) -> list[LiveRun]:
        """The runs to make, in dataset order."""
        return [
            LiveRun(self.experiment.id, item, Run(item.id, repeat))
            for item in self.items.values()
            for repeat in range(repeats)
            if not missing_only or (item.id, repeat) not in self.runs
        ]

    def complete(self) -> None:
        """Finish all scoring."""
        if self._replaced:
            self._forget_replaced_runs()
        ran = {item_id for item_id, _ in self.runs}
        for item_id in self.items.keys() - ran:
            run = Run(item_id, error=NEVER_RAN, ran=False)
            self.accept(LiveRun(self.experiment.id, self.items[item_id], run))
        self.scoring.drain()
        self._take_in_bound_traces()
        self._settle_documents()
        for live in self.runs.values():
            if live.pending_scorers:
                deliver = partial(self._deliver, live, None)
                self.scoring.submit(self._case(live), live.pending_scorers, deliver)
                live.pending_scorers = ()
        self.scoring.drain()
        if len(self.scoring.specs) > len(self.scoring.scorers):
            for live in self.runs.values():
                self._deliver(live, None, self.scoring.spread(live.run.scores))
        specs = {spec.name: spec for spec in (*self.scoring.final_specs(), *self._added_later)}
        self.experiment.metrics = list(specs.values())
        for live in self.runs.values() if self._added_later else ():
            if unscored := specs.keys() - live.run.scores.keys():
                self._deliver(live, None, dict.fromkeys(unscored, _NOT_RESCORED))

    def _take_in_bound_traces(self) -> None:
        """Give runs the steps of the traces that were bound to them, and score those again."""
        store, id_ = self._runtime.store, self.experiment.id
        runs = [live.run for live in self.runs.values() if live.has_content]
        lacks_documents = self.experiment.retrieval_seen is False and any(
            map(gold_grades, self.items.values())
        )
        if not await_bound_traces(store, id_, runs, lacks_documents=lacks_documents):
            return
        self.writer.flush()
        for run, final_step in read_bound_traces(store, id_, runs):
            live = self.runs[run.item_id, run.repeat]
            with self._lock:
                live.run, live.final_step = run, final_step
                self._learn_from(run)
                self._settling.watch(run)
                run.sightings = find_sightings(live.item, run.stages, final_step, self.ids)
                self._score_now(live, self.scoring.instant)
                self._score_again(live)
                self.writer.add(live)

    def _settle_documents(self) -> None:
        """Give each run the documents that the other runs show, and score it again."""
        runs = [(live.item, live.run, live.has_content) for live in self.runs.values()]
        if changed := {(run.item_id, run.repeat): run for run in self._settling.changes(runs)}:
            self.writer.flush()
            item_ids = list({item_id for item_id, _ in changed})
            for stored in self._runtime.store.get_runs(self.experiment.id, item_ids, stages=True):
                if settled := changed.get((stored.item_id, stored.repeat)):
                    self._replace_documents(settled, stored.stages)
        experiment, final = self.experiment, [live.run for live in self.runs.values()]
        experiment.prompts_seen = were_prompts_seen(final, is_retrieval_only(experiment))

    def _replace_documents(self, settled: Run, stages: list[Stage]) -> None:
        live = self.runs[settled.item_id, settled.repeat]
        settled.stages = stages
        if live.run.documents_source == "last_list" and live.run.documents:
            last = Stage(live.final_step or "search", "CHAIN", live.run.documents)
            settled.stages = [*stages, last]
            settled.sightings = find_sightings(live.item, settled.stages, None, self.ids)
        with self._lock:
            live.run = settled
            self._score_again(live)
            self.writer.add(live)

    def facts(self) -> dict[str, Any]:
        """What scoring found out about the experiment as a whole, as changes to it."""
        experiment, judge = self.experiment, self._plan.judge
        runs = ((live.item, live.run) for live in self.runs.values())
        notes = retrieval_notes(experiment, self.items.values(), runs, self.ids)
        notes["judge stopped"] = judge.stopped if judge else None
        if self._run_note:
            notes["target"] = self._run_note
        usage = judge.usage() - self._usage_at_start if judge else None
        if self._earlier_usage is not None:
            usage = self._earlier_usage + usage
        facts = {"notes": notes, "metrics": experiment.metrics, "judge_usage": usage}
        return facts | {"prompts_seen": experiment.prompts_seen}

    def close(self) -> None:
        if not self.scoring.closed:
            self.scoring.close()
            if not self._plan.is_shared:
                self._plan.close()

    def views(self, links: Links) -> list[ItemRun]:
        experiment = self.experiment
        return [
            fill_view(e.view or ItemRun(e.item, e.run.repeat), e.run, e.output, experiment, links)
            for e in self.ordered()
            if e.run.ran
        ]

    def ordered(self) -> list[LiveRun]:
        position = {item_id: index for index, item_id in enumerate(self.items)}
        return sorted(self.runs.values(), key=lambda e: (position[e.run.item_id], e.run.repeat))

    def _is_unscored(self, run: Run, scorer: Scorer) -> bool:
        score = run.scores.get(scorer.spec.name)
        return score is None or score.label == ERROR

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
                self._score_again(live)

    def _score_again(self, live: LiveRun) -> None:
        scorers = [scorer for scorer in self.scoring.scorers if scorer.reads_documents]
        if not live.has_content:
            by_id = bool(gold_grades(live.item))
            scorers = [s for s in scorers if by_id and s.spec.aspect == "retrieval"]
            scorers = [s for s in scorers if s.pace == "instant"]
        if self._score_now(live, [scorer for scorer in scorers if scorer.pace == "instant"]):
            due = {scorer.spec.name for scorer in (*scorers, *live.pending_scorers)}
            live.pending_scorers = [
                scorer for scorer in self.scoring.slow if scorer.spec.name in due
            ]
            # Should the process stop first, these must not pass for scores.
            self._merge(live, dict.fromkeys((s.spec.name for s in live.pending_scorers), _OUTDATED))
        self.writer.rescore(live.run)

    def _score_now(self, live: LiveRun, scorers: Sequence[Scorer]) -> Case | None:
        """Score a run at once, and return it as scorers see it, unless it failed."""
        if live.run.error is not None:
            self._merge(live, self.scoring.of_failure(live.item, self.experiment))
            return None
        case = self._case(live)
        self._merge(live, self.scoring.now(case, scorers))
        return case

    def _case(self, live: LiveRun) -> Case:
        spans = partial(self._spans, live.run)
        return case_of(live.item, live.run, live.output, self.experiment, spans)

    def _spans(self, run: Run) -> list[Span]:
        self.writer.flush()
        traces = self._runtime.store.get_traces([run.trace_id] if run.trace_id else [])
        return [span for trace in traces for span in trace.spans]

    def _deliver(self, live: LiveRun, on_scored: Callable[[], None] | None, scores: Scores) -> None:
        with self._lock:
            if self.runs.get(live.key) is live:
                self._merge(live, scores)
                self.writer.rescore(live.run)
        if on_scored is not None:
            on_scored()

    def _merge(self, live: LiveRun, scores: Scores) -> None:
        run = live.run
        run.scores = run.scores | scores  # a new dict: the writer may be reading the old one
        if run.error is None and len(run.scores) < len(self.scoring.scorers):
            return  # no diagnosis until every score is in
        if live.has_content or gold_grades(live.item):
            id_field = matchable_field(self.experiment, run)
            run.diagnosis, run.dropped_by = diagnose(live.item, run, self.scoring.specs, id_field)


def matchable_field(experiment: ExperimentResponse, run: Run) -> str | None:
    """The id field for diagnosis; None where the run's documents can't be set against the gold."""
    usable = experiment.retrieval_seen and not experiment.id_conflict
    return experiment.id_field if usable and DOC_ID_ERROR not in run.context else None
