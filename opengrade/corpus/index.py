"""Finding what a text shares with any of many others, in time that does not grow with their number.

Texts are squashed (see `evidence.matching`) and cut into blocks of 16 bytes, whose hashes are
sorted. A shared run of 31 bytes or more holds a whole block, so looking up the 16 bytes at each
position of a prompt finds it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK = 16
_WORD = 8
_RARE = 32
"""A block that occurs more often starts no match. A match still runs through it."""
_MOST_TRIED = 256
_STRIDE = 256
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], dtype=np.uint64)


class Match(NamedTuple):
    """A run of bytes that a prompt shares with one text, as long as it can be made."""

    start: int
    end: int
    number: int
    """The text's position in the index."""
    offset: int
    """Where the run begins in that text."""
    is_whole: bool


class BlockIndex:
    """The blocks of some squashed texts."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        # Zeros fill each text's last block and part it from the next. No prompt has any.
        self.data = bytearray(BLOCK)
        self.starts: list[int] = []
        self.sizes: list[int] = []
        for text in texts:
            self.starts.append(len(self.data))
            self.sizes.append(len(text))
            self.data += text + bytes(BLOCK - len(text) % BLOCK)
        self.data += bytes(BLOCK)
        self.words = np.frombuffer(self.data, dtype="<u8")
        hashes = _hash(self.words[::2], self.words[1::2])
        self.blocks = np.argsort(hashes, kind="stable")
        self.hashes = hashes[self.blocks]
        self._starts = np.array(self.starts)

    def numbers_at(self, places: NDArray[np.intp]) -> list[int]:
        """The texts that these places in `data` belong to."""
        numbers: list[int] = (np.searchsorted(self._starts, places, "right") - 1).tolist()
        return numbers


class Lookup:
    """One squashed prompt, looked up in an index."""

    def __init__(self, index: BlockIndex, prompt: bytes) -> None:
        self._index, self._prompt = index, prompt
        padded = b" " * _WORD + prompt + b" " * (BLOCK + _WORD)
        count = len(padded) - _WORD + 1
        self._words = np.ndarray((count,), "<u8", padded, strides=(1,))
        """The eight bytes that end at each position of the prompt."""
        size = len(prompt)
        hashes = _hash(self._words[_WORD:][:size], self._words[BLOCK:][:size])
        order = np.argsort(hashes)  # Sorted keys are looked up several times faster.
        self._first, self._counts = np.empty(size, np.intp), np.empty(size, np.intp)
        self._first[order] = np.searchsorted(index.hashes, hashes[order])
        self._counts[order] = np.searchsorted(index.hashes, hashes[order], "right")
        self._counts -= self._first

    def matches(self) -> list[Match]:
        """Every match of 31 bytes or more that holds a rare block, and some shorter ones."""
        positions, places = self._seeds()
        reached: dict[int, int] = {}
        found = []
        seeds = zip(
            positions.tolist(), places.tolist(), self._index.numbers_at(places), strict=True
        )
        for position, place, number in seeds:
            if position >= reached.get(place - position, 0):
                found.append(match := self._extend(position, place, number))
                reached[place - position] = match.end
        return found

    def holders(self, start: int, end: int) -> Iterator[int]:
        """The texts that hold this part of the prompt, by its rarest block at each alignment."""
        index, part = self._index, self._prompt[start:end]
        counts = self._counts[start : end - BLOCK + 1].tolist()
        for shift in range(min(BLOCK, len(counts))):
            aligned = counts[shift::BLOCK]
            if count := min(aligned):
                offset = shift + BLOCK * aligned.index(count)
                first = self._first[start + offset]
                places = index.blocks[first : first + min(count, _MOST_TRIED)] * BLOCK
                for place, number in zip(places.tolist(), index.numbers_at(places), strict=True):
                    if index.data.startswith(part, max(place - offset, 0)):
                        yield number

    def _seeds(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where rare blocks stand in the prompt and in the data, less most chance meetings."""
        rare = np.flatnonzero((self._counts > 0) & (self._counts <= _RARE))
        counts = self._counts[rare]
        positions = np.repeat(rare, counts)
        turns = np.arange(len(positions)) - np.repeat(np.cumsum(counts) - counts, counts)
        blocks = self._index.blocks[self._first[positions] + turns]
        before, after = self._index.words[2 * blocks - 1], self._index.words[2 * blocks + 2]
        goes_on = (before == self._words[positions]) | (after == self._words[positions + 3 * _WORD])
        opens_text = before >> np.uint64(56) == 0
        kept = goes_on | opens_text
        return positions[kept], blocks[kept] * BLOCK

    def _extend(self, position: int, place: int, number: int) -> Match:
        index = self._index
        before = _same_before(self._prompt, position, index.data, place)
        after = _same_after(self._prompt, position, index.data, place)
        offset, is_whole = (
            place - before - index.starts[number],
            before + after == index.sizes[number],
        )
        return Match(position - before, position + after, number, offset, is_whole)


def _hash(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.uint64]:
    mixed = first * _MIXERS[0]
    hashes: NDArray[np.uint64] = ((mixed ^ (mixed >> np.uint64(29))) + second) * _MIXERS[1]
    return hashes


def _same_after(prompt: bytes, position: int, data: bytearray, place: int) -> int:
    """How many bytes agree from these two places on."""
    same = 0
    while size := min(_STRIDE, len(prompt) - position - same, len(data) - place - same):
        here, there = position + same, place + same
        difference = int.from_bytes(prompt[here : here + size]) ^ int.from_bytes(
            data[there : there + size]
        )
        same += size - (difference.bit_length() + 7) // 8
        if difference:
            break
    return same


def _same_before(prompt: bytes, position: int, data: bytearray, place: int) -> int:
    """How many bytes agree just before these two places."""
    same = 0
    while same < position and prompt[position - same - 1] == data[place - same - 1]:
        same += 1
    return same
