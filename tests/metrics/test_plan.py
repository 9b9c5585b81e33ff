import pytest

from opengrade import BaseMetric, metric
from opengrade.metrics.plan import plan_metrics
from opengrade.models import MetricsSetEntry
from tests.metrics.helpers import never_called, one_run


def exact_match(sample):
    return 1


def kind(name, **config):
    return {"kind": name, "config": config}


@pytest.mark.parametrize(
    ("metrics", "error", "message"),
    [
        (["exact_mach"], ValueError, "Did you mean 'exact_match'"),
        (["faithfulness"], ValueError, "Did you mean 'groundedness'"),
        (["recal@10"], ValueError, "Did you mean 'recall@10'"),
        (["recall"], ValueError, "Did you mean 'recall_at_k'"),
        (["hit@0"], ValueError, "1 or more"),
        (["hit@k"], ValueError, "write 'hit@5'"),
        ([kind("mrr", k=0)], ValueError, "1 or more"),
        ([kind("mrr", k=True)], ValueError, "1 or more"),
        ([kind("hit@3", k=5)], ValueError, "Keep one"),
        ([kind("contains", case_sensitve=False)], ValueError, "Did you mean 'case_sensitive'"),
        ([{"kind": "mrr", "k": 3}], ValueError, "Settings go in 'config'"),
        ([{"threshold": 1}], ValueError, "needs a 'kind'"),
        ([{"kind": "latency", "threshold": 500}], ValueError, "from 0 to 1"),
        (["regex"], ValueError, "needs 'pattern'"),
        ([kind("regex", pattern="(")], ValueError, "not a regular expression"),
        ([kind("json_schema", schema={"type": "text"})], ValueError, r"wrong at \$.type"),
        (
            [kind("json_schema", schema={"items": {"$ref": "other.json"}})],
            ValueError,
            "Nothing is fetched",
        ),
        (["mrr", kind("mrr", k=3)], ValueError, "Two metrics are named 'mrr'"),
        ([metric(exact_match, name="a"), metric(len, name="a")], ValueError, "Two metrics"),
        ([exact_match, "exact_match"], ValueError, "a built-in one in the same run"),
        (["groundedness"], ValueError, "needs a judge"),
        ([lambda a, b, c: 1], TypeError, "one parameter"),
        ([3], TypeError, "not a metric"),
        ([BaseMetric], TypeError, "is a class"),
        ([BaseMetric()], TypeError, "must define score"),
        ("mrr", TypeError, r"metrics=\['mrr'\]"),
    ],
)
def test_a_wrong_list_is_refused_before_any_task_runs(og, metrics, error, message):
    with pytest.raises(error, match=message):
        og.evaluate(dataset=[{"input": "q"}], task=never_called, metrics=metrics)


def test_an_unknown_requirement_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'documents'"):
        metric(exact_match, requires=["document"])


def test_without_a_judge_the_default_set_says_how_to_get_one(og):
    result = og.evaluate(dataset=[{"input": "q"}], task=lambda item: "a")
    assert list(result.metrics) == ["hit_at_k", "recall_at_k", "mrr", "must_contain", "latency"]
    assert "OPENGRADE_JUDGE_MODEL" in result.summary()


def test_an_empty_list_scores_nothing(og):
    assert one_run(og, [], "a") == {}


def test_a_bare_kind_takes_the_projects_settings_and_a_config_replaces_them():
    defaults = [MetricsSetEntry(kind="hit_at_k", threshold=0.9, config={"k": 2})]

    def settings(written):
        (scorer,) = plan_metrics([written], default_entries=defaults).scorers
        return scorer.spec.threshold, scorer.spec.config

    assert settings("hit_at_k") == (0.9, {"k": 2})
    assert settings("hit@7") == (0.9, {"k": 7})
    assert settings({"kind": "hit_at_k", "threshold": 0.1, "config": {}}) == (0.1, {"k": 5})


def test_a_plans_entries_plan_to_the_same_metrics():
    first = plan_metrics(["hit@3", "ndcg", "contains", kind("refusal", method="phrases")])
    again = plan_metrics(first.entries)
    assert [s.spec for s in again.scorers] == [s.spec for s in first.scorers]
