"""Apps on other kinds of index, and with other habits of writing them, with ground truth."""

from llama_index.core import (
    Document,
    DocumentSummaryIndex,
    SimpleKeywordTableIndex,
    StorageContext,
    SummaryIndex,
    VectorStoreIndex,
    get_response_synthesizer,
)
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.chat_engine import CondenseQuestionChatEngine, ContextChatEngine
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.postprocessor import PrevNextNodePostprocessor, SimilarityPostprocessor
from llama_index.core.query_engine import CustomQueryEngine, RetrieverQueryEngine
from llama_index.core.schema import IndexNode, NodeRelationship, TextNode
from llama_index.core.workflow import Context, Event, StartEvent, StopEvent, Workflow, step
from llama_index_apps import APPS as ZOO
from llama_index_apps import HAS_TYPED_START, BagOfWords, FakeLLM, KeywordRetriever, engine_over
from zoo_common import (
    BATTERY,
    CORPUS,
    HISTORY,
    Q_BOTH,
    Q_FOLLOW_UP,
    Q_REFUND,
    Q_SHIP,
    REFUND,
    REWRITTEN,
    SHIP,
    App,
    ids_in,
)

from tests.integrations.llama_index.tutorial_advanced import BOTH, nodes_of
from tests.integrations.llama_index.tutorial_engines import (
    Fixed,
    Scripted,
    app,
    app_if,
    case,
    documents,
    store_of,
)


@app
def document_summary_index():
    summarizer = get_response_synthesizer(llm=Scripted(script=lambda p: CORPUS[ids_in(p)[0]]))
    index = DocumentSummaryIndex.from_documents(
        documents(),
        llm=FakeLLM(),
        embed_model=BagOfWords(),
        response_synthesizer=summarizer,
        transformations=[TokenTextSplitter()],
    )
    return App(index.as_query_engine(llm=FakeLLM()), [case(Q_SHIP, SHIP[:1])])


@app
def keyword_table_index():
    class Table(SimpleKeywordTableIndex):
        def _extract_keywords(self, text):
            return {"overnight"} & set(text.lower().replace(".", "").split())

    llm = Scripted(script=lambda prompt: "KEYWORDS: overnight")
    retriever = Table(nodes_of(CORPUS), llm=llm).as_retriever("default")
    retriever._get_keywords = lambda query: [llm.complete(query).text.split()[-1]]
    return App(engine_over(retriever), [case(Q_SHIP, SHIP[:1])])


@app
def composable_objects():
    parts = [
        IndexNode(index_id="keyword", obj=KeywordRetriever(2), text="Keyword search"),
        IndexNode(index_id="engine", obj=engine_over(Fixed(nodes_of(SHIP[:1]))), text="Shipping"),
    ]
    engine = SummaryIndex(objects=parts).as_query_engine(llm=FakeLLM())
    answer = "Answer from refund-window, refund-method."
    return App(engine, [case(Q_REFUND, SHIP[:1] + REFUND[:2], paid=1, answer=answer)])


@app
def neighbours_added():
    nodes, storage = nodes_of(REFUND), StorageContext.from_defaults()
    nodes[0].relationships[NodeRelationship.NEXT] = nodes[1].as_related_node_info()
    nodes[1].relationships[NodeRelationship.PREVIOUS] = nodes[0].as_related_node_info()
    storage.docstore.add_documents(nodes)
    neighbours = PrevNextNodePostprocessor(docstore=storage.docstore, num_nodes=1)
    engine = engine_over(Fixed(nodes[:1]), node_postprocessors=[neighbours])
    return App(engine, [case(Q_REFUND, REFUND[:2])])


@app
def metadata_in_the_prompt():
    pages = [
        Document(id_=id_, text=text, metadata={"title": CORPUS["support-hours"][18:]})
        for id_, text in CORPUS.items()
    ]
    for page in pages:
        page.excluded_embed_metadata_keys = ["title"]
    index = VectorStoreIndex.from_documents(pages, embed_model=BagOfWords())
    engine = index.as_query_engine(llm=FakeLLM(), response_mode="simple_summarize")
    return App(engine, [case(Q_SHIP, SHIP[:2])])


@app
def same_text_twice():
    # Without a difference in metadata, older versions of LlamaIndex drop the second.
    twins = [
        TextNode(id_=id_, text=CORPUS["refund-sale"], metadata={"page": page})
        for page, id_ in enumerate(["copy", "original"])
    ]
    answer = "Answer from refund-sale."
    return App(engine_over(Fixed(twins)), [case(Q_REFUND, ["copy", "original"], answer=answer)])


@app
def chat_with_everything_filtered_out():
    """The history quotes a document that the filter has dropped."""
    cutoff = SimilarityPostprocessor(similarity_cutoff=9)
    engine = ContextChatEngine.from_defaults(
        KeywordRetriever(), llm=FakeLLM(), node_postprocessors=[cutoff]
    )
    history = [HISTORY[0], {"role": "assistant", "content": CORPUS["refund-window"]}]
    return App(engine, [case(Q_REFUND, [], history=history, answer="Empty Response")])


@app
def chat_over_sub_questions():
    engine = CondenseQuestionChatEngine.from_defaults(ZOO["sub_question"]().target, llm=FakeLLM())
    return App(engine, [case(Q_BOTH, BOTH, paid=3)])


class Trimmed(RetrieverQueryEngine):
    def retrieve(self, query_bundle):
        return sorted(super().retrieve(query_bundle), key=lambda hit: hit.node_id)[:2]


@app
def subclass_that_sorts():
    engine = Trimmed.from_args(KeywordRetriever(), llm=FakeLLM())
    return App(engine, [case(Q_REFUND, ["refund-method", "refund-sale"], paid=1)])


class DraftThenSearch(CustomQueryEngine):
    def custom_query(self, query_str):
        return self.improve(engine_over(KeywordRetriever(1)).query(query_str))

    def improve(self, draft):
        nodes = KeywordRetriever(2).retrieve("express shipping cost")
        return FakeLLM().complete("\n".join(hit.text for hit in nodes)).text


@app
def draft_then_plain_answer():
    only = case(Q_REFUND, SHIP[:2], paid=2, search_query="express shipping cost")
    return App(DraftThenSearch(), [only])


class Turn(StartEvent):
    user_input: str
    chat_history: list[ChatMessage]
    top_k: int = 3


class Search(Event):
    query: str


class Write(Event):
    pass


class StatefulFlow(Workflow):
    """Nodes travel in the context's store, and a guard reads them after the answer."""

    @step
    async def condense(self, ev: Turn) -> Search:
        prompt = f"Standalone question: {ev.chat_history} {ev.user_input}"
        return Search(query=(await FakeLLM().acomplete(prompt)).text)

    @step
    async def search(self, ctx: Context, ev: Search) -> Write:
        await store_of(ctx).set("nodes", await KeywordRetriever().aretrieve(ev.query))
        return Write()

    @step
    async def write(self, ctx: Context, ev: Write) -> StopEvent:
        texts = [hit.text for hit in await store_of(ctx).get("nodes")]
        answer = await FakeLLM().acomplete(repr(texts[:2]))
        await Scripted(script=lambda prompt: "safe").acomplete(f"{texts} {answer}")
        return StopEvent(result={"answer": answer.text, "nodes": await store_of(ctx).get("nodes")})


@app_if(HAS_TYPED_START)
def typed_chat_workflow():
    only = case(Q_FOLLOW_UP, BATTERY[:2], paid=1, history=HISTORY, searches=[REWRITTEN])
    return App(StatefulFlow(), [only])


class Candidate(Event):
    response: object


class BestOfTwo(Workflow):
    """Two engines answer, a judge reads both, and one answer is returned."""

    @step
    async def ask(self, ctx: Context, ev: StartEvent) -> Candidate:
        for ids in (REFUND, SHIP):
            response = await engine_over(Fixed(nodes_of(ids))).aquery(ev.query)
            ctx.send_event(Candidate(response=response))

    @step
    async def judge(self, ctx: Context, ev: Candidate) -> StopEvent:
        if (both := ctx.collect_events(ev, [Candidate] * 2)) is None:
            return None
        answers = sorted(str(candidate.response) for candidate in both)
        best = await Scripted(script=lambda prompt: "0").acomplete("\n".join(answers))
        return StopEvent(result=answers[int(best.text)])


@app
def best_of_two_engines():
    return App(BestOfTwo(), [case(Q_REFUND, REFUND, paid=2)])
