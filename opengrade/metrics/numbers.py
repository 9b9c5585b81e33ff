"""Finding the numbers in a text, each whole and with its sign, and the values that it may have."""

import re
from functools import lru_cache

Readings = tuple[str, ...]
"""What a number may mean, the likeliest first. Two numbers match if they share a reading."""

PLACE = "\0"
"""Stands where a number was."""

_LETTER = r"[^\W_\u0e00-\u0eff\u3005-\u9fff]"
"""A digit or a letter, but for those of scripts that put no space before a number."""
# The next two are slow to compile, so that waits for their first use.
_NUMBER = (
    r"(?=[-+.0-9])"
    rf"(?:(?<!{_LETTER})(?<![-+%)°])(?P<sign>[-+])(?P<currency>[$€£¥₹])?)?"
    r"(?P<digits>(?<![0-9] )[1-9][0-9]{0,2}(?:[ '][0-9]{3}){1,6}(?:[.,][0-9]+)?(?! ?[0-9])"
    r"|[0-9]+(?:[.,][0-9]+)*|(?<![^\s$€£(+-])\.[0-9]+)"
)
_NAMES_A_VERSION = rf"(?i)(?:\bversion |{_LETTER})\Z"
_HAS_DIGIT = re.compile("[0-9]")
_WHOLE = r"(0|[1-9]\d*|[1-9]\d{0,2}(?:(?:G\d{2})*G\d{3})(?:G\d{3})*|)"
_NOTATIONS = [
    re.compile(_WHOLE.replace("G", group) + rf"(?:{point}(\d+))?")
    for group, point in (("[, ']", r"\."), ("[. ']", ","))
]
_LONGEST = 64


def split_numbers(text: str) -> tuple[str, list[Readings]]:
    """The text with `PLACE` for each number, and those numbers in order."""
    numbers: list[Readings] = []
    text = text.replace(PLACE, " ")

    def take(found: re.Match[str]) -> str:
        sign, digits, start = "-" if found["sign"] == "-" else "", found["digits"], found.start()
        is_name = re.compile(_NAMES_A_VERSION).search(text, max(start - 9, 0), start) is not None
        # Commas that group no thousands part a list: 1,2,3.
        parts = [digits] if _values(digits) else digits.split(",")
        for part in parts:
            values = () if is_name else _values(part)
            numbers.append(tuple(v if v == "0" else sign + v for v in (*values, part)))
            sign = ""
        return (found["currency"] or "") + ",".join([PLACE] * len(parts))

    return (re.sub(_NUMBER, take, text) if _HAS_DIGIT.search(text) else text), numbers


@lru_cache(maxsize=4096)
def _values(digits: str) -> Readings:
    """Its value with a decimal point, then with a decimal comma. None for `007` or `1.2.3`."""
    values = []
    for notation in _NOTATIONS if len(digits) <= _LONGEST else ():
        if parts := notation.fullmatch(digits):
            whole, fraction = re.sub(r"\D", "", parts[1]) or "0", (parts[2] or "").rstrip("0")
            values.append(f"{whole}.{fraction}" if fraction else whole)
    return tuple(values)


def same_number(one: Readings, other: Readings) -> bool:
    """Whether the two share a reading."""
    return any(reading in other for reading in one)
