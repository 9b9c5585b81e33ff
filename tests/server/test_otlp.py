import gzip
import json

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from opengrade.models import Span
from opengrade.server import create_app
from tests.store.servers import running

PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = PROTOBUF | {"Content-Encoding": "gzip"}


@pytest.mark.parametrize("compression", list(Compression))
def test_a_stock_exporter_delivers_to_its_project(store, compression):
    headers = {"Authorization": f"Bearer {store.create_key('app')}"}
    attributes = {"input.value": "Wo liegt Köln?", "n": 3, "x": 0.5, "on": True, "tags": ["a"]}
    provider = TracerProvider(resource=Resource({"openinference.project.name": "shop"}))
    with running(create_app(store, require_key=True)) as url:
        exporter = OTLPSpanExporter(f"{url}/v1/traces", headers=headers, compression=compression)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        start = provider.get_tracer("app").start_as_current_span
        with start("chain", attributes=attributes) as root, pytest.raises(KeyError), start("tool"):
            raise KeyError("order")
        provider.shutdown()
    [project] = store.list_projects()
    [line] = store.list_traces(project.id)
    assert (project.name, line.name, line.question) == ("shop", "chain", "Wo liegt Köln?")
    assert line.id == f"{root.get_span_context().trace_id:032x}"
    chain, tool = store.get_traces([line.id])[0].spans
    assert (chain.attributes, chain.parent_id, chain.error) == (attributes, None, None)
    assert (chain.start_ns, chain.end_ns) == (root.start_time, root.end_time)
    assert (tool.parent_id, tool.error) == (chain.span_id, "KeyError: 'order'")
    assert "Traceback" in tool.attributes["exception.stacktrace"]


def test_json_is_read_and_invalid_spans_are_counted(connect, store):
    pair = {"key": "k", "value": {"intValue": "7"}}
    good = {
        "traceId": "AB" * 16,
        "spanId": "cd" * 8,
        "name": "search",
        "kind": 2,
        "startTimeUnixNano": "1700000000000000001",
        "endTimeUnixNano": 1700000000000000002,
        "attributes": [{"key": "map", "value": {"kvlistValue": {"values": [pair]}}}],
        "status": {"code": 2},
        "futureField": 1,
    }
    bad = [good | {"traceId": "00" * 16}, good | {"spanId": ""}, good | {"endTimeUnixNano": 2**63}]
    body = {"resourceSpans": [{"scopeSpans": [{"spans": [good, *bad]}]}]}
    reply = connect().post("/v1/traces", json=body)
    assert reply.json()["partialSuccess"]["rejectedSpans"] == "3"
    times = 1700000000000000001, 1700000000000000002
    expected = Span("ab" * 16, "cd" * 8, None, "search", *times, {"map": {"k": 7}}, "Error")
    assert store.get_traces(["ab" * 16])[0].spans == [expected]
    assert [project.name for project in store.list_projects()] == ["default"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"content": b"", "headers": PROTOBUF}, 200),
        ({"content": b"\xff\xff", "headers": PROTOBUF}, 400),
        ({"content": b"plain", "headers": GZIP}, 400),
        ({"content": gzip.compress(b"")[:-4], "headers": GZIP}, 400),
        ({"content": gzip.compress(bytes(200_001)), "headers": GZIP}, 413),
        ({"content": b"", "headers": PROTOBUF | {"Content-Encoding": "br"}}, 415),
        ({"content": b"{}"}, 415),
        ({"json": []}, 400),
        ({"json": {"resourceSpans": 5}}, 400),
        ({"json": {"resourceSpans": [{"resource": 5}]}}, 400),
        ({"json": {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "x"}]}]}]}}, 400),
    ],
)
def test_a_bad_export_is_refused_with_a_status_that_is_not_retried(connect, request_, status):
    assert connect(max_request_bytes=100_000).post("/v1/traces", **request_).status_code == status


def test_half_an_emoji_does_not_cost_a_whole_otlp_json_batch(og, serve):
    """JavaScript cuts text by UTF-16 units, and RFC 8259, section 8.2, allows the result."""
    spans = [
        {
            "traceId": f"{n:032x}",
            "spanId": f"{n:016x}",
            "name": "answer",
            "startTimeUnixNano": "1790000000000000000",
            "endTimeUnixNano": "1790000001000000000",
            "attributes": [{"key": "input.value", "value": {"stringValue": text}}],
        }
        for n, text in enumerate(["Thanks \ud83d"] + ["Hello"] * 19, 1)
    ]
    batch = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    headers = {"content-type": "application/json"}
    httpx.post(f"{serve()}/v1/traces", content=batch, headers=headers, timeout=30)
    assert len(og.traces()) >= 19


def test_a_credential_in_another_programs_span_is_hidden(connect, store):
    pair = {"key": "url.full", "value": {"stringValue": "https://example.com/?token=a1B2c3D4"}}
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "GET", "attributes": [pair]}
    connect().post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    [stored] = store.get_traces(["a" * 32])[0].spans
    assert stored.attributes == {"url.full": "https://example.com/?token=[hidden]"}
