"""Reducing runs to one value an item. NaN stands for no value, and never leaves analysis."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, pairwise
from operator import attrgetter
from typing import TypeAlias

from opengrade.analysis.causes import Cause, by_cause
from opengrade.models.runs import Run
from opengrade.models.scores import ERROR, FAIL, LACKS, PASS, Score

Numbers: TypeAlias = "array[float]"
NAN = math.nan
SCORED, ERRORED, SKIPPED, LACKING, MISSING = range(5)
"""An item's state on a metric. Of its repeats' states the lowest counts."""
_NO_SCORE = Score()


@dataclass(slots=True)
class Column:
    """One metric over the items of a dataset, in their order."""

    values: Numbers
    passes: Numbers
    """The share of the scored repeats that passed."""
    states: bytes
    """SKIPPED is the app's doing (it made no claim, say); LACKING is the dataset's (no gold)."""
    mean: float | None
    errors: list[Cause]
    lacks: list[str]
    """The dataset columns that LACKING items would need."""
    gaps: list[tuple[int, int]] = field(default_factory=list)
    """The item's position and the state of each repeat whose state is not its item's."""


class Layout:
    """The runs in dataset order, and which of them belong to each item."""

    def __init__(self, ids: Sequence[str], runs: Sequence[Run], pause: Callable[[], None]) -> None:
        self.runs: Sequence[Run] = runs
        self._pause = pause
        self._spans: list[tuple[int, int]] | None = None
        if [run.item_id for run in runs] == ids:
            return
        last = {run.item_id: run for run in runs}
        if len(runs) == len(ids) and all(map(last.__contains__, ids)):
            self.runs = [last[id_] for id_ in ids]
            return
        by_item: dict[str, list[Run]] = {}
        for run in sorted(runs, key=attrgetter("repeat")):
            by_item.setdefault(run.item_id, []).append(run)
        pause()
        ordered: list[Run] = []
        ends = [0]
        for id_ in ids:
            ordered += by_item.get(id_, ())
            ends.append(len(ordered))
        self.runs, self._spans = ordered, list(pairwise(ends))

    def means(self, values: list[float]) -> Numbers:
        self._pause()
        if self._spans is None:
            return array("d", values)
        means = (mean_of(values[start:end]) for start, end in self._spans)
        return array("d", [NAN if mean is None else mean for mean in means])

    def lowest(self, codes: Iterable[int], absent: int) -> bytes:
        self._pause()
        by_run = bytes(codes)
        if self._spans is None:
            return by_run
        return bytes(min(by_run[start:end], default=absent) for start, end in self._spans)

    def above_lowest(self, by_run: bytes) -> list[tuple[int, int]]:
        """The codes that `lowest` hides, each with its item's position."""
        if self._spans is None:
            return []
        items = enumerate(zip(self._spans, self.lowest(by_run, 0), strict=True))
        return [(at, c) for at, ((start, end), low) in items for c in by_run[start:end] if c > low]


def mean_of(values: Iterable[float]) -> float | None:
    known = list(filterfalse(math.isnan, values))
    if not known:
        return None
    # Equal repeats must give exactly their value, or rounding would look like a change.
    if known[0] == known[-1] and known.count(known[0]) == len(known):
        return known[0]
    try:
        return math.fsum(known) / len(known)
    except OverflowError:
        return math.fsum(value / len(known) for value in known)


def build_column(name: str, layout: Layout, *, guessed_lower: bool = False) -> Column:
    """`guessed_lower` says that only the metric's name suggests that lower is better."""
    scores = [run.scores.get(name, _NO_SCORE) for run in layout.runs]
    if guessed_lower and _true_passes(scores):
        scores = list(map(_failed_without_answer, scores, layout.runs))
    values = layout.means(_values(scores, layout.runs))
    passes = [NAN if s.value is None else 1.0 if s.label == PASS else 0.0 for s in scores]
    states = bytes([_state(score) if score.value is None else SCORED for score in scores])
    errors = [
        (layout.runs[at].item_id, scores[at].explanation or "the metric failed")
        for at in _positions(states, ERRORED)
    ]
    lacks = Counter(str(scores[at].metadata[LACKS]) for at in _positions(states, LACKING))
    return Column(
        values,
        layout.means(passes),
        layout.lowest(states, MISSING),
        mean_of(values),
        by_cause(errors),
        [column for column, _ in lacks.most_common(3)],
        layout.above_lowest(states) if states.strip(states[:1]) else [],
    )


def _true_passes(scores: Sequence[Score]) -> bool:
    """Whether every 1 passes and all else is a 0 that fails, as with `no_errors`."""
    known = {(score.value, score.label) for score in scores if score.value is not None}
    return bool(known) and known <= {(1, PASS), (0, FAIL)}


def _failed_without_answer(score: Score, run: Run) -> Score:
    """Count a crash or an empty answer as a failure, since leaving it out would raise the mean."""
    is_left_out = (run.error is not None or run.is_empty) and score.value is None
    return Score(0.0, FAIL) if is_left_out and _state(score) == SKIPPED else score


def _values(scores: Sequence[Score], runs: Sequence[Run]) -> list[float]:
    """Each run's value. Where scores go below 0, the 0 of a crash counts as the lowest of them."""
    values = [NAN if score.value is None else score.value for score in scores]
    if (lowest := min(filterfalse(math.isnan, values), default=0.0)) >= 0:
        return values
    return [
        lowest if value == 0 and run.error is not None else value
        for value, run in zip(values, runs, strict=True)
    ]


def _state(score: Score) -> int:
    if score is _NO_SCORE:
        return MISSING
    if score.label == ERROR:
        return ERRORED
    return LACKING if LACKS in score.metadata else SKIPPED


def _positions(states: bytes, state: int) -> list[int]:
    return [at for at, found in enumerate(states) if found == state] if state in states else []
