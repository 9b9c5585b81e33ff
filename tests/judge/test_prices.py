"""Dollars: the app's and the judge's cost, the cap on it, and the estimate of it."""

import json
import random
import subprocess
import sys
import threading

import httpx
import numpy as np
import openai
import pytest
from langchain_openai import ChatOpenAI
from llama_index.llms.openai import OpenAI as LlamaOpenAI

import opengrade
from opengrade import Judge, Opengrade
from opengrade.evidence.summary import summarize
from opengrade.pricing import Service, Tokens, cost_of, stated_cost
from opengrade.stats.totals import foretell_total
from tests.judge.endpoint import completion, first_choices, grade
from tests.judge.support import POLITE, distinct, evaluate_answers, scores
from tests.production.support import spans_of, write

OPENAI = "https://api.openai.com/v1"
CACHED = {"prompt_tokens_details": {"cached_tokens": 600}}
QUESTION = [{"input": "Refunds?"}]


def reply_with(text="Yes.", model="m", **usage):
    response = completion(text, tokens=(1000, 100))
    response.body["usage"] |= usage
    response.body["model"] = model
    return response


def app_at(base_url, *, embeds=False, **usage):
    """An app whose client has this URL, and whose requests are answered in this process."""

    def answer(request):
        if request.url.path.endswith("/embeddings"):
            return httpx.Response(
                200,
                json={
                    "data": [{"index": 0, "embedding": [1.0]}],
                    "usage": {"prompt_tokens": 500, "total_tokens": 500},
                },
            )
        return httpx.Response(200, json=reply_with(model="gpt-4o-mini-2024-07-18", **usage).body)

    def app(question: str):
        with httpx.Client(base_url=base_url, transport=httpx.MockTransport(answer)) as client:
            if embeds:
                client.post(
                    "/embeddings", json={"model": "text-embedding-3-small", "input": question}
                )
            messages = [{"role": "user", "content": question}]
            client.post("/chat/completions", json={"model": "gpt-4o-mini", "messages": messages})
        return "Yes."

    return app


def costs_of_traces(og):
    return [summarize(trace.spans).cost_usd for trace in og.traces()]


def cost_of_run(app, **settings):
    result = Opengrade(**settings).evaluate(dataset=QUESTION, task=app, metrics=[])
    return result.items[0].context.get("cost_usd")


@pytest.mark.parametrize(
    ("app", "prices", "per_million"),
    [
        (app_at(OPENAI), None, 1000 * 0.15 + 100 * 0.6),
        (app_at(OPENAI, **CACHED), None, 400 * 0.15 + 600 * 0.075 + 100 * 0.6),
        (app_at(OPENAI, total_tokens=1500), None, 1000 * 0.15 + 500 * 0.6),
        (app_at(OPENAI, embeds=True), None, 500 * 0.02 + 1000 * 0.15 + 100 * 0.6),
        (app_at(OPENAI), {"gpt-4o-mini": (1, 2)}, 1200),
        (app_at(OPENAI, **CACHED), {"gpt-4o-mini": (1, 2, 0.5)}, 900),
        (app_at(OPENAI, cost=0.5), {"gpt-4o-mini": (1, 2)}, 500_000),
        (app_at("http://localhost:1/v1"), {"gpt-4o-mini": (0, 0)}, 0),
    ],
)
def test_a_stated_cost_wins_then_the_users_prices_then_the_table(app, prices, per_million):
    assert cost_of_run(app, prices=prices) == pytest.approx(per_million / 1e6)


@pytest.mark.parametrize(
    "url", ["http://localhost:1/v1", "https://llm.example/v1", "https://api.openai.com.example/v1"]
)
def test_an_endpoint_that_borrows_a_models_name_has_no_price(url):
    assert cost_of_run(app_at(url)) is None


def test_an_embedding_with_no_price_leaves_the_cost_unknown():
    app, prices = app_at("http://localhost:1/v1", embeds=True), {"gpt-4o-mini": (1, 2)}
    og = Opengrade(prices=prices)
    (run,) = og.evaluate(dataset=QUESTION, task=app, metrics=[]).items
    assert (run.context.get("cost_usd"), run.context["total_tokens"]) == (None, 1100)
    assert costs_of_traces(og) == [None]
    assert cost_of_run(app, prices=prices | {"text-embedding-3-small": 0}) == pytest.approx(0.0012)


@pytest.mark.parametrize(("price", "cost"), [(0, pytest.approx(0.0012)), (1, None)])
def test_an_embedder_that_counts_no_tokens_has_a_cost_only_if_it_is_free(price, cost):
    def app(question: str):
        replies = httpx.MockTransport(lambda _: httpx.Response(200, json={"embedding": [1.0]}))
        with httpx.Client(transport=replies) as client:
            client.post("http://localhost:1/api/embeddings", json={"model": "e", "prompt": "Hi"})
        return app_at("http://localhost:1/v1")(question)

    assert cost_of_run(app, prices={"gpt-4o-mini": (1, 2), "e": price}) == cost


def test_the_users_prices_apply_to_another_librarys_spans_when_they_are_scored():
    og, spans = Opengrade(prices={"m": (1, 2)}), spans_of()
    counts = {"llm.token_count.prompt": 1000, "llm.token_count.completion": 100}
    spans[-1].attributes.update({"llm.model_name": "m"} | counts)
    write(og, spans)
    (run,) = og.score(og.traces(), metrics=["context_overlap"]).items
    assert run.context["cost_usd"] == pytest.approx(0.0012)


def test_a_cost_that_the_app_states_around_a_call_wins():
    def app(question: str):
        with opengrade.span("answer", attributes={"llm.cost.total": 0.25}):
            return app_at(OPENAI)(question)

    assert cost_of_run(app) == 0.25


def test_a_cost_noted_beside_a_call_is_not_added_to_its_price():
    def app(question: str):
        answer = app_at(OPENAI)(question)
        with opengrade.span("model", kind="LLM", attributes={"llm.cost.total": 0.25}):
            return answer

    assert cost_of_run(app) in (None, 0.25)


def test_the_cost_metric_gets_a_number_from_a_real_client(endpoint):
    endpoint.script = [reply_with()]
    model = ChatOpenAI(model="m", base_url=endpoint.url, api_key="made-up")
    og = Opengrade(prices={"m": (1, 2)})
    metric = {"kind": "cost", "config": {"max_usd": 0.001}}
    result = og.evaluate(dataset=QUESTION, task=model, metrics=[metric])
    assert result.items[0].results["cost"].explanation.startswith("cost_usd is 0.0012")
    assert costs_of_traces(og) == [pytest.approx(0.0012)]


def test_a_production_trace_has_its_cost():
    og = Opengrade()
    og.instrument()
    try:
        app_at(OPENAI)("Refunds?")
    finally:
        og.uninstrument()
    og.flush()
    assert costs_of_traces(og) == [pytest.approx(0.00021)]


def test_a_local_endpoint_does_not_load_the_table():
    code = (
        "import sys; from opengrade.pricing import *; "
        "assert cost_of(Tokens(1, 1), Service('gpt-4o', 'http://127.0.0.1:1/v1'), {}) is None; "
        "assert 'genai_prices' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_service_tier_has_its_own_price():
    usual, dearer = (
        cost_of(Tokens(1000, 100), Service("gpt-5", OPENAI, {"service_tier": tier}), {})
        for tier in ("auto", "priority")
    )
    assert dearer > usual


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.4}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": {"request_cost": 0.005, "total_cost": 0.006}}, 0.006),
        ({"estimated_cost": 8.775e-06}, 8.775e-06),
        ({"cost_in_usd_ticks": 2 * 10**8}, 0.02),
        ({"cost": "free"}, None),
    ],
)
def test_the_costs_that_providers_state(usage, cost):
    assert stated_cost(usage) == cost


@pytest.mark.parametrize("prices", [(1, 2), {"m": "1"}, {"m": (1, -2)}, {"m": ()}])
def test_prices_that_cannot_be_read_are_refused(prices):
    with pytest.raises(ValueError, match="million"):
        Opengrade(prices=prices)


@pytest.mark.parametrize("stated", [{}, {"cost": 0.5}])
@pytest.mark.parametrize("route", ["judge", "langchain", "llama_index"])
def test_a_judges_cached_tokens_and_stated_cost_are_on_its_bill(endpoint, route, stated):
    endpoint.script = [reply_with(grade(1), **CACHED, **stated)]
    judge = {
        "judge": lambda: Judge("gpt-4o", base_url=endpoint.url),
        "langchain": lambda: ChatOpenAI(model="gpt-4o", base_url=endpoint.url, api_key="x"),
        "llama_index": lambda: LlamaOpenAI(model="gpt-4o", api_base=endpoint.url, api_key="x"),
    }[route]()
    result = evaluate_answers(Opengrade(judge=judge, prices={"gpt-4o": (1, 2, 0.5)}), POLITE)
    assert result.experiment.judge_usage.cost_usd == pytest.approx(stated.get("cost", 0.0009))


def test_max_usd_caps_the_bill_at_any_concurrency(judged, endpoint):
    endpoint.delay = 0.01
    result = judged(POLITE, *distinct(40), prices=(2, 10), max_usd=0.06, max_concurrency=16)
    assert len(endpoint.calls) == 23  # at 0.0026 each
    assert result.experiment.judge_usage.cost_usd == pytest.approx(23 * 0.0026)
    assert sum(score.label == "ERROR" for score in scores(result)) == 17
    assert "max_usd=0.06" in result.summary()


def test_calls_far_from_the_cap_go_side_by_side(judged, endpoint):
    together = threading.Barrier(3, timeout=30)
    endpoint.script = [grade(1), lambda call: [together.wait(), grade(1)][1]]
    assert judged(POLITE, *distinct(4), prices=(2, 10), max_usd=1).metrics == {"polite": 1}


def test_max_usd_is_refused_where_the_price_is_unknown(judged, endpoint):
    with pytest.raises(ValueError, match="max_usd needs the price of 'gpt-4o'"):
        judged(POLITE, model="gpt-4o", max_usd=1)
    assert endpoint.calls == []


def test_max_usd_stops_a_judge_that_counts_no_tokens(judged, endpoint):
    endpoint.script = [completion(grade(1), tokens=None)]
    assert "no known cost" in judged(POLITE, *distinct(5), prices=(1, 1), max_usd=1).summary()
    assert len(endpoint.calls) == 1


@pytest.fixture
def billed(endpoint):
    """The endpoint as an app's model and a judge, and the dollars of each of its calls."""
    bill = []

    def reply(call):
        text = first_choices(call) if "response_format" in call.body else call.prompt[:200]
        tokens = len(call.raw) // 4, len(text) // 4
        bill.append((tokens[0] * 2 + tokens[1] * 10) / 1e6)
        return completion(text, tokens=tokens)

    client = openai.OpenAI(base_url=endpoint.url, api_key="made-up")

    def app(question: str):
        messages = [{"role": "user", "content": question}]
        return client.chat.completions.create(model="m", messages=messages)

    endpoint.script = [reply]
    with client:
        yield Opengrade(judge=Judge("m", base_url=endpoint.url), prices={"m": (2, 10)}), app, bill


@pytest.mark.parametrize("seed", range(3))
def test_the_estimates_interval_holds_the_real_bill(billed, seed):
    og, app, bill = billed
    rng = random.Random(seed)
    dataset = [{"input": f"{n} " + "word " * int(rng.lognormvariate(6, 0.6))} for n in range(40)]
    run = {"dataset": dataset, "task": app, "metrics": ["answer_relevance"]}
    estimate = og.estimate(**run)
    assert (len(bill), estimate.calls.expected, estimate.app.calls.expected) == (10, 80, 40)
    assert og.client.experiments.list() == og.traces() == []
    bill.clear()
    og.evaluate(**run)
    assert estimate.cost_usd.low < sum(bill) < estimate.cost_usd.high < 4 * sum(bill)
    assert og.estimate(**run).cost_usd == estimate.cost_usd, "cached verdicts would look cheap"


@pytest.mark.parametrize("sigma", [0.1, 0.5, 1.0])
def test_five_items_give_bounds_that_hold_95_totals_in_100(sigma):
    costs = np.random.default_rng(0).lognormal(0, sigma, (1000, 200))
    bounds = [foretell_total(row[:5].tolist(), 200) for row in costs]
    assert np.mean([b.low <= t <= b.high for b, t in zip(bounds, costs.sum(1), strict=True)]) > 0.94


def test_an_estimate_tries_whole_conversations(billed):
    og, app, bill = billed
    dataset = [{"turns": [{"input": f"Order {n}?"}, {"input": "And then?"}]} for n in range(20)]
    estimate = og.estimate(dataset=dataset, task=app, metrics=["answer_relevance"], items=2)
    assert (len(bill), estimate.n_sampled, estimate.calls.expected) == (8, 4, 80)


def test_an_estimate_says_what_it_cannot_tell():
    estimate = Opengrade().estimate(dataset=QUESTION, task=app_at("http://localhost:1/v1"))
    assert (estimate.tokens.expected, estimate.cost_usd) == (1100, None)
    assert "prices=" in str(estimate)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        Opengrade().estimate(dataset=QUESTION, task=lambda item: 1 / 0)


def test_the_command_estimates_with_prices_from_the_environment(endpoint, tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text("def ask(question):\n    return question\n")
    (tmp_path / "q.csv").write_text("input\n" + "".join(f"Question {n}?\n" for n in range(20)))
    monkeypatch.setenv("OPENGRADE_JUDGE_MODEL", "m")
    monkeypatch.setenv("OPENGRADE_JUDGE_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENGRADE_PRICES", '{"m": [2, 10]}')
    words = "evaluate --task app:ask --dataset q.csv --metrics answer_relevance --estimate --json"
    printed = subprocess.check_output(
        [sys.executable, "-m", "opengrade", *words.split()], cwd=tmp_path
    )
    assert json.loads(printed)["cost_usd"]["expected"] == pytest.approx(20 * 0.0026)
    assert len(endpoint.calls) == 5
