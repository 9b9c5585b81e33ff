"""Marks: short hashes that stand for a user, a session or an experiment that spans name.

They find the traces of each, and remember a deletion without keeping the id that was deleted.
"""

from collections.abc import Sequence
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


def marks_of(span: Span) -> Sequence[str]:
    """The marks of the user, the session and the run that a span names."""
    attributes = span.attributes
    if attributes.keys().isdisjoint(_NAMES):
        return ()
    return [mark_of(_KINDS[name], str(attributes[name])) for name in _NAMES & attributes.keys()]
