"""Pruning every project's old traces while the server runs."""

import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from fastapi import FastAPI

from opengrade.models.deletion import Selection
from opengrade.models.times import age_of, moment_ns
from opengrade.store.sql import SqlStore

_log = logging.getLogger("opengrade")
_EVERY_SECONDS = 3600


class Retention:
    """Prunes when the server starts and then hourly. With no `age` it does nothing."""

    def __init__(self, store: SqlStore, age: str | timedelta | None) -> None:
        self._store = store
        self._age = None if age is None else age_of(age, "retention")
        if self._age is not None and self._age <= timedelta(0):
            raise ValueError(
                "A retention of 0 would delete every trace. To keep all, leave it out."
            )

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        stopped = threading.Event()
        if self._age is not None:
            arguments = (self._age, stopped)
            threading.Thread(target=self._keep_pruning, args=arguments, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _keep_pruning(self, age: timedelta, stopped: threading.Event) -> None:
        while not stopped.is_set():
            try:
                self._prune(Selection(before_ns=moment_ns(age, "retention")))
            except Exception as error:
                _log.warning("Old traces were not deleted, and wait for an hour: %s", error)
            stopped.wait(_EVERY_SECONDS)

    def _prune(self, old: Selection) -> None:
        for project in self._store.list_projects():
            # New traces fill the freed pages, and rewriting the file would hold up every writer.
            result = self._store.delete(project.id, old, compact=False)
            if result.remaining:
                _log.warning("Retention in the project %r: %s", project.name, result)
