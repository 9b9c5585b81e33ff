"""Finding documents' texts in a prompt.

Both sides are squashed to their letters and digits in UTF-8, so that escaping, quoting and
spacing don't matter and no script needs word breaks. Lengths are in such bytes: 40 are about
eight English words or thirteen Chinese characters.
"""

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SHORT = 12
"""A text shorter than this may occur anywhere by chance."""
PASSAGE = 32
"""Fewer letters than this are no passage."""
_PART = 40
_OPENING = 20
_MAX_OWNERS = 8
_SIEVE_SIZE = 262_139  # a prime
_ESCAPE = re.compile(r"\\+(?:[nrtf]|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(00[01][0-9a-fA-F]{5}))")
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
_NOT_WORD = re.compile(r"\W+")


class Found(NamedTuple):
    start: int
    end: int
    text: bytes
    """The whole text that this stretch of the prompt comes from."""


def unescaped(text: str) -> str:
    """Undoes what `repr`, JSON and HTML do to a text."""
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return html.unescape(text) if "&" in text else text


def squash(text: str) -> bytes:
    text = unescaped(text)
    if not text.isascii():
        text = _NOT_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())
    return text.encode(errors="ignore").translate(None, _NOT_ALPHANUMERIC).lower()


def _unescape(escape: re.Match[str]) -> str:
    code = int(escape[escape.lastindex], 16) if escape.lastindex else 32
    return chr(code) if code < 0x110000 else " "


def in_order(texts: Iterable[bytes], prompt: bytes) -> bool:
    """Whether the prompt holds all these texts, one after another."""
    position = 0
    for text in texts:
        if (position := prompt.find(text, position)) < 0:
            return False
        position += len(text)
    return True


def occurrences(text: str, prompt: str) -> Iterator[int]:
    """Where a text occurs other than inside a longer word, in a script that has words."""
    start = prompt.find(text)
    while start >= 0:
        end = start + len(text)
        around = prompt[max(start - 1, 0) : start], prompt[end : end + 1]
        if not any(letter.isascii() and letter.isalnum() for letter in around):
            yield start
        start = prompt.find(text, start + 1)


def gaps(found: Iterable[Found], size: int) -> Iterator[tuple[int, int]]:
    """The stretches of a prompt that nothing was found in."""
    position = 0
    for start, end, _ in sorted(found):
        if start > position:
            yield position, start
        position = max(position, end)
    if position < size:
        yield position, size


def blanked(prompt: bytes, found: Iterable[Found]) -> bytes:
    """A prompt with spaces in place of what was found in it."""
    rest = bytearray(prompt)
    for start, end, _ in found:
        rest[start:end] = b" " * (end - start)
    return bytes(rest)


class TextIndex:
    """Squashed texts, to be found in time that grows with the prompt and not with their number."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        """Where a part fits several texts equally well, the one given first wins."""
        self._texts = [text for text in dict.fromkeys(texts) if len(text) >= SHORT]
        self._sorted = sorted(self._texts)
        self._openings = {text[:SHORT] for text in self._texts}
        self._longest = max(map(len, self._texts), default=0)
        self._prefixes = _longest_prefixes(self._sorted)

    def find(self, prompt: bytes) -> list[Found]:
        """Whole texts, and long stretches in what those leave, from left to right."""
        found = list(self.wholes(prompt))
        for start, end in list(gaps(found, len(prompt))) if self._texts else ():
            found += self.parts(prompt, start, end)
        return sorted(found)

    def wholes(self, prompt: bytes) -> Iterator[Found]:
        """Whole texts from left to right, the longest at each place, without overlaps."""
        position, openings = 0, self._openings
        while openings and position <= len(prompt) - SHORT:
            if prompt[position : position + SHORT] in openings and (
                text := self._longest_at(prompt, position)
            ):
                yield Found(position, position + len(text), text)
                position += len(text)
            else:
                position += 1

    def starts(self, prompt: bytes) -> Iterator[tuple[int, bytes]]:
        """Each place at which a text starts, even inside another, with the longest that does."""
        import numpy as np

        windows = np.ndarray(max(len(prompt) - 7, 0), "<u8", prompt, strides=(1,))
        for position in np.flatnonzero(self._sieve[windows % _SIEVE_SIZE]).tolist():
            if prompt[position : position + SHORT] in self._openings and (
                text := self._longest_at(prompt, position)
            ):
                yield position, text

    def opening_of(self, text: bytes) -> bytes:
        """The longest other text that one of the texts starts with. Empty if there is none."""
        index = self._prefixes[bisect_left(self._sorted, text)]
        return self._sorted[index] if index >= 0 else b""

    def parts(self, prompt: bytes, start: int, end: int) -> Iterator[Found]:
        """Long stretches of texts, as truncating or splitting them again leaves."""
        position = start
        while position <= end - SHORT:
            owners = self._blocks.get(prompt[position : position + SHORT], ())
            if 0 < len(owners) <= _MAX_OWNERS and (
                found := _best_part(owners, prompt, position, start, end)
            ):
                yield found
                # The word after a cut may by chance be the one that the next text opens with.
                position = start = max(found.end - SHORT // 2, position + 1)
            else:
                position += 1

    def _longest_at(self, prompt: bytes, position: int) -> bytes | None:
        index = bisect_right(self._sorted, prompt[position : position + self._longest]) - 1
        while index >= 0 and not prompt.startswith(self._sorted[index], position):
            index = self._prefixes[index]
        return self._sorted[index] if index >= 0 else None

    @cached_property
    def _sieve(self) -> "NDArray[np.bool_]":
        """Marks the hash of each text's first eight bytes, which rules out most places at once."""
        import numpy as np

        sieve = np.zeros(_SIEVE_SIZE, bool)
        sieve[[int.from_bytes(text[:8], "little") % _SIEVE_SIZE for text in self._openings]] = True
        return sieve

    @cached_property
    def _blocks(self) -> dict[bytes, list[tuple[bytes, int]]]:
        blocks: dict[bytes, list[tuple[bytes, int]]] = {}
        for text in self._texts:
            for offset in range(0, len(text) - SHORT + 1, SHORT):
                blocks.setdefault(text[offset : offset + SHORT], []).append((text, offset))
        return blocks


def _longest_prefixes(texts: list[bytes]) -> list[int]:
    """For each of these sorted texts, the index of the longest other that it starts with, or -1."""
    prefixes: list[int] = []
    for index, text in enumerate(texts):
        other = index - 1
        while other >= 0 and not text.startswith(texts[other]):
            other = prefixes[other]
        prefixes.append(other)
    return prefixes


def _best_part(
    owners: Iterable[tuple[bytes, int]], prompt: bytes, position: int, start: int, end: int
) -> Found | None:
    """The longest stretch around a shared block. Of overlapping chunks, the one that it opens."""
    best, best_rank = None, (0, 0)
    for text, offset in owners:
        after = _shared(text, offset, prompt, position, min(len(text) - offset, end - position))
        before = _shared(text, offset, prompt, position, -min(offset, position - start))
        size, opens = before + after, before == offset
        enough = _OPENING if opens or 2 * size >= len(text) else _PART
        # A letter or two more may match by chance.
        if size >= enough and (rank := (size + 3 * opens, before - offset)) > best_rank:
            best, best_rank = Found(position - before, position + after, text), rank
    return best


def _shared(text: bytes, offset: int, prompt: bytes, position: int, limit: int) -> int:
    """How many bytes agree from these two places on, or backward if `limit` is negative."""
    sign, size, stride = (1 if limit > 0 else -1), 0, 1
    while stride:
        low, high = sorted((sign * size, sign * (size + stride)))
        if (
            size + stride <= abs(limit)
            and text[offset + low : offset + high] == prompt[position + low : position + high]
        ):
            size, stride = size + stride, stride * 2
        else:
            stride //= 2
    return size
