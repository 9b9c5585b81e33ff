"""Wherever a workflow keeps its conversation, items don't share it and the original is spared."""

from collections import OrderedDict, defaultdict, deque

import pytest
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.storage.chat_store import SimpleChatStore
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step
from llama_index_apps import FakeLLM
from zoo_common import CORPUS

import opengrade


class Bot:
    def __init__(self):
        self.engine = SimpleChatEngine(FakeLLM(), ChatMemoryBuffer.from_defaults(), [])


def memory_of(engine):
    return engine._memory.chat_store.store.setdefault(engine._memory.chat_store_key, [])


@pytest.mark.parametrize(
    ("part", "turns_in"),
    [
        (Bot, lambda bot: memory_of(bot.engine)),
        (lambda: {"sales": Bot().engine}, lambda engines: memory_of(engines["sales"])),
        (lambda: {"user": []}, lambda sessions: sessions["user"]),
        (SimpleChatStore, lambda store: store.store.setdefault("user", [])),
        (lambda: defaultdict(list), lambda sessions: sessions["user"]),
        (lambda: OrderedDict(user=deque()), lambda sessions: sessions["user"]),
        (lambda: {n: [] for n in range(500)}, lambda sessions: sessions[7]),
        (lambda: deque(maxlen=4), lambda turns: turns),
    ],
)
def test_each_item_starts_a_conversation_of_its_own(og, part, turns_in):
    class Remembers(Workflow):
        @step
        async def go(self, ev: StartEvent) -> StopEvent:
            turns_in(self.part).append(ChatMessage(content=ev.query))
            return StopEvent(result=" ".join(turn.content for turn in turns_in(self.part)))

    flow = Remembers()
    flow.part = part()

    result = og.evaluate(dataset=[{"input": "one"}, {"input": "two"}], task=flow)

    assert [run.output for run in result.items] == ["one", "two"]
    assert not turns_in(flow.part)


@pytest.mark.parametrize("name", ["history", "chat_memory", "notes"])
@pytest.mark.parametrize("on_the_class", [False, True])
def test_each_item_starts_from_what_a_list_held_whatever_its_name(og, name, on_the_class):
    class Recites(Workflow):
        @step
        async def go(self, ev: StartEvent) -> StopEvent:
            getattr(self, name).append(ev.query)
            return StopEvent(result=" ".join(getattr(self, name)))

    flow = Recites()
    setattr(Recites if on_the_class else flow, name, ["Old"])

    result = og.evaluate(dataset=[{"input": "one"}, {"input": "two"}], task=flow)

    assert [run.output for run in result.items] == ["Old one", "Old two"]
    assert getattr(flow, name) == ["Old"]


def test_a_list_with_two_names_is_still_one_list(og):
    class Shares(Workflow):
        @step
        async def go(self, ev: StartEvent) -> StopEvent:
            self.written.append(ev.query)
            return StopEvent(result=" ".join(self.state["read"]))

    flow = Shares()
    flow.written = []
    flow.state = {"read": flow.written}

    assert og.evaluate(dataset=[{"input": "one"}], task=flow).items[0].output == "one"


def test_a_score_does_not_depend_on_the_name_of_an_attribute(og):
    class Flow(Workflow):
        @step
        async def answer(self, ev: StartEvent) -> StopEvent:
            found = [page for page in self.in_memory_docs if page["id"] in ev.query]
            opengrade.set_retrieval_documents(found)
            return StopEvent(result=f"{len(found)} found")

    flow = Flow()
    flow.in_memory_docs = [{"id": id_, "text": text} for id_, text in CORPUS.items()]
    rows = [{"input": f"Tell me about {id_}", "expected_doc_ids": [id_]} for id_ in CORPUS]
    assert og.evaluate(dataset=rows, task=flow, metrics=["hit@3"]).metrics["hit@3"] == 1
