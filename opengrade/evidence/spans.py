"""The evidence in a stored trace, whichever library wrote its spans."""

from collections.abc import Sequence

from opengrade.evidence.observe import Observation, observe
from opengrade.models.traces import Span
from opengrade.tracing.reading import record_of


def observe_spans(spans: Sequence[Span], bound: Sequence[Span] = ()) -> Observation:
    """Read a trace as one run. `bound` has the spans of other traces that belong to that run."""
    if not spans and not bound:
        return Observation(None, None, None)
    return observe(record_of(spans, bound))
