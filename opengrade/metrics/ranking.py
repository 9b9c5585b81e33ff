"""The arithmetic of retrieval metrics, which agrees with trec_eval's.

Every measure takes what was found among the first `k` results. Ranks start at 1.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from math import log2
from typing import NamedTuple


class Found(NamedTuple):
    ranks: Sequence[int]
    """Where each piece of gold was found, ascending. Quotes may share a rank."""
    n_gold: int
    useful: Sequence[int]
    """The ranks of the results that held some of it, ascending."""
    gains: Mapping[int, float]
    """Rank to the grade earned there."""
    grades: Iterable[float]
    """The grades that a perfect ranking would earn."""


def find_ids(ranked: Iterable[str | None], gold: Mapping[str, float]) -> Found:
    """A gold id earns credit once; its repeat keeps its slot."""
    first: dict[str, int] = {}
    for rank, id_ in enumerate(ranked, 1):
        if id_ is not None and id_ in gold and id_ not in first:
            first[id_] = rank
    ranks = list(first.values())
    gains = {rank: gold[id_] for id_, rank in first.items()}
    return Found(ranks, len(gold), ranks, gains, gold.values())


def find_groups(ranked: Sequence[str | None], groups: Sequence[Sequence[str]]) -> Found:
    """A group of alternatives earns credit once, where its first id is. Its others are useful."""
    held = [sorted(ranked.index(id_) + 1 for id_ in group if id_ in ranked) for group in groups]
    return find_quotes([ranks[0] if ranks else None for ranks in held], held)


def find_quotes(quote_ranks: Sequence[int | None], sources: Iterable[Iterable[int]]) -> Found:
    """A chunk that holds two quotes earns one gain, and the perfect ranking needs one fewer."""
    ranks = sorted(filter(None, quote_ranks))
    gains = dict.fromkeys(ranks, 1.0)
    ideal = [1.0] * (len(gains) + len(quote_ranks) - len(ranks))
    return Found(ranks, len(quote_ranks), sorted(set[int]().union(*sources)), gains, ideal)


def hit(found: Found, k: int) -> float:
    """1 when any gold was found. trec_eval calls it `success`."""
    return 1.0 if found.ranks else 0.0


def recall(found: Found, k: int) -> float:
    return len(found.ranks) / found.n_gold


def precision(found: Found, k: int) -> float:
    """Divided by k even when fewer results came back."""
    return bisect_right(found.useful, k) / k


def reciprocal_rank(found: Found, k: int) -> float:
    return 1 / found.ranks[0] if found.ranks else 0.0


def average_precision(found: Found, k: int) -> float:
    """Divided by the count of all gold, like `map_cut`; some libraries use the count found."""
    return sum(precision(found, rank) for rank in found.ranks) / found.n_gold


def ndcg(found: Found, k: int) -> float:
    """The gain is the grade itself, like `ndcg_cut`; some libraries use 2^grade - 1."""
    ideal = sorted(found.grades, reverse=True)[:k]
    return _dcg(found.gains.items()) / _dcg(enumerate(ideal, 1))


def _dcg(gains: Iterable[tuple[int, float]]) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in gains)
