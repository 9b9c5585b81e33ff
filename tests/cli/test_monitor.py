"""`opengrade monitor`. Its judge and its webhook are mocks on the loopback address."""

import json
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from opengrade.models.traces import TraceScore
from opengrade.monitoring import arrivals
from opengrade.monitoring.state import State
from tests.production.support import spans_of, traffic, write

ONCE = "monitor --policy monitor.yaml --once"


def policy(**monitor):
    Path("monitor.yaml").write_text(json.dumps({"monitor": monitor}))


def judged(endpoint, **more):
    judge = {"model": "mock", "base_url": endpoint.url}
    policy(metrics=["groundedness", "context_overlap"], judge=judge, **more)


def scored(og, name):
    return {t.id for t in og.traces(None) if any(score.name == name for score in t.scores)}


def test_a_rise_is_told_once_everywhere_with_no_users_text(cli, og, endpoint, monkeypatch):
    monkeypatch.setenv("HOOK", f"{endpoint.url}/secret")
    policy(metrics=["context_overlap"], webhook="${HOOK}")
    traffic(og, 500, bad_every=50)
    assert cli(ONCE).stdout == ""
    ids = traffic(og, 200, bad_every=5)
    said = cli(ONCE, code=1).stdout
    assert "Failures of context_overlap rose from" in said
    assert f"/traces/{ids[-1]}" in said
    traffic(og, 200, bad_every=5)
    assert cli(ONCE).stdout == ""
    [alert], [sent] = og.runtime.store.list_alerts(og.get_project().id), endpoint.requests
    assert sent["text"] == said.strip().replace("&", "&amp;")
    assert (sent["alert"]["id"], sent["alert"]["subject"]) == (alert.id, "context_overlap")
    assert alert.usual_rate < 0.03 < 0.15 < alert.rate
    assert not any(text in json.dumps(sent) for text in ("Bananas", "order", "ann"))


def test_errors_and_thumbs_down_are_watched_too(cli, og):
    policy(metrics=[])
    ids = traffic(og, 400)
    cli(ONCE)
    thumbs = [TraceScore(id_, "user_feedback", 0.0) for id_ in ids[-20:]]
    og.runtime.store.write_trace_scores(og.get_project().id, thumbs)
    assert "Thumbs-down rose from 0.0% to 100.0%" in cli(ONCE, code=1).stdout
    write(og, *(spans_of(error="Timeout") for _ in range(20)))
    assert "Errors rose" in cli(ONCE, code=1).stdout


def test_an_alert_that_the_webhook_refused_is_sent_at_a_later_check(cli, og, endpoint):
    policy(metrics=[], webhook=f"{endpoint.url}/secret")
    write(og, *(spans_of(error="Timeout" if n > 200 else None) for n in range(230)))
    endpoint.reply = lambda request: (503, {}, {})
    assert "secret" not in cli(ONCE, code=1).output
    assert "HTTP 503" in cli(ONCE, code=3).stderr
    endpoint.reply = lambda request: {}
    assert cli(ONCE).stdout == cli(ONCE).stdout == ""
    assert len(endpoint.requests) == 3


def test_the_backlog_is_judged_only_when_asked_for(cli, og, endpoint):
    judged(endpoint, max_calls_per_day=100)
    old = set(traffic(og, 3))
    cli(ONCE)
    assert (scored(og, "context_overlap"), endpoint.requests) == (old, [])
    new = set(traffic(og, 2))
    cli(ONCE)
    assert scored(og, "groundedness") == new
    cli(f"{ONCE} --backlog")
    assert (scored(og, "groundedness"), len(endpoint.requests)) == (old | new, 5)


LIBRARY = """
class Paid:
    name = "paid"

    def score(self, output, **ignored):
        return open("log", "a").write("x")

Paid.__module__ = Paid.score.__module__ = "opik.evaluation"
paid = Paid()
"""
OWN = """
from opengrade import ScoreResult, metric

first = metric(name="first", version="1")(lambda sample: 1)
second = metric(name="second", version="1")(lambda sample: 1)

def several(dataset_item, task_outputs):
    is_sane = "Bananas" not in task_outputs["output"]
    return [ScoreResult(name="sane", value=is_sane), ScoreResult(name="length", value=7)]
"""


def test_another_librarys_metric_takes_no_backlog_and_is_paid_once(cli, og):
    Path("theirs.py").write_text(LIBRARY)
    policy(metrics=["theirs:paid"])
    old = set(traffic(og, 3))
    cli(ONCE)
    new = set(traffic(og, 2))
    cli(ONCE)
    assert scored(og, "paid") == new
    cli(f"{ONCE} --backlog")
    assert scored(og, "paid") == old | new
    exec(LIBRARY, theirs := {})
    og.score(og.traces(), metrics=[theirs["paid"]])
    assert Path("log").read_text() == "x" * 5


def test_a_new_metric_scores_the_backlog_though_an_old_one_has_its_version(cli, og):
    Path("mine.py").write_text(OWN)
    ids = set(traffic(og, 2))
    for metrics in (["mine:first"], ["mine:first", "mine:second"]):
        policy(metrics=metrics)
        cli(ONCE)
    assert scored(og, "second") == ids


def test_each_of_a_metrics_results_is_watched(cli, og):
    Path("mine.py").write_text(OWN)
    policy(metrics=["mine:several"])
    traffic(og, 200)
    cli(ONCE)
    traffic(og, 30, bad_every=1)
    assert "Failures of sane rose" in cli(ONCE, code=1).stdout


def test_the_cap_holds_across_restarts_until_the_next_day(cli, og, endpoint):
    judged(endpoint, max_calls_per_day=4)
    cli(ONCE)
    for _ in range(3):
        traffic(og, 3)
        said = cli(ONCE).stderr
    assert "daily cap" in said
    assert len(endpoint.requests) == len(scored(og, "groundedness")) == 4
    assert len(scored(og, "context_overlap")) == 9
    State.load(og.runtime).model_copy(update={"day": "2020-01-01"}).save(og.runtime)
    traffic(og, 1)
    cli(ONCE)
    assert len(endpoint.requests) == 5


def test_a_cap_in_dollars_holds(cli, og, endpoint, monkeypatch):
    monkeypatch.setenv("OPENGRADE_PRICES", '{"mock": [1000, 0]}')
    judged(endpoint, max_usd_per_day=3)
    for _ in range(2):
        traffic(og, 5)
        assert "daily cap" in cli(f"{ONCE} --backlog").stderr
    assert 0 < 0.9 * len(endpoint.requests) <= 3


def test_traces_that_an_outage_left_are_judged_later(cli, og, endpoint):
    judged(endpoint, max_calls_per_day=100)
    ids = traffic(og, 2)
    endpoint.reply = lambda request: (401, {"error": {"message": "Bad key"}}, {})
    cli(f"{ONCE} --backlog", code=3)
    endpoint.reply = endpoint.approval
    cli(ONCE)
    assert scored(og, "groundedness") == set(ids)


def test_a_trace_is_scored_once_when_it_is_whole_or_has_waited(cli, og, monkeypatch):
    Path("mine.py").write_text("def noted(item, output):\n    return open('log', 'a').write('x')\n")
    policy(metrics=["mine:noted"])
    (root, search, call), (_, *orphans) = spans_of(), spans_of()
    write(og, [call], orphans)
    cli(ONCE)
    assert not scored(og, "noted")
    for span in (root, search):
        write(og, [span])
        cli(ONCE)
        assert Path("log").read_text() == "x"
    monkeypatch.setattr(arrivals, "_PATIENCE_NS", 0)
    cli(ONCE)
    assert Path("log").read_text() == "xx"


def test_it_takes_the_sample_that_score_takes_and_no_experiments_traces(cli, og):
    policy(metrics=["context_overlap"], sample=0.3)
    traffic(og, 50)
    og.evaluate(dataset=[{"input": str(uuid.uuid4())} for _ in range(20)], task=str, metrics=[])
    cli(ONCE)
    taken = scored(og, "context_overlap")
    assert taken == {run.trace_id for run in og.score(og.traces(live=True), sample=0.3).items}


@pytest.mark.parametrize(
    ("monitor", "problem"),
    [
        ({"sample": 0.5}, "needs the key 'metrics'"),
        ({"metrics": [], "sampel": 1}, "Did you mean 'sample'"),
        ({"metrics": [], "sample": 10}, "sample"),
        ({"metrics": ["hit@3"]}, "which a trace lacks"),
        ({"metrics": [], "webhook": "slack"}, "must be a URL"),
        ({"metrics": [], "webhook": "${NOT_SET}"}, "NOT_SET is not set"),
        ({"metrics": ["groundedness"]}, "needs a judge"),
    ],
)
def test_a_policy_that_cannot_work_is_refused(cli, monitor, problem):
    policy(**monitor)
    assert problem in cli(ONCE, code=2).stderr


def test_a_judged_metric_needs_a_cap(cli, endpoint):
    judged(endpoint)
    assert "max_calls_per_day" in cli(ONCE, code=2).stderr


def test_it_runs_on_until_it_is_interrupted(folder, og):
    policy(metrics=["context_overlap"])
    traffic(og, 200)
    command = [sys.executable, "-m", "opengrade", *ONCE.split()[:3], "--every", "0.1s"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            assert "Traces scored: 200" in process.stderr.readline()
            traffic(og, 50, bad_every=1)
            assert "context_overlap rose" in process.stdout.readline()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
