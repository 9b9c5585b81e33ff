"""A lexical check of an answer against the documents. It compares words, and knows no meaning."""

import re
from collections.abc import Sequence, Set
from itertools import pairwise

from opengrade.metrics.sentences import sentences
from opengrade.metrics.tokens import tokenize

_COMMON = """
    a an the and or but if of to in on at by for with from as is are was were be been being it its
    this that these those there which who whom what when where how can could may might will would
    should do does did has have had i you he she we they them their your his her our my also such
    than then so into about other some any all more most each both
    passage passages document documents context source sources based given provided according
    information answer question mentioned mention stated states however therefore additionally
"""
_FILLER = frozenset(_COMMON.split())
"""English words that any text has, or that an answer uses to speak of its sources."""
_NUMBERING = re.compile(
    r"^ {0,8}\d{1,3}[.)] |\[\^?\d[\d, ]{0,20}\]|\b(?:passages?|document|source|step) \d\b",
    re.IGNORECASE | re.MULTILINE,
)
_STEM = 5
_PAIR_WEIGHT = 0.3
_PRIOR_WORDS = 4


def context_overlap(answer: str, texts: Sequence[str]) -> float | None:
    """How much of the answer's wording the texts hold, from 0 to 1; None if it has no words.

    Half of it is the share over the whole answer, and half that of the weakest sentence, since
    one made-up sentence spoils an answer and hardly moves its share.
    """
    return _overlap(answer, texts, _FILLER) if _words(answer, _FILLER) else _overlap(answer, texts)


def content_words(text: str) -> set[str]:
    """The stems of a text's words, less those that any text has."""
    return set(_words(text, _FILLER))


def _overlap(answer: str, texts: Sequence[str], ignored: Set[str] = frozenset()) -> float | None:
    sources = [_words(text, ignored) for text in texts]
    known = {word for words in sources for word in words}
    pairs = {pair for words in sources for pair in pairwise(words)}
    said = (_words(sentence, ignored) for sentence in sentences(answer))
    shares = [(_share(words, known, pairs), len(words)) for words in said if words]
    if not shares:
        return None
    whole = sum(share * size for share, size in shares) / sum(size for _, size in shares)
    # A short sentence is weak evidence, so its share is drawn towards the whole answer's.
    weakest = min(
        (share * size + whole * _PRIOR_WORDS) / (size + _PRIOR_WORDS) for share, size in shares
    )
    return (whole + weakest) / 2


def _words(text: str, ignored: Set[str]) -> list[str]:
    """A word's first letters stand for its stem, in any language. Numbers and codes stay whole."""
    words = tokenize(_NUMBERING.sub(" ", text))
    return [word[:_STEM] if word.isalpha() else word for word in words if word not in ignored]


def _share(words: list[str], known: Set[str], pairs: Set[tuple[str, str]]) -> float:
    """Neighbouring pairs count too: known words in a new order may say something new."""
    single = sum(word in known for word in words) / len(words)
    if len(words) == 1:
        return single
    paired = sum(pair in pairs for pair in pairwise(words)) / (len(words) - 1)
    return single + _PAIR_WEIGHT * (paired - single)
