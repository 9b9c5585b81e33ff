"""Sending spans to an OTLP/HTTP endpoint with OpenTelemetry's own exporter.

The exporter retries, and reads headers, certificates and timeout from `OTEL_EXPORTER_OTLP_*`.
"""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from urllib.parse import urlsplit

from openinference.semconv.resource import ResourceAttributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from opengrade.models.errors import MissingExtraError, OpengradeConnectionError
from opengrade.models.traces import Span

try:
    import requests
    from google.protobuf.message import DecodeError
    from opentelemetry.exporter.otlp.proto.http import trace_exporter
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
except ImportError as error:
    raise MissingExtraError("otlp_endpoint", "otlp") from error

_SCOPE = InstrumentationScope("opengrade")
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_OK = Status(StatusCode.OK)
_CREDENTIAL_PROVIDERS = (
    "OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER",
    "OTEL_PYTHON_EXPORTER_OTLP_HTTP_TRACES_CREDENTIAL_PROVIDER",
)
_complaints: ContextVar[list[str] | None] = ContextVar("opengrade_otlp", default=None)


class OtlpSender:
    def __init__(self, endpoint: str, project: str, service_name: str) -> None:
        parts = urlsplit(endpoint)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(
                "otlp_endpoint must be a full URL, such as http://localhost:6006/v1/traces."
            )
        self._endpoint = endpoint
        self._rejections: list[str] = []
        self._resource = Resource.create(
            {"service.name": service_name, ResourceAttributes.PROJECT_NAME: project}
        )
        self._connect()

    def __call__(self, spans: Sequence[Span]) -> None:
        if self._pid != os.getpid():
            self._connect()
        complaints: list[str] = []
        self._rejections.clear()
        token = _complaints.set(complaints)
        try:
            result = self._exporter.export([self._readable(span) for span in spans])
        finally:
            _complaints.reset(token)
        if result.name != "SUCCESS":
            reason = complaints[0] if complaints else "The export failed."
            raise OpengradeConnectionError(f"{reason} Check otlp_endpoint.")
        if self._rejections:
            raise OpengradeConnectionError(self._rejections[-1])

    def _connect(self) -> None:
        """A forked child must not share its parent's connections."""
        session = requests.Session()
        session.hooks["response"].append(self._note_rejection)
        # A credential provider brings a session of its own, which ours would displace.
        has_provider = any(map(os.environ.get, _CREDENTIAL_PROVIDERS))
        self._exporter = trace_exporter.OTLPSpanExporter(
            self._endpoint, session=None if has_provider else session
        )
        self._pid = os.getpid()

    def _note_rejection(self, response: requests.Response, **_: object) -> None:
        """Read what the exporter doesn't: a collector may answer 200 and still drop spans."""
        with suppress(DecodeError):
            told = ExportTraceServiceResponse.FromString(response.content).partial_success
            if response.ok and told.rejected_spans > 0:
                self._rejections.append(
                    f"The collector rejected {told.rejected_spans} of them: "
                    f"{told.error_message[:300] or 'it gave no reason.'}"
                )

    def _readable(self, span: Span) -> ReadableSpan:
        return ReadableSpan(
            span.name,
            context=_context(span.trace_id, span.span_id),
            parent=_context(span.trace_id, span.parent_id) if span.parent_id else None,
            resource=self._resource,
            attributes=span.attributes,
            status=_OK if span.error is None else Status(StatusCode.ERROR, span.error),
            start_time=span.start_ns,
            end_time=span.end_ns,
            instrumentation_scope=_SCOPE,
        )


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=_SAMPLED)


def _divert(record: logging.LogRecord) -> bool:
    """The exporter logs each try with its URL. Ours become one report, with any key hidden."""
    if (complaints := _complaints.get()) is None:
        return True
    if record.levelno >= logging.WARNING:
        complaints.append(record.getMessage())
    return False


logging.getLogger(trace_exporter.__name__).addFilter(_divert)
