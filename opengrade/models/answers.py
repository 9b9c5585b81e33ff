"""Finding the text of an answer in whatever an app returned."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from opengrade.models.plain import plain
from opengrade.models.secrets import scrub

_ANSWER_KEYS = ("answer", "output", "result")
_ANSWER_ATTRIBUTES = (*_ANSWER_KEYS, "response", "message", "content", "text")
_MAX_NESTING = 6


def answer_text(output: Any, _depth: int = 0) -> str | None:
    """The text in a string, number, message, response, or a dict's `answer`, `output` or `result`.

    It reads a live object and its stored stand-in alike. None means that there is no such text.
    """
    if isinstance(output, Enum):
        output = output.value
    if isinstance(output, str):
        return str(output)
    if isinstance(output, bool | int | float):
        return str(output) if output == output else None  # NaN
    if output is None or _depth > _MAX_NESTING:
        return None
    if isinstance(output, list | tuple):
        if output and _is_message(output[-1]):
            return answer_text(output[-1], _depth + 1)
        return _text_of_blocks(output)
    for name in (*_ANSWER_ATTRIBUTES, "blocks"):
        if (inner := _field(output, name)) is not None and not (
            callable(inner) and not isinstance(inner, str)
        ):
            return answer_text(inner, _depth + 1)
    messages = _field(output, "messages")
    return (
        answer_text(messages[-1], _depth + 1) if isinstance(messages, list) and messages else None
    )


def stored_output(output: Any) -> Any:
    """A task's output as plain JSON in which metrics find the same answer as in the object."""
    if type(output) is str:
        return plain(output)
    if isinstance(output, tuple) and hasattr(output, "_asdict"):
        output = output._asdict()
    data = plain(output)
    try:
        text = plain(answer_text(output))
        if isinstance(data, str) and data != text and hasattr(output, "__dict__"):
            data = _described(output, has_answer=text is not None) or data
    except Exception:  # a property of the app's object
        return data
    if text is None or data is None or text == answer_text(data):
        return data
    return (data if isinstance(data, dict) else {}) | {"answer": text}


def _described(output: Any, has_answer: bool) -> Any:
    """An object of the app's own class, whose repr must not be graded as its answer."""
    if not has_answer and any("__str__" in vars(cls) for cls in type(output).__mro__[:-1]):
        return plain(str(output))
    return scrub(plain({k: v for k, v in vars(output).items() if not k.startswith("_")}))


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _is_message(value: Any) -> bool:
    return _field(value, "role") is not None or _field(value, "additional_kwargs") is not None


def _text_of_blocks(blocks: list[Any] | tuple[Any, ...]) -> str | None:
    """Join a message's text blocks, leaving out reasoning and tool calls."""
    kinds = [
        block.get("type") or block.get("block_type") if isinstance(block, Mapping) else None
        for block in blocks
    ]
    if not any(kinds) or "Document" in kinds:  # A stored LangChain Document has a type too.
        return None
    return "".join(
        block if isinstance(block, str) else block.get("text", "")
        for block, kind in zip(blocks, kinds, strict=True)
        if kind == "text" or isinstance(block, str)
    )


def acceptable_answers(expected: Any) -> list[Any]:
    """The references to try: each text of a list of texts, else the one reference, else none."""
    if isinstance(expected, list) and all(isinstance(text, str) for text in expected):
        return expected
    return [] if expected is None else [expected]
