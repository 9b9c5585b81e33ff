"""Floors, budgets, critical items and groups, and the gaps that must not pass for a result."""

import pytest

import opengrade
from opengrade.results.browse import load_scores
from tests.analysis.scripted import rows_for, run, score
from tests.gate.support import failed, statuses

FLOOR = {"score": {"min": 0.8}}
CRASH = RuntimeError("down")


@pytest.mark.parametrize(
    ("scores", "passes"), [([0.79] * 10, False), ([1] * 8 + [0] * 2, True), ([1] * 9 + [0], True)]
)
def test_a_floor_is_on_the_mean_and_inclusive(og, scores, passes):
    report = run(og, scores).check(FLOOR)
    assert (report.passed, bool(report)) == (passes, passes)
    check = next(check for check in report.checks if check.metric == "score.min")
    assert (check.actual, check.threshold) == (pytest.approx(sum(scores) / 10), 0.8)


def test_rounding_neither_fails_a_bound_nor_hides_a_miss(og):
    result = run(og, [0.7, 0.1])
    assert result.metrics["score"] < 0.4
    assert result.check({"score": {"min": 0.4}})
    assert "is 0.79999, under 0.8" in repr(run(og, [0.79999]).check(FLOOR))


def test_a_ceiling_is_for_a_metric_where_lower_is_better(og):
    result = run(og, [0.1, 0.2], metric={"lower_is_better": True})
    assert result.check({"score": {"max": 0.15}})
    assert not result.check({"score": {"max": 0.14}})


def test_crashing_on_the_hard_items_is_no_gain_and_fails(og):
    baseline = run(og, [1] * 7 + [0] * 3)
    candidate = run(og, [1] * 7 + [CRASH] * 3, baseline=baseline)
    policy = {"score": {"min": 0.7}, "regression": {"max_delta": 0}}
    report = candidate.check(policy)
    actual = {check.metric: check.actual for check in report.checks}
    assert (actual["score.min"], actual["regression.score.mean_score"]) == (0.7, 0)
    assert list(failed(report)) == ["task_errors"]
    assert "failed on 3 of 10 items" in repr(report)
    relaxed = candidate.check(policy | {"allow": ["task_errors"]})
    assert relaxed
    assert [check.metric for check in relaxed.waived] == ["task_errors"]


@pytest.mark.parametrize("output", [None, "metric fails", CRASH])
def test_nothing_allows_a_pass_on_no_results(og, output):
    policy = {"score": {"min": 0}, "allow": ["task_errors", "low_coverage", "missing_baseline"]}
    report = run(og, [output] * 4).check(policy)
    assert not report
    assert ("4 of 4" if output is CRASH else "scored on 0 of 4") in repr(report)


@pytest.mark.parametrize(
    ("gap", "n", "passes"),
    [("metric fails", 1, True), ("metric fails", 2, False), (None, 10, True), (None, 11, False)],
)
def test_a_mean_must_rest_on_enough_items(og, gap, n, passes):
    result = run(og, [1] * (20 - n) + [gap] * n)
    assert list(failed(result.check(FLOOR))) == ([] if passes else ["score.coverage"])
    assert result.check(FLOOR | {"allow": "low_coverage"})


@pytest.mark.parametrize("gap", ["metric fails", None])
def test_one_scored_repeat_does_not_stand_for_the_others(og, gap):
    result = run(og, [[1, gap, gap]] * 3, repeats=3)
    assert "scored on 3 of 9 runs" in repr(result.check(FLOOR))


def test_items_without_gold_do_not_count_against_coverage(og):
    rows = [{"input": "a", "expected_output": "x"}, {"input": "b"}, {"input": "c"}]
    result = og.evaluate(dataset=rows, task=lambda item: "x", metrics=["exact_match"])
    assert result.check({"exact_match": {"min": 1}})


def test_an_unfinished_experiment_fails(og):
    def stop(item):
        if item.id == "5":
            raise KeyboardInterrupt
        return 1

    with pytest.raises(KeyboardInterrupt):
        og.evaluate(dataset=rows_for(range(6)), task=stop, metrics=[score], name="cut")
    report = og.get_experiment("cut").check(FLOOR | {"allow": ["task_errors", "low_coverage"]})
    assert "experiment.finished" in failed(report)


def spend(og, costs, logged=None, **options):
    with og.start_experiment(dataset=rows_for(range(len(costs))), metrics=[], **options) as live:
        for item, cost in zip(live.items(), costs, strict=True):
            with live.run(item) as one:
                one.log("answer", context={} if cost is None else {"cost_usd": cost})
        if logged:
            opengrade.log_metrics(logged)
    return live.result


def test_cost_has_a_budget_and_a_limit_on_its_rise(og):
    result = spend(og, [0.01, 0.012], baseline=spend(og, [0.01, 0.01]))
    assert result.check({"cost": {"max_per_request_usd": 0.011, "max_increase_pct": 10}})
    report = result.check({"cost": {"max_per_request_usd": 0.0109, "max_increase_pct": 9.9}})
    assert list(failed(report)) == ["cost.per_request", "cost.max_increase_pct"]


def test_an_unknown_cost_is_not_free(og):
    policy = {"cost": {"max_per_request_usd": 1}}
    assert statuses(spend(og, [None]).check(policy))["cost.per_request"] == "unavailable"
    assert list(failed(spend(og, [0.01, None]).check(policy))) == ["cost.known"]


def test_latency_is_judged_by_its_95th_percentile(og):
    result = run(og, [1] * 3)
    p95 = result.experiment_metrics["opengrade.latency_p95_ms"]
    assert result.check({"latency": {"p95_max_ms": p95}})
    assert list(failed(result.check({"latency": {"p95_max_ms": p95 / 2}}))) == ["latency.p95"]
    assert not result.check({"latency": {"max_increase_pct": 1000}})


def test_logged_values_have_bounds_and_limits_on_change(og):
    baseline = spend(og, [0], {"up": 100, "down": -10, "zero": 0, "gone": 1})
    result = spend(og, [0], {"up": 110, "down": -12, "zero": 1}, baseline=baseline)
    limits = [
        ("up", "min", 110, 111),
        ("up", "max", 110, 109),
        ("up", "max_increase", 10, 9),
        ("up", "max_increase_pct", 10, 9),
        ("down", "max_decrease", 2, 1),
        ("down", "max_decrease_pct", 20, 19),
    ]
    for key, rule, met, missed in limits:
        assert result.check({"experiment_metrics": {key: {rule: met}}})
        report = result.check({"experiment_metrics": {key: {rule: missed}}})
        assert list(failed(report)) == [f"experiment_metrics.{key}.{rule}"]
    assert not result.check({"experiment_metrics": {"zero": {"max_increase_pct": 1e9}}})
    assert not result.check({"experiment_metrics": {"gone": {"max": 5}}})


def test_a_critical_item_must_pass_on_every_repeat(og):
    flags = ["yes", True, "x", "No", "false", None]
    scores = [[1, 1], [1, 0], [None, None], [0, 0], [0, 0], [0, 0]]
    result = run(og, scores, rows=rows_for(range(6), critical=flags.__getitem__), repeats=2)
    report = result.check({"critical": None})
    assert failed(report)["critical.score.failures"].item_ids == ["1", "2"]
    assert "question 1" in str(report).partition("Critical items")[2]
    assert result.check({"critical": {"max_failures": 2}})


@pytest.mark.parametrize("gap", ["metric fails", None])
def test_a_critical_item_with_an_unscored_repeat_did_not_pass(og, gap):
    rows = rows_for(range(20), critical=lambda id_: id_ < 2)
    result = run(og, [[1, gap]] + [[1, 1]] * 19, rows=rows, repeats=2)
    stored = load_scores(og.runtime, result.experiment)
    for report in (result.check({"critical": {}}), stored.check({"critical": {}})):
        assert failed(report)["critical.score.failures"].item_ids == ["0"]


def test_having_no_critical_item_fails(og):
    result = run(og, [1], rows=rows_for([0], must=lambda id_: False))
    assert list(failed(result.check({"critical": {"by": "must"}}))) == ["critical.items"]


def topics(n):
    return rows_for(
        range(n), topic=lambda id_: "easy" if id_ < 20 else "hard" if id_ < 26 else "rare"
    )


def test_a_floor_holds_in_each_group_that_is_large_enough(og):
    result = run(og, [1] * 23 + [0] * 4, rows=topics(27))
    assert result.check(FLOOR)
    report = result.check(FLOOR | {"groups": {"by": "topic"}})
    assert list(failed(report)) == ["groups.hard.score.min"]
    assert [check.metric for check in report.waived] == ["groups.rare.score"]
    too_strict = result.check(FLOOR | {"groups": {"by": "topic", "min_items": 50}})
    assert list(failed(too_strict)) == ["groups.score"]


def test_a_group_that_the_app_declines_does_not_pass(og):
    result = run(og, [1] * 21 + [None] * 5, rows=topics(26))
    report = result.check(FLOOR | {"groups": {"by": "topic"}})
    assert list(failed(report)) == ["groups.hard.score.coverage"]


@pytest.mark.parametrize(("n", "failures"), [(1, []), (2, ["groups.0.score.coverage"])])
def test_one_stray_metric_error_does_not_fail_its_group(og, n, failures):
    rows = rows_for(range(40), topic=lambda id_: id_ // 10)
    result = run(og, ["metric fails"] * n + [1] * (40 - n), rows=rows)
    assert list(failed(result.check(FLOOR | {"groups": {"by": "topic"}}))) == failures


def test_a_loss_in_one_group_shows_behind_a_gain_in_another(og):
    baseline = run(og, [0] * 5 + [1] * 21, rows=topics(26))
    result = run(og, [1] * 23 + [0] * 3, rows=topics(26), baseline=baseline)
    assert result.check({"regression": {"max_delta": 0}})
    report = result.check({"groups": {"by": "topic", "max_delta": -0.2}})
    assert list(failed(report)) == ["groups.hard.regression.score.mean_score"]
