"""A retrieval-only run stops before the answer where that is plain, and says so where it is not."""

from operator import itemgetter

import langchain_apps
import pytest
from langchain_apps import PROMPT, FakeChat, KeywordRetriever, join
from langchain_core.documents import Document
from langchain_core.output_parsers import BaseOutputParser, StrOutputParser
from langchain_core.runnables import (
    RunnableBranch,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
)
from zoo_common import CORPUS, LOG, Q_REFUND, Q_SHIP, REFUND, SHIP

from opengrade import adapt
from tests.integrations.langchain import tutorial_apps
from tests.integrations.langchain.cookbook_apps import rag
from tests.integrations.langchain.test_targets import AsyncRetriever, ids, rows
from tests.integrations.langchain.tutorial_apps import ANSWER, Rag, generate, graph_of, retrieve

SEARCH = KeywordRetriever()
FOUND = RunnableParallel(context=SEARCH | join, question=RunnablePassthrough())


@pytest.fixture
def retrieval(og):
    def retrieval(app, *inputs, **options):
        LOG.clear()
        dataset = rows(*inputs or (Q_REFUND, Q_SHIP))
        return og.evaluate_retrieval(dataset=dataset, retriever=app, git=False, **options)

    return retrieval


def says_it_runs_in_full(result):
    return "runs in full" in " ".join(result.summary().split())


PLAIN = {
    "final model": FOUND | PROMPT | FakeChat(),
    "parsed": FOUND | ANSWER,
    "async": rag(AsyncRetriever() | join),
    "retries and fallbacks": FOUND | PROMPT | FakeChat().with_retry().with_fallbacks([FakeChat()]),
    "wrapped whole": (FOUND | ANSWER).with_fallbacks([FOUND | ANSWER]).with_retry(),
    "under answer": FOUND.assign(answer=ANSWER),
    "under a picked key": FOUND.assign(antwort=ANSWER) | itemgetter("antwort"),
    "under a declared key": adapt(FOUND.assign(antwort=ANSWER), output="antwort"),
    "in each branch": RunnableBranch((lambda q: q == Q_SHIP, FOUND | ANSWER), FOUND | ANSWER),
    "stock": langchain_apps.retrieval_qa().target,
    "stock, picked from": langchain_apps.retrieval_qa().target | itemgetter("result"),
    "refine": tutorial_apps.refine_chain().target,
    "map-reduce": tutorial_apps.map_reduce_chain().target,
    "named node": adapt(graph_of(Rag, retrieve, generate), answer_step="generate"),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_answer_call_is_never_made(retrieval, name):
    result = retrieval(PLAIN[name], max_concurrency=2)
    assert [ids(item) for item in result.items] == [REFUND, SHIP]
    assert (LOG.answer_prompts, LOG.helper_prompts) == ([], [])
    assert not says_it_runs_in_full(result)


def test_the_prompt_at_which_a_run_stopped_decides_its_documents(retrieval):
    broken = rag(SEARCH | (lambda found: str(page.page_content for page in found)))
    assert [item.documents for item in retrieval(broken).items] == [[], []]


def test_a_model_that_also_rewrites_is_stopped_only_where_it_answers(retrieval):
    model = FakeChat()
    rewrite = (lambda question: f"REPHRASE {question}") | model | StrOutputParser()
    [item] = retrieval(rag(rewrite | SEARCH | join, PROMPT | model), Q_SHIP).items
    assert (ids(item), len(LOG.helper_prompts), LOG.answer_prompts) == (REFUND, 1, [])


def test_the_users_chain_still_answers_afterwards(retrieval):
    chain = FOUND.assign(answer=ANSWER)
    retrieval(chain)
    assert chain.invoke(Q_SHIP)["answer"].startswith("Answer from ship-express")


def straight(question):
    return ANSWER.invoke({"context": join(SEARCH.invoke(question)), "question": question})


NOT_PLAIN = {
    "function": RunnableLambda(straight),
    "function after the model": FOUND | ANSWER | (lambda answer: answer.strip()),
    "search after the model": FOUND | ANSWER | {"answer": RunnablePassthrough(), "more": SEARCH},
    "unknown key": FOUND.assign(antwort=ANSWER),
    "graph": graph_of(Rag, retrieve, generate),
}


@pytest.mark.parametrize("name", NOT_PLAIN)
def test_any_other_app_runs_in_full_with_the_same_documents(retrieval, name):
    result = retrieval(NOT_PLAIN[name])
    assert [ids(item) for item in result.items] == [REFUND, SHIP]
    assert len(LOG.answer_prompts) == 2
    assert says_it_runs_in_full(result)


def test_a_model_that_only_picks_documents_is_not_stopped(retrieval):
    class Picked(BaseOutputParser):
        def parse(self, text):
            first = text.removeprefix("Answer from ").split(",")[0]
            return [Document(CORPUS[first], id=first)]

    result = retrieval(FOUND | PROMPT | FakeChat() | Picked())
    assert [ids(item) for item in result.items] == [REFUND[:1], SHIP[:1]]


def test_a_chain_with_a_message_history_is_stopped(retrieval):
    result = retrieval(langchain_apps.message_history().target)
    assert ([ids(item) for item in result.items], LOG.answer_prompts) == ([REFUND, SHIP], [])


def test_a_chain_with_no_model_has_no_answers_to_warn_of(retrieval):
    assert not says_it_runs_in_full(retrieval(SEARCH | (lambda found: found[:2])))


def test_a_named_answer_step_lets_graders_run_and_must_exist(retrieval):
    app = langchain_apps.graph_corrective()
    result = retrieval(adapt(app.target, answer_step="answer_node"), app.cases[0].input)
    assert (ids(result.items[0]), LOG.answer_prompts) == (REFUND, [])
    with pytest.raises(TypeError, match=r"no step named 'answer' .*answer_node"):
        retrieval(adapt(app.target, answer_step="answer"))


def test_chains_that_a_sweep_builds_for_each_item_stop_too(og):
    LOG.clear()
    result = og.sweep(
        dataset=rows(Q_REFUND, Q_SHIP),
        retriever=lambda item, params: rag(KeywordRetriever(k=params["depth"]) | join),
        grid={"depth": [1, 3]},
    )
    assert LOG.answer_prompts == []
    assert not says_it_runs_in_full(result)


def test_a_sweep_says_that_its_graphs_run_in_full(og):
    graph = graph_of(Rag, retrieve, generate)
    result = og.sweep(dataset=rows(Q_REFUND), retriever=lambda item, params: graph, grid={"a": [1]})
    assert says_it_runs_in_full(result)


def ask(question: str) -> str:
    return straight(question)


@pytest.mark.parametrize("app", [graph_of(Rag, retrieve, generate), ask])
def test_a_full_run_is_announced_once_before_the_first_call(retrieval, app, capsys, monkeypatch):
    said = []
    monkeypatch.setattr(LOG, "searches", Watched(lambda: said.append(capsys.readouterr().err)))
    assert says_it_runs_in_full(retrieval(app))
    assert [text.count("runs in full") for text in said] == [1, 0]


class Watched(list):
    def __init__(self, on_append):
        self.append = lambda _: on_append()


def test_an_unannotated_function_is_announced_at_its_first_answer(retrieval, capsys):
    assert says_it_runs_in_full(retrieval(straight))
    assert capsys.readouterr().err.count("runs in full") == 1


def test_a_function_that_only_searches_is_not_announced(retrieval, capsys):
    assert not says_it_runs_in_full(retrieval(lambda question: SEARCH.invoke(question)))
    assert "runs in full" not in capsys.readouterr().err
