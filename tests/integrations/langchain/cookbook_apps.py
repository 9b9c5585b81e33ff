"""More apps, written as LangChain's cookbooks, templates and how-to guides write them."""

import json
import operator
import textwrap
from operator import itemgetter
from typing import Annotated, TypedDict

from langchain_apps import (
    PROMPT,
    FakeChat,
    KeywordRetriever,
    chat_prompt,
    history_aware_chain,
    join,
    vector_store,
)
from langchain_compat import (
    IS_1X,
    Send,
    StateGraph,
    chains,
    compressors,
    create_agent,
    create_stuff_documents_chain,
    retrievers,
)
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.language_models import LLM
from langchain_core.messages import AIMessage, HumanMessage, get_buffer_string
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import (
    ConfigurableField,
    ConfigurableFieldSpec,
    Runnable,
    RunnableBranch,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    chain,
)
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tools import create_retriever_tool, tool
from langchain_text_splitters import CharacterTextSplitter
from langgraph.graph import END, START, MessagesState
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel, Field
from zoo_common import (
    CORPUS,
    HYPOTHESIS,
    Q_BOTH,
    Q_NOTHING,
    Q_REFUND,
    Q_SHIP,
    REFUND,
    SHIP,
    SUB_QUESTIONS,
    App,
    Case,
    answer_for,
    follow_up,
    reply,
    search,
)

from tests.integrations.langchain.tutorial_apps import (
    ANSWER,
    UNSEEN,
    Rag,
    Scripted,
    ask,
    generate,
    graph_of,
    retrieve,
    so_far,
)

APPS = {}
BOTH = [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)]


def app(builder):
    APPS[builder.__name__] = builder
    return builder


def app_of_1x(builder):
    """An app that can't be written on LangChain 0.3.0 and the LangGraph of its time."""
    return app(builder) if IS_1X else builder


def rag(context, answer=ANSWER):
    return {"context": context, "question": RunnablePassthrough()} | answer


@app
def template_with_history_pairs():
    class ChatHistory(BaseModel):
        chat_history: list[tuple[str, str]] = Field(...)
        question: str

    def as_messages(pairs):
        return [m for human, ai in pairs for m in (HumanMessage(human), AIMessage(ai))]

    condense = PromptTemplate.from_template("Standalone question: {chat_history} {question}")
    query = RunnableBranch(
        (
            lambda x: bool(x.get("chat_history")),
            RunnablePassthrough.assign(chat_history=lambda x: as_messages(x["chat_history"]))
            | condense
            | FakeChat()
            | StrOutputParser(),
        ),
        RunnableLambda(itemgetter("question")),
    )
    inputs = RunnableParallel(
        question=lambda x: x["question"],
        chat_history=lambda x: as_messages(x["chat_history"]),
        context=query | KeywordRetriever() | join,
    ).with_types(input_type=ChatHistory)
    answer = chat_prompt("{context}", "chat_history", "question") | FakeChat() | StrOutputParser()
    return App(inputs | answer, [follow_up(), Case(Q_REFUND, REFUND)])


@app
def cookbook_standalone_question():
    condense = PromptTemplate.from_template("Standalone question: {chat_history} {question}")
    standalone = RunnableParallel(
        standalone_question=RunnablePassthrough.assign(
            chat_history=lambda x: get_buffer_string(x["chat_history"])
        )
        | condense
        | FakeChat()
        | StrOutputParser()
    )
    found = {
        "docs": itemgetter("standalone_question") | KeywordRetriever(),
        "question": lambda x: x["standalone_question"],
    }
    final = {"context": lambda x: join(x["docs"]), "question": itemgetter("question")}
    answer = {"answer": final | PROMPT | FakeChat(), "docs": itemgetter("docs")}
    return App(standalone | found | answer, [follow_up()])


@app
def history_store_then_pick():
    def store(user_id, conversation_id):
        raise AssertionError("the user's store was opened")

    specs = [ConfigurableFieldSpec(name, str) for name in ("user_id", "conversation_id")]
    remembering = RunnableWithMessageHistory(
        history_aware_chain(),
        store,
        input_messages_key="input",
        history_messages_key="chat_history",
        output_messages_key="answer",
        history_factory_config=specs,
    )
    return App(remembering.pick("answer"), [follow_up(), Case(Q_REFUND, REFUND)])


@app
def hyde():
    passage = PromptTemplate.from_template("Please write a passage: {question}") | FakeChat()
    context = passage | StrOutputParser() | KeywordRetriever()
    answer = create_stuff_documents_chain(FakeChat(), PROMPT)
    ids = ["refund-sale", "refund-method", "refund-window"]
    case = Case(Q_REFUND, ids, searches=[HYPOTHESIS])
    return App(RunnablePassthrough.assign(context=context) | answer, [case])


@app
def cited_answer_as_json():
    def numbered(documents):
        rows = (
            f"<source id={n}>{textwrap.fill(d.page_content, 20)}</source>"
            for n, d in enumerate(documents)
        )
        return "\n".join(rows)

    def script(prompt):
        return json.dumps({"answer": reply(" ".join(prompt.split())), "citations": [0]})

    write = RunnablePassthrough.assign(context=lambda x: numbered(x["context"])) | PROMPT
    cited = RunnablePassthrough.assign(context=itemgetter("question") | KeywordRetriever())
    cited = cited.assign(cited_answer=write | Scripted(script=script) | JsonOutputParser())
    cited = cited.assign(
        sources=lambda x: [x["context"][n] for n in x["cited_answer"]["citations"]]
    )
    return App(cited, BOTH)


@app
def split_into_sentences():
    sentences = CharacterTextSplitter(". ", keep_separator="end", chunk_size=50, chunk_overlap=0)
    compressor = compressors.DocumentCompressorPipeline(transformers=[sentences])
    retriever = retrievers.ContextualCompressionRetriever(
        base_retriever=KeywordRetriever(k=2), base_compressor=compressor
    )
    ids = ["refund-window", "refund-window", "refund-method", "refund-method"]
    return App(rag(retriever | join), [Case(Q_REFUND, ids, answer=answer_for(REFUND[:2]))])


@app
def reranker_that_copies():
    class Reranker(BaseDocumentCompressor):
        def compress_documents(self, documents, query, callbacks=None):
            return [
                Document(d.page_content, metadata={**d.metadata, "relevance_score": 1 / n})
                for n, d in enumerate(documents[:0:-1], 1)
            ]

    retriever = retrievers.ContextualCompressionRetriever(
        base_retriever=KeywordRetriever(), base_compressor=Reranker()
    )
    return App(
        chains.RetrievalQA.from_chain_type(FakeChat(), retriever=retriever),
        [Case(Q_SHIP, SHIP[:0:-1])],
    )


@app
def merged_then_reordered():
    merged = retrievers.MergerRetriever(
        retrievers=[KeywordRetriever(k=2), KeywordRetriever(fixed_query="support")]
    )
    context = merged | (lambda documents: join([*documents[::2], *documents[1::2]]))
    return App(rag(context), [Case(Q_REFUND, [*REFUND[:2], "support-hours"])])


@app
def with_sources_and_a_completion_model():
    class Completer(LLM):
        _llm_type = "zoo"

        def _call(self, prompt, stop=None, **kwargs):
            return reply(prompt) + "\nSOURCES: a"

    retriever = vector_store().as_retriever(search_kwargs={"k": 3})
    qa = chains.RetrievalQAWithSourcesChain.from_chain_type(Completer(), retriever=retriever)
    return App(qa, [Case(Q_SHIP, SHIP, answer=answer_for(SHIP) + "\n")])


@app
def configurable_with_fallbacks():
    retriever = KeywordRetriever().configurable_fields(k=ConfigurableField("k"))
    model = FakeChat().with_retry().with_fallbacks([FakeChat()])
    configured = rag(retriever | join, PROMPT | model | StrOutputParser())
    return App(configured.with_config(configurable={"k": 2}), [Case(Q_SHIP, SHIP[:2])])


@app
def scores_with_a_threshold():
    store = vector_store()

    @chain
    def scored(query: str) -> list[Document]:
        hits = store.similarity_search_with_score(query, k=3)
        return [document for document, score in hits if score > hits[0][1] * 0.9]

    return App(rag(scored | join), [Case(Q_REFUND, REFUND[:1])])


@app
def threshold_in_the_formatter():
    def confident(documents):
        return join(document for document in documents if document.metadata["score"] > 2)

    cases = [Case(Q_SHIP, SHIP[:1]), Case(Q_REFUND, []), Case(Q_NOTHING, [])]
    return App(rag(KeywordRetriever() | confident), cases)


@app
def runnable_subclass():
    class Assistant(Runnable):
        def __init__(self):
            self.retriever = KeywordRetriever()

        def invoke(self, input, config=None, **kwargs):
            documents = self.retriever.invoke(input["query"], config)[:2]
            text = ANSWER.invoke({"context": join(documents), "question": input["query"]}, config)
            return {"reply": text, "sources": [document.id for document in documents]}

    return App(Assistant(), [Case(Q_SHIP, SHIP[:2])])


@app
def streaming_generator():
    @chain
    async def answer(question):
        context = join(await KeywordRetriever().ainvoke(question))
        async for chunk in ANSWER.astream({"context": context, "question": question}):
            yield chunk

    return App(answer, BOTH)


@app
def agentic_rag_graph():
    tool_ = create_retriever_tool(KeywordRetriever(k=2), "kb", "Search the help centre.")

    def decide(state):
        return {"messages": [FakeChat().bind_tools([tool_]).invoke(state["messages"])]}

    def grade(state):
        verdict = FakeChat().invoke("GRADE " + state["messages"][-1].content).content
        return "answer" if verdict == "yes" else END

    def answer(state):
        first, *_, last = state["messages"]
        return {
            "messages": [
                (PROMPT | FakeChat()).invoke({"context": last.content, "question": first.content})
            ]
        }

    builder = StateGraph(MessagesState).add_node(decide).add_node(answer)
    builder.add_node("tools", ToolNode([tool_])).add_edge(START, "decide")
    builder.add_conditional_edges("decide", tools_condition).add_conditional_edges("tools", grade)
    return App(builder.compile(), [Case(Q_REFUND, REFUND[:2], searches=["refund window"])])


@app
def agent_over_a_qa_tool():
    qa = chains.RetrievalQA.from_chain_type(FakeChat(), retriever=KeywordRetriever(k=2))

    @tool
    def kb(query: str):
        """Ask the help centre."""
        return "Response: " + qa.invoke(query)["result"]

    case = Case(Q_BOTH, REFUND[:2] + SHIP[:2], searches=SUB_QUESTIONS)
    return App(create_agent(FakeChat(), [kb]), [case])


@app_of_1x
def agent_with_documents_in_its_state():
    from langchain.agents import AgentState
    from langchain.agents.middleware import AgentMiddleware

    class State(AgentState):
        context: list[Document]

    store = vector_store()

    class Retrieve(AgentMiddleware):
        state_schema = State

        async def abefore_model(self, state, runtime):
            last = state["messages"][-1]
            found = await store.asimilarity_search(last.content, k=3)
            content = f"{last.content}\n\n{join(found)}"
            return {"messages": [last.model_copy(update={"content": content})], "context": found}

    agent = create_agent(FakeChat(), [], middleware=[Retrieve()])
    return App(agent, [Case(Q_SHIP, SHIP)])


@app
def researcher_with_input_schema():
    class Input(TypedDict):
        task: str

    class Output(TypedDict):
        report: str

    class State(Input, Output):
        documents: Annotated[list, operator.add]

    def look_up(state):
        return {"documents": KeywordRetriever(k=2).invoke(state["query"])}

    def write(state):
        return {"report": ANSWER.invoke({"context": state["documents"], "question": state["task"]})}

    builder = StateGraph(State, input_schema=Input, output_schema=Output)
    builder.add_node(look_up).add_node(write).add_edge("look_up", "write")
    builder.add_conditional_edges(
        START, lambda _: [Send("look_up", {"query": query}) for query in SUB_QUESTIONS]
    )
    return App(builder.compile(), [Case(Q_BOTH, REFUND[:2] + SHIP[:2], searches=SUB_QUESTIONS)])


@app
def answers_again_after_a_bad_draft():
    def widen(state):
        documents = KeywordRetriever(fixed_query="refund window").invoke("refund window")
        return {"documents": documents, "attempts": 1}

    def check(state):
        verdict = FakeChat().invoke("GRADE " + join(state["documents"])).content
        return END if verdict == "yes" else "widen"

    builder = StateGraph(Rag).add_sequence([retrieve, generate]).add_node(widen)
    builder.add_edge(START, "retrieve").add_conditional_edges("generate", check)
    case = Case(Q_SHIP, REFUND, search_query="refund window")
    return App(builder.add_edge("widen", "generate").compile(), [case, Case(Q_REFUND, REFUND)])


@app
def iterative_refinement_graph():
    class State(TypedDict, total=False):
        question: str
        contents: list[str]
        index: int
        summary: str

    def load(state):
        found = KeywordRetriever().invoke(state["question"])
        return {"contents": [d.page_content for d in found], "index": 0, "summary": ""}

    def refine(state):
        inputs = {"summary": state["summary"], "text": state["contents"][state["index"]]}
        summary = ask(so_far, "So far: {summary}\nNew: {text}").invoke(inputs)
        return {"summary": summary, "index": state["index"] + 1}

    builder = StateGraph(State).add_sequence([load, refine]).add_edge(START, "load")
    builder.add_conditional_edges("refine", lambda s: END if s["index"] == 3 else "refine")
    return App(builder.compile(), BOTH)


@app
def own_search_client_and_plain_dicts():
    class State(TypedDict, total=False):
        input: str
        history: list[dict]
        hits: list[dict]
        output: str

    def find(state):
        earlier = " ".join(turn["content"] for turn in state["history"])
        query = reply(f"standalone question {earlier}") if earlier else state["input"]
        return {"hits": [{"id": id_, "text": CORPUS[id_], "score": s} for id_, s in search(query)]}

    def write(state):
        context = "\n".join(hit["text"] for hit in state["hits"])
        return {"output": ANSWER.invoke({"context": context, "question": state["input"]})}

    cases = [follow_up(search_query=UNSEEN), Case(Q_SHIP, SHIP, search_query=UNSEEN)]
    return App(graph_of(State, find, write), cases)


@app
def listwise_llm_reranker():
    rank = ask(lambda _: "[2, 0]", "Rank these for {question}: {documents}") | JsonOutputParser()
    ranked = RunnableParallel(documents=KeywordRetriever(), question=RunnablePassthrough())
    ranked = ranked.assign(order=rank)
    ranked = ranked.assign(context=lambda x: join(x["documents"][n] for n in x["order"]))
    return App(ranked | ANSWER, [Case(Q_SHIP, [SHIP[2], SHIP[0]])])


@app
def guarded_on_both_sides():
    safe = ask(lambda _: "The text is safe and stays within the given context.", "Check {text}")
    start = RunnablePassthrough.assign(verdict={"text": itemgetter("user_input")} | safe)
    found = start.assign(documents=itemgetter("user_input") | KeywordRetriever())
    inputs = {"context": lambda x: join(x["documents"][:2]), "question": itemgetter("user_input")}
    checked = found.assign(response=inputs | ANSWER).assign(check={"text": str} | safe)
    return App(checked, [Case(Q_SHIP, SHIP[:2])])
