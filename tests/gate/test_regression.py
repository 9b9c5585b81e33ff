"""Rules against a baseline: they catch a real loss, pass noise, and never pass on nothing."""

import pytest
from statsmodels.stats.multitest import multipletests

from benchmarks.gate_simulation import pass_rate
from opengrade import LocalMetric
from opengrade.stats.corrections import holm
from tests.analysis.scripted import rows_for, run, score
from tests.gate.support import failed, statuses

SIGNIFICANT = {"regression": {}}
MEAN = "regression.score.mean_score"


def change(og, before, after, **options):
    return run(og, after, baseline=run(og, before, **options), **options)


def test_a_clear_loss_fails_even_within_max_delta(og):
    result = change(og, [1] * 200, [1] * 194 + [0] * 6)
    assert list(failed(result.check({"regression": {"max_delta": -0.05}}))) == [MEAN]


def test_max_delta_is_signed_and_inclusive(og):
    result = change(og, [1] * 20, [1] * 19 + [0])
    assert result.check(SIGNIFICANT)
    assert result.check({"regression": {"max_delta": -0.05}})
    assert not result.check({"regression": {"max_delta": -0.049}})
    assert "it is signed" in repr(result.check({"regression": {"max_delta": 0.05}}))


def test_where_lower_is_better_a_rise_is_the_loss(og):
    low, high, lower = [0.1] * 30, [0.5] * 30, {"lower_is_better": True}
    policy = {"regression": {"max_delta": -0.1, "non_inferiority_margin": 0.1}}
    assert change(og, high, low, metric=lower).check(policy)
    report = change(og, low, high, metric=lower).check(policy)
    assert list(failed(report)) == [MEAN, "regression.score.non_inferiority"]


def test_new_failures_are_not_offset_by_fixes(og):
    result = change(og, [1, 1, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1])
    assert result.check({"regression": {"max_new_failures": 2}})
    report = result.check({"regression": {"max_new_failures": {"score": 1}}})
    assert failed(report)["regression.score.new_failures"].item_ids == ["0", "1"]


def test_a_margin_and_a_sensitivity_take_enough_items(og):
    policy = {"regression": {"non_inferiority_margin": 0.05, "max_detectable_delta": 0.1}}
    assert len(failed(change(og, [1] * 10, [1] * 10).check(policy))) == 2
    assert change(og, [1] * 150, [1] * 150).check(policy)


def test_too_few_items_for_a_test_need_a_limit(og):
    result = change(og, [1] * 3, [1] * 3)
    assert list(failed(result.check(SIGNIFICANT))) == ["regression.metrics"]
    assert result.check({"regression": {"max_delta": 0}})
    assert not result.check({"regression": {"max_delta": 0, "non_inferiority_margin": 1}})
    assert not change(og, [1] * 3, [1, 1, 0]).check({"regression": {"max_delta": -0.1}})


def test_rows_pair_by_identity_when_the_dataset_was_edited(og):
    baseline = run(og, {id_: id_ % 2 for id_ in range(10)})
    result = run(og, {id_: id_ % 2 for id_ in [12, 14, *range(9, 0, -1)]}, baseline=baseline)
    assert result.check({"regression": {"max_delta": 0, "max_new_failures": 0}})


BASELINES = {
    "none": lambda og: None,
    "other settings": lambda og: run(og, [1] * 12, metric={"threshold": 0.5}),
    "other metric": lambda og: run(og, [None] * 12, metric={"name": "other"}),
    "unscored": lambda og: run(og, ["metric fails"] * 12),
    "crashed": lambda og: run(og, [RuntimeError("down")] * 12),
}


@pytest.mark.parametrize("kind", BASELINES)
def test_without_a_comparable_baseline_it_fails_unless_allowed(og, kind):
    result = run(og, [1] * 12, baseline=BASELINES[kind](og))
    report = result.check(SIGNIFICANT)
    assert [check.status for check in report.failures] == ["unavailable"]
    assert "--allow-missing-baseline" in str(report)
    allowed = SIGNIFICANT | {"allow": ["missing_baseline"]}
    assert result.check(allowed)
    assert len(result.check(allowed).waived) == 1
    assert not result.check(allowed | {"evaluate": {"require_baseline": True}})


def test_a_baselines_crashes_do_not_hide_a_loss(og):
    result = change(og, [RuntimeError("down")] * 8 + [1] * 12, [1] * 12 + [0] * 8)
    assert result.comparison.metrics[0].delta == 0
    for allow in ([], ["task_errors"]):
        report = result.check(SIGNIFICANT | {"allow": allow})
        assert failed(report).keys() == {f"{MEAN}.without_errors"}
        assert failed(report)[f"{MEAN}.without_errors"].actual == pytest.approx(-8 / 12)


def test_a_baselines_crash_counts_as_zero_as_it_does_in_the_comparison(og):
    result = change(og, [1] * 7 + [RuntimeError("down")] * 3, [1] * 10)
    report = result.check({"regression": {"max_delta": 0.1}})
    assert report
    assert next(c.actual for c in report.checks if c.metric == MEAN) == pytest.approx(0.3)


def test_equal_systems_that_crash_now_and_then_pass_where_that_is_allowed(og):
    def scores(shift):
        return [
            [RuntimeError("down") if repeat == (id_ + shift) % 5 else 1 for repeat in range(4)]
            for id_ in range(20)
        ]

    result = change(og, scores(0), scores(1), repeats=4)
    assert result.check({"regression": {"max_delta": 0}, "allow": "task_errors"})


def test_neither_groups_nor_idle_or_twin_metrics_hide_a_loss(og):
    metrics = [score, LocalMetric(score, "twin"), LocalMetric(lambda item, output: 1, "idle")]
    options = {"dataset": rows_for(range(40), topic=lambda id_: id_ % 3), "metrics": metrics}
    baseline = og.evaluate(task=lambda item: 1, **options)
    result = og.evaluate(task=lambda item: int(int(item.id) >= 6), baseline=baseline, **options)
    assert result.comparison.metrics[0].p_value == pytest.approx(2 / 2**6)
    report = result.check(SIGNIFICANT | {"groups": {"by": "topic"}})
    assert list(failed(report)) == [MEAN, "regression.twin.mean_score"]


def test_a_comparison_on_a_sliver_of_the_items_does_not_pass(og):
    result = change(og, [1] * 5 + [None] * 15, [1] * 20)
    assert "only 5 of 20" in repr(result.check(SIGNIFICANT))


def test_a_metric_that_went_missing_fails_until_the_policy_drops_it(og):
    options = {"dataset": rows_for(range(6)), "task": lambda item: 1}
    baseline = og.evaluate(metrics=[score, LocalMetric(score, "judged")], **options)
    result = og.evaluate(metrics=[score], baseline=baseline, **options)
    report = result.check(SIGNIFICANT | {"allow": ["missing_baseline", "low_coverage"]})
    assert list(failed(report)) == ["regression.judged.mean_score"]
    assert result.check({"regression": {"metrics": ["score"]}})


def test_default_metrics_that_the_dataset_cannot_feed_are_left_out(og):
    options = {
        "dataset": rows_for(range(6), must_contain=lambda id_: "a"),
        "task": lambda item: "a",
    }
    report = og.evaluate(baseline=og.evaluate(**options), **options).check(SIGNIFICANT)
    assert report
    assert "regression.must_contain.mean_score" in statuses(report)


def test_nothing_scored_is_no_pass(og):
    options = {"dataset": rows_for(range(6)), "task": lambda item: "a", "metrics": []}
    assert not og.evaluate(baseline=og.evaluate(**options), **options).check(SIGNIFICANT)


@pytest.mark.parametrize("p_values", [[0.03], [0.04, 0.01, 0.03, 0.01], [0.9, 0.0, 0.6, 0.012]])
def test_holm_agrees_with_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_equal_systems_pass_however_many_tests_there_are():
    assert pass_rate(n_metrics=8, n_groups=3, trials=150) >= 0.95


def test_a_real_loss_on_one_of_many_metrics_is_still_caught():
    assert pass_rate(n_metrics=8, n_groups=3, trials=20, loss=0.15) <= 0.1
