"""When a model was last called outside any item, as on a thread that the app started itself.

Such a call may be the work of any item that is running, so none of them was seen whole. Only its
time is kept.
"""

import math
import time

_last_call = -math.inf


def note_call() -> None:
    """Say that a model is being called, and that no item will hear of it."""
    global _last_call
    _last_call = time.perf_counter()


def was_call_since(start: float) -> bool:
    """Whether there was such a call since `start`, a reading of `perf_counter`."""
    return _last_call >= start
