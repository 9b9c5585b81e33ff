"""Where an item's gold is in each list of documents that a run held."""

from dataclasses import dataclass

from opengrade.metrics.paths import GoldIds
from opengrade.metrics.quotes import locate_quotes
from opengrade.metrics.retrieval import goes_by_quotes
from opengrade.models.documents import Stage
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades, gold_quotes
from opengrade.models.runs import Run

FINAL = "FINAL"
"""The kind of the list that reached the answer step."""


@dataclass(frozen=True)
class MarkedList:
    stage: Stage
    ranks: dict[str, int | None]
    """Each gold id or quote, and the rank at which this list holds it."""
    gold_ranks: frozenset[int]
    """The documents that are gold, or hold a part of a quote that was found."""


def marked_lists(
    item: DatasetItemResponse, run: Run, experiment: ExperimentResponse
) -> list[MarkedList]:
    """The earlier lists, oldest first, then the final one. Gold is what the metrics go by."""
    final = [] if run.documents is None else [Stage("", FINAL, run.documents)]
    stages, field = [*run.stages, *final], experiment.id_field
    seen = ((d.id_at(field), d.text) for stage in stages for d in stage.documents)
    if goes_by_quotes(item, seen):
        return [_by_quotes(stage, gold_quotes(item)) for stage in stages]
    gold = [] if experiment.id_conflict else list(gold_grades(item))
    return [_by_ids(stage, gold, experiment) for stage in stages]


def _by_quotes(stage: Stage, quotes: list[str]) -> MarkedList:
    match = locate_quotes(quotes, [document.text for document in stage.documents])
    sources = frozenset(rank for ranks in match.sources for rank in ranks)
    return MarkedList(stage, dict(zip(quotes, match.ranks, strict=True)), sources)


def _by_ids(stage: Stage, gold: list[str], experiment: ExperimentResponse) -> MarkedList:
    ranks: dict[str, int | None] = dict.fromkeys(gold)
    holders = []
    ids = (document.id_at(experiment.id_field) for document in stage.documents)
    for rank, id_ in enumerate(GoldIds(gold, experiment.contested_ids).respell(ids), 1):
        if id_ in ranks:
            ranks[id_] = ranks[id_] or rank
            holders.append(rank)
    return MarkedList(stage, ranks, frozenset(holders))
