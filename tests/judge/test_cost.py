"""What judging costs: the cache, the cap, the concurrency limit and the bill."""

import subprocess
import sys
import threading
from dataclasses import replace

import pytest

import opengrade
from opengrade import Judge, Opengrade
from tests.judge.endpoint import completion, grade, openai_error
from tests.judge.support import POLITE, distinct, evaluate_answers, only, scores, stored_bytes

RAG_METRICS = ["groundedness", "correctness", "context_precision", "context_recall"]


def test_a_second_run_on_the_same_outputs_makes_no_call(judged, endpoint):
    first = judged(RAG_METRICS, *distinct(3))
    paid = len(endpoint.calls)
    second = judged(RAG_METRICS, *distinct(3))
    assert len(endpoint.calls) == paid
    assert scores(second) == scores(first)
    usage = second.experiment.judge_usage
    assert (usage.calls, usage.cached, usage.cost_usd) == (0, 12, 0)


def test_a_new_index_with_new_ids_is_not_judged_again(judged, endpoint):
    for id_ in ("3f2a", "9c1b"):
        judged(RAG_METRICS, {"documents": [{"id": id_, "text": "Five days."}]})
    assert len(endpoint.calls) == 3


@pytest.mark.parametrize(
    ("metric", "row", "settings"),
    [
        (replace(POLITE, criteria="The answer is kind."), {}, {}),
        (replace(POLITE, model="other"), {}, {}),
        (POLITE, {"answer": "No."}, {}),
        (POLITE, {"query": "refund time"}, {}),
        (POLITE, {}, {"model": "other"}),
        (POLITE, {}, {"temperature": 0.5}),
        (POLITE, {}, {"extra_body": {"reasoning_effort": "low"}}),
        (POLITE, {}, {"headers": {"x-provider": "other"}}),
        (POLITE, {}, {"cache": False}),
    ],
)
def test_whatever_could_change_a_verdict_asks_again(judged, endpoint, metric, row, settings):
    judged(POLITE)
    judged(metric, row, **settings)
    assert len(endpoint.calls) == 2


def test_scores_of_another_judge_or_criterion_are_not_compared(judged, og):
    def status(result):
        return og.compare(result, baseline).metrics[0].status

    baseline = judged(POLITE, *distinct(6))
    assert status(judged(POLITE, *distinct(6), api_key="rotated", timeout=9)) == "unchanged"
    assert status(judged(POLITE, *distinct(6), model="other")) == "config_mismatch"
    assert status(judged(replace(POLITE, levels={1: "warm"}), *distinct(6))) == "config_mismatch"


def test_equal_questions_in_flight_share_one_call(judged, endpoint):
    endpoint.delay = 0.1
    assert judged(POLITE, *[{}] * 6).metrics == {"polite": 1}
    assert len(endpoint.calls) == 1


def test_a_failure_is_not_cached(judged, endpoint):
    endpoint.script = ["Sorry.", grade(1)]
    assert [only(judged(POLITE, max_retries=0)).value for _ in range(2)] == [None, 1]


def test_a_damaged_or_unwritable_cache_only_costs_calls(judged, endpoint, home):
    judged(POLITE)
    [entry] = (home / "judge-cache").glob("[!.]*")
    entry.write_text('{"sco')
    assert only(judged(POLITE)).value == 1
    entry.unlink()
    entry.mkdir()
    assert only(judged(POLITE)).value == 1
    assert len(endpoint.calls) == 3


def test_processes_share_the_cache(judged, endpoint, pytestconfig):
    code = (
        "from opengrade import Judge, Opengrade; from tests.judge.support import *; "
        f"og = Opengrade(judge=Judge('m', base_url={endpoint.url!r})); "
        "assert [s.value for s in scores(evaluate_answers(og, POLITE, *distinct(20)))] == [1] * 20"
    )
    command = [sys.executable, "-c", code]
    processes = [subprocess.Popen(command, cwd=pytestconfig.rootpath) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert judged(POLITE, *distinct(20)).experiment.judge_usage.calls == 0


def test_hidden_content_stays_out_of_the_cache_which_still_works(endpoint, home):
    marker = "PRIVATE-4711"
    endpoint.script = [grade(1, f"It says {marker}.")]
    og = Opengrade(judge=Judge("m", base_url=endpoint.url), capture_content=False)
    for _ in range(2):
        assert only(evaluate_answers(og, POLITE, {"input": marker, "answer": marker})).value == 1
    og.flush()
    assert len(endpoint.calls) == 1
    assert marker.encode() not in stored_bytes(home)


def test_hidden_content_stays_out_of_the_message_that_stops_judging(endpoint, home):
    endpoint.script = [lambda call: openai_error(403, f"Not allowed: {call.piece('output')}")]
    og = Opengrade(judge=Judge("m", base_url=endpoint.url), capture_content=False)
    assert "API key" in evaluate_answers(og, POLITE, {"answer": "PRIVATE-4711"}).summary()
    og.flush()
    assert b"PRIVATE-4711" not in stored_bytes(home)


def test_max_calls_caps_a_run_and_the_next_one_goes_on_from_there(judged, endpoint):
    result = judged(POLITE, *distinct(10), max_calls=6)
    errors = [score for score in scores(result) if score.label == "ERROR"]
    assert (len(endpoint.calls), len(errors)) == (6, 4)
    assert "max_calls=6" in errors[0].explanation
    assert "max_calls=6" in result.summary()
    assert [s.value for s in scores(judged(POLITE, *distinct(10), max_calls=6))] == [1] * 10
    assert len(endpoint.calls) == 10


def test_the_judge_has_its_own_concurrency(judged, endpoint):
    together = threading.Barrier(3, timeout=30)
    endpoint.script = [lambda call: [together.wait(), grade(1)][1]]
    assert judged(POLITE, *distinct(9), max_concurrency=3).metrics == {"polite": 1}
    assert endpoint.most_in_flight == 3


def test_judging_overlaps_with_the_tasks(endpoint):
    judging = threading.Event()
    endpoint.script = [lambda call: judging.set() or grade(1)]
    result = Opengrade(judge=Judge("m", base_url=endpoint.url)).evaluate(
        dataset=[{"input": "first"}, {"input": "last"}],
        task=lambda item: item.input == "first" or judging.wait(30),
        metrics=[POLITE],
    )
    assert [run.output for run in result.items] == [True, True]


@pytest.mark.parametrize(("prices", "cost"), [(None, None), ((2.0, 10.0), 0.0052)])
def test_the_judges_tokens_time_and_cost_are_apart_from_the_apps(endpoint, prices, cost):
    def app(item):
        with opengrade.span("model", kind="LLM", attributes={"llm.token_count.total": 100}):
            return item.input

    endpoint.delay = 0.5
    og = Opengrade(judge=Judge("m", base_url=endpoint.url, prices=prices))
    result = og.evaluate(dataset=[{"input": "a"}, {"input": "b"}], task=app, metrics=[POLITE])
    usage = result.experiment.judge_usage
    assert (usage.calls, usage.prompt_tokens, usage.completion_tokens) == (2, 1600, 200)
    assert usage.cost_usd == pytest.approx(cost)
    assert [run.context["total_tokens"] for run in result.items] == [100, 100]
    assert max(run.latency_ms for run in result.items) < 500
    assert [len(trace.spans) for trace in og.traces()] == [2, 2]


def test_thinking_that_is_only_in_the_total_is_billed(judged, endpoint):
    response = completion(grade(1))
    response.body["usage"]["total_tokens"] += 500
    endpoint.script = [response]
    assert judged(POLITE).experiment.judge_usage.completion_tokens == 600


@pytest.mark.parametrize("tokens", [None, (0, 0)])
def test_tokens_that_a_server_does_not_report_are_unknown(judged, endpoint, tokens):
    endpoint.script = [grade(1), completion(grade(1), tokens=tokens)]
    usage = judged(POLITE, *distinct(2), prices=(1, 1)).experiment.judge_usage
    assert (usage.prompt_tokens, usage.cost_usd) == (None, None)


@pytest.mark.parametrize(("model", "cost"), [("m", 0.0009), ("large", None)])
def test_prices_are_not_applied_to_another_model(judged, model, cost):
    usage = judged(replace(POLITE, model=model), prices=(1, 1)).experiment.judge_usage
    assert usage.cost_usd == pytest.approx(cost)


def test_a_run_without_a_judge_loads_none_of_it():
    code = (
        "import sys, opengrade; opengrade.evaluate(dataset=[{'input': 'a'}], task=str); "
        "assert not {'opengrade.judge', 'opengrade.metrics.judged'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
