import math
import subprocess
import sys

import pytest

from opengrade import ExperimentResult, ItemRun
from opengrade.analysis.causes import by_cause
from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.analysis.summary import summarize
from opengrade.models import DatasetItemResponse, Score
from opengrade.models.runs import Run
from tests.analysis.scripted import rows_for, run

CRASH = ValueError("no")


def test_a_metric_that_fails_stays_out_of_the_mean_and_is_counted(og):
    result = run(og, [1.0, 0.0, math.nan, "metric fails"])
    (row,) = result.server_summary.evaluators
    assert (row.mean_score, row.n_scored, row.n_error, row.status) == (0.5, 2, 2, "ERROR")
    assert result.metrics == result.local_metrics == {"score": 0.5}
    assert "2 of 4" in result.summary()
    assert "the metric broke" in result.summary()


def test_a_metric_that_always_fails_is_none_in_every_group(og):
    rows = rows_for(range(4), topic=lambda i: "ab"[i % 2])
    result = run(og, ["metric fails"] * 4, rows=rows, group_by="topic")
    assert result.metrics == {"score": None}
    assert result.groups == {"a": {"score": None}, "b": {"score": None}}
    assert "nan" not in result.summary() + result.server_summary.model_dump_json()


def test_an_item_without_gold_is_skipped_and_an_empty_retrieval_is_a_zero(og):
    rows = rows_for("123", expected_doc_ids={"1": ["A"], "2": None, "3": ["B"]}.get)
    result = og.evaluate_retrieval(
        dataset=rows, retriever=lambda item: [] if item.id == "1" else [{"id": "B", "text": "b"}]
    )
    for row in result.server_summary.evaluators:
        assert (row.mean_score, row.n_scored, row.n_skipped, row.n_lacking) == (0.5, 2, 1, 1)
    assert result.diagnosis == {"not_retrieved": 1, "ok": 1}
    assert "1 item skipped for having no expected_doc_ids" in result.summary()


def test_an_item_weighs_once_however_often_it_is_repeated(og):
    repeated = run(og, [[1.0] + [CRASH] * 4] + [[0.0] * 5] * 9, repeats=5)
    once = run(og, [0.2] + [0.0] * 9)
    (row,), (same,) = repeated.server_summary.evaluators, once.server_summary.evaluators
    assert row.mean_score == pytest.approx(0.02)
    assert (row.n_scored, row.ci_low, row.ci_high) == (10, same.ci_low, same.ci_high)
    assert repeated.flaky == {"score": 1}
    assert once.flaky == {}
    first = repeated.by_item["0"]["score"]
    assert (first.score, first.label) == (0.2, "FAIL")
    assert [each["score"] for each in first.metadata["repeats"]] == [1, 0, 0, 0, 0]
    assert len(repeated.by_metric["score"]) == 10


def test_groups_take_dotted_paths_lists_and_gaps(og):
    tags = [["x", "y"], "x", None, 10, 9.0, True]
    rows = rows_for(range(6), meta=lambda i: {"tag": tags[i]})
    result = run(og, [1.0, 0.0, 0.25, 0.5, 0.75, 1.0], rows=rows, group_by="meta.tag")
    means = [(value, group["score"]) for value, group in result.groups.items()]
    assert means == [("9", 0.75), ("10", 0.5), ("true", 1), ("x", 0.5), ("y", 1), ("(none)", 0.25)]


@pytest.mark.parametrize(
    ("path", "message"),
    [("topik", "found: 'topic'"), ("topic", "more than 50"), ("meta", "Try 'meta.lang'")],
)
def test_a_useless_group_by_is_refused_before_any_task_runs(og, path, message):
    rows, calls = rows_for(range(51), topic=str, meta=lambda i: {"lang": "en"}), []
    with pytest.raises(ValueError, match=message):
        og.evaluate(dataset=rows, task=calls.append, metrics=[], group_by=path)
    assert calls == []


def test_a_stored_sheet_gives_the_same_summary(og):
    rows = rows_for(range(5), topic=lambda i: "长\n江"[i % 3])
    result = run(og, [1.0, CRASH, None, "metric fails", 0.3], rows=rows, group_by="topic")
    data = result.sheet.dump()
    assert summarize(ScoreSheet.load(result.experiment, data)) == result.server_summary
    assert b"question" not in data
    assert ScoreSheet.load(result.experiment, b"sheet 0" + data[7:]) is None


def test_an_unfinished_experiment_says_what_is_missing(og):
    experiment = run(og, [1.0]).experiment.model_copy(update={"status": "cancelled"})
    items = [DatasetItemResponse(id=id_) for id_ in "abc"]
    sheet = build_sheet(experiment, items, [Run("c", 0, {"score": Score(1.0, "PASS")}), Run("a")])
    result = ExperimentResult.of(sheet, [], dataset_items=items, url="")
    (row,) = result.server_summary.evaluators
    assert (row.mean_score, row.n_missing, result.server_summary.n_missing) == (1, 2, 1)
    assert "not finished (cancelled): its figures rest on 2 of 3 runs" in result.summary()


def test_errors_group_by_cause_whatever_their_particulars():
    errors = [(str(i), f"TimeoutError: request req_{i} took {i}.5 s") for i in range(9)]
    errors += [("a", "APIError: status 429"), ("b", "APIError: status 429")]
    errors += [("c", "APIError: status 500")]
    errors += [(word, f"ValueError: can't answer {word}") for word in ("why", "how", "who")]
    causes = [(cause.runs, cause.item_id, cause.varies) for cause in by_cause(errors)]
    assert causes == [(9, "0", True), (3, "why", True), (2, "a", False), (1, "c", False)]


def test_records_are_flat_and_no_column_hides_another(og):
    result = run(og, [0.5, CRASH], rows=rows_for(range(2), score=lambda i: "mine"))
    first, second = result.to_records()
    assert (first["item_id"], first["input"], first["score"]) == ("0", "question 0", 0.5)
    assert first["metadata.score"] == "mine"
    assert (second["error"], second["diagnosis"]) == ("ValueError: no", "task_error")


def test_a_result_built_by_hand_works_from_its_runs(og):
    experiment = run(og, [1.0]).experiment
    runs = [ItemRun(DatasetItemResponse(id=str(v)), scores={"score": v}) for v in (0.0, 0.5, None)]
    result = ExperimentResult(experiment, "", runs)
    assert (result.metrics, result.comparison) == ({"score": 0.25}, None)
    assert "2 of 3" in str(result)


def test_reading_the_means_loads_no_numerical_library():
    code = (
        "import sys, opengrade\n"
        "rows = [{'input': 'a', 'expected_output': 'a', 'topic': 'x'}]\n"
        "result = opengrade.Opengrade().evaluate(\n"
        "    dataset=rows, task=lambda item: 'a', metrics=['exact_match'], group_by='topic')\n"
        "repr(result), result.groups, result.diagnosis, result.to_records(), result.by_item\n"
        "print(sorted({'numpy', 'scipy', 'rich'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_an_item_that_never_ran_has_the_result_that_the_mean_counts(og):
    rows = rows_for("ab", expected_output=str)
    experiment = og.start_experiment(dataset=rows, metrics=["exact_match"], repeats=2)
    with experiment.run("b") as one:
        one.log("b")
    for result in (experiment.finish(), og.get_experiment(experiment.id)):
        found = [(r.dataset_item_id, r.score, r.label) for r in result.by_metric["exact_match"]]
        assert found == [("a", 0, "FAIL"), ("b", 1, "PASS")]
        assert "2 items x up to 2 repeats" in result.summary()


def test_a_stored_sheet_keeps_ids_of_any_script_and_length(og):
    ids = ["长\n江", "a", "🙂" * 300, "é" * 2, "aa"]
    items = [DatasetItemResponse(id=id_, expected_output=id_) for id_ in ids]
    sheet = build_sheet(run(og, [1.0]).experiment, items, [])
    loaded = ScoreSheet.load(sheet.experiment, sheet.dump())
    assert list(loaded.ids) == [loaded.ids[at] for at in range(-5, 0)] == ids
    assert (loaded.ids.index("aa"), loaded.gold) == (4, sheet.gold)


def test_a_stored_sheet_keeps_a_total_of_any_size(og):
    runs = [Run("a", context={"total_tokens": 2**70})]
    sheet = build_sheet(run(og, [1.0]).experiment, [DatasetItemResponse(id="a")], runs)
    assert ScoreSheet.load(sheet.experiment, sheet.dump()).totals["total_tokens"] == 2**70
