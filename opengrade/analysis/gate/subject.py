"""What the rules are applied to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from opengrade.analysis.columns import LACKING, SKIPPED
from opengrade.analysis.gate.policy import Policy
from opengrade.analysis.groups import group_items
from opengrade.analysis.pairing import Pairing, pair
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import Positions
from opengrade.models.items import DatasetItemResponse, is_unanswerable


@dataclass(frozen=True)
class Scope:
    """All the items, or one group's."""

    prefix: str = ""
    """What the names of its checks start with."""
    positions: Positions | None = None

    def states(self, sheet: ScoreSheet, name: str) -> bytes:
        states = sheet.columns[name].states
        if self.positions is None:
            return states
        return np.frombuffer(states, dtype=np.uint8)[self.positions].tobytes()

    def run_states(self, sheet: ScoreSheet, name: str, without: Sequence[int]) -> Counter[int]:
        """How many runs ended in each state, leaving out the items at the positions `without`."""
        column, is_member = sheet.columns[name], np.zeros(len(sheet.ids), dtype=bool)
        is_member[slice(None) if self.positions is None else self.positions] = True
        is_member[list(without)] = False
        states = np.frombuffer(column.states, dtype=np.uint8)[is_member].tobytes()
        counts = Counter(states * sheet.experiment.repeats)
        for at, state in column.gaps:
            if is_member[at]:
                counts[column.states[at]] -= 1
                counts[state] += 1
        return counts

    def part_of(self, pairing: Pairing) -> Pairing:
        return pairing if self.positions is None else pairing.within(self.positions.tolist())

    def n_gradable(self, sheet: ScoreSheet, name: str) -> int:
        """The items for which the dataset has what the metric needs."""
        states = self.states(sheet, name)
        return len(states) - states.count(LACKING)


@dataclass(frozen=True)
class Subject:
    """An experiment, its baseline, and the policy that they are held to."""

    policy: Policy
    sheet: ScoreSheet
    items: Sequence[DatasetItemResponse]
    """In the sheet's order."""
    baseline: ScoreSheet | None

    @cached_property
    def shared(self) -> Pairing | None:
        """The items that it shares with a finished baseline, however few."""
        if self.baseline is None or self.baseline.why_unfinished():
            return None
        return pair(self.sheet, self.baseline)

    @cached_property
    def pairing(self) -> Pairing | str:
        """The pairs or, if the baseline is no yardstick, the reason."""
        if self.baseline is None:
            return "there is no baseline"
        ours, theirs = self.sheet.experiment, self.baseline.experiment
        shorter, longer = sorted([ours.name, theirs.name])
        if ours.created_at == theirs.created_at and longer.startswith(shorter):
            return "the baseline is this very experiment, or its export"
        if (pairing := self.shared) is None:
            return f"the baseline is not finished ({self.baseline.why_unfinished()})"
        if not len(pairing.ours):
            return "no item is in the baseline"
        if 2 * pairing.failed()[1].sum() > len(pairing.ours):
            return "the baseline's task failed on most items"
        return pairing

    @cached_property
    def in_use(self) -> list[str]:
        """The metrics that a rule covers unless it lists its own.

        Left out are those that only inform, and those of a default set that apply nowhere.
        """
        idle = bytes([LACKING, SKIPPED])
        return [
            name
            for name, column in self.sheet.columns.items()
            if not self.sheet.spec(name).only_informs
            if self._had_scores(name) or column.states.strip(idle) or self._was_expected(name)
        ]

    @cached_property
    def compared(self) -> list[str]:
        """What a regression rule covers. A metric that went missing is among them."""
        if self.policy.regression and self.policy.regression.metrics:
            return self.policy.regression.metrics
        before = map(self.baseline.spec, self.baseline.columns) if self.baseline else ()
        names = [spec.name for spec in before if not spec.only_informs]
        gone = [name for name in names if self._had_scores(name) and name not in self.sheet.columns]
        return [*self.in_use, *gone]

    @cached_property
    def gated(self) -> list[str]:
        """The experiment's metrics that some rule reads on all the items."""
        policy, groups = self.policy, self.policy.groups
        names = policy.named_metrics()
        if policy.regression or (groups and groups.max_delta is not None and not groups.metrics):
            names += [name for name in self.compared if not self.is_new_default(name)]
        elif not policy.has_rules and policy.evaluate.promote:
            names += self.in_use
        return [name for name in dict.fromkeys(names) if name in self.sheet.columns]

    @cached_property
    def relied_on(self) -> list[str]:
        """The gated metrics, and all the others if a rule goes by the items and names none."""
        critical = self.policy.critical
        if (critical and not critical.metrics) or (self.policy.has_rules and not self.gated):
            return list(dict.fromkeys([*self.gated, *self.in_use]))
        return self.gated

    @cached_property
    def gated_groups(self) -> list[tuple[str, Scope]]:
        """Each metric that is gated by group, with each group that is large enough for it."""
        if (rule := self.policy.groups) is None:
            return []
        pairs = product(rule.metrics or self.gated, self.groups)
        return [(n, g) for n, g in pairs if g.n_gradable(self.sheet, n) >= rule.min_items]

    def is_named(self, name: str) -> bool:
        """Whether the user asked for the metric, in the policy or in `metrics=`."""
        return name in self.policy.named_metrics() or self.sheet.spec(name).named is not False

    def is_new_default(self, name: str) -> bool:
        """Whether it is a default metric that the baseline has no scores on."""
        return not (self.baseline is None or self.is_named(name) or self._had_scores(name))

    def may_decline(self, position: int) -> bool:
        """Whether the item is unanswerable, so that a reply with nothing to score is right."""
        return is_unanswerable(self.items[position]) and self.sheet.failed[position] == 0

    def rightly_declined(self, name: str) -> list[int]:
        """The positions of the unanswerable items that left the metric nothing to score."""
        if self.sheet.spec(name).is_budget:
            return []
        states = np.frombuffer(self.sheet.columns[name].states, dtype=np.uint8)
        return list(filter(self.may_decline, np.flatnonzero(states == SKIPPED).tolist()))

    @cached_property
    def groups(self) -> list[Scope]:
        if self.policy.groups is None:
            return []
        members = group_items(self.items, self.policy.groups.by).members
        return [Scope(f"groups.{v}.", np.array(at, dtype=np.intp)) for v, at in members.items()]

    def _had_scores(self, name: str) -> bool:
        column = self.baseline.columns.get(name) if self.baseline else None
        return column is not None and column.mean is not None

    def _was_expected(self, name: str) -> bool:
        """Whether it was skipped for what the app did, or is a budget that the user named."""
        spec, states = self.sheet.spec(name), self.sheet.columns[name].states
        saw_retrieval = self.sheet.experiment.retrieval_seen is not False
        return SKIPPED in states and (
            spec.kind == "custom"
            or (spec.aspect == "answer" and saw_retrieval)
            or (spec.is_budget and bool(spec.named))
        )
