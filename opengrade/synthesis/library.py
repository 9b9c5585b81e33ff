"""Looking through the whole corpus, with no model: who holds a quote, and what is on a subject."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise

from opengrade.metrics.alignment import Text
from opengrade.models.documents import Document
from opengrade.synthesis.passages import Passage, split, worth_asking
from opengrade.synthesis.words import terms


class Library:
    """A corpus as passages."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        by_document = split(documents)
        self.worth_asking = worth_asking(by_document)
        self._statements = {passage.letters for passage in self.worth_asking}
        distinct: dict[str, Passage] = {}
        for passage in chain.from_iterable(by_document):
            distinct.setdefault(passage.letters, passage)
        self._distinct = list(distinct.values())
        self._next = {a: b for passages in by_document for a, b in pairwise(passages)}

    def is_worth_asking(self, passage: Passage) -> bool:
        """Whether a passage states something, unlike a menu or a footer."""
        return passage.letters in self._statements

    def surroundings(self, passage: Passage) -> str:
        """A passage with the text before it and after it, where an answer may go on."""
        after = self._next[passage].text if passage in self._next else ""
        return f"{passage.lead_in} {passage.text} {after}".strip()

    def sources_of(self, passage: Passage) -> list[str]:
        """The ids of all documents that hold a passage, whatever its case and punctuation there."""
        holders = (id_ for id_, letters in self._letters if passage.letters in letters)
        return list(dict.fromkeys(holders))

    def search(self, text: str, limit: int) -> list[Passage]:
        """The passages that share the most with a text, best first. A rare word counts for more."""
        scores: dict[int, float] = defaultdict(float)
        for term in sorted(terms(text)):
            places = self._places.get(term, ())
            rarity = math.log(1 + len(self._distinct) / (len(places) or 1)) ** 2
            for place in places:
                scores[place] += rarity
        return [
            self._distinct[place] for place in heapq.nlargest(limit, scores, scores.__getitem__)
        ]

    @cached_property
    def _letters(self) -> list[tuple[str, str]]:
        return [(each.id, Text(each.text or "").letters) for each in self._documents if each.id]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """For each term, the passages that have it in their text or their title."""
        places = defaultdict(list)
        for place, passage in enumerate(self._distinct):
            for term in terms(f"{passage.title} {passage.text}"):
                places[term].append(place)
        return places
