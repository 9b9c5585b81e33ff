"""Upgrading a store of format 0001."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from opengrade import Opengrade, OpengradeConnectionError
from opengrade.models.traces import TraceFilter
from opengrade.store import open_store
from opengrade.store.sql import upgrade_safety
from tests.store.old_store import PROJECT, spans_of, write_old_store

N = 450
KILLED_MIDWAY = """
import os, pathlib, signal, sys
from opengrade.store import open_store
from opengrade.store.sql import trace_writes
add_spans, calls = trace_writes.add_spans, []
def dying(*arguments):
    calls.append(add_spans(*arguments))
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
trace_writes.add_spans = dying
open_store(None, home=pathlib.Path(sys.argv[1]))
"""


@pytest.fixture
def file(home):
    home.mkdir()
    write_old_store(f"sqlite:///{home}/opengrade.db", N)
    return home / "opengrade.db"


def format_and_rows(path):
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT version_num, (SELECT count(*) FROM spans) FROM opengrade_version"
        return connection.execute(query).fetchone()


def assert_whole(store):
    traces = store.get_traces([line.id for line in store.list_arrivals(PROJECT)])
    assert [trace.spans for trace in traces] == [spans_of(n) for n in range(N)]
    disliked = store.list_traces(PROJECT, TraceFilter(failed="user_feedback", user_id="user 0"))
    assert [line.question for line in disliked] == [f"Question {n}?" for n in range(0, N, 10)][::-1]


def test_every_trace_is_kept_and_can_be_filtered(tmp_path, home, empty_uri, capsys, monkeypatch):
    (tmp_path / "new").mkdir()
    write_old_store(empty_uri, N)
    monkeypatch.setattr(upgrade_safety, "_QUIET_SECONDS", 0)
    with closing(open_store(empty_uri, home=home)) as store:
        assert_whole(store)
    shown = capsys.readouterr().err
    assert f"200 of {N} traces" in shown
    assert f"{N} of {N} traces" in shown


def test_an_upgrade_that_is_killed_is_done_again_and_leaves_a_backup(file, home, python, caplog):
    size = file.stat().st_size
    assert python("-c", KILLED_MIDWAY, str(home)).returncode == -9
    assert format_and_rows(file) == ("0001", 2 * N)
    with closing(open_store(None, home=home)) as store:
        assert_whole(store)
    [backup] = upgrade_safety.backups_of(file)
    assert format_and_rows(backup) == ("0001", 2 * N)
    assert str(backup) in caplog.text
    assert file.stat().st_size < size / 4


def test_without_room_the_store_is_left_as_it_was(file, home, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=file.stat().st_size))
    with pytest.raises(OpengradeConnectionError, match=r"MB of free space.*untouched"):
        open_store(None, home=home)
    assert (format_and_rows(file), upgrade_safety.backups_of(file)) == (("0001", 2 * N), [])


def test_cases_that_were_added_to_a_files_dataset_outlast_its_next_edit(file, home, quiet):
    def run(og, name, *questions):
        Path(f"{name}.csv").write_text("\n".join(["input", *questions]))
        return og.evaluate(dataset=f"{name}.csv", task=str, metrics=[]).experiment.dataset_id

    # Both formats chain a version's hash alike, so today's rows stand in, less their new fields.
    maker = Opengrade(tracking_uri=f"sqlite:///{home}/maker.db")
    golden, traced = run(maker, "golden", "a", "b"), run(maker, "traced", "a")
    for question in ("by hand", "again"):
        maker.client.datasets.add_item(golden, input=question)
    maker.client.datasets.add_item(traced, input="seen", source_trace_id="t")
    run(maker, "grown", "a")
    run(maker, "grown", "a", "b")
    with closing(sqlite3.connect(file)) as old, old:
        old.execute("ATTACH ? AS maker", [f"{home}/maker.db"])
        body = "CAST(json_remove(CAST(body AS TEXT), '$.n_added') AS BLOB)"
        columns = "key, id, project_key, name, version, content_hash"
        old.execute(
            f"INSERT INTO datasets ({columns}, body) SELECT {columns}, {body} FROM maker.datasets"
        )
        old.execute("INSERT INTO items SELECT dataset_key, position, id, body FROM maker.items")

    og = Opengrade(PROJECT)
    for name, added in {"golden": ["by hand", "again"], "traced": ["seen"], "grown": []}.items():
        run(og, name, "c")
        latest = og.runtime.store.list_datasets(PROJECT, name)[0]
        assert [item.input for item in og.runtime.store.get_items(latest.id)] == ["c", *added]
