"""Stored spans and traces. Attributes follow OpenInference; ids are lower-case hex."""

from dataclasses import dataclass, field
from typing import Any

RUN_SPAN_PREFIX = "opengrade.eval "
"""How the name of the root span of an experiment's run begins."""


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
    value: float
    label: str | None = None
    explanation: str | None = None
    user_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Trace:
    """The spans of one trace, earliest first."""

    id: str
    spans: list[Span]
    scores: list[TraceScore] = field(default_factory=list)


@dataclass(slots=True)
class TraceSummary:
    """One line of a list of traces, taken from its root span."""

    id: str
    name: str
    start_ns: int
    end_ns: int
    input: str | None = None
    """The start of the input."""
    error: str | None = None
    experiment_id: str | None = None
