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
