"""What each parameter of a sweep does, from the configurations that differ in it alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opengrade.analysis.conversations import caution
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats, per_unit
from opengrade.analysis.verdicts import MIN_PAIRS
from opengrade.stats.intervals import Floats
from opengrade.stats.paired import paired_test

Setting = tuple[Mapping[str, str], ScoreSheet]
"""A configuration, with a distinct text for each value of a parameter, and its scores."""
_Pairs = list[tuple[ScoreSheet, ScoreSheet]]


@dataclass(frozen=True)
class Effect:
    """The change in a metric's mean when one parameter goes from `before` to `after`."""

    param: str
    before: str
    after: str
    delta: float
    ci_low: float
    ci_high: float
    """With `ci_low`, a 95% interval that allows for the number of effects."""
    is_clear: bool
    n_pairs: int
    """How many pairs of configurations differ in just this."""
    n_items: int


def effects(settings: Sequence[Setting], metric: str) -> list[Effect]:
    """Compare each value of each parameter with its first. All runs must be of one dataset."""
    found = [(step, len(pairs), _item_means(pairs, metric)) for step, pairs in _steps(settings)]
    found = [entry for entry in found if len(entry[2][0]) >= MIN_PAIRS]
    family = len(found) * caution(*(sheet.conversations for _, sheet in settings))
    listed = []
    for step, n_pairs, (after, before) in found:
        test = paired_test(after, before, family)
        interval = test.ci_low, test.ci_high
        listed.append(Effect(*step, test.delta, *interval, test.significant, n_pairs, len(after)))
    return listed


def _steps(settings: Sequence[Setting]) -> Iterator[tuple[tuple[str, str, str], _Pairs]]:
    """Each change of one parameter, with the runs after and before it."""
    for param in settings[0][0] if settings else ():
        alike: dict[frozenset[tuple[str, str]], dict[str, ScoreSheet]] = {}
        for params, sheet in settings:
            others = frozenset(item for item in params.items() if item[0] != param)
            alike.setdefault(others, {}).setdefault(params[param], sheet)
        values = list(dict.fromkeys(params[param] for params, _ in settings))
        for place, after in enumerate(values):
            # `variants` may pair a value only with one that is not the first.
            for before in values[:place]:
                having_both = (runs for runs in alike.values() if after in runs and before in runs)
                if pairs := [(runs[after], runs[before]) for runs in having_both]:
                    yield (param, before, after), pairs
                    break


def _item_means(pairs: _Pairs, metric: str) -> tuple[Floats, Floats]:
    """Each item's mean score over the pairs, after and before. A conversation's turns are one.

    Only items that every run reached count: later ones would leave out the runs that did badly.
    """
    scores = np.array([[floats(sheet.columns[metric].values) for sheet in pair] for pair in pairs])
    missing = np.isnan([floats(sheet.failed) for pair in pairs for sheet in pair]).any(axis=0)
    known = ~np.isnan(scores).any(axis=1, keepdims=True)
    counts = known.sum(axis=0)[0]
    kept = (counts > 0) & ~missing
    after, before = np.where(known, scores, 0).sum(axis=0)[:, kept] / counts[kept]
    sheet, positions = pairs[0][0], np.flatnonzero(kept)
    return per_unit(sheet, after, positions), per_unit(sheet, before, positions)
