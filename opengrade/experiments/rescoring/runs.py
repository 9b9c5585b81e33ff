"""Scoring the stored runs of an experiment, and replacing their scores in one write."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from opengrade.analysis.diagnosis import diagnose
from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.concurrency.loops import resolved
from opengrade.experiments.ledger import matchable_field
from opengrade.experiments.rescoring.result import TestCase, TestResult
from opengrade.metrics.foreign.arguments import task_outputs
from opengrade.metrics.foreign.opik import to_result
from opengrade.metrics.plan import MetricPlan
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.privacy import CONTENT_NOTE, hide_scores
from opengrade.models.runs import Run, RunScores
from opengrade.models.scores import ERROR, SKIPPED, MetricSpec, Score
from opengrade.models.traces import Span
from opengrade.results.stored import Records, load_records
from opengrade.results.views import case_of
from opengrade.runtime.instance import Runtime
from opengrade.scoring.coordinator import Scores, Scoring

_NO_SUCH_RESULT = Score(None, SKIPPED, "The metric gave no result of this name.")


@dataclass(slots=True)
class Rescored:
    item: DatasetItemResponse
    run: Run
    case: Case | None = None
    """None for a run that failed."""
    scores: Scores = field(default_factory=dict)
    """This call's scores, whether or not they come to replace the stored ones."""
    seconds: float = 0.0


class Rescoring:
    def __init__(self, runtime: Runtime, records: Records, plan: MetricPlan) -> None:
        """Raises if a metric names an argument that some run lacks."""
        self._runtime, self._records, self._experiment = runtime, records, records.experiment
        self.items, self._binding = records.items, plan.binding
        items = {item.id: item for item in records.items}
        self.rows = [Rescored(items[run.item_id], run) for run in records.runs]
        self.successes = [row for row in self.rows if row.run.error is None]
        for row in self.successes:
            spans = partial(self._spans, row.run)
            row.case = case_of(row.item, row.run, row.run.output, self._experiment, spans)
        self._by_case = {id(row.case): row for row in self.successes}
        self.specs: list[MetricSpec] = []
        self.redefined: list[str] = []
        """The names whose earlier scores were made with other settings or other code."""
        self.kept = 0
        """How many stored scores stayed because their metric failed this time."""
        self.unmapped: list[str] = []
        """The names in the key mapping whose source no run has."""
        self._check(plan.scorers)
        self.scorers = [s if s.pace == "instant" else self._timed(s) for s in plan.scorers]

    def test_results(self) -> list[TestResult]:
        return [self._test_result(row, row.case) for row in self.successes if row.case]

    def _test_result(self, row: Rescored, case: Case) -> TestResult:
        run, binding = row.run, self._binding
        test_case = TestCase(
            run.trace_id,
            run.item_id,
            task_outputs(case),
            binding.row(row.item),
            binding.values(case),
            row.item,
        )
        scores = [
            to_result(name, score) for name, score in row.scores.items() if score.label != SKIPPED
        ]
        seconds = None if run.latency_ms is None else run.latency_ms / 1000
        return TestResult(test_case, scores, run.repeat, seconds, row.seconds)

    def _check(self, scorers: Sequence[Scorer]) -> None:
        cases = [row.case for row in self.successes if row.case]
        cases = [case for case in cases if not case.unknown_documents] or cases
        if self._binding.key_mapping:
            # A mapping function that raises does so now, and not after the scoring was paid for.
            seen = set[str]().union(*map(self._binding.values, cases))
            self.unmapped = [name for name in self._binding.key_mapping if name not in seen]
        for scorer in scorers:
            if scorer.check is not None:
                # An item with no reference is skipped, unless none has one.
                for case in [case for case in cases if not scorer.lacks(case.item)] or cases:
                    scorer.check(case)

    def _timed(self, scorer: Scorer) -> Scorer:
        def score(case: Case) -> Any:
            start = time.perf_counter()
            try:
                return resolved(scorer.score(case))
            finally:
                self._by_case[id(case)].seconds += time.perf_counter() - start

        return replace(scorer, score=score)

    def score(self, scoring: Scoring, advance: Callable[[], None]) -> None:
        def deliver(row: Rescored, scores: Scores) -> None:
            row.scores |= scores
            advance()

        for row in self.rows:
            if row.case is None:
                row.scores = scoring.of_failure(row.item, self._experiment)
                continue
            row.scores = scoring.now(row.case, scoring.instant)
            if scoring.slow:
                scoring.submit(row.case, scoring.slow, partial(deliver, row))
            else:
                advance()
        scoring.drain()
        self.specs = scoring.final_specs()
        for row in self.rows:
            scores = scoring.spread(row.scores)
            # Every name gets an entry, so that no score of older settings is left among the new.
            row.scores = {spec.name: scores.get(spec.name, _NO_SUCH_RESULT) for spec in self.specs}

    def write(self) -> ScoreSheet:
        """Store the scores, and return the experiment's sheet as it now is."""
        store, before = self._runtime.store, self._experiment
        old = {spec.name: spec for spec in before.metrics}
        same = {s.name for s in self.specs if s.name in old and s.same_settings(old[s.name])}
        self.redefined = [s.name for s in self.specs if s.name in old.keys() - same]
        specs = old | {spec.name: spec for spec in self.specs}
        stand_ins = self._stand_ins(old)
        specs = {name: spec for name, spec in specs.items() if name not in stand_ins}
        updates = [self._update(row, same, specs) for row in self.rows]
        alone = store.get_experiment(before.id).revision == before.revision
        store.write_scores(before.id, updates, self.specs)
        after = store.get_experiment(before.id)
        if stand_ins:
            kept = [spec for spec in after.metrics if spec.name not in stand_ins]
            after = store.update_experiment(before.id, {"metrics": kept})
        records = self._records if alone else load_records(store, after)
        return build_sheet(after, records.items, records.runs)

    def _stand_ins(self, old: dict[str, MetricSpec]) -> set[str]:
        """Scorers that once failed on every run, and so were stored under their own name.

        Now that they have named their results, those errors go.
        """
        names = {scorer.spec.name for scorer in self.scorers} - {spec.name for spec in self.specs}
        return {
            name
            for name in names & old.keys()
            if all(
                row.run.scores.get(name, _NO_SUCH_RESULT).value is None for row in self.successes
            )
        }

    def _update(self, row: Rescored, same: set[str], specs: dict[str, MetricSpec]) -> RunScores:
        run, scores = row.run, row.scores
        for name in same:
            old = run.scores.get(name)
            if scores[name].label == ERROR and old is not None and old.value is not None:
                scores = {other: score for other, score in scores.items() if other != name}
                self.kept += 1
        run.scores |= scores
        has_content = CONTENT_NOTE not in self._experiment.notes
        if has_content or gold_grades(row.item):
            id_field = matchable_field(self._experiment, run)
            run.diagnosis, run.dropped_by = diagnose(row.item, run, specs, id_field)
        if not (has_content and self._runtime.settings.capture_content):
            scores = hide_scores(scores)
        return RunScores(run.item_id, run.repeat, scores, run.diagnosis, run.dropped_by)

    def _spans(self, run: Run) -> list[Span]:
        bound = self._bound_traces.get((run.item_id, run.repeat), [])
        ids = [id_ for id_ in dict.fromkeys([run.trace_id, *bound]) if id_]
        return [span for trace in self._runtime.store.get_traces(ids) for span in trace.spans]

    @cached_property
    def _bound_traces(self) -> dict[tuple[str, int], list[str]]:
        traces: dict[tuple[str, int], list[str]] = {}
        for item_id, repeat, trace_id in self._runtime.store.list_bindings(self._experiment.id):
            traces.setdefault((item_id, repeat), []).append(trace_id)
        return traces
