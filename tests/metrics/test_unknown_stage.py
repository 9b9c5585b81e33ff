"""A stage is named only where the evidence shows it."""

from opengrade import set_retrieval_documents


def questions(count, **gold):
    return [{"id": str(n), "input": f"What does clause {n} say?", **gold} for n in range(count)]


def diagnosis_without_gold_documents(og, documents):
    def app(item):
        set_retrieval_documents(documents)
        return "I don't know."

    rows = questions(5, expected_output="thirty days")
    return {
        run.diagnosis for run in og.evaluate(dataset=rows, task=app, metrics=["contains"]).items
    }


def test_an_empty_list_is_not_retrieved_even_without_gold_documents(og):
    assert diagnosis_without_gold_documents(og, []) == {"not_retrieved"}


def test_the_answer_is_not_blamed_unless_retrieval_is_known_to_have_worked(og):
    documents = [{"id": "canteen", "text": "The canteen opens at noon."}]
    assert not diagnosis_without_gold_documents(og, documents) & {"bad_answer", "ok"}


def answered_wrongly(og, documents, **gold):
    def app(item):
        set_retrieval_documents([{"id": id_, "text": "Some text."} for id_ in documents])
        return "I don't know."

    rows = questions(5, expected_output="thirty days", **gold)
    return og.evaluate(dataset=rows, task=app, metrics=["contains"])


def test_the_summary_says_what_gold_would_tell(og):
    summary = answered_wrongly(og, ["canteen"]).summary()
    assert "5 failures at an unknown stage" in summary
    assert "expected_doc_ids" in summary
    assert "Look at the prompt" not in summary


def test_the_answer_is_blamed_only_if_all_the_gold_reached_it(og):
    gold = {"expected_doc_ids": ["a", "b"]}
    assert answered_wrongly(og, ["a", "b"], **gold).items[0].diagnosis == "bad_answer"
    assert answered_wrongly(og, ["a"], **gold).items[0].diagnosis is None
