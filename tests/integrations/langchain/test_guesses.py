"""An answer that can't be told is refused, and documents that are a guess are counted."""

from typing import Annotated, TypedDict

import pytest
from langchain_apps import KeywordRetriever, join
from langchain_compat import (
    StateGraph,
)
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, add_messages
from zoo_common import Q_REFUND, Q_SHIP

from opengrade import adapt

SEARCH = KeywordRetriever()
ROWS = [{"input": Q_REFUND}, {"input": Q_SHIP}]


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    draft: str


def graph_saying(message, prompt, reply):
    def work(state):
        found = join(SEARCH.invoke(state["messages"][-1].content))
        draft = FakeListChatModel(responses=[reply]).invoke(f"{prompt} {found}").content
        return {"draft": draft, "messages": [AIMessage(message.format(draft))]}

    return StateGraph(State).add_node(work).add_edge(START, "work").compile()


@pytest.mark.parametrize("reply", ["No", "Within thirty days."])
def test_a_line_of_a_log_is_not_the_answer(og, reply):
    graph = graph_saying("Wrote the answer.", "Answer from this.", reply)

    [refused] = og.evaluate(dataset=ROWS[:1], task=graph, metrics=[]).items
    [told] = og.evaluate(dataset=ROWS[:1], task=adapt(graph, output="draft"), metrics=[]).items

    assert "output=" in refused.error
    assert told.output == reply


@pytest.mark.parametrize(
    ("message", "prompt", "answer"),
    [("I can't help.", "Is this relevant?", "I can't help."), ("{} [1]", "Answer.", "No [1]")],
)
def test_a_refusal_or_an_edited_reply_in_the_messages_is_the_answer(og, message, prompt, answer):
    graph = graph_saying(message, prompt, "No")
    assert og.evaluate(dataset=ROWS[:1], task=graph, metrics=[]).items[0].output == answer


def test_the_summary_counts_the_items_whose_documents_are_a_guess(og):
    model = FakeListChatModel(responses=["Within thirty days."])

    def app(item):
        found = join(SEARCH.invoke(item.input))
        return model.invoke(found[::-1] if item.input == Q_SHIP else found).content

    def summary(task, rows=ROWS, **options):
        result = og.evaluate(dataset=rows, task=task, metrics=[], **options)
        return " ".join(str(result.summary()).split())

    assert "a guess on 1 of 2 items: on 1, the answer prompt" in summary(app, repeats=2)
    assert "a guess on 2 of 2 items" in summary(lambda item: join(SEARCH.invoke(item.input))[::-1])
    assert "a guess" not in summary(app, ROWS[:1])
    assert "a guess" not in summary(SEARCH)
