"""Running conversations turn by turn, with the app's own answers as the history.

The turns of a conversation stand together, in order, in every list of planned runs. Several
conversations go on side by side, and each round runs the next turn of them all.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from opengrade.experiments.drivers import Driver, local_driver
from opengrade.experiments.live_run import LiveRun
from opengrade.experiments.options import RunOptions
from opengrade.integrations.conversation import Conversation, current_conversation
from opengrade.integrations.target import Target
from opengrade.metrics.texts import as_text, text_to_grade
from opengrade.models import attributes
from opengrade.models.conversations import (
    HISTORY,
    SESSION_ID,
    as_asked,
    chat_fields,
    conversation_of,
)
from opengrade.models.items import DatasetItemResponse
from opengrade.tracing.record import current_step

_EARLIER_TURN_FAILED = "NotRun: an earlier turn of its conversation failed"
_OPEN_FOR_EACH_WORKER = 4
"""More conversations than workers are open, so that few workers wait for the end of a round."""


def driver_for(target: Target, planned: Sequence[LiveRun], options: RunOptions) -> Driver:
    """Choose how to make these runs in this process."""
    if any(conversation_of(live.item) is not None for live in planned):
        return _InRounds(target, planned, options)
    return local_driver(target, planned, options)


def is_same_conversation(one: LiveRun, other: LiveRun) -> bool:
    """Whether two runs are turns that must be made by one copy of the app."""
    return conversation_of(one.item) is not None and _key(one) == _key(other)


def never_run(live: LiveRun) -> LiveRun:
    """Fail a turn, since one before it did."""
    live.run.error = _EARLIER_TURN_FAILED
    return live


def _key(live: LiveRun) -> tuple[str | None, int]:
    return conversation_of(live.item), live.run.repeat


class _Dialogue:
    """A conversation under way: what was said, and the turns that are left."""

    def __init__(self, turns: list[LiveRun], conversation: Conversation) -> None:
        self.conversation = conversation
        self.left = deque(turns)
        self._history: list[Any] = list(chat_fields(turns[0].item).get("history") or [])

    def next_turn(self) -> LiveRun:
        """The next run, with its history."""
        live = self.left.popleft()
        live.item = as_asked(live.item, self._context())
        return live

    def take(self, live: LiveRun) -> list[LiveRun]:
        """Take in a finished turn. Returns it and, if it failed, the turns that can't follow."""
        live.run.context |= self._context()
        if live.run.error is not None:
            unreachable, self.left = self.left, deque()
            return [live, *map(never_run, unreachable)]
        said = [{"role": "user", "content": chat_fields(live.item)["question"]}]
        if answer := _answer_of(live):
            said.append({"role": "assistant", "content": answer})
        self._history = [*self._history, *said]
        self.conversation.n_answered += 1
        return [live]

    def _context(self) -> dict[str, Any]:
        return {HISTORY: self._history, SESSION_ID: self.conversation.session_id}


def _answer_of(live: LiveRun) -> str:
    """The answer's text, or the whole output where that can't be told. Documents are none."""
    run = live.run
    output = live.output if run.output is None and isinstance(live.output, str) else run.output
    try:
        return text_to_grade(output)
    except ValueError:
        return "" if isinstance(output, list) else as_text(output)


class _InRounds:
    """The driver for runs of which some are turns. Those that are not go first."""

    def __init__(self, target: Target, planned: Sequence[LiveRun], options: RunOptions) -> None:
        self._options = options
        self._target = replace(target, call=self._in_conversation(target.call))
        singles = [live for live in planned if conversation_of(live.item) is None]
        turns = (live for live in planned if conversation_of(live.item) is not None)
        self._waiting = deque(list(group) for _, group in groupby(turns, _key))
        self._open: dict[str, _Dialogue] = {}
        self._round = local_driver(target, singles, options) if singles else None

    def __iter__(self) -> Iterator[LiveRun]:
        yield from self._round or ()
        while self._open_more():
            turns = [dialogue.next_turn() for dialogue in self._open.values()]
            self._end_round()
            self._round = local_driver(self._target, turns, self._options)
            for live in self._round:
                yield from self._taken(live)

    def stop(self) -> list[LiveRun]:
        return [one for live in self._end_round() for one in self._taken(live)]

    def _end_round(self) -> list[LiveRun]:
        ending, self._round = self._round, None
        return [] if ending is None else ending.stop()

    def _open_more(self) -> bool:
        """Replace the conversations that ended. False if none is left."""
        self._open = {id_: dialogue for id_, dialogue in self._open.items() if dialogue.left}
        workers = self._options.max_concurrency
        room = 1 if workers == 1 else workers * _OPEN_FOR_EACH_WORKER
        while self._waiting and len(self._open) < room:
            dialogue = _Dialogue(self._waiting.popleft(), Conversation(self._target.shared))
            self._open[dialogue.conversation.session_id] = dialogue
        return bool(self._open)

    def _taken(self, live: LiveRun) -> list[LiveRun]:
        if conversation_of(live.item) is None:
            return [live]
        return self._open[live.item.metadata[SESSION_ID]].take(live)

    def _in_conversation(
        self, call: Callable[[DatasetItemResponse], Any]
    ) -> Callable[[DatasetItemResponse], Any]:
        def call_turn(item: DatasetItemResponse) -> Any:
            # Each run has a context of its own, so nothing needs to be reset.
            conversation = self._open[item.metadata[SESSION_ID]].conversation
            current_conversation.set(conversation)
            if (root := current_step.get()) is not None:
                session = {attributes.SESSION_ID: conversation.session_id}
                root.attributes = (root.attributes or {}) | session
            return call(item)

        return call_turn
