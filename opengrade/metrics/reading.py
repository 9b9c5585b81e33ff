"""Text as a reader sees it. Every metric that compares words starts from here."""

import html
import re
import unicodedata

_TYPOGRAPHIC = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc\u00b4", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-"),
    "\u200b": " ",
    "\u066b": ".",
    "\u066c": ",",
}
_RAISED = re.compile("(?<=[0-9])(?=[\u00b2\u00b3\u00b9\u2070-\u2079\u00bc-\u00be\u2150-\u215e])")
_MAY_BE_MARKDOWN = re.compile(r"[*_`~\[\\&#>\n【]")
_ENTITY = re.compile(r"&#?\w{1,8};")
_ESCAPE = re.compile(r"\\([-*_`~#$%.!|<>()\[\]])")
LINK = re.compile(r"\[\[?([^\[\]\n]{1,200})\]?\]\(((?:[^()\n]|\([^()\n]{0,99}\)){1,500})\)")
"""A Markdown link: its label, then its target."""
_CITATION = re.compile(r"(?<=[\w.,;!?)%\]】。]) ?[\[【]\^?\d{1,3}(?:[,-] ?\d{1,3}){0,20}[\]】]")
_EMPHASIS = re.compile(
    r"(\*{2,3}|(?<!\d)\*|(?<!\w)_{1,3}|~~|`{1,3})(?![\s*])(.{1,300}?)(?<!\s)\1(?!(?<=_)\w)", re.S
)
_LINE_MARK = re.compile(r"^ {0,3}(?:#{1,6} |(?:> ){1,9})", re.MULTILINE)
_LIST_NUMBER = re.compile(r"^ {0,8}\d{1,2}[.)] ", re.MULTILINE)


class _PlainCharacters(dict[int, str]):
    """A table for `str.translate`: plain quotes, dashes and digits, and nothing invisible."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category == "Nd":
            character = str(unicodedata.decimal(character))
        elif category == "Cf" or "\ufe00" <= character <= "\ufe0f":
            character = ""
        self[code] = character
        return character


_PLAIN_CHARACTERS = _PlainCharacters(str.maketrans(_TYPOGRAPHIC))


def as_read(text: str, *, keep_sources: bool = False) -> str:
    """The text without Markdown marks, in one Unicode form, with plain quotes and dashes.

    Links' targets and citations such as `[1]` go too, unless `keep_sources`. Lines stay.
    """
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        # Without a space, the Unicode form would turn 10² into 102.
        text = _RAISED.sub(" ", text).translate(_PLAIN_CHARACTERS)
        text = unicodedata.normalize("NFKC", text)
    return _without_markdown(text, keep_sources) if _MAY_BE_MARKDOWN.search(text) else text


def _without_markdown(text: str, keep_sources: bool) -> str:
    text = _LINE_MARK.sub("", _ESCAPE.sub(r"\1", text))
    for _ in range(2):  # one kind of emphasis may hold another
        text = _EMPHASIS.sub(r"\2", text)
    if not keep_sources:
        text = _CITATION.sub("", LINK.sub(_label, text))
    unnumbered, count = _LIST_NUMBER.subn("", text)
    return unnumbered if count > 1 else text  # one such line may begin with a date: `5. Mai`


def _label(link: re.Match[str]) -> str:
    return f"[{link[1]}]" if link[1].isdecimal() else link[1]


def fold_case(text: str) -> str:
    """The text in one case, with Turkish's dotted and dotless i both as `i`."""
    folded = text.casefold()
    return folded if folded.isascii() else folded.replace("i\u0307", "i").replace("\u0131", "i")
