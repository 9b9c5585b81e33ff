"""OTLP/HTTP for traces, as protobuf or JSON, from any OpenTelemetry exporter."""

import json
import zlib
from base64 import b64encode
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from opengrade.models.errors import OpengradeAPIError
from opengrade.models.plain import dumps, plain
from opengrade.server.otlp_spans import spans_by_project
from opengrade.server.replies import JSON, media_type, problem, store_of

TRACES = "/v1/traces"
PROTOBUF = "application/x-protobuf"
_INFLATED_PER_LIMIT = 2
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

router = APIRouter()


@router.post(TRACES)
async def export(request: Request) -> Response:
    kind = media_type(request)
    if kind not in (PROTOBUF, JSON):
        return problem(415, f"Send OTLP as {PROTOBUF} or {JSON}.")
    try:
        reply = await run_in_threadpool(_store, request, await request.body())
    except OpengradeAPIError as error:
        return Response(_status(error.detail, kind), error.status, media_type=kind)
    body = json_format.MessageToJson(reply) if kind == JSON else reply.SerializeToString()
    return Response(body, media_type=kind)


def _store(request: Request, body: bytes) -> ExportTraceServiceResponse:
    limit = request.app.state.max_request_bytes * _INFLATED_PER_LIMIT
    try:
        body = _inflate(body, request.headers.get("content-encoding", "identity"), limit)
        message = _parse(body, media_type(request))
    except (DecodeError, json_format.ParseError, zlib.error, ValueError, RecursionError) as error:
        raise OpengradeAPIError(400, f"The body is not OTLP: {str(error)[:300]}") from error
    projects, rejected = spans_by_project(message)
    store = store_of(request)
    for name, spans in projects.items():
        store.write_spans(store.ensure_project(name).id, spans)
    reply = ExportTraceServiceResponse()
    if rejected:
        reply.partial_success.rejected_spans = rejected
        reply.partial_success.error_message = "A span needs a valid trace id, span id and times."
    return reply


def _inflate(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding.lower() == "identity":
        return body
    if encoding.lower() not in ("gzip", "deflate"):
        raise OpengradeAPIError(415, "Compress with gzip or deflate, or not at all.")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    inflated = inflater.decompress(body, limit + 1)
    if len(inflated) > limit:
        raise OpengradeAPIError(413, f"A batch may inflate to {limit:,} bytes. Send fewer spans.")
    if not inflater.eof or inflater.unused_data:
        raise ValueError("it is not one whole compressed stream")
    return inflated


def _parse(body: bytes, kind: str) -> ExportTraceServiceRequest:
    message = ExportTraceServiceRequest()
    if kind == PROTOBUF:
        message.ParseFromString(body)
        return message
    # JavaScript may cut a text inside an emoji. `json` reads the half, and `plain` replaces it.
    tree = plain(json.loads(body))
    try:
        _ids_to_base64(tree)
    except (AttributeError, TypeError) as error:
        raise ValueError("expected resourceSpans, scopeSpans and spans as lists") from error
    json_format.ParseDict(tree, message, ignore_unknown_fields=True)
    return message


def _ids_to_base64(tree: Any) -> None:
    """OTLP writes ids in hex, where protobuf's own JSON has Base64."""
    for resource in tree.get("resourceSpans") or ():
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                for name in ("traceId", "spanId", "parentSpanId"):
                    span[name] = b64encode(bytes.fromhex(span.get(name) or "")).decode()


def _status(text: str, kind: str) -> bytes:
    """OTLP's error is a google.rpc.Status, whose message is field 2 as in the type used here."""
    if kind == JSON:
        return dumps({"message": text})
    return bytes(ExportTracePartialSuccess(error_message=text).SerializeToString())
