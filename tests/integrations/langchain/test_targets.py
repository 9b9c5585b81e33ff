import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import TypedDict

import langchain_apps
import pytest
from langchain_apps import PROMPT, FakeChat, KeywordRetriever, join
from langchain_compat import (
    IS_1X,
    StateGraph,
    chains,
    create_agent,
    create_stuff_documents_chain,
    memories,
    needs_1x,
)
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import MessagesState
from zoo_common import BATTERY, LOG, Q_REFUND, Q_SHIP, REFUND, SHIP, answer_for, follow_up

from opengrade import adapt, chat_input, set_retrieval_documents
from tests.integrations.langchain.cookbook_apps import rag
from tests.integrations.langchain.tutorial_apps import (
    Rag,
    Scripted,
    generate,
    graph_of,
    retrieve,
)

CHAT = follow_up().input
ECHO = Scripted(script=lambda prompt: prompt)


def rows(*inputs):
    return [{"id": n, "input": value, "expected_doc_ids": REFUND} for n, value in enumerate(inputs)]


def ids(run):
    return [document["id"] for document in run.documents]


@pytest.fixture
def run(og):
    def run(task, *inputs, **options):
        LOG.clear()
        dataset = rows(*inputs or [Q_REFUND])
        return og.evaluate(dataset=dataset, task=task, git=False, **options).items

    return run


@pytest.fixture
def retrieval(og):
    def retrieval(app, *inputs, **options):
        LOG.clear()
        return og.evaluate_retrieval(dataset=rows(*inputs), retriever=app, git=False, **options)

    return retrieval


@pytest.mark.parametrize(
    "app", [KeywordRetriever(), rag(KeywordRetriever()), graph_of(Rag, retrieve, generate)]
)
def test_a_history_that_has_no_place_is_refused_before_anything_runs(run, app):
    with pytest.raises(TypeError, match=r"chat history.*opengrade\.adapt"):
        run(app, Q_REFUND, CHAT)
    assert LOG.searches == []


def test_a_history_can_be_left_out_on_purpose(run):
    [item] = run(adapt(KeywordRetriever(), input=lambda item: chat_input(item).question), CHAT)
    assert (ids(item), item.output) == (BATTERY[:1], None)


def test_a_missing_key_is_named_in_the_call_to_write(run):
    prompt = ChatPromptTemplate.from_template("{question} in {language}")
    with pytest.raises(TypeError, match=r"adapt\(app, input=lambda item: .*'language': \.\.\."):
        run(prompt | ECHO)
    [item] = run(prompt | ECHO, {"question": "Why", "language": "Dutch"})
    assert item.output == "Why in Dutch"


def test_adapt_names_the_keys_and_passes_a_config(run):
    def work(x, config):
        return {"one": x["left"] + config["configurable"]["mark"], "two": x.get("right", "")}

    with pytest.raises(TypeError, match="input='the key that takes the question'"):
        run(RunnableLambda(work))
    config = {"configurable": {"mark": "!"}}
    [item] = run(adapt(RunnableLambda(work), input="left", output="one", config=config), "Hi")
    assert item.output == "Hi!"


def test_a_result_with_no_clear_answer_is_an_error_that_shows_the_remedy(run):
    class State(TypedDict):
        question: str
        one: str
        two: str

    def work(state):
        return {"one": "1", "two": "2"}

    [item] = run(graph_of(State, work))
    assert "output='the key of the answer'" in item.error


@needs_1x
def test_a_graph_that_pauses_has_no_answer(run):
    from langgraph.types import interrupt

    def approve(state):
        return {"generation": interrupt("May I?")}

    [item] = run(graph_of(Rag, retrieve, approve, checkpointer=MemorySaver()))
    assert "paused" in item.error


def test_a_graph_or_a_store_that_is_not_ready_says_what_to_pass(run):
    with pytest.raises(TypeError, match=r"compile\(\)"):
        run(StateGraph(Rag))
    with pytest.raises(TypeError, match=r"as_retriever\(\)"):
        run(langchain_apps.vector_store())


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        (ECHO, "Tell me about the laptop warranty.\nTwo years.\nAnd the battery?"),
        (
            PromptTemplate.from_template("{history}|{q}") | ECHO,
            "Human: Tell me about the laptop warranty.\nAI: Two years.|And the battery?",
        ),
        (
            ChatPromptTemplate([("placeholder", "{earlier}"), ("human", "{text}")]) | ECHO,
            "Tell me about the laptop warranty.\nTwo years.\nAnd the battery?",
        ),
    ],
)
def test_a_history_arrives_in_the_form_that_the_app_reads(run, app, expected):
    assert run(app, CHAT)[0].output == expected


def test_a_legacy_memory_is_neither_read_nor_written(run):
    memory = memories.ConversationBufferMemory(memory_key="chat_history", return_messages=True)
    memory.save_context({"in": "A secret"}, {"out": "Noted"})
    qa = chains.ConversationalRetrievalChain.from_llm(FakeChat(), KeywordRetriever(), memory=memory)
    first, second = run(qa | itemgetter("answer"), CHAT, Q_REFUND)
    assert (ids(first), ids(second)) == (BATTERY, REFUND)
    assert "secret" not in "".join(LOG.helper_prompts)
    assert (qa.memory, len(memory.chat_memory.messages)) == (memory, 2)


def test_a_window_memory_keeps_its_window(run):
    chat = {
        "question": "Now?",
        "history": CHAT["history"] + [{"role": "user", "content": "Hm"}] * 2,
    }
    [item] = run(
        chains.ConversationChain(llm=ECHO, memory=memories.ConversationBufferWindowMemory(k=1)),
        chat,
    )
    assert "Human: Hm" in item.output
    assert "laptop" not in item.output


@needs_1x
def test_a_graphs_checkpointer_and_store_are_left_as_they_were(run):
    from langgraph.config import get_store
    from langgraph.store.memory import InMemoryStore

    saver, store = MemorySaver(), InMemoryStore()
    store.put(("notes",), "old", {"text": "old"})

    def remember(state):
        get_store().put(("notes",), state["messages"][-1].content, {"text": "new"})
        keys = [note.key for note in get_store().search(("notes",))]
        return {"messages": [("ai", f"{len(state['messages'])} {keys}")]}

    graph = graph_of(MessagesState, remember, checkpointer=saver, store=store)
    items = run(graph.with_config(configurable={"thread_id": "mine"}), "a", "b")
    assert [item.output for item in items] == ["1 ['old', 'a']", "1 ['old', 'b']"]
    assert list(saver.list(None)) == []
    assert [note.key for note in store.search(("notes",))] == ["old"]


class AsyncRetriever(BaseRetriever):
    def _get_relevant_documents(self, query):
        raise NotImplementedError

    async def _aget_relevant_documents(self, query):
        await asyncio.sleep(0.001)
        return KeywordRetriever()._get_relevant_documents(query, run_manager=None)


def async_agents():
    @tool
    async def kb(query: str):
        """Search."""
        return join(await KeywordRetriever().ainvoke(query))

    @tool
    def blocking_kb(query: str):
        """Search."""
        return join(KeywordRetriever().invoke(query))

    yield create_agent(FakeChat(), [kb])
    if IS_1X:
        from langchain.agents.middleware import wrap_model_call

        @wrap_model_call
        async def passing(request, handler):
            return await handler(request)

        yield create_agent(FakeChat(), [blocking_kb], middleware=[passing])


@pytest.mark.parametrize("app", [rag(AsyncRetriever() | join), *async_agents()])
def test_an_app_that_is_only_async_is_awaited(run, app):
    for item in run(app, *[Q_REFUND] * 4, max_concurrency=4):
        assert (item.error, ids(item), item.output) == (None, REFUND, answer_for(REFUND))


def test_a_chain_that_returns_ids_is_a_retriever(retrieval):
    [item] = retrieval(RunnableLambda(lambda question: REFUND), Q_REFUND).items
    assert ids(item) == REFUND


@pytest.mark.parametrize("how", ["invoke", "stream", "ainvoke"])
def test_a_function_that_calls_a_chain_is_captured_too(run, how):
    chain = rag(KeywordRetriever() | (lambda found: join(found[1:])))
    tasks = {
        "invoke": lambda item: chain.invoke(item.input, {"callbacks": []}),
        "stream": lambda item: "".join(chain.stream(item.input)),
        "ainvoke": lambda item: asyncio.run(chain.ainvoke(item.input)),
    }
    items = run(tasks[how], *[Q_REFUND, Q_SHIP] * 4, max_concurrency=8)
    assert [ids(item) for item in items] == [REFUND[1:], SHIP[1:]] * 4
    assert items[0].context["total_tokens"] == 15


def test_a_pool_that_items_share_mixes_nothing_and_is_left_as_it_was(run):
    submit = ThreadPoolExecutor.submit
    with ThreadPoolExecutor(2) as pool:

        def task(item):
            return pool.submit(rag(KeywordRetriever()).invoke, item.input).result()

        items = run(task, *[Q_REFUND, Q_SHIP] * 4, max_concurrency=8)
    assert [ids(item) for item in items] == [REFUND, SHIP] * 4
    assert ThreadPoolExecutor.submit is submit


def test_documents_set_inside_a_chain_win(run):
    def context(documents):
        set_retrieval_documents(documents[:1])
        return join(documents)

    assert ids(run(rag(KeywordRetriever() | context))[0]) == REFUND[:1]


def test_a_document_without_id_or_score_keeps_its_text_and_gains_nothing(og):
    chain = rag(RunnableLambda(lambda _: [Document("Paris is the capital of France.")]) | join)
    result = og.evaluate(dataset=rows("Capital?"), task=chain, git=False)
    assert result.items[0].documents == [
        {"id": None, "text": "Paris is the capital of France.", "score": None, "metadata": {}}
    ]
    assert "doc_id=" in result.summary()


def test_a_framework_first_imported_by_the_task_is_captured_and_the_other_is_not_loaded():
    code = """
import sys
from opengrade import Opengrade

def task(item):
    from langchain_core.documents import Document
    from langchain_core.runnables import RunnableLambda
    RunnableLambda(lambda text: [Document(text, id=text)]).invoke(item.input)
    return "done"

assert "langchain_core" not in sys.modules
result = Opengrade().evaluate(dataset=[{"input": c} for c in "abcd"], task=task, max_concurrency=4)
assert [run.documents[0]["id"] for run in result.items] == list("abcd"), result.items
assert not {"llama_index", "langgraph", "langchain_classic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def crash(documents):
    raise ConnectionError("the reranker is down")


def rerank(documents):
    return documents[1:]


@pytest.mark.parametrize(
    ("context", "model", "gold", "stage", "blamed"),
    [
        (join, FakeChat(), "refund-window", "ok", None),
        (join, FakeChat(), "not-indexed", "not_retrieved", None),
        (join, FakeChat(), "refund-sale", "ranked_too_low", None),
        (RunnableLambda(rerank) | join, FakeChat(), "refund-window", "dropped", "rerank"),
        (lambda found: join(found[1:]), FakeChat(), "refund-window", "dropped", "the prompt"),
        (join, Scripted(script=lambda _: "Bananas."), "refund-window", "bad_answer", None),
        (crash, FakeChat(), "refund-window", "task_error", None),
    ],
)
def test_a_planted_fault_is_diagnosed_at_its_stage(og, context, model, gold, stage, blamed):
    inputs = {"context": KeywordRetriever() | context, "question": RunnablePassthrough()}
    row = {"input": Q_REFUND, "expected_doc_ids": [gold], "expected_output": answer_for(REFUND)}
    chain = inputs | PROMPT | model | StrOutputParser()
    result = og.evaluate(dataset=[row], task=chain, metrics=["hit@2", "exact_match"], git=False)
    assert result.items[0].diagnosis == stage
    assert blamed is None or blamed in " ".join(result.summary().split())


def test_a_graph_node_that_drops_the_gold_is_named(og):
    def grade(state):
        return {"documents": []}

    graph = graph_of(Rag, retrieve, grade, generate)
    result = og.evaluate(dataset=rows(Q_REFUND), task=graph, git=False)
    assert result.items[0].diagnosis == "dropped"
    assert "dropped by grade" in " ".join(result.summary().replace("'", "").split())


def test_a_history_aware_chain_records_its_rewrites_on_cast(og, public_data):
    bm25s, stemming = pytest.importorskip("bm25s"), pytest.importorskip("Stemmer")

    folder = public_data / "cast2021"
    corpus, queries = (
        [json.loads(line) for line in (folder / name).read_text(encoding="utf-8").splitlines()]
        for name in ("corpus.jsonl", "queries.jsonl")
    )
    gold = dict(
        line.split("\t")[:2] for line in (folder / "qrels/test.tsv").read_text().splitlines()
    )
    options = {"stopwords": "en", "stemmer": stemming.Stemmer("english"), "show_progress": False}
    index = bm25s.BM25(k1=1.2, b=0.75)
    index.index(bm25s.tokenize([row["text"] for row in corpus], **options), show_progress=False)

    class BM25(BaseRetriever):
        def _get_relevant_documents(self, query):
            [found], _ = index.retrieve(
                bm25s.tokenize([query], **options), k=5, show_progress=False
            )
            return [Document(corpus[n]["text"], id=corpus[n]["_id"]) for n in found]

    turns, rewrites, dataset = {}, {}, []
    for query in queries:
        history = turns.setdefault(query["metadata"]["conversation"], [])
        chat = {"question": query["text"], "history": list(history)}
        dataset.append(
            {"id": query["_id"], "input": chat, "expected_doc_ids": [gold[query["_id"]]]}
        )
        history.append({"role": "user", "content": query["text"]})
        asked = "\n".join(turn["content"] for turn in history)
        rewrites[f"Rewrite\n{asked}"] = query["metadata"]["manual_rewrite"]

    rewrite = langchain_apps.chat_prompt("Rewrite", "chat_history", "input")
    answer = langchain_apps.chat_prompt("{context}", "chat_history", "input")
    chain = chains.create_retrieval_chain(
        chains.create_history_aware_retriever(Scripted(script=rewrites.get), BM25(), rewrite),
        create_stuff_documents_chain(FakeChat(), answer),
    )
    raw = adapt(BM25(), input=lambda item: chat_input(item).question)
    before = og.evaluate_retrieval(dataset=dataset, retriever=raw, git=False)
    after = og.evaluate_retrieval(dataset=dataset, retriever=chain, git=False)

    for item, query in zip(after.items, queries, strict=True):
        first = query["metadata"]["turn"] == 1
        expected = query["text"] if first else query["metadata"]["manual_rewrite"]
        assert item.context["search_query"] == expected
    assert before.metrics["recall_at_k"] == pytest.approx(0.674, abs=0.01)
    assert after.metrics["recall_at_k"] == pytest.approx(0.866, abs=0.01)
