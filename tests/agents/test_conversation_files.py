"""Reading and writing test sets of whole conversations."""

import csv
import json

import pytest

from opengrade import load_dataset, save_dataset

ROWS = [
    {
        "id": "order",
        "topic": "delivery",
        "history": [{"role": "assistant", "content": "How can I help?"}],
        "turns": [
            {"input": "Where is it?", "expected_tools": ["track"]},
            {"input": "And when?", "expected_output": "Monday", "standalone_question": "When?"},
        ],
    },
    {"turns": ["Hello", "Hello"]},
    {"turns": ["Hello", "Hello"]},
    {"input": "Alone?"},
]
MESSAGES = [
    {"role": "user", "content": "Where is it?", "tools_called": None},
    {"role": "assistant", "content": "In Oslo.", "retrieval_context": ["Oslo."]},
    {"role": "user", "content": "And when?"},
    {"role": "assistant", "content": "Monday."},
]
GOLDEN = {"scenario": "A late parcel", "turns": MESSAGES, "expected_outcome": "Told", "name": None}


def places(items):
    return [(item.metadata.get("turn"), item.input) for item in items]


def test_each_turn_is_an_item_with_its_own_gold():
    first, second, *others = load_dataset(ROWS)
    assert (first.id, second.id, second.expected_output) == ("order_1", "order_2", "Monday")
    assert first.metadata == {
        "topic": "delivery",
        "expected_tools": ["track"],
        "turn_of": "order",
        "turn": 1,
    }
    assert len({item.metadata.get("turn_of") for item in others}) == 3


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "yaml"])
def test_conversations_are_saved_and_read_back(tmp_path, suffix):
    save_dataset(ROWS, tmp_path / f"set.{suffix}")
    assert load_dataset(tmp_path / f"set.{suffix}") == load_dataset(ROWS)


@pytest.mark.parametrize(
    "document",
    [[GOLDEN], GOLDEN, {"testRunData": {"testCases": [], "conversationalTestCases": [GOLDEN]}}],
)
def test_deepevals_conversations_give_the_users_turns(tmp_path, document):
    (tmp_path / "set.json").write_text(json.dumps(document))
    items = load_dataset(tmp_path / "set.json")
    assert places(items) == [(1, "Where is it?"), (2, "And when?")]
    assert items[0].expected_output is None


def test_turns_may_be_json_in_a_csv_cell(tmp_path):
    with (tmp_path / "set.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["scenario", "turns"], ["Late", json.dumps(MESSAGES)]])
    assert places(load_dataset(tmp_path / "set.csv")) == [(1, "Where is it?"), (2, "And when?")]


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_the_files_that_deepeval_itself_saves(tmp_path, suffix):
    datasets = pytest.importorskip("deepeval.dataset")
    golden = datasets.ConversationalGolden(**GOLDEN, context=["Parcels go to Oslo."])
    path = datasets.EvaluationDataset([golden]).save_as(suffix, str(tmp_path), "set")
    assert places(load_dataset(path)) == [(1, "Where is it?"), (2, "And when?")]


@pytest.mark.parametrize("name", ["", "2021_manual_evaluation_topics_v1.0.json"])
def test_trec_cast_is_read_as_it_is(public_data, name):
    items = load_dataset(public_data / "cast2021" / name)
    assert (len(items), len({item.metadata["turn_of"] for item in items})) == (239, 26)
    assert (items[2].id, items[2].input) == ("106_3", "How deadly is it?")
    assert items[2].metadata["standalone_question"] == "How deadly is lobular carcinoma in situ?"
    assert "MARCO_D59865-7" in items[0].metadata["expected_doc_ids"]


def test_a_count_of_turns_beside_a_question_is_only_metadata():
    (item,) = load_dataset([{"input": "One?", "turns": 3, "turn": 2, "conversation": 1}])
    assert item.metadata == {"turns": 3, "turn": 2, "conversation": 1}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"turns": []}, "a row for each turn"),
        ({"turns": "Hello"}, "a row for each turn"),
        ({"turns": None, "scenario": "Late"}, "scenario and no turns"),
        ({"turns": ["One?"], "expected_output": "Yes"}, "Put that in the turn"),
        ({"turns": ["One?", {"expected_output": "Yes"}]}, "input"),
        ({"turns": [{"input": {"city": "Oslo"}}]}, "no question in text"),
        ({"input": "One?", "turn_of": "a"}, "a whole number of its own"),
    ],
)
def test_a_conversation_that_cannot_be_run_is_refused(row, message):
    with pytest.raises(ValueError, match=message):
        load_dataset([row])
