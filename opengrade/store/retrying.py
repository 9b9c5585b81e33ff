"""Waiting for a store that is away for a moment, as in a restart or with a full disk."""

import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

from opengrade.models.errors import OpengradeConnectionError

R = TypeVar("R")
_log = logging.getLogger("opengrade")
_WARN_AT_ATTEMPT = 6

caller_retries: ContextVar[Event | None] = ContextVar("opengrade_caller_retries", default=None)
"""Once this event is set, a store stops waiting, also in a call under way."""
going_on_since: ContextVar[float | None] = ContextVar("opengrade_going_on_since", default=None)
"""Set by a caller that works on through an outage and calls again: when that outage began."""


class StoreUnavailableError(OpengradeConnectionError):
    """A failure that may pass by itself, so that the call is worth repeating."""


class TryLaterError(OpengradeConnectionError):
    """For a caller that goes on: the store is away, but not yet for longer than it may be."""


class Patience:
    """Repeats calls to one store for up to `timeout` seconds.

    Once it has given up, the calls that wind down a run get one try each.
    """

    def __init__(self, place: str, timeout: float) -> None:
        self._place, self._timeout = place, timeout
        self._down_until = 0.0

    @property
    def has_given_up(self) -> bool:
        return time.monotonic() < self._down_until

    def call(self, attempt: Callable[[], R]) -> R:
        """Return what `attempt` does, trying again while it raises `StoreUnavailableError`."""
        since = going_on_since.get()
        waits = since is None and not self.has_given_up
        try:
            result = self._call_until(time.monotonic() + (self._timeout if waits else 0), attempt)
        except StoreUnavailableError as error:
            if since is not None and time.monotonic() < since + self._timeout:
                raise TryLaterError(str(error)) from error
            self._down_until = time.monotonic() + self._timeout
            raise
        self._down_until = 0.0
        return result

    def _call_until(self, deadline: float, attempt: Callable[[], R]) -> R:
        try:
            return attempt()
        except StoreUnavailableError:
            stop = caller_retries.get() or Event()
            if stop.is_set() or (seconds := deadline - time.monotonic()) <= 0:
                raise
        import tenacity  # not at the top, since most processes never need it

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(StoreUnavailableError),
            wait=tenacity.wait_random_exponential(0.05, max=1),
            stop=tenacity.stop_after_delay(seconds) | tenacity.stop_when_event_set(stop),
            before_sleep=lambda state: self._warn(state.attempt_number),
            reraise=True,
        )
        return retrying(attempt)

    def _warn(self, attempt_number: int) -> None:
        if attempt_number == _WARN_AT_ATTEMPT:
            _log.warning("Waiting up to %g s for the store at %s.", self._timeout, self._place)
