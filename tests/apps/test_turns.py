"""A conversation is read from the form of any provider or framework."""

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

from opengrade import chat_input

TURNS = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
MESSAGES = [
    HumanMessage([{"type": "text", "text": "Hi"}]),
    AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "1"}]),
    ToolMessage("Found", tool_call_id="1"),
    AIMessage([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hello"}]),
]
CALL = {"role": "assistant", "content": [{"type": "tool_use", "name": "search", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "content": "Found"}]}


@pytest.mark.parametrize(
    "history",
    [
        MESSAGES,
        messages_to_dict(MESSAGES),
        dumpd(MESSAGES),
        [TURNS[0], CALL, RESULT, TURNS[1]],
        [TURNS[0], {"role": "assistant", "content": None, "tool_calls": [{}]}, TURNS[1]],
        [{"role": "user", "parts": [{"text": "Hi"}]}, {"role": "model", "parts": ["Hello"]}],
        [("Hi", "Hello")],
        "User: Hi\nBot: Hello",
    ],
)
def test_a_history_is_what_was_said(history):
    assert chat_input({"history": history, "question": "?"}).model_dump()["history"] == TURNS


def test_what_is_no_turn_is_refused():
    with pytest.raises(ValueError, match="no chat history"):
        chat_input({"history": [{"role": "narrator", "content": "Once"}], "question": "?"})
