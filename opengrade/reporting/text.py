"""Making users' text safe and short enough to show. Every rendering passes it through here."""

import re
import unicodedata

# Whole colour codes first, so that a coloured error message leaves no "[31m" behind.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
ELLIPSIS = "..."


def clean(text: object) -> str:
    """One line with no escape codes, control characters or changes of writing direction."""
    return " ".join(_UNPRINTABLE.sub(" ", _COLOUR.sub("", str(text))).split())


def clean_block(text: str) -> str:
    """As `clean`, but with its lines and indentation kept."""
    text = _COLOUR.sub("", text.replace("\r\n", "\n"))
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in "\n\t" else " ", text)


def encodable(text: str, encoding: str | None) -> str:
    """`text` with a question mark for each character that `encoding` lacks."""
    return text.encode(encoding, errors="replace").decode(encoding) if encoding else text


def width(text: str) -> int:
    """Columns on a terminal, where a Chinese character takes two."""
    return len(text) if text.isascii() else sum(map(_columns, text))


def fit(text: str, columns: int) -> str:
    """`text`, cut with an ellipsis if it is wider than `columns`."""
    if width(text) <= columns:
        return text
    return take(text, columns - len(ELLIPSIS)).rstrip() + ELLIPSIS


def fit_ends(text: str, columns: int) -> str:
    """As `fit`, but cut in the middle: names often differ only at their end."""
    if width(text) <= columns:
        return text
    end = take(text[::-1], (columns - len(ELLIPSIS)) // 2)[::-1]
    return fit(text, columns - width(end)) + end


def take(text: str, columns: int) -> str:
    """As much of the start of `text` as fits."""
    used = 0
    for position, character in enumerate(text):
        used += _columns(character)
        if used > columns:
            return text[:position]
    return text


def wrap(text: str, columns: int) -> list[str]:
    lines = []
    while len(line := take(text, columns)) < len(text):
        line = text[: len(line) + 1].rpartition(" ")[0] or line
        lines.append(line)
        text = text[len(line) :].lstrip()
    return [*lines, text]


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
