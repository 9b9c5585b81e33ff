"""Whether an answer holds a phrase, as a reader would say."""

from functools import lru_cache

from opengrade.metrics.numbers import PLACE, Readings, same_number, split_numbers
from opengrade.metrics.reading import as_read, fold_case


def holds(answer: str, phrase: str, *, case_sensitive: bool) -> bool:
    """Whether the phrase is in the answer. Letters match anywhere, and numbers whole, by value."""
    keep_sources = "[" in phrase or "/" in phrase or "." in phrase.strip(".0123456789")
    wanted, wanted_numbers = _read_phrase(phrase, case_sensitive)
    if not wanted:
        return phrase in answer
    if _is_in(wanted, wanted_numbers, *_read(answer, case_sensitive, False)):
        return True
    return keep_sources and _is_in(wanted, wanted_numbers, *_read(answer, case_sensitive, True))


@lru_cache(maxsize=256)
def _read_phrase(phrase: str, case_sensitive: bool) -> tuple[str, list[Readings]]:
    text, numbers = _read(phrase, case_sensitive, True)
    if not text:
        return text, numbers
    # A space at either end asks for a word's edge.
    before, after = (" " if edge.isspace() else "" for edge in (phrase[0], phrase[-1]))
    return before + text + after, numbers


def _read(text: str, case_sensitive: bool, keep_sources: bool) -> tuple[str, list[Readings]]:
    text = as_read(text, keep_sources=keep_sources)
    text, numbers = split_numbers(text if case_sensitive else fold_case(text))
    text = " ".join(text.split())
    return (text.replace(f"{PLACE} %", f"{PLACE}%") if numbers else text), numbers


def _is_in(wanted: str, wanted_numbers: list[Readings], text: str, numbers: list[Readings]) -> bool:
    text = f" {text} "
    if not wanted_numbers:
        return wanted in text
    start, passed = 0, 0
    at = text.find(wanted)
    while at >= 0:
        passed += text.count(PLACE, start, at)
        if all(same_number(one, numbers[passed + n]) for n, one in enumerate(wanted_numbers)):
            return True
        start, at = at, text.find(wanted, at + 1)
    return False
