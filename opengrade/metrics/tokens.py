"""Splitting text of any script into words, with no model and no dictionary."""

import re
import unicodedata

from opengrade.metrics.numbers import PLACE, Readings, split_numbers
from opengrade.metrics.reading import as_read, fold_case

_UNSPACED = (
    "\u0e00-\u0eff"  # Thai, Lao
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar, Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff"  # kana, Bopomofo
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
)
_TOKEN = re.compile(rf"[{_UNSPACED}][^\w\s\0]*|[^\s{_UNSPACED}]+")
_UNIT = re.compile(rf"(?<!\S)\0(?!(?:st|nd|rd|th|s)\b)(?=[^\W{_UNSPACED}]+(?!\S))")
"""A number that a unit follows with no space, as in `5kg`. `5th` is one word."""


class _WordCharacters(dict[int, str]):
    """A table for `str.translate`. `\\w` won't do: it cuts Hindi and Tamil at each vowel sign."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        is_kept = unicodedata.category(character)[0] in "LMN" or character == PLACE
        self[code] = character if is_kept else " "
        return self[code]


_WORD_CHARACTERS = _WordCharacters()


def tokenize(text: str) -> list[str]:
    """Case-folded words without punctuation. A number is one word, written as its likeliest value.

    In scripts written without spaces each character, with its marks, is a token.
    """
    return [word if isinstance(word, str) else word[0] for word in _words(text)]


def tokenize_pair(answer: str, reference: str) -> tuple[list[str], list[str]]:
    """The words of both, with a number of the answer written as the reference's that it matches."""
    wanted = _words(reference)
    numbers = [word for word in wanted if not isinstance(word, str)]
    spelling = {reading: number[0] for number in numbers for reading in number}
    spelling |= {number[0]: number[0] for number in numbers}

    def spell(word: str | Readings) -> str:
        if isinstance(word, str):
            return word
        return next((spelling[reading] for reading in word if reading in spelling), word[0])

    return list(map(spell, _words(answer))), list(map(spell, wanted))


def _words(text: str) -> list[str | Readings]:
    text, numbers = split_numbers(fold_case(as_read(text)))
    text = text.translate(_WORD_CHARACTERS)
    if numbers:
        text = _UNIT.sub(f"{PLACE} ", text)
    words: list[str | Readings] = []
    remaining = iter(numbers)
    for word in text.split() if text.isascii() else _TOKEN.findall(text):
        if word == PLACE:
            words.append(next(remaining))
        elif PLACE in word:  # digits within a word, as in `b52`, stay as they were written
            words.append(re.sub(PLACE, lambda _: next(remaining)[-1], word))
        else:
            words.append(word)
    return words
