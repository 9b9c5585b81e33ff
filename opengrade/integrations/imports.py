"""Hooking libraries as the app imports them, so that none is imported only to be hooked."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from types import ModuleType
from typing import Any

from opengrade.integrations.hooks import SharedHooks

logger = logging.getLogger("opengrade")

HooksFor = Callable[[str], AbstractContextManager[Any] | None]
"""From a module's name to its hooks, not yet on, or to None if it can't be hooked."""


class HooksOnImport(SharedHooks):
    """While anybody holds it, each of these modules is hooked once it has been imported."""

    def __init__(self, modules: Iterable[str], hooks_for: HooksFor) -> None:
        super().__init__(self._accept)
        self._modules, self._hooks_for = tuple(modules), hooks_for
        self._adding = threading.Lock()
        self._hooked: dict[str, AbstractContextManager[Any]] | None = None
        self._watched: set[str] = set()

    def hold(self) -> None:
        """Hook the modules that are imported, and watch for the others."""
        super().hold()
        try:
            for module in self._imported():
                self._add(module)
        except BaseException:
            self.release()
            raise

    def _imported(self) -> Iterator[str]:
        for module in self._modules:
            if not sys.modules.get(module) and module not in self._watched:
                import wrapt

                self._watched.add(module)
                wrapt.register_post_import_hook(self._on_import, module)
            if sys.modules.get(module):  # Asked again, since another thread may be importing.
                yield module

    def _accept(self) -> ExitStack:
        self._hooked = {}
        accepting = ExitStack()
        accepting.callback(self._remove_all)
        return accepting

    def _add(self, module: str) -> None:
        # Loaded outside the lock: a thread that is importing the library may want it too.
        if self._hooked is None or (hooks := self._hooks_for(module)) is None:
            return
        with self._adding:
            if self._hooked is not None and module not in self._hooked:
                hooks.__enter__()
                self._hooked[module] = hooks

    def _remove_all(self) -> None:
        with self._adding:
            hooked, self._hooked = self._hooked or {}, None
        for hooks in reversed(hooked.values()):
            hooks.__exit__(None, None, None)

    def _on_import(self, module: ModuleType) -> None:
        try:
            self._add(module.__name__)
        except Exception:  # Raising would undo the app's import.
            logger.exception("Calls to %s can't be recorded.", module.__name__)
