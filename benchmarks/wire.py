"""The CPU that tracing adds to a call of the `openai` SDK, measured as in `tracing.py`.

The provider is a transport in the same process, so that no server's work is in the timings. Like
the real one, it compresses a whole reply and sends each token of a stream by itself.
"""

import gzip
import json
import random
from collections.abc import Callable
from typing import Any

from benchmarks import tracing
from benchmarks.harness import Row, show

INSTRUMENTORS = {
    "OpenLLMetry": "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
    "OpenInference": "openinference.instrumentation.openai:OpenAIInstrumentor",
}
TARGET = 0.33
MODEL = "gpt-4.1-mini"
HEAD = {"id": "chatcmpl-1", "created": 1, "model": MODEL}
USAGE = {"prompt_tokens": 800, "completion_tokens": 20, "total_tokens": 820}


def _whole_reply() -> tuple[dict[str, str], list[bytes]]:
    message = {"role": "assistant", "content": tracing.ANSWER}
    choices = [{"index": 0, "finish_reason": "stop", "message": message}]
    reply = HEAD | {"object": "chat.completion", "choices": choices, "usage": USAGE}
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    return headers, [gzip.compress(json.dumps(reply).encode())]


def _streamed_reply() -> tuple[dict[str, str], list[bytes]]:
    deltas = [{"role": "assistant"}, *({"content": f" {word}"} for word in tracing.ANSWER.split())]
    events: list[Any] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    events.append({"choices": [], "usage": USAGE})
    data = [json.dumps(HEAD | {"object": "chat.completion.chunk"} | event) for event in events]
    chunks = [f"data: {text}\n\n".encode() for text in (*data, "[DONE]")]
    return {"content-type": "text/event-stream"}, chunks


def _sdk_call(streams: bool) -> Callable[[str], object]:
    import httpx2
    from openai import OpenAI

    headers, chunks = _streamed_reply() if streams else _whole_reply()
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers=headers, content=iter(chunks))
    )
    client = OpenAI(
        base_url="http://127.0.0.1/v1",
        api_key="made-up",
        http_client=httpx2.Client(transport=transport),
    )
    texts = [text for _, text, _ in tracing.corpus()]
    options: dict[str, Any] = (
        {"stream": True, "stream_options": {"include_usage": True}} if streams else {}
    )

    def ask(question: str) -> object:
        context = "\n\n".join(random.sample(texts, tracing.TOP_K))
        messages: Any = [
            {"role": "system", "content": context},
            {"role": "user", "content": question},
        ]
        reply = client.chat.completions.create(model=MODEL, messages=messages, **options)
        return list(reply) if streams else reply

    return ask


def time_calls(kind: str, tracer: str) -> dict[str, float]:
    return tracing.time_app(_sdk_call(kind == "streamed"), INSTRUMENTORS.get(tracer))


def run() -> list[Row]:
    rows = []
    for kind in ("whole", "streamed"):
        untraced, results = tracing.added_cpu("wire", kind)
        work = f"CPU added to a {kind} `openai` SDK call of {untraced:.0f} µs"
        rows.append(tracing.row(f"{work}, flush included", results, "total", TARGET))
        rows.append(tracing.row(f"{work}, on the caller's side", results, "caller", TARGET))
    return rows


if __name__ == "__main__":
    show(run())
