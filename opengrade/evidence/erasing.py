"""Taking known texts out of a prompt, in time that doesn't grow with their number."""

import re
from collections.abc import Iterable
from heapq import heappop, heappush

from opengrade.evidence.matching import SHORT, TextIndex, squash

_GAP = b"\xff"
"""Stands where a text was taken out. UTF-8 never holds this byte."""
_GAPS = re.compile(_GAP + b"+")
_FEW = 64
"""Up to this many texts, a search for each is quicker than an index."""


class Eraser:
    """Takes texts out of prompts, the longest first. Of two as long, the one given first."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        """`texts` are in UTF-8."""
        self._texts = sorted(filter(None, dict.fromkeys(texts)), key=len, reverse=True)
        long = [text for text in self._texts if len(text) >= SHORT]
        self._ranks = {text: at for at, text in enumerate(long)} if len(long) > _FEW else {}
        self._index = TextIndex(self._ranks) if self._ranks else None

    def leftovers(self, prompt: bytes) -> list[bytes]:
        """The stretches of a prompt that remain, from left to right."""
        if self._index is not None:
            prompt = self._erase_indexed(self._index, prompt)
        for text in self._texts[len(self._ranks) :]:
            prompt = prompt.replace(text, _GAP)
        return [stretch for stretch in prompt.split(_GAP) if stretch]

    def _erase_indexed(self, index: TextIndex, prompt: bytes) -> bytes:
        rest = bytearray(prompt)
        places = sorted((self._ranks[text], start) for start, text in index.starts(prompt))
        while places:
            rank, start = heappop(places)
            text = self._texts[rank]
            if rest.startswith(text, start):
                rest[start : start + len(text)] = _GAP * len(text)
            elif not rest.startswith(_GAP, start) and (shorter := index.opening_of(text)):
                heappush(places, (self._ranks[shorter], start))  # Only its end is gone.
        return _GAPS.sub(_GAP, rest)


def remainder(text: str, pieces: Iterable[str]) -> bytes:
    """What is left of a text, squashed, once these pieces are taken out."""
    eraser = Eraser(piece for piece in map(squash, pieces) if len(piece) > 2)
    return b"".join(eraser.leftovers(squash(text)))
