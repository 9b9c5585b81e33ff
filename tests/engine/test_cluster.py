import multiprocessing
import os
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from opengrade.demo import QUESTIONS
from tests.engine.apps import answer, number, rows, searching

EXACT = ["exact_match"]


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.fixture(scope="module")
def dask():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client.get_executor()


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def essentials(result):
    return [
        (
            run.item.id,
            run.output,
            run.documents,
            run.scores,
            run.diagnosis,
            run.context.get("search_query"),
        )
        for run in result.items
    ]


@pytest.mark.parametrize("where", ["pool", "threads"])
def test_runs_spans_and_logs_come_back_from_workers(og, request, where):
    result = og.evaluate(
        dataset=rows(30, expected_doc_ids=["d0"]),
        task=searching,
        metrics=[*EXACT, "hit@1"],
        executor=request.getfixturevalue(where),
    )
    assert result.metrics == {"exact_match": 1, "hit@1": 1 / 3}
    assert result.experiment_metrics["seen"] == 1
    assert {trace.id for trace in og.traces()} == {run.trace_id for run in result.items}
    assert [score.value for trace in og.traces() for score in trace.scores] == [0.5] * 30
    assert (result.items[0].output["pid"] == os.getpid()) == (where == "threads")


def test_items_that_turn_slow_are_stored_as_they_finish(og, threads):
    stored = []

    def task(item):
        if number(item) >= 1500:
            stored.append(og.runtime.store.count_runs(og.client.experiments.list()[0].id))
            time.sleep(0.1)
            if len(stored) > 60:
                raise KeyboardInterrupt
        return answer(item)

    with pytest.raises(KeyboardInterrupt):
        og.evaluate(dataset=rows(3000), task=task, metrics=EXACT, executor=threads)
    assert max(stored) > 1510


def test_a_sweep_runs_on_workers(og, pool):
    task, grid = "tests.engine.apps:with_params", {"right": [1, 3]}
    result = og.sweep(dataset=rows(4), task=task, grid=grid, metrics=EXACT, executor=pool)
    assert [run.value("exact_match") for run in result.runs] == [0.25, 0.75]


def test_a_task_that_cannot_be_sent_is_refused_with_the_remedy(og, pool):
    with pytest.raises(TypeError, match="module:attribute"):
        og.evaluate(dataset=rows(1), task=lambda item: answer(item), executor=pool)


@pytest.mark.parametrize("app", ["chain", "engine"])
def test_a_framework_app_gives_the_same_results_on_dask(og, dask, app):
    arguments = {"dataset": QUESTIONS, "task": f"tests.engine.served:{app}", "metrics": ["hit@3"]}
    local = og.evaluate(**arguments)
    assert essentials(og.evaluate(**arguments, executor=dask)) == essentials(local)
    assert local.errors == []


def test_a_killed_worker_loses_no_item_and_doubles_none(og, dask, tmp_path):
    marker = tmp_path / "killed"
    result = og.evaluate(
        dataset=rows(60, marker=str(marker)),
        task="tests.engine.apps:kills_its_worker_once",
        metrics=EXACT,
        executor=dask,
    )
    assert marker.exists()
    assert [run.item.id for run in og.get_experiment(result).items] == [f"q{n}" for n in range(60)]
    assert result.metrics["exact_match"] == 1
    assert len(og.traces(limit=None)) == 60


def evaluate_with_killers(og, executor, count):
    task = "tests.engine.apps:always_kills_its_worker"
    setup = {"dataset": rows(count), "metrics": EXACT, "name": "x", "resume": True}
    return og.evaluate(task=task, executor=executor, **setup)


def test_an_item_that_always_kills_a_pools_worker_fails_alone_also_on_resume(og):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        for _ in range(2):
            result = evaluate_with_killers(og, executor, 40)
            assert [run.item.id for run in result.errors] == ["q7", "q20"]
            assert result.metrics["exact_match"] == 38 / 40
    assert result.errors[0].error.startswith("WorkerDiedError: item 'q7' killed its worker")


def test_an_item_that_always_kills_a_dask_worker_fails_alone(og):
    import dask
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, **options) as cluster,
        Client(cluster) as client,
    ):
        result = evaluate_with_killers(og, client.get_executor(), 10)
    assert [run.item.id for run in result.errors] == ["q7"]
    assert result.metrics["exact_match"] == 0.9


def test_no_item_is_blamed_for_workers_that_cannot_start(og):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, os._exit, (1,)) as pool, pytest.raises(BrokenExecutor):
        evaluate_with_killers(og, pool, 5)
    assert og.get_experiment("x").items == []


def test_a_dask_worker_gets_whole_conversations(og, dask):
    chats = [{"turns": [f"a{n}", "b"]} for n in range(12)]
    result = og.evaluate(dataset=chats, task="tests.agents.chat_apps:counting", executor=dask)
    assert [run.output for run in result.items][1::2] == [f"b(a{n},a{n}())" for n in range(12)]
