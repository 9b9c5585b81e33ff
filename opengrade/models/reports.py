"""What analysis says of one experiment, and of two side by side."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from opengrade.models.base import Response
from opengrade.models.experiments import ExperimentResponse

RunStatus = Literal["ERROR", "SKIPPED", "FAILED", "PASSED"]
Measure = Literal["mean_score", "pass_rate"]
Verdict = Literal[
    "config_mismatch", "unavailable", "insufficient_n", "unchanged", "improved", "regression"
]


class EvaluationResultResponse(Response):
    """One metric on one item. With repeats it is their mean, and `metadata["repeats"]` has each."""

    id: str
    run_id: str
    dataset_item_id: str
    score: float | None = None
    label: str | None = None
    explanation: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    duration_ms: float | None = None


class EvaluationRunResponse(Response):
    """One metric on every item. Its name is `metadata["evaluator_name"]`."""

    id: str
    experiment_id: str
    evaluator_id: str
    status: RunStatus
    started_at: datetime | None = None
    finished_at: datetime | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    results: list[EvaluationResultResponse] = Field(default_factory=list)


class EvaluateResponse(Response):
    experiment: ExperimentResponse
    runs: list[EvaluationRunResponse] = Field(default_factory=list)


class ErrorCause(Response):
    """Runs that failed in one way, and the first of them."""

    message: str
    count: int
    item_id: str
    varies: bool = False
    """Whether the others' messages differ from this one in their particulars."""


class EvaluatorSummary(Response):
    """One metric's mean. The counts are of items, however often each was repeated."""

    evaluator_id: str
    evaluator_name: str
    run_id: str
    status: RunStatus
    n_items: int
    n_scored: int
    n_error: int
    n_skipped: int
    mean_score: float | None
    pass_rate: float | None
    ci_low: float | None = None
    ci_high: float | None = None
    n_lacking: int = 0
    """Of `n_skipped`, those that the dataset gave nothing to score against."""
    n_missing: int = 0
    """Items that were not run or not scored yet."""
    n_flaky: int = 0
    lower_is_better: bool = False
    errors: list[ErrorCause] = Field(default_factory=list)


class GroupSummary(Response):
    value: str
    n_items: int
    evaluators: list[EvaluatorSummary]


class ExperimentSummaryResponse(Response):
    experiment_id: str
    experiment_metrics: dict[str, float] = Field(default_factory=dict)
    evaluators: list[EvaluatorSummary] = Field(default_factory=list)
    n_items: int = 0
    n_missing: int = 0
    """Items with no run yet."""
    n_task_errors: int = 0
    """Items with a run that raised, timed out or was never made."""
    errors: list[ErrorCause] = Field(default_factory=list)
    diagnosis: dict[str, int] = Field(default_factory=dict)
    dropped_by: dict[str, int] = Field(default_factory=dict)
    group_by: str | None = None
    groups: list[GroupSummary] = Field(default_factory=list)
    n_conversations: int | None = None
    """Where items are turns. Each conversation counts once in a mean or an interval."""
    turns: list[GroupSummary] = Field(default_factory=list)
    """The means by turn number."""


class MetricComparison(Response):
    """`candidate`, `baseline` and `delta` rest on the paired items only, if there are any."""

    evaluator_id: str
    evaluator_name: str
    metric: Measure
    candidate: float | None
    baseline: float | None
    status: Verdict
    delta: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    n_paired: int = 0
    unit: str = "item"
    """What this row's counts are of: `item`, or `conversation` where items are turns."""
    n_items_paired: int = 0
    min_detectable_delta: float | None = None
    items_needed: int | None = None
    """With no clear change: about how many items would show a true change of `delta`."""
    n_worse: int = 0
    n_better: int = 0
    lower_is_better: bool = False
    is_quality: bool = True
    """False for a metric of what a run uses, and for one that only informs."""
    reason: str | None = None
    """Why there is no verdict."""


class ExperimentMetricComparison(Response):
    key: str
    candidate: float | None
    baseline: float | None
    delta: float | None


class GroupComparison(Response):
    """Its p-values and intervals are corrected for the number of groups."""

    value: str
    n_items: int
    metrics: list[MetricComparison]


class Difference(Response):
    """A param, or a fact about the code, on which two experiments differ."""

    key: str
    baseline: Any
    candidate: Any


class ItemChange(Response):
    item_id: str
    scores: dict[str, tuple[float, float]]
    """The baseline's score and the candidate's, for each metric that moved."""
    diagnosis: str | None = None
    dropped_by: str | None = None
    baseline_diagnosis: str | None = None


class ExperimentCompareResponse(Response):
    """`delta` is always candidate minus baseline; `status` takes the direction into account."""

    experiment_id: str
    baseline_experiment_id: str
    metrics: list[MetricComparison] = Field(default_factory=list)
    regressions: list[MetricComparison] = Field(default_factory=list)
    improved: list[MetricComparison] = Field(default_factory=list)
    unchanged: list[MetricComparison] = Field(default_factory=list)
    config_mismatches: list[MetricComparison] = Field(default_factory=list)
    insufficient_n: list[MetricComparison] = Field(default_factory=list)
    experiment_metrics: list[ExperimentMetricComparison] = Field(default_factory=list)
    n_paired: int = 0
    n_only_candidate: int = 0
    n_only_baseline: int = 0
    n_gold_changed: int = 0
    worse_ids: list[str] = Field(default_factory=list)
    """Every item that got worse, worst first."""
    better_ids: list[str] = Field(default_factory=list)
    worse: list[ItemChange] = Field(default_factory=list)
    """The first hundred of `worse_ids`, with their scores."""
    better: list[ItemChange] = Field(default_factory=list)
    params: list[Difference] = Field(default_factory=list)
    code: list[Difference] = Field(default_factory=list)
    """Those of `version`, `commit`, `branch` and `dirty` that differ."""
    group_by: str | None = None
    groups: list[GroupComparison] = Field(default_factory=list)
    family: int = 1
    """The number of comparisons that the tests are corrected for, as in a sweep."""
