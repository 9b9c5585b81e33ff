"""Drafting until enough questions have passed.

Drafts are written side by side but reviewed in a fixed order. So a run that is repeated makes the
same requests, and the cache answers those that were paid for.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue

from opengrade.concurrency.pool import Pool
from opengrade.synthesis.asking import NoReply, Stopped, Writer
from opengrade.synthesis.checks import Asked, Dropped
from opengrade.synthesis.kinds import KINDS, Draft
from opengrade.synthesis.library import Library
from opengrade.synthesis.passages import Passage

_DRAFTS_PER_QUESTION = 4
_SPARE_DRAFTS = 10
_MOST_DROPS_IN_A_ROW = 30


@dataclass
class _Job:
    kind: str
    passage: Passage
    outcome: SimpleQueue[Draft | BaseException | None] = field(default_factory=SimpleQueue)


class Drafting:
    """The questions kept so far, by kind, and the count of dropped drafts by reason."""

    def __init__(self, library: Library, writer: Writer, on_kept: Callable[[], None]) -> None:
        self.kept: list[tuple[str, Draft]] = []
        self.dropped: Counter[str] = Counter()
        self.stopped: str | None = None
        """Why the model could not go on. The drafts that were under way are still reviewed."""
        self._library, self._writer, self._on_kept = library, writer, on_kept
        self._asked = Asked()
        self._pool = Pool(writer.max_concurrency, self._write, _hand_back)

    def add(self, kind: str, wanted: int, passages: deque[Passage]) -> list[Passage]:
        """Try to keep `wanted` more questions. Returns the passages that gave none, or had no turn.

        No more drafts are under way than questions are missing, so none is paid for in vain.
        """
        goal = len(self.kept) + wanted
        drafts_left = _DRAFTS_PER_QUESTION * wanted + _SPARE_DRAFTS
        drops_in_a_row = 0
        jobs: deque[_Job] = deque()
        unused: list[Passage] = []
        while True:
            room = min(goal - len(self.kept), drafts_left, _MOST_DROPS_IN_A_ROW - drops_in_a_row)
            while passages and len(jobs) < room and not self.stopped:
                jobs.append(_Job(kind, passages.popleft()))
                self._pool.submit(jobs[-1])
            if not jobs:
                return [*passages, *unused]
            job = jobs.popleft()
            outcome = job.outcome.get()
            is_kept = outcome is not None and self._review(kind, outcome)
            if not is_kept:
                unused.append(job.passage)
            if outcome is not None:
                drafts_left -= 1
                drops_in_a_row = 0 if is_kept else drops_in_a_row + 1

    def close(self) -> None:
        """Start no more drafts."""
        self._pool.close()

    def _write(self, job: _Job) -> Draft | None:
        return KINDS[job.kind](job.passage, self._library, self._writer)

    def _review(self, kind: str, outcome: Draft | BaseException) -> bool:
        try:
            if isinstance(outcome, BaseException):
                raise outcome
            if not all(passage.quote() for passage in outcome.evidence):
                raise Dropped("had a quote that is not in the source")
            self._asked.add(" ".join([*outcome.history[:1], outcome.question]))
        except Stopped as reason:
            self.stopped = self.stopped or str(reason)
            return False
        except (Dropped, NoReply) as reason:
            self.dropped[str(reason)] += 1
            return False
        self.kept.append((kind, outcome))
        self._on_kept()
        return True


def _hand_back(job: _Job, outcome: Draft | BaseException | None) -> None:
    job.outcome.put(outcome)
