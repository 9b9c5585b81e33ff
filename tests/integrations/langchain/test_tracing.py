import asyncio
import gc
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import langchain_apps
import pytest
from langchain_apps import PROMPT, FakeChat, KeywordRetriever, join
from langchain_compat import (
    needs_1x,
)
from langchain_core.language_models import FakeStreamingListLLM
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import MemorySaver
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from zoo_common import Q_REFUND, Q_SHIP, REFUND, SHIP, answer_for

import opengrade
from opengrade import Opengrade
from opengrade.integrations.langchain import LangChainInstrumentor, OpengradeCallbackHandler
from opengrade.integrations.langchain.handler import open_steps
from tests.integrations.langchain.cookbook_apps import rag
from tests.integrations.langchain.tutorial_apps import Rag, graph_of, retrieve

CHAIN = rag(KeywordRetriever() | join)


def traced(**options):
    return {"callbacks": [OpengradeCallbackHandler(**options)]}


def traces(og):
    assert og.flush()
    return og.traces(limit=None)


def of_kind(spans, kind):
    return [span for span in spans if span.attributes["openinference.span.kind"] == kind]


def ids(span):
    return [value for name, value in span.attributes.items() if name.endswith(".document.id")]


@pytest.fixture
def instrumented(og):
    LangChainInstrumentor().instrument(og=og)
    yield
    LangChainInstrumentor().uninstrument()


@pytest.fixture
def provider():
    provider = TracerProvider()
    provider.exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(provider.exporter))
    return provider


def test_one_line_traces_a_chain(og):
    config = traced() | {"metadata": {"session_id": "s1"}, "tags": ["beta"]}
    assert CHAIN.invoke(Q_REFUND, config) == answer_for(REFUND)
    [trace] = traces(og)
    root, [retriever], [model] = (
        trace.spans[0],
        *(of_kind(trace.spans, k) for k in ("RETRIEVER", "LLM")),
    )
    assert root.attributes["input.value"] == retriever.attributes["opengrade.retrieval.query"]
    assert root.attributes["output.value"] == answer_for(REFUND)
    assert (root.attributes["session.id"], root.attributes["tag.tags"]) == ("s1", ["beta"])
    assert ids(retriever) == REFUND
    assert Q_REFUND in model.attributes["llm.input_messages.0.message.content"]
    assert model.attributes["llm.output_messages.0.message.content"] == answer_for(REFUND)
    assert model.attributes["llm.token_count.total"] == 15


def test_an_agents_tool_calls_are_traced(og):
    langchain_apps.agent_artifact_tool().target.invoke({"messages": [Q_REFUND]}, traced())
    [trace] = traces(og)
    [tool] = of_kind(trace.spans, "TOOL")
    assert (tool.attributes["tool.name"], ids(tool)) == ("kb", REFUND)
    call = "llm.output_messages.0.message.tool_calls.0.tool_call.function."
    planner = of_kind(trace.spans, "LLM")[0].attributes
    assert json.loads(planner[call + "arguments"]) == {"query": "refund window"}


@pytest.mark.parametrize(("name", "inner"), [("compression_loses_ids", 1), ("ensemble", 2)])
def test_retrievers_inside_a_retriever_are_nested(og, name, inner):
    langchain_apps.APPS[name]().target.invoke(Q_REFUND, traced())
    outer, *members = of_kind(traces(og)[0].spans, "RETRIEVER")
    assert [member.parent_id for member in members] == [outer.span_id] * inner


def test_a_stream_reaches_the_caller_in_pieces_and_its_span_ends_with_it(og):
    chain = rag(KeywordRetriever(), PROMPT | FakeStreamingListLLM(responses=["Paris"]))
    stream = chain.stream("Capital?", traced())
    first = next(stream)
    assert all(span.parent_id for trace in traces(og) for span in trace.spans)
    assert [first, *stream] == list("Paris")
    root = traces(og)[0].spans[0]
    assert (root.attributes["input.value"], root.attributes["output.value"]) == (
        "Capital?",
        "Paris",
    )


def test_one_handler_serves_concurrent_calls(og):
    config = traced()
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda question: CHAIN.invoke(question, config), [Q_REFUND, Q_SHIP] * 10))
    seen = [
        (trace.spans[0].attributes["input.value"], ids(*of_kind(trace.spans, "RETRIEVER")))
        for trace in traces(og)
    ]
    assert sorted(seen) == sorted([(Q_REFUND, REFUND), (Q_SHIP, SHIP)] * 10)


def test_a_handler_on_an_inner_part_goes_under_the_current_span(og):
    with opengrade.span("request"):
        rag(KeywordRetriever().with_config(traced()) | join).invoke(Q_REFUND)
    [trace] = traces(og)
    request, retriever = trace.spans
    assert (retriever.parent_id, ids(retriever)) == (request.span_id, REFUND)


def test_an_async_chain_joins_the_users_own_trace(og, provider, caplog):
    async def serve():
        with provider.get_tracer("app").start_as_current_span("request"):
            await CHAIN.ainvoke(Q_REFUND, traced(tracer_provider=provider))

    with caplog.at_level(logging.WARNING):
        asyncio.run(serve())
    spans = {span.name: span for span in provider.exporter.get_finished_spans()}
    assert len({span.context.trace_id for span in spans.values()}) == 1
    assert ids(spans["KeywordRetriever"]) == REFUND
    assert [s.name for s in spans.values() if s.parent == spans["request"].context] == [
        "RunnableSequence"
    ]
    assert (caplog.records, traces(og)) == ([], [])


def test_a_manual_span_in_a_node_sits_between_the_node_and_its_calls(og):
    def node(question):
        with opengrade.span("mine"):
            return KeywordRetriever().invoke(question)

    RunnableLambda(node).invoke(Q_REFUND, traced())
    outer, mine, retriever = traces(og)[0].spans
    assert (mine.parent_id, retriever.parent_id) == (outer.span_id, mine.span_id)


def test_nothing_is_doubled_with_a_handler_the_instrumentor_and_an_experiment(og, provider):
    CHAIN.invoke(Q_REFUND, traced())
    size = len(traces(og)[0].spans)
    og.instrument()
    try:
        chain = CHAIN.with_config(traced()).with_config(traced(tracer_provider=provider))
        chain.invoke(Q_REFUND, traced())
        [item] = og.evaluate(dataset=[{"input": Q_REFUND}], task=chain, git=False).items
    finally:
        og.uninstrument()
    assert item.context["total_tokens"] == 15
    assert sorted(len(trace.spans) for trace in traces(og)) == [size, size, size + 1]
    assert len(provider.exporter.get_finished_spans()) == size


def test_the_instrumentor_is_a_switch(og, instrumented):
    CHAIN.invoke(Q_REFUND)
    LangChainInstrumentor().uninstrument()
    CHAIN.invoke(Q_SHIP)
    assert [trace.spans[0].attributes["input.value"] for trace in traces(og)] == [Q_REFUND]


def test_a_metrics_own_chain_is_not_traced_or_counted(og, instrumented):
    def judged(sample):
        return bool(CHAIN.invoke(Q_SHIP, traced()))

    result = og.evaluate(dataset=[{"input": Q_REFUND}], task=CHAIN, metrics=[judged], git=False)
    assert (result.metrics["judged"], result.items[0].context["total_tokens"]) == (1, 15)
    assert len(traces(og)) == 1


@needs_1x
def test_an_error_reaches_the_app_and_the_span_but_an_interrupt_is_none(og):
    from langgraph.types import interrupt

    def approve(state):
        interrupt("May I?")

    graph = graph_of(Rag, retrieve, approve, checkpointer=MemorySaver())
    graph.invoke({"question": Q_REFUND}, traced() | {"configurable": {"thread_id": "1"}})
    with pytest.raises(ZeroDivisionError):
        RunnableLambda(lambda x: 1 / x).invoke(0, traced())
    failed, paused = traces(og)
    assert failed.spans[0].error == "ZeroDivisionError: division by zero"
    assert {span.error for span in paused.spans} == {None}


def test_bad_settings_and_odd_values_never_reach_the_app(monkeypatch):
    class Hostile(dict):
        def items(self):
            raise SystemError

    hostile = Hostile(a=1)
    assert RunnableLambda(lambda x: x).invoke(hostile, traced()) is hostile
    monkeypatch.setenv("OPENGRADE_STORE", "perhaps")
    assert CHAIN.invoke(Q_REFUND, traced()) == answer_for(REFUND)


def test_a_handler_for_each_request_leaves_nothing_behind(og):
    chain = RunnableLambda(lambda x: str(1 / x)) | FakeStreamingListLLM(responses=["Paris"])
    chain.invoke(1, traced())
    og.flush()
    threads, before = threading.active_count(), len(open_steps)
    for n in range(100):
        try:
            next(chain.stream(n % 2, traced()))
        except ZeroDivisionError:
            continue
    gc.collect()
    assert threading.active_count() <= threads
    assert len(open_steps) == before


def test_runs_that_never_end_are_capped():
    with Opengrade(store=False):
        handler, runs = OpengradeCallbackHandler(), [uuid4() for _ in range(11_000)]
        for run_id in runs:
            handler.on_chain_start(None, "x", run_id=run_id)
        assert len(open_steps) <= 10_000
        for run_id in runs:
            handler.on_chain_end("x", run_id=run_id)


def test_content_and_keys_stay_out_of_the_spans():
    key = "sk-Abc123Abc123Abc123Abc123"
    chain = rag(KeywordRetriever(), PROMPT | FakeChat().bind(api_key=key))
    for capture_content, secret in [(True, key), (False, "PRIVATE-4711")]:
        with Opengrade(f"content {capture_content}", capture_content=capture_content) as og:
            config = traced() | {"metadata": {"note": "PRIVATE-4711"}}
            chain.invoke("refund PRIVATE-4711", config)
            [trace] = traces(og)
        assert secret not in repr(trace)
        assert ids(*of_kind(trace.spans, "RETRIEVER")) == REFUND
