"""Reading OTLP messages into spans."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from openinference.semconv.resource import ResourceAttributes
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from opengrade.models.secrets import scrub_text, without_secrets
from opengrade.models.traces import Span

_PROJECT = ResourceAttributes.PROJECT_NAME
_SERVICE = "service.name"


def spans_by_project(message: ExportTraceServiceRequest) -> tuple[dict[str, list[Span]], int]:
    """The valid spans under their project's name, and how many were not valid."""
    projects: defaultdict[str, list[Span]] = defaultdict(list)
    rejected = 0
    for group in message.resource_spans:
        resource = _attributes(group.resource.attributes)
        shared = {_SERVICE: resource[_SERVICE]} if _SERVICE in resource else {}
        for source in (span for scope in group.scope_spans for span in scope.spans):
            if _is_valid(source):
                span = _span(source, shared)
                name = span.attributes.get(_PROJECT) or resource.get(_PROJECT) or "default"
                projects[str(name)].append(span)
            else:
                rejected += 1
    return projects, rejected


def _is_valid(span: trace_pb2.Span) -> bool:
    has_ids = len(span.trace_id) == 16 and len(span.span_id) == 8
    in_range = max(span.start_time_unix_nano, span.end_time_unix_nano) < 2**63
    return has_ids and in_range and any(span.trace_id) and any(span.span_id)


def _span(span: trace_pb2.Span, shared: dict[str, Any]) -> Span:
    raised = [_attributes(event.attributes) for event in span.events if event.name == "exception"]
    exception = raised[-1] if raised else {}
    error = None
    if span.status.code == trace_pb2.Status.STATUS_CODE_ERROR:
        told = (exception.get("exception.type"), exception.get("exception.message"))
        error = span.status.message or ": ".join(str(part) for part in told if part) or "Error"
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex() if any(span.parent_span_id) else None,
        scrub_text(span.name),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        without_secrets(shared | exception | _attributes(span.attributes)),
        error and scrub_text(error),
    )


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(member) for member in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return value.bytes_value.hex()
    return kind and getattr(value, kind)
