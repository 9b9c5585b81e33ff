"""Reading a stored trace: its spans as a tree in time, and the lists in their attributes.

Another program may have written the spans, so no attribute is trusted to have its usual type.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from opengrade.models.attributes import KIND
from opengrade.models.traces import Span, Trace

_LISTS = (
    "llm.input_messages",
    "llm.output_messages",
    "reranker.input_documents",
    "reranker.output_documents",
    "retrieval.documents",
)
_ENTRY = re.compile(
    rf"({'|'.join(map(re.escape, _LISTS))})\.(\d{{1,9}})\.(?:message|document)\.(.+)"
)


@dataclass(frozen=True, slots=True)
class Row:
    span: Span
    depth: int

    @property
    def kind(self) -> str:
        return str(self.span.attributes.get(KIND) or "").lower()

    @property
    def tokens(self) -> int | None:
        return tokens_of(self.span)


@dataclass(frozen=True)
class Waterfall:
    rows: list[Row]
    """Each span before its children."""
    start_ns: int
    duration_ns: int
    tokens: int | None


@dataclass
class Contents:
    lists: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """Messages and documents, by the name of their list."""
    others: dict[str, Any] = field(default_factory=dict)


def waterfall(trace: Trace) -> Waterfall:
    start = min(span.start_ns for span in trace.spans)
    end = max(span.end_ns for span in trace.spans)
    rows = _depth_first(trace.spans)
    return Waterfall(rows, start, max(end - start, 0), _total_tokens(rows))


def tokens_of(span: Span) -> int | None:
    total, *parts = (
        span.attributes.get(f"llm.token_count.{name}") for name in ("total", "prompt", "completion")
    )
    known = [part for part in parts if type(part) is int]
    return total if type(total) is int else sum(known) if known else None


def contents(span: Span) -> Contents:
    found = Contents()
    entries: dict[str, dict[int, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for name, value in span.attributes.items():
        if match := _ENTRY.fullmatch(name):
            entries[match[1]][int(match[2])][match[3]] = value
        else:
            found.others[name] = value
    for name in filter(entries.__contains__, _LISTS):
        found.lists[name] = [
            entry | {"rank": at + 1} for at, entry in sorted(entries[name].items())
        ]
    return found


def _depth_first(spans: list[Span]) -> list[Row]:
    """A span whose parent is missing, or is its own descendant, stands as a root."""
    children = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span)
    ids = {span.span_id for span in spans}
    rows: dict[str, Row] = {}
    for root in sorted(spans, key=lambda span: span.parent_id in ids):
        pending = [Row(root, 0)]
        while pending:
            row = pending.pop()
            if rows.setdefault(row.span.span_id, row) is row:
                pending += [Row(span, row.depth + 1) for span in children[row.span.span_id][::-1]]
    return list(rows.values())


def _total_tokens(rows: list[Row]) -> int | None:
    """A span that wraps a counted call repeats its count, so only the innermost ones add up."""
    counts = []
    wrappers: set[str | None] = set()
    for row in reversed(rows):
        if row.span.span_id in wrappers:
            wrappers.add(row.span.parent_id)
        elif (tokens := row.tokens) is not None:
            counts.append(tokens)
            wrappers.add(row.span.parent_id)
    return sum(counts) if counts else None
