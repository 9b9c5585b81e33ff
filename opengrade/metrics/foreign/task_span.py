"""A run's spans as the tree that Opik's scorers call `task_span`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import orjson

from opengrade.models import attributes as names
from opengrade.models.traces import Span

_TYPES = {"LLM": "llm", "TOOL": "tool", "GUARDRAIL": "guardrail"}
_INPUTS = {names.INPUT_MESSAGES: "messages", names.RERANKER_INPUT: "documents"}
_OUTPUTS = {
    names.OUTPUT_MESSAGES: "messages",
    names.DOCUMENTS: "documents",
    names.RERANKER_OUTPUT: "documents",
}
_FLATTENED = re.compile(r"(\w+\.\w+)\.(\d+)\.(?:message|document)\.(.+)")


@dataclass
class TaskSpan:
    id: str
    name: str
    type: str
    """`llm`, `tool`, `guardrail` or `general`. The OpenInference kind is in `attributes`."""
    input: dict[str, Any] | None
    output: dict[str, Any] | None
    metadata: dict[str, Any] | None
    tags: list[str] | None
    start_time: datetime
    end_time: datetime
    usage: dict[str, int] | None
    model: str | None
    provider: str | None
    total_cost: float | None
    error_info: dict[str, str] | None
    attributes: dict[str, Any]
    feedback_scores: list[Any] = field(default_factory=list)
    spans: list["TaskSpan"] = field(default_factory=list)
    """Its children, earliest first."""


def span_tree(spans: Sequence[Span]) -> TaskSpan:
    """The root of the run. Spans of traces that were bound to the run hang under it."""
    if not spans:
        raise LookupError("No spans were stored for this run, so there is no task_span.")
    ordered = sorted(spans, key=lambda span: span.start_ns)
    nodes = {span.span_id: _node(span) for span in ordered}
    root = next(span for span in ordered if span.parent_id not in nodes)
    for span in ordered:
        if span is not root:
            parent = nodes.get(span.parent_id or "", nodes[root.span_id])
            parent.spans.append(nodes[span.span_id])
    return nodes[root.span_id]


def _node(span: Span) -> TaskSpan:
    read = span.attributes.get
    counts = {
        f"{part}_tokens": read(names.TOKEN_COUNTS[f"{part}_tokens"])
        for part in ("prompt", "completion", "total")
    }
    tags = read(names.TAGS)
    return TaskSpan(
        id=span.span_id,
        name=span.name,
        type=_TYPES.get(read(names.KIND, ""), "general"),
        input=_as_dict(read(names.INPUT), "input") or _lists(span, _INPUTS),
        output=_as_dict(read(names.OUTPUT), "output") or _lists(span, _OUTPUTS),
        metadata=_as_dict(read(names.METADATA), "metadata"),
        tags=None if tags is None else list(tags),
        start_time=datetime.fromtimestamp(span.start_ns / 1e9, UTC),
        end_time=datetime.fromtimestamp(span.end_ns / 1e9, UTC),
        usage={name: n for name, n in counts.items() if n is not None} or None,
        model=read(names.MODEL),
        provider=read(names.PROVIDER),
        total_cost=read(names.COST, read("llm.cost")),
        error_info=error_info(span.error),
        attributes=span.attributes,
    )


def _as_dict(value: Any, key: str) -> dict[str, Any] | None:
    """Opik's inputs and outputs are always dicts."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = orjson.loads(value)
        except orjson.JSONDecodeError:
            return {key: value}
    return value if value is None or isinstance(value, dict) else {key: value}


def _lists(span: Span, titles: Mapping[str, str]) -> dict[str, Any] | None:
    """The messages or documents that OpenInference keeps as numbered attributes."""
    lists: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in span.attributes.items():
        if (match := _FLATTENED.match(key)) and match[1] in titles:
            members = lists.setdefault(titles[match[1]], {})
            members.setdefault(int(match[2]), {})[match[3]] = value
    return {name: [members[n] for n in sorted(members)] for name, members in lists.items()} or None


def error_info(error: str | None) -> dict[str, str] | None:
    if error is None:
        return None
    kind, _, message = error.partition(": ")
    if not (message and kind.isidentifier()):
        kind, message = "Error", error
    return {"exception_type": kind, "message": message, "traceback": ""}
