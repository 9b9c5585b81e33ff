"""A span that the user opens by hand."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Self

from opengrade.models.secrets import describe_error
from opengrade.tracing.by_hand import read_finished
from opengrade.tracing.record import RunRecord, Step, current_step, discard
from opengrade.tracing.setters import add_attributes, mark_error, never_raises, trace_id_of
from opengrade.tracing.values import snapshot

Scope = dict[ContextVar[Any], Any]
"""The values that context variables have inside a span."""


def swap(scope: Scope) -> Scope:
    """Set the variables, and return what they held.

    Tokens aren't used: a stream may be closed in another context than the one that opened it.
    """
    before = {variable: variable.get() for variable in scope}
    for variable, value in scope.items():
        variable.set(value)
    return before


@never_raises
def finish(step: Step, error: BaseException | None) -> None:
    """End a step that was opened by hand. A stream that its reader closed has not failed."""
    try:
        if error is not None and not isinstance(error, GeneratorExit):
            step.error = describe_error(error)
        read_finished(step)
    finally:
        step.end()


class SpanBlock:
    """What `span(...)` returns: use it in `with` or `async with`."""

    def __init__(self, begin: Callable[[], Scope]) -> None:
        self._begin = begin
        self._step = Step(RunRecord(discard), None, "", "")
        self._outer: list[tuple[Step, Scope]] = []

    def __enter__(self) -> Self:
        scope = self._begin()
        self._step = scope[current_step]
        self._outer.append((self._step, swap(scope)))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        step, outer = self._outer.pop()
        # An abandoned generator's block ends wherever it is collected, maybe in another request.
        if _is_within(current_step.get(), step):
            swap(outer)
        finish(step, error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    @property
    def trace_id(self) -> str | None:
        """32 hex digits, or None when tracing is off."""
        return trace_id_of(self._step)

    @property
    def span_id(self) -> str | None:
        """16 hex digits, or None when tracing is off."""
        return self.trace_id and f"{self._step.ids()[1]:016x}"

    @never_raises
    def set_input(self, value: Any) -> None:
        self._step.input = snapshot(value)

    @never_raises
    def set_output(self, value: Any) -> None:
        """Record this span's output. An experiment's item keeps its own."""
        self._step.output = snapshot(value)

    @never_raises
    def set_attribute(self, key: str, value: Any) -> None:
        add_attributes(self._step, {key: value})

    @never_raises
    def set_attributes(self, attributes: Mapping[str, Any] | None = None, **more: Any) -> None:
        add_attributes(self._step, {**(attributes or {}), **more})

    @never_raises
    def set_error(
        self, description: str | None = None, exception: BaseException | None = None
    ) -> None:
        mark_error(self._step, description, exception)


def _is_within(step: Step | None, outer: Step) -> bool:
    while step is not None and step is not outer:
        step = step.parent
    return step is outer
