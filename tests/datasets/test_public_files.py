"""Test sets that other people saved load with no options."""

import json
from collections import Counter
from functools import partial

import pandas
import pytest

from opengrade import DatasetColumnError, chat_input, load_dataset
from opengrade.models.answers import acceptable_answers
from opengrade.models.items import gold_grades, gold_quotes, is_unanswerable


def as_table(path):
    """The file as pandas reads it, for comparison."""
    if path.suffix == ".json":
        data = json.loads(path.read_text("utf-8"))
        return pandas.DataFrame(data.get("examples") or {"query": list(data["queries"].values())})
    if path.suffix == ".jsonl":
        return pandas.read_json(path, lines=True)
    is_excel = path.suffix == ".xlsx"
    read = partial(pandas.read_excel, engine="openpyxl") if is_excel else pandas.read_csv
    return read(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    ("name", "count", "question", "reference", "gold"),
    [
        ("ragas_v02_testset.csv", 10, "user_input", "reference", gold_quotes),
        ("deepeval_goldens.csv", 15, "input", "expected_output", gold_quotes),
        ("promptfoo_retrieval.csv", 100, "query", None, gold_grades),
        ("langsmith_style.csv", 50, "input_question", "output_text", None),
        ("aws_qa.xlsx", 20, "Question", "Reference Answer(s)", gold_grades),
        ("ray_eval.jsonl", 177, "question", None, gold_grades),
        ("no_licence/ragas_v01_testset.csv", 19, "question", "ground_truth", gold_quotes),
        ("no_licence/llamaindex_rag_dataset.json", 20, "query", "reference_answer", gold_quotes),
        ("no_licence/llamaindex_qa_dataset.json", 790, "query", None, gold_grades),
    ],
)
def test_a_saved_test_set_loads(public_data, name, count, question, reference, gold):
    path = public_data / "testset_files" / name
    items, table = load_dataset(path), as_table(path)
    assert len(items) == count
    assert [item.input for item in items] == list(table[question])
    answers = ["<OR>".join(acceptable_answers(item.expected_output)) for item in items]
    assert answers == (list(table[reference]) if reference else [""] * count)
    assert gold is None or all(map(gold, items))


def test_a_file_without_questions_says_so(public_data):
    with pytest.raises(DatasetColumnError, match="holds no questions"):
        load_dataset(public_data / "cast2021/corpus.jsonl")


def test_deepevals_saved_conversations_load_as_turns(public_data):
    items = load_dataset(public_data / "testset_files/deepeval_convo_goldens.json")
    assert chat_input(items[0]).question == "What's the weather like in Paris this weekend?"


@pytest.mark.parametrize(
    ("name", "count", "judged"),
    [("vaswani", 93, 93), ("cast2021", 239, 239), ("mtrag_un", 299, 188)],
)
def test_a_beir_folder_loads(public_data, name, count, judged):
    items = load_dataset(public_data / name)
    assert (len(items), sum(bool(gold_grades(item)) for item in items)) == (count, judged)


def test_history_and_unanswerable_turns_are_kept(public_data):
    items = load_dataset(public_data / "mtrag_un")
    roles = Counter(turn.role for item in items for turn in chat_input(item).history)
    assert roles["user"] == roles["assistant"] > 0
    assert sum(map(is_unanswerable, items)) == 49
    assert all(item.expected_output for item in items)


@pytest.mark.parametrize("language", ["en", "de", "zh"])
def test_squad_loads_with_each_answer_inside_its_quote(public_data, language):
    items = load_dataset(public_data / "xquad" / f"xquad.{language}.json")
    assert len(items) == 816
    assert all(item.expected_output.strip() in gold_quotes(item)[0] for item in items)
