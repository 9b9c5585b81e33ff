import inspect

import pytest

import opengrade
from opengrade import Judge, Opengrade
from opengrade.experiments import planning
from opengrade.experiments.options import RunOptions
from opengrade.models.experiments import JudgeUsage

ROWS = [{"input": "q1", "expected_output": "a"}, {"input": "q2", "expected_output": "a"}]
NOT_OPTIONS = {"dataset", "task", "retriever", "k", "grid", "variants", "early_stop"}


@pytest.mark.parametrize("name", ["evaluate", "evaluate_retrieval", "sweep", "start_experiment"])
def test_every_parameter_of_an_entry_point_is_an_option_with_the_same_default(name):
    for parameter in inspect.signature(getattr(opengrade, name)).parameters.values():
        if parameter.name not in NOT_OPTIONS:
            assert getattr(RunOptions(), parameter.name) == parameter.default


def test_a_sweep_reads_git_and_plans_its_metrics_once(og, monkeypatch):
    calls = []

    def counted(function):
        return lambda *args, **kwargs: calls.append(function.__name__) or function(*args, **kwargs)

    for name in ("read_git", "make_plan"):
        monkeypatch.setattr(planning, name, counted(getattr(planning, name)))
    swept = og.sweep(
        dataset=ROWS,
        task=lambda item, params: params["say"],
        grid={"say": ["a", "b", "c"]},
        metrics=iter(["exact_match"]),
    )
    assert [run.result.metrics["exact_match"] for run in swept.runs] == [1, 0, 0]
    assert sorted(calls) == ["make_plan", "read_git"]


def test_each_run_of_a_sweep_shows_only_its_own_use_of_the_shared_judge(endpoint):
    og = Opengrade(judge=Judge("m", base_url=endpoint.url, cache=False, max_retries=0))
    swept = og.sweep(
        dataset=ROWS,
        task=lambda item, params: params["say"],
        grid={"say": ["a", "b", "c"]},
        metrics=["answer_relevance"],
    )
    assert [run.result.experiment.judge_usage.calls for run in swept.runs] == [2, 2, 2]


def test_use_since_an_earlier_reading_is_unknown_where_either_reading_is():
    earlier = JudgeUsage(calls=1, prompt_tokens=10, completion_tokens=1, cost_usd=0.25)
    later = JudgeUsage(calls=3, cached=1, prompt_tokens=40, cost_usd=1.0)
    assert later - earlier == JudgeUsage(calls=2, cached=1, prompt_tokens=30, cost_usd=0.75)
    assert (later - later).cost_usd == 0
