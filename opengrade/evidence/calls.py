"""A run's model calls: what each was shown, and what it said."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import orjson

from opengrade.evidence.lists import ancestors
from opengrade.evidence.matching import squash
from opengrade.models.answers import QUOTABLE
from opengrade.models.messages import without_reasoning
from opengrade.tracing.record import Message, ModelCall, Step


class Call:
    """A model call, or an answer step that was given documents and stopped before its call."""

    def __init__(self, step: Step, call: ModelCall, marked: Step | None) -> None:
        self.step = step
        self.call = call
        self.marked = marked
        """The outermost step around it that is marked as answering."""

    @property
    def is_seen(self) -> bool:
        """Whether its prompt was recorded, or it was given no documents at all."""
        return self.call.prompt_is_known or self.step.input_documents == []

    @cached_property
    def prompt(self) -> str:
        return "\n".join(message.content for message in self.call.messages)

    @cached_property
    def squashed(self) -> bytes:
        return squash(self.prompt)

    @cached_property
    def said(self) -> str:
        """The reply's text, less the model's reasoning."""
        return without_reasoning(self.call.reply.content).strip() if self.call.reply else ""

    @cached_property
    def fields(self) -> list[str]:
        """The reply, or its values if it is JSON or a tool call, as structured output is."""
        if self.call.reply is None:
            return []
        values = [parsed(self.said)]
        values += [parsed(arguments) for _, arguments in self.call.reply.tool_calls or ()]
        return [field for field in texts_in(values) if field.strip()]

    @cached_property
    def sayings(self) -> dict[bytes, str]:
        """The reply and each of its fields, by squashed text."""
        if self.call.reply is None:
            return {}
        texts = [self.said, *self.fields] if self.said else self.fields or [""]
        return {squash(text): text for text in texts}

    @cached_property
    def quotable(self) -> list[bytes]:
        """The sayings that are too long to stand in another text by chance."""
        return [key for key, text in self.sayings.items() if key and len(text) >= QUOTABLE]


def calls_of(steps: list[Step], answer_step: str | None = None) -> list[Call]:
    """The calls that could have answered, in order. Those inside a search are part of it."""

    def is_marked(step: Step) -> bool:
        return step.answers or is_named(step, answer_step)

    candidates = [step for step in steps if step.call is not None or is_marked(step)]
    candidates = [step for step in candidates if not is_retrieving(step)]
    around_call = {outer for step in candidates if step.call for outer in ancestors(step)}
    calls = []
    for step in candidates:
        marks = [outer for outer in ancestors(step) if is_marked(outer)]
        call = step.call if step in around_call else _stand_in(step, candidates)
        if call is not None:
            calls.append(Call(step, call, marks[-1] if marks else None))
    return calls


def is_named(step: Step, name: str | None) -> bool:
    """Whether this is the step's name, with or without that of its class."""
    return name in (step.name, step.name.rpartition(".")[2])


def _stand_in(step: Step, marked: list[Step]) -> ModelCall | None:
    """The call of an answer step that made none that we saw: its prompt is what it was given."""
    if step.input_documents is not None:
        text = "\n".join(document.text for document in step.input_documents)
        return ModelCall([Message("user", text)])
    given = [other for other in marked if other.input_documents is not None]
    if any(step in ancestors(other) or other in ancestors(step) for other in given):
        return None
    return ModelCall([])


def is_retrieving(step: Step) -> bool:
    """Whether a step is part of a search, as an LLM that rewrites or reranks is."""
    return any(outer.kind in ("RETRIEVER", "RERANKER") for outer in ancestors(step))


def parsed(value: Any) -> Any:
    """The data in a text that is JSON, with or without a code fence. Anything else as it is."""
    if isinstance(value, str) and value.startswith(("{", "[", "```")):
        with suppress(ValueError):
            return orjson.loads(value.strip("`").removeprefix("json"))
    return value


def texts_in(value: Any, depth: int = 6) -> Iterator[str]:
    """The strings, numbers and booleans in plain data, as text."""
    if isinstance(value, str | int | float):
        yield str(value)
    elif depth and isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts_in(member, depth - 1)
