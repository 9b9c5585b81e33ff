"""Creating, finding, upgrading and sharing a SQL store."""

import multiprocessing
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import Engine, event, inspect

from opengrade import Opengrade, OpengradeAPIError, OpengradeConnectionError
from opengrade.models.runs import Run
from opengrade.store import open_store
from opengrade.store.sql import open_sql_store, schema, upgrade
from opengrade.store.sql.database import Database
from opengrade.store.sql.engines import read_url
from tests.store.records import add_experiment, dataset

forks = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def seen_by_git(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    return subprocess.check_output(command, cwd=folder, text=True).split()


def test_a_new_home_is_hidden_from_git(home):
    open_store(None, home=home).ensure_project("p")
    assert seen_by_git(home.parent) == []
    with closing(sqlite3.connect(home / "opengrade.db")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.parametrize("ignored", [None, "*.log"])
def test_a_home_with_the_users_files_hides_only_the_store(home, ignored):
    home.mkdir()
    (home / "app.py").touch()
    if ignored:
        (home / ".gitignore").write_text(ignored)
        (home / "old.log").touch()
    stores = [open_store(None, home=home) for _ in range(2)]
    stores[0].ensure_project("p")
    assert seen_by_git(home) == [".gitignore", "app.py"]
    assert (home / ".gitignore").read_text().count("opengrade.db") == 1


def test_a_store_named_by_url_leaves_home_alone_and_outlasts_chdir(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = open_store("sqlite:///data/my.db", home=home)
    project = store.ensure_project("p")
    store.close()
    monkeypatch.chdir(tmp_path / "data")
    assert store.list_projects() == [project]
    assert not home.exists()


def test_a_home_may_have_any_name(tmp_path):
    home = tmp_path / "50% é?#@ x"
    open_store(None, home=home).ensure_project("p")
    assert (home / "opengrade.db").is_file()


def test_neither_a_new_nor_a_current_store_loads_alembic(home):
    code = (
        "import pathlib, sys; from opengrade.store import open_store\n"
        "for _ in range(2): open_store(None, home=pathlib.Path(sys.argv[1])).ensure_project('p')\n"
        "print({'alembic', 'httpx', 'psycopg', 'fastapi'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, home], text=True) == "set()\n"


def describe(database):
    with database.read() as connection:
        tables = inspect(connection)
        return connection.execute(schema.schema_version.select()).all(), {
            name: (
                [column | {"type": str(column["type"])} for column in tables.get_columns(name)],
                tables.get_pk_constraint(name),
                tables.get_indexes(name),
                database.is_sqlite and tables.get_table_options(name),
            )
            for name in tables.get_table_names()
        }


def test_a_new_store_equals_the_result_of_the_migrations(empty_uri, home):
    assert ScriptDirectory(str(upgrade.MIGRATIONS)).get_current_head() == schema.REVISION
    with closing(open_store(empty_uri, home=home).database) as database:
        created = describe(database)
        with database.write("test") as connection:
            schema.metadata.drop_all(connection)
            upgrade.migrate(connection)
        assert describe(database) == created


@pytest.mark.parametrize("breaks", [False, True])
def test_an_older_store_is_upgraded_whole_or_not_at_all(empty_uri, home, monkeypatch, breaks):
    with closing(open_store(empty_uri, home=home)) as store:
        project = store.ensure_project("p")
    migrations = shutil.copytree(upgrade.MIGRATIONS, home / "100%")
    (migrations / "versions" / "next.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9000', {schema.REVISION!r}\n"
        "def upgrade():\n    op.execute('CREATE TABLE later (n INTEGER)')\n"
        + "    op.execute('SELECT * FROM absent')\n"
        * breaks
    )
    monkeypatch.setattr(upgrade, "MIGRATIONS", migrations)
    monkeypatch.setattr(schema, "REVISION", "9000")
    if breaks:
        with pytest.raises(OpengradeConnectionError, match="absent"):
            open_store(empty_uri, home=home)
    else:
        assert open_store(empty_uri, home=home).list_projects() == [project]
    revision, tables = describe(Database(read_url(empty_uri), 5))
    assert (revision == [("9000",)], "later" in tables) == (not breaks, not breaks)


def test_a_newer_store_is_refused_and_left_untouched(home):
    open_store(None, home=home).close()
    with closing(sqlite3.connect(home / "opengrade.db", isolation_level=None)) as connection:
        connection.execute("UPDATE opengrade_version SET version_num = '9000'")
        connection.execute("PRAGMA journal_mode = DELETE")
    before = {path: path.read_bytes() for path in home.iterdir()}
    with pytest.raises(OpengradeConnectionError, match=r"newer version.*Upgrade Opengrade"):
        open_store(None, home=home)
    assert {path: path.read_bytes() for path in home.iterdir()} == before


def test_a_store_that_cannot_be_written_names_the_cause_and_the_remedy(tmp_path):
    file = tmp_path / "opengrade.db"
    file.write_text("These are my notes. " * 50)
    with pytest.raises(OpengradeConnectionError, match=r"Not a directory.*OPENGRADE_HOME"):
        open_store(None, home=file / "home")
    with pytest.raises(OpengradeConnectionError, match=r"not a database.*OPENGRADE_HOME"):
        open_store(None, home=tmp_path)
    with pytest.raises(OpengradeConnectionError, match=r"unable to open.*tracking_uri"):
        open_store(f"sqlite:///{file}/store.db", home=tmp_path)
    assert file.read_text() == "These are my notes. " * 50


def test_a_lock_that_is_never_freed_is_an_error_but_reads_go_on(empty_uri, home):
    other, store = (open_store(empty_uri, home=home, timeout=wait) for wait in (30, 0.05))
    with other.database.write("projects"):
        with pytest.raises(OpengradeConnectionError, match=r"is locked|lock timeout"):
            store.ensure_project("p")
        assert store.list_projects() == []
    assert store.ensure_project("p").name == "p"


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://ann:{secret}@/evals?host={folder}",
        "postgres://ann@/evals?host={folder}&password={secret}",
        "postgresql://ann:a@{secret}@/evals?host={folder}",
        "mysql://ann:{secret}@localhost/evals",
        "ann:{secret}",
        "http://ann:{secret}/x@localhost",
        "postgresql://ann:{secret}",
    ],
)
def test_a_bad_url_is_explained_without_its_password(uri, home, tmp_path):
    secret = "hunter2"
    with pytest.raises(OpengradeConnectionError, match="tracking_uri") as raised:
        open_store(uri.format(secret=secret, folder=tmp_path), home=home)
    assert secret not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("uri", [None, "sqlite://"])
def test_ctrl_c_in_mid_write_undoes_only_that_write(uri, home):
    store = open_sql_store(uri, home=home)
    id_ = add_experiment(store, store.ensure_project("p")).id
    store.write_runs(id_, [Run("kept")])

    def interrupt(cursor, statement, *_):
        if statement.startswith("INSERT INTO runs"):
            raise KeyboardInterrupt

    with store.database.read() as connection:
        event.listen(connection.engine, "do_execute", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store.write_runs(id_, [Run("undone")])
    assert (store.get_runs(id_), store.get_experiment(id_).revision) == ([Run("kept")], 1)


def write_an_experiment(store, name):
    id_ = add_experiment(store, store.ensure_project("p"), name=name).id
    for number in range(40):
        store.write_runs(id_, [Run(str(number), output=name)])


def run_forked(work, count, *arguments):
    fork = multiprocessing.get_context("fork")
    children = [
        fork.Process(target=work, args=(*arguments, str(n)), daemon=True) for n in range(count)
    ]
    for child in children:
        child.start()
    return children


def assert_whole(store, children):
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * len(children)
    [project] = store.list_projects()
    for number in range(len(children)):
        [experiment] = store.list_experiments(project.id, name=str(number))
        assert [run.output for run in store.get_runs(experiment.id)] == [str(number)] * 40


@forks
def test_four_processes_create_and_write_one_store_at_once(empty_uri, home):
    together = multiprocessing.get_context("fork").Barrier(4)

    def work(name):
        together.wait()
        write_an_experiment(open_store(empty_uri, home=home), name)

    children = run_forked(work, 4)
    for child in children:
        child.join(60)
    assert_whole(open_store(empty_uri, home=home), children)


@forks
def test_a_store_works_on_both_sides_of_a_fork_made_in_mid_write(store):
    project, stop = store.ensure_project(os.urandom(4).hex()), threading.Event()
    busy, shared = (add_experiment(store, project).id for _ in range(2))

    def keep_writing():
        while not stop.is_set():
            store.write_runs(busy, [Run(str(n)) for n in range(50)])

    def work(name):
        for number in range(10):
            store.write_runs(shared, [Run(name, number)])
        assert len(store.get_runs(shared, [name])) == 10

    thread = threading.Thread(target=keep_writing, daemon=True)
    thread.start()
    children = run_forked(work, 3)
    stop.set()
    thread.join()
    store.close()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
    in_memory = getattr(getattr(store, "database", None), "place", None) == "memory"
    assert store.count_runs(shared) == (0 if in_memory else 30)


def test_a_name_too_long_for_postgresql_is_a_refusal_and_not_an_outage(new_postgres, home):
    with closing(open_store(new_postgres(), home=home)) as store:
        project = store.ensure_project("p")
        with pytest.raises(OpengradeAPIError, match=r"can't hold.*422"):
            store.save_dataset(dataset(project, name=os.urandom(3000).hex()), [])


def test_a_new_store_waits_for_the_disk_like_any_other(home):
    with open_store(None, home=home).database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 1


def test_a_sqlite_that_takes_999_variables_stores_600_items(request):
    """That is the limit before SQLite 3.32: https://sqlite.org/limits.html"""

    def limit(connection, _):
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)

    event.listen(Engine, "connect", limit)
    request.addfinalizer(lambda: event.remove(Engine, "connect", limit))
    og = Opengrade(quiet=True)
    rows = [{"input": f"Question {n}?", "expected_output": "Yes"} for n in range(1200)]
    result = og.evaluate(dataset=rows[:600], task=lambda item: "Yes", metrics=["exact_match"])
    assert len(og.get_experiment(result.id).items) == 600
    result = og.evaluate(dataset=rows, task=lambda item: "Yes", metrics=["exact_match"])
    assert len(og.traces(live=False)) == 1800
    assert og.delete(experiment=result).deleted["traces"] == 1200


@pytest.fixture
def pgbouncer(new_postgres):
    """The URL of a pooler in transaction mode that knows nothing of prepared statements."""
    if not shutil.which("pgbouncer"):
        pytest.skip("PgBouncer is not installed")
    url = read_url(new_postgres())
    folder = Path(url.query["host"])
    version = re.search(rb"(\d+)\.(\d+)", subprocess.check_output(["pgbouncer", "--version"]))
    settings = [
        f"[databases]\npooled = host={folder} dbname={url.database} user=postgres",
        f"[pgbouncer]\nlisten_port = 6432\nunix_socket_dir = {folder}",
        "auth_type = any\npool_mode = transaction",
        "max_prepared_statements = 0" if tuple(map(int, version.groups())) >= (1, 21) else "",
    ]
    (path := folder / "pgbouncer.ini").write_text("\n".join(settings))
    user = "nobody" if os.geteuid() == 0 else None
    with subprocess.Popen(["pgbouncer", path], user=user, stderr=subprocess.PIPE) as pooler:
        assert any(b"process up" in line for line in pooler.stderr)
        yield f"postgresql://postgres@/pooled?host={folder}&port=6432"
        pooler.kill()


def test_no_trace_is_lost_behind_pgbouncer(pgbouncer):
    """https://psycopg.org/psycopg3/docs/advanced/prepare.html"""
    workers = [Opengrade(tracking_uri=pgbouncer) for _ in range(2)]
    for n in range(20):
        for worker in workers:
            with worker.span("answer", input=f"Question {n}?"):
                pass
            worker.flush(20_000)
    assert len(Opengrade(tracking_uri=pgbouncer).traces(limit=100)) == 40
    assert workers[0].prune("0s").remaining == []
