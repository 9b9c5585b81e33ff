from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from opengrade import Opengrade

N = 120
ROWS = [{"id": str(n), "input": str(n), "expected_doc_ids": ["gold"]} for n in range(N)]


class Retrievers:
    """Each finds the gold for `hits` questions in ten, and notes what it is asked."""

    def __init__(self):
        self.built, self.asked = [], defaultdict(list)

    def build(self, params):
        self.built.append(hits := params["hits"])

        def search(query):
            self.asked[hits].append(query)
            return ["gold" if int(query) % 10 < hits else "other"]

        return search

    def sweep(self, og, **options):
        options = {"early_stop": True, "metrics": ["hit@1"], "name": "s", **options}
        return og.sweep(dataset=ROWS, retriever=self.build, grid={"hits": [0, 5, 9]}, **options)


def test_hopeless_runs_stop_and_all_get_the_same_items_in_one_shuffled_order(og):
    retrievers = Retrievers()
    result = retrievers.sweep(og)
    worst, middle, best = result.runs
    assert 20 == worst.stopped_after <= middle.stopped_after < N
    assert (best.stopped_after, best.value("hit@1"), result.tied_with_best()) == (None, 0.9, [best])
    order = retrievers.asked[9]
    assert order != sorted(order, key=int) == [row["input"] for row in ROWS]
    assert retrievers.asked[0] == order[:20]
    assert retrievers.asked[5] == order[: middle.stopped_after]
    assert retrievers.built == [0, 5, 9]
    assert (len(worst.result.items), worst.error, worst.result.errors) == (20, None, [])
    assert "stopped hits=0 0.000 0.000 to 0.168 20 of 120" in " ".join(result.summary().split())


def test_a_stopped_run_passes_no_gate_and_is_no_baseline_until_it_is_resumed(og):
    retrievers, policy = Retrievers(), {"hit@1": {"min": 0.1}}
    stopped = retrievers.sweep(og).runs[1].result
    assert "not finished (stopped)" in stopped.summary()
    assert not stopped.check(policy).passed
    assert not og.get_experiment(stopped.id).check(policy).passed
    for reference in (stopped, stopped.id, stopped.experiment.name):
        with pytest.raises(ValueError, match="resume=True"):
            og.evaluate_retrieval(dataset=ROWS, retriever=lambda query: [], baseline=reference)

    resumed = retrievers.sweep(og, resume=True, early_stop=False).runs[1]
    assert (resumed.result.id, resumed.stopped_after) == (stopped.id, None)
    assert resumed.result.check(policy).passed
    assert sorted(retrievers.asked[5], key=int) == [row["input"] for row in ROWS]
    assert retrievers.built == [0, 5, 9, 0, 5]


def test_resuming_with_early_stop_stops_the_same_runs_and_builds_nothing(og):
    first, again = Retrievers().sweep(og), Retrievers()
    second = again.sweep(og, resume=True)
    assert [run.stopped_after for run in second.runs] == [run.stopped_after for run in first.runs]
    assert again.built == []


def test_an_interruption_leaves_every_run_to_be_resumed(og):
    calls, interrupt = [], [70]

    def search(query, params):
        if len(calls) in interrupt:
            raise KeyboardInterrupt
        calls.append((params["copy"], query))
        return ["gold"]

    arguments = {"dataset": ROWS, "retriever": search, "grid": {"copy": [1, 2, 3]}, "name": "s"}
    with pytest.raises(KeyboardInterrupt):
        og.sweep(**arguments, early_stop=True)
    assert [found.status for found in og.client.experiments.list()] == ["cancelled"] * 3
    interrupt.clear()
    result = og.sweep(**arguments, early_stop=True, resume=True)
    assert len(calls) == len(set(calls)) == 3 * N
    assert len(result.tied_with_best()) == 3


def test_a_run_is_not_stopped_for_gold_past_the_default_cutoff(og):
    def search(query, params):
        return [*"abcdefg", "gold"] if params["deep"] else [["gold"], ["other"]][int(query) % 2]

    result = og.sweep(dataset=ROWS, retriever=search, grid={"deep": [0, 1]}, early_stop=True)
    assert result.runs[0].stopped_after
    assert result.best().params == {"deep": 1}


def test_repeats_threads_and_a_broken_configuration(og):
    def build(params):
        return lambda query: [["other", "gold"][params["right"]]]

    def broken_or(params):
        return build(params) if 1 / (params["right"] - 2) else None

    options = {"repeats": 2, "max_concurrency": 4, "early_stop": True, "metrics": ["hit@1"]}
    result = og.sweep(dataset=ROWS, retriever=broken_or, grid={"right": [0, 1, 2]}, **options)
    assert [run.stopped_after for run in result.runs] == [20, None, None]
    assert [len(found.items) for found in result.results] == [40, 2 * N]
    assert result.errors == [result.runs[2]]


def test_a_worker_builds_each_app_once_over_all_rounds(og):
    retrievers = Retrievers()
    with ThreadPoolExecutor(2) as executor:
        result = retrievers.sweep(og, executor=executor)
    assert [bool(run.stopped_after) for run in result.runs] == [True, True, False]
    assert Counter(retrievers.built) == {0: 2, 5: 2, 9: 2}  # here, and in the worker


@pytest.mark.parametrize("capture_content", [True, False])
def test_answers_rank_a_sweep_with_no_retrieval_and_latency_does_not(capture_content):
    def ask(question, params):
        return "right" if int(question) % 10 < params["hits"] else "wrong"

    rows = [row | {"expected_output": "right"} for row in ROWS]
    og = Opengrade(capture_content=capture_content)
    result = og.sweep(dataset=rows, task=ask, grid={"hits": [0, 9]}, early_stop=True)
    assert "ranked by token_recall" in result.summary()
    assert (result.runs[0].stopped_after, result.best().params) == (20, {"hits": 9})
