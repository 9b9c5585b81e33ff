"""`opengrade generate`."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from opengrade import load_dataset
from opengrade.cli import app
from tests.synthesis.scripted import good_reply, handbook, script, write_folder


@pytest.fixture
def cli(model, monkeypatch):
    monkeypatch.setenv("OPENGRADE_JUDGE_BASE_URL", model.url)
    write_folder(Path("docs"), handbook())

    def run(line, code=0):
        result = CliRunner().invoke(app, f"generate {line}", catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


def test_it_writes_the_file_and_says_what_it_did(cli):
    said = cli("docs -n 10 -o sets/questions.csv --model mock --follow-up 0.2")
    assert len(load_dataset("sets/questions.csv")) == 10
    assert "mock wrote 10 questions" in said
    assert "2 follow_up" in said
    assert "Model: 11 calls" in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("docs", "--model"),
        ("nowhere --model mock", "There is no folder 'nowhere'"),
        ("docs --model mock -o set.docx", "must end in"),
        ("docs --model mock -o edited.csv", "--force"),
        ("docs --model mock -o edited.csv/set.csv", "can't be written"),
    ],
)
def test_a_mistake_is_found_before_any_call(cli, model, line, message):
    Path("edited.csv").write_text("mine")
    assert message in cli(line, code=2)
    assert (model.requests, Path("edited.csv").read_text()) == ([], "mine")


def test_an_unfinished_set_is_saved_under_another_name(cli, model):
    no_credit = (402, {"error": {"message": "No credit"}}, {})
    script(model, lambda request: good_reply(request) if len(model.requests) < 12 else no_credit)
    assert "out of credit" in cli("docs -n 30 --model mock", code=3)
    assert 0 < len(load_dataset("questions.partial.csv")) < 30
    assert not Path("questions.csv").exists()
