"""A trace's line in the list. It is read for every trace that is stored, so it must be cheap."""

import math
from collections.abc import Sequence

from opengrade.evidence.exchange import find_outcome, find_question, outermost_first
from opengrade.evidence.usage import USAGE_ATTRIBUTES, usage_of
from opengrade.models.attributes import EXPERIMENT_ID, SESSION_IDS, USER_IDS
from opengrade.models.traces import Span, TraceSummary
from opengrade.tracing.reading import parents_first, usage_outline

_PEOPLE = frozenset({*USER_IDS, *SESSION_IDS})
_WANTED = frozenset({EXPERIMENT_ID, *_PEOPLE, *USAGE_ATTRIBUTES})


def summarize(spans: Sequence[Span]) -> TraceSummary:
    """Read all of one trace's spans so far. The question and the answer are whole."""
    if len(spans) > 1:
        spans = sorted(spans, key=outermost_first)
    root = spans[0]
    line = TraceSummary(root.trace_id, root.name, root.start_ns, root.end_ns)
    if asked := find_question(spans):
        line.question = asked[0]
    line.answer, _, line.error = find_outcome(spans)
    has_usage = False
    for span in spans:
        if span.end_ns > line.end_ns:
            line.end_ns = span.end_ns
        if not (names := _WANTED.intersection(span.attributes)):
            continue
        has_usage = has_usage or not USAGE_ATTRIBUTES.isdisjoint(names)
        if EXPERIMENT_ID in names:
            line.experiment_id = line.experiment_id or _text(span, (EXPERIMENT_ID,))
        if not names.isdisjoint(_PEOPLE):
            line.user_id = line.user_id or _text(span, USER_IDS)
            line.session_id = line.session_id or _text(span, SESSION_IDS)
    if has_usage:
        ordered = [span for span, _ in parents_first(spans)] if len(spans) > 1 else spans
        usage = usage_of(usage_outline(ordered))
        tokens = usage.get("total_tokens", math.inf)
        line.tokens = int(tokens) if tokens < math.inf else None
        line.cost_usd = usage.get("cost_usd")
    return line


def session_of(spans: Sequence[Span]) -> str | None:
    """The first session that the spans name."""
    return next(filter(None, (_text(span, SESSION_IDS) for span in spans)), None)


def _text(span: Span, names: Sequence[str]) -> str | None:
    for name in names:
        if (value := span.attributes.get(name)) is not None:
            return str(value)
    return None
