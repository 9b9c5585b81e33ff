"""Working out how to call an app, where to stop it, and which stage lost an item."""

import asyncio

import pytest
from llama_index.core import SummaryIndex
from llama_index.core.callbacks import CallbackManager
from llama_index.core.chat_engine import ContextChatEngine
from llama_index.core.query_engine import RetrieverQueryEngine, RetryQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.workflow import (
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from llama_index_apps import APPS, FakeLLM, KeywordRetriever, RagFlow, ReverseTopTwo, engine_over
from zoo_common import CORPUS, LOG, Q_BOTH, Q_REFUND, REFUND, SHIP, answer_for

from opengrade import OpengradeError, adapt
from tests.integrations.llama_index.tutorial_engines import Scripted
from tests.integrations.llama_index.tutorial_indexes import chat_over_sub_questions
from tests.integrations.llama_index.tutorial_workflows import RerankFlow

ONE = [{"input": Q_REFUND, "expected_doc_ids": ["refund-window"]}]


def ids_of(result):
    [run] = result.items
    assert run.error is None
    return [document["id"] for document in run.documents]


class Odd(Workflow):
    @step
    async def go(self, ev: StartEvent) -> StopEvent:
        nodes = await ev.store.aretrieve(ev.wording)
        return StopEvent(result={"short": nodes[0].node_id, "long": nodes[0].text})


def test_an_unknown_shape_shows_the_adapt_call_and_adapt_settles_it(og):
    with pytest.raises(OpengradeError, match=r"'store', 'wording'.*adapt\(app, input="):
        og.evaluate(dataset=ONE, task=Odd())

    config = {"store": KeywordRetriever()}
    [run] = og.evaluate(dataset=ONE, task=adapt(Odd(), config=config)).items
    assert "adapt(app, output=" in run.error

    task = adapt(Odd(), input="wording", config=config, output="short")
    assert og.evaluate(dataset=ONE, task=task).items[0].output == "refund-window"


def test_an_index_is_refused_with_the_call_that_makes_an_engine(og):
    with pytest.raises(TypeError, match=r"as_query_engine\(\).*opengrade\.adapt"):
        og.evaluate(dataset=ONE, task=SummaryIndex([]))


@pytest.mark.parametrize(
    ("app", "message"),
    [
        (adapt(RagFlow(), answer_step="write"), "no step 'write'.*'answer', 'find'"),
        (adapt(engine_over(KeywordRetriever()), answer_step="write"), "no step 'write'"),
        (adapt(RetryQueryEngine(None, None), answer_step="synthesize"), "found: none"),
        (adapt(engine_over(KeywordRetriever()), config={"k": 1}), "no use for config"),
    ],
)
def test_an_override_that_would_do_nothing_is_refused(og, app, message):
    with pytest.raises(ValueError, match=message):
        og.evaluate_retrieval(dataset=ONE, retriever=app)


def test_a_workflow_that_waits_for_a_person_fails_at_once(og):
    class Asking(Workflow):
        @step
        async def ask(self, ev: StartEvent) -> InputRequiredEvent:
            return InputRequiredEvent(prefix=ev.query)

        @step
        async def finish(self, ev: HumanResponseEvent) -> StopEvent:
            return StopEvent(result=ev.response)

    [run] = og.evaluate(dataset=ONE, task=Asking(timeout=None)).items

    assert "ask a person" in run.error


def test_a_workflow_that_waits_for_a_missing_keyword_names_it(og):
    class NeedsIndex(Workflow):
        @step
        async def go(self, ev: StartEvent) -> StopEvent | None:
            return ev.get("index") and StopEvent(result=ev.get("query"))

    [run] = og.evaluate(dataset=ONE, task=NeedsIndex(timeout=0.05)).items

    assert "reads 'index'" in run.error
    assert "adapt(app, config=" in run.error


def test_a_failing_step_and_a_stuck_one_are_errors_of_their_items(og):
    woke = []

    class Moody(Workflow):
        @step
        async def go(self, ev: StartEvent) -> StopEvent:
            try:
                await asyncio.sleep(60 if ev.query == "stuck" else 0)
            finally:
                woke.append(ev.query)
            return StopEvent(result=str(int(ev.query)))

    dataset = [{"input": "stuck"}, {"input": "one"}, {"input": "2"}]
    stuck, failed, fine = og.evaluate(dataset=dataset, task=Moody(), item_timeout=1).items

    assert "Timeout" in stuck.error
    assert "invalid literal" in failed.error
    assert (fine.output, sorted(woke)) == ("2", ["2", "one", "stuck"])


class AsyncOnly(BaseRetriever):
    def _retrieve(self, query_bundle):
        raise NotImplementedError("Use aretrieve.")

    async def _aretrieve(self, query_bundle):
        return await KeywordRetriever().aretrieve(query_bundle)


@pytest.mark.parametrize(
    "app",
    [
        AsyncOnly(),
        engine_over(AsyncOnly(), streaming=True),
        ContextChatEngine.from_defaults(AsyncOnly(), llm=FakeLLM()),
    ],
)
def test_an_app_that_is_only_async_is_awaited(og, app):
    LOG.clear()

    assert ids_of(og.evaluate_retrieval(dataset=ONE, retriever=app)) == REFUND
    assert LOG.answer_prompts == []
    result = og.evaluate(dataset=ONE, task=app)
    assert ids_of(result) == REFUND
    assert result.items[0].output == (None if isinstance(app, AsyncOnly) else answer_for(REFUND))


def test_a_workflow_runs_in_full_and_says_so(og):
    result = og.evaluate_retrieval(dataset=ONE, retriever=RagFlow())

    assert "answer_step=" in str(result.summary())


class Blocking(Workflow):
    """Its step runs in a thread, which early versions give none of the caller's context."""

    @step
    def answer(self, ev: StartEvent) -> StopEvent:
        return StopEvent(result=engine_over(KeywordRetriever()).query(ev.query))


@pytest.mark.parametrize(
    ("build", "answer_step", "question", "ids", "paid"),
    [
        (Blocking, "answer", Q_REFUND, REFUND, 0),
        (RagFlow, "answer", Q_REFUND, REFUND[1:], 0),
        (lambda: APPS["chat_condense_question"]().target, "synthesize", Q_REFUND, REFUND, 0),
        (lambda: chat_over_sub_questions().target, "synthesize", Q_BOTH, REFUND[:2] + SHIP[:2], 2),
        (RerankFlow, "synthesize", Q_REFUND, ["refund-method"], 0),
        (lambda: APPS["sub_question"]().target, "synthesize", Q_BOTH, REFUND[:2] + SHIP[:2], 2),
    ],
)
def test_answer_step_stops_a_retrieval_run_there(og, build, answer_step, question, ids, paid):
    before = CallbackManager.on_event_start
    LOG.clear()

    result = og.evaluate_retrieval(
        dataset=[{"input": question, "expected_doc_ids": ids}],
        retriever=adapt(build(), answer_step=answer_step),
    )

    assert (ids_of(result), len(LOG.answer_prompts)) == (ids, paid)
    assert "answer_step=" not in str(result.summary())
    assert CallbackManager.on_event_start is before


def test_an_answer_step_with_one_call_for_each_document_is_not_cut_short(og):
    class EachInTurn(Workflow):
        @step
        async def answer(self, ev: StartEvent) -> StopEvent:
            nodes = await KeywordRetriever().aretrieve(ev.query)
            return StopEvent(result=" ".join(FakeLLM().complete(n.text).text for n in nodes))

    app = adapt(EachInTurn(), answer_step="answer")

    assert ids_of(og.evaluate_retrieval(dataset=ONE, retriever=app)) == REFUND


@pytest.mark.parametrize("is_async", [False, True])
def test_an_engine_called_in_a_plain_function_is_captured(og, is_async):
    engine = engine_over(KeywordRetriever(), node_postprocessors=[ReverseTopTwo()])

    async def ask(item):
        await asyncio.sleep(0)
        return str(await engine.aquery(item.input))

    task = ask if is_async else lambda item: str(engine.query(item.input))

    assert ids_of(og.evaluate(dataset=ONE, task=task)) == ["refund-sale", "refund-method"]


def test_a_stream_that_a_plain_function_returns_is_read_within_its_item(og):
    engine = engine_over(KeywordRetriever(), streaming=True)
    dataset = [ONE[0] | {"expected_output": answer_for(REFUND)}]

    result = og.evaluate(
        dataset=dataset, task=lambda item: engine.query(item.input), metrics=["exact_match"]
    )

    assert (ids_of(result), result.metrics["exact_match"]) == (REFUND, 1)


def test_metrics_get_the_context_that_the_model_got(og):
    contexts = []

    def note_context(sample):
        contexts.extend(document["text"] for document in sample.documents)
        return 1.0

    engine = engine_over(KeywordRetriever(), node_postprocessors=[ReverseTopTwo()])
    og.evaluate(dataset=ONE, task=engine, metrics=[note_context])

    assert contexts == [CORPUS["refund-sale"], CORPUS["refund-method"]]


def answering(script):
    return RetrieverQueryEngine.from_args(KeywordRetriever(), llm=Scripted(script=script))


@pytest.mark.parametrize(
    ("engine", "gold", "stage"),
    [
        (engine_over(KeywordRetriever()), "refund-window", "ok"),
        (engine_over(KeywordRetriever()), "not-indexed", "not_retrieved"),
        (engine_over(KeywordRetriever()), "refund-sale", "ranked_too_low"),
        (
            engine_over(KeywordRetriever(), node_postprocessors=[ReverseTopTwo()]),
            "refund-window",
            "dropped",
        ),
        (answering(lambda prompt: "Ninety days."), "refund-window", "bad_answer"),
        (answering(lambda prompt: 1 / 0), "refund-window", "task_error"),
    ],
)
def test_a_planted_fault_is_diagnosed_at_its_stage(og, engine, gold, stage):
    item = {"input": Q_REFUND, "expected_doc_ids": [gold], "expected_output": answer_for(REFUND)}

    result = og.evaluate(dataset=[item], task=engine, metrics=["hit@2", "exact_match"])

    assert result.items[0].diagnosis == stage
