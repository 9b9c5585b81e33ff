"""Scoring logged answers, in the forms in which tools and people save them."""

import json
import threading

import pandas
import pytest
from langchain_core.documents import Document
from langchain_core.load import dumpd

import opengrade
from opengrade import DatasetColumnError, DatasetError, load_dataset
from tests.datasets.saving import FORMATS, delimited, grid, saved

pytestmark = pytest.mark.usefixtures("quiet")

REFUNDS, SHIPPING = "Refunds take thirty days from the day of the return.", "Shipping is free."
CASES = [
    ("How long do refunds take?", "thirty days", "Refunds take thirty days.", [SHIPPING, REFUNDS]),
    ("What does shipping cost?", "free", "It costs five euros.", [REFUNDS]),
]
IDS = {REFUNDS: "refunds", SHIPPING: "shipping"}


def rows(question, reference, answer, documents, **more):
    names = (question, reference, answer, documents)
    return [dict(zip(names, case, strict=True)) | more for case in CASES]


def as_json(folder, value):
    return saved(folder, "log.json", json.dumps(value))


def langsmith(folder, write):
    """The frame of `evaluate(...).to_pandas()`, whose `id` is the run's."""
    frame = pandas.DataFrame(
        rows("inputs.question", "reference.answer", "outputs.answer", "outputs.context")
    )
    frame["outputs.context"] = [[write(Document(t)) for t in ts] for ts in frame["outputs.context"]]
    more = {"error": None, "feedback.correct": 1, "execution_time": 1.5}
    frame = frame.assign(**more, example_id=["e1", "e2"], id=["r1", "r2"])
    return saved(folder, "log.csv", frame.to_csv())


DEEPEVAL = rows("input", "expectedOutput", "actualOutput", "retrievalContext", runDuration=9.0)
AZURE = {"outputs.groundedness.groundedness": 5.0, "outputs.f1.result": "pass", "line_number": 0}
LOGS = {
    "Ragas": lambda _: pandas.DataFrame(
        rows("user_input", "reference", "response", "retrieved_contexts", faithfulness=0.5)
    ),
    "Ragas 0.1": lambda folder: FORMATS["pandas' csv"](
        folder, rows("question", "ground_truth", "answer", "contexts")
    ),
    "DeepEval": lambda folder: as_json(
        folder, {"testCases": DEEPEVAL, "metricsScores": [{"metric": "x"}], "testPassed": 1}
    ),
    "DeepEval's latest": lambda folder: as_json(folder, {"testRunData": {"testCases": DEEPEVAL}}),
    "DeepEval's CSV": lambda folder: saved(
        folder,
        "log.csv",
        delimited(
            grid(rows("input", "expected_output", "actual_output", "retrieval_context"), "|".join)
        ),
    ),
    "Azure": lambda folder: as_json(
        folder,
        {
            "rows": rows(
                "inputs.query", "inputs.ground_truth", "inputs.response", "inputs.context", **AZURE
            ),
            "metrics": {"groundedness.groundedness": 5.0},
            "studio_url": None,
        },
    ),
    "Azure with a target": lambda _: [
        row | {"inputs.response": "Old.", "inputs.context": "Old."}
        for row in rows("inputs.query", "inputs.truth", "outputs.response", "outputs.context")
    ],
    "LangSmith, printed documents": lambda folder: langsmith(folder, lambda document: document),
    "LangSmith, serialised documents": lambda folder: langsmith(folder, dumpd),
    "objects in cells": lambda folder: FORMATS["csv"](
        folder,
        [
            {
                "inputs": {"question": question},
                "reference_outputs": {"answer": reference},
                "outputs": {"output": {"generation": answer, "documents": texts}},
            }
            for question, reference, answer, texts in CASES
        ],
    ),
    "a sheet": lambda folder: FORMATS["xlsx"](
        folder, rows("Question", "Expected answer", "Bot answer", "Retrieved chunks")
    ),
    "messages": lambda _: [
        {
            "messages": [{"role": "user", "content": q}, {"role": "assistant", "content": answer}],
            "ideal": reference,
            "context": texts,
        }
        for q, reference, answer, texts in CASES
    ],
}


@pytest.mark.parametrize("tool", LOGS)
def test_a_log_is_scored_as_its_tool_saved_it(og, tmp_path, tool):
    result = og.score(LOGS[tool](tmp_path), metrics=["contains"])
    found = [
        (
            opengrade.chat_input(run.item).question,
            run.item.expected_output,
            run.output,
            [document["text"] for document in run.documents],
        )
        for run in result.items
    ]
    assert found == CASES
    assert [run.scores["contains"] for run in result.items] == [1, 0]
    assert not any("expected_passages" in run.item.metadata for run in result.items)


LOG = [
    {
        "question": question,
        "ground_truth": reference,
        "expected_doc_ids": [gold],
        "topic": gold,
        "latency_ms": 5,
        "response": answer,
        "retrieved_contexts": texts,
        "retrieved_context_ids": [IDS[text] for text in texts],
    }
    for (question, reference, answer, texts), gold in zip(CASES, IDS.values(), strict=True)
] + [
    {"question": "Crash?", "ground_truth": "No", "expected_doc_ids": ["refunds"], "error": "Down"},
    {
        "question": "Silent?",
        "ground_truth": "No",
        "response": "",
        "latency_ms": 5,
        "retrieved_contexts": [],
    },
]
NAMED = ["hit@1", "mrr", "ndcg@3", "token_f1", "contains", "context_overlap", "groundedness"]


def replay(item):
    row = next(row for row in LOG if row["question"] == item.input)
    if "error" in row:
        raise RuntimeError(row["error"])
    pairs = zip(row.get("retrieved_context_ids", []), row["retrieved_contexts"], strict=True)
    opengrade.set_retrieval_documents([{"id": id_, "text": text} for id_, text in pairs])
    return row["response"]


def outcomes(result):
    return [
        (run.item.id, run.diagnosis, {n: (s.value, s.label) for n, s in run.results.items()})
        for run in result.items
    ]


@pytest.mark.parametrize("metrics", [None, NAMED])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "xlsx", "pandas"])
def test_logged_answers_get_exactly_the_scores_that_a_task_gets(endpoint, tmp_path, kind, metrics):
    og = opengrade.Opengrade(judge=endpoint.judge())
    live = og.evaluate(dataset=LOG, task=replay, metrics=metrics, group_by="topic")
    asked = len(endpoint.requests)
    logged = og.score(FORMATS[kind](tmp_path, LOG), metrics=metrics, group_by="topic")
    assert outcomes(logged) == outcomes(live)
    assert outcomes(og.get_experiment(logged.id)) == outcomes(live)
    assert list(logged.groups) == list(live.groups)
    assert len(endpoint.requests) == asked > 0  # the very same questions, so all were cached


def answers(text, count=12):
    return [{"question": f"Q{n}?", "truth": "yes", "answer": text} for n in range(count)]


def test_a_log_is_compared_with_a_task_and_gated(og):
    before = og.evaluate(dataset=answers("x"), task=lambda item: "yes", metrics=["contains"])
    after = og.score(answers("no"), metrics=["contains"], baseline=before)
    assert "Worse than the baseline" in after.summary()
    assert not after.check({"regression": {}}).passed


def test_langsmiths_runs_pair_by_their_example(og, tmp_path):
    result = og.score(langsmith(tmp_path, dumpd))
    assert [(run.item.id, run.latency_ms) for run in result.items] == [("e1", 1500), ("e2", 1500)]


@pytest.mark.parametrize(
    ("logged", "latency_ms"),
    [
        ({}, None),
        ({"runDuration": 3}, None),
        ({"latency": 3}, None),
        ({"latency_ms": "N/A"}, None),
        ({"latency": "240 ms"}, 240),
        ({"Latency (s)": "2,5"}, 2500),
        ({"completionTime": 0.25}, 250),
    ],
)
def test_latency_is_known_only_if_it_was_logged_with_its_unit(og, logged, latency_ms):
    result = og.score([row | logged for row in answers("yes")])
    assert result.items[0].latency_ms == latency_ms
    assert result.check({"latency": {"p95_max_ms": 9000}}).passed == (latency_ms is not None)


@pytest.mark.parametrize(
    "row",
    [
        {"answer": "B"},
        {"output": "B"},
        {"response": "B", "output": "C"},
        {"outputs": {"answer": "B", "sources": ["a.md"], "evidence": ["Some text."]}},
    ],
)
def test_a_logged_answer_is_never_its_own_reference(og, row):
    (run,) = og.score([{"question": "Q"} | row], metrics=[lambda item, output: 1]).items
    assert (run.output, run.item.expected_output) == ("B", None)
    assert not {"expected_passages", "expected_doc_ids"} & run.item.metadata.keys()


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Q", "answer": "B", "latency_ms": 3},
        {"question": "Q", "answer": "B", "faithfulness": 0.5},
        {"inputs.question": "Q", "inputs.answer": "B"} | AZURE,
        {"inputs.question": "Q", "outputs.answer": "B"} | AZURE,
    ],
)
def test_nor_is_it_when_the_log_is_loaded_as_a_test_set(row):
    assert load_dataset([row])[0].expected_output is None


@pytest.mark.parametrize(
    "text", ["question,ground_truth\nQ,A\n", "question,answer,response\nQ,A,\n"]
)
def test_a_log_with_no_answers_is_refused_before_any_call(endpoint, tmp_path, text):
    og = opengrade.Opengrade(judge=endpoint.judge())
    with pytest.raises(DatasetColumnError, match=r"log\.csv.*columns=\{'answer'"):
        og.score(saved(tmp_path, "log.csv", text))
    assert not endpoint.requests


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prediction": "C"}, "more than one column that could be the app's answer"),
        ({"contexts": ["x", "y"], "retrieved_ids": ["a"]}, "has 1 ids for 2 documents"),
        ({"latency_ms": "1,234"}, "Write a plain number"),
        ({"contexts": [[["x"]]]}, "which is no document"),
    ],
)
def test_an_unclear_log_is_refused(og, row, cause):
    with pytest.raises(DatasetError, match=cause):
        og.score([{"question": "Q", "response": "B"} | row])


def test_columns_names_what_is_not_known(og):
    row = {"Frage": "Q", "Soll": "A", "Ist": "A!", "Treffer": "x; y", "Dauer": "2"}
    columns = {"input": "Frage", "expected_output": "Soll", "answer": "Ist"}
    columns |= {"document_ids": "Treffer", "latency_s": "Dauer"}
    (run,) = og.score([row], columns=columns, metrics=["contains"]).items
    assert (run.scores, run.latency_ms) == ({"contains": 1}, 2000)
    assert [document["id"] for document in run.documents] == ["x", "y"]


def test_a_sample_takes_the_same_questions_of_any_log(og):
    def asked(log, share):
        return {run.item.input for run in og.score(log, sample=share).items}

    small = asked(answers("a", 300), 0.1)
    assert 15 < len(small) < 45
    assert small == asked(answers("b", 300)[::-1], 0.1) < asked(answers("a", 300), 0.5)
    with pytest.raises(ValueError, match="sample is a share"):
        og.score(answers("a"), sample=10)


def test_after_an_interruption_no_verdict_is_paid_for_twice(endpoint):
    log = [row | {"contexts": [f"Text {n}."]} for n, row in enumerate(answers("Yes, it is.", 30))]
    is_hanging, may_go_on = threading.Event(), threading.Event()

    def answer_ten_then_hang(request):
        if len(endpoint.requests) > 10:
            is_hanging.set()
            may_go_on.wait(60)
        return endpoint.approval(request)

    def interrupt(item, output):
        if item.input == "Q29?" and is_hanging.wait(60):
            raise KeyboardInterrupt
        return 1

    og = opengrade.Opengrade(judge=endpoint.judge(max_concurrency=1))
    endpoint.reply = answer_ten_then_hang
    with pytest.raises(KeyboardInterrupt):
        og.score(log, metrics=["groundedness", interrupt])
    endpoint.reply, endpoint.requests = endpoint.approval, []
    result = og.score(log, metrics=["groundedness"])
    may_go_on.set()
    assert [run.scores["groundedness"] for run in result.items] == [1] * 30
    assert len(endpoint.requests) == 20


def test_a_corpus_gives_logged_texts_their_ids(og):
    log = [{k: v for k, v in LOG[0].items() if k != "retrieved_context_ids"}]
    corpus = {"refunds": f"Returns\n\n{REFUNDS} Keep the receipt.", "other": "Nothing of note."}
    assert og.score(log, metrics=["mrr"], corpus=corpus).items[0].scores == {"mrr": 0.5}

    assert og.score(log, metrics=["mrr"]).items[0].results["mrr"].label == "ERROR"


def test_ids_alone_say_nothing_of_an_answers_wording(og):
    log = [{k: v for k, v in LOG[0].items() if k != "retrieved_contexts"}]
    (run,) = og.score(log, metrics=["mrr", "context_overlap"]).items
    assert run.scores == {"mrr": 0.5, "context_overlap": None}


@pytest.mark.parametrize("tokens", ["1234", "1234.0", "1,234", "1.234", "1\u00a0234", "1.234E+03"])
def test_a_sheets_numbers_and_its_row_of_totals_are_understood(og, tmp_path, tokens):
    lines = [["question", "response", "total_tokens"], ["Q", "A", tokens], ["Total", "", tokens]]
    (run,) = og.score(saved(tmp_path, "log.csv", delimited(lines))).items
    assert run.context["total_tokens"] == 1234


def test_an_empty_cell_of_documents_is_unknown_and_an_empty_list_is_none(og):
    row = {"response": "A", "expected_doc_ids": ["a"]}
    log = [row | {"question": f"{ids}?", "retrieved_ids": ids} for ids in ("a", "[]", "")]
    found, nothing, unknown = og.score(log, metrics=["hit@1"]).items
    assert [run.scores["hit@1"] for run in (found, nothing, unknown)] == [1, 0, None]
    assert "Write []" in unknown.metric_errors["hit@1"]


def test_a_placeholder_beside_an_error_is_a_failed_run_and_alone_is_an_answer(og):
    rows = [
        {"question": "a?", "ground_truth": "None", "response": "None", "error": "Timeout"},
        {"question": "b?", "ground_truth": "None", "response": "None", "error": ""},
    ]
    failed, answered = og.score(rows, metrics=["exact_match"]).items
    assert (failed.error, failed.scores["exact_match"]) == ("Timeout", 0)
    assert (answered.error, answered.scores["exact_match"]) == (None, 1)
