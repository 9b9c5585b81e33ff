"""`opengrade.http`, against real web apps: in this process, and on a loopback port."""

import asyncio
import json
import pickle
import socket
import time
from contextlib import asynccontextmanager
from inspect import isfunction

import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse
from typer.testing import CliRunner

import opengrade
from opengrade import http
from opengrade.cli import app as cli
from tests.apps.serving import address_of, served

ROW = {"input": "Capital?", "expected_output": "It is Paris.", "expected_doc_ids": ["fr"]}
TURNS = [{"role": "user", "content": "I mean France."}, {"role": "assistant", "content": "Right."}]
HIT = {"id": "fr", "text": "Paris has been the capital of France since the tenth century."}
CITIES = ["Marseille", "Strasbourg", "Bordeaux"]
KEY = "correct-horse-battery"


@pytest.fixture(autouse=True)
def no_wait_for_spans(monkeypatch):
    monkeypatch.setattr("opengrade.scoring.served._BATCH_SECONDS", 0)
    monkeypatch.setattr("opengrade.scoring.bound._ARRIVAL_SECONDS", 0)


def replying(*replies):
    """An app that gives these replies in turn, then the last again. `seen` has its requests."""
    api = FastAPI()
    api.seen = []

    @api.post("/{route:path}")
    async def ask(request: Request):
        api.seen.append((await request.json(), request.headers, request.url.path))
        reply = replies[min(len(api.seen), len(replies)) - 1]
        return reply() if isfunction(reply) else reply

    return api


def run_of(og, task, row=ROW, **options):
    return og.evaluate(dataset=[row], task=task, metrics=["exact_match"], **options).items[0]


def sse(*events):
    texts = (event if isinstance(event, str) else f"data: {json.dumps(event)}" for event in events)
    return Response("".join(f"{text}\n\n" for text in texts), media_type="text/event-stream")


def lines(*events, kind="application/x-ndjson"):
    return Response("".join(f"{json.dumps(event)}\n" for event in events), media_type=kind)


def deltas(*parts):
    return [{"choices": [{"delta": {"content": part}}]} for part in parts]


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        ({"answer": "It is Paris.", "sources": ["Rome"]}, None),
        ({"status": "ok", "data": {"reply": "It is Paris."}}, None),
        ({"choices": [{"message": {"role": "assistant", "content": "It is Paris."}}]}, None),
        ({"answer": "Rome", "all": [{"said": "It is Paris."}]}, "all.0.said"),
        ("It is Paris.", None),
        (Response("<think>Rome?</think>It is Paris.", media_type="text/plain"), None),
        (Response("It is Paris.".encode("utf-16"), media_type="text/plain; charset=utf-16"), None),
        (sse(": ping", "data: It is", "data:  Paris.", "data: [DONE]"), None),
        (sse("event: status\ndata: searching", "event: id\ndata: 7", "data: It is Paris."), None),
        (sse('data: "It is "', 'data: "Paris."'), None),
        (sse(*deltas("It is ", "Paris."), "data: [DONE]"), None),
        (sse(*deltas("It is ", "Paris."), {"choices": []}), "choices.0.delta.content"),
        (sse({"type": "status", "text": "Wait"}, {"type": "token", "text": "It is Paris."}), None),
        (sse({"status": "searching"}, {"t": "It is "}, {"t": None}, {"t": "Paris."}), "t"),
        (sse("event: a\ndata: Rome", "event: b\ndata: It is Paris."), "b"),
        (lines({"response": "It is "}, {"response": "Paris."}, {"response": "", "n": 2}), None),
        (lines({"token": "It is "}, {"token": "Paris."}, kind="application/json"), None),
        (lines({"token": "It is "}, {"token": "Paris."}, kind="text/event-stream"), None),
        (Response("It is Paris.", media_type="text/event-stream"), None),
    ],
)
def test_the_answer_is_read_from_any_kind_of_reply(og, reply, path):
    assert run_of(og, http(replying(reply), answer=path)).scores["exact_match"] == 1


def test_bare_tokens_that_look_like_json_stay_text(og):
    reply = sse("data: Say ", 'data: "yes"', "data:  ", "data: 1.50", "data: [1]", "data:\ndata:x")
    assert run_of(og, http(replying(reply))).output == 'Say "yes" 1.50[1]\nx'


def test_a_reply_with_no_clear_answer_has_no_score(og):
    run = run_of(og, http(replying({"foo": "It is Paris.", "bar": "Rome"})))
    assert (run.error, run.scores.get("exact_match")) == (None, None)


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        ({"answer": "x", "sources": [HIT]}, None),
        ({"answer": "x", "sources": ["fr"]}, None),
        ({"answer": "x", "sources": ["it"], "meta": {"used": [HIT]}}, "meta.used"),
        (sse(f"event: sources\ndata: {json.dumps([HIT])}", "data: x"), None),
        (sse({"type": "sources", "data": [HIT]}, {"type": "token", "data": "x"}), None),
        ([HIT], None),
    ],
)
def test_the_documents_in_a_reply_are_scored(og, reply, path):
    task, setup = http(replying(reply), documents=path), {"dataset": [ROW], "metrics": ["hit@1"]}
    assert og.evaluate(task=task, **setup).metrics["hit@1"] == 1
    assert og.evaluate_retrieval(retriever=task, **setup).metrics["hit@1"] == 1


def test_the_prompt_outweighs_the_sources_that_a_reply_lists(og):
    @opengrade.trace(kind="LLM")
    def model(prompt):
        return "It is Paris, by all accounts."

    task = http(replying(lambda: {"answer": model(HIT["text"]), "sources": ["atlas.pdf"]}))

    assert run_of(og, task).documents is None
    assert [d["id"] for d in run_of(og, task, corpus=[HIT]).documents] == ["fr"]


def test_sources_that_are_only_those_cited_are_not_taken_for_the_search(og):
    texts = [f"{city} is a city that many travellers go to see in the spring." for city in CITIES]
    pages = [HIT, *({"id": str(n), "text": text} for n, text in enumerate(texts))]
    model = opengrade.trace(kind="LLM")(lambda prompt: "It is Paris, by all accounts.")
    api = FastAPI()

    @api.post("/")
    def ask(body: dict):
        found = [HIT, pages[1 + int(body["question"])]]
        return {"answer": model("\n".join(one["text"] for one in found)), "sources": [HIT]}

    rows = [{"input": str(n), "expected_doc_ids": [str(n)]} for n in range(3)]
    setup = {"dataset": rows, "task": http(api), "metrics": ["hit@2"]}
    unknown = og.evaluate(**setup)
    assert unknown.metrics["hit@2"] is None
    assert "corpus=" in unknown.summary()
    assert og.evaluate(corpus=pages, **setup).metrics["hit@2"] == 1


def test_with_no_prompt_seen_the_summary_says_that_the_sources_may_be_a_part(og):
    task = http(replying({"answer": "It is Rome.", "sources": ["it"]}))
    result = og.evaluate(dataset=[ROW], task=task, metrics=["hit@1"])
    assert result.metrics["hit@1"] == 0
    assert "only those that it cites" in " ".join(result.summary().split())


def test_a_template_gets_the_question_the_turns_and_a_session_for_each_run(og):
    api, question = replying("x"), 'Say "{history}"'
    messages = ["{history}", {"role": "user", "content": "Q: {question}"}]
    task = http(api, body={"messages": messages, "past": "{history}", "id": "{session_id}"})
    row = {"input": {"history": TURNS, "question": question}}

    og.evaluate(dataset=[row], task=task, metrics=[], repeats=2)

    first, second = (body for body, *_ in api.seen)
    assert first["messages"] == [*TURNS, {"role": "user", "content": f"Q: {question}"}]
    assert first["past"] == TURNS
    assert first["id"] != second["id"]


def test_a_lifespan_runs_once_and_belongs_to_no_item(og):
    starts = []

    @asynccontextmanager
    async def lifespan(_):
        starts.append(opengrade.trace(kind="RETRIEVER")(lambda query: [HIT])("warm up"))
        yield {"loop": asyncio.get_running_loop()}

    api = FastAPI(lifespan=lifespan)

    @api.post("/")
    async def ask(request: Request):
        return "It is Paris." if request.state.loop is asyncio.get_running_loop() else "no"

    runs = [run_of(og, http(api)), run_of(og, http(api), item_timeout=30)]

    assert [(run.output, run.documents) for run in runs] == [("It is Paris.", None)] * 2
    assert len(starts) == 1


def test_a_failed_startup_stops_the_experiment(og):
    @asynccontextmanager
    async def lifespan(_):
        raise OSError("no index")
        yield

    with pytest.raises(opengrade.OpengradeError, match=r"(?s)failed to start.*no index"):
        run_of(og, http(FastAPI(lifespan=lifespan)))


def test_a_wsgi_app_at_a_models_path_is_no_model_call(og):
    message = {"role": "assistant", "content": "It is Paris."}
    reply = {"choices": [{"message": message}], "usage": {"completion_tokens": 3}}

    def web(environ, start_response):
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(reply).encode()]

    body = {"model": "m", "messages": [{"role": "user", "content": "{question}"}]}
    run = run_of(og, http(web, path="/v1/chat/completions", body=body))

    assert (run.scores["exact_match"], run.context.get("completion_tokens")) == (1, None)


@pytest.mark.parametrize(
    ("reply", "said", "requests"),
    [
        (Response("index is gone", 500), "500 Internal Server Error: index is gone", 1),
        (Response("busy", 503), "503", 1),
        (Response("later", 429, {"Retry-After": "3600"}), "429", 1),
        (Response("later", 429, {"Retry-After": "0"}), "429", 9),
        (RedirectResponse("/login", 302), "not followed", 1),
        (sse({"token": "It is"}, {"error": "model down"}), "model down", 1),
        ({"error": "model down"}, "model down", 1),
        (Response("<!DOCTYPE html><p>Sign in", media_type="text/html"), "web page", 1),
    ],
)
def test_a_failure_is_the_items_error_and_is_not_paid_for_twice(og, reply, said, requests):
    api = replying(reply)
    assert said in run_of(og, http(api)).error
    assert len(api.seen) == requests


def test_a_wait_and_a_redirect_within_the_host_are_followed_and_no_cookie_is_kept(og):
    wait = Response("", 503, {"Retry-After": "0", "Set-Cookie": "chat=1"})
    api = replying(wait, RedirectResponse("/v2", 307), "It is Paris.")
    with served(api) as url:
        run = run_of(og, f"{url}/v1")

    assert run.output == "It is Paris."
    assert [path for *_, path in api.seen] == ["/v1", "/v1", "/v2"]
    assert not any("cookie" in headers for _, headers, _ in api.seen)
    assert api.seen[0][1]["traceparent"].startswith(f"00-{run.trace_id}-")


def test_a_redirect_to_another_server_is_not_followed(og):
    other = replying("x")
    with served(other) as elsewhere, served(replying(RedirectResponse(elsewhere, 307))) as url:
        assert "not followed" in run_of(og, url).error
    assert other.seen == []


def test_a_connection_that_is_refused_is_tried_again(og, monkeypatch):
    tries = []
    monkeypatch.setattr("opengrade.apps.service.sending._backoff", lambda n: tries.append(n) or 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Can't connect to 127.0.0.1" in run_of(og, address_of(closed)).error
    assert tries == [0, 1, 2]


def test_a_stream_that_never_ends_is_dropped_at_the_timeout(og):
    ended = []

    async def endless():
        try:
            while True:
                yield "data: a\n\n"
                await asyncio.sleep(0.02)
        finally:
            ended.append(True)

    api = replying(lambda: StreamingResponse(endless()))
    with served(api) as url:
        errors = [run_of(og, task, item_timeout=0.5).error for task in (http(url), http(api))]
        while len(ended) < 2:
            time.sleep(0.02)

    assert all("item_timeout" in error for error in errors)


def test_a_header_is_sent_and_never_stored(og):
    api = replying(Response(f"{KEY} has expired", 401))
    task = http(api, headers={"X-Team": f"Key {KEY}"})

    run = run_of(og, task)
    og.flush()

    assert api.seen[0][1]["x-team"] == f"Key {KEY}"
    assert "[hidden] has expired" in run.error
    assert KEY not in repr([task, run, [trace.spans for trace in og.traces()]])


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: http("localhost:8000/ask"), "must start with http://"),
        (lambda: http("http://"), "names no host"),
        (lambda: http(replying(), body={"q": "question"}), "every item would ask the same"),
        (lambda: http(replying(), headers={"A": "b\nc"}), "one line"),
        (replying, r"opengrade\.http\(app"),
    ],
)
def test_a_mistake_is_refused_before_the_run(og, make, said):
    with pytest.raises((ValueError, TypeError), match=said):
        run_of(og, make())


def test_a_policy_names_a_service_and_reads_its_header_from_the_environment(tmp_path, monkeypatch):
    api = replying({"said": "It is Paris."})
    (tmp_path / "q.jsonl").write_text(json.dumps(ROW))
    section = {
        "dataset": str(tmp_path / "q.jsonl"),
        "metrics": ["exact_match"],
        "path": "/chat",
        "body": {"message": "{question}"},
        "answer": "said",
        "answer_step": "write",
        "headers": {"Authorization": "Bearer ${RAG_KEY}", "X-Key": "RAG_KEY"},
    }
    policy = tmp_path / "gate.yaml"
    policy.write_text(json.dumps({"evaluate": section, "exact_match": {"min": 1}}))
    with served(api) as url:
        command = ["evaluate", "--policy", str(policy), "--task", url]
        refused = CliRunner().invoke(cli, command)
        monkeypatch.setenv("RAG_KEY", KEY)
        passed = CliRunner().invoke(cli, command)
        assert pickle.loads(pickle.dumps(http(url))).__name__ == "service"

    assert "RAG_KEY is not set" in refused.output
    assert passed.exit_code == 0, passed.output
    [(body, headers, path)] = api.seen
    assert (body, path) == ({"message": "Capital?"}, "/chat")
    assert (headers["authorization"], headers["x-key"]) == (f"Bearer {KEY}", KEY)
