"""What a session has used, and the caps on its calls and dollars."""

import threading
from typing import TypeVar

from opengrade.judge.backend import Backend, Reply, Request
from opengrade.judge.failures import Fatal
from opengrade.judge.settings import Judge
from opengrade.models.experiments import JudgeUsage
from opengrade.pricing import Prices, Service, Tokens, cost_of

_USUAL_BYTES_IN_A_TOKEN = 4
_FEWEST_BYTES_IN_A_TOKEN = 2
_ROUNDING = 1e-12
Amount = TypeVar("Amount", int, float)


class Bill:
    """Counts calls, tokens and dollars. Safe on any thread.

    Under `max_usd`, calls go side by side only while the most that they could cost fits. Nearer
    the cap they go one at a time, for as long as the dearest call so far would fit once more.
    """

    def __init__(self, judge: Judge, backend: Backend, prices: Prices) -> None:
        self._judge, self._backend, self._prices = judge, backend, prices
        self._usage = JudgeUsage(prompt_tokens=0, completion_tokens=0, cost_usd=0.0)
        self._changed = threading.Condition()
        self._set_aside: dict[int, float] = {}
        """The most that each call in flight may cost, by its thread."""
        self._lost = self._dearest = 0.0
        self._is_closed = False

    def usage(self) -> JudgeUsage:
        with self._changed:
            return self._usage.model_copy()

    def has_price(self, model: str | None) -> bool:
        """Whether a call to this model, or with None to the judge's own, can be priced."""
        return self._cost(Tokens(1, 1), self._backend.service(model)) is not None

    def count_cached(self, questions: int) -> None:
        with self._changed:
            self._usage.cached += questions

    def begin(self, request: Request) -> bool:
        """Count a call that this thread is about to make, or say False once the bill is closed.

        Raises Fatal if a cap forbids the call.
        """
        with self._changed:
            if self._judge.max_usd is not None:
                self._wait_for_room(request, self._judge.max_usd)
            if self._is_closed:
                return False
            if self._usage.calls == self._judge.max_calls:
                raise Fatal(f"The judge reached max_calls={self._usage.calls}. Raise it to go on.")
            self._usage.calls += 1
            return True

    def end(self, request: Request, reply: Reply | None, *, may_be_billed: bool = False) -> None:
        """End this thread's call. One that may be billed unseen counts against the cap in full."""
        cost = None if reply is None else self._cost_of_reply(request, reply)
        with self._changed:
            most = self._set_aside.pop(threading.get_ident(), 0.0)
            self._lost += most if may_be_billed else 0.0
            if reply is not None:
                usage = self._usage
                # No prompt is empty: a server that counts 0 does not count.
                usage.prompt_tokens = _add(usage.prompt_tokens, reply.prompt_tokens or None)
                usage.completion_tokens = _add(usage.completion_tokens, reply.completion_tokens)
                usage.cost_usd = _add(usage.cost_usd, cost)
                self._dearest = max(self._dearest, cost or 0.0)
            self._changed.notify_all()

    def close(self) -> None:
        """Cancel the calls that wait for room under the cap."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _wait_for_room(self, request: Request, cap: float) -> None:
        least, most = self._cost_range(request)
        while not self._is_closed:
            if self._usage.cost_usd is None:
                raise Fatal("A reply of the judge had no known cost, so max_usd can't be kept.")
            left = cap - self._usage.cost_usd - self._lost + _ROUNDING
            most = max(most, self._dearest)
            if not self._set_aside and max(least, self._dearest) > left:
                raise Fatal(f"The judge reached max_usd={cap:g}. Raise it to go on.")
            is_proven = self._dearest > 0 or most == 0
            if not self._set_aside or (is_proven and sum(self._set_aside.values()) + most <= left):
                self._set_aside[threading.get_ident()] = most
                return
            if not self._changed.wait(self._judge.timeout):  # The calls in flight have hung.
                self._lost += sum(self._set_aside.values())
                self._set_aside.clear()

    def _cost_range(self, request: Request) -> tuple[float, float]:
        """What the prompt alone should cost, and what the call could with its longest reply."""
        size = len((request.question.instructions + request.prompt).encode())
        least = Tokens(size // _USUAL_BYTES_IN_A_TOKEN)
        most = Tokens(size // _FEWEST_BYTES_IN_A_TOKEN, request.max_tokens)
        service = self._backend.service(request.question.model)
        return self._cost(least, service) or 0.0, self._cost(most, service) or 0.0

    def _cost_of_reply(self, request: Request, reply: Reply) -> float | None:
        if reply.cost_usd is not None or (tokens := reply.tokens) is None:
            return reply.cost_usd
        return self._cost(tokens, self._backend.service(request.question.model), reply.model)

    def _cost(self, tokens: Tokens, service: Service, model: str | None = None) -> float | None:
        prices, own = self._prices, self._judge.prices
        if own is not None and service.model == self._backend.service(None).model:
            prices = {service.model or "": own}
        return cost_of(tokens, service, prices, model)


def _add(total: Amount | None, part: Amount | None) -> Amount | None:
    """A total with an unknown part is unknown."""
    return None if total is None or part is None else total + part
