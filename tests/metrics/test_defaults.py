"""The default metrics, their cutoffs, and names that users share with them."""

import re

import pytest

from opengrade import Opengrade, set_retrieval_documents


def questions(count, **gold):
    return [{"id": str(n), "input": f"What does clause {n} say?", **gold} for n in range(count)]


def ranking(count):
    return [{"id": f"d{rank}", "text": f"Page {rank}."} for rank in range(1, count + 1)]


def test_the_summary_shows_the_cutoff_beside_a_metric(og):
    rows = questions(3, expected_doc_ids=["d1"])
    result = og.evaluate_retrieval(dataset=rows, retriever=lambda query: ranking(3), k=17)
    assert re.search(r"(?im)^\W*hit[^\d\n]*17\b", result.summary())


def test_re_scoring_uses_the_cutoff_of_the_experiment(og):
    og.evaluate_retrieval(
        dataset=questions(3, expected_doc_ids=["d8"]),
        retriever=lambda query: ranking(10),
        k=10,
        metrics=["hit@3"],
        name="ten",
    )
    og.evaluate_experiment("ten", ["recall_at_k"], verbose=0)
    assert og.get_experiment("ten").metrics["recall_at_k"] == 1


def test_re_scoring_a_whole_app_uses_its_cutoff_too(og):
    def app(item):
        set_retrieval_documents(ranking(10))
        return "Yes."

    metrics = [{"kind": "hit_at_k", "config": {"k": 10}}]
    og.evaluate(dataset=questions(3, expected_doc_ids=["d8"]), task=app, metrics=metrics, name="a")
    og.evaluate_experiment("a", ["hit_at_k", "mrr"], verbose=0)
    assert og.get_experiment("a").metrics == {"hit_at_k": 1, "mrr": 1 / 8}


def test_with_references_and_no_judge_something_reads_the_answer(og, endpoint):
    setup = {"dataset": questions(2, expected_output="thirty days"), "task": lambda item: "days"}
    assert og.evaluate(**setup).metrics["token_recall"] == 0.5
    assert "token_recall" not in og.evaluate(**setup, metrics=["contains"]).metrics
    assert "token_recall" not in og.evaluate(dataset=questions(2), task=str).metrics
    assert "token_recall" not in Opengrade(judge=endpoint.judge()).evaluate(**setup).metrics


def exact_match(item, output):
    return output.lower() == item.expected_output


def test_a_function_may_be_named_like_a_built_in_that_is_not_in_the_run(og):
    setup = {"dataset": questions(6, expected_output="yes"), "task": lambda item: "YES"}
    built_in = og.evaluate(**setup, metrics=["exact_match"], name="built-in")
    mine = og.evaluate(**setup, metrics=[exact_match], baseline=built_in)
    assert mine.metrics == {"exact_match": 1}
    assert mine.comparison.metrics[0].status == "config_mismatch"
    with pytest.raises(ValueError, match="a built-in one"):
        og.evaluate_experiment("built-in", [exact_match], verbose=0)


def test_the_summary_asks_for_a_direction_that_the_name_and_the_results_dispute(og):
    def no_errors(sample):
        return True

    summary = og.evaluate(dataset=questions(3), task=str, metrics=[no_errors]).summary()
    assert "lower_is_better=False" in summary


def test_a_sweep_of_top_k_sees_gold_past_the_default_cutoff(og):
    sweep = og.sweep(
        dataset=questions(30, expected_doc_ids=["d8"]),
        retriever=lambda query, params: ranking(params["top_k"]),
        grid={"top_k": [3, 10, 20]},
    )
    assert sweep.best().params["top_k"] in (10, 20)
    assert sweep.best().value("recall@all") == 1


@pytest.mark.parametrize("capture_content", [True, False])
def test_every_configuration_gets_recall_at_all_and_keeps_it(capture_content):
    og = Opengrade(capture_content=capture_content)
    sweep = og.sweep(
        dataset=questions(3, expected_passages=["Page 2."]),
        retriever=lambda query, params: ranking(params["top_k"]),
        grid={"top_k": [1, 10, 3]},
    )
    assert [run.value("recall@all") for run in sweep.runs] == [0, 1, 1]
    assert [og.get_experiment(one.id).metrics["recall@all"] for one in sweep.results] == [0, 1, 1]


def test_one_long_list_gives_all_runs_recall_at_all_also_a_crash_and_after_a_resume(og):
    lengths = {"0": 8, "1": 2, "2": None}
    rows = questions(3, expected_doc_ids=["d1"])
    setup = {"dataset": rows, "retriever": lambda item: ranking(lengths[item.id]), "name": "a"}
    first = og.evaluate_retrieval(**setup)
    assert [run.scores["recall@all"] for run in first.items] == [1, 1, 0]
    lengths["2"] = 1
    assert og.evaluate_retrieval(**setup, resume=True).metrics["recall@all"] == 1


def test_the_defaults_include_those_of_the_baseline(og):
    rows = questions(10, expected_doc_ids=["d8"])
    baseline = og.evaluate_retrieval(dataset=rows, retriever=lambda query: ranking(10))
    shorter = {"dataset": rows, "retriever": lambda query: ranking(5)}
    assert "recall@all" not in og.evaluate_retrieval(**shorter).metrics
    result = og.evaluate_retrieval(**shorter, baseline=baseline)
    assert {row.evaluator_name for row in result.comparison.regressions} == {"recall@all"}
    assert not result.check({"regression": {}}).passed
