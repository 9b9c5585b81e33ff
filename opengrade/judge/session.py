"""One experiment's use of a judge: its limits, its cache, its bill, and when to give up."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from opengrade.judge.attempts import Attempts
from opengrade.judge.backend import Backend, Identity, Reply, Request
from opengrade.judge.bill import Bill
from opengrade.judge.cache import VerdictCache
from opengrade.judge.failures import (
    Cancelled,
    Failure,
    Fatal,
    Forbidden,
    RateLimited,
    TimedOut,
    Unavailable,
)
from opengrade.judge.joint import JointQuestion
from opengrade.judge.lines import Lines
from opengrade.judge.questions import Question, Verdict, Verdicts
from opengrade.judge.settings import Judge
from opengrade.models.experiments import JudgeUsage
from opengrade.models.secrets import scrub_text, secret_words, without_words
from opengrade.pricing import Prices

_FAILURES_IN_AN_OUTAGE = 8
_REFUSALS_OF_A_KEY = 3
_FITS_FOR_A_MISFIT = 3
"""A shared schema is given up unless so many replies fit it for each one that does not."""
_LONGEST_OUTAGE = 120.0


class JudgeSession:
    """Blocking, and safe to call from any number of threads."""

    def __init__(
        self,
        judge: Judge,
        backend: Backend,
        *,
        home: Path | None,
        capture_content: bool,
        prices: Prices,
    ) -> None:
        self.max_concurrency = judge.max_concurrency
        self.stopped: str | None = None
        """Why no more calls are made, once the judge itself has put an end to them."""
        self.last_activity = time.monotonic()
        """Its last sign of life, or the end of a wait that is under way."""
        self._judge = judge
        self._backend = backend
        self._capture_content = capture_content
        self._cache = None
        if judge.cache and home is not None:
            self._cache = VerdictCache(home / "judge-cache", keep_reasons=capture_content)
        self._lock = threading.Lock()
        self._lines = Lines(judge.max_concurrency, judge.timeout, self._admit, self._send)
        self._being_asked: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._halted = threading.Event()
        self._bill = Bill(judge, backend, prices)
        self._room = 1
        self._shares_schemas = True
        self._misfits_allowed = 1.0
        self._resume_at = 0.0
        self._last_reply: float | None = None
        self._unanswered = self._forbidden = 0

    def identify(self, model: str | None = None, temperature: float | None = None) -> Identity:
        """Who answers under a metric's own settings. Raises ValueError if no one can."""
        identity = self._backend.identify(model, temperature)
        if self._judge.max_usd is not None and not self.has_price(model):
            raise ValueError(
                f"max_usd needs the price of {identity.model!r}, which is not known at this "
                "endpoint. Give the US dollars for a million prompt and completion tokens, as in "
                f"Opengrade(prices={{{identity.model!r}: (0.4, 1.6)}}), or use max_calls."
            )
        return identity

    def has_price(self, model: str | None = None) -> bool:
        """Whether the cost of calls to a metric's own model, or to the judge's, can be told."""
        return self._bill.has_price(model)

    def ask(self, question: Question) -> Verdicts:
        """The judge's verdicts, from the cache if it has them. Raises a Failure."""
        [outcome] = self.ask_together([question], lambda places: question)
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    def ask_together(
        self, questions: Sequence[Question], join: Callable[[list[int]], Question]
    ) -> list[Verdicts | Failure]:
        """Each question's verdicts or failure, from one request for all that are not cached.

        `join` gives the question that asks for the verdicts of those at some places in the list.
        """
        if (cache := self._cache) is None:
            return self._ask_all(questions, list(range(len(questions))), join)
        identity = self._backend.identify(questions[0].model, questions[0].temperature)
        keys = [cache.key(identity, question) for question in questions]
        with self._turn_at(keys):
            outcomes: list[Verdicts | Failure] = [cache.get(key) or {} for key in keys]
            missing = [place for place, outcome in enumerate(outcomes) if not outcome]
            self._bill.count_cached(len(keys) - len(missing))
            for place, new in zip(missing, self._ask_all(questions, missing, join), strict=True):
                outcomes[place] = new
                if not isinstance(new, Failure):
                    cache.put(keys[place], new)
        return outcomes

    def usage(self) -> JudgeUsage:
        """The calls, tokens and dollars so far."""
        return self._bill.usage()

    def cancel(self) -> None:
        """Make no more calls, and stop waiting for those in flight."""
        self._halted.set()
        self._bill.close()
        self._lines.close()

    def close(self) -> None:
        self.cancel()
        self._backend.close()

    @contextmanager
    def _turn_at(self, keys: list[str]) -> Iterator[None]:
        """Equal questions take turns, so that the first pays for them all."""
        with self._lock:
            turns = [self._being_asked.setdefault(k, threading.Semaphore()) for k in sorted(keys)]
        with ExitStack() as stack:
            for turn in turns:
                stack.enter_context(turn)
            yield

    def _ask_all(
        self,
        questions: Sequence[Question],
        places: list[int],
        join: Callable[[list[int]], Question],
    ) -> list[Verdicts | Failure]:
        """Ask those at `places` at once. One whose verdicts came out wrong is asked again alone."""
        parts = [questions[place] for place in places]
        joint = self._outcome(JointQuestion.of(join(places), parts)) if len(parts) > 1 else {}
        if isinstance(joint, Failure):
            return [joint] * len(parts)
        return [
            {label: joint[label] for label in part.choices}
            if joint.keys() >= part.choices.keys()
            else self._outcome(part)
            for part in parts
        ]

    def _outcome(self, question: Question) -> Verdicts | Failure:
        if question.shared and not self._shares_schemas:
            question = replace(question, shared={})
        try:
            verdicts = self._ask(question)
        except Failure as failure:
            return failure
        secrets = secret_words(question.prompt)  # a reason may quote one with no name beside it
        return {
            label: Verdict(choice, without_words(scrub_text(reason), secrets))
            for label, (choice, reason) in verdicts.items()
        }

    def _ask(self, question: Question) -> Verdicts:
        try:
            return self._keep_trying(Attempts(question, self._judge.max_retries, self._room))
        except Fatal as failure:
            raise self._stop(failure) from None
        except Forbidden as failure:
            self._forbidden += 1
            if self._forbidden >= _REFUSALS_OF_A_KEY:
                self._stop(failure)
            raise
        except Unavailable as failure:
            if not isinstance(failure, RateLimited) and self._is_outage():
                self._stop(failure)
            raise

    def _keep_trying(self, attempts: Attempts) -> Verdicts:
        reply_seen, was_shared = self._last_reply, bool(attempts.request.question.shared)
        while True:
            try:
                verdicts = attempts.read(self._lines.call(attempts.request))
            except Failure as failure:
                moved_on, reply_seen = self._last_reply != reply_seen, self._last_reply
                pause = attempts.pause_after(failure, others_got_through=moved_on)
                self._sleep_until(time.monotonic() + pause)
            else:
                # A model that thinks at length would otherwise be cut off once on every item.
                self._room = max(self._room, attempts.request.room)
                if was_shared:
                    self._note_fit(bool(attempts.request.question.shared))
                return verdicts

    def _note_fit(self, fitted: bool) -> None:
        """Stop sharing schemas with a model that keeps needing a second request for it."""
        with self._lock:
            self._misfits_allowed += 1 / _FITS_FOR_A_MISFIT if fitted else -1
            self._shares_schemas &= self._misfits_allowed >= 0

    def _sleep_until(self, moment: float) -> None:
        """A wait that the endpoint asked of one call holds for them all."""
        while (left := max(moment, self._resume_at) - time.monotonic()) > 0:
            self._note_activity(left)
            if self._halted.wait(left):
                return

    def _admit(self, request: Request) -> None:
        self._sleep_until(self._resume_at)
        if self._halted.is_set() or not self._bill.begin(request):
            raise Failure(self.stopped) if self.stopped else Cancelled()
        self._note_activity()

    def _send(self, request: Request) -> Reply:
        """What a reply means for other calls takes effect here, before this line makes the next."""
        reply, timed_out = None, False
        try:
            reply = self._backend.send(request)
        except Fatal as failure:
            raise self._stop(failure) from None
        except Unavailable as failure:
            timed_out = isinstance(failure, TimedOut)
            self._resume_at = max(self._resume_at, time.monotonic() + (failure.wait or 0))
            raise
        finally:
            self._bill.end(request, reply, may_be_billed=timed_out)
            self._note_activity()
        with self._lock:
            self._last_reply, self._unanswered, self._forbidden = time.monotonic(), 0, 0
            self._shares_schemas &= not reply.schema_is_unbilled
        return reply

    def _note_activity(self, lasting: float = 0) -> None:
        self.last_activity = max(self.last_activity, time.monotonic() + lasting)

    def _is_outage(self) -> bool:
        """A judge that has answered before gets time to come back. One that never has, doesn't."""
        with self._lock:
            self._unanswered += 1
            return self._unanswered >= _FAILURES_IN_AN_OUTAGE and (
                self._last_reply is None or time.monotonic() - self._last_reply > _LONGEST_OUTAGE
            )

    def _stop(self, failure: Failure) -> Failure:
        reason = str(failure) if self._capture_content else failure.message
        with self._lock:
            self.stopped = self.stopped or f"Judging stopped. {reason}"
            self._halted.set()
        self._bill.close()
        return Failure(self.stopped)
