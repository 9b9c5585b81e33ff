import asyncio
import runpy
from functools import partial

import numpy as np
import pytest

from opengrade import DatasetColumnError, LocalMetric, Score, ScoreResult, metric
from tests.metrics.helpers import never_called, one_run, one_score, with_ids


def rows(n, **columns):
    return [{"input": str(index), **columns} for index in range(n)]


def test_nan_and_a_raise_are_unscored_and_leave_other_metrics_alone(og):
    def shaky(sample):
        return [1.0, 0.0, float("nan")][int(sample.input)]

    result = og.evaluate(
        dataset=rows(4, expected_output="a"), task=lambda item: "a", metrics=[shaky, "exact_match"]
    )

    assert result.metrics == {"shaky": 0.5, "exact_match": 1.0}
    assert [run.scores["shaky"] for run in result.items] == [1.0, 0.0, None, None]
    assert "nan" in result.items[2].metric_errors["shaky"]
    assert result.items[3].metric_errors == {"shaky": "IndexError: list index out of range"}
    row = result.server_summary.evaluators[0]
    assert (row.n_scored, row.n_error, row.n_items) == (2, 2, 4)


def test_a_metric_that_always_fails_is_none_in_every_group(og):
    dataset = [{"input": "a", "topic": "x"}, {"input": "b", "topic": "y"}]
    broken = metric(lambda sample: 1 / 0, name="broken")
    result = og.evaluate(dataset=dataset, task=lambda item: "", metrics=[broken], group_by="topic")

    assert result.metrics == {"broken": None}
    assert result.groups == {"x": {"broken": None}, "y": {"broken": None}}


def test_two_lambdas_get_their_own_names(og):
    results = one_run(og, [lambda sample: 0.25, lambda item, output: 0.75], "a")
    assert {name: s.value for name, s in results.items()} == {"metric_0": 0.25, "metric_1": 0.75}


@pytest.mark.parametrize(
    ("returned", "settings", "value", "label"),
    [
        (True, {}, 1, "PASS"),
        (0, {}, 0, "FAIL"),
        (0.01, {}, 0.01, "PASS"),
        (np.float32(0.5), {"threshold": 0.5}, 0.5, "PASS"),
        (np.True_, {}, 1, "PASS"),
        (0.49, {"threshold": 0.5}, 0.49, "FAIL"),
        (None, {}, None, "SKIPPED"),
        (float("inf"), {}, None, "ERROR"),
        ("0.5", {}, None, "ERROR"),
        (np.str_("0.5"), {}, None, "ERROR"),
        ({"value": 1}, {}, None, "ERROR"),
        (Score(float("nan"), "PASS"), {}, None, "ERROR"),
        ({"score": 0.9, "label": "fail"}, {"threshold": 0.5}, 0.9, "FAIL"),
        (Score(0.2, "PASS"), {"threshold": 0.5}, 0.2, "FAIL"),
        (Score(0.0, "PASS"), {}, 0, "PASS"),
        (Score(0.7, "SKIPPED"), {}, None, "SKIPPED"),
        (Score(label="FAIL"), {}, 0, "FAIL"),
        (Score(0.7, "fluent"), {}, 0.7, "PASS"),
        (0.0, {"lower_is_better": True}, 0, "PASS"),
        (1.0, {"lower_is_better": True}, 1, "FAIL"),
        (True, {"lower_is_better": True}, 1, "FAIL"),
        (1, {"lower_is_better": True}, 1, "PASS"),
        (200, {"lower_is_better": True, "threshold": 200}, 200, "PASS"),
        (201, {"lower_is_better": True, "threshold": 200}, 201, "FAIL"),
    ],
)
def test_what_a_function_may_return(og, returned, settings, value, label):
    score = one_score(og, metric(lambda sample: returned, **settings), "a")
    assert (score.value, score.label) == (value, label)


def test_a_sample_holds_the_item_and_the_run(og):
    seen = []
    one_run(
        og, [lambda s: seen.append(s)], "a", with_ids("A"), id="7", expected_output="b", topic="x"
    )

    (sample,) = seen
    assert (sample.input, sample.output, sample.expected, sample.item_id) == ("q", "a", "b", "7")
    assert (sample.documents[0]["id"], sample.metadata) == ("A", {"topic": "x"})
    assert sample.context["latency_ms"] >= 0


def test_a_metric_that_empties_its_documents_misleads_no_other(og):
    metrics = [lambda s: s.documents.clear(), lambda s: len(s.documents)]
    assert one_run(og, metrics, "a", with_ids("A", "B"))["metric_1"].value == 2


def test_async_functions_partials_and_callable_objects(og):
    async def later(sample):
        await asyncio.sleep(0)
        return 0.1

    def scaled(item, output, by):
        return by

    class Constant:
        async def __call__(self, sample):
            return 0.3

    results = one_run(og, [later, partial(scaled, by=0.2), Constant(), lambda s: later(s)], "a")
    values = {name: score.value for name, score in results.items()}
    assert values == {"later": 0.1, "scaled": 0.2, "Constant": 0.3, "metric_3": 0.1}


def test_an_empty_requirement_skips(og):
    needy = metric(lambda sample: 1, requires=["documents"])
    assert one_score(og, needy, "a", []).label == "SKIPPED"
    assert one_score(og, needy, "a", with_ids("A")).label == "PASS"
    checked = metric(lambda sample: 1, name="checked", requires=["expected"])
    with pytest.raises(DatasetColumnError, match="'checked' needs it"):
        og.evaluate(dataset=rows(1), task=never_called, metrics=[checked])


def test_wrapping_a_metric_inherits_what_is_not_overridden():
    @metric(threshold=0.5, version="2", requires=["output"], lower_is_better=True)
    def length(sample):
        return len(sample)

    stricter = LocalMetric(length, threshold=0.1)
    assert (stricter.name, stricter.threshold, stricter.config) == ("length", 0.1, {"version": "2"})
    assert (stricter.requires, stricter.lower_is_better, stricter("abc")) == (("output",), True, 3)


def test_a_crash_scores_zero_unless_zero_would_be_good(og):
    metrics = [
        metric(lambda sample: 1, name="quality"),
        metric(lambda sample: 5, name="typos", lower_is_better=True),
        metric(lambda sample: 5, name="cost_cents"),
        "exact_match",
    ]
    dataset = [{"input": "a"}, {"input": "b", "expected_output": "b"}]
    result = og.evaluate(dataset=dataset, task=lambda item: 1 / 0, metrics=metrics)

    assert result.metrics == {"quality": 0, "typos": None, "cost_cents": None, "exact_match": 0}
    assert [run.results["exact_match"].label for run in result.items] == ["SKIPPED", "FAIL"]


def test_credentials_and_odd_values_in_a_result_are_not_stored(og):
    key = "sk-" + "A1" * 12
    returned = Score(1, None, f"used {key}", {"api_key": "x", "array": np.array([1.0, np.nan])})
    score = one_score(og, metric(lambda sample: returned), "a")
    assert score.explanation == "used [hidden]"
    assert score.metadata == {"api_key": "[hidden]", "array": [1.0, None]}


@pytest.mark.parametrize(
    ("before", "after", "comparable"),
    [
        ("def m(s): return 1", "\n\ndef m(s):\n    'Doc.'\n    return (1)  # why", True),
        ("def m(s): return 1", "def m(s): return 1 - 0", False),
        ("m, n = lambda s: 1, lambda s: 2", "n, m = lambda s: 3, lambda s: 1", True),
        ("m, n = lambda s: 1, lambda s: 2", "n, m = lambda s: 1, lambda s: 2", False),
        ("m = (lambda n: lambda s: n)(1)", "m = (lambda n: lambda s: n)(2)", False),
        ("m = metric(lambda s: 1, version=1)", "m = metric(lambda s: 2, version=1)", True),
        ("m = metric(lambda s: 1, version=1)", "m = metric(lambda s: 1, version=2)", False),
    ],
)
def test_scores_of_an_edited_metric_are_not_compared(og, tmp_path, before, after, comparable):
    results = []
    for index, source in enumerate((before, after)):
        (path := tmp_path / f"m{index}.py").write_text(source)
        function = runpy.run_path(str(path), {"metric": metric})["m"]
        results.append(og.evaluate(dataset=rows(5), task=str, metrics=[metric(function, name="m")]))

    status = og.compare(*results).metrics[0].status
    assert (status != "config_mismatch") is comparable


@pytest.mark.parametrize(
    ("name", "returned", "settings", "label", "diagnosis"),
    [
        ("error_count", 0, {}, "PASS", "ok"),
        ("error_count", 3, {"threshold": 2}, "FAIL", None),
        ("cost_usd", 0.5, {"threshold": 0.1}, "FAIL", "ok"),
        ("latency_ok", True, {}, "PASS", "ok"),
        ("cost_accuracy", 0.0, {"lower_is_better": False}, "FAIL", None),
    ],
)
@pytest.mark.parametrize("names_itself", [False, True])
def test_a_name_gives_the_direction_where_none_is_declared(
    og, names_itself, name, returned, settings, label, diagnosis
):
    def scorer(dataset_item, task_outputs):
        return ScoreResult(name, returned) if names_itself else returned

    mine = metric(scorer, name=None if names_itself else name, **settings)
    rows = [{"input": "q", "expected_output": "a"}]
    (run,) = og.evaluate(dataset=rows, task=lambda item: "a", metrics=["contains", mine]).items
    assert (run.results[name].label, run.diagnosis) == (label, diagnosis)
