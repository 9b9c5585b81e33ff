"""Which documents a run is credited with, and what must have no say in that."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from queue import Queue

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnablePassthrough

import opengrade
from tests.evidence.helpdesk import PAGES, ROWS, Search, ask


def test_a_score_does_not_depend_on_the_language_of_a_grader(og):
    """The grader rejects the only document, and the app declines to answer."""

    def score(instruction, rejection):
        def app(item):
            (page,) = Search().invoke(item.input)
            ask(f"{instruction}\n{page.page_content}\n{item.input}", rejection)
            return "Sorry, the help pages are silent about that."

        return og.evaluate(dataset=ROWS, task=app, metrics=["hit@3"]).metrics["hit@3"]

    english = score("Is this document relevant to the question? Say yes or no.", "no")
    german = score("Ist dieses Dokument für die Frage relevant? Antworte ja oder nein.", "nein")
    assert german == english
    assert german != 1


STRICT_APP = """
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda

model = FakeListChatModel(responses=["Within thirty days."])

def answer(question: str):
    found = [page for page in search.invoke(question) if page.metadata.get("score", 0) > 0.5]
    if not found:
        return "Sorry, I could not find anything about that."
    return model.invoke(f"{found} {question}").content

chain = RunnableLambda(answer)
"""


def test_a_score_does_not_depend_on_where_the_app_is_installed(og, monkeypatch):
    def score(folder):
        Path(folder).mkdir()
        Path(folder, "helpdesk.py").write_text(STRICT_APP)
        monkeypatch.syspath_prepend(folder)
        app = runpy.run_path(f"{Path(folder).resolve()}/helpdesk.py", {"search": Search()})
        return og.evaluate(dataset=ROWS, task=app["chain"], metrics=["hit@3"]).metrics["hit@3"]

    assert score("site-packages") == score("checkout")


def test_documents_that_never_reached_the_prompt_earn_nothing(og):
    """The formatter puts `<generator object ...>` into the prompt in place of the texts."""
    context = Search() | (lambda found: str(page.page_content for page in found))
    chain = (
        {"context": context, "question": RunnablePassthrough()}
        | PromptTemplate.from_template("Use the context.\n{context}\nQuestion: {question}")
        | FakeListChatModel(responses=["It depends on the order."])
    )
    result = og.evaluate(dataset=ROWS, task=chain, metrics=["hit@3"])
    assert [run.documents for run in result.items] == [[]] * len(ROWS)
    assert not result.check({"hit@3": {"min": 0.8}}).passed


def test_documents_from_a_cached_search_count_when_they_reach_the_prompt(og):
    search = cache(Search().invoke)

    def app(item):
        return ask(f"Use the context.\n{search(item.input)[0].page_content}\n{item.input}")

    assert og.evaluate(dataset=ROWS, task=app, metrics=["hit@3"], repeats=3).metrics["hit@3"] == 1


def test_a_search_made_by_a_long_lived_pool_worker_is_no_miss(og):
    """The worker starts during the first item and serves them all. Unseen is unknown, not 0."""
    jobs, replies, started = Queue(), Queue(), []

    def worker():
        while query := jobs.get():
            replies.put(Search().invoke(query))

    def app(item):
        if not started:
            started.append(pool.submit(worker))
        jobs.put(item.input)
        return replies.get(timeout=30)[0].page_content

    with ThreadPoolExecutor(1) as pool:
        try:
            result = og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"])
        finally:
            jobs.put(None)
    assert result.metrics["hit@1"] in (1, None)


@pytest.mark.parametrize("declares", [False, True], ids=["returned", "declared in the span"])
def test_the_prompt_of_a_manual_llm_span_decides_the_documents(og, declares):
    @og.trace(kind="RETRIEVER")
    def search(query):
        found = [{"id": id_, "text": PAGES[id_]} for id_ in ("refunds", "shipping")]
        if declares:
            opengrade.set_retrieval_documents(found)
        return found

    @og.trace(kind="LLM")
    def write(prompt):
        return "It takes about a week."

    def app(item):
        return write(f"{search(item.input)[1]['text']}\n{item.input}")

    (run,) = og.evaluate(dataset=ROWS[:1], task=app, metrics=["hit@3"]).items
    assert [document["id"] for document in run.documents or []] == ["shipping"]
    assert run.diagnosis == "dropped"
