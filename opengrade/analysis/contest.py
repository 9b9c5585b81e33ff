"""Which runs of a sweep can't be told from the best, and which need not go on.

The true best is lost only if one of the others seems to beat it. So the tests allow for the number
of those others, and not for every pair (Hsu's comparisons with the best, by Bonferroni's bound).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from opengrade.analysis.columns import Numbers
from opengrade.analysis.conversations import caution
from opengrade.analysis.pairing import pair
from opengrade.analysis.ranking import flattering_errors, standing, value_of
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats, is_bounded
from opengrade.analysis.verdicts import MIN_PAIRS
from opengrade.stats.intervals import ALPHA, Floats
from opengrade.stats.margins import lowest_gain
from opengrade.stats.paired import above_quantile, paired_test

_PERCENTILES = {"opengrade.latency_p50_ms": 0.5, "opengrade.latency_p95_ms": 0.95}
_ERROR_RATE = "opengrade.error_rate"
_MOST_RIVALS = 3
_DUEL_FAMILY, _DUEL_LOOK_FAMILY = 1.3, 5
"""Either of two equal runs may win by luck, early or at the end. So the last test takes 3.8% and
the early looks share 1%. With more runs a winner must beat several, which luck seldom does."""


@dataclass(frozen=True)
class Contest:
    """Runs of one sweep, compared on one metric."""

    metric: str
    lower: bool
    n_runs: int

    def is_tied(self, sheet: ScoreSheet, best: ScoreSheet) -> bool:
        """Whether a run may be the true best. A number with no items behind it must be equal."""
        if self._per_item(sheet) is None or self._per_item(best) is None:
            return value_of(sheet, self.metric) == value_of(best, self.metric)
        if self.metric != _ERROR_RATE and self._errors(sheet) > self._errors(best):
            return False
        return not self._is_beaten(sheet, best, self._n_others)

    def worse_by(self, sheet: ScoreSheet, tied: Sequence[ScoreSheet]) -> float | None:
        """The most that a run's true mean may fall short of the best, which is one of `tied`.

        None if that can't be told: the metric is no mean of items, or too few of them pair.
        """
        if self.metric not in sheet.columns or self._errors(sheet):
            return None
        found = [self._paired(sheet, rival) for rival in self._strongest_rivals(sheet, tied)]
        pairs = [values for values in found if values is not None]
        if len(pairs) < len(found):
            return None
        if not pairs:
            return 0.0
        family = self._n_others * caution(sheet.conversations)
        limits = [paired_test(*values, family).ci_low for values in pairs]
        lowest = min(limits)
        if is_bounded(sheet, self.metric) and is_bounded(tied[0], self.metric):
            ours, theirs = pairs[limits.index(lowest)]
            lowest = min(lowest, lowest_gain(ours - theirs, self._n_others))
        return max(0.0, -lowest)

    def hopeless(self, sheets: Sequence[ScoreSheet], n_looks: int) -> list[bool]:
        """For each run, whether one that ranks above it is clearly better on the items so far.

        The true best is called hopeless with a chance of at most 5%, over all its rivals and all
        `n_looks` looks. Only one tail of each two-sided test can do that, hence the half.
        """
        family = n_looks * (_DUEL_LOOK_FAMILY if self.n_runs == 2 else self._n_others / 2)
        scored = [sheet for sheet in sheets if value_of(sheet, self.metric) is not None]
        ranked = sorted(scored, key=lambda sheet: standing(sheet, self.metric, self.lower))
        beaten = {
            id(sheet)
            for place, sheet in enumerate(ranked)
            if any(self._is_beaten(sheet, rival, math.ceil(family)) for rival in ranked[:place])
        }
        return [id(sheet) in beaten for sheet in sheets]

    @property
    def _n_others(self) -> float:
        return max(_DUEL_FAMILY, self.n_runs - 1)

    def _strongest_rivals(self, sheet: ScoreSheet, tied: Sequence[ScoreSheet]) -> list[ScoreSheet]:
        """Of many rivals, the few that may lead a run by most, on a quick normal estimate."""
        rivals = [rival for rival in tied if rival is not sheet]
        if len(rivals) <= _MOST_RIVALS or any(len(r.ids) != len(sheet.ids) for r in rivals):
            return rivals
        leads = np.array([floats(rival.columns[self.metric].values) for rival in rivals])
        leads -= floats(sheet.columns[self.metric].values)
        leads = np.nan_to_num(-leads if self.lower else leads)
        deviates = -special.ndtri(ALPHA / 2 / self._n_others)
        most = leads.mean(axis=1) + deviates * leads.std(axis=1) / math.sqrt(len(sheet.ids) or 1)
        return [rivals[at] for at in np.argsort(-most)[:_MOST_RIVALS]]

    def _errors(self, sheet: ScoreSheet) -> float:
        return flattering_errors(sheet, self.metric, self.lower)

    def _is_beaten(self, sheet: ScoreSheet, rival: ScoreSheet, family: float) -> bool:
        if (values := self._paired(sheet, rival)) is None:
            return False
        test = paired_test(*values, family * caution(sheet.conversations))
        return test.significant and test.delta < 0

    def _paired(self, sheet: ScoreSheet, rival: ScoreSheet) -> tuple[Floats, Floats] | None:
        """Both runs' values, in the order in which their difference is the gain of `sheet`."""
        ours, theirs = self._per_item(sheet), self._per_item(rival)
        if ours is None or theirs is None:
            return None
        if not sheet.spec(self.metric).same_settings(rival.spec(self.metric)):
            return None
        pairing = pair(sheet, rival)
        values = pairing.take(ours, theirs)
        if len(pairing.per_unit(*values)[0]) < MIN_PAIRS:
            return None
        if self.metric in _PERCENTILES:
            known = ~np.isnan(values[0] + values[1])
            past = above_quantile(values[0][known], values[1][known], _PERCENTILES[self.metric])
            values[0][known], values[1][known] = past
        values = pairing.per_unit(*values)
        return (values[1], values[0]) if self.lower else values

    def _per_item(self, sheet: ScoreSheet) -> "Numbers | None":
        if self.metric in sheet.columns:
            return sheet.columns[self.metric].values
        if self.metric in _PERCENTILES:
            return sheet.usage.get("latency_ms")
        return sheet.failed if self.metric == _ERROR_RATE else None
