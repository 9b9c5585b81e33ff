"""The turns that came before a trace's question, wherever the app kept them."""

import re
from collections.abc import Callable, Sequence

from opengrade.evidence.inputs import history_in
from opengrade.evidence.matching import squash
from opengrade.models.messages import ROLES
from opengrade.models.turns import Turn, read_turns
from opengrade.tracing.record import ModelCall, Step

_WRITTEN_OUT = re.compile(r"^user: ", re.MULTILINE)
_AWAITS_REPLY = re.compile(r"\nassistant: \Z")
SessionTurns = Callable[[], list[Turn]]
"""Gives the questions and answers of the session's earlier traces."""


def find_history(steps: Sequence[Step], question: str, session: SessionTurns = list) -> list[Turn]:
    """Read the history from the steps' inputs, else the session, else the model's messages.

    The app's own input comes first. A memory or a checkpointer shows in an inner step's, where a
    system message is the app's and no turn.
    """
    calls = [step.call for step in steps if step.call is not None]
    own_replies = {call.reply.content for call in calls if call.reply}
    given = [step for step in steps if isinstance(step.input, dict | list) and step.call is None]
    for step in given:
        turns = history_in(step.input, question)
        turns = turns if step is given[0] else _spoken(turns)
        if turns and (step is given[0] or _began_earlier(turns, question, own_replies)):
            return turns
    for step in steps:
        if step.history and (turns := history_in({"history": step.history}, question)):
            return _spoken(turns)
    if calls and _was_shown(turns := session(), calls):
        return turns
    if any(step.kind == "PROMPT" for step in given):
        return []  # Any turns in the prompt are the template's examples.
    found = (_turns_before(question, call) for call in calls)
    return next((turns for turns in found if _began_earlier(turns, question, own_replies)), [])


def _spoken(turns: list[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn["role"] in ("user", "assistant") and turn["content"]]


def _began_earlier(turns: list[Turn], question: str, own_replies: set[str]) -> bool:
    """Whether the turns are of an earlier exchange, and not the first steps of this one."""
    answers = [turn["content"] for turn in turns if turn["role"] == "assistant"]
    asked = [turn["content"] for turn in turns if turn["role"] == "user"]
    is_this_one = all(question in text for text in asked[:1]) and own_replies.issuperset(answers)
    return bool(answers) and not is_this_one


def _was_shown(turns: list[Turn], calls: list[ModelCall]) -> bool:
    """Whether a prompt holds the session's last exchange. If none does, the app has no memory."""
    prompts = (squash("\n".join(message.content for message in call.messages)) for call in calls)
    last = [squash(turn["content"]) for turn in turns[-2:]]
    return bool(last) and any(all(text in prompt for text in last) for prompt in prompts)


def _turns_before(question: str, call: ModelCall) -> list[Turn]:
    """The turns before the last user's message that is the question or, failing that, holds it."""
    turns = _messages_of(call)
    asking = [
        (turn["content"] == question, at)
        for at, turn in enumerate(turns)
        if turn["role"] == "user" and question in turn["content"]
    ]
    return _spoken(turns[: max(asking)[1]]) if asking else []


def _messages_of(call: ModelCall) -> list[Turn]:
    """A call's messages, also where a chat was written out for a model that completes text."""
    if len(call.messages) == 1 and (chat := _WRITTEN_OUT.search(call.messages[0].content)):
        return read_turns(chat.string[chat.start() :]) if _AWAITS_REPLY.search(chat.string) else []
    return [{"role": ROLES.get(m.role.lower(), ""), "content": m.content} for m in call.messages]
