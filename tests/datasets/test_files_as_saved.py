import datetime
import json

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opengrade import load_dataset
from opengrade.datasets import DatasetError
from tests.datasets.saving import FORMATS, content, delimited, grid, saved, workbook

ROWS = [
    {"question": "Wo liegt Köln?", "answer": "Am Rhein, in NRW", "doc_ids": ["a", "b"]},
    {"question": 'Is "NA" a\nvalue; or not?', "answer": "0042", "doc_ids": ["c"]},
    {"question": "Preis in €?", "doc_ids": ["12"]},
]
LINES = grid(ROWS)
CLEAN = delimited(LINES)
SAVED = {
    "byte-order mark": (CLEAN, "utf-8-sig"),
    "UTF-16": (CLEAN, "utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN, "utf-16-be"),
    "Windows-1252": (CLEAN, "cp1252"),
    "CRLF": (CLEAN.replace("\n", "\r\n"),),
    "CR": (CLEAN.replace("\n", "\r"),),
    "doubled CR": (CLEAN.replace("\n", "\r\r\n"),),
    "semicolons": (delimited(LINES, delimiter=";"),),
    "tabs": (delimited(LINES, delimiter="\t"),),
    "Excel's separator line": ("sep=;\n" + delimited(LINES, delimiter=";"),),
    "header case and spaces": (delimited([["QUESTION ", " Answer", "Doc IDs"], *LINES[1:]]),),
    "title": ("Test set, March\n\n" + CLEAN,),
    "labelled title": (delimited([["Exported:", "March", "by us"], *LINES]),),
    "DOS end of file": (CLEAN + "\x1a",),
    "padded title": ("Questions,,\n,,\n" + CLEAN,),
    "empty rows": (delimited([LINES[0], [], LINES[1], ["", " ", ""], *LINES[2:], []]),),
    "index": (delimited([[n - 1 if n else "", *line] for n, line in enumerate(LINES)]),),
    "trailing separators": (delimited([[*line, "", ""] for line in LINES]),),
    "joined files": (delimited([*LINES[:2], LINES[0], *LINES[2:]]),),
    "pipes": (delimited(grid(ROWS, " | ".join)),),
    "NumPy lists": (delimited(grid(ROWS, lambda ids: repr(ids).replace(",", ""))),),
    "unquoted lists": (delimited(grid(ROWS, lambda ids: f"[{', '.join(ids)}]")),),
    "code fence": (f"```csv\n{CLEAN}```\n",),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_items_however_it_was_saved(tmp_path, way):
    assert content(load_dataset(saved(tmp_path, "set.csv", *SAVED[way]))) == content(
        load_dataset(ROWS)
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Köln", "é", "ÿ", "“Größe” – 5€ für ½ Tag", "naïve façade"])
def test_a_very_short_file_is_decoded_rightly(tmp_path, text, encoding):
    items = load_dataset(saved(tmp_path, "set.csv", f"input\n{text}", encoding))
    assert [item.input for item in items] == [text]
    assert bool(items.notes) == (encoding == "cp1252")


def test_with_one_column_a_comma_is_part_of_the_question(tmp_path):
    path = saved(tmp_path, "set.txt", 'Questions\nquestion\nWell, why?\n"How; then?"\nq\n')
    assert [item.input for item in load_dataset(path)] == ["Well, why?", "How; then?", "q"]


def test_a_row_that_looks_like_a_header_is_still_a_row(tmp_path):
    (item,) = load_dataset(saved(tmp_path, "set.csv", ",input\n0,question\n"))
    assert item.input == "question"


def test_a_tab_separated_file_may_use_quote_marks_as_text(tmp_path):
    path = saved(tmp_path, "set.tsv", 'question\tanswer\n"Help" is by whom?\tThe "Beatles"\n')
    (item,) = load_dataset(path)
    assert (item.input, item.expected_output) == ('"Help" is by whom?', 'The "Beatles"')


def test_spaces_after_the_separator_are_not_text(tmp_path):
    (item,) = load_dataset(saved(tmp_path, "set.csv", 'question, answer\nWhy?, "So, there"\n'))
    assert item.expected_output == "So, there"


def test_ids_that_pandas_wrote_as_floats_are_whole_again(tmp_path):
    gap = load_dataset(saved(tmp_path, "a.csv", "question,doc_id\nA?,12.0\nB?,\n"))
    sections = load_dataset(saved(tmp_path, "b.csv", "question,doc_id\nA?,12.0\nB?,12.10\nC?,\n"))
    assert gap[0].metadata["expected_doc_ids"] == ["12"]
    assert sections[0].metadata["expected_doc_ids"] == ["12.0"]


def test_a_sheet_gives_what_its_cells_show(tmp_path):
    shown = [
        (12.0, "General", "12"),
        (42, "0000", "0042"),
        (1.5, "0.00", "1.50"),
        (0.15, "0%", "15%"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 3, 1), "yyyy-mm-dd", "2024-03-01"),
        ("#N/A", "General", None),
    ]
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tests")
    sheet.append(["Our tests"])
    sheet.append([None, "ID", "Question", "Answer"])
    for number, (value, number_format, _) in enumerate(shown, 3):
        sheet.append([None, float(number), "How much?", value, "a remark with no heading"])
        sheet.cell(number, 4).number_format = number_format
    book.create_sheet("Old").append(["question"])
    book.save(tmp_path / "set.xlsx")
    items = load_dataset(tmp_path / "set.xlsx")
    assert [item.expected_output for item in items] == [text for *_, text in shown]
    assert (items[0].id, items[0].metadata) == ("3", {"column_5": "a remark with no heading"})
    assert items.notes == ["Only the sheet 'Tests' was read, not 'Old'."]


@pytest.mark.parametrize("number_format", ["General", "0.00"])
def test_a_sheet_reads_alike_whether_or_not_some_number_has_a_format(tmp_path, number_format):
    shown = [
        (12.0, "12"),
        (0.1 + 0.2, "0.3"),
        (False, "FALSE"),
        (datetime.datetime(2024, 3, 1, 8, 30), "2024-03-01 08:30:00"),
        (datetime.time(8, 30), "08:30:00"),
        (" a_x000D_\nb ", " a\nb "),
        ("#N/A", None),
    ]
    book = openpyxl.Workbook()
    book.active.append(["question"])
    book.active.sheet_state = "hidden"
    book.create_sheet("Empty")
    book.create_sheet("Sums").cell(1, 1, 1.5).number_format = number_format
    sheet = book.create_sheet("Tests")
    for line in ([], [], [None, "question", "answer"], *([None, "Q", v, "x"] for v, _ in shown)):
        sheet.append(line)
    book.active = sheet
    book.save(tmp_path / "set.xlsx")
    items = load_dataset(tmp_path / "set.xlsx")
    assert [item.expected_output for item in items] == [text for _, text in shown]
    assert items[0].metadata == {"column_4": "x"}
    sheet["B5"] = None
    book.save(tmp_path / "set.xlsx")
    with pytest.raises(ValueError, match="sheet 'Tests', row 5"):
        load_dataset(tmp_path / "set.xlsx")


def test_a_cell_far_from_the_others_does_not_fill_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["question"])
    book.active.append(["Why?"])
    book.create_sheet("Notes")["A1"] = book["Notes"]["XFD20000"] = "stray"
    book.save(tmp_path / "set.xlsx")
    assert [item.input for item in load_dataset(tmp_path / "set.xlsx")] == ["Why?"]


def test_the_case_and_spaces_of_any_heading_change_nothing(tmp_path, og):
    line = ["Q", "A", "easy", "x"]
    clean = saved(tmp_path, "a.csv", delimited([["input", "answer", "row_kind", "docName"], line]))
    typed = workbook(tmp_path, [["INPUT", "Answer ", " Row Kind", "docName"], line])
    items = load_dataset(typed)
    assert content(items) == content(load_dataset(clean))
    assert items[0].metadata == {"row_kind": "easy", "docName": "x"}
    assert items.columns["row_kind"] == "Row Kind"
    for name in ("row_kind", "Row Kind"):
        result = og.evaluate(dataset=typed, task=lambda item: "A", group_by=name)
        assert list(result.groups) == ["easy"]


def test_headings_that_differ_only_in_case_stay_apart(tmp_path):
    (item,) = load_dataset(saved(tmp_path, "set.csv", "input,Tag,TAG,Kind,kind\nQ,a,b,c,d\n"))
    assert item.metadata == {"tag": "a", "TAG": "b", "Kind": "c", "kind": "d"}


def test_an_error_in_a_workbook_names_the_sheet_row_and_column(tmp_path):
    path = workbook(tmp_path, [["question", "answerable"], [], ["Why?", "perhaps"]])
    with pytest.raises(DatasetError, match=r"set.xlsx, sheet 'Sheet', row 3, column 'answerable'"):
        load_dataset(path)


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_history_in_a_cell_becomes_a_chat(tmp_path, write):
    turns = [{"speaker": "user", "text": "It's Köln"}, {"speaker": "agent", "text": "Go on"}]
    rows = [{"question": "Where?", "chat_history": turns}, {"question": "Why?"}]
    items = load_dataset(saved(tmp_path, "set.csv", delimited(grid(rows, write))))
    history = [{"role": "user", "content": "It's Köln"}, {"role": "assistant", "content": "Go on"}]
    assert [item.input for item in items] == [
        {"history": history, "question": "Where?"},
        {"history": [], "question": "Why?"},
    ]
    assert items.task_type == "rag_chat"


# A text that spells a list is read as one, so these never open with a bracket.
TEXT = st.one_of(
    st.sampled_from(["0042", "NA", "None", "nan", "1.50", "=1+1", "question", "a|b, c"]),
    st.text(" \t\n,;|'\"\\[]{}=#aZ09éß长😀\u2028", min_size=1, max_size=12).filter(
        lambda text: text.strip() and text.strip()[0] not in "[{"
    ),
)
LIST = st.lists(TEXT, min_size=2, max_size=3)
ROW = st.fixed_dictionaries(
    {"input": TEXT},
    optional={"expected_output": TEXT, "expected_doc_ids": LIST, "must_contain": LIST, "tag": TEXT},
)


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(ROW, min_size=1, max_size=4))
def test_rows_come_back_from_every_format(tmp_path, kind, rows):
    items = load_dataset(FORMATS[kind](tmp_path, rows))
    back = [{"input": i.input, "expected_output": i.expected_output} | i.metadata for i in items]
    assert back == [{"expected_output": None} | row for row in rows]
    assert items.content_hash == load_dataset(rows).content_hash
