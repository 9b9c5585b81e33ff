"""Made-up rows in the shapes of well-known sets and exports."""

import subprocess
import sys

import pytest

from opengrade import load_dataset
from tests.datasets.saving import FORMATS, only

PROSE = "Refunds are paid within five days of the parcel reaching us."
REPLY = {"role": "assistant", "content": "A"}
REFERENCES = {
    "aliases inside": ({"answer": {"value": "A", "aliases": ["B", "A"]}}, ["A", "B"]),
    "aliases beside": ({"answer": "A", "answer_aliases": ["B"]}, ["A", "B"]),
    "spans": ({"answers": {"text": ["A", "B"], "score": [2, 1]}}, ["A", "B"]),
    "spans in capitals": ({"Answers": [{"text": "A", "answer_start": 0}]}, "A"),
    "a list as text": ({"possible_answers": '["A", "B"]'}, ["A", "B"]),
    "pipes": ({"answers": "A | B"}, ["A", "B"]),
    "one answer with a pipe": ({"answer": "ls | wc"}, "ls | wc"),
    "a saved message": ({"outputs": {"output": {"type": "ai", "data": {"content": "A"}}}}, "A"),
    "messages": ({"outputs": {"messages": [REPLY]}}, "A"),
    "LangSmith's CSV": ({"output_response": "A"}, "A"),
    "an output that repeats the question": ({"outputs": {"query": "Q", "answer": "A"}}, "A"),
    "a citation beside the answer": ({"answer": "A", "reference": "Staff guide.pdf, p. 3"}, "A"),
    "links beside the answer": ({"answer": "A", "references": ["https://example.com/a"]}, "A"),
    "a file's name as the answer": ({"reference": "notes.md", "actual_output": "B"}, "notes.md"),
    "a run's results": ({"outputs.answer": "B", "feedback.tone": "good"}, None),
    "a run's results beside facts": ({"outputs": "B", "expectations": {"facts": ["F"]}}, None),
    "an asserted number": ({"assert": [{"type": "equals", "value": 4}]}, "4"),
    "an asserted link": ({"__expected": "https://example.com"}, "https://example.com"),
}
PARAGRAPHS = [["One", ["No.", " P."]], ["Two", ["R."]]]
QUOTES = {
    "HotpotQA": (
        {"supporting_facts": [["One", 1], ["Two", 0], ["Two", 9]], "context": PARAGRAPHS},
        ["P.", "R."],
    ),
    "HotpotQA on Hugging Face": (
        {
            "supporting_facts": {"title": ["One"], "sent_id": [1]},
            "context": {"title": ["One"], "sentences": [["No.", " P."]]},
        },
        ["P."],
    ),
    "evidence as objects": ({"evidence": [{"evidence_text": "P", "page": 3}]}, ["P"]),
    "evidence that is no text": ({"evidence": [[["Page", 0]]]}, None),
    "DeepEval's synthesizer": ({"context": ["P", "R"], "source_file": "a.pdf"}, ["P", "R"]),
    "DeepEval's chunks of several lines": (
        {"context": "P\n\np|R\nr | s", "retrieval_context": ""},
        ["P\n\np", "R\nr | s"],
    ),
    "a table under its title": ({"quote": "T\n|a|b|\n|1|2|"}, ["T\n|a|b|\n|1|2|"]),
    "Giskard": ({"reference_context": "Document 1: P\n\nDocument 2: R"}, ["P", "R"]),
    "documents given as their text": ({"relevant_docs": [PROSE]}, [PROSE]),
}
KINDS = ["jsonl", "csv", "csv with Python lists"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", REFERENCES)
def test_the_reference_is_the_text_of_the_right_answer(tmp_path, shape, kind):
    row, reference = REFERENCES[shape]
    (item,) = load_dataset(FORMATS[kind](tmp_path, [{"question": "Q"} | row]))
    assert (item.input, item.expected_output) == ("Q", reference)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", QUOTES)
def test_evidence_becomes_quotes(tmp_path, shape, kind):
    row, quotes = QUOTES[shape]
    (item,) = load_dataset(FORMATS[kind](tmp_path, [{"question": "Q"} | row]))
    assert item.metadata.get("expected_passages") == quotes
    assert "expected_doc_ids" not in item.metadata


def test_a_structured_reference_stays_whole():
    for row in ({"expected_output": {"answer": "A"}}, {"ground_truth": {"answer": 1, "unit": "m"}}):
        assert [only({"input": "Q"} | row).expected_output] == list(row.values())


def test_saved_messages_are_a_conversation():
    item = only({"inputs": {"messages": [{"type": "human", "data": {"content": "Q"}}]}})
    assert item.input == {"history": [], "question": "Q"}


def test_promptfoo_gives_its_phrases_and_metadata():
    item = only({"query": "Q", "__expected": "contains-all: a, b", "__metadata:topic": "x"})
    assert (item.metadata["must_contain"], item.metadata["topic"]) == (["a", "b"], "x")


def test_a_prompt_beside_the_list_of_questions_is_not_the_question():
    items = load_dataset({"prompt": "Be brief.", "cases": [{"question": "Q"}, {"question": "R"}]})
    assert [item.input for item in items] == ["Q", "R"]


def test_rows_in_memory_are_left_alone_and_load_no_file_reader():
    script = """
import sys, opengrade
rows = [{"input": "Q"}]
opengrade.load_dataset(rows)
assert rows == [{"input": "Q"}]
assert not {"opengrade.datasets.files", "chardet", "pypdf", "openpyxl"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
