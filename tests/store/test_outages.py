"""A database that restarts, stays away or has no room loses no paid work."""

import os
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from sqlalchemy import Engine, event

from opengrade import Opengrade, OpengradeConnectionError
from opengrade.models.runs import Run, RunScores
from opengrade.models.scores import MetricSpec, Score
from opengrade.store import open_store
from tests.engine.apps import rows
from tests.store.records import add_experiment
from tests.store.servers import postgres_server


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.mark.parametrize("patience", [30.0, 0.3])
def test_an_outage_of_postgresql_loses_no_finished_run(postgres, monkeypatch, patience):
    monkeypatch.setitem(open_store.__kwdefaults__, "timeout", patience)
    og, paid, under_way = Opengrade(tracking_uri=postgres()), [], threading.Event()

    def app(item):
        time.sleep(0.5)
        paid.append(item.id)
        if len(paid) >= 16:
            under_way.set()
        return "Yes."

    def restart():
        under_way.wait(60)
        postgres.stop()
        time.sleep(3)
        postgres.start()

    setup = {"dataset": rows(96), "task": app, "metrics": [], "max_concurrency": 16}
    (outage := threading.Thread(target=restart)).start()
    try:
        with suppress(OpengradeConnectionError):
            og.evaluate(name="nightly", **setup)
    finally:
        outage.join()
    assert len(og.evaluate(name="nightly", resume=True, **setup).items) == 96
    in_flight = 0 if patience == 30 else 16
    assert 96 <= len(paid) <= 96 + in_flight
    og.runtime.store.close()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if os.name != "posix" or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield folder
    subprocess.run(["umount", "-l", folder], check=True)


def test_a_full_disk_loses_no_finished_run(small_disk, monkeypatch):
    monkeypatch.setenv("OPENGRADE_HOME", str(small_disk / "home"))
    monkeypatch.setitem(open_store.__kwdefaults__, "timeout", 0.3)
    paid, filler = [], small_disk / "filler"

    def app(item):
        time.sleep(0.02)
        paid.append(item.id)
        if len(paid) == 25:
            with suppress(OSError):
                filler.write_bytes(bytes(8 * 2**20))
        return "Yes."

    setup = {"dataset": rows(120), "task": app, "metrics": [], "name": "x", "resume": True}
    # The store may fit its last runs into room that the outbox gave up, and fail only after them.
    with pytest.raises(OpengradeConnectionError, match="disk is full"):
        Opengrade().evaluate(**setup)
    filler.unlink()
    assert len(Opengrade().evaluate(**setup).items) == len(paid) == 120


@pytest.fixture
def full():
    """While this is set, SQLite may add no page to its file."""
    is_full = threading.Event()

    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {1 if is_full.is_set() else 2**30}")

    event.listen(Engine, "checkout", limit)
    yield is_full
    event.remove(Engine, "checkout", limit)


def test_a_write_waits_for_room(home, full):
    store, run = open_store(None, home=home), Run("a", output=os.urandom(50_000).hex())
    id_ = add_experiment(store, store.ensure_project("p")).id
    full.set()
    threading.Timer(0.3, full.clear).start()
    store.write_runs(id_, [run])
    assert not full.is_set()
    assert store.get_runs(id_) == [run]


@pytest.mark.parametrize("is_redefined", [False, True])
def test_late_scores_are_stored_unless_their_metric_has_changed(home, full, is_redefined):
    store, other = (open_store(f"sqlite:///{home}/db", home=home / n, timeout=0) for n in "ab")
    id_ = add_experiment(store, store.ensure_project("p")).id
    store.write_runs(id_, [Run("a")])
    store.update_experiment(id_, {"status": "completed"})
    late = {"m": Score(1.0, explanation=os.urandom(50_000).hex())}
    full.set()
    with pytest.raises(OpengradeConnectionError, match="are kept"):
        store.write_scores(id_, [RunScores("a", 0, late)], [MetricSpec(name="m", kind="custom")])
    full.clear()
    if is_redefined:
        other.write_scores(id_, [], [MetricSpec(name="m", kind="custom", threshold=0.9)])
    assert store.get_runs(id_)[0].scores == ({} if is_redefined else late)
