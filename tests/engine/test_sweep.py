import dataclasses

import pytest

from opengrade.demo.chain import build_chain
from opengrade.demo.engine import build_engine
from tests.engine.apps import answer, rows, with_params

EXACT = ["exact_match"]
ASSERT = [{"input": "What does a failing assert statement raise?", "expected_doc_ids": ["assert"]}]


def test_a_grid_runs_every_combination_and_stores_its_params(og):
    grid = {"right": [1, 3], "model": ["a", "b"]}
    result = og.sweep(
        dataset=rows(4), task=with_params, grid=grid, metrics=EXACT, name="s", params={"seed": 7}
    )
    assert [run.value("exact_match") for run in result.runs] == [0.25, 0.25, 0.75, 0.75]
    best = result.best().result.experiment
    assert best.name == "s [right=3, model=a]"
    assert best.experiment_model_config == {"seed": 7, "right": 3, "model": "a", "sweep": "s"}
    assert len({found.experiment.dataset_id for found in result.results}) == 1


def test_each_item_gets_its_own_copy_of_the_params(og):
    def task(item, params):
        params["seen"].append(item.id)
        return len(params["seen"])

    [run] = og.sweep(dataset=rows(3), task=task, variants=[{"seen": []}], metrics=[]).runs
    assert [each.output for each in run.result.items] == [1, 1, 1]


@pytest.mark.parametrize(
    "task",
    [lambda params: (1 / params["n"], answer)[1], lambda item, p: (1 / p["n"], answer(item))[1]],
)
def test_a_configuration_that_fails_is_reported_and_the_others_run(og, task):
    arguments = {"dataset": rows(2), "task": task, "grid": {"n": [0, 1]}, "metrics": EXACT}
    result = og.sweep(**arguments)
    assert [run.error for run in result.errors] == ["ZeroDivisionError: division by zero"]
    assert result.best().params == {"n": 1}
    with pytest.raises(ZeroDivisionError):
        og.sweep(**arguments, raise_on_error=True)


@pytest.mark.parametrize("role", ["task", "retriever"])
def test_a_function_may_return_a_chain_or_an_engine(og, role):
    apps = {"chain": build_chain(), "engine": build_engine(120, 3)}

    async def choose(item, params):
        return apps[params["app"]]

    for function in (choose, lambda item, p: apps[p["app"]], lambda p: apps[p["app"]]):
        result = og.sweep(
            dataset=ASSERT, grid={"app": list(apps)}, metrics=["hit@3"], **{role: function}
        )
        assert [run.value("hit@3") for run in result.runs] == [1, 1]
        assert [len(found.items[0].documents) for found in result.results] == [3, 3]


def test_objects_in_a_grid_get_short_distinct_labels(og):
    @dataclasses.dataclass
    class Model:
        model_name: str
        temperature: float

    grid = {"llm": [Model("a", 0), Model("a", 1), Model("b", 0)]}
    result = og.sweep(dataset=rows(1), task=lambda item, params: answer, grid=grid, metrics=EXACT)
    assert [run.label for run in result.runs] == ["llm=a", "llm=a #2", "llm=b"]
    assert [run.value("exact_match") for run in result.runs] == [1, 1, 1]


def test_a_run_read_back_has_the_verdict_that_it_had_in_its_sweep(og):
    baseline = og.evaluate(dataset=rows(6), task=lambda item: "wrong", metrics=EXACT)
    grid = {"right": [0, 3, 6]}
    result = og.sweep(
        dataset=rows(6), task=with_params, grid=grid, metrics=EXACT, baseline=baseline
    )
    best = result.best().result
    assert og.compare(best, baseline).metrics[0].status == "improved"
    assert og.get_experiment(best).comparison.metrics[0].status == "unchanged"
    assert best.comparison.metrics[0].status == "unchanged"


def test_a_retriever_sweep_uses_the_cutoff(og):
    def retriever(query, params):
        return ["x"] * params["noise"] + ["assert"]

    result = og.sweep(dataset=ASSERT, retriever=retriever, grid={"noise": [1, 2]}, k=2)
    assert [run.value("mrr") for run in result.runs] == [0.5, 0]


@pytest.mark.parametrize(
    "arguments",
    [
        {"retriever": with_params},
        {"task": None},
        {"variants": [{}]},
        {"grid": None},
        {"grid": {"right": []}},
        {"grid": {"right": "123"}},
        {"metrics": ["nothing"]},
        {"baseline": "nothing"},
    ],
)
def test_a_bad_sweep_is_refused_whole(og, arguments):
    with pytest.raises(ValueError, match=r"\w"):
        og.sweep(**{"dataset": rows(1), "task": with_params, "grid": {"right": [1]}, **arguments})
    assert og.client.experiments.list() == []


def test_resuming_a_finished_sweep_builds_no_index(og):
    builds = []

    def build(params):
        builds.append(params["chunk_size"])
        return lambda query: ["assert"]

    for resume in (False, True):
        grid = {"chunk_size": [250, 500]}
        og.sweep(name="chunks", dataset=ASSERT, retriever=build, grid=grid, resume=resume)
    assert builds == [250, 500]


def test_a_configuration_that_cannot_be_built_is_stored_and_can_be_resumed(og):
    apps = {}
    arguments = {"dataset": rows(2), "task": lambda params: apps[params["app"]], "name": "s"}
    og.sweep(**arguments, grid={"app": ["new"]}, metrics=EXACT)
    failed = og.get_experiment("s [app=new]")
    assert failed.experiment.status == "failed"
    assert "KeyError: 'new'" in failed.summary()
    apps["new"] = answer
    mended = og.sweep(**arguments, grid={"app": ["new"]}, metrics=EXACT, resume=True).best().result
    assert (mended.id, mended.metrics["exact_match"]) == (failed.id, 1)
    assert "KeyError" not in mended.summary()
