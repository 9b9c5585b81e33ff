"""What the engine needs of an app, whichever framework it was written in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from opengrade.models.items import DatasetItemResponse


@dataclass(frozen=True)
class Adapted:
    """An app with the user's overrides. See `adapt`."""

    app: Any
    input: str | Callable[[DatasetItemResponse], Any] | None = None
    output: str | Callable[[Any], Any] | None = None
    config: Mapping[str, Any] | Callable[[DatasetItemResponse], Mapping[str, Any]] | None = None
    answer_step: str | None = None


@dataclass(frozen=True)
class Target:
    """An app, ready to be called on one item at a time."""

    name: str
    call: Callable[[DatasetItemResponse], Any]
    """Runs one item under `current_step`, from any number of threads, and returns its output.

    What it retrieved is left in the record. A retrieval-only run that went on to answer returns
    the answer too, since that shows which call wrote it.
    """
    is_async: bool = False
    check: Callable[[DatasetItemResponse], None] = lambda item: None
    """Raises, without running the app, if this item can't be passed to it."""
    note: str | None = None
    """Said before the first call and in the summary, such as that the app runs in full."""
    shared: dict[str, Any] = field(default_factory=dict, compare=False)
    """What its conversations have in common, even where each builds an app of its own."""


def adapt(
    app: Any,
    *,
    input: str | Callable[[DatasetItemResponse], Any] | None = None,
    output: str | Callable[[Any], Any] | None = None,
    config: Mapping[str, Any] | Callable[[DatasetItemResponse], Mapping[str, Any]] | None = None,
    answer_step: str | None = None,
) -> Adapted:
    """Say how to call an app whose shape can't be worked out.

    Args:
        app: The chain, graph, engine, workflow or function.
        input: The key that takes the question, or a function from the item to the app's input.
        output: The key that holds the answer, or a function from the app's result to the answer.
        config: What to pass as a runnable's config or a workflow's keywords, or a function from
            the item to that.
        answer_step: The name of the node or step that writes the answer.
    """
    return Adapted(app, input, output, config, answer_step)
