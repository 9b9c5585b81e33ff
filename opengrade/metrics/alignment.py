"""What a quote and a document have in common, letter for letter.

Texts are compared as their letters and digits alone, since splitters and parsers change spacing
and punctuation. The work grows with the length of the documents, not with that times the quotes'.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

_SEED = 8
MIN_RUN = 2 * _SEED - 1
"""Any shared stretch of this many letters contains a seed."""
_PLACES = 8
"""How many places of a seed in one quote are tried. It bounds the work on repetitive text."""
_MAX_GAP = 40
_DIGITS = re.compile(r"(?:[.,]?\d)+")
_AGREED = 4
"""Letters that must agree past two figures, for these to stand in the same sentence."""
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


class _Folding(dict[int, str]):
    """A character as it is compared, with a space wherever a word may end."""

    def __missing__(self, code: int) -> str:
        forms = unicodedata.normalize("NFKC", chr(code)).casefold()
        self[code] = folded = "".join(map(_fold, forms))
        return folded


def _fold(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # soft hyphens and the like are invisible
        return ""
    if category[0] not in "LMNS" or character in "|`":
        return " "
    if unicodedata.east_asian_width(character) == "W":
        # An ideograph says as much as three letters, so one set of lengths serves every script.
        return f" {character * 3} "
    alone = category[0] == "S" or unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    return f" {character} " if alone else character


_FOLDING = _Folding()


class Run(NamedTuple):
    """Letters that are at `start` in the quote and at `at` in the document."""

    start: int
    at: int
    length: int


class Text:
    def __init__(self, text: str) -> None:
        self.spaced = " ".join(unicodedata.normalize("NFC", text).split())
        self._words = self.spaced.translate(_FOLDING)
        self.letters = self._words.replace(" ", "")

    def find(self, quote: "Text", *, likely: bool) -> int:
        """Where the whole quote is, or -1. A short one must not be part of a longer word."""
        if len(quote.letters) >= MIN_RUN:
            return self.letters.find(quote.letters) if likely else -1
        match = quote.letters in self.letters and quote._as_words.search(self._words)
        return match.start() - self._words.count(" ", 0, match.start()) if match else -1

    def scraps_of(self, quote: "Text") -> Iterator[Run]:
        """The first or last few words of a quote that a border cut off, or a tiny chunk of it."""
        first, last = self._edges
        letters = quote.letters
        if letters.startswith(last):
            length = max(len(edge) for edge in last if letters.startswith(edge))
            yield Run(0, len(self.letters) - length, length)
        if letters.endswith(first):
            length = max(len(edge) for edge in first if letters.endswith(edge))
            yield Run(len(letters) - length, 0, length)
        if 0 < len(self.letters) < MIN_RUN and (start := letters.find(self.letters)) >= 0:
            yield Run(start, 0, len(self.letters))

    def span(self, run: Run, document: "Text") -> tuple[int, int]:
        """A run's characters in this quote, with the marks at a border that the document has."""
        places, after = self._places, run.start + run.length
        start, end = places[run.start], places[after - 1] + 1
        before, behind = document._margins
        if run.start == 0:
            start = 0
        elif run.at == 0:
            start = min(start, max(start - before, places[run.start - 1] + 1))
        if after == len(places):
            end = len(self.spaced)
        elif run.at + run.length == len(document.letters):
            end = max(end, min(end + behind, places[after]))
        return start, end

    def figures_at(self, letters: range) -> set[str]:
        """The digits of each number that one of these letters is part of."""
        return {self._figure_at(letter) for letter in letters if self.letters[letter].isdecimal()}

    def _figure_at(self, letter: int) -> str:
        place = self._places[letter]
        before = _DIGITS.match(self.spaced[max(place - _MAX_GAP, 0) : place][::-1])
        after = _DIGITS.match(self.spaced, place, place + _MAX_GAP)
        digits = (before[0][::-1] if before else "") + (after[0] if after else "")
        return unicodedata.normalize("NFKC", re.sub(r"\D", "", digits))

    @cached_property
    def _places(self) -> list[int]:
        """Where each letter is among the characters."""
        return [i for i, c in enumerate(self.spaced) for each in _FOLDING[ord(c)] if each != " "]

    @cached_property
    def _margins(self) -> tuple[int, int]:
        return _marks_before_letter(self.spaced), _marks_before_letter(reversed(self.spaced))

    @cached_property
    def _as_words(self) -> re.Pattern[str]:
        words = " +".join(map(re.escape, self._words.split()))
        return re.compile(rf"(?<!\S){words}(?!\S)")

    @cached_property
    def _edges(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The first word, the first two and so on while too short for a seed; the last likewise."""
        window = 4 * MIN_RUN
        return (
            tuple(_openings(self._words[:window])),
            tuple(edge[::-1] for edge in _openings(self._words[: -window - 1 : -1])),
        )


def _openings(words: str) -> Iterator[str]:
    joined = ""
    for word in words.split():
        if len(joined := joined + word) >= MIN_RUN:
            return
        yield joined


def _marks_before_letter(characters: Iterable[str]) -> int:
    return sum(1 for _ in takewhile(lambda c: not _FOLDING[ord(c)].strip(), characters))


class RunFinder:
    """Looks up every eighth stretch of a document among all stretches of the quotes."""

    def __init__(self, quotes: Sequence[str]) -> None:
        self._quotes = quotes
        self._seeds: dict[str, dict[int, list[int]]] = {}
        for index, quote in enumerate(quotes):
            for start in range(len(quote) - _SEED + 1):
                seed = quote[start : start + _SEED]
                starts = self._seeds.setdefault(seed, {}).setdefault(index, [])
                if len(starts) < _PLACES:
                    starts.append(start)

    def runs_in(self, document: str) -> dict[int, list[Run]]:
        """By quote, the longest shared stretch around each seed, in the document's order."""
        seeds = self._seeds
        found: dict[int, list[Run]] = {}
        for at in [i for i in range(0, len(document), _SEED) if document[i : i + _SEED] in seeds]:
            for index, starts in seeds[document[at : at + _SEED]].items():
                runs = found.setdefault(index, [])
                if not runs or runs[-1].at + runs[-1].length < at + _SEED:
                    grown = (_grow(self._quotes[index], document, start, at) for start in starts)
                    runs.append(max(grown, key=lambda run: run.length))
        return found


def _grow(quote: str, document: str, start: int, at: int) -> Run:
    back = _matching(quote, document, start, at, -1)
    return Run(start - back, at - back, back + _matching(quote, document, start, at, 1))


def _matching(quote: str, document: str, start: int, at: int, direction: int) -> int:
    """How many letters agree from these places on, in steps that double while they do."""
    room = min(len(quote) - start, len(document) - at) if direction > 0 else min(start, at)
    count, step = 0, 1
    while step := min(step, room - count):
        shift = count if direction > 0 else -count - step
        if document.startswith(quote[start + shift : start + shift + step], at + shift):
            count, step = count + step, step * 2
        else:
            step //= 2
    return count


def passages(runs: list[Run]) -> list[list[Run]]:
    """Group the runs that follow each other in both texts, with at most a few words between."""
    groups: list[list[Run]] = []
    for run in runs:
        group = next((g for g in groups[:-4:-1] if _continues(g[-1], run)), None)
        if group is None:
            groups.append([run])
            continue
        last = group[-1]
        overlap = max(last.start + last.length - run.start, last.at + last.length - run.at, 0)
        if overlap < run.length:
            group.append(Run(run.start + overlap, run.at + overlap, run.length - overlap))
    return groups


def _continues(last: Run, run: Run) -> bool:
    start, at = last.start + last.length, last.at + last.length
    return -_SEED < run.start - start <= _MAX_GAP and -_SEED < run.at - at <= _MAX_GAP


def has_another_figure(passage: list[Run], quote: Text, document: Text) -> bool:
    """Whether a passage is the quote's wording with another figure, and so states another fact.

    A figure that one side only adds, such as a footnote's, is no other figure.
    """
    for ours, theirs in _disputed(passage, quote.letters, document.letters):
        figures = quote.figures_at(ours), document.figures_at(theirs)
        if figures[0] - figures[1] and figures[1] - figures[0]:
            return True
    return False


def _disputed(passage: list[Run], quote: str, document: str) -> Iterator[tuple[range, range]]:
    """The places in both texts of each gap in a passage, and of the digits at each end of a run."""
    for last, run in pairwise(passage):
        yield range(last.start + last.length, run.start), range(last.at + last.length, run.at)
    for run in passage:
        for shift, step in ((0, -1), (run.length - 1, 1)):
            start, at = run.start + shift, run.at + shift
            our_digits, our_rest = _beyond(quote, start, step)
            their_digits, their_rest = _beyond(document, at, step)
            is_cut = not (their_digits or their_rest)
            if (our_digits or their_digits) and not is_cut and their_rest.startswith(our_rest):
                yield (
                    range(start, start + step * (our_digits + 1), step),
                    range(at, at + step * (their_digits + 1), step),
                )


def _beyond(letters: str, at: int, step: int) -> tuple[int, str]:
    """How many digits follow a place in a direction, and the few letters past those."""
    near = (
        letters[at + 1 : at + _MAX_GAP] if step > 0 else letters[max(at - _MAX_GAP, 0) : at][::-1]
    )
    digits = sum(1 for _ in takewhile(str.isdecimal, near))
    return digits, near[digits : digits + _AGREED]
