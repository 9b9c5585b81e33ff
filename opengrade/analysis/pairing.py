"""Which item of a candidate is which item of its baseline: by identity, never by position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opengrade.analysis.columns import Numbers
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import Positions, floats
from opengrade.stats.intervals import Floats

_READ_DOCUMENTS = frozenset({"context_overlap", "groundedness", "citation_accuracy"})
"""The kinds of answer metric that read the documents."""


@dataclass(frozen=True, slots=True)
class Pairing:
    candidate: ScoreSheet
    baseline: ScoreSheet
    ours: Positions
    """Each pair's position in the candidate, ascending."""
    theirs: Positions
    n_gold_changed: int
    is_part: bool = False

    def take(self, ours: Numbers, theirs: Numbers) -> tuple[Floats, Floats]:
        """Two columns, pair by pair, with NaN where a side has no value."""
        return floats(ours)[self.ours], floats(theirs)[self.theirs]

    def values(self, name: str) -> tuple[Floats, Floats]:
        return self.take(self.candidate.columns[name].values, self.baseline.columns[name].values)

    def passes(self, name: str) -> tuple[Floats, Floats]:
        return self.take(self.candidate.columns[name].passes, self.baseline.columns[name].passes)

    def failed(self) -> tuple[Floats, Floats]:
        return self.take(self.candidate.failed, self.baseline.failed)

    def comparable(self, name: str) -> bool:
        """Whether both sides have the metric, under the same settings and on like evidence."""
        if name not in self.candidate.columns or name not in self.baseline.columns:
            return False
        is_same = self.candidate.spec(name).same_settings(self.baseline.spec(name))
        return is_same and not self.lost_sight_of_prompts(name)

    def lost_sight_of_prompts(self, name: str) -> bool:
        """Whether the metric read a search here, and what reached the prompt in the baseline."""
        ours, theirs = self.candidate.experiment, self.baseline.experiment
        spec = self.candidate.spec(name)
        reads_documents = spec.aspect == "retrieval" or spec.kind in _READ_DOCUMENTS
        return reads_documents and ours.prompts_seen is False and theirs.prompts_seen is True

    def within(self, members: Sequence[int]) -> Self:
        """Only the pairs whose position in the candidate is among `members`."""
        chosen = np.zeros(len(self.candidate.ids), dtype=bool)
        chosen[np.array(members, dtype=np.intp)] = True
        kept = np.flatnonzero(chosen[self.ours])
        return replace(self, ours=self.ours[kept], theirs=self.theirs[kept], is_part=True)


def pair(candidate: ScoreSheet, baseline: ScoreSheet) -> Pairing:
    """Items that share an id and a gold. One whose gold changed is another question now."""
    if candidate.ids == baseline.ids and candidate.gold == baseline.gold:
        everything = np.arange(len(candidate.ids))
        return Pairing(candidate, baseline, everything, everything, 0)
    position = dict(zip(baseline.ids, range(len(baseline.ids)), strict=True))
    found = np.array([position.get(id_, -1) for id_ in candidate.ids], dtype=np.intp)
    ours = np.flatnonzero(found >= 0)
    theirs = found[ours]
    gold = [np.array(sheet.gold.listed, dtype=object) for sheet in (candidate, baseline)]
    same = gold[0][ours] == gold[1][theirs]
    return Pairing(candidate, baseline, ours[same], theirs[same], int((~same).sum()))


def both_known(ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
    known = ~(np.isnan(ours) | np.isnan(theirs))
    return ours[known], theirs[known]
