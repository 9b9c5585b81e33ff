"""Apps in the shapes that LangChain's and LangGraph's tutorials teach, with their ground truth."""

import asyncio
import json
import operator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Annotated, TypedDict

from langchain_apps import PROMPT, FakeChat, KeywordRetriever, chat_prompt, join, vector_store
from langchain_compat import (
    IS_1X,
    Send,
    StateGraph,
    agents,
    chains,
    create_agent,
    memories,
)
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.runnables import (
    RunnableBranch,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    chain,
)
from langchain_core.tools import create_retriever_tool, tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import END, START, MessagesState
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel
from zoo_common import (
    BATTERY,
    LOG,
    Q_BOTH,
    Q_REFUND,
    Q_SHIP,
    REFUND,
    SHIP,
    SUB_QUESTIONS,
    App,
    Case,
    answer_for,
    follow_up,
    ids_in,
)

APPS = {}
ANSWER = PROMPT | FakeChat() | StrOutputParser()
UNSEEN = "none"
"""The query of a search that went through no retriever or tool."""


def app(builder):
    APPS[builder.__name__] = builder
    return builder


def app_of_1x(builder):
    """An app that can't be written on LangChain 0.3.0 and the LangGraph of its time."""
    return app(builder) if IS_1X else builder


class Scripted(FakeChat):
    """Replies with whatever a function makes of the prompt."""

    script: object

    def _text(self, messages):
        prompt = "\n".join(str(message.content) for message in messages)
        LOG.helper_prompts.append(prompt)
        return AIMessage(self.script(prompt))


def ask(script, template):
    return PromptTemplate.from_template(template) | Scripted(script=script) | StrOutputParser()


def so_far(prompt):
    """An answer that names what earlier answers named, then the prompt's own documents."""
    lines = [line for line in prompt.splitlines() if "Answer from " in line]
    earlier = [i for line in lines for i in line.split("from ")[1].split(".")[0].split(", ")]
    return answer_for([id_ for id_ in [*earlier, *ids_in(prompt)] if id_ != "nothing"])


def graph_of(state, *nodes, **options):
    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, nodes[0].__name__).compile(**options)


class Rag(TypedDict, total=False):
    question: str
    documents: list[Document]
    generation: str
    attempts: int


def retrieve(state):
    return {"documents": KeywordRetriever().invoke(state["question"])}


def generate(state):
    inputs = {"context": state["documents"], "question": state["question"]}
    return {"generation": ANSWER.invoke(inputs)}


@app
def sources_returned():
    answer = RunnablePassthrough.assign(context=lambda x: join(x["context"])) | ANSWER
    start = RunnableParallel(context=KeywordRetriever(), question=RunnablePassthrough())
    return App(start.assign(answer=answer), [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)])


@app
def documents_as_repr():
    inputs = {"context": KeywordRetriever(), "question": RunnablePassthrough()}
    return App(inputs | ANSWER, [Case(Q_SHIP, SHIP)])


@app
def rag_fusion():
    def fuse(rankings):
        scores = {}
        for ranking in rankings:
            for rank, document in enumerate(ranking):
                key = document.model_dump_json(exclude={"metadata"})
                scores[key] = scores.get(key, 0) + 1 / (rank + 60)
        ranked = sorted(scores.items(), key=lambda pair: -pair[1])
        return [(Document.model_validate_json(text), score) for text, score in ranked]

    queries = ask(lambda _: "refund window\nsale refund credit", "Rephrase {question}")
    fused = queries | (lambda text: text.split("\n")) | KeywordRetriever(k=2).map() | fuse
    ids = ["refund-window", "refund-sale", "refund-method"]
    case = Case(Q_REFUND, ids, search_query="refund window")
    return App({"context": fused, "question": itemgetter("question")} | ANSWER, [case])


@app
def step_back():
    prompt = ChatPromptTemplate.from_template("{normal}\n{general}\nQuestion: {question}")
    general = ask(lambda _: "support", "Step back from {question}")
    inputs = {
        "normal": RunnableLambda(lambda x: x["question"]) | KeywordRetriever(k=2),
        "general": general | KeywordRetriever(),
        "question": lambda x: x["question"],
    }
    case = Case(Q_REFUND, [*REFUND[:2], "support-hours"])
    return App(inputs | prompt | FakeChat() | StrOutputParser(), [case])


@app
def contextualize_by_returning_a_chain():
    rewrite = chat_prompt("Write a standalone question.", "chat_history", "question")
    rewrite = rewrite | FakeChat() | StrOutputParser()

    def contextualized(inputs: dict):
        return rewrite if inputs.get("chat_history") else inputs["question"]

    context = contextualized | KeywordRetriever() | join
    answer = chat_prompt("{context}", "chat_history", "question") | FakeChat()
    cases = [follow_up(), Case(Q_REFUND, REFUND)]
    return App(RunnablePassthrough.assign(context=context) | answer, cases)


@app
def chatbot_with_messages():
    rewrite = ChatPromptTemplate([MessagesPlaceholder("messages"), "Write a standalone question."])
    search = RunnableBranch(
        (
            lambda x: len(x.get("messages", [])) == 1,
            (lambda x: x["messages"][-1].content) | KeywordRetriever(),
        ),
        rewrite | FakeChat() | StrOutputParser() | KeywordRetriever(),
    )
    prompt = ChatPromptTemplate([("system", "{context}"), MessagesPlaceholder("messages")])
    bot = RunnablePassthrough.assign(context=search).assign(answer=prompt | FakeChat())
    return App(bot, [follow_up(), Case(Q_REFUND, REFUND)])


@app
def routed_by_topic():
    refunds = {"context": KeywordRetriever(k=1) | join, "question": RunnablePassthrough()} | ANSWER
    others = {"context": KeywordRetriever(k=2) | join, "question": RunnablePassthrough()} | ANSWER

    def route(info):
        return itemgetter("question") | (refunds if "refunds" in info["topic"] else others)

    topic = ask(lambda p: "refunds" if "refund" in p else "other", "Classify: {question}")
    routed = {"topic": topic, "question": lambda x: x["question"]} | RunnableLambda(route)
    return App(routed, [Case(Q_REFUND, REFUND[:1]), Case(Q_SHIP, SHIP[:2])])


@app
def decomposition():
    retriever, part = KeywordRetriever(k=2), ask(so_far, "{context}\n{question}")
    combine = ask(so_far, "{pairs}\nNow answer: {question}")

    @chain
    def decompose(question):
        pairs = ""
        for sub in SUB_QUESTIONS:
            answer = part.invoke({"context": retriever.invoke(sub), "question": sub})
            pairs += f"Question: {sub}\nAnswer: {answer}\n\n"
        return combine.invoke({"pairs": pairs, "question": question})

    return App(decompose, [Case(Q_BOTH, REFUND[:2] + SHIP[:2], searches=SUB_QUESTIONS)])


def legacy_qa(chain_type, **prompts):
    llm = Scripted(script=so_far)
    qa = chains.RetrievalQA.from_chain_type(llm, chain_type, prompts, retriever=KeywordRetriever())
    return App(qa, [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)])


@app
def refine_chain():
    return legacy_qa("refine")


@app
def map_reduce_chain():
    class Counted(Scripted):
        def get_num_tokens(self, text):
            return len(text.split())

    llm = Counted(script=so_far)
    qa = chains.RetrievalQA.from_chain_type(llm, "map_reduce", retriever=KeywordRetriever())
    return App(qa, [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)])


@app
def conversation_with_memory():
    memory = memories.ConversationBufferMemory(memory_key="chat_history", return_messages=True)
    qa = chains.ConversationalRetrievalChain.from_llm(FakeChat(), KeywordRetriever(), memory=memory)
    return App(qa, [follow_up(), Case(Q_REFUND, REFUND)])


@app
def agent_executor():
    tools = [create_retriever_tool(KeywordRetriever(k=2), "kb", "Search the help centre.")]
    prompt = ChatPromptTemplate(
        [("placeholder", "{chat_history}"), "{input}", ("placeholder", "{agent_scratchpad}")]
    )
    executor = agents.AgentExecutor(
        agent=agents.create_tool_calling_agent(FakeChat(), tools, prompt), tools=tools
    )
    two_hops = Case(Q_BOTH, REFUND[:2] + SHIP[:2], searches=SUB_QUESTIONS)
    return App(executor, [two_hops, follow_up(doc_ids=BATTERY[:2])])


@app
def self_rag():
    """Grades each document, answers, then grades the answer against the documents."""
    grader = ask(
        lambda p: json.dumps({"binary_score": "yes" if "refund" in p.lower() else "no"}), "{text}"
    )
    check = ask(lambda _: "yes", "Is {generation} grounded in {documents}?")

    def grade_documents(state):
        grades = [json.loads(grader.invoke({"text": d.page_content})) for d in state["documents"]]
        pairs = zip(state["documents"], grades, strict=True)
        return {"documents": [d for d, grade in pairs if grade["binary_score"] == "yes"]}

    builder = StateGraph(Rag).add_sequence([retrieve, grade_documents, generate])
    builder.add_edge(START, "retrieve")
    builder.add_conditional_edges("generate", lambda state: check.invoke(state), {"yes": END})
    cases = [Case(Q_REFUND, REFUND), Case(Q_SHIP, []), Case("sale cost", ["refund-sale"])]
    return App(builder.compile(), cases)


@app
def grader_gives_up():
    def grade(state):
        return FakeChat().invoke("GRADE " + join(state["documents"])).content

    def give_up(state):
        return {"generation": "Sorry, I found nothing on that."}

    builder = StateGraph(Rag).add_node(retrieve).add_node(generate).add_node(give_up)
    builder.add_edge(START, "retrieve")
    builder.add_conditional_edges("retrieve", grade, {"yes": "generate", "no": "give_up"})
    refusal = Case(Q_SHIP, [], answer="Sorry, I found nothing on that.")
    return App(builder.compile(), [Case(Q_REFUND, REFUND), refusal])


@app
def corrective_with_web_search():
    @tool
    def web(query: str):
        """Search the web."""
        return [{"url": "https://example.com/a", "content": "Couriers deliver on Saturdays too."}]

    def keep_first(state):
        return {"documents": state["documents"][:1]}

    def web_search(state):
        text = "\n".join(hit["content"] for hit in web.invoke({"query": state["question"]}))
        state["documents"].append(Document(text, id="web"))
        return {"documents": state["documents"]}

    case = Case(Q_SHIP, ["ship-express", "web"], answer=answer_for(SHIP[:1]))
    return App(graph_of(Rag, retrieve, keep_first, web_search, generate), [case])


@app
def tool_calling_graph_with_memory():
    store, llm = vector_store(), FakeChat()

    @tool(response_format="content_and_artifact")
    def search(query: str):
        """Search the help centre."""
        found = store.similarity_search(query, k=2)
        return "\n\n".join(f"Source: {d.metadata}\nContent: {d.page_content}" for d in found), found

    def query_or_respond(state):
        return {"messages": [llm.bind_tools([search]).invoke(state["messages"])]}

    def respond(state):
        context = "\n\n".join(m.content for m in state["messages"] if m.type == "tool")
        turns = [m for m in state["messages"] if m.type == "human"]
        return {"messages": [llm.invoke([SystemMessage(context), *turns])]}

    builder = StateGraph(MessagesState).add_node(query_or_respond).add_node(respond)
    builder.add_node("tools", ToolNode([search])).add_edge(START, "query_or_respond")
    builder.add_conditional_edges("query_or_respond", tools_condition).add_edge("tools", "respond")
    cases = [follow_up(doc_ids=BATTERY[:2]), Case(Q_REFUND, REFUND[:2], searches=["refund window"])]
    return App(builder.compile(MemorySaver()), cases)


@app_of_1x
def agent_with_retrieving_middleware():
    from langchain.agents.middleware import dynamic_prompt

    retriever = KeywordRetriever()

    @dynamic_prompt
    def with_context(request):
        return "Use this:\n" + join(retriever.invoke(request.state["messages"][-1].content))

    agent = create_agent(FakeChat(), [], middleware=[with_context])
    return App(agent, [Case(Q_REFUND, REFUND), Case(Q_SHIP, SHIP)])


@app
def map_reduce_graph():
    class State(TypedDict):
        question: str
        documents: list[Document]
        notes: Annotated[list, operator.add]
        final_summary: str

    def note(state):
        return {"notes": [ask(so_far, "Summarise {text}").invoke(state)]}

    def combine(state):
        return {"final_summary": ask(so_far, "{text}").invoke({"text": "\n".join(state["notes"])})}

    def spread(state):
        return [Send("note", {"text": document.page_content}) for document in state["documents"]]

    builder = StateGraph(State).add_node(retrieve).add_node(note).add_node(combine)
    builder.add_edge(START, "retrieve").add_conditional_edges("retrieve", spread, ["note"])
    return App(builder.add_edge("note", "combine").compile(), [Case(Q_REFUND, REFUND)])


@app_of_1x
def async_graph_with_pydantic_state():
    from langgraph.types import Command

    class State(BaseModel):
        user_query: str
        hits: list = []
        reply: str = ""

    store = vector_store()

    async def search(state: State):
        await asyncio.sleep(0)
        hits = await store.asimilarity_search_with_score(state.user_query, k=3)
        return Command(update={"hits": hits[:2]}, goto="write")

    async def write(state: State):
        context = join(document for document, _ in state.hits)
        return {"reply": await ANSWER.ainvoke({"context": context, "question": state.user_query})}

    graph = StateGraph(State).add_node(search).add_node(write).add_edge(START, "search").compile()
    return App(graph, [Case(Q_SHIP, SHIP[:2])])


@app_of_1x
def functional_api():
    from langgraph.func import entrypoint, task

    @task
    def find(question):
        return KeywordRetriever().invoke(question)

    @entrypoint(checkpointer=MemorySaver())
    def answer(inputs: dict):
        context = join(find(inputs["question"]).result()[1:])
        return ANSWER.invoke({"context": context, "question": inputs["question"]})

    return App(answer, [Case(Q_REFUND, REFUND[1:])])


@app
def subgraph_with_dataclass_state():
    @dataclass
    class State:
        topic: str
        passages: list = field(default_factory=list)
        draft: str = ""

    def research(state):
        return {"passages": graph_of(Rag, retrieve).invoke({"question": state.topic})["documents"]}

    def write(state):
        rows = [{"n": n, "text": d.page_content[:45]} for n, d in enumerate(state.passages[::-1])]
        return {"draft": ANSWER.invoke({"context": json.dumps(rows), "question": state.topic})}

    case = Case(Q_SHIP, SHIP[::-1])
    return App(graph_of(State, research, write), [case])


@app
def searches_in_a_thread_pool():
    retrievers = [KeywordRetriever(k=1), KeywordRetriever(fixed_query="support")]

    def search_all(question):
        with ThreadPoolExecutor() as pool:
            return "\n".join(map(join, pool.map(lambda r: r.invoke(question), retrievers)))

    inputs = {"context": search_all, "question": RunnablePassthrough()}
    return App(inputs | ANSWER, [Case(Q_REFUND, ["refund-window", "support-hours"])])


@app
def retries_when_unsure():
    """The first question needs one pass and the second two, so no model call is always the last."""
    narrow = {"context": KeywordRetriever(k=1) | join, "question": RunnablePassthrough()} | ANSWER
    wide = {"context": KeywordRetriever() | join, "question": RunnablePassthrough()} | ANSWER

    def check(x):
        return x["draft"] if "refund" in x["draft"] else wide.invoke(x["question"])

    retrying = RunnableParallel(draft=narrow, question=RunnablePassthrough()) | check
    return App(retrying, [Case(Q_REFUND, REFUND[:1]), Case(Q_SHIP, SHIP)])


@app
def answer_then_translate():
    translate = ask(lambda prompt: prompt.split(": ", 1)[1].upper(), "Translate: {text}")
    inputs = {"context": KeywordRetriever() | (lambda d: join(d[:2])), "question": lambda q: q}
    case = Case(Q_SHIP, SHIP[:2], answer=answer_for(SHIP[:2]).upper())
    return App({"text": inputs | ANSWER} | translate, [case])
