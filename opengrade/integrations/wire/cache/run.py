"""One run's use of the cache: which entries it has taken, and the time that they saved."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from opengrade.integrations.wire.cache.disk import Timing, key_of
from opengrade.tracing.record import RunRecord, Step, current_step, discard


class RunCache:
    """What a record's `cache` holds. Any thread of the run may use it."""

    def __init__(self, folder: Path, repeat: int = 0) -> None:
        self.folder = folder
        self.origin = os.urandom(8).hex()
        self.sent_calls = 0
        self.replayed_calls = 0
        self._repeat = repeat
        self._lock = threading.RLock()
        self._taken: set[bytes] = set()
        self._replays: list[tuple[Timing, list[Timing]]] = []

    def take_key(self, *request: object) -> bytes:
        """The key of a model call. Each repeat, and each time that a run asks, has its own."""
        digest = key_of(*request).hex()
        with self._lock:
            keys = (key_of(digest, self._repeat, turn) for turn in count())
            key = next(key for key in keys if key not in self._taken)
            self._taken.add(key)
        return key

    def give_back(self, key: bytes) -> None:
        """Free the key of a call that failed, for its retry."""
        self._taken.discard(key)

    def count_call(self, *, is_sent: bool) -> None:
        with self._lock:
            self.sent_calls += is_sent
            self.replayed_calls += not is_sent

    def note_replay(self, took: Timing, real: list[Timing]) -> None:
        """Note how long a replay took, and when the calls ran that it stands for."""
        self._replays.append((took, real))

    def seconds_saved(self, since: float) -> float:
        """How much longer the run would have been from `since` on, a reading of `perf_counter`."""
        replays = [replay for replay in self._replays if replay[0].started >= since]
        real = _length(timing for _, timings in replays for timing in timings)
        return max(real - _length(took for took, _ in replays), 0.0)


def _length(timings: Iterable[Timing]) -> float:
    """The time that calls took together. Those that ran side by side count once."""
    total, origin, reached = 0.0, None, 0.0
    for timing in sorted(timings):
        if timing.origin != origin:
            origin, reached = timing.origin, timing.started
        total += max(timing.ended - max(timing.started, reached), 0.0)
        reached = max(reached, timing.ended)
    return total


@contextmanager
def cached_calls(folder: Path) -> Iterator[None]:
    """Cache the calls of work that is no item, such as building an index. The hooks must be on."""
    record = RunRecord()
    record.cache = RunCache(folder)
    root = Step(record, None, "CHAIN", "build")
    token = current_step.set(root)
    try:
        yield
    finally:
        current_step.reset(token)
        root.end()
        record.steps, record.sink, record.cache = None, discard, None
