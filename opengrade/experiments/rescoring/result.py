"""What `evaluate_experiment` returns, in Opik's shapes. It holds only that call's scores."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from opengrade.metrics.opik_style import ScoreResult
from opengrade.models.items import DatasetItemResponse


@dataclass
class TestCase:
    """One stored run as a metric was shown it: its ids, its outputs and its dataset row."""

    __test__: ClassVar[bool] = False  # pytest would try to collect it

    trace_id: str | None
    dataset_item_id: str
    task_output: dict[str, Any]
    dataset_item_content: dict[str, Any] = field(default_factory=dict)
    mapped_scoring_inputs: dict[str, Any] | None = None
    dataset_item: DatasetItemResponse | None = None


@dataclass
class TestResult:
    """One successful run. A metric that skipped it has no entry in `score_results`."""

    __test__: ClassVar[bool] = False

    test_case: TestCase
    score_results: list[ScoreResult]
    trial_id: int = 0
    """The run's repeat."""
    task_execution_time: float | None = None
    """In seconds, like `scoring_time`."""
    scoring_time: float | None = None


@dataclass
class ScoreStatistics:
    mean: float
    max: float
    min: float
    values: list[float] = field(repr=False)
    std: float | None = None
    """The sample deviation; None with under two values."""
    failed_count: int = 0


@dataclass
class DatasetItemResults:
    test_results: list[TestResult]
    scores: dict[str, ScoreStatistics]


@dataclass
class _OfExperiment:
    experiment_id: str
    dataset_id: str
    experiment_name: str
    experiment_url: str | None
    trial_count: int


@dataclass
class AggregatedScoresView(_OfExperiment):
    test_results: list[TestResult] = field(repr=False)
    aggregated_scores: dict[str, ScoreStatistics]


@dataclass
class DatasetItemsView(_OfExperiment):
    dataset_items: dict[str, DatasetItemResults] = field(repr=False)


@dataclass
class EvaluationResult:
    """The views cover the runs that succeeded. The experiment's own means count the others as 0."""

    experiment_id: str
    dataset_id: str
    experiment_name: str
    test_results: list[TestResult] = field(repr=False)
    experiment_url: str | None
    trial_count: int
    """The experiment's repeats."""
    experiment_scores: list[ScoreResult] = field(default_factory=list)

    def aggregate_evaluation_scores(self) -> AggregatedScoresView:
        """Statistics by score name. Failed scores are left out, and so is a name with no other."""
        return AggregatedScoresView(
            *self._heading(), self.test_results, _statistics(self.test_results)
        )

    def group_by_dataset_item_view(self) -> DatasetItemsView:
        """Each item's repeats, with statistics over them."""
        by_item = defaultdict(list)
        for result in self.test_results:
            by_item[result.test_case.dataset_item_id].append(result)
        items = {id_: DatasetItemResults(runs, _statistics(runs)) for id_, runs in by_item.items()}
        return DatasetItemsView(*self._heading(), items)

    def _heading(self) -> tuple[str, str, str, str | None, int]:
        return (
            self.experiment_id,
            self.dataset_id,
            self.experiment_name,
            self.experiment_url,
            self.trial_count,
        )


def _statistics(results: Iterable[TestResult]) -> dict[str, ScoreStatistics]:
    values: dict[str, list[float]] = defaultdict(list)
    failures: Counter[str] = Counter()
    for result in results:
        for score in result.score_results:
            if score.scoring_failed or not math.isfinite(score.value):
                failures[score.name] += 1
            else:
                values[score.name].append(score.value)
    return {
        name: ScoreStatistics(
            statistics.fmean(numbers),
            max(numbers),
            min(numbers),
            numbers,
            statistics.stdev(numbers) if len(numbers) > 1 else None,
            failures[name],
        )
        for name, numbers in values.items()
    }
