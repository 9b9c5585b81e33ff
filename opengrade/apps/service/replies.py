"""Finding the answer and the documents in a service's reply."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from opengrade.apps.service.events import NOT_JSON, Event, events_in, parsed
from opengrade.integrations.calling import announce, texts_so_far
from opengrade.integrations.streams import joined
from opengrade.models.answers import answer_text
from opengrade.models.documents import Document, to_documents
from opengrade.models.errors import OpengradeError
from opengrade.models.hits import hits_in
from opengrade.models.names import DOCUMENT_KEYS

_MISSING: Any = object()
_NO_ANSWER = "No answer stands out in the service's reply. Name its place: answer='data.text'."


class ServiceError(OpengradeError):
    """A service could not be reached, or replied with something other than an answer."""


@dataclass(frozen=True)
class Reply:
    """What a service gave for one question."""

    output: Any
    documents: list[Document] | None


def read_reply(text: str, content_type: str, answer: str | None, documents: str | None) -> Reply:
    """Read JSON, text or a stream. `answer` and `documents` are the user's dotted paths."""
    try:
        events = events_in(text, content_type)
    except ValueError as error:
        raise ServiceError(f"The service's stream was cut or is not JSON: {error}") from None
    if events is None:
        whole = _whole(text, content_type, wants_data=bool(answer or documents))
        events, output = [Event(None, whole)], whole
        if answer is not None:
            output = _values_at(answer, events, "answer")[0]
    else:
        output = _streamed(events, answer)
    try:
        found = _documents(events, documents)
    except (TypeError, ValueError) as error:
        raise ServiceError(f"The service's documents can't be read: {error}") from None
    if answer is None and found is None and answer_text(output, texts_so_far()) is None:
        _raise_stated_error(events)
        announce(_NO_ANSWER)
    return Reply(output, found)


def _whole(text: str, content_type: str, wants_data: bool) -> Any:
    if text.lstrip()[:14].lower().startswith(("<!doctype html", "<html")):
        raise ServiceError("The service replied with a web page. Check the path and the login.")
    if "json" not in content_type and not wants_data:
        return text
    if (value := parsed(text)) is NOT_JSON:
        raise ServiceError("The service's reply is not JSON.")
    return value


def _streamed(events: list[Event], path: str | None) -> Any:
    _raise_stated_error(events)
    if path is not None:
        return joined(_values_at(path, events, "answer"))
    return joined([{"event": name, "data": data} if name else data for name, data in events])


def _raise_stated_error(events: list[Event]) -> None:
    """A stream's status is sent before its work is done, so it tells of a failure in an event."""
    for name, data in events:
        fields = data if isinstance(data, Mapping) else {}
        if "error" in (name, fields.get("type"), fields.get("event")) or fields.get("error"):
            raise ServiceError(f"The service reported an error: {str(data)[:500]}")


def _documents(events: list[Event], path: str | None) -> list[Document] | None:
    """The last list at the path or, with no path, the last that is named as documents are."""
    if path is not None:
        listed = _values_at(path, events, "documents")[-1]
        if listed is not None and hits_in(listed) is None:
            raise ServiceError(f"documents={path!r} is a {type(listed).__name__}, not a list.")
        return to_documents(listed or [])
    for event in reversed(events):
        for listed in _named_lists(event):
            if all(isinstance(member, str | Mapping) for member in listed):
                with suppress(TypeError, ValueError):
                    return to_documents(listed)
    return None


def _named_lists(event: Event) -> list[list[Any]]:
    name, data = event
    if not isinstance(data, Mapping):
        is_hits = isinstance(data, list) and answer_text(data) is None
        return [data] if is_hits and name in (None, *DOCUMENT_KEYS) else []
    records = [data, *(inner for inner in data.values() if isinstance(inner, Mapping))]
    values = [record.get(key) for record in records for key in DOCUMENT_KEYS]
    if data.get("type") in DOCUMENT_KEYS or data.get("event") in DOCUMENT_KEYS:
        values += data.values()
    return [value for value in values if isinstance(value, list)]


def _values_at(path: str, events: list[Event], argument: str) -> list[Any]:
    """The value at a dotted path in each event that has it. It may start with an event's name."""
    values = [_at(path, data) for _, data in events]
    if all(value is _MISSING for value in values):
        values = [_at(path, {name: data}) for name, data in events]
    if found := [value for value in values if value is not _MISSING]:
        return found
    _raise_stated_error(events)
    keys = dict.fromkeys(key for _, data in events if isinstance(data, Mapping) for key in data)
    raise ServiceError(
        f"The service's reply has nothing at {argument}={path!r} "
        f"(found: {', '.join(map(repr, keys)) or 'no keys'})."
    )


def _at(path: str, value: Any) -> Any:
    for key in path.split("."):
        if isinstance(value, list) and key.removeprefix("-").isdecimal():
            value = value[int(key)] if -len(value) <= int(key) < len(value) else _MISSING
        else:
            value = value.get(key, _MISSING) if isinstance(value, Mapping) else _MISSING
    return value
