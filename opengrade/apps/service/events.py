"""Splitting a streamed reply into its events: server-sent events, or JSON Lines."""

import re
from typing import Any, NamedTuple

import orjson

from opengrade.models.server_sent import lines_of, server_sent_events

_FIELD = re.compile(r"^(data|event|id|retry)?:", re.MULTILINE)
_END_MARKS = ("[DONE]", "[END]")
NOT_JSON: Any = object()


class Event(NamedTuple):
    """One event's data, with the name that the server gave it, if any."""

    name: str | None
    data: Any


def parsed(text: str) -> Any:
    """The value of a JSON text, or `NOT_JSON`."""
    try:
        return orjson.loads(text)
    except ValueError:
        return NOT_JSON


def events_in(text: str, content_type: str) -> list[Event] | None:
    """The events of a stream, or None for a reply that is none.

    Many streams state no type, and many that say they are server-sent events are not.
    """
    says_events = "event-stream" in content_type
    if text.startswith(("data:", "event:")) or (says_events and _FIELD.search(text)):
        events = server_sent_events(lines_of(text))
        return _decoded([Event(name, data) for name, data in events if data not in _END_MARKS])
    lines = [line for line in lines_of(text) if line.strip()]
    states_lines = any(mark in content_type for mark in ("ndjson", "jsonl", "json-lines"))
    if states_lines or (len(lines) > 1 and isinstance(parsed(lines[0]), dict)):
        return [Event(None, orjson.loads(line)) for line in lines]
    return None


def _decoded(events: list[Event]) -> list[Event]:
    """Parse the data that is JSON. Among bare tokens, `30`, `[1]` and `"yes"` are only text."""
    values = [parsed(event.data) for event in events]
    bare = {event.name for event, value in zip(events, values, strict=True) if value is NOT_JSON}

    def is_data(event: Event, value: Any) -> bool:
        if isinstance(value, list) and any(isinstance(member, dict) for member in value):
            return True
        return isinstance(value, dict) or (isinstance(value, str | list) and event.name not in bare)

    pairs = zip(events, values, strict=True)
    return [Event(event.name, value) if is_data(event, value) else event for event, value in pairs]
