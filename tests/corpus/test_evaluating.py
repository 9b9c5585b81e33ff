"""With `corpus=`, any search is seen through the prompt. Without, quotes still score."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM
from langchain_core.runnables import RunnableLambda

import opengrade
from tests.store.searching import bytes_in_folder

pytestmark = pytest.mark.usefixtures("quiet")

REFUND = "A refund is paid to the original card within nine working days of the inspection."
EXCHANGE = "An exchange for another frame size is free, once for each order that you place."
ISLANDS = "Delivery to the islands takes twelve working days, since batteries go by ferry."
THEFT = "Report a stolen bicycle within two days, and hand in both keys of the lock."
PAGES = {"returns.md": f"{REFUND}\n\n{EXCHANGE}", "help/delivery.md": ISLANDS, "theft.md": THEFT}
QUESTIONS = ["When is my refund paid?", "How long to the islands?"]
IDS = [
    {"input": QUESTIONS[0], "expected_doc_ids": ["returns.md"]},
    {"input": QUESTIONS[1], "expected_doc_ids": ["delivery.md"]},
]
QUOTES = [
    {
        "input": QUESTIONS[0],
        "expected_passages": ["within nine working days", "another frame size"],
    },
    {"input": QUESTIONS[1], "expected_passages": ["takes twelve working days"]},
]
MODEL = FakeListLLM(responses=["That is in the notes, somewhere."])


def answer(notes, question):
    return MODEL.invoke("Answer from these notes.\n" + "\n".join(notes) + f"\nCustomer: {question}")


def showing(*notes):
    """An app that shows these notes for each question, raises an error, or refuses on None."""

    def app(item):
        shown = notes[QUESTIONS.index(item.input)]
        if isinstance(shown, Exception):
            raise shown
        return "I can't say." if shown is None else answer(shown, item.input)

    return app


APP = showing([THEFT, REFUND], [THEFT])


def ids(result):
    return [run.documents and [one["id"] for one in run.documents] for run in result.items]


def scores(result, name):
    return [run.scores.get(name) for run in result.items]


@pytest.fixture
def folder(tmp_path):
    for name, text in PAGES.items():
        (tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "docs" / name).write_text(text)
    return tmp_path / "docs"


def test_stretches_are_scored_diagnosed_and_stored(og, folder):
    result = og.evaluate(dataset=IDS, task=APP, corpus=folder, metrics=["mrr"], name="a")
    for seen in (result, og.get_experiment("a")):
        assert ids(seen) == [["theft.md", "returns.md"], ["theft.md"]]
        assert scores(seen, "mrr") == [0.5, 0]
        assert [run.diagnosis for run in seen.items] == ["ok", "not_retrieved"]
    assert result.items[0].documents[1]["text"] == REFUND
    assert "corpus=" not in result.summary()


def test_every_entry_point_takes_a_corpus(og):
    given = {"dataset": IDS, "metrics": ["hit@5"]}
    swept = og.sweep(
        task=lambda item, params: APP(item),
        grid={"n": [1, 2]},
        corpus=iter(PAGES.values()),
        **given,
    )
    assert [len(run.result.items[0].documents) for run in swept.runs] == [2, 2]
    assert og.evaluate_retrieval(retriever=APP, corpus=PAGES, **given).metrics["hit@5"] == 0.5
    with ThreadPoolExecutor(2) as pool:
        assert og.evaluate(task=APP, corpus=PAGES, executor=pool, **given).metrics["hit@5"] == 0.5


def test_a_retriever_s_text_is_a_refusal_only_where_other_runs_ask_a_model(og):
    given = {"dataset": IDS, "corpus": PAGES, "metrics": ["hit@5"]}
    result = og.evaluate_retrieval(retriever=showing(None, [ISLANDS]), **given)
    assert (ids(result), scores(result, "hit@5")) == ([[], ["help/delivery.md"]], [0, 1])
    result = og.evaluate_retrieval(retriever=showing(None, None), **given)
    assert ["must return a list" in run.error for run in result.errors] == [True, True]
    assert [run.diagnosis for run in result.items] == ["task_error"] * 2


def test_groundedness_reads_the_prompt_with_no_corpus(endpoint):
    og = opengrade.Opengrade(judge=opengrade.Judge("m", base_url=endpoint.url))
    result = og.evaluate(dataset=IDS[:1], task=APP, metrics=["groundedness"])
    assert scores(result, "groundedness") == [1]
    (asked,) = map(str, endpoint.requests)
    assert (asked.count(REFUND), asked.count(QUESTIONS[0])) == (1, 1)


def test_a_bad_corpus_is_refused_before_the_app_runs(og, tmp_path):
    with pytest.raises(ValueError, match="no folder"):
        og.evaluate(dataset=IDS, task=pytest.fail, corpus=tmp_path / "absent")


def test_texts_with_no_id_take_the_corpus_s(og):
    result = og.evaluate_retrieval(dataset=IDS, retriever=lambda query: [ISLANDS], corpus=PAGES)
    assert ids(result) == [["help/delivery.md"]] * 2
    assert scores(result, "hit_at_k") == [0, 1]


def test_a_list_s_document_wins_and_the_corpus_adds_the_rest(og):
    hit = Document(REFUND, id="chunk-7", metadata={"source": "returns.md"})
    search = cache(RunnableLambda(lambda topic: [hit]).invoke)

    def app(item):
        return answer([search("all")[0].page_content, ISLANDS], item.input)

    result = og.evaluate(dataset=IDS, task=app, corpus=PAGES, metrics=["mrr"])
    assert ids(result) == [["returns.md", "help/delivery.md"]] * 2
    assert [run.documents[0]["metadata"] for run in result.items] == [hit.metadata] * 2
    assert scores(result, "mrr") == [1, 0.5]


def test_the_page_that_an_app_shows_around_a_hit_is_a_document_too(og):
    search = RunnableLambda(lambda question: [Document(EXCHANGE, id="returns.md")])
    chain = search | (lambda found: PAGES[found[0].id]) | MODEL
    run = og.evaluate(dataset=IDS[:1], task=chain, corpus=PAGES).items[0]
    assert [document["text"] for document in run.documents] == [PAGES["returns.md"], EXCHANGE]


def test_a_passage_that_two_sources_share_stands_for_either(og):
    rows = [{"input": q, "expected_doc_ids": [id_]} for q, id_ in zip(QUESTIONS, "ab", strict=True)]
    corpus = {"a": f"{THEFT} {REFUND}", "b": f"{ISLANDS} {REFUND}"}
    result = og.evaluate(dataset=rows, task=showing([REFUND], [REFUND]), corpus=corpus)
    assert ids(result) == [["a"], ["b"]]


@pytest.mark.parametrize("nothing", [[], None], ids=["empty prompt", "no model call"])
def test_a_run_that_was_shown_nothing_scores_zero(og, nothing):
    app = showing([REFUND], nothing)
    result = og.evaluate(dataset=IDS, task=app, corpus=PAGES, metrics=["hit@5"])
    assert (ids(result), scores(result, "hit@5")) == ([["returns.md"], []], [1, 0])


@pytest.mark.parametrize(
    ("corpus", "advice"),
    [(None, 'evaluate(..., corpus="docs/")'), ({"a": ISLANDS}, "No answer prompt holds text")],
)
def test_with_no_known_text_nothing_is_scored_and_the_summary_says_why(og, corpus, advice):
    app = showing([REFUND], None)
    result = og.evaluate(dataset=IDS, task=app, corpus=corpus, metrics=["hit@5", "recall@all"])
    assert ids(result) == scores(result, "hit@5") == scores(result, "recall@all") == [None, None]
    assert advice in " ".join(result.summary().split())


def test_the_summary_points_out_passages_that_nothing_explains(og):
    app = showing([REFUND, " ".join(f"Word{n} of a web page." for n in range(20))], [THEFT])
    assert "long passages" in og.evaluate(dataset=IDS, task=app, corpus=PAGES).summary()


@pytest.mark.parametrize("second", [[THEFT], None, KeyError()], ids=["miss", "refusal", "crash"])
def test_quotes_are_scored_from_the_prompts_with_no_corpus(og, second):
    metrics = ["hit@all", "recall@all"]
    result = og.evaluate(dataset=QUOTES, task=showing([REFUND], second), metrics=metrics, name="a")
    assert (scores(result, "hit@all"), scores(result, "recall@all")) == ([1, 0], [0.5, 0])
    assert "recall@all" in result.summary()
    assert "corpus=" not in result.summary()
    og.evaluate_experiment("a", metrics, verbose=0)
    assert og.get_experiment("a").metrics["recall@all"] == 0.25


def test_quotes_get_recall_at_all_by_default_where_no_search_is_seen(og):
    assert scores(og.evaluate(dataset=QUOTES, task=APP), "recall@all") == [0.5, 0]


def test_a_quote_that_was_cut_from_the_prompt_did_not_reach_the_answer(og):
    search = RunnableLambda(lambda question: [Document(PAGES["returns.md"])])
    chain = search | (lambda found: found[0].page_content[: len(REFUND)]) | MODEL
    run = og.evaluate(dataset=QUOTES[:1], task=chain, metrics=["recall@5", "recall@all"]).items[0]
    assert (run.scores["recall@5"], run.scores["recall@all"]) == (1, 0.5)


def test_a_quote_in_the_question_or_the_history_is_not_retrieved(og):
    turns = {"history": [{"role": "assistant", "content": EXCHANGE}], "question": REFUND}
    row = {"input": turns, "expected_passages": [REFUND, EXCHANGE]}
    result = og.evaluate(
        dataset=[row], task=lambda item: answer([EXCHANGE, REFUND], REFUND), metrics=["hit@all"]
    )
    assert scores(result, "hit@all") == [0]


def test_gold_ids_count_at_any_rank(og):
    def app(item):
        opengrade.set_retrieval_documents([*map(str, range(30)), "returns.md"])

    assert scores(og.evaluate(dataset=IDS, task=app, metrics=["recall@all"]), "recall@all") == [
        1,
        0,
    ]


def test_the_command_line_and_a_policy_take_a_corpus_and_workers_need_none(folder):
    Path("app.py").write_text(
        "from langchain_core.language_models import FakeListLLM\n"
        f"def ask(question): return FakeListLLM(responses=['Soon.']).invoke({REFUND!r} + question)"
    )
    Path("questions.json").write_text(json.dumps(IDS[:1]))
    Path("gate.yaml").write_text(f"evaluate: {{corpus: '{folder}'}}\nhit@1: {{min: 1}}")
    command = [sys.executable, "-m", "opengrade", "evaluate", "--task", "app:ask"]
    command += ["--dataset", "questions.json", "--metrics", "hit@1", "--policy", "gate.yaml"]
    assert subprocess.run([*command, "--workers", "1"]).returncode == 0
    assert subprocess.run([*command, "--corpus", folder / "theft.md"]).returncode == 1


def test_no_text_of_the_corpus_is_stored_without_content(home):
    og = opengrade.Opengrade(capture_content=False)
    og.evaluate(dataset=IDS, task=APP, corpus=PAGES, metrics=["mrr"], name="a")
    assert scores(og.get_experiment("a"), "mrr") == [0.5, 0]
    assert b"original card" not in bytes_in_folder(home)
