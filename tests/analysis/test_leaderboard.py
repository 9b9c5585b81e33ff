import math
from array import array

import pytest
from scipy import stats

from opengrade import set_retrieval_documents
from opengrade.reporting.wording import NONE
from tests.analysis.scripted import rows_for, run, score, sweep

CRASH = ValueError("no")


def apps(runs):
    return [one.params["app"] for one in runs]


def passing(n, of=40):
    return [1] * n + [0] * (of - n)


def test_runs_that_cannot_be_told_from_the_best_are_tied(og):
    result = sweep(og, {"poor": passing(10), "close": passing(28), "best": passing(30)})
    assert apps(result.leaderboard()) == ["best", "close", "poor"]
    assert apps(result.tied_with_best()) == ["best", "close"]
    assert apps(result.leaderboard(lower_is_better=True)) == ["poor", "close", "best"]
    rows = [line.split() for line in result.summary().splitlines() if "40 of 40" in line]
    assert [row[0] for row in rows] == ["best", "tied", "app=poor"]


def test_a_lead_that_two_runs_would_show_is_a_tie_among_more(og):
    scores = {"a": passing(30), "b": passing(24)}
    assert apps(sweep(og, scores).tied_with_best()) == ["a"]
    assert apps(sweep(og, scores | {"c": passing(0)}).tied_with_best()) == ["a", "b"]


def test_changes_from_the_baseline_allow_for_the_number_of_runs(og):
    baseline = run(og, passing(24))
    assert run(og, passing(30), baseline=baseline).comparison.improved
    result = sweep(og, {"a": passing(30), "b": passing(24), "c": passing(40)}, baseline=baseline)
    rows = [one.comparison.metrics[0] for one in result.results]
    assert [row.status for row in rows] == ["unchanged", "unchanged", "improved"]
    assert rows[0].p_value == pytest.approx(3 * 2 / 2**6)


@pytest.mark.parametrize(
    ("metric", "steady", "crashing"), [({"lower_is_better": True}, 9, 1), ({}, -5, -6)]
)
def test_crashing_never_wins(og, metric, steady, crashing):
    scores = {"crashes": [crashing] * 6 + [CRASH] * 6, "steady": [steady] * 12}
    result = sweep(og, scores, metric=metric)
    assert apps(result.tied_with_best()) == ["steady"]
    assert result.best("opengrade.latency_p95_ms").params == {"app": "steady"}


def test_a_run_with_no_value_comes_last_and_none_may_be_best(og):
    result = sweep(og, {"broken": [CRASH] * 5, "skips": [None] * 5, "zero": [0] * 5})
    assert apps(result.leaderboard())[0] == "zero"
    assert apps(result.errors) == ["broken"]
    assert "ValueError: no" in result.summary()
    nothing = sweep(og, {"broken": [CRASH] * 5})
    assert (nothing.best(), nothing.tied_with_best()) == (None, [])
    assert "Nothing was scored" in str(nothing)


def test_an_unknown_metric_lists_the_known_ones(og):
    with pytest.raises(ValueError, match=r"no metric 'scor'\. It has: score, opengrade\."):
        sweep(og, {"a": [1]}).best("scor")


def test_records_hold_params_means_and_ids(og):
    result = sweep(og, {"a": [1, 0], "b": [1, CRASH]})
    records = [(r["app"], r["score"], r["opengrade.error_rate"]) for r in result.to_records()]
    assert records == [("a", 0.5, 0), ("b", 0.5, 0.5)]
    assert [r["experiment_id"] for r in result.to_records()] == [r.id for r in result.results]
    assert result.best().label == "app=a"


def test_a_lead_on_a_part_of_the_items_is_not_called_a_win(og):
    result = sweep(og, {"whole": passing(38), "part": [1] * 10 + ["metric fails"] * 30})
    assert "app=part leads, but was scored on 10 items where another has 40" in result.summary()


@pytest.mark.parametrize(("percentile", "winner"), [("p50", "spiky"), ("p95", "steady")])
def test_equal_mean_latencies_do_not_tie_unequal_percentiles(og, percentile, winner):
    latencies = {"steady": [100] * 100, "spiky": [25] * 75 + [325] * 25}
    result = sweep(og, dict.fromkeys(latencies, [1] * 100))
    metric = f"opengrade.latency_{percentile}_ms"
    for one in result.runs:
        sheet, values = one.result.sheet, latencies[one.params["app"]]
        sheet.usage["latency_ms"] = array("d", values)
        sheet.experiment.experiment_metrics[metric] = values[int(percentile[1:]) - 1]
    assert apps(result.tied_with_best(metric)) == [winner]


def questions(count, **gold):
    return [{"id": str(n), "input": f"Question {n}?", **gold} for n in range(count)]


def test_ties_allow_for_the_comparisons_with_the_best_and_not_for_every_pair(og):
    """Twelve losses and no gain give p = 0.0005: clear among 17 tests, but not among 153."""
    sweep = og.sweep(
        dataset=questions(76, expected_doc_ids=["gold"]),
        retriever=lambda item, params: ["gold" if int(item.id) < params["hits"] else "other"],
        variants=[{"hits": 74}] + [{"hits": 62, "copy": n} for n in range(17)],
        metrics=["hit@5"],
    )
    assert [run.params["hits"] for run in sweep.tied_with_best()] == [74]


@pytest.mark.parametrize("lower", [False, True])
def test_each_run_says_how_much_worse_it_may_be(og, lower):
    scores = {"poor": passing(10), "close": passing(27), "best": passing(30)}
    if lower:
        scores = {app: [1 - score for score in row] for app, row in scores.items()}
    result = sweep(og, scores, metric={"lower_is_better": lower})
    poor, close, best = (one.worse_by for one in result.runs)
    assert 0 < best < 0.15 < close < 0.3 < 0.5 < poor < 0.75
    assert f"{close:.3f}" in result.summary()


def test_a_clear_winner_is_worse_by_nothing_and_too_few_items_cannot_tell(og):
    assert sweep(og, {"a": passing(30), "b": passing(5)}).best().worse_by == 0
    assert [one.worse_by for one in sweep(og, {"a": [1, 1], "b": [0, 1]}).runs] == [None, None]


def test_close_scores_do_not_rule_out_rare_total_losses(og):
    scores = [0.8 + n / 1000 for n in range(20)]
    result = sweep(og, {"a": scores, "b": scores[1:] + scores[:1]})
    assert min(one.worse_by for one in result.runs) > 0.1


def test_an_effect_is_paired_over_configurations_that_differ_in_it_alone(og):
    def task(item, params):
        return 10 + params["size"] * (int(item.id) % 3) + 50 * (params["model"] == "large")

    # The large model was tried with one size only, which must not make that size look good.
    variants = [{"model": "small", "size": 1}, {"model": "small", "size": 2}]
    variants.append({"model": "large", "size": 2})
    result = og.sweep(dataset=rows_for(range(30)), task=task, variants=variants, metrics=[score])
    model, size = result.effects()
    assert (model.param, model.before, model.after, model.delta) == ("model", "small", "large", 50)
    assert (size.delta, size.n_pairs, size.n_items, size.is_clear) == (1, 1, 30, True)
    expected = stats.ttest_1samp([0, 1, 2] * 10, 0).confidence_interval(1 - 0.05 / 2)
    assert (size.ci_low, size.ci_high) == pytest.approx(expected)
    assert "size 1 to 2 +1.000 +0.642 to +1.358 better" in " ".join(result.summary().split())


def test_the_summary_shows_cutoffs_and_what_each_run_uses(og):
    def task(item, params):
        set_retrieval_documents([{"id": str(n), "text": "Text."} for n in range(params["top"])])
        return "Yes."

    rows = questions(6, expected_doc_ids=["2"])
    result = og.sweep(dataset=rows, task=task, grid={"top": [1, 4]}, metrics=["mrr"])
    for one, tokens in zip(result.runs, ([100] * 5 + [math.nan], [1200] * 6), strict=True):
        one.result.sheet.usage["total_tokens"] = array("d", tokens)
    header, best, other = (line.split() for line in result.summary().splitlines()[3:6])
    assert " ".join(header).startswith("configuration mrr (k=5) 95% interval scored worse by docs")
    assert best[10:12] == ["4", "1,200"]
    assert other[9:11] == ["1", NONE]


def test_a_metric_of_unclear_direction_ranks_nothing(og):
    def no_errors(item, output):
        return output == 1

    arguments = {"dataset": rows_for(range(8)), "task": lambda item, params: params["app"]}
    alone = og.sweep(**arguments, grid={"app": [0, 1]}, metrics=[no_errors])
    assert (alone.best(), alone.tied_with_best()) == (None, [])
    assert "Not ranked" in alone.summary()
    with pytest.raises(ValueError, match="lower_is_better"):
        alone.best("no_errors")
    assert alone.best("no_errors", lower_is_better=False).params == {"app": 1}
    both = og.sweep(**arguments, grid={"app": [0, 1]}, metrics=[no_errors, score])
    assert "ranked by score" in both.summary()


def test_a_crash_does_not_raise_a_negative_mean(og):
    assert run(og, [-2, -4, CRASH, CRASH]).metrics["score"] == -3.5


def test_crashing_does_not_win_on_scores_of_both_signs(og):
    result = sweep(og, {"crashes": [3] * 6 + [CRASH] * 5 + [-0.1], "steady": [3] * 6 + [-1] * 6})
    assert result.best().params == {"app": "steady"}
