"""The two sides that an answer metric compares: the app's text and the item's references."""

from typing import Any

from opengrade.models.answers import acceptable_answers, answer_text
from opengrade.models.items import DatasetItemResponse
from opengrade.models.messages import without_reasoning
from opengrade.models.plain import dumps, plain

_ANSWER_KEYS = ("answer", "output", "result", "response", "content")


def references(item: DatasetItemResponse) -> list[Any]:
    """The acceptable answers. A blank one is none: every text contains it."""
    expected = item.expected_output
    if type(expected) is str:
        return [expected] if expected.strip() else []
    return [a for a in acceptable_answers(expected) if not isinstance(a, str) or a.strip()]


def lacks_reference(item: DatasetItemResponse) -> str | None:
    return None if references(item) else "expected_output"


def canonical_json(value: Any) -> str:
    return dumps(plain(value), sort_keys=True).decode()


def as_text(value: Any) -> str:
    """A reference or a question as text; one that is a structure, as JSON."""
    return str(value) if isinstance(value, str | int | float) else canonical_json(value)


def _is_list_of_parts(data: Any) -> bool:
    return isinstance(data, list) and any(isinstance(member, dict | list) for member in data)


def text_to_grade(output: Any) -> str:
    """The answer's text. No answer is the empty text, so that silence never raises a mean.

    Raises ValueError for a structure with no known place for the answer: searching all of it
    would find the reference among its sources.
    """
    if type(output) is str:
        return without_reasoning(output)
    if (text := answer_text(output)) is not None:
        return text
    data = plain(output)
    if _is_list_of_parts(data):
        raise ValueError(
            "The output is a list or tuple of parts. Return the answer alone or under 'answer', "
            "or say which it is: task=opengrade.adapt(app, output=lambda parts: parts[0])."
        )
    if not isinstance(data, dict):
        return "" if data is None else as_text(data)
    for key in _ANSWER_KEYS:
        if key in data and not _is_list_of_parts(data[key]):
            return "" if data[key] is None else as_text(data[key])
    if not data:
        return ""
    raise ValueError(
        f"The output has no 'answer', 'output' or 'result' (its keys: {', '.join(data)}). "
        "Say which is the answer: task=opengrade.adapt(app, output='its key'), or when "
        "re-scoring, scoring_key_mapping={'output': 'its key'}."
    )


def is_empty_answer(output: Any) -> bool:
    """Whether the app gave no answer, or only white space. What can't be read is not empty."""
    try:
        return not text_to_grade(output).strip()
    except ValueError:
        return False
