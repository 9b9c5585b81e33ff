"""Seeded damage to real requests and replies. The readers must neither raise nor misshape a call.

For a long run under a cap on memory: `python -m tests.integrations.wire.fuzz SECONDS`, with
`tests/wild` on the path.
"""

import gzip
import itertools
import json
import math

import mock_provider as mock

from opengrade.evidence.observe import observe
from opengrade.evidence.usage import usage_of
from opengrade.integrations.wire.bodies import decompressed, events_in
from opengrade.integrations.wire.cache.disk import key_of
from opengrade.integrations.wire.formats.parts import ChatFormat
from opengrade.integrations.wire.requests import Url, read_request
from opengrade.integrations.wire.steps import EmbeddingStep, ModelStep
from opengrade.tracing.record import RunRecord, Step, current_step
from opengrade.tracing.spans import to_span
from tests.fuzzing import damaged, main, scratched
from tests.integrations.wire.test_formats import TOOL_ROUNDS, USAGES

AWS = "application/vnd.amazon.eventstream"
WRITERS = {
    "openai": lambda reply: mock._openai_chat(reply, True),
    "responses": mock._openai_response,
    "anthropic": mock._anthropic,
    "gemini": mock._gemini,
    "ollama": lambda reply: mock._ollama(reply, True),
    "bedrock": mock._bedrock,
}


def samples():
    """Each is a path, a request, and a reply's events."""
    replies = [mock.Reply("r", "think", "It is é."), mock.Reply("r", "m", "", "f", {"a": 1})]
    for (name, write), reply in itertools.product(WRITERS.items(), replies):
        path, body, tool_reply = TOOL_ROUNDS[name]
        whole, events = write(reply)
        for sent in ([whole], events, [USAGES.get(name, whole)], tool_reply):
            yield path, body | {"model": "m", "system": "Rules", "tools": [{"type": "f"}]}, sent
    yield "/completions", {"prompt": ["Hi"]}, mock._openai_completion(replies[0], True)[1]
    yield "/api/generate", {"model": "m", "prompt": "Hi"}, mock._ollama(replies[0], False)[1]
    rows = {"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 1, "cost": 1}}
    yield "/embeddings", {"model": "m", "input": ["a", [1, 2]]}, [rows]
    yield (
        "/models/m:batchEmbedContents",
        {"requests": [{"content": {"parts": [{"text": "a"}]}}]},
        [rows],
    )


SAMPLES = list(samples())


def framed(rng, events):
    """The events in one of the framings, and its content type."""
    events = events if isinstance(events, list) else [events]
    texts = [json.dumps(event) for event in events]
    match rng.randrange(4):
        case 0:
            return "".join(f"data: {text}\r\n\r\n" for text in texts).encode(), "text/event-stream"
        case 1:
            return b"".join(mock._aws_frame({"event": event}) for event in events), AWS
    return "\n".join(texts).encode(), "application/json"


def exchanges(rng, folder):
    path, body, events = rng.choice(SAMPLES)
    sent = scratched(rng, json.dumps(damaged(rng, body)).encode())
    if (request := read_request(Url("host", None, path, ""), lambda: sent)) is None:
        return
    data, content_type = framed(rng, damaged(rng, events))
    data = scratched(rng, data)
    if rng.random() < 0.2:
        data = decompressed(
            scratched(rng, gzip.compress(data, mtime=0)), rng.choice(["gzip", "deflate", "zstd"])
        )
    root, format_ = Step(RunRecord(), None, "CHAIN", "item"), request.route.format
    token = current_step.set(root)
    try:
        is_chat = isinstance(format_, ChatFormat)
        recorder = (
            ModelStep(request, format_, None) if is_chat else EmbeddingStep(request, format_, root)
        )
    finally:
        current_step.reset(token)
    recorder.read(events_in(data, content_type))
    recorder.shows_secret(data)
    key_of(request.address, request.body)
    check(recorder.step)


def check(step):
    for message in [*step.call.messages, step.call.reply] if step.call else ():
        assert type(message.role) is type(message.content) is str
        assert all(type(name) is str for name, _ in message.tool_calls or ())
    for name, amount in usage_of(step.record.steps).items():
        assert type(amount) in ((float,) if name == "cost_usd" else (int,)), name
        assert 0 <= amount < math.inf
    observe(step.record)
    to_span(step, content=True)


if __name__ == "__main__":
    main([exchanges])
