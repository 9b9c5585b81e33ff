"""Why a draft is dropped. A reason reads on from a count: "3 gave away the answer"."""

import re
from collections.abc import Sequence

from opengrade.synthesis.passages import Passage
from opengrade.synthesis.words import is_in_language_of, longest_copy, share_in, terms

_LONGEST_QUESTION = 400
_COPIED_LETTERS = 35
"""About seven words in a row."""
_COPIED_SHARE = 0.9
_BACKED_SHARE = 0.6
_REPEATED_SHARE = 0.8
_SMALL_WORD = re.compile("[a-z]{1,3}")

_ENGLISH_SOURCE = r"(?:passage|text|excerpt|quote|paragraph|article|document|study|paper|author)s?"
_POINTS_AT_SOURCE = re.compile(
    "|".join(
        [
            rf"\b(?:this|these|the (?:given|provided|above|first|second)) {_ENGLISH_SOURCE}\b",
            rf"\bthe (?:{_ENGLISH_SOURCE}|context)\b(?! (?:of|by|on)\b)",
            r"\bthis (?:section|page|chapter|table|context)\b|\b(?:mentioned|described) above\b",
            r"\b(?:im|laut|dem|der|diese[mrs]?) (?:text|abschnitt|zitat|dokument|studie|passage)\b",
            r"\b(?:le|ce|cet|cette) (?:texte|passage|extrait|document|étude)\b(?! d)",
            r"\b(?:el|este|esta|neste|o|no) "
            r"(?:texto|pasaje|fragmento|trecho|estudio|estudo)\b(?! d)",
            r"\b(?:nel|il|questo) (?:testo|brano|passaggio)\b(?! d)",
            r"\b(?:de|deze) (?:tekst|passage)\b",
            r"\b(?:w tekście|według tekstu|w tym (?:fragmencie|badaniu)|metne göre|bu metinde)\b",
            r"\b(?:в тексте|согласно тексту|отрывк\w+|в этом (?:тексте|исследовании|документе))\b",
            "本文|文中|上文|这段|這段|该研究|本研究|この文章|この研究|본문|이 글|이 연구",
            r"\bفي النص\b|\bهذه الدراسة|गद्यांश|इस अध्ययन|ข้อความนี้|đoạn văn",
        ]
    ),
    re.IGNORECASE,
)
_UNNAMED_SUBJECT = re.compile(r"[A-Z][^A-Z]*\b(?:he|she|him|his|her|this|these)\b")
"""An English pronoun with no name before it."""


class Dropped(Exception):
    """A draft is unfit for the test set. The message is the reason."""


def check_question(question: str, passages: Sequence[Passage], *, follows: bool = False) -> None:
    """Raise Dropped unless a question stands alone, in its source's language and its own words.

    One that `follows` an exchange may lean on that for its subject.
    """
    if len(terms(question)) < 2 or len(question) > _LONGEST_QUESTION:
        raise Dropped("had no usable question")
    if _POINTS_AT_SOURCE.search(question):
        raise Dropped("pointed at the source")
    if not follows and _UNNAMED_SUBJECT.match(question):
        raise Dropped("left the subject unnamed")
    if not any(is_in_language_of(question, f"{p.lead_in} {p.text}") for p in passages):
        raise Dropped("strayed from the source's language")
    for passage in passages:
        is_reordered = share_in(terms(question), terms(passage.text)) >= _COPIED_SHARE
        if is_reordered or longest_copy(question, passage.text) >= _COPIED_LETTERS:
            raise Dropped("copied the quote's wording")


def check_answer(answer: str, asked: str, quotes: Sequence[str]) -> None:
    """Raise Dropped unless an answer adds to what was asked, and takes that from every quote."""
    if not terms(answer):
        raise Dropped("had no answer")
    news = terms(answer) - terms(asked)
    if news != terms(answer) and all(map(_SMALL_WORD.fullmatch, news)):
        raise Dropped("gave away the answer")
    backing = [news & terms(quote) for quote in quotes]
    backed = set().union(*backing)
    has_other_figure = any(term[0].isdigit() for term in news - backed)
    if has_other_figure or share_in(news, backed) < _BACKED_SHARE:
        raise Dropped("had an answer that is not in the quote")
    if len(quotes) > 1 and backed in backing:
        raise Dropped("needed only one of two passages")


class Asked:
    """The questions that were kept so far."""

    def __init__(self) -> None:
        self._terms: list[set[str]] = []

    def add(self, question: str) -> None:
        """Remember a question, or raise Dropped if it nearly repeats an earlier one."""
        new = terms(question)
        if any(len(new & old) > _REPEATED_SHARE * len(new | old) for old in self._terms):
            raise Dropped("repeated another question")
        self._terms.append(new)
