"""Offline LlamaIndex apps with ground truth. APPS maps name to builder.

Every model is passed explicitly; the global Settings object is never written.
"""

import asyncio
import uuid

from llama_index.core import Document, StorageContext, VectorStoreIndex, get_response_synthesizer
from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    LLMMetadata,
)
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
)
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.indices.query.query_transform import HyDEQueryTransform
from llama_index.core.llms import CustomLLM
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import (
    CitationQueryEngine,
    RetrieverQueryEngine,
    RouterQueryEngine,
    SubQuestionQueryEngine,
    TransformQueryEngine,
)
from llama_index.core.question_gen import LLMQuestionGenerator
from llama_index.core.response_synthesizers import TreeSummarize
from llama_index.core.retrievers import (
    AutoMergingRetriever,
    BaseRetriever,
    QueryFusionRetriever,
    RecursiveRetriever,
)
from llama_index.core.schema import (
    IndexNode,
    NodeRelationship,
    NodeWithScore,
    QueryBundle,
    TextNode,
)
from llama_index.core.selectors import LLMSingleSelector
from llama_index.core.tools import QueryEngineTool, RetrieverTool, ToolSelection
from llama_index.core.workflow import Event, StartEvent, StopEvent, Workflow, step
from zoo_common import (
    CORPUS,
    EXPANSIONS,
    HYPOTHESIS,
    Q_BOTH,
    Q_FOLLOW_UP,
    Q_NOTHING,
    Q_REFUND,
    Q_SHIP,
    REFUND,
    REWRITTEN,
    SHIP,
    SUB_QUESTIONS,
    App,
    Case,
    embed_query,
    embed_text,
    follow_up,
    next_search,
    reply,
    search,
    sentences,
)  # fmt: skip

try:
    from llama_index.core.agent.workflow import FunctionAgent
except ImportError:  # Early in 0.12 agents are chat engines, and there is only one start event.
    FunctionAgent = None

HAS_WORKFLOW_AGENTS = FunctionAgent is not None
HAS_TYPED_START = hasattr(Workflow, "start_event_class")
APPS = {}


def app(builder):
    APPS[builder.__name__] = builder
    return builder


class FakeLLM(CustomLLM):
    @property
    def metadata(self):
        return LLMMetadata(context_window=8000, model_name="zoo")

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=reply(prompt))

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        def chunks():
            text = reply(prompt)
            for end in range(0, len(text), 8):
                yield CompletionResponse(text=text[: end + 8], delta=text[end : end + 8])

        return chunks()


class FakeToolLLM(FakeLLM, FunctionCallingLLM):
    @property
    def metadata(self):
        return LLMMetadata(model_name="zoo", is_chat_model=True, is_function_calling_model=True)

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **kwargs):
        return {"messages": chat_history}

    @llm_chat_callback()
    async def achat(self, messages, **kwargs):
        turn = max(i for i, m in enumerate(messages) if m.role == "user")
        done = sum(m.role == "tool" for m in messages[turn:])
        query = next_search(messages[turn].content, done)
        text = "" if query else reply("\n".join(m.content or "" for m in messages))
        message = ChatMessage(role="assistant", content=text, additional_kwargs={"query": query})
        return ChatResponse(message=message)

    async def astream_chat(self, messages, **kwargs):
        async def chunks():
            yield await self.achat(messages)

        return chunks()

    def get_tool_calls_from_response(self, response, **kwargs):
        if not (query := response.message.additional_kwargs.get("query")):
            return []
        arguments = {"input": query}
        return [ToolSelection(tool_id=uuid.uuid4().hex, tool_name="kb", tool_kwargs=arguments)]


class BagOfWords(BaseEmbedding):
    def _get_text_embedding(self, text):
        return embed_text(text)

    def _get_query_embedding(self, query):
        return embed_query(query)

    async def _aget_query_embedding(self, query):
        return embed_query(query)


class KeywordRetriever(BaseRetriever):
    def __init__(self, k=3, nodes_for=None):
        super().__init__()
        self.k = k
        self.nodes_for = nodes_for or (lambda id_: [TextNode(id_=id_, text=CORPUS[id_])])

    def _retrieve(self, query_bundle):
        # Like a vector retriever, prefer the embedding string (HyDE) to query_str.
        hits = search(query_bundle.embedding_strs[0], self.k)
        return [NodeWithScore(node=n, score=s) for id_, s in hits for n in self.nodes_for(id_)]


class ReverseTopTwo(BaseNodePostprocessor):
    """A reranker that, like many real ones, overwrites scores in place."""

    def _postprocess_nodes(self, nodes, query_bundle=None):
        for position, node in enumerate(nodes):
            node.score = float(position)
        return nodes[::-1][:2]


def engine_over(retriever, **kwargs):
    return RetrieverQueryEngine.from_args(retriever, llm=FakeLLM(), **kwargs)


def engine_app(engine, cases, id_of=lambda node: node.node_id, gold_id="node_id"):
    def retrieve(case):
        return [id_of(hit.node) for hit in engine.retrieve(QueryBundle(case.question))]

    return App(engine, cases, lambda c: str(engine.query(c.question)), retrieve, gold_id)


def chat_app(engine, cases):
    def native(case):
        engine.reset()  # enough one item at a time; concurrent items each need their own memory
        return str(engine.chat(case.question, [ChatMessage(**turn) for turn in case.history]))

    return App(engine, cases, native, gold_id="node_id")


def run(start):
    """Workflow.run() must be called inside a running loop."""

    async def main():
        return await start()

    return asyncio.run(main())


def vector_engine(documents):
    index = VectorStoreIndex.from_documents(documents, embed_model=BagOfWords())
    return index.as_query_engine(llm=FakeLLM(), similarity_top_k=3)


@app
def bare_retriever():
    """No LLM. The second case retrieves nothing."""
    retriever = KeywordRetriever()
    cases = [Case(Q_REFUND, REFUND, answer_calls=0), Case(Q_NOTHING, [], answer_calls=0)]
    return App(
        retriever,
        cases,
        retrieve=lambda c: [hit.node_id for hit in retriever.retrieve(c.question)],
        gold_id="node_id",
    )


@app
def vector_ref_doc_id():
    """node_id is a fresh UUID per index build; the gold id is the source document's."""
    engine = vector_engine([Document(id_=id_, text=text) for id_, text in CORPUS.items()])
    cases = [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)]
    return engine_app(engine, cases, lambda node: node.ref_doc_id, "ref_doc_id")


@app
def vector_file_name():
    """As after SimpleDirectoryReader: node_id and ref_doc_id are both random."""
    hidden = {"excluded_embed_metadata_keys": ["file_name"]}
    engine = vector_engine(
        [Document(text=text, metadata={"file_name": id_}, **hidden) for id_, text in CORPUS.items()]
    )
    cases = [Case(Q_SHIP, SHIP)]
    return engine_app(engine, cases, lambda n: n.metadata["file_name"], "metadata.file_name")


@app
def reranked():
    """The postprocessor's list is final. With no hits the LLM is never called."""
    engine = engine_over(KeywordRetriever(), node_postprocessors=[ReverseTopTwo()])
    empty = Case(Q_NOTHING, [], answer="Empty Response", answer_calls=0)
    return engine_app(engine, [Case(Q_REFUND, ["refund-sale", "refund-method"]), empty])


@app
def streaming():
    """query() returns before the answer exists."""
    return engine_app(engine_over(KeywordRetriever(), streaming=True), [Case(Q_SHIP, SHIP)])


@app
def query_fusion():
    """An LLM call and three inner retrievals inside one outer retrieval."""
    retriever = QueryFusionRetriever(
        [KeywordRetriever()],
        llm=FakeLLM(),
        query_gen_prompt="EXPAND {num_queries} {query}",
        num_queries=3,
        mode="reciprocal_rerank",
        similarity_top_k=2,
    )
    ids = ["refund-method", "refund-sale"]
    case = Case(Q_REFUND, ids, searches=[Q_REFUND, *EXPANSIONS], helper_calls=1)
    return engine_app(engine_over(retriever), [case])


@app
def auto_merging():
    """The inner retriever returns four sentences; the outer one returns their two parents."""
    storage, leaves = StorageContext.from_defaults(), {}
    for id_, text in CORPUS.items():
        parent = TextNode(id_=id_, text=text)
        up = {NodeRelationship.PARENT: parent.as_related_node_info()}
        leaves[id_] = [TextNode(text=part, relationships=up) for part in sentences(id_)]
        children = [leaf.as_related_node_info() for leaf in leaves[id_]]
        parent.relationships[NodeRelationship.CHILD] = children
        storage.docstore.add_documents([parent, *leaves[id_]])
    retriever = AutoMergingRetriever(KeywordRetriever(2, leaves.get), storage)
    return engine_app(engine_over(retriever), [Case(Q_SHIP, SHIP[:2])])


@app
def recursive():
    """The inner retriever returns pointers; the outer one resolves them."""
    pointers = KeywordRetriever(nodes_for=lambda id_: [IndexNode(text=f"See {id_}", index_id=id_)])
    nodes = {id_: TextNode(id_=id_, text=text) for id_, text in CORPUS.items()}
    retriever = RecursiveRetriever("root", {"root": pointers}, node_dict=nodes)
    return engine_app(engine_over(retriever), [Case(Q_REFUND, REFUND)])


@app
def hyde():
    """query_str is unchanged; the text searched is in QueryBundle.embedding_strs."""
    transform = HyDEQueryTransform(FakeLLM(), include_original=False)
    engine = TransformQueryEngine(engine_over(KeywordRetriever()), transform)
    ids = ["refund-sale", "refund-method", "refund-window"]
    return engine_app(engine, [Case(Q_REFUND, ids, searches=[HYPOTHESIS], helper_calls=1)])


@app
def citation():
    """source_nodes are renumbered copies with new random ids; retrieve() has the real ones."""
    engine = CitationQueryEngine(KeywordRetriever(), llm=FakeLLM())
    return engine_app(engine, [Case(Q_REFUND, REFUND)])


@app
def router():
    """retrieve() raises NotImplementedError."""
    tools = [
        QueryEngineTool.from_defaults(engine_over(KeywordRetriever(k)), name, f"About {name}")
        for name, k in [("refunds", 1), ("deliveries", 2)]
    ]
    selector = LLMSingleSelector.from_defaults(FakeLLM())
    engine = RouterQueryEngine(selector, tools, FakeLLM(), TreeSummarize(llm=FakeLLM()))
    cases = [Case(Q_REFUND, REFUND[:1], helper_calls=1), Case(Q_SHIP, SHIP[:2], helper_calls=1)]
    return App(engine, cases, lambda c: str(engine.query(c.question)), gold_id="node_id")


@app
def sub_question():
    """No retrieve(). source_nodes starts with two LLM-written pseudo-documents."""
    engine = SubQuestionQueryEngine(
        LLMQuestionGenerator.from_defaults(FakeLLM(), "SPLIT {tools_str} {query_str}"),
        get_response_synthesizer(llm=FakeLLM()),
        [QueryEngineTool.from_defaults(engine_over(KeywordRetriever(2)), "kb", "Help centre")],
        verbose=False,
    )
    case = Case(
        Q_BOTH,
        REFUND[:2] + SHIP[:2],
        searches=SUB_QUESTIONS,
        search_query=Q_BOTH,
        answer_calls=3,
        helper_calls=1,
    )
    return App(engine, [case], lambda c: str(engine.query(c.question)), gold_id="node_id")


@app
def chat_condense_question():
    """chat_history=[] means "use my memory" here, so the first case leaks into the second."""
    engine = CondenseQuestionChatEngine.from_defaults(
        engine_over(KeywordRetriever()), llm=FakeLLM()
    )
    return chat_app(engine, [follow_up(), Case(Q_REFUND, REFUND)])


@app
def chat_condense_plus_context():
    """The default chat mode, with a reranker. chat_history overwrites the shared memory."""
    engine = CondensePlusContextChatEngine.from_defaults(
        KeywordRetriever(), llm=FakeLLM(), node_postprocessors=[ReverseTopTwo()]
    )
    first = follow_up(doc_ids=["warranty-claim", "warranty-laptop"])
    return chat_app(engine, [first, Case(Q_REFUND, ["refund-sale", "refund-method"])])


@app
def chat_context():
    """Never rewrites: the follow-up is searched as typed."""
    engine = ContextChatEngine.from_defaults(KeywordRetriever(), llm=FakeLLM())
    first = follow_up(doc_ids=["warranty-battery"], searches=[Q_FOLLOW_UP], helper_calls=0)
    return chat_app(engine, [first, Case(Q_REFUND, REFUND)])


class TypedAsk(StartEvent):
    query: str


Ask = TypedAsk if HAS_TYPED_START else StartEvent


class Found(Event):
    query: str
    nodes: list[NodeWithScore]


class RagFlow(Workflow):
    @step
    async def find(self, event: Ask) -> Found:
        nodes = await KeywordRetriever().aretrieve(event.query)
        return Found(query=event.query, nodes=nodes[1:])

    @step
    async def answer(self, event: Found) -> StopEvent:
        context = "\n".join(node.get_content() for node in event.nodes)
        return StopEvent(result=(await FakeLLM().acomplete(f"{context}\n{event.query}")).text)


@app
def workflow():
    """Async only. A step drops the top hit in plain Python and there is no synthesizer."""
    flow = RagFlow()
    cases = [Case(Q_REFUND, REFUND[1:])]
    return App(flow, cases, lambda c: run(lambda: flow.run(query=c.question)), gold_id="node_id")


def function_agent():
    """Async only. The first case searches twice. RetrieverTool garbles each query."""
    search_tool = RetrieverTool.from_defaults(KeywordRetriever(2), name="kb")
    agent = FunctionAgent(tools=[search_tool], llm=FakeToolLLM())

    def native(case):
        history = [ChatMessage(**turn) for turn in case.history]
        return str(run(lambda: agent.run(user_msg=case.question, chat_history=history)))

    two_hops = Case(
        Q_BOTH,
        REFUND[:2] + SHIP[:2],
        searches=[f"\ninput is {query}\n" for query in SUB_QUESTIONS],
        helper_calls=2,
        retrieval_only_answer_calls=1,
    )
    chat = follow_up(
        doc_ids=["warranty-battery", "warranty-laptop"],
        searches=[f"\ninput is {REWRITTEN}\n"],
        retrieval_only_answer_calls=1,
    )
    return App(agent, [two_hops, chat], native, gold_id="node_id")


if HAS_WORKFLOW_AGENTS:
    app(function_agent)
