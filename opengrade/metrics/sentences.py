"""Splitting text of any script into sentences, with no model."""

import re

_CLOSERS = r"""["'”’»)）」』*_]*"""
_CITATIONS = r"(?: ?\[[^\[\]\s][^\[\]]{0,199}\](?!\())*"
_END = re.compile(
    rf"[。！？।۔؟።]{{1,9}}{_CLOSERS}{_CITATIONS}|[.!?]{_CLOSERS}{_CITATIONS}(?= (?![a-zà-ÿ]))"
)
_NOT_AN_END = re.compile(
    r"(?:\b(?:[A-Z]|(?:[A-Za-z]\.)+[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Rev|No|Nr|Fig|Art|Sec"
    r"|Inc|Ltd|Co|Jan|Feb|Aug|Sept?|Oct|Nov|Dec|vs|approx|ca|cf|pp?|bzw)|^[\W_]*\d{1,3})$"
)
_HAS_WORD = re.compile(r"[^\W_]")
_LOOKBACK = 16


def sentences(text: str) -> list[str]:
    """Each line's sentences, with runs of white space made one space.

    A citation after the full stop stays with its sentence. Lines without a word are left out.
    """
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [part for line in lines for part in _split_line(line) if _HAS_WORD.search(part)]


def _split_line(line: str) -> list[str]:
    parts, start = [], 0
    for end in _END.finditer(line):
        before = line[max(start, end.start() - _LOOKBACK) : end.start()]
        if end[0] != "." or not _NOT_AN_END.search(before):
            parts.append(line[start : end.end()].strip())
            start = end.end()
    return [*parts, line[start:].strip()]
