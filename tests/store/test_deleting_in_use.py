"""Deleting a user after the monitor, scoring, feedback and test cases have all had their text."""

import json
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

import opengrade
from opengrade.cli import app
from opengrade.server import create_app
from opengrade.store import open_store
from tests.production.support import POLICY, spans_of, write
from tests.store.searching import bytes_in_folder, bytes_in_tables
from tests.store.servers import running

pytestmark = pytest.mark.usefixtures("quiet")
SECRET = "zanzibar"


@pytest.fixture(params=["sqlite", "postgresql", "http"])
def held(request, home, monkeypatch):
    """Points Opengrade at each kind of store, and gives a function for all the bytes kept."""
    uri = request.getfixturevalue("new_postgres")() if request.param == "postgresql" else None

    def everything():
        return (
            (bytes_in_folder(home) + (bytes_in_tables(uri) if uri else b""))
            .lower()
            .decode("latin1")
        )

    if request.param == "http":
        with running(create_app(open_store(None, home=home / "server"))) as url:
            monkeypatch.setenv("OPENGRADE_TRACKING_URI", url)
            yield everything
    else:
        monkeypatch.setenv("OPENGRADE_TRACKING_URI", uri or "")
        yield everything


def ask(og, user, text, crashes=False):
    with og.span("ask", input=f"Is {text} covered?") as span:
        og.set_user(user)
        og.set_retrieval_documents([{"id": "refunds", "text": POLICY}])
        if crashes:
            raise KeyError(text)
        og.set_output(f"{text} is not. {POLICY}")
    return span.trace_id


def monitor(endpoint, *more):
    judge = {"model": "mock", "base_url": endpoint.url}
    policy = {"metrics": ["groundedness", "context_overlap"], "judge": judge}
    Path("monitor.yaml").write_text(json.dumps({"monitor": policy | {"max_calls_per_day": 50}}))
    done = CliRunner().invoke(app, ["monitor", "--policy", "monitor.yaml", "--once", *more])
    assert done.exit_code == 0, done.output


def quoting(endpoint):
    """Make the judge's reasons quote the secret wherever it reads it."""

    def reply(request):
        reason = SECRET if SECRET in json.dumps(request) else "Fine."
        return json.loads(json.dumps(endpoint.approval(request)).replace("Fine.", reason))

    endpoint.reply = reply


def echo(item, output):
    return {"score": 0, "explanation": output}


def broken(item, output):
    raise ValueError(output)


def test_a_users_text_goes_from_all_that_scored_it(held, endpoint, home):
    quoting(endpoint)
    og = opengrade.Opengrade(judge=opengrade.Judge("other", base_url=endpoint.url))
    anns, bobs = ask(og, "ann", SECRET), ask(og, "bob", "bicycle")
    with pytest.raises(KeyError):
        ask(og, "ann", SECRET, crashes=True)
    for trace_id in (anns, bobs):
        og.log_feedback(False, trace_id=trace_id, comment=SECRET, user_id="ann")
    og.flush()
    monitor(endpoint, "--backlog")
    before = og.traces()
    first = og.score(before, metrics=["groundedness", echo, broken], name="first")
    og.score(before, metrics=["answer_relevance", echo], baseline=first).summary()
    og.score(og.traces(user_id="ann"), metrics=[broken])
    with og:
        opengrade.evaluate_experiment(first.id, ["answer_relevance"])
    assert SECRET.encode() in bytes_in_folder(home / "judge-cache")

    left = og.delete(user_id="ann").remaining
    assert {each.what for each in left} <= {"the judge's cache on other machines"}
    og.log_feedback(False, trace_id=bobs, comment=SECRET, user_id="ann")  # it was on its way
    with pytest.raises(opengrade.OpengradeAPIError, match="2 of these traces have been deleted"):
        og.score(before, metrics=[echo])
    og.flush()
    monitor(endpoint)
    assert SECRET not in held()
    assert "bicycle" in held()
    assert len(og.get_experiment(first.id).items) == 1

    again = ask(og, "ann", "a new question")
    og.log_feedback(False, trace_id=again, user_id="ann")
    assert [trace.id for trace in og.traces(failed="user_feedback")] == [again]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_test_cases_are_listed_even_after_their_traces_were_pruned(held, is_pruned):
    og = opengrade.Opengrade()
    ask(og, "ann", SECRET)
    ask(og, "bob", "bicycle")
    added = og.client.datasets.create(name="added")
    case = og.client.datasets.add_trace(added.id, og.traces(user_id="ann")[0])
    result = og.evaluate(dataset=opengrade.load_dataset(og.traces()), task=str, metrics=[])
    if is_pruned:
        assert og.prune("0s").deleted == {"traces": 2}
    for _ in range(2):
        assert ["test cases" in each.what for each in og.delete(user_id="ann").remaining] == [1, 1]
    og.client.datasets.remove_item(added.id, case.id)
    og.delete(experiment=result)
    og.delete(dataset=result.experiment.dataset_id)
    assert og.delete(user_id="ann").remaining == []
    assert SECRET not in held()


@pytest.mark.parametrize("way", ["csv", "jsonl", "yaml", "stored", "corrected"])
def test_a_test_case_is_listed_whichever_way_it_came(og, way):
    ask(og, "ann", SECRET)
    if way in ("stored", "corrected"):
        made = og.client.datasets.create_with_items(name="seen", items=og.traces())
        if way == "corrected":
            [new] = opengrade.load_dataset([{"id": made.items[0].id, "input": SECRET}])
            og.client.datasets.update_item(made.id, new)
    else:
        opengrade.save_dataset(og.traces(), f"seen.{way}")
        og.evaluate(dataset=f"seen.{way}", task=str, metrics=[])
    [cases] = og.delete(user_id="ann").remaining
    assert "test cases in 'seen'" in cases.what


def test_an_experiment_that_ran_an_app_on_scored_traces_is_listed(held):
    og = opengrade.Opengrade()
    ask(og, "ann", SECRET)
    scored = og.score(og.traces(), metrics=["context_overlap"]).experiment.dataset_id
    replay = og.evaluate(dataset=scored, task=lambda item: item.input, metrics=[], name="replay")
    for _ in range(2):
        assert "traces of the experiment 'replay'" in str(og.delete(user_id="ann"))
    og.delete(experiment=replay)
    assert og.delete(user_id="ann").remaining == []
    assert SECRET not in held()


def test_a_backup_is_listed_for_a_user_whose_traces_were_pruned(og, home):
    ask(og, "ann", SECRET)
    og.prune("0s")
    (home / "opengrade.db.backup-0001").touch()
    [backup] = og.delete(user_id="ann").remaining
    assert "backup-0001" in backup.what


def test_the_monitor_judges_a_trace_once_across_restarts_and_late_spans(held, endpoint):
    og = opengrade.Opengrade()
    monitor(endpoint)
    (root, search, call), whole = spans_of(), spans_of()
    write(og, [call], whole)
    monitor(endpoint)
    assert len(endpoint.requests) == 1
    write(og, [root, search])
    monitor(endpoint)
    search.span_id, search.start_ns = "4" * 16, time.time_ns()
    write(og, [search])
    monitor(endpoint, "--backlog")
    assert len(endpoint.requests) == 2
    assert [[s.value for s in trace.scores] for trace in og.traces()] == [[1, 1]] * 2
