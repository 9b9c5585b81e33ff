"""The stretches of a corpus in a prompt: its longest matches, less footers and questions."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from opengrade.corpus.excerpts import Excerpts
from opengrade.corpus.index import BLOCK, BlockIndex, Lookup, Match
from opengrade.corpus.reading import Corpus
from opengrade.evidence.matching import PASSAGE, SHORT, squash
from opengrade.models.documents import CORPUS_IDS, Document

_FEW = 4
"""A text that more sources share is a footer."""
_WHOLE = 20
"""The letters from which a whole document counts, though it is too short for a passage."""
_CHANCE = 24
"""How far one of a great many pages may go on, by chance, as the prompt does beside a footer."""
_WIDE = 0xE0
"""The first byte of UTF-8 from which a character, as in Chinese, says as much as two letters."""
_CONTINUING = bytes(range(0x80, 0xC0))
_NARROW = bytes(range(_WIDE))


class Stretch(NamedTuple):
    """A part of the corpus, and where it stands in a squashed prompt."""

    start: int
    end: int
    document: Document


class StretchFinder:
    """An indexed corpus."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self._documents = corpus.documents
        self._index = BlockIndex(squash(document.text) for document in self._documents)
        sources = len({self._source(number) for number in range(len(self._documents))})
        self._many = min(_FEW + 1, max(sources, 3))
        self._excerpts = lru_cache(4096)(lambda number: Excerpts(self._documents[number].text))

    def find(self, prompt: bytes, asked: Iterable[bytes] = ()) -> list[Stretch]:
        """The stretches in a squashed prompt, in order, each once.

        `asked` are squashed texts, such as the question, whose quotations don't count.
        """
        lookup, quoting = Lookup(self._index, prompt), b" ".join(asked)
        matches = [m for m in lookup.matches() if _is_enough(prompt[m.start : m.end], m)]
        own = [m for m in _fewest_covering(matches) if not _is_quoted(prompt, m, quoting)]
        named = {match: self._ids(lookup, match) for match in _without_spare(own, prompt)}
        kept = _without_repeats([match for match, ids in named.items() if ids])
        return [Stretch(m.start, m.end, self._document(m, named[m])) for m in kept]

    def _ids(self, lookup: Lookup, match: Match) -> list[str | None]:
        """The ids of the sources that hold a match. A footer has none."""
        sources = self._sources(lookup, match.start, match.end, match)
        if len(sources) < self._many and not match.is_whole:
            around = self._sources(lookup, *_core(match, _CHANCE), match)
            if len(around) >= self._many:
                return []
            sources = self._sources(lookup, *_core(match, SHORT // 4), match)
        return [] if len(sources) >= self._many else list(dict.fromkeys(sources.values()))

    def _sources(
        self, lookup: Lookup, start: int, end: int, match: Match
    ) -> dict[str | int, str | None]:
        """The sources that hold a part of a match, with their ids, until there are many."""
        sources = {self._source(match.number): self._documents[match.number].id}
        for number in lookup.holders(start, end):
            sources[self._source(number)] = self._documents[number].id
            if len(sources) >= self._many:
                break
        return sources

    def _source(self, number: int) -> str | int:
        return self._documents[number].id or number

    def _document(self, match: Match, ids: list[str | None]) -> Document:
        whole = self._documents[match.number]
        text = whole.text
        if not match.is_whole:
            text = self._excerpts(match.number).cut(match.offset, match.end - match.start)
        metadata = whole.metadata | {CORPUS_IDS: [id_ for id_ in ids if id_ is not None]}
        return Document(whole.id, text, None, metadata, whole.source_id)


def _is_enough(text: bytes, match: Match) -> bool:
    """Whether these bytes of a match are too many to be chance, in any script."""
    letters = len(text)
    if not text.isascii():
        letters = len(text.translate(None, _CONTINUING)) + len(text.translate(None, _NARROW))
    return letters >= (_WHOLE if match.is_whole else PASSAGE)


def _fewest_covering(matches: list[Match]) -> list[Match]:
    """Cover all that is matched, from left to right, each time with what reaches furthest.

    So the chunk that overlaps two neighbours is not found where the prompt holds those two.
    """
    waiting = sorted(matches, reverse=True)
    chosen: list[Match] = []
    reached = 0
    while waiting:
        frontier = max(reached, waiting[-1].start) + SHORT // 4
        candidates = []
        while waiting and waiting[-1].start <= frontier:
            candidates.append(waiting.pop())
        # A letter or two at either end may match by chance, so a whole document has a lead.
        best = max(
            candidates, key=lambda match: (match.end + SHORT // 2 * match.is_whole, -match.start)
        )
        if best.end > reached:
            chosen.append(best)
            reached = best.end
    return chosen


def _without_spare(matches: list[Match], prompt: bytes) -> list[Match]:
    """Drop each match that adds too little to those on either side, the least useful first."""
    kept: list[Match | None] = [None, *matches, None]
    places = range(1, len(kept) - 1)
    for place in sorted(places, key=lambda n: _worth(matches[n - 1])):
        match, before, after = matches[place - 1], kept[place - 1], kept[place + 1]
        start = max(match.start, before.end) if before else match.start
        end = min(match.end, after.start) if after else match.end
        if not _is_enough(prompt[start:end], match):
            kept[place] = None
    return [match for match in kept if match is not None]


def _worth(match: Match) -> tuple[bool, int]:
    return match.is_whole, match.end - match.start


def _is_quoted(prompt: bytes, match: Match, asked: bytes) -> bool:
    """Whether the question or the history accounts for a match, give or take a label."""
    start, end = _core(match, 0 if match.is_whole else SHORT, least=BLOCK)
    return prompt[start:end] in asked


def _core(match: Match, margin: int, least: int = PASSAGE) -> tuple[int, int]:
    """A match less a margin at each end, as far as that leaves `least` bytes."""
    margin = max(min(margin, (match.end - match.start - least) // 2), 0)
    return match.start + margin, match.end - margin


def _without_repeats(matches: list[Match]) -> list[Match]:
    """Drop each match whose text a longer or earlier one has, as when a later call quotes it."""
    shown: dict[int, list[Match]] = {}
    for match in sorted(matches, key=lambda match: (not match.is_whole, match.start - match.end)):
        others = shown.setdefault(match.number, [])
        if not any(_is_within(match, other) for other in others):
            others.append(match)
    return sorted(match for others in shown.values() for match in others)


def _is_within(match: Match, other: Match) -> bool:
    head = other.offset - match.offset
    tail = (match.end - match.start) - (other.end - other.start) - head
    return max(head, 0) + max(tail, 0) < SHORT
