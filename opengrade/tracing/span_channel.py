"""A channel for spans, whose limits count characters, since one span may hold a whole prompt."""

from collections.abc import Sequence
from operator import length_hint

from opengrade.models.traces import Span
from opengrade.tracing.channel import TOO_FAST, Channel

_CHARS_PER_SPAN = 400
_CHARS_PER_ATTRIBUTE = 80


class SpanChannel(Channel[Span]):
    """`capacity` and `batch` are in characters."""

    def _reset(self) -> None:
        super()._reset()
        self._size = 0

    @property
    def _load(self) -> int:
        return self._size

    def put(self, item: Span) -> bool:
        """Queue one span. Unlike other channels, this takes the lock, to add up the sizes."""
        size = _size_of(item)
        with self._lock:
            if self._size + size > self._capacity:
                self._lose(1, TOO_FAST)
                return False
            self._queue.append(item)
            self._size += size
            if self._size - size < self._batch <= self._size:
                self.hurry()
        self._start()
        return True

    def put_all(self, spans: Sequence[Span]) -> None:
        """Queue many spans, as `put` would."""
        size = sum(map(_size_of, spans))
        with self._lock:
            if self._running and self._size + size < min(self._batch, self._capacity):
                self._queue += spans
                self._size += size
                return
        for span in spans:
            self.put(span)

    def _take_batch(self) -> list[Span]:
        if self._size <= self._batch:
            return self._take(len(self._queue))
        batch, batch_size = [], 0
        while self._queue and batch_size < self._batch:
            batch += self._take(1)
            batch_size += _size_of(batch[-1])
        self._size = max(self._size - batch_size, 0)
        return batch

    def _take(self, number: int) -> list[Span]:
        if number == len(self._queue):
            self._size = 0
        return super()._take(number)


def _size_of(span: Span) -> int:
    """Roughly the memory that the span holds."""
    values = span.attributes.values()
    texts = sum(map(length_hint, values))
    return _CHARS_PER_SPAN + _CHARS_PER_ATTRIBUTE * len(values) + texts
