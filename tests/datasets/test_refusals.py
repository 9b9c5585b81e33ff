import gc
import itertools
import sys

import pyarrow.parquet
import pytest

from opengrade import load_dataset
from opengrade.datasets import DatasetError, DatasetNotFound, excel, files
from opengrade.datasets.table import MAX_BYTES, MAX_CELL, MAX_COLUMNS, MAX_NESTING
from opengrade.models.errors import MissingExtraError
from tests.datasets.saving import only, saved, workbook

BROKEN = {
    "empty.csv": ("", "is empty"),
    "header.csv": ("question,answer\n", "is empty"),
    "empty.json": ("[]", "is empty"),
    "comma.csv": ("question,answer\nWell, why?,So\n", "line 2 has 'So' to the right of"),
    "quote.csv": ('question,answer\nA,B\n"Why?,So\nC,D\n', "line 3 has a double quote"),
    "gap.csv": ('question,answer\n"A\nB",C\n,D\n', "Fill in 'question' in line 4"),
    "twice.csv": ("question,question\nA,B\n", "two columns named 'question'"),
    "chat.csv": ("question,history\nA,of Rome\n", "line 2, column 'history'.*'history': None"),
    "wide.csv": ("question" + ",c" * MAX_COLUMNS + "\nA\n", "more than 2,000 columns"),
    "utf16.csv": ("\0".join("question\nA"), "Save it as UTF-8"),
    "cut.jsonl": ('{"input": "A"}\n\n{"input": "B', "line 3, column 11 is not valid JSON"),
    "key.jsonl": ('{"input": "A"}\n{"input": "B", "input": "C"}', "line 2 .* key 'input' twice"),
    "chat.json": ('[{"input": {"history": [], "question": " "}}]', "has an empty 'question'"),
    "texts.json": ("[5]", "row 0 .* is not an object"),
    "uneven.json": ('{"question": ["A", "B"], "answer": ["C"]}', "lists of different lengths"),
    "grade.json": ('[{"input": "A", "doc_ids": {"a": "high"}}]', "A grade is a number"),
    "deep.json": ("[" * 100_000, "nested more than 50 levels"),
    "deep.yaml": ("[" * 100, "nested more than 50 levels"),
    "deeper.yaml": ("[" * 100_000, "nest"),
    "aliases.yaml": (
        "- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "takes aliases past their limit",
    ),
    "circle.yaml": ("- &a [*a]", "names nothing above it"),
    "rows.yaml": ("input: A\ninput: B\n", "line 2 has the key 'input' twice"),
    "colon.yaml": ("- input: A\n- input: Note: B\n", "line 2 is not valid YAML"),
    "text.xlsx": ("question", "can't be read as an Excel workbook"),
    "text.parquet": ("question", "can't be read as a Parquet file"),
    "old.xls": ("question", "Save it as CSV"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_name_and_the_cause(tmp_path, name):
    text, cause = BROKEN[name]
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        load_dataset(saved(tmp_path, name, text))
    assert gc.isenabled()


@pytest.mark.parametrize("source", ["missing.csv", "", "x" * 10_000, "a\0b", "~nobody/x"])
def test_a_text_that_is_no_file_is_not_found(source):
    with pytest.raises(DatasetNotFound):
        load_dataset(source)


@pytest.mark.parametrize("source", [None, 5, b"input", [5], [["input", "Q"]]])
def test_what_is_no_dataset_is_a_type_error(source):
    with pytest.raises(TypeError):
        load_dataset(source)


def test_nesting_is_kept_up_to_the_limit_and_refused_past_it():
    value = "x"
    for _ in range(MAX_NESTING):
        value = [value]
    assert only({"input": "Q", "tree": value}).metadata["tree"] == value
    loop = []
    loop.extend([loop, loop])
    for too_deep in ([value], loop):
        with pytest.raises(DatasetError, match=r"row 0 .* column 'tree' is nested more than"):
            only({"input": "Q", "tree": too_deep})


def test_a_long_cell_is_read_and_one_past_the_limit_is_refused(tmp_path):
    path = saved(tmp_path, "long.csv", f"input,context\nQ,{'x' * 1_000_000}")
    assert len(load_dataset(path)[0].context) == 1_000_000
    with pytest.raises(DatasetError, match="16,000,000 characters"):
        load_dataset(saved(tmp_path, "long.csv", f"input,context\nQ,{'x' * (MAX_CELL + 1)}"))


def test_endless_rows_and_a_huge_file_are_refused(tmp_path):
    with pytest.raises(DatasetError, match="more than 2,000,000 rows"):
        load_dataset(itertools.repeat({"input": "Q"}))
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(DatasetError, match="bytes, which is the limit"):
        load_dataset(tmp_path / "huge.csv")


def test_a_compressed_file_is_measured_unpacked(tmp_path, monkeypatch):
    questions = ["x" * 10_000] * 200
    pyarrow.parquet.write_table(pyarrow.table({"input": questions}), tmp_path / "set.parquet")
    book = workbook(tmp_path, [["input"], *([question] for question in questions)])
    for module, path in ((files, tmp_path / "set.parquet"), (excel, book)):
        monkeypatch.setattr(module, "MAX_BYTES", 1_000_000)
        with pytest.raises(DatasetError, match="more than 1,000,000 bytes"):
            load_dataset(path)


@pytest.mark.parametrize(
    ("name", "module"), [("a.xlsx", "python_calamine"), ("a.pq", "pyarrow.parquet")]
)
def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=r"\[files\]"):
        load_dataset(saved(tmp_path, name, ""))
