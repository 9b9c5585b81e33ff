"""Splitting a stream of server-sent events."""

import re
from collections.abc import Iterator

import orjson

_LINE_END = re.compile(r"\r\n|\r")


def lines_of(text: str) -> list[str]:
    """The lines of a stream. `str.splitlines` would also split at characters that JSON may hold."""
    return (_LINE_END.sub("\n", text) if "\r" in text else text).split("\n")


def server_sent_events(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    """Each event's name, if it has one, and its data."""
    name, data = None, list[str]()
    for line in [*lines, ""]:
        field, _, value = line.partition(":")
        # Some servers leave out the blank line after an event.
        if not line or (field in ("data", "event") and data and _ends_before(data, field, name)):
            if data:
                yield name, "\n".join(data)
            name, data = None, []
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()


def _ends_before(data: list[str], field: str, name: str | None) -> bool:
    """Whether an event is complete without this field. Its name may follow its data."""
    if len(data) > 1 or (field == "event" and name is None):
        return False
    try:
        return isinstance(orjson.loads(data[0]), dict)
    except ValueError:  # orjson refuses half an emoji.
        return data[0].startswith('{"') and data[0].endswith("}") and "\\ud" in data[0].lower()
