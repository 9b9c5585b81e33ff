"""`cache=True` answers the app's calls from disk, and changes no score, latency or cost."""

import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import httpx
import pytest
from mock_provider import embed

from opengrade import Opengrade
from tests.integrations.wire import sdks
from tests.integrations.wire.support import invoke, run_one, spans_of, stored_bytes

pytestmark = pytest.mark.usefixtures("quiet")
ROWS = [{"input": f"Question {n}?", "expected_output": "does not settle"} for n in range(6)]


def ask(endpoint, prompt, **headers):
    reply = httpx.post(f"{endpoint.url}/chat/completions", json=sdks.chat(prompt), headers=headers)
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def numbered(endpoint):
    """Have the endpoint give a new reply to each request."""
    endpoint.reply = lambda request: endpoint.completion(f"Reply {len(endpoint.requests)}")


def rag(style):
    def task(item):
        query = sdks.openai_chat(f"Reword this: {item.input}")
        sdks.openai_embeddings([query])
        return sdks.openai_stream(f"{style} {item.input}")

    return task


@pytest.mark.parametrize("name", sdks.CALLS)
def test_every_client_is_given_the_same_reply_again(og, provider, name):
    first, second = (run_one(og, sdks.CALLS[name], cache=True) for _ in range(2))

    assert (second.error, second.output) == (None, first.output)
    assert len(provider.log) == 1
    assert (second.context["completion_tokens"], second.context["replayed_calls"]) == (20, 1)
    assert spans_of(og)[0].attributes["opengrade.replayed"] is True


@pytest.mark.parametrize("name", sdks.EMBEDDERS)
def test_only_the_texts_that_are_new_are_embedded(og, provider, name):
    for texts in (["red", "green"], ["blue", "red", "blue", "grey", "green"], ["grey", "red"]):
        found = []
        run = run_one(og, lambda _: found.extend(invoke(sdks.EMBEDDERS[name], texts)), cache=True)  # noqa: B023

        assert run.error is None
        assert found == [pytest.approx(embed(text)) for text in texts]
        assert run.context["search_query"] == texts[-1]
    assert [entry.prompt for entry in provider.log] == ["red", "green", "blue", "grey"]


def test_a_second_run_asks_nothing_and_a_new_answer_prompt_asks_only_for_answers(og, provider):
    def evaluate(style):
        provider.log.clear()
        options = {"metrics": ["contains"], "max_concurrency": 3, "cache": True}
        return og.evaluate(dataset=ROWS, task=rag(style), **options)

    first, second = evaluate("Be brief."), evaluate("Be brief.")
    assert provider.log == []
    assert [(r.output, r.scores) for r in second.items] == [
        (r.output, r.scores) for r in first.items
    ]
    assert "Cache: 18 of 18 calls replayed" in str(second.summary())

    third = evaluate("Be kind.")
    assert [entry.job for entry in provider.log] == ["answer"] * 6
    assert "Cache: 12 of 18 calls replayed" in str(third.summary())


def test_nothing_is_kept_or_replayed_unless_asked(og, endpoint, home):
    numbered(endpoint)
    run_one(og, lambda q: ask(endpoint, q))
    assert not (home / "call-cache").exists()

    run_one(og, lambda q: ask(endpoint, q), cache=True)
    assert run_one(og, lambda q: ask(endpoint, q)).output == "Reply 3"


def test_repeats_and_samples_within_a_run_stay_distinct(og, endpoint):
    numbered(endpoint)

    def outputs():
        task = lambda item: f"{ask(endpoint, 'Hi')}, {ask(endpoint, 'Hi')}"  # noqa: E731
        result = og.evaluate(dataset=ROWS[:1], task=task, metrics=[], repeats=2, cache=True)
        return [run.output for run in result.items]

    assert outputs() == outputs() == ["Reply 1, Reply 2", "Reply 3, Reply 4"]


CUT_STREAM = 'data: {"choices": [{"delta": {"content": "Half"}}]}\n\n'


@pytest.mark.parametrize(
    "failure",
    [(500, {"error": "Down"}, {}), {"error": {"message": "Busy"}}, CUT_STREAM],
    ids=["status", "error in a 200", "cut stream"],
)
def test_a_failure_is_not_kept_and_its_retry_is(og, endpoint, failure):
    replies = iter([failure, endpoint.completion("Fine")])
    endpoint.reply = lambda request: next(replies)

    def retrying(question):
        try:
            return ask(endpoint, question)
        except (httpx.HTTPError, KeyError, ValueError):
            return ask(endpoint, question)

    assert run_one(og, retrying, cache=True).output == "Fine"
    assert run_one(og, lambda q: ask(endpoint, q), cache=True).output == "Fine"
    assert len(endpoint.requests) == 2


def test_no_key_or_request_is_kept_and_a_new_key_finds_the_same_entries(og, endpoint, home):
    leaked = "sk-proj-" + "a1B2" * 10
    endpoint.reply = lambda request: endpoint.completion(leaked if "leak" in str(request) else "Hi")
    for key in ("first-made-up-key", "second-made-up-key"):
        run_one(og, lambda q: ask(endpoint, q, authorization=key), "Marked words", cache=True)  # noqa: B023
    assert len(endpoint.requests) == 1

    run_one(og, lambda q: ask(endpoint, q), "leak", cache=True)
    kept = stored_bytes(home / "call-cache")
    assert not any(text.encode() in kept for text in ("made-up-key", "Marked words", leaked))


def test_latency_and_cost_are_those_of_the_real_calls(og, endpoint):
    def slow(request):
        time.sleep(0.2)
        reply = endpoint.completion("Yes")
        return reply | {"usage": reply["usage"] | {"cost": 0.01}}

    def task(question):
        with httpx.Client(base_url=endpoint.url) as client, ThreadPoolExecutor(4) as pool:
            post = lambda text: client.post("/chat/completions", json=sdks.chat(text))  # noqa: E731
            list(pool.map(post, "abcd"))
            return post(question).text

    endpoint.reply = slow
    first, second = (run_one(og, task, cache=True) for _ in range(2))

    assert len(endpoint.requests) == 5
    assert second.context["cost_usd"] == first.context["cost_usd"] == pytest.approx(0.05)
    assert 400 <= second.latency_ms < first.latency_ms + 500  # One after another they take 1 s.


def test_a_sweep_embeds_each_text_once_while_it_builds_its_indexes(og, provider):
    def build(params):
        texts = [f"Passage {n}" for n in range(params["size"])]
        with ThreadPoolExecutor(1) as pool:
            pool.submit(sdks.openai_embeddings, texts).result()
        return lambda query: sdks.openai_embeddings([query]) and [{"id": "a", "text": texts[0]}]

    rows = [{"input": "Which?", "expected_doc_ids": ["a"]}]
    result = og.sweep(dataset=rows, retriever=build, grid={"size": [2, 3, 4]}, cache=True)

    embedded = sorted(entry.prompt for entry in provider.log)
    assert embedded == ["Passage 0", "Passage 1", "Passage 2", "Passage 3", "Which?"]
    assert "Cache: 2 of 3 calls replayed" in str(result.summary())


APP = """
import httpx, os

def embed(text):
    httpx.post(os.environ["OLLAMA_HOST"] + "/api/embed", json={"model": "m", "input": text})

embed("The index is built on import.")

def ask(item):
    body = {"model": "m", "prompt": item.input, "stream": False}
    return httpx.post(os.environ["OLLAMA_HOST"] + "/api/generate", json=body).json()["response"]
"""


def test_worker_processes_share_the_cache(og, provider, tmp_path, monkeypatch):
    (tmp_path / "cached_app.py").write_text(APP)
    monkeypatch.syspath_prepend(tmp_path)
    options = {"dataset": ROWS, "task": "cached_app:ask", "metrics": [], "cache": True}
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        first = og.evaluate(executor=pool, **options)
    second = og.evaluate(**options)

    assert sorted(entry.job for entry in provider.log) == ["answer"] * 6 + ["embed"]
    assert [run.output for run in second.items] == [run.output for run in first.items]


def test_the_command_line_and_a_policy_switch_it_on(python, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "rows.csv").write_text("input,expected_output\nWhy?,settle\n")
    (tmp_path / "policy.yaml").write_text(
        "evaluate: {cache: true, metrics: [contains]}\ncontains: {min: 1}"
    )
    command = ["-m", "opengrade", "evaluate", "--task", "app:ask", "--dataset", "rows.csv"]

    assert python(*command, "--cache").returncode == 0
    assert "Cache: 1 of 1 call replayed" in python(*command, "--policy", "policy.yaml").stdout
    assert len(provider.log) == 2


def test_it_is_refused_where_no_text_may_be_kept():
    with Opengrade(capture_content=False) as og:
        with pytest.raises(ValueError, match="capture_content=False"):
            og.evaluate(dataset=ROWS, task=str, cache=True)
        with pytest.raises(ValueError, match="capture_content=False"):
            og.sweep(dataset=ROWS, task=lambda item, params: "", grid={"a": [1]}, cache=True)


def test_deleting_an_experiment_leaves_none_of_its_replies(og, endpoint, home):
    numbered(endpoint)
    task = lambda item: ask(endpoint, item.input)  # noqa: E731
    result = og.evaluate(dataset=ROWS[:1], task=task, metrics=[], cache=True)
    (file,) = (home / "call-cache").glob("*.db")
    os.utime(file, (time.time() + 3600,) * 2)  # As if a later run had added to it.

    og.delete(experiment=result.id)

    assert b"Reply 1" not in stored_bytes(home / "call-cache")
    assert run_one(og, lambda q: ask(endpoint, q), ROWS[0]["input"], cache=True).output == "Reply 2"


def test_a_damaged_cache_only_costs_calls(og, endpoint, home, caplog):
    numbered(endpoint)
    run_one(og, lambda q: ask(endpoint, q), cache=True)
    (file,) = (home / "call-cache").glob("*.db")
    file.write_bytes(b"Not a database" * 99)

    assert run_one(og, lambda q: ask(endpoint, q), cache=True).output == "Reply 2"
    assert "delete it" in caplog.text
