import asyncio
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

import opengrade
from opengrade.models.errors import OpengradeError
from tests.engine.apps import answer, number, rows

ROOT = Path(__file__).parents[2]
EXACT = ["exact_match"]
STALLS_AT_30 = """
import sys, time
import opengrade
from tests.engine.apps import answer, number, rows

def task(item):
    if number(item) >= 30:
        print("stalled", flush=True)
        time.sleep(600)
    return answer(item)

opengrade.evaluate(
    dataset=rows(100), task=task, metrics=["exact_match"], name="long",
    max_concurrency=int(sys.argv[1]),
)
"""


def counted(calls, task=answer):
    def count(item):
        calls.append(item.id)
        return task(item)

    return count


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, "cancelled"), (signal.SIGKILL, "running")]
)
def test_a_stopped_process_keeps_its_runs_and_resumes_with_the_rest(og, how, status, concurrency):
    with subprocess.Popen(
        [sys.executable, "-c", STALLS_AT_30, str(concurrency)],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdout.readline()
        time.sleep(1)
        process.send_signal(how)
        process.wait(30)
    stored = og.get_experiment("long")
    assert (stored.status, len(stored.items)) == (status, 30)

    calls = []
    result = og.evaluate(
        dataset=rows(100), task=counted(calls), metrics=EXACT, name="long", resume=True
    )
    assert calls == [f"q{n}" for n in range(30, 100)]
    assert (result.id, result.status, len(result.items)) == (stored.id, "completed", 100)
    assert result.metrics == og.get_experiment("long").metrics == {"exact_match": 1.0}


def test_cancelling_an_awaitable_twin_keeps_what_finished(og):
    async def main():
        stalled = asyncio.Event()

        async def task(item):
            if number(item) == 3:
                stalled.set()
                await asyncio.sleep(600)
            return answer(item)

        running = asyncio.create_task(og.aevaluate(dataset=rows(9), task=task, name="x"))
        await stalled.wait()
        running.cancel()
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    stored = og.get_experiment("x")
    assert (stored.status, len(stored.items)) == ("cancelled", 3)


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_stuck_item_times_out_and_the_others_are_scored(og, is_async, concurrency):
    release, calls = threading.Event(), []

    def blocking(item):
        return answer(item) if number(item) else release.wait(60)

    async def awaiting(item):
        calls.append(item.id)
        return answer(item) if number(item) else await asyncio.sleep(60)

    result = og.evaluate(
        dataset=rows(10),
        task=awaiting if is_async else counted(calls, blocking),
        metrics=EXACT,
        item_timeout=1,
        max_concurrency=concurrency,
    )
    release.set()
    assert [run.error.split(":")[0] for run in result.errors] == ["TimeoutError"]
    assert result.metrics["exact_match"] == 0.9
    assert len(calls) == 10


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_coroutine_that_blocks_its_loop_times_out_alone(og, concurrency):
    release = threading.Event()

    async def task(item):
        await asyncio.sleep(0.01)
        return release.wait(60) if number(item) == 2 else answer(item)

    result = og.evaluate(
        dataset=rows(10), task=task, metrics=EXACT, item_timeout=1, max_concurrency=concurrency
    )
    release.set()
    assert [run.item.id for run in result.errors] == ["q2"]
    assert result.metrics["exact_match"] == 0.9


def test_runs_are_stored_while_scoring_lags_far_behind(og):
    def waits_for_the_store(item, output):
        while og.runtime.store.count_runs(og.client.experiments.list()[0].id) < 3000:
            time.sleep(0.05)
        return 1

    def lagging(item, output):
        return waits_for_the_store(item, output) if number(item) < 2 else 1

    result = og.evaluate(
        dataset=rows(3000), task=answer, metrics=[lagging], max_concurrency=2, timeout=60
    )
    assert {run.scores["lagging"] for run in result.items} == {1}


def test_a_process_that_exits_without_finishing_stores_its_last_runs(og):
    code = (
        "import opengrade\n"
        "opengrade.start_experiment('x', dataset=[{'input': 'q'}]).run_task(lambda item: 'a')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [run.output for run in og.get_experiment("x").items] == ["a"]


def test_the_process_exits_while_a_task_is_still_stuck():
    code = (
        "import threading, opengrade\n"
        "opengrade.evaluate(dataset=[{'input': 'q'}], item_timeout=0.1,"
        " task=lambda item: threading.Event().wait())"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


def test_resuming_runs_errors_again_and_fills_in_missing_scores(og):
    scored = []

    def quality(item, output):
        scored.append(item.id)
        if scored == ["q0", "q1"]:
            raise ConnectionError
        return 1

    def flaky(item):
        return 1 / 0 if number(item) == 2 else answer(item)

    arguments = {"dataset": rows(4), "metrics": [quality], "name": "x", "resume": True}
    assert og.evaluate(task=flaky, **arguments).metrics["quality"] == pytest.approx(2 / 3)
    calls = []
    result = og.evaluate(task=counted(calls), **arguments)
    assert calls == ["q2"]
    assert sorted(scored[3:]) == ["q1", "q2"]
    assert result.metrics["quality"] == 1
    assert result.experiment_metrics["opengrade.error_rate"] == 0


def test_an_output_is_kept_when_its_scoring_is_interrupted(og):
    def quality(item, output):
        if interrupt:
            raise KeyboardInterrupt
        return 1

    calls, interrupt = [], True
    arguments = {"dataset": rows(3), "task": counted(calls), "metrics": [quality], "name": "x"}
    with pytest.raises(KeyboardInterrupt):
        og.evaluate(**arguments)
    interrupt = False
    assert og.evaluate(**arguments, resume=True).metrics["quality"] == 1
    assert calls == ["q0", "q1", "q2"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"params": {"k": 2}}, r"params differ \(k\)"),
        ({"metrics": ["contains"]}, "metrics differ"),
        ({"repeats": 2}, "repeats=1"),
        ({"doc_id": "source"}, "doc_id"),
        ({"corpus": {"refunds": "Refunds take a week."}}, "corpus"),
    ],
)
def test_resuming_refuses_other_settings(og, change, message):
    arguments = {"dataset": rows(2), "task": answer, "metrics": EXACT, "params": {"k": 1}}
    og.evaluate(name="x", **arguments)
    with pytest.raises(ValueError, match=message):
        og.evaluate(name="x", resume=True, **arguments | change)
    assert og.get_experiment("x").status == "completed"


def test_resuming_refuses_to_start_over_because_the_dataset_was_edited(og):
    og.start_experiment("x", dataset=rows(2))
    with pytest.raises(ValueError, match="dataset has been edited"):
        og.evaluate(dataset=rows(3), task=answer, name="x", resume=True)


def test_resuming_refuses_to_mix_settings_with_a_rescored_metric(og):
    arguments = {"dataset": rows(2), "task": answer, "metrics": EXACT, "name": "x"}
    og.evaluate(**arguments)
    og.evaluate_experiment("x", [{"kind": "exact_match", "config": {"case_sensitive": False}}])
    with pytest.raises(ValueError, match="metrics differ"):
        og.evaluate(**arguments, resume=True)


def test_resuming_refuses_a_promoted_experiment(og):
    og.client.experiments.set_alias("prod", og.evaluate(dataset=rows(2), task=answer, name="x").id)
    with pytest.raises(ValueError, match="alias 'prod'"):
        og.evaluate(dataset=rows(2), task=answer, name="x", resume=True)


def test_resuming_allows_logged_params_and_shows_a_changed_commit(og):
    def task(item):
        opengrade.log_params(model="m")
        return answer(item)

    og.evaluate(dataset=rows(2), task=task, name="x", git={"commit": "a" * 40})
    result = og.evaluate(
        dataset=rows(2), task=task, name="x", git={"commit": "b" * 40}, resume=True
    )
    assert "bbbbbbb" in result.summary()


def test_a_sweep_resumes_where_it_stopped(og):
    calls, stop = [], [(2, "q1")]

    def task(item, params):
        if (params["k"], item.id) in stop:
            raise KeyboardInterrupt
        calls.append((params["k"], item.id))
        return answer(item)

    arguments = {"dataset": rows(3), "task": task, "grid": {"k": [1, 2, 3]}, "name": "s"}
    with pytest.raises(KeyboardInterrupt):
        og.sweep(**arguments, metrics=EXACT)
    stop.clear()
    result = og.sweep(**arguments, metrics=EXACT, resume=True)
    assert calls == [(k, f"q{n}") for k in (1, 2, 3) for n in range(3)]
    assert [run.value("exact_match") for run in result.runs] == [1, 1, 1]
    assert len(og.client.experiments.list()) == 3


def test_a_resumed_run_never_scores_a_stored_copy_as_if_it_were_the_tasks_object(og):
    @dataclass
    class Reply:
        answer: str
        citations: list

    interruptions = [KeyboardInterrupt]

    def app(item):
        if item.id == "q39" and interruptions:
            raise interruptions.pop()
        return Reply("Thirty days.", ["refunds"])

    def cites(item, output):
        time.sleep(0.05)  # slower than the app, so that runs wait to be scored
        return bool(getattr(output, "citations", None))

    setup = {"dataset": rows(40), "task": app, "metrics": [cites], "max_concurrency": 4}
    with suppress(KeyboardInterrupt):
        og.evaluate(name="nightly", **setup)
    assert og.evaluate(name="nightly", resume=True, **setup).metrics["cites"] == 1


@pytest.mark.parametrize(
    ("output", "times_run"),
    [({"answer": "Yes", "ids": [1]}, 1), ({"answer": "Yes", "ids": (1,)}, 2)],
)
def test_an_unscored_item_runs_again_only_if_its_stored_output_differs(og, output, times_run):
    calls, faults = [], [ConnectionError()]

    def is_same(item, returned):
        if faults:
            raise faults.pop()
        return returned == output

    task = counted(calls, lambda item: output)
    for _ in range(2):
        result = og.evaluate(dataset=rows(1), task=task, metrics=[is_same], name="x", resume=True)
    assert (result.metrics["is_same"], len(calls)) == (1, times_run)


def test_resuming_takes_the_same_corpus_only(og):
    texts = {"a": "Refunds take a week.", "b": "Shipping is free."}
    setup = {"dataset": rows(2), "task": answer, "metrics": EXACT, "name": "x", "resume": True}
    first = og.evaluate(corpus=texts, **setup)
    assert og.evaluate(corpus=dict(reversed(texts.items())), **setup).id == first.id
    with pytest.raises(ValueError, match="corpus= differs"):
        og.evaluate(corpus=texts | {"a": "Refunds take a month."}, **setup)


def test_without_content_the_run_stops_when_its_judge_does(endpoint):
    def slow(item):
        time.sleep(0.05)
        return answer(item)

    def evaluate(**limit):
        judge = opengrade.Judge("small", base_url=endpoint.url, api_key="none", **limit)
        og = opengrade.Opengrade(judge=judge, capture_content=False)
        setup = {"dataset": rows(40), "metrics": ["correctness"], "name": "x", "resume": True}
        return og.evaluate(task=counted(calls, slow), **setup)

    calls = []
    with pytest.raises(OpengradeError, match=r"Judging stopped.*capture_content=False.*resume"):
        evaluate(max_calls=3)
    assert len(calls) < 30
    assert [run.scores["correctness"] for run in evaluate().items] == [1] * 40


HUNG_CHAIN = """
import faulthandler, time
from langchain_core.runnables import RunnableLambda, RunnablePassthrough

def search(question):
    faulthandler.dump_traceback_later(15, exit=True)
    time.sleep(600)

chain = {"context": search, "question": RunnablePassthrough()} | RunnableLambda(str)
"""


def test_a_step_that_hangs_in_a_parallel_chain_does_not_keep_the_command_alive(python):
    Path("app.py").write_text(HUNG_CHAIN)
    Path("questions.csv").write_text("input,expected_output\nRefunds?,Yes\n")
    Path("gate.yaml").write_text("contains: {min: 0.5}\n")
    command = "evaluate --task app:chain --dataset questions.csv --metrics contains"
    done = python("-m", "opengrade", *command.split(), "--item-timeout=2", "--policy=gate.yaml")
    assert done.returncode == 1
    assert "most recent call first" not in done.stderr


def test_work_left_in_a_pool_by_an_item_that_is_in_time_still_ends(python):
    code = (
        "import concurrent.futures, time, opengrade\n"
        "pool = concurrent.futures.ThreadPoolExecutor()\n"
        "def task(item): pool.submit(lambda: time.sleep(1) or print('logged'))\n"
        "opengrade.evaluate(dataset=[{'input': 'q'}], task=task, item_timeout=60)"
    )
    assert "logged" in python("-c", code).stdout


def test_an_answer_in_which_a_key_was_hidden_is_made_again_to_be_scored(og):
    faults = [ConnectionError()]

    def leaks(item, output):
        if faults:
            raise faults.pop()
        return "sk-proj" in output

    setup = {"dataset": rows(1), "metrics": [leaks], "name": "x", "resume": True}
    for _ in range(2):
        result = og.evaluate(task=lambda item: "sk-proj-madeUp1For2This3Test4abcdefGHIJ", **setup)
    assert result.metrics["leaks"] == 1


def test_scoring_a_log_resumes_only_with_the_same_answers(og):
    setup = {"metrics": EXACT, "name": "x", "resume": True}
    first = og.score(rows(2, answer="answer 0"), **setup)
    assert og.score(rows(2, answer="answer 0"), **setup).id == first.id
    with pytest.raises(ValueError, match="other answers"):
        og.score(rows(2, answer="answer 1"), **setup)


def test_the_process_exits_while_a_metric_hangs_in_a_pool_of_its_own(python):
    code = (
        "import concurrent.futures, faulthandler, threading, opengrade\n"
        "def stuck(item, output):\n"
        "    pool = concurrent.futures.ThreadPoolExecutor()\n"
        "    return pool.submit(threading.Event().wait).result()\n"
        "setup = {'dataset': [{'input': 'q'}], 'metrics': [stuck], 'timeout': 0.5}\n"
        "opengrade.evaluate(task=lambda item: 'a', **setup)\n"
        "faulthandler.dump_traceback_later(20, exit=True)"
    )
    assert python("-c", code).returncode == 0


KILLED_IN_AN_OUTAGE = """
import os, sys, time
import opengrade
from opengrade.store.retrying import StoreUnavailableError
from tests.engine.apps import answer, number, rows

og = opengrade.Opengrade()

def away(*args, **kwargs):
    raise StoreUnavailableError("Away.")

def task(item):
    if number(item) == 5:
        for name in ("write_runs", "write_scores", "write_spans", "update_experiment"):
            setattr(og.runtime.store.inner, name, away)
    time.sleep(0.05 if number(item) < 30 else 2)
    return answer(item) if number(item) < 30 else os._exit(9)

og.evaluate(
    dataset=rows(31), task=task, metrics=["exact_match"], name="x", max_concurrency=int(sys.argv[1])
)
"""


@pytest.mark.parametrize("concurrency", ["1", "4"])
def test_a_kill_during_an_outage_keeps_what_finished_in_it(og, concurrency):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_AN_OUTAGE, concurrency], cwd=ROOT)
    assert killed.returncode == 9
    calls = []
    setup = {"dataset": rows(31), "metrics": EXACT, "name": "x", "resume": True}
    assert og.evaluate(task=counted(calls), **setup).metrics["exact_match"] == 1
    assert calls == ["q30"]
