"""Spans of the user's own OpenTelemetry set-up. Nothing here imports OpenTelemetry first."""

import sys
from itertools import islice
from typing import Any

from opengrade.models.attributes import ALL_DOCUMENTS, DOCUMENTS, KIND, NO_DOCUMENTS
from opengrade.tracing.record import Step
from opengrade.tracing.spans import attributes_of, error_text

_DEFAULT_LIMIT = 128
_LEFT_FOR_THE_APP = 16
_OF_A_LIST = (DOCUMENTS, ALL_DOCUMENTS, NO_DOCUMENTS)


def foreign_span() -> Any:
    """The current OpenTelemetry span, or None. An app that never imported the API has none."""
    current = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    span = current and current()
    return span if span is not None and span.get_span_context().is_valid else None


def write_step(span: Any, step: Step, content: bool) -> None:
    """Copy what `step` holds to an OpenTelemetry span, within the span's limit on attributes.

    Past that limit some versions of the SDK drop the oldest ones, which matter most.
    """
    attributes = attributes_of(step, content)
    if not step.kind:
        del attributes[KIND]
    present = getattr(span, "_attributes", {})
    if step.documents is not None:
        # The API can't remove an attribute, and the tail of an earlier, longer list must go.
        for name in [name for name in present if name.startswith(_OF_A_LIST)]:
            del present[name]
    limit = getattr(present, "maxlen", _DEFAULT_LIMIT)
    if limit is not None and (step.documents or step.input_documents or step.call):
        attributes = _first(attributes, max(limit - len(present) - _LEFT_FOR_THE_APP, 1))
    span.set_attributes(attributes)
    if step.error is not None:
        from opentelemetry.trace import Status, StatusCode

        span.set_status(Status(StatusCode.ERROR, error_text(step.error, content)))


def _first(attributes: dict[str, Any], room: int) -> dict[str, Any]:
    """At most `room` attributes, without half of a document or message."""
    if len(attributes) <= room:
        return attributes
    split = next(islice(attributes, room, None)).rpartition(".")[0] + "."
    kept = islice(attributes.items(), room)
    return {name: value for name, value in kept if not name.startswith(split)}
