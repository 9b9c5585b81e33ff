"""Marks: short hashes that stand for a user, a session or an experiment that spans name.

They find the traces of each, and remember a deletion without keeping the id that was deleted.
"""

from collections.abc import Iterable
from functools import lru_cache

from opengrade.models.attributes import RUN_ID, SESSION_IDS, USER_IDS
from opengrade.models.plain import digest
from opengrade.models.traces import Span

_KINDS = dict.fromkeys(USER_IDS, "user") | dict.fromkeys(SESSION_IDS, "session") | {RUN_ID: "run"}
_NAMES = frozenset(_KINDS)


@lru_cache(maxsize=1024)
def mark_of(kind: str, id_: str) -> str:
    """The mark of a `user`, a `session`, a framework's `run` or an `experiment`."""
    return f"{kind[0]}:{digest(id_)[:20]}"


def marks_in(spans: Iterable[Span]) -> set[str]:
    """The marks of every user, session and run that the spans name."""
    return {
        mark_of(_KINDS[name], str(span.attributes[name]))
        for span in spans
        if not span.attributes.keys().isdisjoint(_NAMES)
        for name in _NAMES.intersection(span.attributes)
    }
