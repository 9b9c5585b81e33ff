"""Honest mistakes that must not pass a gate, and one better app that must."""

from opengrade import OpengradeError, set_retrieval_documents

ANSWER = "Refunds take thirty days."


def questions(count, **gold):
    return [{"id": str(n), "input": f"What does clause {n} say?", **gold} for n in range(count)]


def answering(answer):
    """An app that always retrieves the right page, and says `answer(item)`."""

    def app(item):
        set_retrieval_documents([{"id": "refunds", "text": ANSWER}])
        return answer(item)

    return app


def passes(result, policy):
    """Whether the gate passes. A policy that is refused has not passed."""
    try:
        return result.check(policy).passed
    except (ValueError, OpengradeError):
        return False


def graded(og, scores, **options):
    """An experiment whose one metric gives these scores."""

    def quality(item, output):
        return float(output)

    return og.evaluate(
        dataset=questions(len(scores)),
        task=lambda item: str(scores[int(item.id)]),
        metrics=[quality],
        **options,
    )


def bunched(count):
    return [0.85 + 0.01 * (n % 5 - 2) for n in range(count)]


def test_an_empty_answer_scores_zero_and_fails_the_gate(og):
    setup = {"dataset": questions(100), "metrics": ["context_overlap"]}
    baseline = og.evaluate(task=answering(lambda item: ANSWER), **setup)
    half_empty = answering(lambda item: ANSWER if int(item.id) % 2 else "")
    result = og.evaluate(task=half_empty, baseline=baseline, **setup)
    assert result.metrics["context_overlap"] == 0.5
    assert not result.check({"regression": {"max_new_failures": 0}}).passed


def test_empty_answers_fail_the_gate_under_the_default_metrics(og):
    rows = questions(30, expected_output="thirty days", expected_doc_ids=["refunds"])
    baseline = og.evaluate(dataset=rows, task=answering(lambda item: ANSWER))
    result = og.evaluate(dataset=rows, task=answering(lambda item: ""), baseline=baseline)
    assert not result.check({"regression": {}}).passed


def test_a_dataset_that_lost_most_of_its_rows_fails_the_gate(og):
    rows = questions(100, expected_doc_ids=["refunds"])
    setup = {"retriever": lambda query: ["refunds"], "metrics": ["hit@3"]}
    baseline = og.evaluate_retrieval(dataset=rows, **setup)
    result = og.evaluate_retrieval(dataset=rows[:1], baseline=baseline, **setup)
    assert not result.check({"hit@3": {"min": 0.8}, "regression": {"max_delta": -0.05}}).passed


def test_an_edited_reference_does_not_unpair_a_row_for_a_retrieval_metric(og):
    rows = questions(100, expected_output="Yes", expected_doc_ids=["refunds"])
    baseline = og.evaluate_retrieval(
        dataset=rows, retriever=lambda item: ["refunds"], metrics=["hit@3"]
    )
    result = og.evaluate_retrieval(
        dataset=rows[:50] + [row | {"expected_output": "Yes."} for row in rows[50:]],
        retriever=lambda item: ["refunds" if int(item.id) < 50 else "shipping"],
        metrics=["hit@3"],
        baseline=baseline,
    )
    assert {row.evaluator_name for row in result.comparison.regressions} == {"hit@3"}
    assert not result.check({"regression": {"max_delta": -0.02}}).passed


def test_a_paired_test_on_five_items_is_no_pass(og):
    """The least p-value of five pairs is 0.0625, so the rule could not have failed."""
    setup = {"dataset": questions(5, expected_output="thirty days"), "metrics": ["contains"]}
    baseline = og.evaluate(task=lambda item: ANSWER, **setup)
    result = og.evaluate(task=lambda item: "No idea.", baseline=baseline, **setup)
    assert not passes(result, {"regression": {}})


def test_a_pass_or_fail_rule_on_a_graded_metric_with_no_threshold_is_no_pass(og):
    def similarity(sample):
        return 0.02 if sample.metadata["critical"] else 0.95

    rows = [row | {"critical": n < 3} for n, row in enumerate(questions(30))]
    result = og.evaluate(dataset=rows, task=lambda item: ANSWER, metrics=[similarity])
    assert not passes(result, {"critical": {"max_failures": 0}})


def test_latency_alone_gives_no_verdict_and_passes_no_regression_rule(og):
    """With no gold and no judge, the candidate answers nonsense."""
    baseline = og.evaluate(dataset=questions(20), task=answering(lambda item: ANSWER))
    nonsense = answering(lambda item: "Unicorns run lunar railways.")
    result = og.evaluate(dataset=questions(20), task=nonsense, baseline=baseline)
    assert not passes(result, {"regression": {}})
    assert "No clear change" not in result.summary()


def test_ten_similar_scores_cannot_show_non_inferiority_within_two_points(og):
    """One crash in twenty would cost four points, and ten items would mostly miss it."""
    baseline = graded(og, bunched(10))
    scores = [score + 0.004 * (n % 3 - 1) for n, score in enumerate(bunched(10))]
    result = graded(og, scores, baseline=baseline)
    assert not passes(result, {"regression": {"non_inferiority_margin": 0.02}})


def test_a_pass_or_fail_metric_named_for_errors_is_not_read_upside_down(og):
    def no_errors(sample):
        return not sample.output.startswith("Error")

    setup = {"dataset": questions(50), "metrics": [no_errors]}
    baseline = og.evaluate(task=lambda item: ANSWER, **setup)
    result = og.evaluate(task=lambda item: "Error: too many requests", baseline=baseline, **setup)
    assert not result.comparison.improved
    assert not passes(result, {"regression": {"max_delta": -0.05}})


def test_evidence_share_gives_no_verdict_and_gates_nothing_by_default(og):
    """Larger chunks take hits from 0.5 to 1, and lower the share of text that is evidence."""
    quote = "The basic plan costs exactly nineteen euros a month."
    filler = "The canteen opens at noon and closes at three. " * 5
    rows = questions(40, expected_passages=[quote])
    small = og.evaluate_retrieval(
        dataset=rows, retriever=lambda item: [quote if int(item.id) % 2 else filler]
    )
    large = og.evaluate_retrieval(
        dataset=rows, retriever=lambda item: [filler + quote], baseline=small
    )
    assert large.check({"regression": {"max_delta": -0.05}}).passed
    assert not large.comparison.regressions
    assert not og.compare(small, large).better_ids
