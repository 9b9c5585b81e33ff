"""A trace that another library sent is listed and read."""

import json
import re

import httpx


def test_a_trace_in_the_gen_ai_conventions_is_read(og, serve):
    """https://opentelemetry.io/docs/specs/semconv/gen-ai/gen-ai-spans/"""

    def messages(role, text):
        turn = {"role": role, "parts": [{"type": "text", "content": text}]}
        return {"stringValue": json.dumps([turn])}

    attributes = {
        "gen_ai.operation.name": {"stringValue": "chat"},
        "gen_ai.input.messages": messages("user", "How do refunds work?"),
        "gen_ai.output.messages": messages("assistant", "In 30 days."),
        "gen_ai.usage.input_tokens": {"intValue": "1000"},
        "gen_ai.usage.output_tokens": {"intValue": "347"},
    }
    span = {
        "traceId": "a" * 32,
        "spanId": "b" * 16,
        "name": "chat gpt-4.1-mini",
        "startTimeUnixNano": "1790000000000000000",
        "endTimeUnixNano": "1790000001000000000",
        "attributes": [{"key": key, "value": value} for key, value in attributes.items()],
    }
    with httpx.Client(base_url=serve(), follow_redirects=True, timeout=30) as server:
        batch = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
        server.post("/v1/traces", json=batch).raise_for_status()
        assert "How do refunds work?" in server.get("/traces").text
        assert re.search(r"\b1,?347\b", server.get(f"/traces/{span['traceId']}").text)
    (trace,) = og.traces(search="refunds")
    assert (trace.question, trace.answer) == ("How do refunds work?", "In 30 days.")
