"""What was not measured is no pass, and each allowance waives its own gap alone."""

import pytest

from opengrade import LocalMetric, Score, set_retrieval_documents
from opengrade.results.browse import load_scores
from tests.analysis.scripted import rows_for, run
from tests.gate.support import failed

RULE = {"regression": {}}
FLOOR = {"score": {"min": 0.5}}


def allowing(*gaps, policy=RULE):
    return policy | {"allow": list(gaps)}


def losing(og, total, *, gone=0, edited=0, skipped=0, errored=0):
    """A candidate that lost so many of a perfect baseline's items in each way."""
    baseline = run(og, [1] * total)
    scores = [None] * skipped + ["metric fails"] * errored
    scores += [1] * (total - gone - len(scores))
    rows = rows_for(range(len(scores)))
    for row in rows[len(rows) - edited :]:
        row["expected_output"] = "new"
    return run(og, scores, rows=rows, baseline=baseline)


@pytest.mark.parametrize("cause", ["gone", "edited", "skipped", "errored"])
@pytest.mark.parametrize(("total", "most"), [(60, 3), (10, 1)])
def test_five_percent_of_the_pairs_or_one_may_be_lost(og, cause, total, most):
    assert losing(og, total, **{cause: most}).check(RULE)
    result = losing(og, total, **{cause: most + 1})
    right, wrong = ["changed_dataset", "low_coverage"][:: 1 if cause in ("gone", "edited") else -1]
    for policy in (RULE, FLOOR):
        report = result.check(allowing(wrong, "missing_baseline", policy=policy))
        assert f"{most + 1} {cause}" in failed(report)["score.paired"].detail
        assert result.check(allowing(right, policy=policy))


def test_losses_add_up_and_each_allowance_takes_its_own_away(og):
    few = losing(og, 60, gone=2, skipped=2)
    assert not few.check(RULE)
    assert few.check(allowing("changed_dataset"))
    many = losing(og, 60, gone=9, skipped=4)
    assert (
        failed(many.check(allowing("changed_dataset")))["score.paired"].allowed_by == "low_coverage"
    )
    assert many.check(allowing("changed_dataset", "low_coverage"))


def test_a_dataset_that_was_meant_to_change_is_still_tested_on_the_rest(og):
    baseline = run(og, [1] * 40)
    assert run(og, [1] * 10, baseline=baseline).check(allowing("changed_dataset"))
    assert not run(og, [0] * 10, baseline=baseline).check(allowing("changed_dataset"))
    other = run(og, dict.fromkeys(range(50, 90), 1), baseline=baseline)
    assert not other.check(allowing("changed_dataset"))
    assert other.check(allowing("changed_dataset", "missing_baseline"))


def test_dropping_the_critical_items_that_fail_is_no_pass(og):
    rows = rows_for(range(10), critical=lambda id_: id_ % 2)
    result = run(og, [1] * 4, rows=rows[:4], baseline=run(og, [1] * 10, rows=rows))
    assert list(failed(result.check({"critical": {}}))) == ["score.paired"]


def test_rightly_declining_loses_no_pair(og):
    rows = rows_for(range(20), answerable=lambda id_: id_ >= 12)
    baseline = run(og, [0] * 12 + [1] * 8, rows=rows)
    assert run(og, [None] * 12 + [1] * 8, rows=rows, baseline=baseline).check(RULE)
    assert not run(og, [0] * 12 + [None] * 2 + [1] * 6, rows=rows, baseline=baseline).check(RULE)


def saying(text):
    def app(item):
        set_retrieval_documents([{"id": "a", "text": "Thirty days."}])
        return text if item.id == "3" else "Thirty days."

    return app


RETRIEVAL = {"dataset": rows_for(range(8), expected_doc_ids=lambda id_: "a"), "metrics": ["hit@1"]}


@pytest.mark.parametrize("blank", ["", " \n", None, {"answer": ""}, "<think>Hm.</think>"])
def test_an_empty_answer_fails_where_the_baseline_had_one(og, blank):
    baseline = og.evaluate(task=saying("Yes."), **RETRIEVAL)
    result = og.evaluate(task=saying(blank), baseline=baseline, **RETRIEVAL)
    for checked in (result, load_scores(og.runtime, result.experiment)):
        assert failed(checked.check(RULE))["empty_answers"].item_ids == ["3"]
    assert result.check(allowing("empty_answers"))


def test_an_answer_that_was_always_empty_fails_only_an_answer_metric(og, tmp_path):
    setup = RETRIEVAL | {"task": saying(""), "metrics": ["hit@1", "context_overlap"]}
    path = og.export_experiment(og.evaluate(**setup), tmp_path / "baseline.json")
    result = og.evaluate(baseline=path, **setup)
    assert result.check({"hit@1": {"min": 1}})
    assert list(failed(result.check({"context_overlap": {"min": 0.5}}))) == ["empty_answers"]


def test_an_app_that_never_answers_is_gated_on_its_documents(og):
    setup = RETRIEVAL | {"task": lambda item: saying(None)(item) and None}
    assert og.evaluate(baseline=og.evaluate(**setup), **setup).check(RULE)
    answering = og.evaluate(task=saying("Yes."), **RETRIEVAL)
    assert list(failed(og.evaluate(baseline=answering, **setup).check(RULE))) == ["empty_answers"]


def test_a_budget_is_not_met_by_runs_whose_use_is_unknown(og):
    budget = {"kind": "token_usage", "config": {"max_tokens": 1000}}
    with og.start_experiment(dataset=rows_for(range(10)), metrics=[budget]) as live:
        for item in live.items():
            with live.run(item) as one:
                one.log("Yes.", context={"total_tokens": 100} if item.id != "0" else {})
    report = live.result.check({"token_usage": {"min": 1}})
    assert "unknown on 1" in failed(report)["token_usage.coverage"].detail


def test_a_graded_metric_needs_a_threshold_or_labels_for_a_pass_or_fail_rule(og):
    policy = {"regression": {"max_new_failures": 0}}

    def check(score, **settings):
        setup = {"dataset": rows_for(range(8)), "task": lambda item: "Yes."}
        setup["metrics"] = [LocalMetric(lambda item, output: score, "grade", **settings)]
        return og.evaluate(baseline=og.evaluate(**setup), **setup).check(policy)

    assert "no threshold" in failed(check(0.9))["regression.grade.new_failures"].detail
    assert check(0.9, threshold=0.5)
    assert check(Score(0.9, "PASS"))
    assert check(0.0, lower_is_better=True)


def test_a_default_budget_alone_passes_no_rule_on_the_answers(og):
    setup = {"dataset": rows_for(range(8), critical=lambda id_: True), "task": lambda item: "Hm."}
    result = og.evaluate(baseline=og.evaluate(**setup), **setup)
    assert not result.check({"critical": {}})
    assert not result.check(allowing("missing_baseline", policy={"regression": {"max_delta": 0}}))
    assert result.check({"regression": {"max_delta": 0, "metrics": ["latency"]}})


def test_six_lost_items_are_not_hidden_by_a_second_test(og):
    metrics = [LocalMetric(lambda item, out, n=n: out[n], f"m{n}") for n in range(2)]
    setup = {"dataset": rows_for(range(6)), "metrics": metrics}
    baseline = og.evaluate(task=lambda item: [1, int(item.id) % 2], **setup)
    result = og.evaluate(task=lambda item: [0, 1 - int(item.id) % 2], baseline=baseline, **setup)
    assert list(failed(result.check(RULE))) == ["regression.m0.mean_score"]


def test_a_group_too_small_to_test_is_listed_as_not_enforced(og):
    rows = rows_for(range(26), topic=lambda id_: "big" if id_ < 20 else "small")
    result = run(og, [1] * 26, rows=rows, baseline=run(og, [1] * 26, rows=rows))
    report = result.check(RULE | {"groups": {"by": "topic"}})
    assert report
    assert [check.metric for check in report.waived] == ["groups.small.regression.score.mean_score"]


def test_a_default_that_the_baseline_lacks_is_shown_and_not_gated(og):
    rows = rows_for(range(8), expected_doc_ids=lambda id_: "a")
    baseline = og.evaluate(dataset=rows, task=saying("Yes."), metrics=["hit_at_k"])
    report = og.evaluate(dataset=rows, task=saying("Yes."), baseline=baseline).check(RULE)
    assert report
    assert "regression.mrr.mean_score" in {check.metric for check in report.waived}
    bare = og.evaluate(dataset=rows, task=saying("Yes."), metrics=[])
    assert not og.evaluate(dataset=rows, task=saying("Yes."), baseline=bare).check(RULE)


def test_the_gate_says_how_many_items_a_margin_takes(og):
    """With no change at all, n items rule out a loss on 1 - 0.025 ** (1 / n) of them."""
    policy = {"regression": {"non_inferiority_margin": 0.05}}

    def check(n):
        return run(og, [0.9] * n, baseline=run(og, [0.9] * n)).check(policy)

    assert "about 72 items" in repr(check(10))
    assert (check(71).passed, check(72).passed) == (False, True)


@pytest.mark.parametrize("limits", [{}, {"max_delta": -0.2}, {"max_new_failures": 3}])
@pytest.mark.parametrize("n_right", [0, 3])
def test_the_worst_scores_pass_against_no_baseline_however_poor(og, limits, n_right):
    baseline = run(og, [1] * n_right + [0] * (20 - n_right))
    policy = allowing("missing_baseline", policy={"regression": limits})
    report = run(og, [0] * 20, baseline=baseline).check(policy)
    assert "worst score on every item" in failed(report)["regression.metrics"].detail
    assert run(og, [1] * 10 + [0] * 10, baseline=baseline).check(policy)


def test_where_lower_is_better_the_worst_score_is_one(og):
    def check(score):
        setup = {"scores": [score] * 8, "metric": {"lower_is_better": True}}
        return run(og, baseline=run(og, **setup), **setup).check(RULE).passed

    assert [check(0), check(1), check(3)] == [True, False, True]


@pytest.mark.parametrize("count", [{"name": "cost_cents"}, {"name": "steps", "threshold": 1}])
def test_a_count_that_stays_at_one_is_not_at_its_worst(og, count):
    metric = count | {"lower_is_better": True}
    policy = {"regression": {"metrics": [count["name"]], "max_delta": -0.1}}
    baseline = run(og, [1] * 8, metric=metric)
    reports = [run(og, [n] * 8, metric=metric, baseline=baseline).check(policy) for n in (1, 2)]
    assert [report.passed for report in reports] == [True, False]


def test_a_metric_at_its_worst_beside_a_sound_one_is_not_enforced_unless_listed(og):
    rows = rows_for(range(8), expected_doc_ids=lambda id_: "a", expected_output=lambda id_: "No")
    setup = {"dataset": rows, "task": saying("Yes."), "metrics": ["hit@1", "contains"]}
    result = og.evaluate(baseline=og.evaluate(**setup), **setup)
    report, check = result.check(RULE), "regression.contains.mean_score"
    assert (report.passed, [one.metric for one in report.waived]) == (True, [check])
    assert list(failed(result.check({"regression": {"metrics": setup["metrics"]}}))) == [check]
