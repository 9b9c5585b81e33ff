"""Metrics whose direction or threshold was left out, and default metrics in a sweep."""

import pytest

from tests.analysis.scripted import rows_for, run


@pytest.mark.parametrize("failure", [ValueError("down"), ""])
def test_a_crash_or_an_empty_answer_does_not_raise_an_undeclared_no_errors(og, failure):
    def no_errors(sample):
        return "Error" not in sample.output

    def task(item):
        if int(item.id) % 2 and failure:
            raise failure
        return failure if int(item.id) % 2 else "Fine."

    result = og.evaluate(dataset=rows_for(range(10)), task=task, metrics=[no_errors])
    assert result.metrics == {"no_errors": 0.5}


def test_a_count_with_no_threshold_has_no_pass_rate_that_could_improve(og):
    metric = {"name": "faults", "lower_is_better": True}
    baseline = run(og, [1.0] * 12, metric=metric)
    result = run(og, [2.0] * 12, metric=metric, baseline=baseline)
    assert result.server_summary.evaluators[0].pass_rate is None
    assert not result.comparison.improved
    assert (len(result.comparison.worse_ids), result.comparison.better_ids) == (12, [])
    assert not result.check({"regression": {}}).passed


def test_a_sweep_with_default_metrics_ranks_by_the_answers_and_not_by_latency(og):
    sweep = og.sweep(
        dataset=rows_for(range(12), expected_output=lambda id_: "right"),
        task=lambda item, params: params["says"],
        grid={"says": ["wrong", "right"]},
    )
    assert [run.params for run in sweep.tied_with_best()] == [{"says": "right"}]


def test_ten_runs_within_a_budget_do_not_prove_that_all_are(og):
    result = og.evaluate(dataset=rows_for(range(10)), task=lambda item: "ok", metrics=["latency"])
    assert result.server_summary.evaluators[0].ci_low == pytest.approx(0.025 ** (1 / 10))
