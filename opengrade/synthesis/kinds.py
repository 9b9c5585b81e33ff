"""The four kinds of question: what each asks of the model, and which checks it must pass."""

from collections.abc import Callable
from dataclasses import dataclass

from opengrade.synthesis import prompts
from opengrade.synthesis.asking import Writer
from opengrade.synthesis.checks import Dropped, check_answer, check_question
from opengrade.synthesis.library import Library
from opengrade.synthesis.passages import Passage
from opengrade.synthesis.words import share_in, terms

SINGLE_PASSAGE = "single_passage"
_CANDIDATES = 20
_CHECKED_AGAINST = 10
_SAME_FACT = 0.8


@dataclass(frozen=True)
class Draft:
    """A question that passed the checks of its kind."""

    question: str
    answer: str | None = None
    evidence: tuple[Passage, ...] = ()
    history: tuple[str, ...] = ()
    """The user's earlier question, and the assistant's answer to it."""


Kind = Callable[[Passage, Library, Writer], Draft | None]
"""Returns None, at no cost, for a passage that doesn't suit the kind. Raises Dropped."""


def single_passage(passage: Passage, library: Library, writer: Writer) -> Draft:
    """Write a question that one passage answers."""
    reply = writer.write(prompts.ONE_PASSAGE, _shown(passage), ("question", "answer"))
    return _answered(reply["question"], reply["answer"], passage)


def multi_passage(passage: Passage, library: Library, writer: Writer) -> Draft | None:
    """Write a question that needs this passage and another on the same subject."""
    if (partner := _partner(passage, library)) is None:
        return None
    material = {"first": _shown(passage), "second": _shown(partner)}
    reply = writer.write(prompts.TWO_PASSAGES, material, ("question", "answer"))
    return _answered(reply["question"], reply["answer"], passage, partner)


def unanswerable(passage: Passage, library: Library, writer: Writer) -> Draft:
    """Write a question near a passage, and check that the corpus's best matches don't answer it."""
    question = writer.write(prompts.UNANSWERABLE, _shown(passage), ("question",))["question"]
    check_question(question, [passage])
    nearest = dict.fromkeys([passage, *library.search(question, _CHECKED_AGAINST)])
    material = {"question": question, "passages": [library.surroundings(p) for p in nearest]}
    if writer.confirms(prompts.IS_ANSWERED, material):
        raise Dropped("had an answer in the corpus after all")
    return Draft(question)


def follow_up(passage: Passage, library: Library, writer: Writer) -> Draft | None:
    """Write an exchange about the text before a passage, then a question that leans on it."""
    if not passage.lead_in:
        return None
    fields = ("first_question", "first_answer", "question", "answer")
    reply = writer.write(prompts.FOLLOW_UP, _shown(passage), fields)
    first_question, first_answer, question, answer = reply.values()
    check_question(first_question, [passage])
    check_answer(first_answer, first_question, [f"{passage.lead_in} {passage.text}"])
    check_question(question, [passage], follows=True)
    check_answer(answer, f"{first_question} {first_answer} {question}", [passage.text])
    return Draft(question, answer, (passage,), (first_question, first_answer))


KINDS: dict[str, Kind] = {
    "multi_passage": multi_passage,
    "unanswerable": unanswerable,
    "follow_up": follow_up,
    SINGLE_PASSAGE: single_passage,
}


def _answered(question: str, answer: str, *evidence: Passage) -> Draft:
    check_question(question, evidence)
    check_answer(answer, question, [passage.text for passage in evidence])
    return Draft(question, answer, evidence)


def _shown(passage: Passage) -> dict[str, str]:
    return {"title": passage.title, "before": passage.lead_in, "quote": passage.text}


def _partner(passage: Passage, library: Library) -> Passage | None:
    """The nearest passage in subject that states another fact, and is not right beside this one."""
    own = terms(passage.text)
    for other in library.search(passage.text, _CANDIDATES):
        is_beside = other.text[-40:] in passage.lead_in or passage.text[-40:] in other.lead_in
        is_same = share_in(terms(other.text), own) > _SAME_FACT
        if library.is_worth_asking(other) and not is_beside and not is_same:
            return other
    return None
