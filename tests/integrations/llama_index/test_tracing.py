"""The drop-in handler and the instrumentor."""

import asyncio
import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from llama_index.core import Settings
from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse
from llama_index.core.callbacks import CallbackManager
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import RetrieverTool
from llama_index_apps import (
    APPS,
    FakeLLM,
    FakeToolLLM,
    FunctionAgent,
    KeywordRetriever,
    RagFlow,
    ReverseTopTwo,
    engine_over,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel
from zoo_common import Q_REFUND, Q_SHIP, REFUND, SHIP, answer_for

import opengrade
from opengrade.integrations.llama_index import (
    LlamaIndexInstrumentor,
    OpengradeCallbackHandler,
    model_calls,
)
from tests.integrations.llama_index.tutorial_engines import Scripted

needs_agents = pytest.mark.skipif(FunctionAgent is None, reason="Needs a later LlamaIndex.")


class Paris(FakeLLM):
    sent: list = []  # noqa: RUF012  # pydantic copies it
    fails: bool = False

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        def chunks():
            for piece in ("Par", "is"):
                self.sent.append(piece)
                yield CompletionResponse(text="".join(self.sent), delta=piece)
                if self.fails:
                    raise OSError("cut off")

        return chunks()


@pytest.fixture
def traced(og):
    LlamaIndexInstrumentor().instrument(og=og)
    return og


def traces(og):
    og.flush()
    return og.traces(limit=None)


def of_kind(trace, kind):
    return [span for span in trace.spans if span.attributes["openinference.span.kind"] == kind]


def outline(trace):
    """Each span's name, with that of its parent."""
    names = {span.span_id: span.name for span in trace.spans}
    return [(names.get(span.parent_id), span.name) for span in trace.spans]


def ids(span, prefix="retrieval.documents"):
    keys = (f"{prefix}.{place}.document.id" for place in range(10))
    return [span.attributes[key] for key in keys if key in span.attributes]


def streaming_engine(llm):
    return RetrieverQueryEngine.from_args(KeywordRetriever(), llm=llm, streaming=True)


def test_a_query_becomes_one_trace_of_its_stages(og):
    manager = CallbackManager([OpengradeCallbackHandler()])
    engine = engine_over(
        KeywordRetriever(), node_postprocessors=[ReverseTopTwo()], callback_manager=manager
    )

    engine.query(Q_REFUND)

    [trace] = traces(og)
    assert outline(trace) == [
        (None, "RetrieverQueryEngine.query"),
        ("RetrieverQueryEngine.query", "KeywordRetriever.retrieve"),
        ("RetrieverQueryEngine.query", "ReverseTopTwo"),
        ("RetrieverQueryEngine.query", "CompactAndRefine.synthesize"),
        ("CompactAndRefine.synthesize", "FakeLLM.complete"),
    ]
    root, retriever, reranker, _, model = trace.spans
    assert root.attributes["input.value"] == Q_REFUND
    assert root.attributes["output.value"] == answer_for(["refund-sale", "refund-method"])
    assert retriever.attributes["opengrade.retrieval.query"] == Q_REFUND
    assert ids(retriever) == ids(reranker, "reranker.input_documents") == REFUND
    assert retriever.attributes["retrieval.documents.0.document.score"] == 2  # before reranking
    assert ids(reranker, "reranker.output_documents") == ["refund-sale", "refund-method"]
    assert model.attributes["llm.model_name"] == "zoo"
    assert Q_REFUND in model.attributes["llm.input_messages.0.message.content"]


def test_a_handler_traces_only_what_holds_it(og):
    watched, other = KeywordRetriever(), KeywordRetriever()
    watched.callback_manager = CallbackManager([OpengradeCallbackHandler()])

    other.retrieve(Q_SHIP)
    with opengrade.span("request"):
        watched.retrieve(Q_REFUND)

    [trace] = traces(og)
    assert outline(trace) == [(None, "request"), ("request", "KeywordRetriever.retrieve")]


def test_a_handler_in_settings_reaches_engines_built_before_it(og):
    engine = engine_over(KeywordRetriever())
    Settings.callback_manager = CallbackManager([OpengradeCallbackHandler(og=og)])

    engine.query(Q_REFUND)

    assert [len(trace.spans) for trace in traces(og)] == [4]


def test_uninstrument_stops_tracing(traced):
    KeywordRetriever().retrieve(Q_REFUND)
    LlamaIndexInstrumentor().uninstrument()
    KeywordRetriever().retrieve(Q_SHIP)

    assert [ids(trace.spans[0]) for trace in traces(traced)] == [REFUND]


def test_nothing_doubles_with_a_handler_the_instrumentor_and_an_experiment(traced):
    handlers = [OpengradeCallbackHandler(), OpengradeCallbackHandler()]
    engine = engine_over(KeywordRetriever(), callback_manager=CallbackManager(handlers))

    def asks_a_model(sample):
        return len(FakeLLM().complete("A metric's work is not the app's.").text) > 0

    traced.evaluate(dataset=[{"input": Q_REFUND}], task=engine, metrics=[asks_a_model])

    [trace] = traces(traced)
    assert (len(of_kind(trace, "RETRIEVER")), len(of_kind(trace, "LLM"))) == (1, 1)


def test_spans_go_to_the_users_provider_under_their_span(og):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LlamaIndexInstrumentor().instrument(tracer_provider=provider)

    with provider.get_tracer("app").start_as_current_span("request"):
        asyncio.run(engine_over(KeywordRetriever()).aquery(Q_REFUND))

    spans = {span.name: span for span in exporter.get_finished_spans()}
    engine = spans["RetrieverQueryEngine.aquery"]
    assert engine.parent.span_id == spans["request"].context.span_id
    assert spans["KeywordRetriever.aretrieve"].parent.span_id == engine.context.span_id
    assert len(spans) == 5


def test_one_handler_keeps_concurrent_calls_apart(og):
    manager = CallbackManager([OpengradeCallbackHandler(og=og)])
    engine = engine_over(KeywordRetriever(), callback_manager=manager)
    questions = [Q_REFUND, Q_SHIP] * 10

    async def together():
        await asyncio.gather(*map(engine.aquery, questions))

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(engine.query, questions))
    asyncio.run(together())

    found = [
        (trace.spans[0].attributes["input.value"], *map(ids, of_kind(trace, "RETRIEVER")))
        for trace in traces(og)
    ]
    assert sorted(found) == sorted([(Q_REFUND, REFUND), (Q_SHIP, SHIP)] * 20)


def test_a_stream_is_not_read_ahead_and_its_spans_end_with_it(traced):
    llm = Paris()
    tokens = streaming_engine(llm).query(Q_REFUND).response_gen

    assert (next(tokens), llm.sent) == ("Par", ["Par"])
    assert [span.name for span in traces(traced)[0].spans] == ["KeywordRetriever.retrieve"]
    assert list(tokens) == ["is"]

    [trace] = traces(traced)
    root, _, _, model = trace.spans
    assert outline(trace)[-1] == ("CompactAndRefine.synthesize", "Paris.stream_complete")
    assert root.attributes["output.value"] == model.attributes["output.value"] == "Paris"
    assert root.end_ns >= model.end_ns


@pytest.mark.parametrize("kind", ["query", "chat", "async chat"])
def test_other_streams_give_the_whole_answer_and_one_model_call(traced, kind):
    chat = ContextChatEngine.from_defaults(KeywordRetriever(), llm=Paris())

    async def read():
        if kind == "chat":
            return list(chat.stream_chat(Q_REFUND).response_gen)
        ask = streaming_engine(Paris()).aquery if kind == "query" else chat.astream_chat
        return [token async for token in (await ask(Q_REFUND)).async_response_gen()]

    assert asyncio.run(read()) == ["Par", "is"]

    [trace] = traces(traced)
    assert trace.spans[0].attributes["output.value"] == "Paris"
    assert [span.attributes["output.value"] for span in of_kind(trace, "LLM")] == ["Paris"]


def test_a_stream_that_breaks_raises_in_the_app_and_marks_its_spans(traced):
    with pytest.raises(OSError, match="cut off"):
        str(streaming_engine(Paris(fails=True)).query(Q_REFUND))

    [trace] = traces(traced)
    assert trace.spans[0].error == of_kind(trace, "LLM")[0].error == "OSError: cut off"


def test_abandoned_streams_end_and_leave_nothing_behind(traced):
    streaming_engine(Paris()).query(Q_REFUND)
    traced.flush()
    threads = threading.active_count()

    for _ in range(20):
        manager = CallbackManager([OpengradeCallbackHandler()])
        next(streaming_engine(Paris(callback_manager=manager)).query(Q_REFUND).response_gen)
        Paris().stream_complete("never read")
    gc.collect()

    assert model_calls.streams == {}
    assert threading.active_count() <= threads
    roots = [span for trace in traces(traced) for span in trace.spans if span.parent_id is None]
    assert len(roots) == 41
    assert [span.attributes.get("output.value") for span in roots].count("Par") == 20


def test_an_error_reaches_the_app_and_the_span(traced):
    with pytest.raises(ZeroDivisionError):
        Scripted(script=lambda prompt: 1 / 0).chat([ChatMessage(content="Hello")])

    [trace] = traces(traced)
    assert [span.error for span in trace.spans] == ["ZeroDivisionError: division by zero"]


USAGES = [
    SimpleNamespace(
        usage=SimpleNamespace(
            prompt_tokens=30, completion_tokens=5, prompt_tokens_details={"cached_tokens": 20}
        )
    ),
    {"usage": {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 20}},
    {
        "usage_metadata": {
            "prompt_token_count": 30,
            "candidates_token_count": 5,
            "cached_content_token_count": 20,
        }
    },
]


@pytest.mark.parametrize("raw", USAGES, ids=["openai", "anthropic", "google"])
def test_usage_and_tool_calls_are_read_and_the_key_is_not(traced, raw):
    class Hosted(FakeLLM):
        api_key: str = "very-secret"
        temperature: float = 0.5

        @llm_chat_callback()
        def chat(self, messages, **kwargs):
            calls = {"tool_calls": [{"function": {"name": "kb", "arguments": '{"q": 1}'}}]}
            return ChatResponse(
                message=ChatMessage(role="assistant", additional_kwargs=calls), raw=raw
            )

    asyncio.run(Hosted().achat([ChatMessage(content="Hello")]))

    [[span]] = [trace.spans for trace in traces(traced)]
    counts = ("prompt", "completion", "prompt_details.cache_read")
    assert [span.attributes[f"llm.token_count.{name}"] for name in counts] == [30, 5, 20]
    call = "llm.output_messages.0.message.tool_calls.0.tool_call.function.name"
    assert span.attributes[call] == "kb"
    assert json.loads(span.attributes["llm.invocation_parameters"]) == {"temperature": 0.5}
    assert "very-secret" not in repr(span)


@needs_agents
def test_hiding_content_keeps_the_apps_text_out_of_every_span():
    tool = RetrieverTool.from_defaults(KeywordRetriever(), name="kb", description="PRIVATE-4711")

    async def main():
        await FunctionAgent(tools=[tool], llm=FakeToolLLM()).run("PRIVATE-4711")
        await RagFlow().run(query="refund PRIVATE-4711")

    with opengrade.Opengrade(capture_content=False) as og:
        LlamaIndexInstrumentor().instrument()
        asyncio.run(main())
        APPS["sub_question"]().target.query("PRIVATE-4711")
        stored = repr(traces(og))

    assert "refund-window" in stored
    assert "PRIVATE-4711" not in stored
    assert "30 days" not in stored


def test_a_wrapper_around_a_model_is_not_a_second_call(traced):
    class City(BaseModel):
        name: str

    Scripted(script=lambda prompt: '{"name": "Paris"}').as_structured_llm(City).complete("Where?")

    [trace] = traces(traced)
    assert [span.name for span in of_kind(trace, "LLM")] == ["Scripted.complete"]


def test_workflows_started_side_by_side_are_separate_traces(traced):
    async def main():
        await asyncio.gather(RagFlow().run(query=Q_REFUND), RagFlow().run(query=Q_SHIP))
        await KeywordRetriever().aretrieve(Q_SHIP)

    asyncio.run(main())

    assert sorted(len(trace.spans) for trace in traces(traced)) == [1, 5, 5]


@needs_agents
def test_an_agent_shows_its_model_and_tool_calls(traced):
    tool = RetrieverTool.from_defaults(KeywordRetriever(), name="kb")

    async def main():
        await FunctionAgent(tools=[tool], llm=FakeToolLLM()).run(Q_REFUND)

    asyncio.run(main())

    [trace] = traces(traced)
    kinds = [span.attributes["openinference.span.kind"] for span in trace.spans]
    assert kinds == ["AGENT", "LLM", "TOOL", "RETRIEVER", "LLM"]
    assert trace.spans[0].attributes["output.value"] == answer_for(REFUND)
    assert json.loads(trace.spans[2].attributes["input.value"]) == {"input": "refund window"}
