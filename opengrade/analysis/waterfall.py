"""A stored trace as the pages show it: its spans as a tree in time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opengrade.evidence.usage import usage_of
from opengrade.models.traces import Span, Trace
from opengrade.tracing.reading import parents_first, record_of, step_of, unread_attributes
from opengrade.tracing.record import UNSET, Step


@dataclass(frozen=True)
class Row:
    """One span, and how deep it lies in the tree."""

    span: Span
    depth: int

    @cached_property
    def step(self) -> Step:
        """What the span's attributes say, whichever convention they follow."""
        return step_of(self.span)

    @property
    def kind(self) -> str:
        return self.step.kind.lower()

    @cached_property
    def usage(self) -> dict[str, Any]:
        """The span's own token counts and cost."""
        return usage_of([self.step])

    @property
    def tokens(self) -> int | None:
        return self.usage.get("total_tokens")

    @property
    def input(self) -> Any:
        """The span's input, or None."""
        return None if self.step.input is UNSET else self.step.input

    @property
    def output(self) -> Any:
        """The span's output, or None."""
        return None if self.step.output is UNSET else self.step.output

    @property
    def other_attributes(self) -> dict[str, Any]:
        """The attributes that the step does not show."""
        return unread_attributes(self.span)


@dataclass(frozen=True)
class Waterfall:
    """The rows of a trace, and its totals."""

    rows: list[Row]
    """Each span before its children."""
    start_ns: int
    duration_ns: int
    tokens: int | None


def waterfall(trace: Trace) -> Waterfall:
    """Lay a trace out. Its tokens are added up as a run's are."""
    start = min(span.start_ns for span in trace.spans)
    end = max(span.end_ns for span in trace.spans)
    rows = [Row(span, depth) for span, depth in parents_first(trace.spans)]
    tokens = usage_of(record_of(trace.spans).steps or []).get("total_tokens")
    return Waterfall(rows, start, max(end - start, 0), tokens)
