"""Stored spans and traces. Attributes follow OpenInference; ids are lower-case hex."""

from dataclasses import dataclass, field
from typing import Any

from opengrade.models.scores import FAIL, name_prefers_lower

RUN_SPAN_PREFIX = "opengrade.eval "
"""How the name of the root span of an experiment's run begins."""
FEEDBACK = "user_feedback"
"""The name of the score that holds a thumb up (1) or down (0)."""


@dataclass(slots=True)
class Span:
    """One timed piece of work in a trace. Times are nanoseconds since 1970."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


@dataclass(slots=True)
class TraceScore:
    """A score or a piece of feedback on a trace. One is kept for each name and user."""

    trace_id: str
    name: str
    value: float | None
    """None where a metric was skipped or failed, as `label` then says."""
    label: str | None = None
    explanation: str | None = None
    user_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    metric: str | None = None
    """The identity of the metric that gave the score. None for one that the app logged."""

    @property
    def failed(self) -> bool:
        """Whether it is labelled `FAIL`, or is an unlabelled 0 where higher is better."""
        if self.label is not None:
            return self.label == FAIL
        return self.value == 0 and not name_prefers_lower(self.name)


@dataclass(slots=True)
class Trace:
    """The spans of one trace, earliest first."""

    id: str
    spans: list[Span]
    scores: list[TraceScore] = field(default_factory=list)


@dataclass(slots=True)
class TraceSummary:
    """One line of a list of traces. A store keeps the first 200 characters of its texts."""

    id: str
    name: str
    """Of the outermost span, like `experiment_id`."""
    start_ns: int
    end_ns: int
    question: str | None = None
    answer: str | None = None
    error: str | None = None
    experiment_id: str | None = None
    user_id: str | None = None
    session_id: str | None = None
    tokens: int | None = None
    """None unless every model call reported its own, like `cost_usd`."""
    cost_usd: float | None = None
    scores: list[TraceScore] = field(default_factory=list)
    """Feedback too."""
    arrival: int = 0
    """Rises with each trace that gets spans, and never repeats. Late spans give it a new one."""
    arrived_ns: int = 0
    """When its last span was stored, by the store's clock."""

    @property
    def latency_ms(self) -> float:
        """From the start of the first span to the end of the last."""
        return (self.end_ns - self.start_ns) / 1e6


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceFilter:
    """Which traces are wanted. One must meet every condition that is not None."""

    live: bool | None = None
    """True for the app's own traces, False for those of experiments."""
    since_ns: int | None = None
    """It began at this time or later."""
    until_ns: int | None = None
    """It began before this time."""
    user_id: str | None = None
    """Any of its spans names this user."""
    session_id: str | None = None
    run_id: str | None = None
    """Any of its spans has this id of a framework's, in hex."""
    failed: str | None = None
    """It has a score of this name that `TraceScore.failed`."""
    has_error: bool | None = None
    search: str | None = None
    """Its id, or a part of its question, answer, name or error, in any case and Unicode form."""
    ids: list[str] | None = None
    """Up to 500."""


@dataclass(slots=True)
class ScoreTotals:
    """The scores of one name that have a value, on the traces of a time bucket."""

    count: int
    failed: int
    mean: float
    mean_square: float
    """For the spread: the variance is this less the square of the mean."""


@dataclass(slots=True)
class TraceBucket:
    """The traces that began in one stretch of time. A mean is over those that have the figure."""

    start_ns: int
    count: int
    errors: int
    mean_latency_ms: float
    mean_tokens: float | None = None
    mean_cost_usd: float | None = None
    n_with_cost: int = 0
    mean_square_latency: float | None = None
    """For the spread, like `mean_square_cost`: see `ScoreTotals`."""
    mean_square_cost: float | None = None
    scores: dict[str, ScoreTotals] = field(default_factory=dict)


@dataclass(slots=True)
class Alert:
    """A rise that a monitor saw. It holds no user's text, so deleting traces leaves it alone."""

    id: str
    """A project keeps one alert with each id."""
    subject: str
    """What rose: a score's name, or `errors`."""
    message: str
    since_ns: int
    created_ns: int
    rate: float | None = None
    usual_rate: float | None = None
    trace_ids: list[str] = field(default_factory=list)
    """Examples."""
    details: dict[str, Any] = field(default_factory=dict)
