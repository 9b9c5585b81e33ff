import csv
import re

import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from opengrade import DatasetError, DatasetItemResponse, load_dataset, save_dataset
from tests.datasets.saving import content, delimited, saved

TRICKY = [
    *("007", "1.10", "1e5", "1e-07", "no", "true", "null", "~", "<<", "3/4", "MARCH1", "12.0"),
    *("=1+1", "-5", "@me", "a<OR>b", '["a", "b"]', '{"question": "Q"}', "a|b; c, d", "N/A"),
    *('json:"x"', "json:", "input", "question;answer", "a\r\nb", " a ", "+AGE-", "~{ab~}"),
]
TEXT = st.sampled_from(TRICKY) | st.text(min_size=1, max_size=8).filter(str.strip)
VALUE = st.recursive(
    TEXT | st.just("") | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
TURN = st.fixed_dictionaries({"role": st.sampled_from(["user", "assistant"]), "content": TEXT})
CHAT = st.fixed_dictionaries({"history": st.lists(TURN, max_size=2), "question": TEXT})
KEY = st.sampled_from(["kind", "answer", "Topic", "retrieval_context", "outputs", "id", "assert"])
GOLD = st.fixed_dictionaries(
    {},
    optional={
        "expected_doc_ids": st.lists(TEXT, max_size=2) | st.dictionaries(TEXT, st.integers(0, 3)),
        "expected_passages": st.lists(TEXT, max_size=2),
        "must_contain": st.lists(TEXT, max_size=2),
        "answerable": st.booleans(),
    },
)
FIELDS = st.fixed_dictionaries(
    {"input": TEXT | CHAT | VALUE},
    optional={
        "expected_output": VALUE,
        "context": VALUE,
        "metadata": st.builds(dict.__or__, st.dictionaries(KEY | TEXT, VALUE, max_size=2), GOLD),
    },
)


@pytest.mark.parametrize("name", ["set.csv", "set.jsonl", "set.yaml"])
@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(rows=st.lists(FIELDS, min_size=1, max_size=3))
@example(rows=[{"input": text, "expected_output": text, "context": text} for text in TRICKY])
def test_a_saved_dataset_is_read_back_the_same(tmp_path, name, rows):
    items = load_dataset([DatasetItemResponse(id=f"0{n}", **row) for n, row in enumerate(rows)])
    save_dataset(items, tmp_path / name)
    back = load_dataset(tmp_path / name)
    assert content(back) == content(items)
    assert back.content_hash == items.content_hash


ROWS = [
    {"question": "Wo liegt Köln?", "answer": "=1+1", "doc_ids": ["a.md", "b.md"], "kind": "one"},
    {"question": "+49, whose?", "answer": "007", "doc_ids": ["1.10"], "answerable": True},
    {"question": "When?", "answer": "3/4", "kind": "TRUE", "year": 2024},
    {"question": "When?", "answer": "12345678901234567890", "kind": "May 5"},
]


def cells_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_csv_file_has_plain_cells_and_none_that_a_spreadsheet_would_change(tmp_path):
    save_dataset(ROWS, tmp_path / "set.csv")
    header, first, *others = cells_of(tmp_path / "set.csv")
    assert header == "id input expected_output expected_doc_ids answerable kind year".split()  # noqa: SIM905
    assert first == ["", "Wo liegt Köln?", 'json:"=1+1"', "a.md | b.md", "", "one", ""]
    changed = re.compile(r"[=+@-].*|[\d./]+|TRUE|May 5")
    assert not [cell for row in others for cell in row if changed.fullmatch(cell)]


def test_a_csv_file_edited_and_saved_by_a_spreadsheet_keeps_its_other_rows(tmp_path):
    save_dataset(ROWS, tmp_path / "set.csv")
    header, *rows = cells_of(tmp_path / "set.csv")
    rows[0][2] = "14"
    lines = [header, *rows[::-1], ["", "New?", "Yes"]]
    edited = delimited(lines, delimiter=";", lineterminator="\r\n")
    *others, changed, added = load_dataset(saved(tmp_path, "set.csv", edited, "cp1252"))
    first, *rest = load_dataset(ROWS)
    assert content(others[::-1]) == content(rest)
    assert (changed.id, changed.expected_output, added.input) == (first.id, "14", "New?")


def test_other_yaml_readers_see_the_same_texts(tmp_path):
    save_dataset([{"input": "no", "answer": "1.10", "tag": "007"}], tmp_path / "set.yaml")
    rows = yaml.safe_load((tmp_path / "set.yaml").read_text())
    assert rows == [{"input": "no", "expected_output": "1.10", "tag": "007"}]


def test_a_stored_dataset_is_saved_by_its_name(og, tmp_path):
    og.evaluate(dataset=saved(tmp_path, "faq.csv", "input,answer\nQ,A\n"), task=lambda item: "A")
    og.save_dataset("faq", tmp_path / "copy.jsonl")
    assert (tmp_path / "copy.jsonl").read_text() == '{"input":"Q","expected_output":"A"}\n'


def test_a_refused_save_leaves_the_old_file(tmp_path):
    old = saved(tmp_path, "set.xlsx", "old")
    with pytest.raises(DatasetError, match=r"must end in one of \.csv"):
        save_dataset(ROWS, old)
    assert old.read_text() == "old"
