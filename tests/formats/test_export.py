"""Exported files: what they hold, and what reading one may and may not do."""

import csv
import json

import pytest

import opengrade
from opengrade import Opengrade, Score
from tests.analysis.scripted import rows_for, run

KEY = "sk-" + "A1" * 12


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


@pytest.fixture
def elsewhere(tmp_path):
    return Opengrade(home=tmp_path / "another machine")


def telling(sample):
    return Score(1.0, explanation=f"PRIVATE {sample.input}", metadata={"claim": "PRIVATE"})


def chatty_result(og):
    def task(item):
        opengrade.set_search_query("PRIVATE query")
        documents = [{"id": "a", "text": "PRIVATE text", "title": "PRIVATE", "api_key": "hunter2"}]
        opengrade.set_retrieval_documents(documents)
        if item.id == "1":
            raise ValueError("PRIVATE message")
        return f"PRIVATE answer {KEY}"

    columns = {"expected_output": f"PRIVATE {KEY}", "note": "PRIVATE", "expected_doc_ids": ["a"]}
    rows = [{"id": str(at), "input": f"PRIVATE {at}", "topic": "t", **columns} for at in range(3)]
    params = {"top_k": 3, "api_key": "hunter2"}
    metrics = ["hit@1", "exact_match", telling]
    return og.evaluate(dataset=rows, task=task, metrics=metrics, params=params, group_by="topic")


@pytest.mark.parametrize("include_content", [False, True])
def test_it_holds_text_only_if_asked_and_never_a_credential(og, elsewhere, path, include_content):
    result = chatty_result(og)
    text = og.export_experiment(result, path, include_content=include_content).read_text("utf-8")
    assert ("PRIVATE" in text) == include_content
    assert KEY not in text
    assert "hunter2" not in text
    copy = elsewhere.get_experiment(str(path))
    for fact in ("metrics", "diagnosis", "groups", "experiment_metrics"):
        assert getattr(copy, fact) == getattr(result, fact)
    assert elsewhere.compare(chatty_result(elsewhere), path).n_paired == 3


def test_a_store_that_keeps_no_text_takes_none_from_a_file(og, path, tmp_path):
    og.export_experiment(chatty_result(og), path, include_content=True)
    private = Opengrade(home=tmp_path / "private", capture_content=False)
    assert private.get_experiment(path).metrics["hit@1"] == 2 / 3
    assert not any(b"PRIVATE" in file.read_bytes() for file in (tmp_path / "private").iterdir())


def test_repeats_skips_and_metric_errors_survive(og, elsewhere, path):
    result = run(og, [[1, 0], [None, None], ["metric fails"] * 2, [0.1 + 0.2, 1e-30]], repeats=2)
    copy = elsewhere.get_experiment(og.export_experiment(result, path))
    counts = {"mean_score", "pass_rate", "n_scored", "n_error", "n_skipped", "n_flaky"}
    ours, theirs = (one.server_summary.evaluators[0] for one in (result, copy))
    assert ours.model_dump(include=counts) == theirs.model_dump(include=counts)


def test_a_diff_shows_only_the_items_that_changed(og, path):
    def item_lines(result):
        data = og.export_experiment(result, path).read_bytes()
        assert data == og.export_experiment(result, path).read_bytes()
        return set(data.partition(b'"items"')[2].splitlines())

    [changed] = item_lines(run(og, [1, 0, 1])) - item_lines(run(og, [1, 1, 1]))
    assert changed.startswith(b'{"id":"1"')


def test_two_files_at_one_path_are_never_confused(og, elsewhere, path):
    for value in (1, 0.5, 1):
        og.export_experiment(run(og, [value], name="main"), path)
        assert elsewhere.get_experiment(path).metrics == {"score": value}


def test_reading_leaves_the_original_alone_and_keeps_one_copy(og, path):
    original = run(og, [1] * 5, name="main")
    og.export_experiment(original, path)
    before = og.client.experiments.get(original.id)
    assert og.get_experiment(path).id == og.get_experiment(str(path)).id != original.id
    assert og.get_experiment("main").experiment == before
    assert og.get_experiment("main").items[0].item.input == "question 0"
    assert len(og.client.experiments.list()) == 2


def test_rescoring_the_copy_does_not_change_what_the_file_says(og, path):
    og.export_experiment(run(og, [1, 1]), path, include_content=True)
    copy = og.get_experiment(path)
    og.evaluate_experiment("", [telling], experiment_id=copy.id, verbose=0)
    assert og.get_experiment(path).metrics == {"score": 1}
    assert og.get_experiment(copy.id).metrics == {"score": 1, "telling": 1}


def test_a_sweep_takes_a_file_as_its_baseline(og, path):
    og.export_experiment(run(og, [1] * 6), path)
    options = {"dataset": rows_for(range(6)), "metrics": [], "baseline": path}
    sweep = og.sweep(task=lambda item, params: 1, grid={"a": [1]}, **options)
    assert sweep.results[0].comparison.n_paired == 6


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.encode("utf-16"),
    "formatted": lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True).encode(),
    "whole numbers": lambda text: text.replace("[1.0,", "[1,").encode(),
}


def test_it_survives_other_line_ends_encodings_and_layouts(og, path):
    text = og.export_experiment(run(og, [1, 0.25], name="größe"), path).read_text("utf-8")
    first = og.get_experiment(path)
    for how, save in SAVED.items():
        path.write_bytes(save(text))
        assert og.get_experiment(path).id == first.id, how


def test_a_damaged_or_newer_file_is_refused_and_nothing_is_stored(og, elsewhere, path):
    text = og.export_experiment(run(og, [1, 0.25]), path).read_text("utf-8")
    damaged = {
        text[:-30]: "damaged: it is not valid JSON",
        "": "damaged",
        "[" * 100_000: "damaged",
        f"<<<<<<< HEAD\n{text}": "damaged",
        text.replace("0.25", "0.75"): "edited or merged",
        text.replace('"version": 2', '"version": 99'): "newer version.*Upgrade",
        '[{"input": "a dataset"}]': "not an exported experiment",
    }
    for content, message in damaged.items():
        path.write_text(content, "utf-8")
        with pytest.raises(ValueError, match=message):
            elsewhere.get_experiment(path)
    assert elsewhere.client.experiments.list() == []


def test_a_missing_file_is_refused_before_any_task_runs(og, path):
    with pytest.raises(ValueError, match=r"There is no file .*baseline\.json"):
        og.evaluate(dataset=rows_for([0]), task=pytest.fail, baseline=str(path))


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(og, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "a;=1\n=2", "größe"]
    rows = [{"id": str(at), "input": text, "=header": 1} for at, text in enumerate(texts)]
    path = og.export_experiment(run(og, [-0.5] * len(texts), rows=rows), tmp_path / "runs.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        found = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [row["input"] for row in found] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert (found[0]["score"], found[0]["'=header"]) == (-0.5, 1)


def test_json_lines_have_everything_but_credentials(og, tmp_path):
    text = og.export_experiment(chatty_result(og), tmp_path / "runs.jsonl").read_text("utf-8")
    first, crashed, _ = map(json.loads, text.splitlines())
    assert (first["input"], first["hit@1"], first["hit@1.label"]) == ("PRIVATE 0", 1, "PASS")
    assert first["documents"][0]["text"] == "PRIVATE text"
    assert first["telling.explanation"] == "PRIVATE PRIVATE 0"
    assert crashed["error"] == "ValueError: PRIVATE message"
    assert KEY not in text
