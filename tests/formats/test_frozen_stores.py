"""A store in any released format opens whole."""

import shutil
import sqlite3
from contextlib import closing

import orjson
import pytest

from opengrade import Opengrade
from opengrade.analysis.sheet import ScoreSheet
from opengrade.store import open_store
from opengrade.store.sql.schema import REVISION, metadata
from tests.formats.store.ferries import evaluate_chats
from tests.formats.store.write import FOLDER, contents
from tests.formats.write import evaluate
from tests.store.records import span

FORMATS = sorted({REVISION, *(path.stem for path in FOLDER.glob("*.db"))})

SINCE_0002 = pytest.mark.parametrize("frozen", FORMATS[1:], indirect=True)


def known_then(now, then):
    """`now` without the fields that were added since."""
    if isinstance(then, dict):
        return {name: known_then(now[name], value) for name, value in then.items()}
    if isinstance(then, list):
        return [known_then(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.fixture(params=FORMATS)
def frozen(request, home):
    home.mkdir()
    shutil.copy(FOLDER / f"{request.param}.db", home / "opengrade.db")
    records = orjson.loads((FOLDER / f"{request.param}.json").read_bytes())
    for line in records["traces"]:
        if "input" in line:
            line["question"] = line.pop("input")
    return records


def test_every_record_reads_as_it_did(frozen, home):
    assert all(frozen.values())
    assert known_then(contents(open_store(None, home=home)), frozen) == frozen


def test_the_experiment_still_has_its_numbers(frozen):
    result = Opengrade().get_experiment("alias:production")
    assert result.metrics == {"hit@2": 2 / 4, "mrr@2": (1 + 1 / 2) / 4, "contains": 1 / 4}
    diagnoses = [run.diagnosis for run in result.items]
    assert diagnoses == ["ok", "bad_answer", "not_retrieved", "task_error"]
    assert "no such river" in result.summary()


def test_todays_format_is_frozen_with_a_row_in_every_table(tmp_path):
    shutil.copy(FOLDER / f"{REVISION}.db", tmp_path / "copy.db")
    with closing(sqlite3.connect(tmp_path / "copy.db")) as connection:
        rows = {
            name: connection.execute(f"SELECT 1 FROM {name}").fetchone() for name in metadata.tables
        }
    # These two hold only work that is under way.
    assert {name for name, row in rows.items() if not row} <= {"uploads", "stale_traces"}


@SINCE_0002
def test_conversations_keep_their_tools_and_serve_as_a_baseline(frozen):
    og = Opengrade()
    result = og.get_experiment("chats")
    assert result.metrics == {"hit@1": 1 / 2, "tool_match": 3 / 4}
    assert result.items[3].context["tool_calls"][0]["arguments"] == {"seats": 3}
    rows = evaluate_chats(og, baseline=result).comparison.metrics
    assert {(row.n_paired, row.delta) for row in rows} == {(2, 0)}


@SINCE_0002
def test_a_sweep_keeps_what_was_stopped_and_what_failed(frozen):
    swept = [one for one in Opengrade().client.experiments.list() if one.name.startswith("answers")]
    statuses = {one.experiment_model_config["answer"]: one.status for one in swept}
    assert statuses == {"yes": "completed", "no": "stopped", None: "failed"}


@SINCE_0002
def test_a_users_trace_is_found_and_deleted_with_what_was_made_of_it(frozen):
    og = Opengrade()
    [trace] = og.traces(user_id="ann", failed="user_feedback", search="capri")
    assert (trace.question, trace.answer[:18]) == ("How far is Capri?", "The ferry to Åland")
    result = og.delete(session_id="chat of ann")
    assert result.deleted == {"traces": 1, "scores": 3, "runs": 1, "experiments": 1}
    assert "test cases in 'seen'" in result.remaining[0].what
    assert og.traces(user_id="ann") == []


@SINCE_0002
def test_a_deleted_user_stays_deleted(frozen):
    og = Opengrade()
    for trace_id, user in [("a" * 32, "gone"), ("b" * 32, "bob")]:
        late = span(trace_id, attributes={"user.id": user})
        og.runtime.store.write_spans(og.runtime.project.id, [late])
    assert (len(og.traces(user_id="gone")), len(og.traces(user_id="bob"))) == (0, 1)


def test_a_sheet_cached_in_an_older_layout_is_rebuilt_from_the_runs(home):
    home.mkdir()
    shutil.copy(FOLDER / "0001.db", home / "opengrade.db")
    og = Opengrade()
    result = og.get_experiment("alias:production")
    cached = og.runtime.store.get_sheet(result.experiment.id)
    assert cached.startswith(b"sheet 4")
    assert ScoreSheet.load(result.experiment, cached) is None
    assert og.client.experiments.summary(result.experiment.id) == result.server_summary
    comparison = evaluate(og, baseline="alias:production").comparison
    # The meaning of `contains` has changed since, so its old scores are not compared.
    assert {row.evaluator_name for row in comparison.config_mismatches} == {"contains"}
    others = [row for row in comparison.metrics if row.evaluator_name != "contains"]
    assert {(row.n_paired, row.delta) for row in others} == {(4, 0)}
