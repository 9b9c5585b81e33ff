"""The functions that describe the current span. Outside a span they do nothing; none raises."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

import orjson

from opengrade.models.attributes import METADATA, SESSION_ID, TAGS, USER_ID
from opengrade.models.documents import Document, ranking_in, to_document
from opengrade.models.hits import hits_in
from opengrade.models.secrets import describe_error
from opengrade.tracing.channel import log
from opengrade.tracing.foreign import foreign_span, write_step
from opengrade.tracing.record import (
    RunRecord,
    Step,
    discard,
    innermost_step,
    shared_attributes,
    suppressed,
)
from opengrade.tracing.tracer import Tracer
from opengrade.tracing.values import safe_text, snapshot

P = ParamSpec("P")


def never_raises(function: Callable[P, None]) -> Callable[P, None]:
    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            function(*args, **kwargs)
        except Exception as error:
            log.warning("Opengrade: %s failed: %s", function.__name__, describe_error(error))

    return guarded


def add_attributes(step: Step, attributes: Mapping[str, Any]) -> None:
    given = {safe_text(str(name)): snapshot(value) for name, value in attributes.items()}
    step.attributes = {**(step.attributes or {}), **given}


def mark_error(step: Step, description: object, exception: BaseException | None) -> None:
    if isinstance(description, BaseException):
        step.error = describe_error(description)
    elif exception is None:
        step.error = str(description or "Error")
    else:
        step.error = describe_error(exception) + (f" ({description})" if description else "")


def trace_id_of(step: Step) -> str | None:
    return None if step.record.sink is discard else f"{step.ids()[0]:032x}"


class Setters:
    """The current span is the innermost of Opengrade's, and any of the user's own inside it."""

    def _get_tracer(self) -> Tracer:
        raise NotImplementedError

    @never_raises
    def set_retrieval_documents(self, documents: Iterable[object]) -> None:
        """Record the ranked documents that reach the answer step. The last call wins.

        Inside a tool or a `RETRIEVER` span it records that search's result, and the answer prompt
        decides which of them reached the answer.

        Each is a dict or an object with `id` and optionally `text`, `score` and `metadata`. One
        without an id keeps its rank for metrics, and is left out of the span's
        `retrieval.documents` with a warning. A vector store's whole reply is read too.
        """
        if isinstance(documents, str | Mapping) and hits_in(documents) is None:
            raise TypeError("Pass a list of documents, not a single one.")
        ranked = None
        for step in self._current_steps():
            if ranked is None:
                ranked = self._read_documents(documents)
            step.declare_documents(ranked)

    @never_raises
    def set_search_query(self, query: str) -> None:
        """Record the query that was really searched, such as a rewritten follow-up."""
        for step in self._current_steps():
            step.query = step.record.search_query = None if query is None else str(query)
            step.query_declared_at = time.time_ns()

    @never_raises
    def set_input(self, value: Any) -> None:
        """Record the input of the current span."""
        for step in self._current_steps():
            step.input = snapshot(value)

    @never_raises
    def set_output(self, value: Any) -> None:
        """Record the output of the current span and, in an experiment, of the item."""
        for step in self._current_steps():
            step.output, step.record.output = snapshot(value), value

    @never_raises
    def set_attribute(self, key: str, value: Any) -> None:
        """Set one attribute. A dict or an object is recorded as JSON."""
        self.set_attributes({key: value})

    @never_raises
    def set_attributes(self, attributes: Mapping[str, Any] | None = None, **more: Any) -> None:
        """Set several attributes."""
        for step in self._current_steps():
            add_attributes(step, {**(attributes or {}), **more})

    @never_raises
    def set_error(
        self, description: str | None = None, exception: BaseException | None = None
    ) -> None:
        """Mark the current span as failed."""
        for step in self._current_steps():
            mark_error(step, description, exception)

    @never_raises
    def set_user(self, user_id: str) -> None:
        """Name the user whom the current span serves."""
        self.set_attributes(_labels(user_id=user_id))

    @never_raises
    def set_session(self, session_id: str) -> None:
        """Name the conversation that the current span belongs to."""
        self.set_attributes(_labels(session_id=session_id))

    @never_raises
    def set_tags(self, *tags: str) -> None:
        """Add tags to the current span."""
        for step in self._current_steps():
            add_attributes(step, _labels(tags=[*(_earlier(step, TAGS) or ()), *tags]))

    @never_raises
    def set_metadata(self, **metadata: Any) -> None:
        """Merge keys into the current span's `metadata`."""
        for step in self._current_steps():
            earlier = _earlier(step, METADATA) or {}
            earlier = orjson.loads(earlier) if isinstance(earlier, str) else earlier
            add_attributes(step, {METADATA: {**earlier, **metadata}})

    @contextmanager
    def using_attributes(
        self,
        *,
        user_id: str | None = None,
        session_id: str | None = None,
        tags: Iterable[str] | None = None,
    ) -> Iterator[None]:
        """Give every span that begins in the `with` block this user, session and tags."""
        outer = shared_attributes.get()
        tags = [*(outer or {}).get(TAGS, ()), *([tags] if isinstance(tags, str) else tags or ())]
        shared_attributes.set({**(outer or {}), **_labels(user_id, session_id, tags)})
        try:
            yield
        finally:
            shared_attributes.set(outer)

    def current_trace_id(self) -> str | None:
        """The current trace's 32 hex digits, or None outside a trace."""
        if suppressed.get():
            return None
        if (step := innermost_step()) is not None:
            return trace_id_of(step)
        span = foreign_span()
        return None if span is None else f"{span.get_span_context().trace_id:032x}"

    def _current_steps(self) -> Iterator[Step]:
        """The steps to fill in. A stand-in for the user's own span is copied there afterwards."""
        if suppressed.get():
            return
        if (step := innermost_step()) is not None:
            yield step
        span = foreign_span()
        if span is None or not span.is_recording():
            return
        is_inner = step is None or (getattr(span, "start_time", None) or 0) >= step.start_ns
        if is_inner and (tracer := self._get_tracer()).enabled:
            stand_in = Step(RunRecord(discard), None, "", "")
            stand_in.mirror = span
            yield stand_in
            write_step(span, stand_in, tracer.capture_content)

    def _read_documents(self, documents: Iterable[object]) -> list[Document]:
        ranked = [_read_document(document) for document in ranking_in(documents)]
        if any(document.id is None for document in ranked):
            self._get_tracer().warn(
                "set_retrieval_documents got a document without an id. It keeps its rank for "
                "metrics and is skipped in the span. Give each document an 'id'."
            )
        return ranked


def _earlier(step: Step, name: str) -> Any:
    on_own_span = getattr(step.mirror, "attributes", None) or {}
    return {**on_own_span, **(step.inherited or {}), **(step.attributes or {})}.get(name)


def _read_document(value: object) -> Document:
    try:
        return to_document(value)
    except (TypeError, ValueError):
        return Document(None, "", _original=value)


def _labels(
    user_id: object = None, session_id: object = None, tags: Iterable[object] = ()
) -> dict[str, Any]:
    ids = {USER_ID: user_id, SESSION_ID: session_id}
    labels: dict[str, Any] = {name: str(id_) for name, id_ in ids.items() if id_ is not None}
    if distinct := list(dict.fromkeys(map(str, tags))):
        labels[TAGS] = distinct
    return labels
