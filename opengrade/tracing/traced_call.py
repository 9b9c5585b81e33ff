"""What `trace` records of one call: its arguments, and its result or the chunks of its stream."""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from opengrade.models.attributes import REDACTED
from opengrade.models.signatures import read_signature
from opengrade.tracing.block import Scope, finish, swap
from opengrade.tracing.channel import log
from opengrade.tracing.record import UNSET, current_step, discard
from opengrade.tracing.setters import add_attributes
from opengrade.tracing.values import snapshot

MAX_CHUNKS = 50_000
WITHHELD = "[withheld]"

Redact = Callable[[dict[str, Any]], Any] | frozenset[str]


@dataclasses.dataclass(frozen=True, slots=True)
class Capture:
    """The options of `trace`."""

    input: bool
    output: bool
    redact: Redact
    redact_output: Callable[[Any], Any] | None
    join_chunks: Callable[[list[Any]], Any] | None


class Call:
    """One call of a traced function. Its step is current only inside `with`.

    A generator enters it for each chunk, so the reader's own spans are not the generator's.
    """

    def __init__(self, scope: Scope, capture: Capture) -> None:
        self._scope = scope
        self._capture = capture
        self._chunks: list[Any] = []
        self._step = scope[current_step]
        self._wanted = self._step.record.sink is not discard

    def __enter__(self) -> None:
        self._outer = swap(self._scope)

    def __exit__(self, *exception: object) -> None:
        self._scope = swap(self._outer)

    def __del__(self) -> None:
        """A stream that is dropped unread runs none of its code."""
        self._step.end()

    def add_input(self, signature: inspect.Signature, args: Any, kwargs: Any) -> None:
        if self._capture.input and self._wanted:
            self._step.input = _or_withheld(_input, signature, self._capture.redact, args, kwargs)
            if self._step.kind == "LLM" and (self._capture.redact or self._step.input is WITHHELD):
                add_attributes(self._step, {REDACTED: True})

    def add_chunk(self, chunk: Any) -> None:
        if self._capture.output and self._wanted and len(self._chunks) < MAX_CHUNKS:
            self._chunks.append(chunk)

    def end_stream(self, error: BaseException | None) -> None:
        join = self._capture.join_chunks or _join
        is_recorded = self._capture.output and self._wanted
        self.end(_or_withheld(join, self._chunks) if is_recorded else UNSET, error)

    def end(self, output: Any, error: BaseException | None = None) -> None:
        self.add_output(output)
        finish(self._step, error)

    def add_output(self, output: Any) -> None:
        """Record the output, unless the span has one, as when the function set it itself."""
        capture, step = self._capture, self._step
        if capture.output and self._wanted and output is not UNSET and step.output is UNSET:
            step.output = _or_withheld(_redacted, output, capture.redact_output)
            if capture.redact_output is not None and step.kind in ("RETRIEVER", "RERANKER"):
                add_attributes(step, {REDACTED: True})


def signature_of(function: Any, redact: Redact) -> inspect.Signature:
    try:
        signature = read_signature(function)
    except ValueError:  # some built-ins have none
        signature = read_signature(lambda *args, **kwargs: None)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    if not callable(redact) and not takes_any and (unknown := redact - set(signature.parameters)):
        known = list(signature.parameters)
        log.warning(
            "Opengrade: redact= names %s, but the parameters are %s.", sorted(unknown), known
        )
    return signature


def _input(signature: inspect.Signature, redact: Redact, args: Any, kwargs: Any) -> Any:
    arguments = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            arguments.update(value)
        elif name not in ("self", "cls"):
            arguments[name] = value
    if callable(redact):
        return _redacted(arguments, redact)
    return snapshot({name: WITHHELD if name in redact else v for name, v in arguments.items()})


def _redacted(value: Any, redactor: Callable[[Any], Any] | None) -> Any:
    return snapshot(value if redactor is None else redactor(_editable(value)))


def _editable(value: Any) -> Any:
    """A copy of the data in `value`, so that a redactor that edits in place changes only that."""
    if type(value) in (list, tuple):
        return type(value)(map(_editable, value))
    if isinstance(value, dict):
        return {key: _editable(member) for key, member in value.items()}
    is_data = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    return copy.deepcopy(value) if is_data else value


def _join(chunks: list[Any]) -> Any:
    """Text, and messages' chunks of text, are joined. Anything else stays a list."""
    texts = [getattr(chunk, "content", chunk) for chunk in chunks]
    return "".join(texts) if all(isinstance(text, str) for text in texts) else chunks


def _or_withheld(function: Callable[..., Any], *arguments: Any) -> Any:
    """If a redactor fails, nothing of the value is recorded, not even through its message."""
    try:
        return function(*arguments)
    except Exception as error:
        log.warning("Opengrade: a traced value was withheld (%s).", type(error).__name__)
        return WITHHELD
