"""Making a step of each span, and one record of a trace's steps."""

from collections.abc import Iterable, Sequence
from typing import Any

from opengrade.models import attributes as names
from opengrade.models.traces import Span
from opengrade.tracing.reading.calls import count_calls_once, read_call
from opengrade.tracing.reading.documents import query_in, read_documents, read_input_documents
from opengrade.tracing.reading.fields import Fields, parsed, texts_in
from opengrade.tracing.record import UNSET, RunRecord, Step, discard

# By `gen_ai.operation.name`, and by OpenLLMetry's `llm.request.type` and `traceloop.span.kind`.
_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content"), "LLM"),
    **dict.fromkeys(("embeddings", "embedding"), "EMBEDDING"),
    **dict.fromkeys(("retrieval", "vector_db_retrieve"), "RETRIEVER"),
    **dict.fromkeys(("execute_tool", "tool"), "TOOL"),
    **dict.fromkeys(("invoke_agent", "agent"), "AGENT"),
    **dict.fromkeys(("invoke_workflow", "workflow", "task"), "CHAIN"),
    "rerank": "RERANKER",
}
_OPERATIONS = ("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_PROMPTS = (names.INPUT_MESSAGES, "gen_ai.input.messages", "gen_ai.prompt")
_JSON_INPUTS = ("gen_ai.tool.call.arguments", "traceloop.entity.input")
_JSON_OUTPUTS = ("gen_ai.tool.call.result", "traceloop.entity.output")


def record_of(spans: Sequence[Span], bound: Iterable[Span] = ()) -> RunRecord:
    """Read a trace, and the spans of any traces that were bound to it, as one run's record.

    Its first step is the root. A span whose parent is missing hangs under that.
    """
    record = RunRecord()
    ordered = parents_first(spans)
    ordered += parents_first(list(bound))
    steps: dict[tuple[str, str | None], Step] = {}
    for span, _ in ordered:
        if (span.trace_id, span.span_id) not in steps:
            parent = steps.get((span.trace_id, span.parent_id)) or next(iter(steps.values()), None)
            step = steps[span.trace_id, span.span_id] = Step(record, parent, "", span.name)
            _fill(step, span, Fields(span.attributes))
    found = list(steps.values())
    record.steps = found[:1] + sorted(found[1:], key=lambda step: step.start_ns)
    count_calls_once(found)
    _restore_declarations(record, found)
    return record


def step_of(span: Span) -> Step:
    """Read one span by itself."""
    step = Step(RunRecord(discard), None, "", span.name)
    _fill(step, span, Fields(span.attributes))
    return step


def unread_attributes(span: Span) -> dict[str, Any]:
    """The attributes that no field of the span's step holds."""
    fields = Fields(span.attributes)
    _fill(Step(RunRecord(discard), None, "", span.name), span, fields)
    return fields.unread()


def parents_first(spans: Sequence[Span]) -> list[tuple[Span, int]]:
    """Each span with its depth, followed by its children, earliest first.

    A span whose parent is missing, or is its own descendant, stands as a root.
    """
    spans = sorted(spans, key=lambda span: span.start_ns)
    children: dict[tuple[str, str | None], list[Span]] = {}
    for span in spans:
        children.setdefault((span.trace_id, span.parent_id), []).append(span)
    ids = {span.span_id for span in spans}
    placed: dict[tuple[str, str], tuple[Span, int]] = {}
    for root in sorted(spans, key=lambda span: span.parent_id in ids):
        pending = [(root, 0)]
        while pending:
            span, depth = pending.pop()
            if (key := (span.trace_id, span.span_id)) not in placed:
                placed[key] = span, depth
                pending += [(child, depth + 1) for child in reversed(children.get(key, ()))]
    return list(placed.values())


def _fill(step: Step, span: Span, fields: Fields) -> None:
    step.start_ns, step.end_ns, step.error = span.start_ns, span.end_ns, span.error
    step.kind = read_kind(fields)
    step.attributes = dict(span.attributes)
    if step.kind in ("RETRIEVER", "RERANKER", "TOOL"):
        # On a live step this attribute overrides the queries of the searches inside it.
        step.attributes.pop(names.RETRIEVAL_QUERY, None)
    step.input = read_input(fields)
    step.output = read_output(fields)
    step.history = parsed(fields.value(names.HISTORY))
    step.answers = fields.flag(names.ANSWERS)
    step.documents = read_documents(step, fields)
    step.input_documents = read_input_documents(fields)
    step.query = _query(step, fields)
    step.documents_declared_at = fields.count(names.DOCUMENTS_DECLARED_AT)
    step.query_declared_at = fields.count(names.QUERY_DECLARED_AT)
    if step.kind == "LLM":
        step.call = read_call(step, fields)
        if step.output is UNSET and step.call.reply is not None and step.call.reply.content:
            step.output = step.call.reply.content


def read_kind(fields: Fields) -> str:
    """The OpenInference kind. A span of no known convention, such as a request's, has none."""
    if kind := fields.text(names.KIND):
        return kind.upper()
    kinds = (_KINDS.get(fields.text(name) or "") for name in _OPERATIONS)
    has_prompt = any(name in fields or fields.entries(name) for name in _PROMPTS)
    return next(filter(None, kinds), "LLM" if has_prompt else "")


def read_input(fields: Fields) -> Any:
    """What the step was given, or `UNSET`."""
    given = _value(fields, names.INPUT, names.INPUT_TYPE, _JSON_INPUTS)
    whole = fields.text(names.WHOLE_INPUT)
    return given if whole is None else parsed(whole)


def read_output(fields: Fields) -> Any:
    """What the step gave, or `UNSET`."""
    return _value(fields, names.OUTPUT, names.OUTPUT_TYPE, _JSON_OUTPUTS)


def _value(fields: Fields, name: str, type_name: str, json_names: tuple[str, ...]) -> Any:
    if (value := fields.value(name)) is not None:
        return parsed(value) if fields.text(type_name) == names.JSON else value
    value = fields.value(*json_names)
    return UNSET if value is None else parsed(value)


def _query(step: Step, fields: Fields) -> str | None:
    stated = fields.text(names.RETRIEVAL_QUERY, names.RERANKER_QUERY, "gen_ai.retrieval.query.text")
    if stated is not None:
        return stated
    if step.kind == "EMBEDDING":
        embedded = [entry.text(names.EMBEDDING_TEXT) for entry in fields.entries(names.EMBEDDINGS)]
        return next(reversed(texts_in(embedded)), None)
    is_search = step.kind == "RETRIEVER" or (step.kind == "TOOL" and step.documents is not None)
    return query_in(step.input) if is_search else None


def _restore_declarations(record: RunRecord, steps: list[Step]) -> None:
    """Repeat the calls of `set_retrieval_documents` and `set_search_query`, in their order."""
    declaring = [step for step in steps if step.documents_declared_at is not None]
    for step in sorted(declaring, key=lambda step: step.documents_declared_at or 0):
        if step.documents is not None:
            step.declare_documents(step.documents)
    declaring = [step for step in steps if step.query_declared_at is not None]
    for step in sorted(declaring, key=lambda step: step.query_declared_at or 0):
        record.search_query = step.query
