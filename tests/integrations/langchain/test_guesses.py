"""An answer that can't be told is refused, and is read once its key is declared."""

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


def test_an_edited_reply_in_the_messages_is_the_answer(og):
    graph = graph_saying("{} [1]", "Answer.", "No")
    assert og.evaluate(dataset=ROWS[:1], task=graph, metrics=[]).items[0].output == "No [1]"


@pytest.mark.parametrize(("prompt", "grade"), [("Is this relevant?", "No"), ("Passt das?", "Nein")])
def test_a_refusal_beside_a_grade_looks_like_a_log_and_must_be_declared(og, prompt, grade):
    graph = graph_saying("I can't help.", prompt, grade)

    [refused] = og.evaluate(dataset=ROWS[:1], task=graph, metrics=[]).items
    [told] = og.evaluate(dataset=ROWS[:1], task=adapt(graph, output="messages"), metrics=[]).items

    assert "output=" in refused.error
    assert told.output == "I can't help."
