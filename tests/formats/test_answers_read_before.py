"""Version 0.1.0 graded thoughts and empty answers. Its scores count where neither occurs."""

import pytest

from opengrade.metrics import grading, texts
from opengrade.metrics.plan import MetricPlan

ROWS = [{"id": str(n), "input": f"q{n}", "expected_output": f"a{n}"} for n in range(12)]
METRICS = ["exact_match", {"kind": "regex", "config": {"pattern": "^(?!.*sorry)"}}]
APPS = {
    "plain": lambda item: f"a{item.id}",
    "thinks": lambda item: f"<think>sorry</think>a{item.id}",
    "thinks at times": lambda item: "<think>Hm.</think>" * (int(item.id) > 1) + f"a{item.id}",
    "mostly wrong": lambda item: "No. " * (int(item.id) > 1) + f"a{item.id}",
    "half empty": lambda item: f"a{item.id}" * (int(item.id) % 2),
}


@pytest.fixture
def released(og, monkeypatch):
    """Run an app with the reader, and the specs, of version 0.1.0."""

    def run(app):
        with monkeypatch.context() as patch:
            patch.setattr(texts, "without_reasoning", lambda text: text)
            patch.setattr(grading, "_is_silent", lambda scorer, case: False)
            unknown = property(lambda plan: None, lambda plan, named: None)
            patch.setattr(MetricPlan, "named", unknown, raising=False)
            return og.evaluate(dataset=ROWS, task=APPS[app], metrics=METRICS)

    return run


@pytest.mark.parametrize(
    ("before", "is_file", "now", "refused"),
    [
        ("plain", False, "thinks", set()),
        ("thinks", False, "plain", {"exact_match", "regex"}),
        ("half empty", False, "plain", {"regex"}),
        ("plain", True, "plain", {"regex"}),
        ("plain", True, "thinks", {"exact_match", "regex"}),
        ("thinks", True, "plain", {"exact_match", "regex"}),
    ],
)
def test_scores_that_may_have_changed_are_not_compared(
    og, released, tmp_path, before, is_file, now, refused
):
    baseline = released(before)
    if is_file:
        og.export_experiment(baseline, tmp_path / "baseline.json")
        baseline = tmp_path / "baseline.json"
    result = og.evaluate(dataset=ROWS, task=APPS[now], metrics=METRICS, baseline=baseline)
    assert {row.evaluator_name for row in result.comparison.config_mismatches} == refused
    gate = result.check({"regression": {}})
    assert gate.passed != bool(refused)
    assert ("Update the baseline" in str(gate)) == bool(refused)


@pytest.mark.parametrize(
    ("before", "include_content", "now", "status"),
    [
        ("thinks at times", False, "plain", "unavailable"),
        ("mostly wrong", True, "plain", "improved"),
        ("plain", False, "mostly wrong", "regression"),
    ],
)
def test_a_gain_over_answers_that_may_have_had_thoughts_is_no_verdict(
    og, released, tmp_path, before, include_content, now, status
):
    path = tmp_path / "baseline.json"
    og.export_experiment(released(before), path, include_content=include_content)
    result = og.evaluate(dataset=ROWS, task=APPS[now], metrics=METRICS, baseline=path)
    rows = [row for row in result.comparison.metrics if row.evaluator_name == "exact_match"]
    assert {row.status for row in rows} == {status}
    gate = result.check({"regression": {"metrics": ["exact_match"]}})
    assert gate.passed == (status != "regression")


def test_scoring_the_baseline_again_makes_it_comparable(og, released):
    baseline = released("thinks")
    og.evaluate_experiment(baseline.id, METRICS)
    result = og.evaluate(dataset=ROWS, task=APPS["plain"], metrics=METRICS, baseline=baseline.id)
    assert result.check({"regression": {}}).passed
