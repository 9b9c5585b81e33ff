"""Whole evaluations against a shared store and against a team server."""

import multiprocessing
import time
from contextlib import ExitStack

import pytest

from opengrade import Opengrade, OpengradeConnectionError
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.writer import RunWriter
from opengrade.models.documents import Document, Stage
from opengrade.models.runs import Run
from opengrade.server import create_app
from opengrade.store import open_store
from tests.store.records import add_experiment
from tests.store.servers import port_of, running, server_process

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
fork = multiprocessing.get_context("fork")
ROWS = [{"id": f"q{n}", "input": str(n), "expected_output": str(n)} for n in range(60)]


def evaluate_in_processes(count, task, **settings):
    def work(name):
        def answer(item):
            task(item)
            return f"{name}:{item.input}"

        Opengrade(**settings).evaluate(dataset=ROWS, task=answer, metrics=["contains"], name=name)

    children = [fork.Process(target=work, args=(f"p{n}",), daemon=True) for n in range(count)]
    for child in children:
        child.start()
    return children


def assert_every_run_is_there_once(children, home):
    for child in children:
        child.join(90)
    assert [child.exitcode for child in children] == [0] * len(children)
    store = open_store(None, home=home)
    [project] = store.list_projects()
    experiments = store.list_experiments(project.id)
    assert (len(experiments), len(store.list_datasets(project.id))) == (len(children), 1)
    for experiment in experiments:
        runs = store.get_runs(experiment.id)
        assert (experiment.status, experiment.means) == ("completed", {"contains": 1.0})
        assert sorted(r.output for r in runs) == sorted(f"{experiment.name}:{n}" for n in range(60))
        traces = store.get_traces([run.trace_id for run in runs])
        assert [len(trace.spans) for trace in traces] == [1] * 60
    assert len(store.list_traces(project.id, limit=None)) == 60 * len(children)


def test_four_processes_run_experiments_on_one_new_store(home):
    children = evaluate_in_processes(4, lambda item: time.sleep(0.005))
    assert_every_run_is_there_once(children, home)


def test_eight_clients_lose_and_double_nothing_when_the_server_is_killed(tmp_path):
    halfway, killed, calls = fork.Barrier(9), fork.Event(), fork.Value("i", 0)

    def task(item):
        with calls.get_lock():
            calls.value += 1
        if item.id == "q20":
            halfway.wait(90)
        if item.id == "q40":
            killed.wait(90)
        time.sleep(0.02)

    served = tmp_path / "server"
    with server_process(served) as url:
        children = evaluate_in_processes(8, task, tracking_uri=url)
        halfway.wait(90)
        time.sleep(0.2)  # a batch is due from each about now
    killed.set()
    with server_process(served, port_of(url)):
        assert_every_run_is_there_once(children, served)
    assert calls.value == 8 * 60


def test_resume_finds_the_runs_that_finished_while_the_server_was_down(tmp_path, home, monkeypatch):
    monkeypatch.setitem(open_store.__kwdefaults__, "timeout", 1.0)
    app, calls = create_app(open_store(None, home=tmp_path / "server")), []

    def evaluate(url, task):
        og = Opengrade(tracking_uri=url)
        return og.evaluate(dataset=ROWS, task=task, metrics=["contains"], name="n", resume=True)

    def answer(item):
        calls.append(item.id)
        return item.input

    def answer_and_lose_the_server(item):
        if item.id == "q10":
            server.close()
        time.sleep(0.05)
        return answer(item)

    with ExitStack() as server:
        url = server.enter_context(running(app))
        with pytest.raises(OpengradeConnectionError, match=r"Can't reach.*kept in"):
            evaluate(url, answer_and_lose_the_server)
    assert 10 < len(calls) < 60
    with running(app, port_of(url)):
        assert evaluate(url, answer).metrics == {"contains": 1.0}
    assert calls == [row["id"] for row in ROWS]


def test_a_write_that_fails_halfway_costs_no_run_its_stages(og, monkeypatch):
    store, stages = og.runtime.store, [Stage("bm25", "RETRIEVER", [Document("d1", "text")])]
    experiment_id = add_experiment(store, og.get_project()).id
    writer = RunWriter(og.runtime, experiment_id, tuple)

    def fail(*arguments):
        raise OpengradeConnectionError("away")

    with monkeypatch.context() as patch:
        patch.setattr(store, "update_experiment", fail)
        writer.update({"status": "failed"})
        writer.add(LiveRun(None, Run("a", stages=stages), experiment_id=experiment_id))
        with pytest.raises(OpengradeConnectionError):
            writer.flush()
    writer.flush()
    assert store.get_runs(experiment_id, stages=True) == [Run("a", stages=stages)]
    assert store.get_experiment(experiment_id).status == "failed"
