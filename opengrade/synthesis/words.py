"""Comparing short texts by their words, in any script."""

import threading
import unicodedata
from difflib import SequenceMatcher

import py3langid

from opengrade.metrics.alignment import Text
from opengrade.metrics.tokens import tokenize

_STEM = 5
_SURE_OF_LANGUAGE = 20.0
"""In log odds. A short question with a foreign name in it stays below this."""
_identifier_lock = threading.Lock()


def terms(text: str) -> set[str]:
    """The words of a text, cut to their openings so that most inflections match."""
    return {word[:_STEM] if word.isalpha() else word for word in tokenize(text)}


def share_in(part: set[str], whole: set[str]) -> float:
    """The share of `part` that is in `whole`. All of nothing is."""
    return len(part & whole) / len(part) if part else 1.0


def longest_copy(text: str, source: str) -> int:
    """How many letters the longest run of words has that a text shares with its source."""
    words = tokenize(text)
    run = SequenceMatcher(None, words, tokenize(source), autojunk=False).find_longest_match()
    return len(Text(" ".join(words[run.a : run.a + run.size])).letters)


def is_in_language_of(text: str, source: str) -> bool:
    """Whether a text may be in its source's language. Only clear evidence says that it is not."""
    if not _scripts(text) & _scripts(source):
        return False
    # Names can make a short source look foreign too, so any language that fits both will do.
    of_text, of_source = _doubts(text), _doubts(source)
    return any(of_text[language] + of_source[language] < _SURE_OF_LANGUAGE for language in of_text)


def _doubts(text: str) -> dict[str, float]:
    """For each language, how much less likely it is than the text's likeliest, in log odds."""
    with _identifier_lock:  # or each thread would load the identifier's model for itself
        odds = dict(py3langid.rank(text))
    best = max(odds.values())
    return {language: best - value for language, value in odds.items()}


def _scripts(text: str) -> set[str]:
    return {unicodedata.name(letter, "").partition(" ")[0] for letter in text if letter.isalpha()}
