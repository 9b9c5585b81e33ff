"""Writes that a store never got, kept on disk until it is back. One file holds one call."""

import hashlib
import logging
import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from opengrade.models.base import new_id
from opengrade.models.plain import digest
from opengrade.store.home import OUTBOX, prepare_home

_log = logging.getLogger("opengrade")
_MAX_FILES = 2000
_MAX_BYTES = 256 * 2**20
_RESERVED_BYTES = 16 * 2**20
_SLACK_BYTES = 2**14
"""For a file's last block, and its entry in a new folder."""


class Outbox:
    """The calls that wait for the store at `address`.

    It `holds_room` for a store that may share its disk, and so be full when it is.
    """

    def __init__(self, home: Path, address: object, *, holds_room: bool = False) -> None:
        self._home = home
        self.folder = home / OUTBOX / digest(address)[:16]
        self._wants_room = holds_room
        self._room: IO[bytes] | None = None
        self._turns: dict[int, threading.Lock] = {}

    def reserve_room(self) -> None:
        """Take some of the disk, once, in a file that has no name and ends with the process."""
        if not self._wants_room:
            return
        self._wants_room = False
        with suppress(OSError):
            size = min(_RESERVED_BYTES, shutil.disk_usage(self._home).free // 4)
            self._room = room = tempfile.TemporaryFile(dir=self._home, buffering=0)  # noqa: SIM115
            weakref.finalize(self, room.close)
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(room.fileno(), 0, size)
            else:
                room.write(bytes(size))

    def keep(self, method: str, body: bytes) -> None:
        """Write one call to disk, giving up reserved room until it fits."""
        while True:
            try:
                return self._write(method, body)
            except OSError:
                # Only what this call needs, or the store would use up the rest and leave none.
                if not self._release_room(len(body) + _SLACK_BYTES):
                    raise

    def _release_room(self, size: int) -> bool:
        """Give back some of the reserved room. False if none is left."""
        if self._room is None or self._room.closed:
            return False
        held = os.fstat(self._room.fileno()).st_size
        self._room.truncate(max(0, held - size))
        return held > 0

    def _write(self, method: str, body: bytes) -> None:
        prepare_home(self._home)
        self.folder.mkdir(parents=True, exist_ok=True)
        call = f"{hashlib.sha256(body).hexdigest()[:32]}.{method}"
        path = self.folder / f"{time.time_ns():020}.{call}.json"
        for earlier_try in self.folder.glob(f"*.{call}.json"):
            with suppress(FileNotFoundError):  # another process delivered it
                earlier_try.replace(path)  # a repeated call takes no more room
                return
        draft = self.folder / f"{new_id()}.draft"
        try:
            draft.write_bytes(body)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def is_full(self) -> bool:
        paths = self._paths()
        with suppress(FileNotFoundError):  # another process is emptying it
            return len(paths) >= _MAX_FILES or sum(p.stat().st_size for p in paths) >= _MAX_BYTES
        return False

    @contextmanager
    def pending(self) -> Iterator[Iterator[tuple[Path, str, bytes]]]:
        """Each call's file, method and body, oldest first.

        Threads take turns, or one could deliver an old run after another had written a newer.
        """
        if not (self.folder.is_dir() and self._paths()):
            yield iter(())
            return
        with self._turns.setdefault(os.getpid(), threading.Lock()):
            yield self._calls()

    def _calls(self) -> Iterator[tuple[Path, str, bytes]]:
        for path in self._paths():
            with suppress(FileNotFoundError):  # another process delivered it
                yield path, path.stem.rpartition(".")[2], path.read_bytes()

    def set_aside(self, path: Path, reason: object) -> None:
        """Keep the file, but never send it again."""
        with suppress(FileNotFoundError):
            kept = path.replace(path.with_suffix(".refused"))
            _log.warning("Data that waited for the store stays in %s: %s", kept, reason)

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"))
