"""Offline LangChain and LangGraph apps with ground truth. APPS maps name to builder."""

import json
import uuid
from operator import itemgetter
from typing import TypedDict

from langchain_compat import (
    NoOutputParser,
    StateGraph,
    chains,
    compressors,
    create_agent,
    create_stuff_documents_chain,
    retrievers,
)
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.output_parsers import PydanticOutputParser, StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnableParallel, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.stores import InMemoryStore
from langchain_core.tools import create_retriever_tool, tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import CharacterTextSplitter
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import END, START
from pydantic import BaseModel
from zoo_common import (
    CORPUS,
    EXPANSIONS,
    Q_BOTH,
    Q_NOTHING,
    Q_REFUND,
    Q_SHIP,
    REFUND,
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
)  # fmt: skip

APPS = {}


def app(builder):
    APPS[builder.__name__] = builder
    return builder


class FakeChat(BaseChatModel):
    style: str = "text"  # text, blocks or json
    tool_name: str | None = None

    @property
    def _llm_type(self):
        return "zoo"

    def bind_tools(self, tools, **kwargs):
        return self.model_copy(update={"tool_name": tools[0].name})

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        message = self._tool_call(messages) or self._text(messages)
        message.usage_metadata = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _tool_call(self, messages):
        if not self.tool_name:
            return None
        turn = max(i for i, m in enumerate(messages) if m.type == "human")
        done = sum(m.type == "tool" for m in messages[turn:])
        if (query := next_search(messages[turn].content, done)) is None:
            return None
        call = {"name": self.tool_name, "args": {"query": query}, "id": uuid.uuid4().hex}
        return AIMessage("", tool_calls=[call])

    def _text(self, messages):
        text = reply("\n".join(str(m.content) for m in messages))
        if self.style == "blocks":
            thought = {"type": "reasoning", "reasoning": "Not part of the answer."}
            return AIMessage([thought, {"type": "text", "text": text}])
        if self.style == "json":
            return AIMessage(json.dumps({"answer": text, "confidence": 0.9}))
        return AIMessage(text)


class KeywordRetriever(BaseRetriever):
    k: int = 3
    fixed_query: str | None = None
    id_key: str | None = None  # put the id in this metadata key and leave Document.id empty

    def _get_relevant_documents(self, query, *, run_manager):
        return [
            Document(CORPUS[id_], metadata={self.id_key: id_, "score": score})
            if self.id_key
            else Document(CORPUS[id_], id=id_, metadata={"score": score})
            for id_, score in search(self.fixed_query or query, self.k)
        ]


class BagOfWords(Embeddings):
    def embed_documents(self, texts):
        return [embed_text(text) for text in texts]

    def embed_query(self, text):
        return embed_query(text)


def vector_store(random_ids=False):
    store = InMemoryVectorStore(BagOfWords())
    docs = [Document(text, metadata={"source": id_}) for id_, text in CORPUS.items()]
    store.add_documents(docs, ids=None if random_ids else list(CORPUS))
    return store


PROMPT = ChatPromptTemplate.from_template("Context:\n{context}\n\nQuestion: {question}")


def chat_prompt(system, history_key, question_key):
    turns = MessagesPlaceholder(history_key, optional=True)
    return ChatPromptTemplate([("system", system), turns, ("human", f"{{{question_key}}}")])


def join(docs):
    return "\n".join(doc.page_content for doc in docs)


def generate(docs, question):
    return (PROMPT | FakeChat()).invoke({"context": join(docs), "question": question}).content


def str_app(docs_step, cases, formatter=join, gold_id="id"):
    """The tutorial chain, str in and str out, around any step that yields documents."""
    inputs = {"context": docs_step | formatter, "question": RunnablePassthrough()}
    chain = inputs | PROMPT | FakeChat() | StrOutputParser()
    return App(chain, cases, lambda c: chain.invoke(c.question), gold_id=gold_id)


def history_aware_chain(history_key="chat_history"):
    rewrite = chat_prompt("Write a standalone question.", history_key, "input")
    retriever = chains.create_history_aware_retriever(FakeChat(), KeywordRetriever(), rewrite)
    answer = chat_prompt("Context:\n{context}", history_key, "input")
    return chains.create_retrieval_chain(
        retriever, create_stuff_documents_chain(FakeChat(), answer)
    )


def agent_app(search_tool, cases, checkpointer=None):
    agent = create_agent(FakeChat(), [search_tool], checkpointer=checkpointer)

    def native(case):
        messages = [*case.history, {"role": "user", "content": case.question}]
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        return agent.invoke({"messages": messages}, config)["messages"][-1].content

    return App(agent, cases, native)


@app
def bare_retriever():
    """No LLM. The second case retrieves nothing, which is not the same as unobserved."""
    retriever = KeywordRetriever()
    cases = [Case(Q_REFUND, REFUND, answer_calls=0), Case(Q_NOTHING, [], answer_calls=0)]

    def retrieve(case):
        return [doc.id for doc in retriever.invoke(case.question)]

    return App(retriever, cases, retrieve=retrieve)


@app
def lcel_random_ids():
    """str to str. Document.id is a fresh UUID per index build; gold ids are in metadata."""
    retriever = vector_store(random_ids=True).as_retriever(search_kwargs={"k": 3})
    cases = [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)]
    return str_app(retriever, cases, gold_id="metadata.source")


@app
def lcel_content_blocks():
    """{"question"} read by itemgetter; returns an AIMessage with a reasoning block."""
    question = itemgetter("question")
    context = question | KeywordRetriever(id_key="id") | join
    chain = {"context": context, "question": question} | PROMPT | FakeChat(style="blocks")
    return App(
        chain,
        [Case(Q_REFUND, REFUND), Case(Q_NOTHING, [])],
        lambda c: chain.invoke({"question": c.question}).content[-1]["text"],
        gold_id="metadata.id",
    )


class Reply(BaseModel):
    answer: str
    confidence: float


@app
def lcel_structured_output():
    """{"question"} through assign(); returns a pydantic object."""
    context = RunnableLambda(lambda x: x["question"]) | KeywordRetriever() | join
    parser = PydanticOutputParser(pydantic_object=Reply)
    chain = RunnablePassthrough.assign(context=context) | PROMPT | FakeChat(style="json") | parser
    cases = [Case(Q_SHIP, SHIP)]
    return App(chain, cases, lambda c: chain.invoke({"question": c.question}).answer)


@app
def history_aware():
    """{"input", "chat_history"} to {"answer", "context"}. A wrong history key is ignored."""
    chain = history_aware_chain()

    def native(case):
        return chain.invoke({"input": case.question, "chat_history": case.history})["answer"]

    return App(chain, [follow_up(), Case(Q_REFUND, REFUND)], native)


@app
def message_history():
    """Needs a fresh session_id; history must be seeded in the store, not passed in."""
    sessions = {}
    chain = RunnableWithMessageHistory(
        history_aware_chain(),
        lambda session_id: sessions.setdefault(session_id, InMemoryChatMessageHistory()),
        input_messages_key="input",
        history_messages_key="chat_history",
        output_messages_key="answer",
    )

    def native(case):
        session = uuid.uuid4().hex
        chain.get_session_history(session).add_messages(convert_to_messages(case.history))
        config = {"configurable": {"session_id": session}}
        return chain.invoke({"input": case.question}, config)["answer"]

    return App(chain, [follow_up(), Case(Q_REFUND, REFUND)], native)


@app
def retrieval_qa():
    """Legacy chain, {"query"} to {"query", "result"}; no documents in the output."""
    chain = chains.RetrievalQA.from_chain_type(FakeChat(), retriever=KeywordRetriever())
    cases = [Case(Q_REFUND, REFUND)]
    return App(chain, cases, lambda c: chain.invoke({"query": c.question})["result"])


@app
def conversational_retrieval():
    """Legacy chain, {"question", "chat_history"}; rejects history given as dicts."""
    chain = chains.ConversationalRetrievalChain.from_llm(FakeChat(), KeywordRetriever())

    def native(case):
        history = convert_to_messages(case.history)
        return chain.invoke({"question": case.question, "chat_history": history})["answer"]

    return App(chain, [follow_up(), Case(Q_REFUND, REFUND)], native)


@app
def ensemble():
    """Three retriever runs; only the outer one has the fused order."""
    members = [KeywordRetriever(), KeywordRetriever(fixed_query="store credit")]
    fused = ["refund-sale", "refund-window", "refund-method"]
    case = Case(Q_REFUND, fused, searches=[Q_REFUND, "store credit"])
    return str_app(retrievers.EnsembleRetriever(retrievers=members), [case])


@app
def multi_query():
    """An LLM call inside the retriever. The outer run's query never reaches the index."""
    prompt = PromptTemplate.from_template("EXPAND {question}")
    retriever = retrievers.MultiQueryRetriever.from_llm(KeywordRetriever(), FakeChat(), prompt)
    ids = ["refund-sale", "refund-method"]
    case = Case(Q_REFUND, ids, searches=EXPANSIONS, search_query=Q_REFUND, helper_calls=1)
    return str_app(retriever, [case])


@app
def compression_loses_ids():
    """The extractor drops one document, shortens the rest and discards Document.id."""
    prompt = PromptTemplate.from_template(
        "EXTRACT for {question}: {context}", output_parser=NoOutputParser()
    )
    retriever = retrievers.ContextualCompressionRetriever(
        base_retriever=KeywordRetriever(),
        base_compressor=compressors.LLMChainExtractor.from_llm(FakeChat(), prompt),
    )
    case = Case(Q_REFUND, ["refund-window", "refund-sale"], helper_calls=3)
    return str_app(retriever, [case], gold_id="id, on the inner retriever run only")


@app
def parent_document():
    """Searches sentences and returns parents, in one retriever run, without Document.id."""
    retriever = retrievers.ParentDocumentRetriever(
        vectorstore=InMemoryVectorStore(BagOfWords()),
        docstore=InMemoryStore(),
        child_splitter=CharacterTextSplitter(". ", chunk_size=50, chunk_overlap=0),
        search_kwargs={"k": 3},
    )
    docs = [Document(text, metadata={"source": id_}) for id_, text in CORPUS.items()]
    retriever.add_documents(docs)
    return str_app(retriever, [Case(Q_REFUND, REFUND[:2])], gold_id="metadata.source")


@app
def rerank_in_lambda():
    """A plain step reorders and cuts the list after the retriever has reported it."""
    docs = KeywordRetriever() | RunnableLambda(lambda docs: docs[::-1][:2])
    return str_app(docs, [Case(Q_REFUND, ["refund-sale", "refund-method"])])


@app
def filter_in_formatter():
    """The final list is never a run's input or output; only the prompt shows it."""
    case = Case(Q_REFUND, ["refund-window"])
    return str_app(KeywordRetriever(), [case], formatter=lambda docs: join(docs[:1]))


@app
def parallel_retrievers():
    """Two sibling retriever runs, finishing in any order, merged by a plain step."""
    both = RunnableParallel(a=KeywordRetriever(k=2), b=KeywordRetriever(fixed_query="support"))
    docs = both | RunnableLambda(lambda x: x["a"] + x["b"])
    case = Case(Q_REFUND, [*REFUND[:2], "support-hours"], searches=[Q_REFUND, "support"])
    return str_app(docs, [case])


@app
def vector_store_in_lambda():
    """The store is searched directly, and no run has a Document as its input or output."""
    store = vector_store()
    docs = RunnableLambda(lambda question: join(store.similarity_search(question, k=3)))
    return str_app(docs, [Case(Q_SHIP, SHIP)], formatter=lambda text: text)


class State(TypedDict, total=False):
    question: str
    query: str
    context: list[Document]
    answer: str


def answer_node(state):
    return {"answer": generate(state["context"], state["question"])}


def graph_app(graph, cases):
    def retrieve(case):
        state = graph.invoke({"question": case.question}, interrupt_before=["answer_node"])
        return [doc.id for doc in state["context"]]

    return App(graph, cases, lambda c: graph.invoke({"question": c.question})["answer"], retrieve)


@app
def graph_vector_store():
    """The tutorial graph. No retriever run; documents appear only in the state."""
    store = vector_store()

    def retrieve(state):
        return {"context": store.similarity_search(state["question"], k=3)}

    builder = StateGraph(State).add_sequence([retrieve, answer_node])
    graph = builder.add_edge(START, "retrieve").compile()
    return graph_app(graph, [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)])


@app
def graph_corrective():
    """Retrieve, grade with an LLM, rephrase, retry. The first list is thrown away."""
    retriever, llm = KeywordRetriever(), FakeChat()

    def retrieve(state):
        return {"context": retriever.invoke(state.get("query") or state["question"])}

    def grade(state):
        good = llm.invoke("GRADE " + join(state["context"])).content == "yes"
        return "answer_node" if good else "rephrase"

    def rephrase(state):
        return {"query": llm.invoke("REPHRASE " + state["question"]).content}

    builder = StateGraph(State).add_node(retrieve).add_node(rephrase).add_node(answer_node)
    builder.add_edge(START, "retrieve").add_conditional_edges("retrieve", grade)
    graph = builder.add_edge("rephrase", "retrieve").add_edge("answer_node", END).compile()
    question = "Can I undo a laptop order?"
    case = Case(
        question,
        REFUND,
        searches=[question, "refund window"],
        search_query="refund window",
        helper_calls=3,
    )
    return graph_app(graph, [case])


@app
def agent_retriever_tool():
    """Needs a fresh thread_id. The first case searches twice and the answer sees both."""
    search_tool = create_retriever_tool(KeywordRetriever(k=2), "kb", "Search the help centre.")
    two_hops = Case(
        Q_BOTH,
        REFUND[:2] + SHIP[:2],
        searches=SUB_QUESTIONS,
        helper_calls=2,
        retrieval_only_answer_calls=1,
    )
    chat = follow_up(doc_ids=["warranty-battery", "warranty-laptop"], retrieval_only_answer_calls=1)
    return agent_app(search_tool, [two_hops, chat], MemorySaver())


@app
def agent_artifact_tool():
    """No retriever run; documents appear only as ToolMessage.artifact."""
    store = vector_store()

    @tool(response_format="content_and_artifact")
    def kb(query: str):
        """Search the help centre."""
        docs = store.similarity_search(query, k=3)
        return join(docs), docs

    case = Case(
        Q_REFUND, REFUND, searches=["refund window"], helper_calls=1, retrieval_only_answer_calls=1
    )
    return agent_app(kb, [case])
