"""Deleting and pruning: what goes, what is listed as remaining, and what can't come back."""

import json
import os
import time
from contextlib import closing

import pytest
from typer.testing import CliRunner

from opengrade import Opengrade, OpengradeAPIError
from opengrade.cli import app
from opengrade.models.attributes import SESSION_ID, USER_ID
from opengrade.models.base import new_id
from opengrade.models.deletion import Selection
from opengrade.models.plain import dumps
from opengrade.models.runs import Run
from opengrade.models.traces import TraceScore
from opengrade.server import create_app
from opengrade.store import open_store
from tests.store.records import add_experiment, dataset, item, span
from tests.store.searching import bytes_in_folder, bytes_in_tables
from tests.store.servers import running

pytestmark = pytest.mark.usefixtures("quiet")
DAY_NS = 86_400 * 10**9
ROWS = [{"input": "Refunds?", "expected_output": "Yes"}]


@pytest.fixture(params=["sqlite", "postgresql", "http"])
def anywhere(request, home):
    """An instance on each kind of store, and a function that gives all the bytes that it holds."""
    uri = request.getfixturevalue("new_postgres")() if request.param == "postgresql" else None

    def held():
        return (bytes_in_folder(home) + (bytes_in_tables(uri) if uri else b"")).lower()

    if request.param == "http":
        with running(create_app(open_store(None, home=home / "server"))) as url:
            yield Opengrade(tracking_uri=url), held
    else:
        yield Opengrade(tracking_uri=uri), held


def chat(og, user, text):
    """One trace, whose spans arrive apart. Only the last names the user."""
    with og.span("request", input=f"{text}?") as request:
        with og.span("search", kind="RETRIEVER", input=f"{text} " * 200):
            pass
        og.flush()
        og.set_user(user)
        og.set_output(f"{text}!")
        og.log_feedback(False, comment=f"{text}...", user_id=user)
    og.flush()
    return request.trace_id


def score_traces(og, texts):
    """Store what scoring traces does: a dataset and runs that carry their ids, and scores."""
    store, project = og.runtime.store, og.get_project()
    items = [item(id_, input=text, source_trace_id=id_) for id_, text in texts.items()]
    made = store.save_dataset(dataset(project, name="traces"), items)
    experiment = add_experiment(store, project, dataset_id=made.id, n_items=len(items))
    runs = [Run(id_, output=text, trace_id=id_) for id_, text in texts.items()]
    store.write_runs(experiment.id, runs)
    scores = [TraceScore(id_, "m", 1, "PASS", text, metric="m1") for id_, text in texts.items()]
    store.write_trace_scores(project.id, scores)
    return experiment, runs


def test_a_deleted_users_text_is_in_no_file_and_no_table(anywhere, home):
    og, held = anywhere
    texts = {chat(og, user, f"{user}-said"): f"{user}-said" for user in ("ann", "bob", "ann", "cy")}
    anns = [id_ for id_, text in texts.items() if text == "ann-said"]
    og.log_feedback(True, trace_id=list(texts)[1], comment="ann-said", user_id="ann")
    (home / "judge-cache").mkdir(parents=True)
    (home / "judge-cache" / "new").write_text("ann-said")
    (home / "judge-cache" / "old").write_text("from last year")
    os.utime(home / "judge-cache" / "old", (0, 0))
    experiment, runs = score_traces(og, texts)
    refused = home / "outbox" / "server" / "1.write_spans.refused"
    refused.parent.mkdir(parents=True)
    unsent = [span(u, attributes={USER_ID: u, "said": f"{u}-said"}) for u in ("ann", "dan")]
    refused.write_bytes(dumps({"project_id": og.get_project().id, "spans": unsent}))

    plan = og.delete(user_id="ann", dry_run=True)
    assert b"ann-said" in held()
    assert len(og.traces()) == 4
    done = og.delete(user_id="ann")
    counts = {"runs": 2, "traces": 2, "scores": 5, "cache files": 1, "unsent records": 1}
    assert plan.deleted == done.deleted == counts
    is_shared = og.settings.tracking_uri is not None
    assert [each.what for each in done.remaining] == [
        "the judge's cache on other machines"
    ] * is_shared

    og.runtime.store.write_runs(experiment.id, runs)  # the scoring was still under way
    og.runtime.store.write_spans(og.get_project().id, [span(anns[0], name="ann-said")])
    og.log_feedback(True, trace_id=anns[0], comment="ann-said")
    og.flush()
    left = held()
    assert b"ann-said" not in left
    assert b'"ann"' not in left
    assert all(text in left for text in (b"bob-said", b"cy-said", b"dan-said", b"last year"))
    assert [run.item.input for run in og.get_experiment(experiment.id).items] == [
        "bob-said",
        "cy-said",
    ]


def test_the_file_keeps_no_copy_in_pages_that_were_split_or_replaced(og, home):
    for n in range(40):
        chat(og, "ann" if n % 2 else "bob", f"{'ann' if n % 2 else 'bob'}-said-{n}")
    assert og.delete(user_id="ann").deleted == {"traces": 20, "scores": 20}
    assert b"ann-said" not in bytes_in_folder(home)


def test_a_trace_under_way_goes_when_it_names_the_user_and_later_ones_stay(og):
    with og.span("request"):
        with og.span("search", input="ann-said"):
            pass
        assert og.delete(user_id="ann").deleted == {}
        og.set_user("ann")
    assert og.traces() == []
    later = chat(og, "ann", "I am back")
    assert [trace.id for trace in og.traces()] == [later]


def test_any_span_may_name_the_user_or_session_and_other_projects_are_listed(store, project):
    other, (both, elsewhere, kept) = store.ensure_project(new_id()), (new_id() for _ in range(3))
    user, session = new_id(), new_id()
    store.write_spans(
        project.id,
        [
            span(both, attributes={USER_ID: "bob"}),
            span(both, "2", "1", attributes={"enduser.id": user}),
            span(kept, attributes={SESSION_ID: session}),
        ],
    )
    store.write_spans(other.id, [span(elsewhere, attributes={USER_ID: user})])
    done = store.delete(project.id, Selection(user_id=user), compact=False)
    assert [trace.id for trace in store.get_traces([both, elsewhere, kept])] == [elsewhere, kept]
    assert [each.what for each in done.remaining] == [f"traces in the project {other.name!r}"]
    assert store.delete(project.id, Selection(session_id=session)).deleted == {"traces": 1}


def test_test_cases_and_backups_remain_and_are_listed_each_time(og, home):
    id_ = chat(og, "ann", "ann-said")
    case = item("case", input="ann-said", source_trace_id=id_)
    og.runtime.store.save_dataset(dataset(og.get_project(), name="golden"), [case])
    result = og.evaluate(dataset="golden", task=lambda item: item.input, metrics=[])
    (home / "opengrade.db.backup-0001").touch()
    for _ in range(2):
        cases, backup = og.delete(user_id="ann").remaining
        assert "test cases in 'golden'" in cases.what
        assert "backup-0001" in backup.what
    (home / "opengrade.db.backup-0001").unlink()
    assert "Delete them first" in og.delete(dataset="golden").remaining[0].reason
    assert og.delete(experiment=result).deleted == {"traces": 1, "experiments": 1, "runs": 1}
    assert og.delete(dataset="golden").deleted == {"datasets": 1, "items": 1}
    assert og.delete(user_id="ann").remaining == []
    assert b"ann-said" not in bytes_in_folder(home)


def test_pruning_takes_old_traces_and_spares_what_an_alias_or_a_baseline_needs(anywhere):
    og, _ = anywhere
    run = {"dataset": ROWS, "task": lambda item: "Yes", "metrics": ["exact_match"]}
    first = og.evaluate(**run, name="first")
    og.client.experiments.set_alias(
        "production", og.evaluate(**run, name="live", baseline=first).id
    )
    og.evaluate(**run, name="spare")
    old = span(new_id(), start=time.time_ns() - 31 * DAY_NS)
    og.runtime.store.write_spans(og.get_project().id, [old])
    score_traces(og, {old.trace_id: "old"})
    new = chat(og, "ann", "new")
    plan, done = og.prune("30d", dry_run=True), og.prune("30d")
    assert plan.deleted == done.deleted == {"runs": 1, "experiments": 1, "traces": 1, "scores": 1}
    og.runtime.store.write_spans(og.get_project().id, [old])
    assert [trace.id for trace in og.traces(live=True)] == [new]
    assert len(og.traces(live=False)) == 3
    done = og.prune("0s", experiments=True)
    assert done.deleted == {"traces": 2, "scores": 1, "experiments": 1, "runs": 1}
    reasons = sorted(each.reason for each in done.remaining)
    assert "baseline of 'live'" in reasons[0]
    assert "alias 'production'" in reasons[1]
    assert og.get_experiment("alias:production").metrics == {"exact_match": 1.0}


def test_the_run_of_an_experiments_trace_is_listed(og):
    [run] = og.evaluate(dataset=ROWS, task=lambda item: "Yes", metrics=[], name="v1").items
    [left] = og.delete(trace_id=run.trace_id).remaining
    assert (left.what, og.traces()) == ("runs of the experiment 'v1'", [])


@pytest.mark.parametrize("given", [{}, {"user_id": " "}, {"user_id": "a", "dataset": "b"}])
def test_deleting_takes_exactly_one_selector(og, given):
    with pytest.raises(ValueError, match="exactly one"):
        og.delete(**given)


def test_another_projects_experiment_is_not_deleted(og):
    theirs = Opengrade("theirs").evaluate(dataset=ROWS, task=lambda item: "Yes", metrics=[])
    with pytest.raises(OpengradeAPIError, match="no experiment"):
        og.delete(experiment=theirs.id)


def test_the_command_shows_what_would_go_asks_and_fails_if_something_remains(og, home):
    chat(og, "ann", "ann-said")
    command = ["delete", "--user-id", "ann"]
    for answer in ("", "n\n"):
        refused = CliRunner().invoke(app, command, input=answer)
        assert (refused.exit_code, len(og.traces())) == (4, 1)
        assert "Would delete 1 trace, 1 score." in refused.stderr
    agreed = CliRunner().invoke(app, command, input="y\n")
    assert (agreed.exit_code, agreed.stdout, og.traces()) == (0, "Deleted 1 trace, 1 score.\n", [])
    chat(og, "bob", "bob-said")
    (home / "opengrade.db.backup-0001").touch()
    pruned = CliRunner().invoke(app, ["prune", "0s", "--yes", "--json"])
    assert (pruned.exit_code, len(json.loads(pruned.stdout)["remaining"])) == (4, 1)
    assert CliRunner().invoke(app, ["prune", "30"]).exit_code == 2


@pytest.mark.parametrize(
    "options", [{"require_key": True}, {"require_key": False, "allowed_hosts": ["evals.example"]}]
)
def test_over_the_network_only_a_key_made_for_it_may_delete(home, options):
    with closing(open_store(None, home=home / "server")) as store:
        keys = store.create_key("app"), store.create_key("admin", may_delete=True)
        with running(create_app(store, **options)) as url:
            app_, admin = (Opengrade(tracking_uri=url, api_key=key) for key in keys)
            chat(app_, "ann", "ann-said")
            with pytest.raises(OpengradeAPIError, match="--may-delete"):
                app_.delete(user_id="ann")
            assert admin.delete(user_id="ann").deleted["traces"] == 1


@pytest.mark.parametrize(("retention", "kept"), [(None, 2), ("30d", 1)])
def test_a_server_prunes_only_with_a_retention(home, retention, kept):
    with closing(open_store(None, home=home)) as store:
        project = store.ensure_project("p")
        starts = [time.time_ns() - days * DAY_NS for days in (29, 31)]
        store.write_spans(project.id, [span(new_id(), start=start) for start in starts])
        with running(create_app(store, retention=retention)):
            deadline = time.monotonic() + 30
            while store.count_traces(project.id) > kept and time.monotonic() < deadline:
                time.sleep(0.02)
        assert store.count_traces(project.id) == kept
        for wrong in ("0d", "2026-01-01", "30"):
            with pytest.raises(ValueError, match="retention"):
                create_app(store, retention=wrong)


def test_an_experiments_cached_calls_go_with_it(og, home, provider):
    client = pytest.importorskip("openai").OpenAI()

    def ask(item):
        messages = [{"role": "user", "content": item.input}]
        return (
            client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        )

    def run(question):
        return og.evaluate(dataset=[{"input": question}], task=ask, metrics=[], cache=True)

    first, _ = run("Refunds?"), run("Shipping?")
    assert og.delete(experiment=first, dry_run=True).deleted["cached calls"] == 1
    assert og.delete(experiment=first).deleted["cached calls"] == 1
    run("Shipping?")
    assert len(provider.log) == 2
    run("Refunds?")
    assert len(provider.log) == 3
