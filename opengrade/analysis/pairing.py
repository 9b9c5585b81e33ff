"""Which item of a candidate is which item of its baseline: by identity, never by position.

A pair counts for a metric only while the gold that this metric reads is the same on both sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from opengrade.analysis.columns import Numbers
from opengrade.analysis.direction import is_direction_unclear
from opengrade.analysis.misread import has_old_reader, may_be_misread
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import Positions, floats, per_unit
from opengrade.models.gold import GoldPart, is_same_gold
from opengrade.stats.intervals import Floats

Flags = NDArray[np.bool_]

_READ_DOCUMENTS = frozenset({"context_overlap", "groundedness", "citation_accuracy"})
"""The kinds of answer metric that read the documents."""
_RANKED = ("hit_at_k", "recall_at_k", "precision_at_k", "mrr", "map", "ndcg", "evidence_share")
_GOLD_READ: dict[str, tuple[GoldPart, ...]] = {
    **dict.fromkeys(_RANKED, ("documents",)),
    **dict.fromkeys(("exact_match", "contains", "token_f1", "token_recall"), ("reference",)),
    **dict.fromkeys(("correctness", "context_recall"), ("reference", "answerable")),
    **dict.fromkeys(("answer_relevance", "citation_accuracy", "refusal"), ("answerable",)),
    **dict.fromkeys(("regex", "json_schema", "context_overlap", "groundedness"), ()),
    **dict.fromkeys(("query_rewrite_faithfulness", "conversation_consistency"), ()),
    **dict.fromkeys(("latency", "token_usage", "cost", "tool_call_success"), ()),
    "context_precision": ("reference", "answerable"),
    "must_contain": ("phrases",),
    "tool_match": ("tools",),
}
"""By kind. Any other metric, such as a user's own, may read all of the gold."""


@dataclass(frozen=True, slots=True)
class Pairing:
    """The items that a candidate and its baseline share."""

    candidate: ScoreSheet
    baseline: ScoreSheet
    ours: Positions
    """Each pair's position in the candidate, ascending."""
    theirs: Positions
    edited: dict[str, Flags] = field(default_factory=dict)
    """For each metric whose gold changed somewhere, whether it did, by the candidate's position."""
    is_part: bool = False

    def take(self, ours: Numbers, theirs: Numbers) -> tuple[Floats, Floats]:
        """Two columns, pair by pair, with NaN where a side has no value."""
        return floats(ours)[self.ours], floats(theirs)[self.theirs]

    def values(self, name: str) -> tuple[Floats, Floats]:
        """Both sides' scores on a metric, with NaN also where its gold changed."""
        columns = self.candidate.columns[name], self.baseline.columns[name]
        return self._unedited(name, *self.take(columns[0].values, columns[1].values))

    def passes(self, name: str) -> tuple[Floats, Floats]:
        """As `values`, for the shares of repeats that passed."""
        columns = self.candidate.columns[name], self.baseline.columns[name]
        return self._unedited(name, *self.take(columns[0].passes, columns[1].passes))

    def per_unit(self, ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
        """The independent pairs: those with a value on both sides, and one a conversation."""
        unknown = np.isnan(ours) | np.isnan(theirs)
        sheet, positions = self.candidate, self.ours
        if sheet.conversations is None:
            sheet, positions = self.baseline, self.theirs
        return (
            per_unit(sheet, np.where(unknown, np.nan, ours), positions),
            per_unit(sheet, np.where(unknown, np.nan, theirs), positions),
        )

    def failed(self) -> tuple[Floats, Floats]:
        """Both sides' shares of runs whose task failed."""
        return self.take(self.candidate.failed, self.baseline.failed)

    def states(self, name: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Both sides' states on a metric: scored, skipped and so on."""
        ours, theirs = (
            np.frombuffer(sheet.columns[name].states, dtype=np.uint8)
            for sheet in (self.candidate, self.baseline)
        )
        return ours[self.ours], theirs[self.theirs]

    def gold_changed(self, name: str) -> Flags:
        """For each pair, whether the gold that the metric reads changed."""
        if name not in self.edited:
            return np.zeros(len(self.ours), dtype=bool)
        return self.edited[name][self.ours]

    @property
    def n_gold_changed(self) -> int:
        """How many pairs don't count for some metric, since its gold changed."""
        return int(np.any([self.gold_changed(name) for name in self.edited], axis=0).sum())

    def comparable(self, name: str) -> bool:
        """Whether both sides have the metric, under the same settings and on like evidence."""
        if name not in self.candidate.columns or name not in self.baseline.columns:
            return False
        is_same = self.candidate.spec(name).same_settings(self.baseline.spec(name))
        faults = self.lost_sight_of_prompts, self.lacks_direction, self.was_misread
        return is_same and not any(fault(name) for fault in faults)

    def was_misread(self, name: str) -> bool:
        """Whether one side alone was scored by version 0.1.0, and might score differently now."""
        return was_misread(self.baseline, self.candidate, name) or was_misread(
            self.candidate, self.baseline, name
        )

    def is_open_count(self, name: str) -> bool:
        """Whether either side shows it to be a count with no threshold."""
        return self.candidate.is_open_count(name) or self.baseline.is_open_count(name)

    def lacks_direction(self, name: str) -> bool:
        """Whether it can't be told which way is better."""
        return all(is_direction_unclear(sheet, name) for sheet in (self.candidate, self.baseline))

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

    def _unedited(self, name: str, ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
        if name in self.edited:
            changed = self.gold_changed(name)
            ours[changed] = theirs[changed] = np.nan
        return ours, theirs


def was_misread(old: ScoreSheet, new: ScoreSheet, name: str) -> bool:
    """Whether `old` was scored by version 0.1.0 and `new` was not, and that may matter."""
    if not has_old_reader(old.spec(name)) or new.spec(name).named is None:
        return False
    return may_be_misread(old.spec(name), old.columns[name].mean, old.answers, new.answers)


def pair(candidate: ScoreSheet, baseline: ScoreSheet) -> Pairing:
    """Pair the items that share an id, and note for each metric where its gold changed."""
    if candidate.ids == baseline.ids and candidate.gold == baseline.gold:
        everything = np.arange(len(candidate.ids))
        return Pairing(candidate, baseline, everything, everything)
    position = dict(zip(baseline.ids, range(len(baseline.ids)), strict=True))
    found = np.array([position.get(id_, -1) for id_ in candidate.ids], dtype=np.intp)
    ours = np.flatnonzero(found >= 0)
    pairing = Pairing(candidate, baseline, ours, found[ours])
    return replace(pairing, edited=_edited_gold(pairing))


def _edited_gold(pairing: Pairing) -> dict[str, Flags]:
    candidate, positions = pairing.candidate, pairing.ours.tolist()
    now, before = candidate.gold.take(positions), pairing.baseline.gold.take(pairing.theirs)
    rows = zip(positions, now, before, strict=True)
    changed = [(at, new, old) for at, new, old in rows if new != old and not is_same_gold(new, old)]
    edited = {}
    for name in candidate.columns:
        parts = _GOLD_READ.get(candidate.spec(name).kind)
        if hit := [at for at, new, old in changed if not is_same_gold(new, old, parts)]:
            edited[name] = np.zeros(len(candidate.ids), dtype=bool)
            edited[name][hit] = True
    return edited
