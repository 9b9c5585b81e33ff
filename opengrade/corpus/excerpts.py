"""Cutting a part out of a text, given its place in the squashed form."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

from opengrade.evidence.matching import squash

_PIECE = re.compile(r".{1,500}\S{0,500}", re.DOTALL)
_SPACED_LETTER = r"[^\W_\u0e00-\u0eff\u2e80-\ud7ff\uf900-\uffef]"
"""A letter or digit of a script that puts spaces between words."""
_INSIDE_WORD = re.compile(_SPACED_LETTER * 2)
_REST_OF_WORD = re.compile(rf"{_SPACED_LETTER}{{1,20}}(?!{_SPACED_LETTER})[\W_]*")
_MARKS = re.compile(r"[^\w\s]{0,4}")
_NEARBY = 100


class Excerpts:
    """One text, with the squashed sizes of its pieces, so that a long one is squashed only once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [*(piece.start() for piece in _PIECE.finditer(text)), len(text)]
        sizes = (len(squash(piece)) for piece in _PIECE.findall(text))
        self._sizes_before = [0, *accumulate(sizes)]

    def cut(self, offset: int, size: int) -> str:
        """The words that these squashed bytes cover whole, with the marks that cling to them."""
        text = self._text
        start, end = self._place_after(offset + 1) - 1, self._place_after(offset + size)
        start += self._to_word(text[start : start + _NEARBY], text[max(start - 1, 0) : start])
        end -= self._to_word(text[max(end - _NEARBY, 0) : end][::-1], text[end : end + 1])
        before, after = text[max(start - 4, 0) : start][::-1], text[end : end + 4]
        return text[start - _marks(before) : end + _marks(after)]

    def _place_after(self, count: int) -> int:
        """The length of the shortest opening of the text that has so many squashed bytes."""
        piece = bisect_right(self._sizes_before, count - 1, hi=len(self._starts) - 1) - 1
        start, end = self._starts[piece : piece + 2]
        wanted = count - self._sizes_before[piece]
        ends = range(start, end)
        return start + bisect_left(ends, wanted, key=lambda at: len(squash(self._text[start:at])))

    @staticmethod
    def _to_word(inward: str, outside: str) -> int:
        """How far in the first whole word is. Part of a word may have matched by chance."""
        rest = _REST_OF_WORD.match(inward) if _INSIDE_WORD.match(outside + inward[:1]) else None
        return rest.end() if rest else 0


def _marks(outward: str) -> int:
    found = _MARKS.match(outward)
    return found.end() if found else 0
