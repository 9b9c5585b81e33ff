"""Cutting documents into the sentences that are worth a question.

Code chooses the evidence, never the model, so a quote can't be misquoted.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opengrade.metrics.alignment import Text
from opengrade.metrics.sentences import sentences
from opengrade.models.documents import Document

_FEWEST_LETTERS = 30
_LONGEST_QUOTE = 600
_LEAD_IN = 240
_LONGEST_TITLE = 120
_MANY_PLACES = 4
_SENTENCES_OF_A_COPY = 10

_NOT_PROSE = re.compile(r"\A---\r?\n.{0,2000}?\n---|^```.*?(?:^```|\Z)", re.DOTALL | re.MULTILINE)
_BLOCK_START = re.compile(r"\n\s*\n|\n(?=[ \t]{0,20}(?:[-*+•#]{1,6} |\d{1,3}[.)] |\|))")
_HEADING = re.compile(r"#{1,6} +(.*)")
_LIST_MARK = re.compile(r"(?:[-*+•>]|\d{1,3}[.)]) ")
_LINK = re.compile(r"\[[^\[\]]{0,200}\]\([^()]{0,500}\)|https?://\S+")
_MENU_MARK = re.compile(r"[|·•›>] ")
_SENTENCE_END = re.compile(r"[.!;。！；।۔։።။។][\W_]{0,6}(?:\[[^\[\]]{1,80}\])*$")
_NO_FULL_STOPS = re.compile("[\u0e00-\u0fff]")  # Thai, Lao, Tibetan
_COPYRIGHT = re.compile(r"©|\(c\) \d{4}|copyright \d{4}|all rights reserved", re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)
class Passage:
    """One sentence, list entry or table row, with what a reader needs to understand it."""

    document: Document
    title: str
    lead_in: str
    """The text just before it."""
    text: str
    """With each run of white space made one space."""
    letters: str
    """Its letters and digits alone, by which texts are compared."""

    def quote(self) -> str | None:
        """Find the passage in its document, and return it exactly as it stands there."""
        words = r"\s+".join(map(re.escape, self.text.split()))
        found = re.search(words, self.document.text or "")
        return found[0] if found else None


def split(documents: Sequence[Document]) -> list[list[Passage]]:
    """Cut each document into passages. A document that repeats an earlier one is left out."""
    distinct: dict[str | None, Document] = {}
    for document in documents:
        distinct.setdefault(document.text, document)
    return [list(_passages(document)) for document in distinct.values()]


def worth_asking(documents: Sequence[list[Passage]]) -> list[Passage]:
    """Pick the passages that state something, once each. Menus and footers are left out."""
    places = Counter(_form(passage) for passages in documents for passage in passages)
    many = min(_MANY_PLACES, len(documents)) if len(documents) > 2 else _MANY_PLACES
    kept: dict[str, Passage] = {}
    for passages in documents:
        statements = [passage for passage in passages if _is_statement(passage)]
        own = [passage for passage in statements if places[_form(passage)] < many]
        for passage in statements if _is_copy(statements, own) else own:
            kept.setdefault(passage.letters, passage)
    return list(kept.values())


def _form(passage: Passage) -> str:
    """What repeats in a footer. One that is no sentence may have another number on each page."""
    is_content = passage.text.startswith("|") or _SENTENCE_END.search(passage.text)
    return passage.letters if is_content else re.sub(r"\d", "", passage.letters)


def _is_copy(statements: list[Passage], own: list[Passage]) -> bool:
    """Whether so much is shared that this is a version of a document, not a page with a footer."""
    shared = len(set(map(_form, statements))) - len(own)
    return shared >= max(_SENTENCES_OF_A_COPY, 4 * len(own))


def _is_statement(passage: Passage) -> bool:
    text = passage.text
    if len(passage.letters) < _FEWEST_LETTERS or _COPYRIGHT.search(text):
        return False
    unlinked = _LINK.sub("", text)
    if 3 * len(unlinked) < len(text):
        return False
    has_figure = any(map(str.isdigit, unlinked))
    if text.startswith("|"):
        return has_figure or bool(_SENTENCE_END.search(text))
    if len(_MENU_MARK.findall(text)) > 1 or text.endswith(("?", "？", "؟", ":")):
        return False
    is_long = len(text) > _LONGEST_QUOTE / 2
    return has_figure or is_long or bool(_SENTENCE_END.search(text) or _NO_FULL_STOPS.search(text))


def _passages(document: Document) -> Iterator[Passage]:
    headings = [document.id] if document.id else []
    before = ""
    for block in _BLOCK_START.split(_NOT_PROSE.sub("\n\n", document.text or "")):
        block = block.strip()
        if heading := _HEADING.match(block):
            # The first heading is the document's title, and the latest is the section's.
            headings = [*headings[:2], heading[1].strip()[:_LONGEST_TITLE]]
            block, before = block[heading.end() :], ""
        title = " / ".join(headings)
        for text in _pieces(block):
            yield Passage(document, title, before, text, Text(text).letters)
            before = _ending(f"{before} {text}".lstrip())


def _pieces(block: str) -> Iterator[str]:
    """A block's sentences. One that is too long to quote is cut, between words if it has any."""
    line = " ".join(block.split())
    if mark := _LIST_MARK.match(line):
        line = line[mark.end() :]
    for sentence in [line] if line.startswith("|") else sentences(line):
        start = 0
        while len(sentence) - start > _LONGEST_QUOTE:
            limit = start + _LONGEST_QUOTE
            space = sentence.rfind(" ", start + _LONGEST_QUOTE // 2, limit)
            end = space if space > 0 else limit
            yield sentence[start:end].strip()
            start = end
        yield sentence[start:].strip()


def _ending(text: str) -> str:
    if len(text) <= _LEAD_IN:
        return text
    ending = text[-_LEAD_IN:]
    return ending[ending.find(" ", 0, 30) + 1 :]
