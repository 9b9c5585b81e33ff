"""The cache's entries, in one SQLite file that threads and processes share.

An entry is found by a digest of its request, so no request is kept. A cache that can't be read or
written only costs calls.
"""

import json
import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

_log = logging.getLogger("opengrade")
_FILE = "calls-1.db"
_SCHEMA = """CREATE TABLE IF NOT EXISTS entries (
    key BLOB PRIMARY KEY, content_type TEXT, body BLOB, origin TEXT, started REAL, ended REAL,
    saved_ns INTEGER
)"""
"""`store.home_cleaning` deletes an experiment's entries by `saved_ns`."""
_LOCK_SECONDS = 10
_warned: set[Path] = set()


class Timing(NamedTuple):
    """When a call ran, in seconds on the clock of the run that made it."""

    origin: str
    started: float
    ended: float


class Entry(NamedTuple):
    content_type: str
    body: bytes
    timing: Timing


def key_of(*request: Any) -> bytes:
    """A digest of plain data. The order of keys counts, since a model may read it."""
    return blake2b(json.dumps(request).encode(), digest_size=20).digest()


def load(folder: Path, keys: Iterable[bytes]) -> dict[bytes, Entry]:
    """The entries that are kept under these keys."""
    found = {}
    query = "SELECT content_type, body, origin, started, ended FROM entries WHERE key = ?"
    try:
        with _database(folder) as database:
            for key in keys:
                if row := database.execute(query, (key,)).fetchone():
                    found[key] = Entry(row[0], row[1], Timing(*row[2:]))
    except (OSError, sqlite3.Error) as error:
        _warn(folder, error)
    return found


def save(folder: Path, entries: Mapping[bytes, Entry]) -> None:
    """Keep entries. One that is there already stays, since a run has been scored on it."""
    now = time.time_ns()
    rows = [(key, one.content_type, one.body, *one.timing, now) for key, one in entries.items()]
    try:
        with _database(folder) as database:
            database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    except (OSError, sqlite3.Error) as error:
        _warn(folder, error)


@contextmanager
def _database(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection for one use, so that none crosses a fork or outlives a deleted folder."""
    if not (folder / _FILE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    with closing(sqlite3.connect(folder / _FILE, timeout=_LOCK_SECONDS)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute(_SCHEMA)
        yield database


def _warn(folder: Path, error: Exception) -> None:
    if folder not in _warned:
        _warned.add(folder)
        _log.warning(
            "The cache of calls can't be used, so they are sent again: %s. Check that %s can be "
            "written to, or delete it.",
            error,
            folder,
        )
