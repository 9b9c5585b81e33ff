"""Verdicts on disk, one small file each.

A file appears by an atomic rename, so processes share the folder without locks. A cache that
can't be read or written only costs calls.
"""

import logging
import os
from pathlib import Path

import orjson

from opengrade.judge.backend import Identity
from opengrade.judge.questions import Question, Verdict, Verdicts
from opengrade.models.plain import digest, dumps

_log = logging.getLogger("opengrade")


class VerdictCache:
    def __init__(self, folder: Path, *, keep_reasons: bool) -> None:
        """A reason may quote users' text. All else in an entry is a label or a choice."""
        self._folder = folder
        self._keep_reasons = keep_reasons
        self._has_warned = False

    def key(self, identity: Identity, question: Question) -> str:
        asked = [question.instructions, question.prompt, question.choices]
        return digest([vars(identity), asked, self._keep_reasons])

    def get(self, key: str) -> Verdicts | None:
        try:
            entries = orjson.loads((self._folder / key).read_bytes())
            return {label: Verdict(*entry) for label, entry in entries.items()}
        except (OSError, ValueError, TypeError, AttributeError):
            return None

    def put(self, key: str, verdicts: Verdicts) -> None:
        entries = {
            label: [choice, reason if self._keep_reasons else ""]
            for label, (choice, reason) in verdicts.items()
        }
        try:
            self._write(self._folder / key, dumps(entries))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                _log.warning("Verdicts can't be cached, so the next run pays again: %s", error)

    def _write(self, path: Path, content: bytes) -> None:
        draft = Path(f"{path}.{os.urandom(8).hex()}")
        try:
            draft.write_bytes(content)
        except FileNotFoundError:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / ".gitignore").write_text("*\n")
            draft.write_bytes(content)
        draft.replace(path)
