"""Marked secrets and marked text, planted everywhere and then looked for everywhere."""

import json
import logging
import random
import re
import string
from contextlib import closing, suppress
from html import unescape
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient

import opengrade
from opengrade import Opengrade, OpengradeConnectionError, Score
from opengrade.server import create_app
from opengrade.store import open_store
from tests.store.searching import bytes_in_folder
from tests.tracing.conftest import collector  # noqa: F401

FORMS = [
    "sk-proj-{}",
    "Authorization: Token {}",
    "authorization: bearer {}",
    "https://files.example.com/a.pdf?X-Amz-Signature={}",
    "postgresql://app:{}@db/docs",
    "Uid=app;Pwd={};",
    '{{"password": "{}"}}',
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
]


class Marks:
    """Each mark names the place where it was planted, so a leak says where it came from."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def key(self, place):
        return f"Secret9{place}9" + "".join(self.rng.choices(string.ascii_letters, k=16))

    def secret(self, place):
        return self.rng.choice(FORMS).format(self.key(place))

    def text(self, place):
        return f"Private9{place}9 says so, with {self.secret(place)} in it"

    def record(self, place):
        deep = [{"note": self.text(place), "api_key": self.key(place)}]
        return {"said": self.text(place), "deep": deep, self.text(f"{place}Key"): 1}


def rows_of(marks):
    return [
        {
            "id": f"q{n}",
            "input": marks.text("input"),
            "expected_output": marks.text("reference"),
            "context": [marks.text("itemContext")],
            "metadata": marks.record("itemMetadata")
            | {"expected_doc_ids": ["a"], "must_contain": [marks.text("phrase")]}
            | {"area": marks.secret("group")},
        }
        for n in range(4)
    ]


def app_of(og, marks, url):
    @og.trace(kind="RETRIEVER")
    def search(query):
        id_ = f"https://files.example.com/b?sig={marks.key('id')}"
        found = [{"id": "a", "text": marks.text("document")}, {"id": id_, "text": "Other text."}]
        lost = {"id": "z", "text": marks.text("dropped")}
        return [hit | {"metadata": marks.record("documentMetadata")} for hit in [*found, lost]]

    @og.trace(kind="TOOL")
    def look_up(order, password):
        return marks.record("toolResult")

    def app(question):
        passages = [hit["text"] for hit in search(marks.text("query"))[:2]]
        look_up(marks.record("toolArguments"), password=marks.key("toolPassword"))
        with og.span("step", input=marks.record("span"), attributes=marks.record("attribute")):
            og.set_metadata(**marks.record("spanMetadata"))
        with suppress(KeyError), og.span(marks.text("unknownTool"), kind="TOOL"):
            raise KeyError
        prompt = "\n".join([marks.text("prompt"), *passages, question])
        body = {"model": "app", "messages": [{"role": "user", "content": prompt}]}
        headers = {"authorization": f"Bearer {marks.key('header')}"}
        reply = httpx.post(f"{url}/chat/completions", json=body, headers=headers).json()
        return {"answer": reply["choices"][0]["message"]["content"], **marks.record("output")}

    return app


def calling_tools(completion, marks):
    """Ask for a tool with bad arguments, and for one that doesn't exist."""
    arguments = json.dumps({"order": marks.text("wireArguments"), "token": marks.key("wireToken")})
    completion["choices"][0]["message"]["tool_calls"] = [
        {"id": f"call{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for n, name in enumerate(["look_up", marks.text("toolName")])
    ]
    return completion


def play_model_and_judge(endpoint, marks):
    def reply(request):
        if request["model"] == "app" or request["messages"][-1]["role"] == "tool":
            return endpoint.completion(marks.text("answer"))
        if request["model"] == "agent":
            return calling_tools(endpoint.completion(""), marks)
        content = endpoint.approval(request)["choices"][0]["message"]["content"]
        quoted = re.findall(r"Secret9\w+", request["messages"][-1]["content"])
        reason = " ".join([marks.text("reason"), *quoted])
        return endpoint.completion(content.replace('"Fine."', json.dumps(reason)))

    endpoint.reply = reply


def evaluate_everything(og, marks, app):
    def task(item):
        if item.id == "q3":
            raise ValueError(marks.text("error"))
        return app(item.input)

    def explained(sample):
        if sample.item_id == "q2":
            raise KeyError(marks.text("metricError"))
        return Score(0.0, "FAIL", marks.text("explanation"), marks.record("scoreMetadata"))

    rows, params = rows_of(marks), {"dsn": marks.secret("param"), "token": marks.key("param")}
    metrics = ["hit@3", "contains", "must_contain", "groundedness", "correctness", explained]
    first = og.evaluate(
        dataset=rows,
        task=task,
        metrics=metrics,
        params=params,
        group_by="area",
        cache=og.settings.capture_content,
    )
    assert first.metrics["hit@3"] == 0.75
    og.evaluate_experiment(first, [explained] if og.settings.capture_content else ["mrr"])
    with og.start_experiment("by hand", dataset=rows, metrics=["mrr"], baseline=first) as second:
        for item in second.items():
            with second.run(item) as run:
                documents = [marks.text("bareString"), "退款需要Private9unspaced9一周", "a"]
                documents.insert(0, "Private9address9@example.com")
                run.log(marks.text("logged"), documents=documents, context=marks.record("context"))
    og.client.experiments.set_alias("main", first.id, marks.secret("aliasNote"))


def evaluate_an_agents_chats(og, marks, url):
    schema = {"type": "object", "properties": {"order": {"const": marks.text("toolSchema")}}}
    tool = {"name": "look_up", "description": marks.text("toolDescription"), "parameters": schema}

    def post(messages):
        body = {"model": "agent", "messages": messages}
        body["tools"] = [{"type": "function", "function": tool}]
        return httpx.post(f"{url}/chat/completions", json=body).json()["choices"][0]["message"]

    def agent(question, history):
        og.set_search_query(marks.text("rewrite"))
        messages = [*history, {"role": "user", "content": question}]
        asked = post(messages)
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": marks.text("wireResult")}
            for call in asked["tool_calls"]
        ]
        return post([*messages, asked, *results])["content"]

    turn = {
        "input": marks.text("turn"),
        "standalone_question": marks.text("standalone"),
        "expected_doc_ids": ["a"],
        "expected_tools": [{"name": "look_up", "arguments": marks.record("expectedArguments")}],
    }
    opening = [{"role": "user", "content": marks.text("opening")}]
    rows = [{"history": opening, "topic": marks.text("topic"), "turns": [turn, turn]}]
    result = og.evaluate(dataset=rows, task=agent, metrics=["tool_match", "tool_call_success"])
    assert (result.errors, result.metrics["tool_call_success"]) == ([], 0)
    return [httpx.URL(run.url).raw_path.decode() for run in result.items]


def serve_a_user(og, marks, app):
    og.instrument()
    with suppress(KeyError), og.span("request", input=marks.text("liveQuestion")):
        og.trace(app)(marks.text("liveQuestion"))
        og.log_feedback(False, comment=marks.text("comment"))
        told = {"label": marks.text("label"), "explanation": marks.text("liveExplanation")}
        og.log_score("tone", 0, metadata=marks.record("liveScore"), **told)
        raise KeyError(marks.text("liveError"))
    og.trace(app)(marks.text("liveQuestion"))
    og.uninstrument()
    assert og.flush(30_000)
    if og.settings.capture_content:
        scored = og.score(og.traces(live=True), metrics=["context_overlap"])
        assert any("credential" in str(run.metric_errors) for run in scored.items)


def monitor(python, endpoint):
    """Returns what it printed. An alert holds only counts and links."""
    judge = {"model": "mock", "base_url": endpoint.url}
    policy = {"metrics": ["answer_relevance"], "judge": judge, "max_calls_per_day": 9}
    Path("monitor.yaml").write_text(json.dumps({"monitor": policy}))
    done = python(
        "-m", "opengrade", *["monitor", "--policy", "monitor.yaml", "--once", "--backlog"]
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def score_a_log(og, marks):
    logged = {"input": marks.text("logQuestion"), "actual_output": marks.text("logAnswer")}
    logged["documents"] = [{"id": "a", "text": marks.text("logDocument")}]
    failed = logged | {"input": "Another?", "error": marks.text("logError")}
    og.score([logged, failed], metrics=["groundedness"])


def exports_of(og):
    for experiment in og.client.experiments.list():
        for kind in ("json", "jsonl", "csv", "html"):
            path = opengrade.export_experiment(
                experiment.id, f"export.{kind}", include_content=True, og=og
            )
            yield path.read_text()
        yield str(og.get_experiment(experiment.id).summary())


def pages_of(home, first):
    with closing(open_store(None, home=home)) as store:
        client = TestClient(create_app(store), "http://127.0.0.1", headers={"accept": "text/html"})
        pending, seen = ["/", *first], set()
        while pending:
            yield (page := client.get(pending.pop()).text)
            for link in map(unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', page)):
                kind = re.sub(r"&?(show|order|stage|metric|group|sort)=[^&]*", "", link)
                if kind not in seen and len(seen) < 80:
                    seen.add(kind)
                    pending.append(link)


def found(mark, places):
    """For each place that was searched, where its marks were planted."""
    planted = {name: set(re.findall(rf"(?i){mark}9(\w+?)9", text)) for name, text in places.items()}
    return {name: sources for name, sources in planted.items() if sources}


@pytest.mark.parametrize("capture_content", [True, False])
def test_no_secret_leaks_and_without_content_no_text(
    capture_content,
    home,
    endpoint,
    collector,  # noqa: F811
    caplog,
    capsys,
    python,
):
    caplog.set_level(logging.DEBUG, "opengrade")
    play_model_and_judge(endpoint, marks := Marks(seed=20))
    judge = endpoint.judge(api_key=marks.key("judge"))
    with Opengrade(capture_content=capture_content, otlp_endpoint=collector.url, judge=judge) as og:
        app = app_of(og, marks, endpoint.url)
        evaluate_everything(og, marks, app)
        chat_pages = evaluate_an_agents_chats(og, marks, endpoint.url)
        serve_a_user(og, marks, app)
        score_a_log(og, marks)
        printed = "".join(capsys.readouterr())
        places = {"exports": "".join(exports_of(og)), "logs": caplog.text}
    places["monitor"] = monitor(python, endpoint)
    places["pages"] = "".join(pages_of(home, chat_pages))
    places["home"] = bytes_in_folder(home).decode("latin-1")
    places["otlp"] = b"".join(collector.bodies).decode("latin-1")

    assert found("Secret", places | {"terminal": printed}) == {}
    texts = found("Private", places)
    if capture_content:  # so the search does reach what was planted
        assert {"input", "answer", "document"} <= texts["exports"] & texts["pages"]
        assert {"prompt", "toolArguments", "liveQuestion"} <= texts["otlp"] & texts["home"]
        assert {"reason", "dropped", "bareString", "comment", "context"} <= texts["home"]
        assert {"turn", "wireArguments", "expectedArguments"} <= texts["pages"]
        assert {"opening", "wireResult", "toolName", "unspaced"} <= texts["home"]
    else:
        assert texts == {}


@pytest.mark.parametrize("capture_content", [True, False])
def test_the_outbox_holds_no_more_than_the_store_would(capture_content, home, serve, monkeypatch):
    marks, send = Marks(seed=20), httpx.Client.send
    og = Opengrade(tracking_uri=serve(), capture_content=capture_content, home=Path("client"))

    def refuse_runs(client, request, **options):
        if "write_" in request.url.path:
            return httpx.Response(401, json={"detail": "Revoked."}, request=request)
        return send(client, request, **options)

    monkeypatch.setattr(httpx.Client, "send", refuse_runs)
    with pytest.raises((opengrade.OpengradeAPIError, OpengradeConnectionError)):
        og.evaluate(dataset=rows_of(marks), task=lambda item: marks.record("output"), metrics=[])
    places = {"outbox": bytes_in_folder(Path("client")).decode("latin-1")}
    assert "item_id" in places["outbox"]
    assert found("Secret", places) == {}
    assert bool(found("Private", places)) == capture_content
