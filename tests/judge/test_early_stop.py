from opengrade import Judge, Opengrade
from tests.judge.endpoint import grade
from tests.judge.support import POLITE


def test_a_judged_sweep_stops_early_and_each_run_is_billed_for_its_own_calls(endpoint):
    endpoint.script = [lambda call: grade(0 if "Go away" in call.prompt else 1)]
    result = Opengrade(judge=Judge("m", base_url=endpoint.url)).sweep(
        dataset=[{"input": f"Question {n}?"} for n in range(50)],
        task=lambda item, params: params["says"],
        grid={"says": ["Go away.", "Gladly.", "Of course."]},
        metrics=[POLITE],
        early_stop=True,
    )
    assert [run.stopped_after for run in result.runs] == [20, None, None]
    assert [found.experiment.judge_usage.calls for found in result.results] == [20, 50, 50]
    assert len(endpoint.calls) == 120
