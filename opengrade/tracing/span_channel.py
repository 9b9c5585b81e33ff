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
        return self.put_all([item])

    def put_all(self, spans: Sequence[Span]) -> bool:
        """Queue each span that there is room for, and say whether that was all of them."""
        sizes = list(map(_size_of, spans))
        with self._lock:
            before, lost_before = self._size, self.lost
            for span, size in zip(spans, sizes, strict=True):
                if self._size + size > self._capacity:
                    self._lose(1, TOO_FAST)
                else:
                    self._queue.append(span)
                    self._size += size
            if before < self._batch <= self._size:
                self.hurry()
            is_whole = self.lost == lost_before
        if self._queue:
            self._start()
        return is_whole

    def _take_batch(self) -> list[Span]:
        batch, taken = [], 0
        if self._size <= self._batch:
            batch = self._take(len(self._queue))
        while self._queue and taken < self._batch:
            batch += self._take(1)
            taken += _size_of(batch[-1])
        self._size = self._size - taken if self._queue else 0
        return batch


def _size_of(span: Span) -> int:
    """Roughly the memory that the span holds."""
    values = span.attributes.values()
    texts = sum(map(length_hint, values))
    return _CHARS_PER_SPAN + _CHARS_PER_ATTRIBUTE * len(values) + texts
