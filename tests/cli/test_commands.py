"""Help, the commands that read the store, and the server's."""

import json
import signal
import subprocess
import sys

import httpx
import pytest

import opengrade
from opengrade.cli import app, keys

ODD = "\x1b]0;title\x07\x1b[2J\x9b[bold]big[/bold]"
NAMES = [command.name for command in app.registered_commands]
NAMES += ["", "keys", *(f"keys {command.name}" for command in keys.registered_commands)]


@pytest.mark.parametrize("name", NAMES)
def test_each_commands_help_has_an_example(cli, name):
    example = cli(f"{name} --help").stdout.partition("Example:")[2]
    assert f"opengrade {name}" in example


def test_help_loads_none_of_the_library():
    line = [sys.executable, "-X", "importtime", "-m", "opengrade", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"pydantic", "sqlalchemy", "rich", "yaml", "opengrade.models"}


def test_it_tells_its_version(cli):
    assert cli("--version").stdout.startswith("opengrade 0.")


@pytest.fixture
def stored(og):
    def evaluate(name, found):
        def task(item):
            opengrade.set_retrieval_documents([{"id": found, "text": f"A passage {ODD}"}])
            return f"An answer {ODD}"

        rows = [{"input": f"Question {n} {ODD}", "expected_doc_ids": ["gold"]} for n in range(6)]
        return og.evaluate(dataset=rows, task=task, metrics=["hit@1"], name=name)

    og.client.experiments.set_alias("main", evaluate("old", "gold"))
    return evaluate(f"new {ODD}", "other")


def test_list_shows_the_newest_first_with_aliases_and_means(cli, stored):
    _, new, old = cli("list").stdout.splitlines()
    assert stored.id[:8] in new
    assert old.split()[:2] == ["old", "main"]
    assert "hit@1=1.000" in old
    assert [row["aliases"] for row in json.loads(cli("list --json").stdout)] == [[], ["main"]]
    assert [row["id"] for row in json.loads(cli("list new --json").stdout)] == [stored.id]
    assert len(json.loads(cli("list --limit 1 --json").stdout)) == 1
    assert "try: default" in cli("list --project other").stdout


def test_show_goes_down_to_one_items_documents(cli, stored):
    item_id = stored.items[0].item.id
    assert item_id[:8] in cli(f"show {stored.id[:8]}").stdout
    text = cli(f"show {stored.id} --item {item_id[:8]}").stdout
    assert all(part in text for part in ("Question 0", "An answer", "1. other", "never retrieved"))
    assert "1. gold, gold" in cli(f"show alias:main --item {item_id}").stdout
    assert "no item 'zz'" in cli("show old --item zz", 2).stderr
    assert "Did you mean 'old'" in cli("show olds", 2).stderr


def test_compare_takes_a_file_that_export_printed(cli, stored, folder):
    (folder / "old.json").write_bytes(cli("export old").stdout_bytes)
    assert "Worse than the baseline on hit@1" in cli(f"compare {stored.id} old.json").stdout
    assert json.loads(cli(f"compare {stored.id} old --json").stdout)["metrics"][0]["delta"] == -1
    assert len(cli("export old --format jsonl").stdout.splitlines()) == 6
    cli("export old --format xml", 2)


def test_users_text_brings_no_escape_code_to_the_terminal(cli, stored):
    item = f"show {stored.id} --item {stored.items[0].item.id}"
    for line in ("list", f"show {stored.id}", item, f"compare {stored.id} old"):
        assert "[bold]" in cli(line).stdout
        for text in (cli(line).stdout, cli(f"{line} --json").stdout):
            assert not set(text) & set("\x1b\x07\x9b")


def test_keys_commands_say_when_the_folder_has_no_store(cli, home):
    assert "no store at" in cli("keys list", 2).stderr
    assert "no store at" in cli("keys revoke ann", 2).stderr
    assert not home.exists()
    assert "new one was made" in " ".join(cli("keys create ann").stderr.split())
    assert "no store" not in cli("keys create bob").stderr


def test_keys_are_made_listed_and_revoked(cli):
    key = cli("keys create ann").stdout.strip()
    [listed] = json.loads(cli("keys list --json").stdout)
    assert key.startswith(listed["id"])
    assert key not in cli("keys list").stdout
    cli("keys create ann", 2)
    cli("keys revoke ann")
    assert "no keys" in cli("keys list").stdout
    assert "team server" in cli("keys list --base-url http://127.0.0.1:9", 2).stderr


def test_a_run_is_gated_and_promoted_on_a_team_server(cli, command, monkeypatch, og):
    key = cli("keys create ci").stdout.strip()
    line = [command, "serve", "--port", "0", "--require-key"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[3]
            assert httpx.get(f"{url}/health", trust_env=False, timeout=30).status_code == 200
            assert "is taken" in cli(f"ui --no-open --port {url.rpartition(':')[2]}", 2).stderr
            cli(f"list --base-url {url}", 2)
            monkeypatch.setenv("OPENGRADE_API_KEY", key)
            gated = f"evaluate --policy gate.yaml --task rag:right --base-url {url}"
            cli(f"{gated} --promote main")
            cli(f"export alias:main -o main.json --base-url {url}")
            found = json.loads(cli(f"{gated} --baseline main.json --json").stdout)
            assert found["comparison"]["n_paired"] == 8
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert og.get_experiment("alias:main").metrics == {"exact_match": 1}


def test_a_mistyped_store_is_a_configuration_error(cli):
    assert "sqlite:///" in cli("list --backend-store-uri nonsense", 2).stderr


def test_a_format_that_is_not_written_is_refused(cli, stored, folder):
    assert "json, csv, jsonl" in cli("export old -o runs.xlsx", 2).stderr
    assert not (folder / "runs.xlsx").exists()
