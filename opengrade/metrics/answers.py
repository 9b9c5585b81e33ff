"""Metrics that read the answer and need no LLM.

Each function takes the metric's settings and returns what scores one run. Where an item has
several acceptable answers, the best score counts.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import orjson

from opengrade.metrics.context import with_context
from opengrade.metrics.phrases import holds
from opengrade.metrics.scorer import Case
from opengrade.metrics.texts import as_text, canonical_json, references, text_to_grade
from opengrade.models.answers import answer_text
from opengrade.models.items import DatasetItemResponse
from opengrade.models.scores import ERROR, Score

_ARTICLES = frozenset({"a", "an", "the"})


def exact_match(case_sensitive: bool) -> Callable[[Case], bool]:
    """The answer is the reference, untrimmed. Structures compare as JSON with sorted keys."""
    fold = _folding(case_sensitive)

    def score(case: Case) -> bool:
        output, expected = case.output, case.item.expected_output
        if type(output) is str and type(expected) is str:
            return fold(text_to_grade(output)) == fold(expected)
        if (pair := _structures(output, expected)) is not None:
            return fold(canonical_json(pair[0])) == fold(canonical_json(pair[1]))
        if isinstance(output, int | float) and isinstance(expected, int | float):
            return output == expected
        answer = fold(text_to_grade(output))
        return any(answer == fold(as_text(reference)) for reference in references(case.item))

    return score


def _structures(output: Any, expected: Any) -> tuple[Any, Any] | None:
    """Both sides as data if the reference is a structure. Either may be written as JSON text."""
    text = answer_text(output)
    if isinstance(expected, str):
        if text == expected or (expected := _parsed(expected)) is None:
            return None
    elif isinstance(expected, list) and all(isinstance(member, str) for member in expected):
        return (output, expected) if isinstance(output, list) and text is None else None
    elif not isinstance(expected, dict | list):
        return None
    written = None if text is None or output == expected else _parsed(text)
    return output if written is None else written, expected


def _to_compare(case: Case) -> str:
    """The answer's text; the whole output as JSON where both sides are structures."""
    output = case.output
    if type(output) is str:
        return text_to_grade(output)
    pair = _structures(output, case.item.expected_output)
    if pair is None or isinstance(case.item.expected_output, str):
        return text_to_grade(output)
    return as_text(pair[0])


def _parsed(text: str) -> Any:
    try:
        data = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return data if isinstance(data, dict | list) else None


def contains(substring: str | None, case_sensitive: bool) -> Callable[[Case], bool]:
    """The answer holds `substring`, by default the reference, as a reader sees them."""

    def score(case: Case) -> bool:
        answer = text_to_grade(case.output) if substring else _to_compare(case)
        for wanted in [substring] if substring else references(case.item):
            if holds(answer, as_text(wanted), case_sensitive=case_sensitive):
                return True
        return False

    return score


def required_phrases(item: DatasetItemResponse) -> list[str]:
    phrases = item.metadata.get("must_contain") or []
    return [phrases] if isinstance(phrases, str) else [str(phrase) for phrase in phrases]


def must_contain(case_sensitive: bool) -> Callable[[Case], Score]:
    """The answer holds every phrase of the item's `must_contain`."""

    def score(case: Case) -> Score:
        answer, phrases = text_to_grade(case.output), required_phrases(case.item)
        missing = [one for one in phrases if not holds(answer, one, case_sensitive=case_sensitive)]
        explanation = f"The answer lacks {', '.join(map(repr, missing))}." if missing else None
        return Score(float(not missing), None, explanation, {"missing": missing})

    return score


def regex(pattern: str, ignore_case: bool) -> Callable[[Case], bool]:
    """The pattern matches somewhere in the answer."""
    from opengrade.metrics.patterns import BoundedPattern

    bounded = BoundedPattern(pattern, ignore_case)
    return lambda case: bounded.is_in(text_to_grade(case.output))


def token_f1() -> Callable[[Case], float]:
    """The harmonic mean of word precision and recall against the reference, as in SQuAD."""
    return _by_shared_words(lambda shared, said, wanted: 2 * shared / (said + wanted))


def token_recall() -> Callable[[Case], float]:
    """The share of the reference's words that the answer holds. Saying more costs nothing."""
    return _by_shared_words(lambda shared, said, wanted: shared / wanted)


def _by_shared_words(measure: Callable[[int, int, int], float]) -> Callable[[Case], float]:
    """`measure` gets the counts of the shared words, of the answer's and of the reference's."""
    from opengrade.metrics.tokens import tokenize_pair

    def against(answer: str, reference: str) -> float:
        words, wanted = tokenize_pair(answer, reference)
        if not wanted:
            return float(answer.strip() == reference.strip())
        # Articles count only where the reference is nothing else, as with the choice "A".
        if content := [word for word in wanted if word not in _ARTICLES]:
            wanted, words = content, [word for word in words if word not in _ARTICLES]
        return measure((Counter(wanted) & Counter(words)).total(), len(words), len(wanted))

    def score(case: Case) -> float:
        answer = _to_compare(case)
        return max(against(answer, as_text(reference)) for reference in references(case.item))

    return score


def context_overlap() -> Callable[[Case], Any]:
    """How much of the answer's wording is in the documents, or in the rest of its prompt."""
    from opengrade.metrics import overlap

    def score(case: Case) -> Any:
        if (documents := with_context(case).documents) is None:
            return Score(None, ERROR, case.unknown_documents) if case.unknown_documents else None
        texts = [document["text"] for document in documents]
        if texts and not any(texts):  # ids alone
            return None
        return overlap.context_overlap(text_to_grade(case.output), texts)

    return score


def _folding(case_sensitive: bool) -> Callable[[str], str]:
    return str if case_sensitive else str.casefold
