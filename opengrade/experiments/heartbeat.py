"""Telling the store how far a live experiment is, and so that its process still lives."""

import contextlib
import threading
import time
import weakref

from opengrade.experiments.ledger import Ledger
from opengrade.models.experiments import HEARTBEAT_SECONDS

_LOOK_SECONDS = 1.0


class Heartbeat:
    """Writes the count of finished runs when it changes, and every few seconds when it doesn't.

    It ends with `stop`, or when nothing else refers to the ledger.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = weakref.ref(ledger)
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._written, self._written_at = 0, time.monotonic()
        thread = threading.Thread(target=self._run, name="opengrade-heartbeat", daemon=True)
        with contextlib.suppress(RuntimeError):  # no thread starts during shutdown
            thread.start()

    def stop(self) -> None:
        """Once this returns, nothing more is queued."""
        with self._lock:
            self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.wait(_LOOK_SECONDS):
            with self._lock:
                self._beat()

    def _beat(self) -> None:
        ledger = self._ledger()
        if ledger is None or self._stopped.is_set():
            self._stopped.set()
            return
        done, now = _count_done(ledger), time.monotonic()
        if done != self._written or now - self._written_at >= HEARTBEAT_SECONDS:
            self._written, self._written_at = done, now
            ledger.writer.update({"runs_done": done})


def _count_done(ledger: Ledger) -> int:
    """Count the runs that are made and scored."""
    waiting = sum(1 for live in ledger.runs.copy().values() if live.pending_scorers)
    return max(len(ledger.runs) - waiting - ledger.scoring.background.backlog, 0)
