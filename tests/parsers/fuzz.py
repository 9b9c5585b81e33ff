"""Seeded damage to what each parser reads. A parser may refuse, but only with its own error.

For a long run under a cap on memory: `python -m tests.parsers.fuzz SECONDS [PARSER...]`.
"""

import json
import re
from contextlib import suppress
from functools import cache

import yaml
from fastapi.testclient import TestClient
from google.protobuf import json_format

import opengrade
from opengrade.analysis.gate.policy import PolicyError
from opengrade.analysis.gate.reading import read_policy
from opengrade.analysis.sheet import build_sheet
from opengrade.apps.service.replies import ServiceError, read_reply
from opengrade.corpus.formats import file_text
from opengrade.datasets.table import DatasetError
from opengrade.evidence.observe import observe
from opengrade.evidence.summary import summarize
from opengrade.metrics.judged.citations import citation_accuracy
from opengrade.metrics.phrases import holds
from opengrade.metrics.scorer import Case
from opengrade.metrics.sentences import sentences
from opengrade.metrics.tokens import tokenize_pair
from opengrade.models import secrets
from opengrade.models.answers import answer_text, stored_output
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import dumps, plain
from opengrade.models.streams import stream_answer
from opengrade.models.traces import Span
from opengrade.models.turns import NotATurnError, as_exchanges, read_turns
from opengrade.results import exchange
from opengrade.server import create_app, otlp
from opengrade.store import open_store
from opengrade.tracing import reading
from opengrade.tracing.values import safe_json
from tests.fuzzing import damaged, main, scratched


def jumble(rng, pieces):
    """Pieces in any order. At times a few come by the thousand, which shows slow patterns."""
    parts = rng.choices(pieces, k=rng.randint(0, 12))
    if rng.random() < 0.02:
        repeated = "".join(rng.choices(pieces, k=rng.randint(1, 3)))
        parts.insert(rng.randint(0, len(parts)), repeated * (50_000 // len(repeated)))
    return "".join(parts)


TURNS = [
    {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f"}}]},
    {
        "role": "model",
        "parts": [{"text": "Y", "thought": True}, {"type": "text", "content": "a"}],
    },
    {"type": "human", "data": {"content": "Why?"}},
    ["ai", "Because."],
]
HITS = [{"id": "a", "text": "Refunds take a week.", "score": 0.5, "metadata": {"page": 1}}]
ANSWERS = [
    {"answer": "<think>a</think>Yes.", "sources": HITS},
    {"choices": [{"index": 0, "message": TURNS[0], "delta": {"content": "Ye"}}]},
    {"candidates": [{"content": TURNS[2]}]},
    {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "s"}},
    {"output": [{"type": "message", "content": [{"type": "output_text", "text": "Yes"}]}]},
    {"event": "sources", "data": HITS},
    {"result": {"ids": [["a"]], "documents": [["A text."]], "distances": [[0.1]]}},
    {"messages": TURNS},
]
ATTRIBUTES = [
    {"openinference.span.kind": "CHAIN", "input.value": json.dumps({"messages": TURNS})}
    | {"input.mime_type": "application/json", "output.mime_type": "application/json"}
    | {"output.value": json.dumps(ANSWERS[0]), "user.id": "u", "opengrade.answer_step": "s"},
    {"openinference.span.kind": "RETRIEVER", "opengrade.retrieval.documents_declared_at": 2}
    | {f"retrieval.documents.0.document.{k}": v for k, v in HITS[0].items()}
    | {"retrieval.documents.0.document.content": HITS[0]["text"]},
    {"openinference.span.kind": "LLM", "llm.token_count.prompt": 5, "llm.cost.total": 0.1}
    | {"llm.input_messages.0.message.role": "user", "llm.model_name": "gpt-4o"}
    | {"llm.input_messages.0.message.content": HITS[0]["text"]}
    | {"llm.output_messages.0.message.content": "Yes.", "llm.token_count.completion": 1}
    | {"llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"q": 1}'},
    {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 3}
    | {"gen_ai.input.messages": json.dumps(TURNS), "gen_ai.output.messages": json.dumps(TURNS[2:])},
    {"openinference.span.kind": "TOOL", "tool.name": "f", "output.value": json.dumps(HITS)},
]
POLICY = {
    "recall@5": {"min": 0.8},
    "latency": {"max_p95_ms": 900},
    "regression": {"metrics": ["mrr"], "max_new_failures": {"mrr": 1}},
    "experiment_metrics": {"index_mb": {"max_increase": 1}},
    "allow": ["low_coverage"],
    "evaluate": {"task": "app:ask", "dataset": "q.csv", "metrics": ["mrr"], "repeats": 2},
}
WORDS = [
    *"[](){}<>.,;:-–+$%*_`#|^\\/ \n10é的【】²",
    "[1]",
    "[1-3]",
    "[a]",
    "(see ",
    "source ",
    "1,480",
]
WORDS += [
    "Yes",
    "1e9",
    "9" * 30,
    "**",
    "](http://a.b)",
    "<think>",
    "</think>",
    "```",
    ". A",
    "\u202f",
]
TAGS = [
    *"<>&;\"'=/ \né",
    "<p>",
    "</p>",
    "<script>",
    "</script>",
    "<!--",
    "-->",
    "<![",
    "]]>",
    "<a ",
]
TAGS += [
    "<![CDATA[",
    "<?",
    "<!",
    "&#",
    "&#x",
    "9" * 30,
    "&amp",
    "text",
    "<br/>",
    "</",
    "if ",
    "<a ",
]
SECRET_PARTS = [*"-_=:@?&;'\" \n\\{}.", "://", '\\"', '":', ": ", " = ", "x1" * 16, "a1B2c3D4", "a"]
SECRET_PARTS += ["api_key", "API-KEY", "key", "token", "secret", "password", "PASSWD", "Pwd", "sig"]
SECRET_PARTS += ["Authorization", "AUTHORIZATION", "Bearer ", "Token ", "Cookie", "signature", "sk"]
SECRET_PARTS += ["xoxb", "hf", "AIza", "eyJ", ".eyJ", "PRIVATE KEY-----", "-----END", "access_key"]


def spans(rng, folder):
    ids = [f"{n:016x}" for n in range(1, 7)]
    trace = [
        Span("a" * 32, id_, rng.choice([None, ids[0], *ids]), "s", rng.randrange(9), 9, attributes)
        for id_ in ids[: rng.randint(1, 6)]
        for attributes in [plain(damaged(rng, rng.choice(ATTRIBUTES)))]
    ]
    observe(reading.record_of(trace))
    summarize(trace)
    for span in trace:
        reading.unread_attributes(span)


@cache
def server(folder):
    return TestClient(create_app(open_store("sqlite://", home=folder)), "http://127.0.0.1")


def otlp_input(rng, folder):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
    given = damaged(rng, rng.choice(ATTRIBUTES))
    pairs = [{"key": k, "value": {kinds.get(type(v), "x"): v}} for k, v in given.items()]
    project = [{"key": "openinference.project.name", "value": {"stringValue": "p"}}]
    span = {"traceId": rng.randbytes(16).hex(), "spanId": "1" * 16, "name": "s"}
    span |= {"attributes": pairs, "startTimeUnixNano": "1", "status": {"code": 2}}
    span["events"] = [{"name": "exception", "attributes": pairs[:1]}]
    group = {"resource": {"attributes": project}, "scopeSpans": [{"spans": [span]}]}
    body, kind = json.dumps(damaged(rng, {"resourceSpans": [group]})).encode(), otlp.JSON
    if rng.random() < 0.3:
        with suppress(ValueError, json_format.ParseError):
            body, kind = otlp._parse(body, kind).SerializeToString(), otlp.PROTOBUF
    headers = {"content-type": kind}
    reply = server(folder).post("/v1/traces", content=scratched(rng, body), headers=headers)
    assert reply.status_code in (200, 400), reply.text


def policies(rng, folder):
    text = rng.choice([yaml.safe_dump, json.dumps])(damaged(rng, POLICY))
    (path := folder / "gate.yaml").write_bytes(scratched(rng, text.encode()))
    with suppress(PolicyError):
        read_policy(path).named_metrics()


@cache
def export(folder):
    og = opengrade.Opengrade(home=folder, quiet=True)
    rows = [{"input": n, "expected_output": "a", "expected_doc_ids": ["a"], "g": n} for n in "xy"]
    task = lambda item: {"answer": "a", "documents": HITS}  # noqa: E731
    result = og.evaluate(dataset=rows, task=task, metrics=["contains", "mrr"], group_by="g")
    path = opengrade.export_experiment(result, folder / "whole.json", include_content=True, og=og)
    return json.loads(path.read_bytes())


def exports(rng, folder):
    """The checksum is made to fit, or nothing else would be read."""
    content = damaged(rng, export(folder))
    with suppress(ValueError):
        content["checksum"] = exchange._checksum(json.dumps(content).encode())
    (path := folder / "baseline.json").write_bytes(scratched(rng, json.dumps(content).encode()))
    with suppress(exchange.ExportError):
        read = exchange.read_export(path)
        build_sheet(read.experiment, read.items, read.runs).dump()


def answers(rng, folder):
    output = damaged(rng, rng.choice(ANSWERS)) if rng.random() < 0.8 else jumble(rng, WORDS)
    assert isinstance(answer_text(output), str | None)
    dumps(stored_output(output))
    stream_answer(damaged(rng, rng.choices(ANSWERS, k=3)))


def turns(rng, folder):
    with suppress(NotATurnError):
        as_exchanges(read_turns(damaged(rng, rng.choices(TURNS, k=3))))


def services(rng, folder):
    events = map(json.dumps, damaged(rng, rng.choices(ANSWERS, k=rng.choice([1, 1, 3]))))
    frame = rng.choice(["data: {}\n\n", "event: sources\r\ndata: {}\r\n", "{}\n"])
    text = scratched(rng, "".join(map(frame.format, events)).encode()).decode(errors="replace")
    kind = rng.choice(["text/event-stream", "application/json", "application/x-ndjson", ""])
    paths = [None, None, None, "answer", "choices.0.delta.content", "sources", "data", "result"]
    with suppress(ServiceError):
        read_reply(text, kind, rng.choice(paths), rng.choice(paths))


def citations(rng, folder):
    documents = [HITS[0], HITS[0] | {"id": jumble(rng, WORDS)[:80]}]
    case = Case(DatasetItemResponse(id="q", input="Why?"), jumble(rng, WORDS), documents, {})
    citation_accuracy(case, {"pattern": None, "require_citations": True, "min_coverage": None})


def normaliser(rng, folder):
    answer, reference = jumble(rng, WORDS), jumble(rng, WORDS)[:200]
    tokenize_pair(answer, reference)
    holds(answer, reference, case_sensitive=False)
    sentences(answer)


def html(rng, folder):
    (path := folder / "page.html").write_bytes(scratched(rng, jumble(rng, TAGS).encode()))
    with suppress(DatasetError):
        file_text(path)


def hiding(rng, folder):
    """The quick look misses nothing that the whole pattern would hide."""
    name, text = (
        jumble(rng, SECRET_PARTS)[:40],
        jumble(rng, SECRET_PARTS) + "x1" * rng.randrange(12),
    )
    assert secrets.scrub_text(text) == re.sub(secrets._SECRET_TEXT, secrets._replacement, text)
    assert json.loads(safe_json({name: text}, 10**7)) == secrets.scrub({name: text})


PARSERS = [spans, otlp_input, policies, exports, answers, turns, services]
PARSERS += [citations, normaliser, html, hiding]


if __name__ == "__main__":
    main(PARSERS)
