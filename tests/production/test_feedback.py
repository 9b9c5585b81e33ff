"""Putting feedback on the trace of a call."""

import asyncio
import uuid

import pytest
from langchain_core.runnables import RunnableLambda

from opengrade.integrations.langchain import OpengradeCallbackHandler
from opengrade.tracing import call_ids

CHAIN = RunnableLambda(str.upper) | RunnableLambda(str.strip)


def disliked(og):
    return [trace.question for trace in og.traces(failed="user_feedback")]


@pytest.mark.parametrize("instrumented", [False, True])
def test_the_handler_gives_the_trace_id_of_its_last_call(og, instrumented):
    handler = OpengradeCallbackHandler()
    if instrumented:
        og.instrument()
    for question in ("A?", "B?"):
        CHAIN.invoke(question, {"callbacks": [handler]})
    assert og.log_feedback(False, trace_id=handler.last_trace_id)
    assert disliked(og) == ["B?"]


def test_calls_that_overlap_never_get_each_others_id(og):
    async def slow(question):
        await asyncio.sleep(0.01)
        return question

    async def ask(question, handler):
        await RunnableLambda(slow).ainvoke(question, {"callbacks": [handler]})
        return handler.last_trace_id

    async def both(*handlers):
        return await asyncio.gather(*map(ask, "AB", handlers))

    assert asyncio.run(both(*[OpengradeCallbackHandler()] * 2)) == [None, None]
    ids = asyncio.run(both(OpengradeCallbackHandler(), OpengradeCallbackHandler()))
    assert [og.traces(search=id_)[0].question for id_ in ids] == ["A", "B"]


def test_llama_indexs_handler_gives_it_too(og):
    core = pytest.importorskip("llama_index.core")
    from opengrade.integrations.llama_index import OpengradeCallbackHandler as Handler

    handler = Handler()
    llm = core.llms.MockLLM(callback_manager=core.callbacks.CallbackManager([handler]))
    llm.complete("A?")
    assert og.log_feedback(False, trace_id=handler.last_trace_id)
    assert disliked(og) == ["A?"]


@pytest.mark.parametrize("form", [str, lambda id_: id_, lambda id_: id_.hex])
@pytest.mark.parametrize("in_a_span", [False, True])
@pytest.mark.parametrize("in_another_process", [False, True])
def test_a_run_id_finds_its_trace(og, form, in_a_span, in_another_process):
    config = {"callbacks": [OpengradeCallbackHandler()], "run_id": (run_id := uuid.uuid4())}

    def ask(question):
        return CHAIN.invoke(question, config)

    (og.trace(ask) if in_a_span else ask)("A?")
    if in_another_process:
        call_ids._traces_of_runs.clear()
    assert og.log_feedback(False, trace_id=form(run_id))
    assert disliked(og) == ["A?"]


def test_a_run_id_that_no_trace_has_gives_false(og, caplog):
    assert not og.log_feedback(False, trace_id=uuid.uuid4().hex)
    assert "No stored trace" in caplog.text
