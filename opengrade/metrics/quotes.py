"""Finding quoted evidence in retrieved text, however that text was chunked.

A document holds the part of a quote that it shares with it for a reason: the whole quote, a part
that the document's own start or end cuts off, or a stretch too long to be chance. A stock phrase
in the middle of other text is not such a part.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from opengrade.metrics.alignment import MIN_RUN, Run, RunFinder, Text, has_another_figure, passages

FOUND_AT = 0.8
_ELLIPSIS = re.compile(r"\. ?\. ?\.|…")
_ALL_OF_IT = 0.95
_UNUSUAL = 40
"""Letters in a row: about eight words."""
_BEYOND_CHANCE = 100
"""About twenty words."""


@dataclass(frozen=True, slots=True)
class QuoteMatch:
    ranks: list[int | None]
    """For each quote, the rank (from 1) at which the top documents first hold 80% of it."""
    evidence: list[int]
    """For each document, its characters that are quoted and that no earlier document held."""
    sizes: list[int]
    """For each document, all its characters. A stretch of white space counts as one."""
    sources: list[list[int]]
    """For each quote that was found, the ranks of the documents that made it up; else empty."""


def locate_quotes(quotes: Sequence[str], texts: Sequence[str]) -> QuoteMatch:
    """Look for each quote in a ranked list of texts, ignoring case, spacing and punctuation.

    A rank depends only on the documents up to it. At a cutoff k, with "found" meaning rank <= k:

    - Hit, recall and MRR read `ranks`, one gold unit to a quote.
    - Precision is the number of distinct `sources` of the found quotes, over k.
    - MAP is the mean over all quotes of that precision at the quote's own rank, or 0 if not found.
    - nDCG gives a gain of 1 to each distinct rank of a found quote. The ideal list has as many
      gains, plus one for each quote not found, up to k.

    None of these can exceed 1, a chunk that holds two quotes loses nothing by it, and with one
    whole quote to a document they are the usual metrics. For the share of evidence at k, pass the
    top k texts and divide the sum of `evidence` by that of `sizes`.
    """
    wholes = [_Search(quote) for quote in quotes]
    pieces = [_pieces(quote) for quote in quotes]
    searches = [*wholes, *chain.from_iterable(pieces)]
    finder = RunFinder([search.quote.letters for search in searches])
    sizes = []
    for rank, text in enumerate(texts, 1):
        document = Text(text)
        sizes.append(len(document.spaced))
        runs = finder.runs_in(document.letters)
        for index, search in enumerate(searches):
            search.read(rank, document, runs.get(index, []))
    found = list(map(_found_first, wholes, pieces))
    credits = [credit for group in found for search in group for credit in search.credits()]
    return QuoteMatch(
        [max(search.rank or 0 for search in group) or None for group in found],
        _evidence(credits, sizes),
        sizes,
        [sorted({rank for search in group for rank in search.sources}) for group in found],
    )


def _pieces(quote: str) -> list["_Search"]:
    """The parts of a quote that an ellipsis shortens, unless all are short enough to be chance."""
    texts = _ELLIPSIS.split(quote)
    if len(texts) == 1:
        return []
    pieces = [piece for piece in map(_Search, texts) if piece.quote.letters]
    return pieces if any(len(piece.quote.letters) >= MIN_RUN for piece in pieces) else []


def _found_first(whole: "_Search", pieces: list["_Search"]) -> list["_Search"]:
    """The pieces if all of them were found before the whole quote was, else the whole."""
    ranks = [piece.rank or math.inf for piece in pieces]
    return pieces if max(ranks, default=math.inf) < (whole.rank or math.inf) else [whole]


class _Part(NamedTuple):
    """Some of a quote in one document."""

    rank: int
    run: Run
    span: tuple[int, int]
    """Its characters in the quote, with the punctuation that the document has around it."""
    sure: bool
    """Whether it is evidence by itself."""
    cut: bool
    """Whether it stops only where the quote or the document does."""


class _Credit(NamedTuple):
    rank: int
    run: Run
    characters: int


class _Search:
    """One quote, and how much of it the documents so far have held."""

    def __init__(self, quote: str) -> None:
        self.quote = Text(quote)
        self.rank: int | None = None
        self.sources: list[int] = []
        self._size = len(self.quote.spaced)
        self._parts: list[_Part] = []
        # The letters that sure parts cover; those and cut parts; all parts.
        self._sure, self._cut, self._any = (bytearray(len(self.quote.letters)) for _ in range(3))

    def read(self, rank: int, document: Text, runs: list[Run]) -> None:
        if self.rank is not None and 0 not in self._sure:
            return
        if not self.quote.letters:
            if self._size and self.quote.spaced in document.spaced:
                self.rank, self.sources = rank, [rank]
            return
        known = len(self._parts)
        for run, sure, cut in self._runs_in(document, runs):
            if (sure or self.rank is None) and self._is_new(run, sure, cut):
                self._parts.append(_Part(rank, run, self.quote.span(run, document), sure, cut))
        is_near = len(self._parts) > known and 2 * self._any.count(1) > len(self._any)
        if self.rank is None and is_near and (parts := self._enough()):
            self.rank = rank
            self._parts += [part._replace(sure=True) for part in parts if not part.sure]
            self.sources = sorted({credit.rank for credit in self.credits()})

    def _runs_in(self, document: Text, runs: list[Run]) -> Iterator[tuple[Run, bool, bool]]:
        """Each run that may be evidence, and whether it is sure and cut."""
        length, end = len(self.quote.letters), len(document.letters)
        whole = Run(0, document.find(self.quote, likely=bool(runs)), length)
        if whole.at >= 0 and not has_another_figure([whole], self.quote, document):
            yield whole, True, True
            return
        for passage in passages(runs):
            if has_another_figure(passage, self.quote, document):
                continue
            first, last = passage[0], passage[-1]
            at_start = first.start == 0 or first.at == 0
            at_end = last.start + last.length == length or last.at + last.length == end
            shared = sum(run.length for run in passage)
            if length < MIN_RUN or not (at_start or at_end or shared >= MIN_RUN):
                continue
            spans = [self.quote.span(run, document) for run in passage]
            is_most = sum(stop - start for start, stop in spans) >= FOUND_AT * self._size
            cut = at_start and at_end
            sure = is_most or shared >= _BEYOND_CHANCE or (cut and shared >= MIN_RUN)
            if sure or at_start or at_end or shared >= _UNUSUAL:
                yield from ((run, sure, cut) for run in passage)
        yield from ((run, False, True) for run in document.scraps_of(self.quote))

    def _is_new(self, run: Run, sure: bool, cut: bool) -> bool:
        masks = [self._sure, self._cut, self._any][0 if sure else 1 if cut else 2 :]
        if masks[0].find(0, run.start, run.start + run.length) < 0:
            return False
        for mask in masks:
            mask[run.start : run.start + run.length] = b"\1" * run.length
        return True

    def _enough(self) -> list[_Part]:
        """The parts by which the quote is found, or none.

        A word or two at a border counts where it joins another part. A part in the middle of a
        chunk, as under a heading, counts only where it makes the quote whole.
        """
        sure = [part for part in self._parts if part.sure]
        cut = [part for part in self._parts if part.sure or part.cut]
        ways = [(_stretches(sure), FOUND_AT), (_stretches(cut), FOUND_AT)]
        for joined in _stretches(self._parts):
            if any(part.sure or part.run.length >= _UNUSUAL for part in joined):
                ways.append(([joined], _ALL_OF_IT))
        for stretches, share in ways:
            held = sum(max(p.span[1] for p in joined) - joined[0].span[0] for joined in stretches)
            if held >= share * self._size:
                return [part for joined in stretches for part in joined]
        return []

    def credits(self) -> Iterator[_Credit]:
        """What each sure part added to those before it."""
        seen = bytearray(self._size)
        for part in sorted(part for part in self._parts if part.sure):
            start, end = part.span
            if fresh := seen.count(0, start, end):
                seen[start:end] = b"\1" * (end - start)
                yield _Credit(part.rank, part.run, fresh)


def _stretches(parts: list[_Part]) -> list[list[_Part]]:
    """Group the parts that touch, leaving out any that adds nothing or is unsure and alone."""
    groups: list[list[_Part]] = []
    reached = -1
    for part in sorted(parts, key=lambda p: (p.run.start, -p.run.length, p.rank)):
        end = part.run.start + part.run.length
        if part.run.start > reached:
            groups.append([part])
        elif end > reached or part.sure:
            groups[-1].append(part)
        reached = max(reached, end)
    return [group for group in groups if len(group) > 1 or group[0].sure]


def _evidence(credits: list[_Credit], sizes: list[int]) -> list[int]:
    """Add up each document's credits. Where quotes overlap, the shared text counts once."""
    evidence = [0.0] * len(sizes)
    reached = [0] * len(sizes)
    for rank, run, characters in sorted(credits, key=lambda credit: credit.run.at):
        end = run.at + run.length
        own = max(end - max(run.at, reached[rank - 1]), 0)
        evidence[rank - 1] += characters * own / run.length
        reached[rank - 1] = max(reached[rank - 1], end)
    return [min(round(amount), size) for amount, size in zip(evidence, sizes, strict=True)]
