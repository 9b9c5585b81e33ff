"""Chat history reaches the app, and no conversation outlives its item."""

import time
from typing import Annotated

import pytest
from llama_index.core import memory as memories
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    SimpleChatEngine,
)
from llama_index.core.memory import (
    ChatMemoryBuffer,
    ChatSummaryMemoryBuffer,
    SimpleComposableMemory,
)
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step
from llama_index_apps import KeywordRetriever, RagFlow, engine_over
from zoo_common import HISTORY, Q_FOLLOW_UP

from opengrade import OpengradeError, adapt, chat_input
from tests.integrations.llama_index.tutorial_engines import Scripted

MEMORIES = {
    "buffer": ChatMemoryBuffer.from_defaults,
    "summary": lambda: ChatSummaryMemoryBuffer.from_defaults(token_limit=500),
    "composed": SimpleComposableMemory.from_defaults,
}
if hasattr(memories, "Memory"):
    MEMORIES["sql"] = memories.Memory.from_defaults
    MEMORIES["blocks"] = lambda: memories.Memory.from_defaults(
        memory_blocks=[memories.StaticMemoryBlock(name="policy", static_content="Be brief.")]
    )
CHATS = [
    {"input": {"history": [{"role": "user", "content": f"<{n}>"}] * (n % 2), "question": "refund"}}
    for n in range(12)
]
OWN_TURNS = [[f"<{n}>"] * (n % 2) for n in range(12)]
FOLLOW_UP = [{"input": {"history": HISTORY, "question": Q_FOLLOW_UP}}]


def slow_echo(prompt):
    time.sleep(0.005)
    return "refund" if "Standalone question" in prompt else prompt


def turns_seen(result):
    assert [run.error for run in result.items] == [None] * len(CHATS)
    marks = ["<own>", *(f"<{n}>" for n in range(12))]
    return [[mark for mark in marks if mark in run.output] for run in result.items]


@pytest.mark.parametrize("kind", MEMORIES)
def test_each_item_sees_its_own_history_and_the_users_memory_is_untouched(og, kind):
    memory = MEMORIES[kind]()
    memory.put(ChatMessage(content="<own>"))
    llm = Scripted(script=slow_echo)
    engine = CondensePlusContextChatEngine.from_defaults(KeywordRetriever(), llm, memory=memory)

    result = og.evaluate(dataset=CHATS, task=engine, metrics=[], max_concurrency=6)

    assert turns_seen(result) == OWN_TURNS
    assert [message.content for message in engine.chat_history] == ["<own>"]
    assert all(("Be brief." in run.output) == (kind == "blocks") for run in result.items)


def test_a_streaming_engine_inside_a_chat_engine_still_streams_afterwards(og):
    llm = Scripted(script=slow_echo)
    inner = RetrieverQueryEngine.from_args(KeywordRetriever(), llm=llm, streaming=True)
    engine = CondenseQuestionChatEngine.from_defaults(inner, llm=llm)

    og.evaluate(dataset=CHATS, task=engine, metrics=[], max_concurrency=6)

    assert hasattr(inner.query("refund"), "response_gen")


class Remembering(Workflow):
    def __init__(self):
        super().__init__()
        self.engine = SimpleChatEngine.from_defaults(llm=Scripted(script=slow_echo))

    @step
    async def reply(self, ev: StartEvent) -> StopEvent:
        return StopEvent(result=await self.engine.achat(ev.message, ev.get("chat_history") or None))


def with_resource():
    resources = pytest.importorskip("llama_index.core.workflow.resource")
    fresh = resources.Resource(lambda: ChatMemoryBuffer.from_defaults())

    class WithResource(Workflow):
        @step
        async def reply(
            self,
            ev: StartEvent,
            memory: Annotated[ChatMemoryBuffer, fresh],
        ) -> StopEvent:
            memory.put_messages([*ev.history, ChatMessage(content=ev["question"])])
            return StopEvent(result=str(memory.get_all()))

    return WithResource()


@pytest.mark.parametrize("concurrency", [1, 6])
@pytest.mark.parametrize("workflow", [Remembering, with_resource])
def test_a_workflow_that_keeps_a_memory_starts_each_item_afresh(og, workflow, concurrency):
    result = og.evaluate(dataset=CHATS, task=workflow(), metrics=[], max_concurrency=concurrency)

    assert turns_seen(result) == OWN_TURNS


@pytest.mark.parametrize("app", [KeywordRetriever(), engine_over(KeywordRetriever()), RagFlow()])
def test_an_app_that_takes_no_history_is_refused_before_it_runs(og, app):
    with pytest.raises(OpengradeError, match=r"history.*opengrade\.adapt\("):
        og.evaluate(dataset=FOLLOW_UP, task=app, metrics=[])

    on_purpose = adapt(app, input=lambda item: chat_input(item).question)
    [run] = og.evaluate(dataset=FOLLOW_UP, task=on_purpose, metrics=[]).items
    assert run.context["search_query"] == Q_FOLLOW_UP


@pytest.mark.parametrize("kind", [kind for kind in MEMORIES if kind != "summary"])
def test_a_system_turn_in_the_memory_reaches_every_item_once(og, kind):
    memory = MEMORIES[kind]()
    memory.set(
        [ChatMessage(role="system", content="Speak as a pirate."), ChatMessage(content="<own>")]
    )
    engine = SimpleChatEngine.from_defaults(llm=Scripted(script=slow_echo), memory=memory)

    result = og.evaluate(dataset=CHATS, task=engine, metrics=[], max_concurrency=6)

    assert turns_seen(result) == OWN_TURNS
    assert [run.output.count("pirate") for run in result.items] == [1] * len(CHATS)
