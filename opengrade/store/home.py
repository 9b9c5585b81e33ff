"""The folder that holds local data, kept out of git."""

from fnmatch import fnmatch
from pathlib import Path

from opengrade.models.errors import OpengradeConnectionError

DATABASE = "opengrade.db"
OUTBOX = "outbox"
CALL_CACHE = "call-cache"
CACHES = ("judge-cache",)
"""The folders whose files are each one entry of a cache."""
_OURS = (f"{DATABASE}*", OUTBOX, CALL_CACHE, "judge-cache*")


def prepare_home(home: Path) -> None:
    """Create the folder. It ignores itself in git or, if the user keeps files there, only ours."""
    try:
        home.mkdir(parents=True, exist_ok=True)
        if missing := _missing_patterns(home):
            with (home / ".gitignore").open("ab") as file:
                file.write("\n".join(["", "# Opengrade's local data", *missing, ""]).encode())
    except OSError as error:
        raise OpengradeConnectionError(
            f"Can't keep data in {home}: {error.strerror}. "
            "Set OPENGRADE_HOME to a folder that you can write to."
        ) from error


def _missing_patterns(home: Path) -> list[str]:
    names = [path.name for path in home.iterdir()]
    if all(any(fnmatch(name, pattern) for pattern in _OURS) for name in names):
        return ["*"]
    present = (home / ".gitignore").read_bytes().split() if ".gitignore" in names else []
    if b"*" in present:
        return []
    return [f"/{pattern}" for pattern in _OURS if f"/{pattern}".encode() not in present]
