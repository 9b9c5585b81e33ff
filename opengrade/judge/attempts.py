"""The tries at one question: how each reply is checked, and how the next try differs."""

import random
import re
from dataclasses import replace

from opengrade.judge.backend import Reply, Request
from opengrade.judge.failures import (
    Adapted,
    Failure,
    OutOfRoom,
    RateLimited,
    TimedOut,
    Unavailable,
    Unreadable,
    too_long,
)
from opengrade.judge.questions import Question, Verdicts
from opengrade.judge.replies import read_verdicts

_MAX_COSTLY_RETRIES = 2
"""After a reply that was paid for, or a whole timeout."""
_MAX_ROOM = 16
_QUEUED_TRIES_PER_RETRY = 10
_SMALLEST_WINDOW = 1000
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
"""The letters of Thai, Lao, Burmese, Khmer, Japanese and Chinese, where words have no spaces."""
_UNSPACED_LETTERS_IN_A_TOKEN = 5
_jitter = random.Random()


class _MaybeCut(Failure):
    pass


class Attempts:
    def __init__(self, question: Question, max_retries: int, room: int) -> None:
        self.request = Request(question, question.prompt, room)
        self._max_retries = max_retries
        self._retries = self._costly = self._queued = 0
        self._suspect_count: int | None = None

    def read(self, reply: Reply) -> Verdicts:
        try:
            self._check_nothing_was_cut(reply.prompt_tokens)
            if reply.is_cut_off:
                raise OutOfRoom
            if reply.ending == "error":
                raise Unavailable("The judge's server failed in the middle of its reply.")
            if reply.is_filtered:
                raise Failure("The provider's content filter stopped the judge's reply.")
            return read_verdicts(self.request.question, reply.text)
        except Failure as failure:
            failure.reply = reply.text
            raise

    def pause_after(self, failure: Failure, *, others_got_through: bool) -> float:
        """Prepare the next try and give the seconds to wait, or raise if there is to be none."""
        if isinstance(failure, Adapted):
            return 0
        if isinstance(failure, _MaybeCut):
            self._add_to_prompt("Take all of the material above into account.")
            return 0
        if isinstance(failure, Unreadable) and self.request.question.shared:
            # A schema of its own leaves the model no wrong entries to fill.
            self.request = replace(self.request, question=replace(self.request.question, shared={}))
            if not isinstance(failure, OutOfRoom):
                return 0
        if not self._may_retry(failure, others_got_through):
            raise failure
        if isinstance(failure, Unavailable):
            return self._backoff(failure)
        if isinstance(failure, OutOfRoom):
            self.request = replace(self.request, room=min(self.request.room * 4, _MAX_ROOM))
        elif isinstance(failure, Unreadable):
            # At temperature 0 the same prompt would bring the same reply.
            self._add_to_prompt(f"An earlier reply was of no use: {failure.problem}.")
        return 0

    def _may_retry(self, failure: Failure, others_got_through: bool) -> bool:
        if not isinstance(failure, Unavailable | Unreadable):
            return False
        if isinstance(failure, RateLimited) and others_got_through:
            # The endpoint works, and this call only lost its turn.
            self._queued += 1
            return self._queued <= self._max_retries * _QUEUED_TRIES_PER_RETRY
        self._retries += 1
        self._costly += isinstance(failure, Unreadable | TimedOut)
        return self._retries <= self._max_retries and self._costly <= _MAX_COSTLY_RETRIES

    def _backoff(self, failure: Unavailable) -> float:
        if failure.wait is not None:
            return failure.wait
        # Rate limits are mostly counted by the minute, which four retries then span.
        first = 2.0 if isinstance(failure, RateLimited) else 0.125
        return min(first * 2.0 ** min(self._retries, 10), 32) * _jitter.uniform(1, 1.25)

    def _add_to_prompt(self, note: str) -> None:
        self.request = replace(self.request, prompt=f"{self.request.prompt}\n{note}")

    def _check_nothing_was_cut(self, count: int | None) -> None:
        """Ollama and LM Studio drop what doesn't fit, and only the token count shows it.

        No tokenizer makes fewer tokens than there are words. A count at a usual window size may
        be chance, so a longer prompt is sent: a count that stays the same is the window's.
        """
        if count is None or count < _SMALLEST_WINDOW:
            return
        text = self.request.question.instructions + self.request.prompt
        if count == self._suspect_count or count < 0.9 * _fewest_tokens(text):
            raise too_long(f"The server read only {count} tokens of it.")
        at_window_size = _is_window_size(count) and len(text.encode()) > 2 * count
        if at_window_size and self._suspect_count is None:
            self._suspect_count = count
            raise _MaybeCut("The server may have cut the prompt.")


def _fewest_tokens(text: str) -> float:
    unspaced = 0 if text.isascii() else len(_UNSPACED.findall(text))
    return max(len(text.split()), unspaced / _UNSPACED_LETTERS_IN_A_TOKEN)


def _is_window_size(count: int) -> bool:
    """Whether a count fills a usual window, or is the half of one and two that Ollama keeps."""
    return (count + 4) % 1024 <= 8 or count % 512 == 2 or count % 500 == 2
