"""`early_stop=True`: running a sweep in rounds, and stopping what is clearly worse."""

import hashlib
import math
from collections.abc import Sequence

from opengrade.analysis import ranking
from opengrade.analysis.sheet import ScoreSheet
from opengrade.experiments.configuration import Configuration
from opengrade.models.conversations import by_conversation
from opengrade.models.items import DatasetItemResponse
from opengrade.scoring.defaults import RECALL_AT_ALL

_FIRST_ROUND = 20
_GROWTH = 1.4


def run_in_rounds(
    configurations: Sequence[Configuration], items: Sequence[DatasetItemResponse]
) -> None:
    """Run all on the same few items, stop the hopeless, and go on with more items for the rest."""
    units = shuffled(items)
    order, looks = [item for turns in units for item in turns], look_after(len(units))
    running = list(configurations)
    for configuration in running:
        configuration.rotation = running[0].rotation
    for n_units in looks:
        size = sum(map(len, units[:n_units]))
        for configuration in running:
            configuration.run(order[:size])
        sheets = _scores_of(running, order[:size])
        for configuration in _hopeless(sheets, len(configurations), len(looks)):
            configuration.end()
        running = [configuration for configuration in running if configuration.is_open]
        if len(running) < 2:
            break
    run_to_the_end(running, order)


def run_to_the_end(
    configurations: Sequence[Configuration], items: Sequence[DatasetItemResponse]
) -> None:
    """Run each on every item, one after another."""
    for configuration in configurations:
        configuration.run(items)
        if configuration.is_open:
            configuration.end()


def shuffled(items: Sequence[DatasetItemResponse]) -> list[list[DatasetItemResponse]]:
    """Whole conversations, or items alone, in a random order that a resumed sweep has too."""
    return sorted(
        by_conversation(items),
        key=lambda turns: hashlib.sha256(ascii(turns[0].id).encode()).digest(),
    )


def look_after(n_items: int) -> list[int]:
    """The counts of items at which runs are compared. A look near the end could save too little."""
    sizes, size = [], _FIRST_ROUND
    while size * math.sqrt(_GROWTH) < n_items:
        sizes.append(size)
        size = round(size * _GROWTH)
    return sizes


def _scores_of(
    running: Sequence[Configuration], items: Sequence[DatasetItemResponse]
) -> dict[Configuration, ScoreSheet]:
    """The scores of those that still work. If one needs `recall@all`, all get it."""
    sheets = {one: one.scores_on(items, uncut=False) for one in running if one.is_open}
    if any(sheet and RECALL_AT_ALL in sheet.columns for sheet in sheets.values()):
        for one, sheet in sheets.items():
            if sheet and RECALL_AT_ALL not in sheet.columns:
                sheets[one] = one.scores_on(items, uncut=True)
    return {one: sheet for one, sheet in sheets.items() if sheet}


def _hopeless(
    sheets: dict[Configuration, ScoreSheet], n_runs: int, n_looks: int
) -> list[Configuration]:
    from opengrade.analysis.contest import Contest  # loads SciPy

    scores = list(sheets.values())
    metric = ranking.default_metric(scores)
    if metric is None or (lower := ranking.prefers_lower(scores, metric)) is None:
        return []
    verdicts = Contest(metric, lower, n_runs).hopeless(scores, n_looks)
    return [one for one, is_hopeless in zip(sheets, verdicts, strict=True) if is_hopeless]
