"""Retrieval metrics on a run: finding the item's gold, ids or quotes, among its documents."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from reprlib import Repr
from typing import Any, NamedTuple

from opengrade.metrics import ranking
from opengrade.metrics.paths import Contested, GoldIds
from opengrade.metrics.prompts import given_texts
from opengrade.metrics.ranking import Found
from opengrade.metrics.scorer import Case
from opengrade.models.items import DatasetItemResponse, gold_grades, gold_groups, gold_quotes
from opengrade.models.scores import ERROR, SKIPPED, Score

Measure = Callable[[Found, int], float]

MAX_LISTED_IDS = 100
"""How many ids a result's metadata lists. The run and the item hold them all."""

N_QUOTES = "n_quotes"
"""Metadata key of a score whose gold was quotes."""

_NO_RETRIEVAL = Score(None, SKIPPED, "No retrieval was seen.")
_NO_TEXT = Score(
    None, ERROR, "The gold is quotes, but the documents have no text. Return their 'text' too."
)
_NO_TEXT_TO_SHARE = Score(None, SKIPPED, "The documents have no text.")
_ID_AND_TEXT = itemgetter("id", "text")
_QUOTED = Repr()
_QUOTED.maxlist, _QUOTED.maxstring = 3, 80


def lacks_gold(item: DatasetItemResponse) -> str | None:
    ids = item.metadata.get("expected_doc_ids")
    has_gold = (ids and type(ids) is list) or gold_quotes(item) or gold_grades(item)
    return None if has_gold else "expected_doc_ids"


def lacks_quotes(item: DatasetItemResponse) -> str | None:
    return None if gold_quotes(item) else "expected_passages"


def has_quotes(item: DatasetItemResponse) -> bool:
    return bool(gold_quotes(item))


def goes_by_quotes(item: DatasetItemResponse, documents: Iterable[tuple[str | None, str]]) -> bool:
    """Whether the item's quotes, not its ids, are the gold for these (id, text) pairs.

    Given both, quotes win, since re-chunking makes ids stale or gives them to other text. Ids
    serve when the app returns nothing but ids.
    """
    if not gold_quotes(item):
        return False
    return not gold_grades(item) or any(text and text != id_ for id_, text in documents)


class _Top(NamedTuple):
    """What the first k results hold, and the metadata that says so."""

    found: Found
    metadata: dict[str, Any]
    explanation: str | None = None
    evidence_share: float | None = None


class _Search:
    """The gold in one list of documents. All the retrieval metrics of a run share it."""

    def __init__(self, item: DatasetItemResponse, documents: list[dict[str, Any]]) -> None:
        self.item, self.documents = item, documents
        self.by_quotes = goes_by_quotes(item, map(_ID_AND_TEXT, documents))
        self.contested: Contested | None = None
        self._cutoffs: dict[int, _Top] = {}

    @classmethod
    def of(cls, case: Case, documents: list[dict[str, Any]]) -> "_Search":
        search: _Search | None = case.memo
        if search is None or search.documents is not documents:
            search = case.memo = cls(case.item, documents)
            search.contested = case.contested_ids
        return search

    @property
    def has_no_text(self) -> bool:
        return bool(self.documents) and not any(document["text"] for document in self.documents)

    def top(self, k: int) -> _Top:
        if k not in self._cutoffs:
            self._cutoffs[k] = self._by_quotes(k) if self.by_quotes else self._by_ids(k)
        return self._cutoffs[k]

    def _by_ids(self, k: int) -> _Top:
        ids, gold = [document["id"] for document in self.documents[:k]], gold_grades(self.item)
        metadata = {
            "k": k,
            "expected_doc_ids": list(gold)[:MAX_LISTED_IDS],
            "retrieved_top_k": ids[:MAX_LISTED_IDS],
        }
        ranked = GoldIds(gold, self.contested).respell(ids)
        if groups := gold_groups(self.item):
            return _Top(ranking.find_groups(list(ranked), groups), metadata)
        return _Top(ranking.find_ids(ranked, gold), metadata)

    def _by_quotes(self, k: int) -> _Top:
        from opengrade.metrics.quotes import locate_quotes

        quotes, documents = gold_quotes(self.item), self.documents[:k]
        match = locate_quotes(quotes, [document["text"] for document in documents])
        metadata = {
            "k": k,
            N_QUOTES: len(quotes),
            "quote_ranks": match.ranks,
            "retrieved_top_k": [document["id"] for document in documents[:MAX_LISTED_IDS]],
        }
        return _Top(
            ranking.find_quotes(match.ranks, match.sources),
            metadata,
            _lost(f"the top {k}", quotes, match.ranks),
            sum(match.evidence) / (sum(match.sizes) or 1),
        )


def at_cutoff(measure: Measure, k: int) -> Callable[[Case], Score]:
    def score(case: Case) -> Score:
        if case.documents is None:
            return _NO_RETRIEVAL
        search = _Search.of(case, case.documents)
        if search.by_quotes and (search.has_no_text or case.unknown_text):
            return Score(None, ERROR, case.unknown_text) if case.unknown_text else _NO_TEXT
        if case.id_conflict and not search.by_quotes:
            return Score(None, ERROR, case.id_conflict)
        found, metadata, explanation, _ = search.top(k)
        if measure is ranking.recall:
            metadata = metadata | {"hits": len(found.ranks), "n_expected": found.n_gold}
        elif measure is ranking.reciprocal_rank:
            metadata = metadata | {"rank": found.ranks[0] if found.ranks else None}
        return Score(measure(found, k), None, explanation, metadata)

    return score


def over_all(measure: Measure) -> Callable[[Case], Score]:
    """A measure of all that reached the answer. Quotes are looked for in the prompts themselves."""

    def score(case: Case) -> Score:
        if has_quotes(case.item) and (texts := given_texts(case)) is not None:
            return _quotes_in_prompts(measure, gold_quotes(case.item), texts)
        return at_cutoff(measure, len(case.documents or ()))(case)

    return score


def _quotes_in_prompts(measure: Measure, quotes: Sequence[str], prompts: list[str]) -> Score:
    from opengrade.metrics.quotes import locate_quotes

    match = locate_quotes(quotes, prompts)
    found = ranking.find_quotes(match.ranks, match.sources)
    metadata = {N_QUOTES: len(quotes), "hits": len(found.ranks), "n_expected": found.n_gold}
    explanation = _lost("the answer prompt", quotes, match.ranks)
    return Score(measure(found, len(prompts)), None, explanation, metadata)


def _lost(place: str, quotes: Sequence[str], ranks: Sequence[int | None]) -> str | None:
    lost = [quote for quote, rank in zip(quotes, ranks, strict=True) if rank is None]
    return f"Not in {place}: {_QUOTED.repr(lost)[1:-1]}" if lost else None


def evidence_share(k: int) -> Callable[[Case], Score]:
    """The share of the top k documents' characters that are quoted. Repeats count once."""

    def score(case: Case) -> Score:
        if case.documents is None:
            return _NO_RETRIEVAL
        search = _Search.of(case, case.documents)
        if case.documents and (search.has_no_text or not search.by_quotes):
            return _NO_TEXT_TO_SHARE
        return Score(search.top(k).evidence_share or 0.0, metadata={"k": k})

    return score
