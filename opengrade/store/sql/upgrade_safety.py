"""What surrounds an upgrade of the format: a check for room, a backup, and progress."""

import shutil
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from opengrade.models.errors import OpengradeConnectionError

_ROOM_NEEDED = 3
"""In sizes of the file: the backup, the new tables, and the log that holds every changed page."""
_QUIET_SECONDS = 1.0
_REPORT_EVERY_SECONDS = 5.0


def backups_of(file: Path) -> list[Path]:
    """The copies that upgrades have left beside a SQLite file, finished or not."""
    return sorted(p for p in file.parent.iterdir() if p.name.startswith(f"{file.name}.backup-"))


def back_up(file: Path, revision: str) -> Path:
    """Copy a SQLite store that is about to be upgraded. The caller holds its write lock."""
    backup = file.with_name(f"{file.name}.backup-{revision}")
    draft = backup.with_name(f"{backup.name}.draft")
    try:
        draft.unlink(missing_ok=True)  # of an upgrade that was killed
        _check_room(file, reused=backup)
        draft.touch(file.stat().st_mode)
        with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(draft)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            source.backup(copy)
        return draft.replace(backup)
    except (OSError, sqlite3.Error) as error:
        raise OpengradeConnectionError(
            f"The store at {file} needs an upgrade, but its backup failed ({error}), so it was "
            "left untouched. Check that you may write to its folder."
        ) from error


def _check_room(file: Path, reused: Path) -> None:
    """The room that an earlier try took, for its backup and its log, is used again."""
    taken = [reused, file.with_name(f"{file.name}-wal")]
    free = shutil.disk_usage(file.parent).free + sum(p.stat().st_size for p in taken if p.exists())
    needed = _ROOM_NEEDED * file.stat().st_size
    if free < needed:
        raise OpengradeConnectionError(
            f"The store at {file} needs an upgrade, which takes {needed / 1e6:,.0f} MB of free "
            f"space for a backup and a log. The disk has {free / 1e6:,.0f} MB, so the store was "
            "left untouched. Make room, or move it to another disk."
        )


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Give a function that counts work done, and says now and then on stderr how far it is."""
    done, due, has_spoken = 0, time.monotonic() + _QUIET_SECONDS, False

    def say() -> None:
        print(f"Upgrading the Opengrade store: {done:,} of {total:,} {what}", file=sys.stderr)

    def advance(amount: int) -> None:
        nonlocal done, due, has_spoken
        done += amount
        if time.monotonic() >= due and done < total:
            due, has_spoken = time.monotonic() + _REPORT_EVERY_SECONDS, True
            say()

    yield advance
    if has_spoken:
        say()
