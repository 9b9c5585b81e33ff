"""A traced follow-up becomes a test case, and the model gets the same messages again."""

import pytest

import opengrade

pytest.importorskip("langgraph")
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph

pytestmark = [
    pytest.mark.usefixtures("quiet"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning"),
]
FIRST, SECOND = "How do refunds work?", "And for gifts?"
SHOWN = []


def reply_to(messages):
    SHOWN.append(messages)
    return f"This is the reply to {len(str(messages))} characters."


class Model(SimpleChatModel):
    _llm_type = "recording"

    def _call(self, messages, *args, **kwargs):
        return reply_to([(message.type, message.content) for message in messages])


def chat_chain():
    turns = [("system", "Be brief."), ("placeholder", "{chat_history}"), ("user", "{question}")]
    return ChatPromptTemplate(turns) | Model()


def given_history(first):
    app = chat_chain()
    turns = [HumanMessage(first), AIMessage("Within 30 days.")]
    return app, lambda: None, lambda: app.invoke({"question": SECOND, "chat_history": turns})


def message_history(first):
    sessions = {}
    app = RunnableWithMessageHistory(
        chat_chain(),
        lambda session_id: sessions.setdefault(session_id, InMemoryChatMessageHistory()),
        input_messages_key="question",
        history_messages_key="chat_history",
    )
    config = {"configurable": {"session_id": "s"}}
    return app, *(lambda q=q: app.invoke({"question": q}, config) for q in (first, SECOND))


def checkpointer(first):
    graph = StateGraph(MessagesState)
    graph.add_node("answer", lambda state: {"messages": [Model().invoke(state["messages"])]})
    app = graph.add_edge(START, "answer").compile(MemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    return app, *(
        lambda q=q: app.invoke({"messages": [("user", q)]}, config) for q in (first, SECOND)
    )


def chat_engine(mode):
    def build(first):
        core = pytest.importorskip("llama_index.core")
        from llama_index.core.llms import CompletionResponse, MockLLM
        from llama_index.core.llms.callbacks import llm_completion_callback

        class Llm(MockLLM):
            @property
            def metadata(self):
                return super().metadata.model_copy(
                    update={"context_window": 99_000, "num_output": 9}
                )

            @llm_completion_callback()
            def complete(self, prompt, formatted=False, **kwargs):
                return CompletionResponse(text=reply_to(prompt))

        nodes = [core.schema.TextNode(text="Gifts are refunded as a voucher.")]
        index = core.VectorStoreIndex(nodes, embed_model=core.MockEmbedding(embed_dim=2))
        app = index.as_chat_engine(chat_mode=mode, llm=Llm())
        return app, *(lambda q=q: app.chat(q) for q in (first, SECOND))

    build.__name__ = mode
    return build


SHAPES = [given_history, message_history, checkpointer]
SHAPES += map(chat_engine, ("context", "condense_plus_context", "condense_question"))


def assert_replays(og, app, follow_up, first):
    [case] = opengrade.load_dataset(og.traces(limit=1))
    assert case.input["question"] == SECOND
    assert case.input["history"][0] == {"role": "user", "content": first}
    SHOWN.clear()
    [run] = og.evaluate(dataset=[case], task=app, metrics=[]).items
    assert run.error is None
    assert follow_up == SHOWN


def converse(begin, follow):
    begin()
    SHOWN.clear()
    follow()
    return list(SHOWN)


@pytest.mark.parametrize("first", [FIRST, "Why so? " * 5000 + "Say."], ids=["short", "over 32 KiB"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_follow_up_is_replayed(og, shape, first):
    app, *calls = shape(first)
    og.instrument()
    assert_replays(og, app, converse(*calls), first)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_follow_up_that_openinference_traced_is_replayed(og, shape):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from opengrade.models.traces import Span

    if SHAPES.index(shape) < 3:
        tracing = pytest.importorskip("openinference.instrumentation.langchain")
        tracing = tracing.LangChainInstrumentor()
    else:
        tracing = pytest.importorskip("openinference.instrumentation.llama_index")
        tracing = tracing.LlamaIndexInstrumentor()
    app, *calls = shape(FIRST)
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracing.instrument(tracer_provider=provider)
    try:
        follow_up = converse(*calls)
    finally:
        tracing.uninstrument()
    spans = [
        Span(
            f"{span.context.trace_id:032x}",
            f"{span.context.span_id:016x}",
            span.parent and f"{span.parent.span_id:016x}",
            *(span.name, span.start_time, span.end_time, dict(span.attributes)),
        )
        for span in exporter.get_finished_spans()
    ]
    og.runtime.store.write_spans(og.get_project().id, spans)
    assert_replays(og, app, follow_up, FIRST)


def test_a_templates_examples_are_no_history_and_other_fields_are_kept(og):
    turns = [("user", "2+2?"), ("ai", "4"), ("user", "In {language}: {question}")]
    chain = ChatPromptTemplate(turns) | Model()
    og.instrument()
    follow_up = converse(lambda: None, lambda: chain.invoke({"question": "3+3?", "language": "de"}))
    [case] = opengrade.load_dataset(og.traces())
    assert case.input == {"question": "3+3?", "language": "de"}
    assert converse(lambda: None, lambda: og.evaluate(dataset=[case], task=chain)) == follow_up


@pytest.mark.parametrize("remembers", [True, False])
def test_a_history_written_into_the_prompt_is_taken_from_the_session(og, remembers):
    said = []

    @og.trace
    def ask(question, session_id):
        og.set_session(session_id)
        said.extend([question, Model().invoke(f"So far: {said * remembers}. {question}").content])
        return said[-1]

    og.instrument()
    answer = ask(FIRST, "s")
    ask(SECOND, "s")
    turns = [{"role": "user", "content": FIRST}, {"role": "assistant", "content": answer}]
    assert [trace.history for trace in og.traces()] == [turns * remembers, []]


@pytest.mark.parametrize("holds_memory", [False, True])
def test_a_function_that_calls_its_provider_is_replayed(og, endpoint, holds_memory):
    client = pytest.importorskip("openai").OpenAI(base_url=endpoint.url, api_key="none")
    turns = [{"role": "user", "content": FIRST}, {"role": "assistant", "content": "In 30 days."}]

    @og.trace
    def ask(question, history=turns):
        asked = {"role": "user", "content": f"Some context.\n{question}"}
        messages = [{"role": "system", "content": "Be brief."}, *history, asked]
        return (
            client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        )

    og.instrument()
    ask(SECOND) if holds_memory else ask(SECOND, turns)
    [case] = opengrade.load_dataset(og.traces())
    assert case.input == {"question": SECOND, "history": turns}
    og.evaluate(dataset=[case], task=ask, metrics=[])
    assert endpoint.requests[1:] == endpoint.requests[:1]


def test_a_list_of_messages_gives_the_question_and_the_history(og):
    said = [("system", "Be brief."), ("user", FIRST), ("assistant", "Yes."), ("user", SECOND)]
    messages = [{"role": role, "content": text} for role, text in said]
    og.trace(lambda messages: "No.")(messages)
    assert og.traces()[0].input == {"question": SECOND, "history": messages[:-1]}
