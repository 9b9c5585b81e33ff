"""A pipeline across commits: resuming, and baselines that no longer fit."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import opengrade
from opengrade.metrics.kinds import REVISIONS

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="Needs git.")
RUN = "evaluate --task app:task --policy gate.yaml"
RESUME = f"{RUN} --name ci --resume"
RIGHT, WRONG = "item.expected_output", "'No idea.'"
ONE_CRASH = "1 / 0 if item.id == 'q7' else item.expected_output"


def git(*arguments):
    identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def write_app(answer):
    Path("app.py").write_text(f"def task(item):\n    return {answer}\n")


@pytest.fixture
def commit(folder, monkeypatch):
    monkeypatch.delenv("OPENGRADE_DISABLE_GIT", raising=False)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    git("init", "-q")

    def make(answer):
        write_app(answer)
        git("add", ".")
        git("commit", "-qm", "Change the app")

    return make


def count_experiments(cli):
    return len(json.loads(cli("list --json").stdout))


def test_resuming_a_finished_experiment_at_a_new_commit_runs_the_new_code(cli, commit):
    commit(RIGHT)
    cli(RESUME)
    cli(RESUME)
    assert count_experiments(cli) == 1
    commit(WRONG)
    cli(RESUME, 1)


def test_edits_that_are_not_committed_are_new_code_too(cli, commit):
    commit(WRONG)
    for answer, code in [(RIGHT, 0), (RIGHT, 0), ("'Pardon?'", 1)]:
        write_app(answer)
        cli(RESUME, code)
    assert count_experiments(cli) == 2


def test_runs_from_two_commits_are_not_promoted_unless_allowed(cli, commit):
    commit(ONE_CRASH)
    cli(RESUME, 1)
    commit(RIGHT)
    output = cli(f"{RESUME} --promote main", 1).output
    assert "experiment.commits" in output
    assert "Not promoted" in output
    cli("export ci -o mixed.json")
    cli("check mixed.json --policy gate.yaml", 1)
    Path("lax.yaml").write_text("exact_match: {min: 0.8}\nallow: [mixed_commits]\n")
    cli("check ci --policy lax.yaml")


def test_a_resume_that_keeps_no_run_belongs_to_the_new_commit(cli, commit):
    commit("1 / 0")
    cli(RESUME, 1)
    commit(RIGHT)
    cli(RESUME)


@pytest.mark.parametrize(
    ("rule", "key"),
    [
        ("experiment_metrics: {index_mbb: {max_increase: 1}}", "index_mbb"),
        ("cost: {max_increase_pct: 10}", "cost_usd"),
        ("regression: {metrics: [contains]}", "contains"),
    ],
)
def test_a_rule_on_a_key_that_the_baseline_lacks_is_refused_before_the_app_runs(cli, rule, key):
    cli("evaluate --task rag:right --policy gate.yaml --name main")
    Path("new.yaml").write_text(rule)
    command = "evaluate --task rag:never --dataset questions.csv --metrics exact_match,contains"
    assert key in cli(f"{command} --baseline main --policy new.yaml", 2).output
    assert not Path("was-run").exists()


@pytest.fixture
def upgrade(commit, monkeypatch):
    """A policy with a regression rule, and a function that changes its metric's meaning."""
    Path("gate.yaml").write_text(
        "regression: {}\nevaluate:\n  dataset: questions.csv\n"
        "  metrics: [{kind: exact_match, config: {case_sensitive: false}}]\n"
    )
    commit(RIGHT)
    return lambda: monkeypatch.setitem(REVISIONS, "exact_match", 99)


def commands_from(cli, baseline):
    report = json.loads(cli(f"{RUN} --baseline {baseline} --json", 1).stdout)
    assert report["update_baseline"][0] in cli(f"{RUN} --baseline {baseline}", 1).stdout
    return report["update_baseline"]


def test_the_printed_command_re_scores_a_stored_baseline(cli, upgrade):
    cli(f"{RUN} --allow-missing-baseline --promote main")
    upgrade()
    (command,) = commands_from(cli, "alias:main")
    with opengrade.Opengrade().activate():
        exec(shlex.split(command)[2])
    cli(f"{RUN} --baseline alias:main")


def test_the_printed_commands_remake_an_exported_baseline_from_its_commit(cli, commit, upgrade):
    cli(f"{RUN} --allow-missing-baseline --name main")
    cli("export main -o baseline.json")
    commit(WRONG)
    upgrade()
    for program, *arguments in map(shlex.split, commands_from(cli, "baseline.json")):
        git(*arguments) if program == "git" else cli(shlex.join(arguments))
    assert "clearly worse" in cli(f"{RUN} --baseline baseline.json", 1).stdout
    write_app(RIGHT)
    cli(f"{RUN} --baseline baseline.json")
