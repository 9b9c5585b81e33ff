"""Scoring the stored runs of an experiment with more metrics."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from opengrade.analysis.sheet import ScoreSheet
from opengrade.experiments.rescoring.result import TestCase, TestResult
from opengrade.experiments.rescoring.writer import ScoreWriter
from opengrade.metrics.foreign.arguments import task_outputs
from opengrade.metrics.foreign.opik import to_result
from opengrade.metrics.plan import MetricPlan
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.plain import plain
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.models.runs import Run
from opengrade.models.scores import SKIPPED, MetricSpec, Score
from opengrade.models.traces import Span
from opengrade.results.stored import Records
from opengrade.runtime.instance import Runtime
from opengrade.scoring.cases import RunToScore
from opengrade.scoring.coordinator import Coordinator

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession

_NO_SUCH_RESULT = Score(None, SKIPPED, "The metric gave no result of this name.")


class Rescoring:
    """One call of `evaluate_experiment`: the stored runs go to the coordinator, then the store."""

    def __init__(
        self, runtime: Runtime, records: Records, plan: MetricPlan, judge: "JudgeSession | None"
    ) -> None:
        """Raises if a metric names an argument that some run lacks."""
        self._runtime, self._experiment, self._binding = runtime, records.experiment, plan.binding
        self.items = records.items
        self._judge = judge if any(scorer.pace == "remote" for scorer in plan.scorers) else None
        self._recorded_usage = judge.usage() if judge else None
        self.writer = ScoreWriter(runtime, records)
        self._coordinator = Coordinator(
            records.experiment, plan.scorers, load_spans=self._load_spans, judge=judge
        )
        self.runs = _unscored_copies(records)
        """Copies of the stored runs, which hold only this call's scores."""
        self.successes = [subject for subject in self.runs if subject.run.error is None]
        self._mapped_cases: dict[RunToScore, Case] = {}
        """With a key mapping, each run's case, so that its functions are called once a run."""
        self.specs: list[MetricSpec] = []
        self.unmapped: list[str] = []
        """The names in the key mapping whose source no run has."""
        self._check(plan.scorers)

    def score(self, threads: int, advance: Callable[[], None], *, resume: bool) -> ScoreSheet:
        """Score every run, storing as it goes. Returns the experiment's sheet as it then is."""
        coordinator = self._coordinator
        # Failures go first, so that no partly stored mean leaves out their zeros.
        in_order = sorted(self.runs, key=lambda subject: subject.run.error is None)
        if resume:
            self._take_up_earlier_scores()
        else:
            self.writer.mark_old_scores(scorer.spec for scorer in coordinator.slow)
        try:
            coordinator.score_all(in_order, self._save, threads=threads, on_done=advance)
            self.specs = coordinator.finish(self.runs)
        finally:
            coordinator.background.close()
        self._record_usage()
        names = [spec.name for spec in self.specs]
        for subject in self.runs:
            # Every name gets an entry, so that no score of older settings is left among the new.
            scores = subject.run.scores
            subject.run.scores = {name: scores.get(name, _NO_SUCH_RESULT) for name in names}
        unused = {scorer.spec.name for scorer in coordinator.scorers}.difference(names)
        new = ((subject, subject.run.scores) for subject in self.runs)
        return self.writer.write_all(new, self.specs, unused)

    def test_results(self) -> list[TestResult]:
        """Return this call's scores of the runs that succeeded, in Opik's shape."""
        return list(map(self._test_result, self.successes))

    def _save(self, changed: list[RunToScore]) -> None:
        """Store the scores so far of each slow metric that has given one. The others are free."""
        names = self._coordinator.names
        if specs := names.claimed_specs():
            runs = changed if self.writer.has_begun(specs) else self.runs
            self.writer.write_part(((one, names.spread(one.run.scores)) for one in runs), specs)
        self._record_usage()

    def _take_up_earlier_scores(self) -> None:
        names, specs = self._coordinator.names, [s.spec for s in self._coordinator.slow]
        names.recall(self._experiment.metrics)
        reached = self.writer.reached_scores(specs)
        for subject in self.successes:
            run = subject.run
            for spec in specs:
                if scores := names.recall_scores(spec, reached[run.item_id, run.repeat]):
                    run.scores |= scores
                    subject.already_scored = (*subject.already_scored, spec.name)

    def _record_usage(self) -> None:
        """Add what the judge has used since the last time to the experiment's total."""
        if self._judge is None:
            return
        store, id_, usage = self._runtime.store, self._experiment.id, self._judge.usage()
        added, earlier = usage - self._recorded_usage, store.get_experiment(id_).judge_usage
        total = added if earlier is None else earlier + added
        self.writer.update_experiment(plain({"judge_usage": total}))
        self._recorded_usage = usage

    def _test_result(self, subject: RunToScore) -> TestResult:
        run, binding = subject.run, self._binding
        case = self._mapped_cases.get(subject) or self._coordinator.case_of(subject)
        test_case = TestCase(
            run.trace_id,
            run.item_id,
            task_outputs(case),
            binding.row(subject.item),
            binding.values(case),
            subject.item,
        )
        scores = [
            to_result(name, score) for name, score in run.scores.items() if score.label != SKIPPED
        ]
        seconds = None if run.latency_ms is None else run.latency_ms / 1000
        return TestResult(test_case, scores, run.repeat, seconds, subject.scoring_seconds)

    def _check(self, scorers: Sequence[Scorer]) -> None:
        """Find out now, and not after the scoring was paid for, whether a run lacks an argument."""
        mapping = self._binding.key_mapping
        if not mapping and all(scorer.check is None for scorer in scorers):
            return
        cases = {subject: self._coordinator.case_of(subject) for subject in self.successes}
        for subject, case in cases.items():
            subject.case = case
        known = [case for case in cases.values() if not case.unknown_documents] or cases.values()
        if mapping:
            self._mapped_cases = cases
            seen = set[str]().union(*map(self._binding.values, known))
            self.unmapped = [name for name in mapping if name not in seen]
        for scorer in scorers:
            if scorer.check is not None:
                # An item with no reference is skipped, unless none has one.
                for case in [case for case in known if not scorer.lacks(case.item)] or known:
                    scorer.check(case)

    def _load_spans(self, run: Run) -> list[Span]:
        bound = self._bound_traces.get((run.item_id, run.repeat), [])
        ids = [id_ for id_ in dict.fromkeys([run.trace_id, *bound]) if id_]
        return [span for trace in self._runtime.store.get_traces(ids) for span in trace.spans]

    @cached_property
    def _bound_traces(self) -> dict[tuple[str, int], list[str]]:
        traces: dict[tuple[str, int], list[str]] = {}
        for item_id, repeat, trace_id in self._runtime.store.list_bindings(self._experiment.id):
            traces.setdefault((item_id, repeat), []).append(trace_id)
        return traces


def _unscored_copies(records: Records) -> list[RunToScore]:
    items = {item.id: item for item in records.items}
    has_content = CONTENT_NOTE not in records.experiment.notes
    return [
        RunToScore(items[run.item_id], replace(run, scores={}), run.output, has_content=has_content)
        for run in records.runs
    ]
