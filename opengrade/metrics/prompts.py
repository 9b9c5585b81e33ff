"""What the answer prompts were given, for the metrics that can do without a list of documents."""

from opengrade.evidence.documents import asked_in
from opengrade.evidence.matching import SHORT, squash, unescaped
from opengrade.metrics.scorer import Case
from opengrade.models.chat import question_of
from opengrade.models.items import gold_quotes


def given_texts(case: Case) -> list[str] | None:
    """The answer prompts, less the question and the history. None if they are not known.

    A run that declares its documents is read by those, and one that asked no model was given none.
    """
    if case.documents_source == "no_answer_call":
        return []
    if case.documents_source == "explicit" or not (prompts := case.prompts()):
        return None
    asked = sorted(map(unescaped, asked_in(case.item.input)), key=len, reverse=True)
    texts = [_without(unescaped(prompt), asked) for prompt in prompts]
    question = unescaped(question_of(case.item.input) or "")
    if any(squash(quote) in squash(question) for quote in gold_quotes(case.item)) and question:
        return [text.replace(question, "\n") for text in texts]  # A template may repeat it.
    return texts


def _without(prompt: str, asked: list[str]) -> str:
    """Take out each text once, since a document may hold it too, as an FAQ holds the question."""
    for text in asked:
        before, found, after = prompt.rpartition(text) if len(text) >= SHORT else ("", "", "")
        if found:
            prompt = f"{before}\n{after}"
    return prompt
