"""Less common shapes from LlamaIndex's guides, with ground truth."""

import asyncio
import json

from llama_index.core import Document, SummaryIndex, VectorStoreIndex, get_response_synthesizer
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.chat_engine.types import AgentChatResponse, BaseChatEngine
from llama_index.core.evaluation import FaithfulnessEvaluator
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.objects import ObjectIndex
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import (
    CustomQueryEngine,
    RetrieverQueryEngine,
    RetryQueryEngine,
    ToolRetrieverRouterQueryEngine,
)
from llama_index.core.response_synthesizers import TreeSummarize
from llama_index.core.retrievers import BaseRetriever, RecursiveRetriever, RouterRetriever
from llama_index.core.schema import IndexNode, NodeWithScore, TextNode
from llama_index.core.selectors import LLMSingleSelector
from llama_index.core.tools import QueryEngineTool, RetrieverTool
from llama_index.core.vector_stores import VectorStoreQuery
from llama_index.core.workflow import Context, Event, StartEvent, StopEvent, Workflow, step
from llama_index_apps import (
    HAS_TYPED_START,
    BagOfWords,
    FakeLLM,
    KeywordRetriever,
    engine_over,
)
from pydantic import BaseModel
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
    SUB_QUESTIONS,
    App,
    answer_for,
    embed_query,
    ids_in,
)

from tests.integrations.llama_index.tutorial_engines import (
    Fixed,
    Scripted,
    app,
    app_if,
    case,
    store_of,
)

BOTH = REFUND[:2] + SHIP[:2]


def nodes_of(ids):
    return [TextNode(id_=id_, text=CORPUS[id_]) for id_ in ids]


class Hybrid(BaseRetriever):
    def _retrieve(self, query_bundle):
        keyword = KeywordRetriever().retrieve(query_bundle)
        dense = Fixed(nodes_of(["refund-sale", "support-hours", "refund-window"]))
        shared = {hit.node_id for hit in keyword}
        return [hit for hit in dense.retrieve(query_bundle) if hit.node_id in shared]


@app
def hybrid_retriever():
    return App(engine_over(Hybrid()), [case(Q_REFUND, ["refund-sale", "refund-window"])])


@app
def router_retriever():
    tools = [RetrieverTool.from_defaults(KeywordRetriever(k), description=str(k)) for k in (1, 2)]
    retriever = RouterRetriever(LLMSingleSelector.from_defaults(FakeLLM()), tools, llm=FakeLLM())
    return App(engine_over(retriever), [case(Q_REFUND, REFUND[:1]), case(Q_SHIP, SHIP[:2])])


class FirstSentences(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        return [NodeWithScore(node=TextNode(text=n.text.split(". ")[0] + ".")) for n in nodes[1:]]


@app
def compressor_that_makes_new_nodes():
    engine = engine_over(KeywordRetriever(), node_postprocessors=[FirstSentences()])
    return App(engine, [case(Q_REFUND, REFUND[1:])])


@app
def structured_output():
    class Sources(BaseModel):
        names: list[str]

    llm = Scripted(script=lambda prompt: json.dumps({"names": ids_in(prompt)}))
    engine = RetrieverQueryEngine.from_args(KeywordRetriever(1), llm=llm.as_structured_llm(Sources))
    return App(engine, [case(Q_REFUND, REFUND[:1], answer='{"names":["refund-window"]}')])


@app
def recursive_into_an_engine():
    """The outer retriever's only node is the inner engine's answer."""
    root = Fixed([IndexNode(text="About refunds", index_id="refunds")])
    engines = {"refunds": engine_over(KeywordRetriever(2))}
    retriever = RecursiveRetriever("root", {"root": root}, query_engine_dict=engines)
    return App(engine_over(retriever), [case(Q_REFUND, REFUND[:2], paid=1)])


@app
def tool_retrieval_router():
    """One retrieval picks an engine; another finds the documents."""
    tool = QueryEngineTool.from_defaults(engine_over(KeywordRetriever()), "kb", "Refund window")
    tools = ObjectIndex.from_objects([tool], index_cls=VectorStoreIndex, embed_model=BagOfWords())
    engine = ToolRetrieverRouterQueryEngine(
        tools.as_retriever(), FakeLLM(), TreeSummarize(llm=FakeLLM())
    )
    return App(engine, [case(Q_REFUND, REFUND, paid=1)])


@app
def retry_that_searches_again():
    """The second attempt is shown the first one's answer, so the documents behind that count."""

    class Sequence(BaseRetriever):
        def _retrieve(self, query_bundle):
            ids = REFUND[:1] if "bad answer" in query_bundle.query_str else SHIP
            return Fixed(nodes_of(ids)).retrieve(query_bundle)

    judge = Scripted(script=lambda prompt: "YES" if "refund-window" in ids_in(prompt) else "NO")
    engine = RetryQueryEngine(engine_over(Sequence()), FaithfulnessEvaluator(llm=judge))
    return App(engine, [case(Q_REFUND, SHIP + REFUND[:1], paid=2, answer=answer_for(REFUND[:1]))])


class StoreEngine(CustomQueryEngine):
    """Asks the vector store itself, with no retriever."""

    index: VectorStoreIndex

    def custom_query(self, query_str):
        query = VectorStoreQuery(embed_query(query_str), similarity_top_k=2)
        nodes = self.index.docstore.get_nodes(self.index.vector_store.query(query).ids)
        hits = [NodeWithScore(node=node) for node in nodes]
        return get_response_synthesizer(llm=FakeLLM()).synthesize(query_str, hits)


@app
def vector_store_without_retriever():
    engine = StoreEngine(index=VectorStoreIndex(nodes_of(CORPUS), embed_model=BagOfWords()))
    only = case(Q_SHIP, SHIP[:2], paid=1)
    only.search_query = None
    return App(engine, [only])


class Assistant(BaseChatEngine):
    """Keeps its turns in a plain list."""

    def __init__(self):
        self.turns = []

    def chat(self, message, chat_history=None):
        self.turns += chat_history or []
        if self.turns:
            message = FakeLLM().complete(f"Standalone question: {self.turns} {message}").text
        context = "\n".join(hit.text for hit in KeywordRetriever().retrieve(message))
        reply = FakeLLM().chat([ChatMessage(content=context), ChatMessage(content=message)])
        self.turns.append(reply.message)
        return AgentChatResponse(response=reply.message.content)

    chat_history = reset = stream_chat = achat = astream_chat = None


@app
def hand_written_chat_engine():
    first = case(Q_FOLLOW_UP, BATTERY, paid=1, history=HISTORY, searches=[REWRITTEN])
    return App(Assistant(), [first, case(Q_REFUND, REFUND, paid=1)])


class Text(Event):
    query: str
    text: str


class ReindexingFlow(Workflow):
    """Corrective RAG: the text that passes is indexed again as one document, and queried."""

    @step
    async def keep_relevant(self, ev: StartEvent) -> Text:
        nodes = KeywordRetriever().retrieve(ev.get("query_str"))
        return Text(query=ev.get("query_str"), text="\n".join(n.text for n in nodes[::2]))

    @step
    async def answer(self, ev: Text) -> StopEvent:
        pages = [Document(text=ev.text + "\nFrom a web search.")]
        index = SummaryIndex.from_documents(pages, transformations=[TokenTextSplitter()])
        return StopEvent(result=index.as_query_engine(llm=FakeLLM()).query(ev.query))


@app
def corrective_with_a_new_index():
    return App(ReindexingFlow(), [case(Q_REFUND, REFUND[::2], paid=1)])


class Part(Event):
    question: str


class Parts(Event):
    question: str
    answer: str


class FanOutFlow(Workflow):
    """The first sub-question finishes last."""

    @step
    async def split(self, ctx: Context, ev: StartEvent) -> Part:
        await store_of(ctx).set("question", ev.query)
        for question in SUB_QUESTIONS:
            ctx.send_event(Part(question=question))

    @step(num_workers=2)
    async def ask(self, ev: Part) -> Parts:
        await asyncio.sleep(0.02 * (ev.question == SUB_QUESTIONS[0]))
        response = await engine_over(KeywordRetriever(2)).aquery(ev.question)
        return Parts(question=ev.question, answer=str(response))

    @step
    async def combine(self, ctx: Context, ev: Parts) -> StopEvent:
        if (parts := ctx.collect_events(ev, [Parts] * 2)) is None:
            return None
        lines = sorted(f"Response: {part.answer}" for part in parts)
        return StopEvent(result=str(await FakeLLM().acomplete("\n".join(lines))))


@app
def sub_questions_side_by_side():
    return App(FanOutFlow(), [case(Q_BOTH, BOTH, paid=3, searches=SUB_QUESTIONS)])


class Hits(Event):
    nodes: list[NodeWithScore]


class Reply(StopEvent):
    text: str
    sources: list[NodeWithScore]


class CitingFlow(Workflow):
    """Blocking steps, numbered copies of the nodes, and a stop event of its own."""

    @step
    def find(self, ev: StartEvent) -> Hits:
        nodes = KeywordRetriever().retrieve(ev.user_query)
        texts = [f"Source {n}:\n{hit.text}" for n, hit in enumerate(nodes[:2], 1)]
        return Hits(nodes=[NodeWithScore(node=TextNode(text=text)) for text in texts])

    @step
    def write(self, ev: Hits) -> Reply:
        response = get_response_synthesizer(llm=FakeLLM()).synthesize("Cite.", ev.nodes)
        return Reply(text=str(response), sources=ev.nodes)


@app_if(HAS_TYPED_START)
def citing_workflow():
    return App(CitingFlow(), [case(Q_REFUND, REFUND[:2], paid=1)])


class TokenFlow(Workflow):
    @step
    async def answer(self, ev: StartEvent) -> StopEvent:
        nodes = await KeywordRetriever().aretrieve(ev.question)
        prompt = ChatMessage(content="\n".join(hit.text for hit in nodes[:2]))
        return StopEvent(result=await FakeLLM().astream_chat([prompt]))


@app
def workflow_that_returns_tokens():
    return App(TokenFlow(), [case(Q_SHIP, SHIP[:2], paid=1)])
