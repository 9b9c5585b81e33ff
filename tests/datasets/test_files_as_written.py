"""Test sets as people and other tools write them."""

import json
from pathlib import Path

import openpyxl
import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage

from opengrade import DatasetColumnError, OpengradeError, load_dataset, save_dataset
from opengrade.datasets import excel
from opengrade.datasets.identity import hashed_id


def saved(name, *lines, encoding="utf-8"):
    Path(name).write_text("\n".join(lines) + "\n", encoding=encoding)
    return Path(name)


def test_an_answer_beside_retrieved_ids_and_a_latency_is_no_reference():
    path = saved(
        "run.csv",
        "question;relevant_ids;retrieved_ids;latency_sec;answer",
        "Which tent is lightest?;7;12|40|3;2.4;I found no tent.",
    )
    assert load_dataset(path)[0].expected_output is None


@pytest.mark.parametrize("column", ["thumbs", "Thumbs Up", "user_feedback"])
def test_an_answer_beside_a_users_reaction_is_no_reference(column):
    path = saved("chats.csv", f"question,answer,{column}", "Which tent?,I found no tent.,no")
    assert load_dataset(path)[0].expected_output is None


def test_an_answer_beside_truth_is_the_apps_own():
    path = saved(
        "eval_results.jsonl",
        '{"question": "How long?", "truth": "30 days", "answer": "A week.", "latency": 1.2}',
    )
    assert load_dataset(path)[0].expected_output == "30 days"


def test_the_logged_contexts_of_a_ragas_csv_are_a_list():
    path = saved(
        "logs.csv",
        "user_input,retrieved_contexts,response",
        "How long?,\"['Refunds take 30 days.', 'Shipping is free.']\",Refunds take 30 days.",
    )
    contexts = load_dataset(path)[0].metadata["retrieved_contexts"]
    assert contexts == ["Refunds take 30 days.", "Shipping is free."]


def test_none_in_a_gold_id_cell_is_no_gold(og):
    path = saved(
        "questions.csv",
        "question,expected_source,should_answer",
        "How do refunds work?,refunds.pdf,yes",
        "Who won the cup?,none,no",
    )

    def search(query):
        return [{"id": "refunds.pdf", "text": "Refunds take a week."}] if "refunds" in query else []

    result = og.evaluate_retrieval(dataset=path, retriever=search, metrics=["hit@5"])
    assert [run.results["hit@5"].label for run in result.items] == ["PASS", "SKIPPED"]


def test_gold_file_names_with_semicolons_between_them_are_several_ids():
    path = saved(
        "questions.csv",
        "question,expected_sources",
        "How do refunds work?,refunds.pdf",
        "What does it cost?,prices.pdf; shipping.pdf",
    )
    assert load_dataset(path)[1].metadata["expected_doc_ids"] == ["prices.pdf", "shipping.pdf"]


def test_autorags_retrieval_gt_is_gold():
    row = {"qid": "q1", "query": "How long?", "retrieval_gt": [["c7"]], "generation_gt": ["A week"]}
    assert load_dataset([row])[0].metadata.get("expected_doc_ids") == ["c7"]


def test_a_quoted_value_of_promptfoos_contains_all_keeps_its_comma():
    path = saved(
        "tests.csv", "question,__expected", 'How many are left?,"contains-all:""2,500"",available"'
    )
    assert load_dataset(path)[0].metadata["must_contain"] == ["2,500", "available"]


def test_a_json_object_in_an_input_cell_gives_its_question():
    path = saved("export.csv", "id,input,expectedOutput", '1,"{""question"":""How long?""}",A week')
    assert load_dataset(path)[0].input in ("How long?", {"question": "How long?"})


def test_turns_made_of_text_parts_are_a_history_and_a_question():
    turns = [("user", "I bought a lamp."), ("assistant", "Yes?"), ("user", "Can I return it?")]
    messages = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns]
    (item,) = load_dataset([{"messages": messages}])
    assert isinstance(item.input, dict)
    assert item.input["question"] == "Can I return it?"
    assert [turn["content"] for turn in item.input["history"]] == ["I bought a lamp.", "Yes?"]


def test_a_history_in_langchains_serialised_form_loads():
    history = dumpd([HumanMessage("I bought a lamp."), AIMessage("How can I help?")])
    (item,) = load_dataset([{"question": "Can I return it?", "chat_history": history}])
    assert [turn["role"] for turn in item.input["history"]] == ["user", "assistant"]


def test_a_yaml_list_of_rows_loads():
    path = saved("questions.yaml", "- question: How long?", "  ground_truth: 30 days")
    assert load_dataset(path)[0].expected_output == "30 days"


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("cp1251", {"Столица России?": "Москва", "Сколько дней на возврат?": "тридцать"}),
        ("cp1250", {"Stolica województwa łódzkiego?": "Łódź", "Ile dni na zwrot?": "trzydzieści"}),
    ],
    ids=["Russian", "Polish"],
)
def test_a_file_in_a_legacy_encoding_is_read_or_refused_but_never_garbled(encoding, rows):
    lines = [f"{question};{answer}" for question, answer in rows.items()]
    path = saved("questions.csv", "input;expected_output", *lines, encoding=encoding)
    try:
        items = load_dataset(path)
    except (ValueError, OpengradeError):
        items = load_dataset(path, encoding=encoding)
    assert {item.input: item.expected_output for item in items} == rows


def test_empty_styled_cells_in_the_last_column_are_not_read(monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["input"])
    book.active["B1"].number_format = "0.00"
    for row in range(2, 1002):
        book.active.cell(row, 1, f"Question {row}?")
        book.active.cell(row, 16_384).font = openpyxl.styles.Font(bold=True)
    book.save("far.xlsx")
    shown, read = excel._shown_in_style, []
    monkeypatch.setattr(excel, "_shown_in_style", lambda cell: read.append(1) or shown(cell))
    assert len(load_dataset("far.xlsx")) == 1000
    assert len(read) < 5000


@pytest.mark.parametrize(
    ("column", "cell", "ids"),
    [
        ("doc_ids", "N/A", None),
        ("doc_ids", " - ", None),
        ("doc_ids", "['none']", None),
        ("doc_ids", "Lee, 2020; Ito, 2021;", ["Lee, 2020", "Ito, 2021"]),
        ("expected_source", "price list.pdf; b.md", ["price list.pdf", "b.md"]),
        ("expected_source", "Terms; and what they mean", ["Terms; and what they mean"]),
        ("expected_source", "https://a.test/x;v=2", ["https://a.test/x;v=2"]),
    ],
)
def test_a_cell_of_gold_ids(column, cell, ids):
    assert load_dataset([{"input": "Q", column: cell}])[0].metadata.get("expected_doc_ids") == ids


def test_a_placeholder_does_not_hide_a_column_of_sources():
    items = load_dataset([{"input": "Q", "source": "a.pdf"}, {"input": "R", "source": "n/a"}])
    assert [item.metadata.get("expected_doc_ids") for item in items] == [["a.pdf"], None]


def test_tool_turns_are_left_out_of_a_conversation():
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "In Bonn"},
        {"role": "assistant", "content": "Bonn."},
        {"role": "user", "content": "Since when?"},
    ]
    (item,) = load_dataset([{"messages": messages}])
    assert item.input == {"history": [messages[0], messages[3]], "question": "Since when?"}


def test_a_row_whose_question_is_unwrapped_is_identified_by_its_whole_cell():
    parts = [{"role": "user", "content": [{"type": "text", "text": "Why?"}]}]
    (chat,) = load_dataset([{"messages": parts}])
    (cell,) = load_dataset(saved("export.csv", "input,tag", '"{""query"": ""Why?""}",a'))
    assert (chat.input["question"], chat.id) == ("Why?", hashed_id(parts))
    assert (cell.input, cell.id) == ("Why?", hashed_id('{"query": "Why?"}'))


def test_bare_questions_load_from_a_list_or_a_file():
    questions = ["Well, why?", '"Help" is by whom?']
    sources = [
        questions,
        saved("lines.txt", *questions, ""),
        saved("numbered.txt", f"1. {questions[0]}", f"2. {questions[1]}"),
        saved("list.json", json.dumps(questions)),
        saved("list.yaml", *(f"- '{question}'" for question in questions)),
    ]
    for source in sources:
        assert [item.input for item in load_dataset(source)] == questions


def test_a_table_with_unknown_headings_is_not_taken_for_questions():
    with pytest.raises(DatasetColumnError, match="Frage"):
        load_dataset(saved("table.txt", "Frage\tAntwort", "Wo?\tHier"))


@pytest.mark.parametrize("typed", ["no", "007", "1.10", "30", "true", "12:30", "2024-03-01", "1e3"])
def test_a_yaml_value_stays_the_text_that_was_typed(typed):
    lines = ["tests:", f"- question: {typed}", f"  answer: {typed}", "  doc_ids: [007, 1.10, 12]"]
    (item,) = load_dataset(saved("set.yml", *lines))
    assert (item.input, item.expected_output) == (typed, typed)
    assert item.metadata == {"expected_doc_ids": ["007", "1.10", "12"]}


def test_yaml_rows_may_share_fields_and_be_documents_of_their_own():
    lines = ["- &first {input: Q, topic: a, year: 2024}", "- {<<: *first, input: R}"]
    assert load_dataset(saved("a.yaml", *lines))[1].metadata == {"topic": "a", "year": 2024}
    assert len(load_dataset(saved("b.yaml", "input: Q", "---", "input: R"))) == 2


def test_an_encoding_that_is_given_is_used():
    path = saved("set.csv", "input", "Łódź", encoding="iso8859_2")
    items = load_dataset(path, encoding="iso8859_2")
    assert (items[0].input, items.notes) == ("Łódź", [])
    for wrong, cause in (("utf-8", "is not valid utf-8"), ("latin-99", "is no encoding")):
        with pytest.raises(ValueError, match=cause):
            load_dataset(path, encoding=wrong)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".yaml"])
def test_any_id_of_a_group_of_alternatives_serves_for_the_group(og, tmp_path, suffix):
    found = {"whole": ["b", "c"], "twice": ["a", "b"], "late": ["b", "x", "c"]}
    rows = [{"query": query, "retrieval_gt": [["a", "b"], ["c"]]} for query in found]
    save_dataset(rows, path := tmp_path / f"set{suffix}")
    metrics = ["recall@2", "precision@2", "ndcg@2"]
    result = og.evaluate_retrieval(
        dataset=path, retriever=lambda query: found[query], metrics=metrics
    )
    whole, twice, late = result.items
    assert whole.scores == {"recall@2": 1, "precision@2": 1, "ndcg@2": 1}
    assert (twice.scores["recall@2"], twice.scores["precision@2"]) == (0.5, 1)
    assert [run.diagnosis for run in result.items] == ["ok", "not_retrieved", "ranked_too_low"]
    assert late.scores["recall@2"] == 0.5


@pytest.mark.parametrize(
    ("question", "answer", "encoding"),
    [
        ("Кто автор?", "Пушкин", "cp1251"),
        ("Gdzie leży Łódź?", "Śląsk", "cp1250"),
        ("Ποιος είναι ο Άρης", "Θεός", "cp1253"),
        ("İade süresi nedir?", "Beş gün", "cp1254"),
        ("返品期間は①？", "30日", "cp932"),
        ("Dov'è la città?", "Là", "cp1252"),
        ("How much of the order is refunded?", "About ½ of it", "cp1252"),
        ("Hvad koster det?", "Én krone", "cp1252"),
        ("Wer ist zuständig?", "Herr Müller", "cp437"),
        ("Où est le café?", "À côté", "mac_roman"),
    ],
)
def test_one_row_from_excel_is_read_in_its_own_encoding(tmp_path, question, answer, encoding):
    path = tmp_path / "set.csv"
    path.write_bytes(f"question;answer\r\n{question};{answer}\r\n".encode(encoding))
    assert [(item.input, item.expected_output) for item in load_dataset(path)] == [
        (question, answer)
    ]


def test_a_guessed_encoding_is_shown_with_a_word_that_it_decided(tmp_path):
    path = tmp_path / "set.csv"
    path.write_bytes("question;answer\r\nWho signs the forms?;Ask Müller\r\n".encode("cp1252"))
    (note,) = load_dataset(path).notes
    assert "Müller" in note
    assert "encoding=" in note


def test_parquet_with_text_as_bytes_and_short_floats(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"question": ["Où?".encode()], "answer": pyarrow.array([0.1], "float32")}
    parquet.write_table(pyarrow.table(columns | {"image": [b"\xff"]}), tmp_path / "set.parquet")
    (item,) = load_dataset(tmp_path / "set.parquet")
    assert (item.input, item.expected_output) == ("Où?", 0.1)
