"""Refusals, hits that are no Documents, untyped histories, and the cost of retrieval-only runs."""

import unicodedata
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import TypedDict

import pytest
from langchain_apps import PROMPT, FakeChat, KeywordRetriever, join
from langchain_compat import StateGraph, create_agent, needs_1x
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langgraph.graph import START
from zoo_common import CORPUS, HISTORY, LOG, Q_REFUND, Q_SHIP, REFUND, SHIP, answer_for, follow_up

from opengrade import adapt, set_retrieval_documents
from tests.integrations.langchain.tutorial_apps import (
    ANSWER,
    Rag,
    ask,
    generate,
    graph_of,
    retrieve,
)

SEARCH = KeywordRetriever()
HITS = [{"id": id_, "text": CORPUS[id_]} for id_ in REFUND]
REFUSAL = "Nothing in the handbook covers that."
MESSAGES = {"refusal": "Please ask our support team."}


class Settings:
    refusal = "抱歉，没有找到相关资料。"


def rows(*inputs):
    return [{"id": n, "input": value, "expected_doc_ids": REFUND} for n, value in enumerate(inputs)]


def ids(run):
    return [document["id"] for document in run.documents]


def rag(context, answer=ANSWER):
    return {"context": context, "question": RunnablePassthrough()} | answer


@pytest.fixture
def run(og):
    return lambda task, value=Q_REFUND: og.evaluate(dataset=rows(value), task=task).items[0]


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize(
    "refuse",
    [
        lambda question: "I don't know.",
        lambda question: f"No results for '{question}'.",
        lambda question: {"answer": REFUSAL, "sources": []},
        lambda question: {"generation": MESSAGES["refusal"]},
        lambda question: Settings.refusal,
        lambda question: ANSWER.invoke({"context": "Nothing was found.", "question": question}),
    ],
)
def test_what_a_threshold_in_code_turned_down_never_reached_the_answer(og, refuse, as_function):
    def app(question):
        found = SEARCH.invoke(question)
        if found[0].metadata["score"] < 3:
            return refuse(question)
        return ANSWER.invoke({"context": join(found), "question": question})

    task = (lambda item: app(item.input)) if as_function else RunnableLambda(app)
    refused, answered = og.evaluate(dataset=rows(Q_REFUND, Q_SHIP), task=task).items
    assert (refused.documents, refused.diagnosis) == ([], "dropped")
    assert ids(answered) == SHIP


@pytest.mark.parametrize(
    "task",
    [
        lambda item: f"I found this many pages: {len(SEARCH.invoke(item.input))}",
        rag(SEARCH | join, PROMPT) | (lambda prompt: str(len(prompt.messages))),
    ],
)
def test_with_no_model_call_the_last_list_is_scored_and_the_summary_says_so(og, task):
    result = og.evaluate(dataset=rows(Q_REFUND), task=task)
    assert ids(result.items[0]) == REFUND
    assert "prompt was not seen" in " ".join(result.summary().split())


def test_texts_that_code_rewords_count_only_once_they_are_declared(og, run):
    def declared(found):
        set_retrieval_documents(found)
        return join(found)[::-1]

    result = og.evaluate(dataset=rows(Q_REFUND), task=rag(SEARCH | (lambda d: join(d)[::-1])))
    assert result.items[0].documents == []
    assert "set_retrieval_documents" in result.summary()
    assert ids(run(rag(SEARCH | declared))) == REFUND


def test_a_reply_that_code_replaces_is_an_error_until_its_step_is_declared(og):
    answer = ANSWER.with_config(run_name="write")
    chain = rag(SEARCH | (lambda found: join(found[:1])), answer) | (lambda text: text[::-1])

    def evaluate(task):
        return og.evaluate(dataset=rows(Q_REFUND), task=task, metrics=["hit@3"])

    unclear = evaluate(chain)
    assert (unclear.metrics["hit@3"], unclear.items[0].documents) == (None, None)
    assert "answer_step=" in unclear.summary()
    assert ids(evaluate(adapt(chain, answer_step="write")).items[0]) == REFUND[:1]


@pytest.mark.parametrize("key", ["filtered", "behalten"])
def test_a_list_that_a_node_empties_is_seen_under_any_key(run, key):
    State = TypedDict("State", {"question": str, "documents": list, key: list})

    def sift(state):
        return {key: []}

    assert run(adapt(graph_of(State, retrieve, sift), output=key)).documents == []


def test_documents_passed_beside_the_messages_count(run):
    model = FakeChat()
    chain = RunnableLambda(lambda q: model.invoke(q, documents=SEARCH.invoke(q)[1:]))
    assert ids(run(chain)) == REFUND[1:]


def test_texts_cut_before_they_differ_all_count(run):
    header = "Employee handbook. Confidential, and for internal use only. "
    pages = [Document(header + CORPUS[id_], id=id_) for id_ in REFUND]
    cut = RunnableLambda(lambda _: pages) | (lambda found: [d.page_content[:50] for d in found])
    assert ids(run(rag(cut))) == REFUND


@pytest.mark.parametrize("change", [str.lower, str.upper, partial(unicodedata.normalize, "NFKD")])
def test_case_and_unicode_form_are_ignored_in_any_script(run, change):
    pages = [Document("Чек не нужен.", id="a"), Document("Срок: Новый Год.", id="b")]
    context = RunnableLambda(lambda _: pages) | (lambda found: change(found[1].page_content))
    assert ids(run(rag(context))) == ["b"]


def test_a_document_may_show_only_in_its_metadata(run):
    faq = [Document(f"What of {id_}?", id=id_, metadata={"reply": CORPUS[id_]}) for id_ in REFUND]
    replies = RunnableLambda(lambda _: faq) | (lambda found: found[1].metadata["reply"])
    assert ids(run(rag(replies))) == REFUND[1:2]


def test_hits_may_be_of_the_apps_own_class(run):
    @dataclass
    class Hit:
        source: str
        text: str

    search = RunnableLambda(lambda _: [Hit(hit["id"], hit["text"]) for hit in HITS])
    assert ids(run(rag(search | (lambda hits: hits[2].text)))) == REFUND[2:]


@pytest.mark.parametrize("hits", [HITS, [Document(hit["text"], id=hit["id"]) for hit in HITS]])
def test_a_tool_may_return_its_hits_with_no_retriever(run, hits):
    @tool
    def search(query: str):
        """Search the handbook."""
        return hits

    item = run(create_agent(FakeChat(), [search]))
    assert (ids(item), item.context["search_query"]) == (REFUND, "refund window")


def test_the_answer_may_be_paired_with_its_documents(run):
    chain = RunnableLambda(lambda q: (rag(SEARCH | join).invoke(q), SEARCH.invoke(q)))
    assert run(chain).output == answer_for(REFUND)


def test_a_graphs_state_may_be_a_plain_dict(run):
    def search(state):
        return state | {"documents": SEARCH.invoke(state["question"])}

    def write(state):
        return {"answer": ANSWER.invoke(state | {"context": join(state["documents"])})}

    assert run(graph_of(dict, search, write)).output == answer_for(REFUND)


def test_the_question_is_never_put_in_a_key_that_takes_a_dict(run):
    class State(TypedDict):
        keys: dict[str, object]

    with pytest.raises(TypeError, match="shows no key for the question"):
        run(graph_of(State, retrieve))


@needs_1x
def test_a_graphs_node_cache_is_neither_read_nor_written(og):
    from langgraph.cache.memory import InMemoryCache
    from langgraph.types import CachePolicy

    builder = StateGraph(Rag).add_node(retrieve, cache_policy=CachePolicy()).add_node(generate)
    builder.add_edge(START, "retrieve").add_edge("retrieve", "generate")
    LOG.clear()
    og.evaluate(dataset=rows(Q_REFUND, Q_REFUND), task=builder.compile(cache=InMemoryCache()))
    assert LOG.searches == [Q_REFUND] * 2


def last_reply(history):
    for _, reply in history[-3:]:
        last = reply
    return last


@pytest.mark.parametrize(
    "read",
    [
        lambda x: [turn.content for turn in x["history"]][-1],
        lambda x: [turn.get("content") for turn in x.get("history", [])][-1],
        lambda x: [t["content"] for n, t in enumerate(x["history"]) if t["role"] != "user"][0],  # noqa: RUF015
        lambda x: "".join(pair[1] for pair in x["history"]),
        lambda x: last_reply(x["history"]),
        lambda x: "".join(text for role, text in x["history"] if role == "assistant"),
        lambda x: "\n".join(x["history"]).rpartition("AI: ")[2],
    ],
)
def test_an_untyped_history_comes_in_the_form_that_the_code_reads(run, read):
    chain = {"reply": read, "question": itemgetter("question")} | ask(str, "{reply}")
    assert run(chain, follow_up().input).output == HISTORY[-1]["content"]


@pytest.mark.parametrize(
    "last",
    [
        RunnableLambda(lambda turns: turns[-1].content),
        itemgetter("messages") | RunnableLambda(lambda turns: turns[-1]["content"]),
    ],
)
def test_a_chain_may_read_the_question_off_the_last_turn(run, last):
    assert ids(run(last | SEARCH, {"history": HISTORY, "question": Q_SHIP})) == SHIP
