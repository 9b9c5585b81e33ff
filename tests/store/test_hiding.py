"""Credentials and, if asked, all text stay out of the store, and no score is the worse for it."""

import re

import pytest

from opengrade import Opengrade, Score, export_experiment, set_retrieval_documents
from tests.store.searching import bytes_in_folder

KEY = "sk-proj-A1b2C3d4E5f6G7h8I9j0"


def questions(count, **gold):
    return [{"id": str(n), "input": f"Question {n}?", **gold} for n in range(count)]


def stored_text(og, home, result):
    og.flush()
    return bytes_in_folder(home).decode("latin-1") + repr(og.get_experiment(result.id).items)


def test_a_credential_in_an_answer_or_in_a_documents_metadata_is_not_stored(og, home):
    def app(item):
        metadata = {
            "dsn": "postgresql://app:madeUpPassw0rd@db/docs",
            "source": "https://files.example.com/a.pdf?sig=madeUpSignature123",
        }
        set_retrieval_documents([{"id": "a", "text": "Refunds take a week.", "metadata": metadata}])
        return "The provider turned down the key sk-proj-madeUp1For2This3Test4abcdefGHIJ"

    result = og.evaluate(dataset=questions(1, expected_doc_ids=["a"]), task=app, metrics=["hit@3"])
    assert not set(re.findall(r"madeUp\w+", stored_text(og, home, result)))


def test_without_content_a_retrieved_string_beside_a_gold_id_is_not_stored(home):
    og = Opengrade(capture_content=False)
    result = og.evaluate_retrieval(
        dataset=questions(1, expected_doc_ids=["doc1"]),
        retriever=lambda query: ["Mrs Smith has diabetes.", "doc1"],
    )
    assert not re.findall("diabetes", stored_text(og, home, result))


def test_without_content_text_used_as_a_key_of_a_scores_metadata_is_not_stored(home):
    def per_claim(sample):
        return Score(1.0, metadata={sample.output: 0.9})

    og = Opengrade(capture_content=False)
    result = og.evaluate(
        dataset=questions(1), task=lambda item: "Mr Jones has asthma.", metrics=[per_claim]
    )
    assert not re.findall("asthma", stored_text(og, home, result))


def labels(og, result):
    return {
        name: score.label for name, score in og.get_experiment(result.id).items[0].results.items()
    }


def test_a_run_is_scored_before_hiding_and_an_altered_answer_is_unknown_later(og):
    def app(item):
        set_retrieval_documents([{"id": "a", "text": "Keys begin with sk."}])
        return f"Use {KEY}"

    def long_answer(sample):
        return len(sample.output) > 20

    def one_document(sample):
        return len(sample.documents) == 1

    rows = questions(1, expected_output=KEY, expected_doc_ids=["a"])
    result = og.evaluate(dataset=rows, task=app, metrics=["contains"])
    assert result.metrics["contains"] == 1
    og.evaluate_experiment(result, ["contains", "token_f1", "mrr", long_answer, one_document])
    assert labels(og, result) == {
        "contains": "PASS",  # the live score stays
        "token_f1": "ERROR",
        "long_answer": "ERROR",
        "mrr": "PASS",
        "one_document": "PASS",
    }


@pytest.mark.parametrize(
    ("text", "label"), [("Use [hidden] in CSS.", "PASS"), (f"Use {KEY}", "ERROR")]
)
def test_documents_texts_can_be_scored_again_unless_they_were_altered(og, text, label):
    def app(item):
        source = "https://files.example.com/a.pdf?sig=a1B2c3D4"
        set_retrieval_documents([{"id": "a", "text": text, "metadata": {"source": source}}])
        return "Use CSS."

    result = og.evaluate(dataset=questions(1), task=app, metrics=[])
    og.evaluate_experiment(result, ["context_overlap"])
    assert labels(og, result) == {"context_overlap": label}


def test_a_stored_dataset_runs_but_gold_that_was_altered_scores_nothing(og):
    rows = [
        {"input": "Which key?", "expected_output": KEY},
        {"input": "Why?", "expected_output": "x"},
    ]
    first = og.evaluate(dataset=rows, task=lambda item: f"x {KEY}", metrics=["contains"])
    again = og.evaluate(
        dataset=first.experiment.dataset_id, task=lambda item: f"x {KEY}", metrics=["contains"]
    )
    assert [run.scores["contains"] for run in again.items] == [None, 1]


def test_a_passage_among_ids_keeps_its_rank_and_stays_out_of_an_export(og):
    rows = questions(1, expected_doc_ids=["Refund policy"])
    setup = {"dataset": rows, "retriever": lambda query: ["Ann has asthma.", "Refund policy"]}
    exported = export_experiment(og.evaluate_retrieval(**setup), "baseline.json", og=og).read_text()
    assert ("asthma" in exported, "Refund policy" in exported) == (False, True)
    with Opengrade(capture_content=False) as private:
        result = private.evaluate_retrieval(**setup, metrics=["hit@1"])
        private.evaluate_experiment(result, ["mrr"])
        assert private.get_experiment(result.id).metrics["mrr"] == 0.5
