"""A vector store that is searched with no retriever is seen as one, once, with its query."""

import asyncio
import inspect

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.language_models import FakeListLLM
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from opengrade.evidence.spans import observe_spans
from opengrade.integrations.langchain import OpengradeCallbackHandler

pytestmark = [pytest.mark.usefixtures("quiet"), pytest.mark.filterwarnings("ignore")]

REFUNDS = "We refund any order within 30 days of its delivery."
PAGES = {"refunds": REFUNDS, "shipping": "Standard shipping takes five working days."}
QUERY = "refund rules"
ROWS = [{"input": "How do refunds work?", "expected_doc_ids": ["refunds"]}]
MODEL = FakeListLLM(responses=["Within thirty days, says the shop."])
BY_TEXT = ["similarity_search", "similarity_search_with_score", "max_marginal_relevance_search"]
BY_VECTOR = ["similarity_search_by_vector", "max_marginal_relevance_search_by_vector"]


class ByTopic(Embeddings):
    def embed_query(self, text):
        return [1.0, 0.1] if "refund" in text else [0.1, 1.0]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


EMBEDDING = ByTopic()


def make_store(name="InMemoryVectorStore", tmp_path=None):
    given = {"texts": list(PAGES.values()), "metadatas": [{"source": key} for key in PAGES]}
    if name == "Chroma":
        settings = pytest.importorskip("chromadb").Settings(anonymized_telemetry=False)
        kind = pytest.importorskip("langchain_chroma").Chroma
        given |= {"collection_name": tmp_path.name[:20] + "x", "client_settings": settings}
    elif name == "FAISS":
        pytest.importorskip("faiss")
        kind = pytest.importorskip("langchain_community.vectorstores").FAISS
    elif name == "QdrantVectorStore":
        kind = pytest.importorskip("langchain_qdrant").QdrantVectorStore
        given["location"] = ":memory:"
    else:
        kind = InMemoryVectorStore
    return kind.from_texts(embedding=EMBEDDING, **given)


def answer(hits):
    return MODEL.invoke("\n".join((h[0] if type(h) is tuple else h).page_content for h in hits))


def run_of(og, app):
    (run,) = og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"], raise_on_error=True).items
    (trace,) = [trace for trace in og.traces() if trace.id == run.trace_id]
    return run, searches_in(trace)


def searches_in(trace):
    return [s.name for s in trace.spans if s.attributes["openinference.span.kind"] == "RETRIEVER"]


@pytest.mark.parametrize("name", ["InMemoryVectorStore", "Chroma", "FAISS", "QdrantVectorStore"])
def test_every_search_method_is_recorded_once(og, name, tmp_path):
    store = make_store(name, tmp_path)
    for method in [
        prefix + base for base in [*BY_TEXT, *BY_VECTOR, "search"] for prefix in ("", "a")
    ]:
        is_by_vector = method.endswith("vector")

        def app(item, method=method, is_by_vector=is_by_vector):
            asked = [EMBEDDING.embed_query(QUERY)] if is_by_vector else [QUERY]
            asked += ["similarity"] if method in ("search", "asearch") else []
            found = getattr(store, method)(*asked, k=1)
            return answer(asyncio.run(found) if inspect.isawaitable(found) else found)

        run, searches = run_of(og, app)
        assert (searches, run.scores["hit@1"]) == ([name], 1), method
        assert run.context.get("search_query") == (None if is_by_vector else QUERY)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_search_under_a_retriever_is_the_retriever_s(og, is_async):
    store = make_store()
    retriever = store.as_retriever(search_kwargs={"k": 1})

    def app(item):
        return answer(retriever.invoke(QUERY) + store.similarity_search(query="Next", k=1))

    async def async_app(item):
        return answer(await retriever.ainvoke(QUERY) + await store.asimilarity_search("Next", 1))

    searches = run_of(og, async_app if is_async else app)[1]
    assert sorted(searches) == ["InMemoryVectorStore", "VectorStoreRetriever"]


def test_a_store_defined_meanwhile_is_seen_and_every_hook_comes_off(og):
    og.uninstrument()
    before, kinds = (dict(vars(VectorStore)), dict(vars(InMemoryVectorStore))), []

    def app(item):
        class Own(InMemoryVectorStore):
            def hybrid_search(self, query):
                return [(Document(REFUNDS, id="refunds"), 0.5, [0.1])]

        kinds.append(Own)
        return answer(Own(EMBEDDING).hybrid_search("refunds"))

    run, searches = run_of(og, app)
    assert (searches, run.documents[0]["score"]) == (["Own"], 0.5)
    assert (dict(vars(VectorStore)), dict(vars(InMemoryVectorStore))) == before
    assert type(vars(kinds[0])["hybrid_search"]) is type(app)


def test_a_failed_search_raises_as_it_would(og):
    store = make_store()
    (run,) = og.evaluate(dataset=ROWS, task=lambda item: store.search("a", "unknown")).items
    assert run.error.startswith("ValueError: search_type of unknown")


def test_a_lookup_of_examples_is_no_search(og):
    examples = [{"question": "What does the shop do with a late parcel?"}]
    selector = SemanticSimilarityExampleSelector.from_examples(
        examples, EMBEDDING, InMemoryVectorStore
    )
    run, searches = run_of(og, lambda item: MODEL.invoke(str(selector.select_examples({"q": "a"}))))
    assert (run.documents, searches) == (None, [])


def test_a_search_is_traced_in_production_under_its_step(og):
    store = make_store()
    chain = RunnableLambda(lambda question: answer(store.similarity_search(question, k=1)))
    og.instrument()
    try:
        chain.invoke(QUERY)
    finally:
        og.uninstrument()
    store.similarity_search("Untraced.")
    og.flush()
    (trace,) = og.traces()
    seen = observe_spans(trace.spans)
    assert searches_in(trace) == ["InMemoryVectorStore"]
    assert [document.text for document in seen.documents] == [REFUNDS]
    assert seen.search_query == QUERY


def test_a_handler_alone_sees_a_store_searched_inside_its_chain(og):
    store = InMemoryVectorStore(EMBEDDING)
    store.add_documents([Document(REFUNDS)], ids=["refunds"])
    chain = RunnableLambda(lambda question: answer(store.similarity_search(question)))
    chain.invoke("Refunds?", {"callbacks": [OpengradeCallbackHandler(og=og)]})
    store.similarity_search("Outside the chain")
    og.flush()
    [trace] = og.traces()
    assert [span.name for span in trace.spans].count("InMemoryVectorStore") == 1
    assert [document["id"] for document in trace.documents] == ["refunds"]
