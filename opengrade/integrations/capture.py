"""Switching the hooks on and off, without importing a library that the app does not use."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from opengrade.integrations.hooks import SharedHooks
from opengrade.integrations.pools import steps_follow_thread_pools
from opengrade.integrations.registry import INTEGRATIONS, Integration, UnsupportedVersionError
from opengrade.runtime.instance import Runtime

logger = logging.getLogger("opengrade")

_INTEGRATION_OF = {module: entry for entry in INTEGRATIONS for module in entry.modules}


class _ModuleHooks:
    """The hooks on the libraries' modules, which go on one by one as the app imports them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hooked: set[str] = set()
        self._installed: ExitStack | None = None

    @contextmanager
    def accepting(self) -> Iterator[None]:
        """Within the block `add` takes effect. At its end every hook comes off."""
        with steps_follow_thread_pools(), ExitStack() as self._installed:
            try:
                yield
            finally:
                with self._lock:
                    self._installed = None
                    self._hooked.clear()

    def add(self, module: str) -> None:
        """Hook an imported module, once."""
        if self._installed is None:
            return
        # Imported outside the lock: a thread that is importing the library may want it too.
        if (hooks := _hooks_for(module)) is None:
            return
        with self._lock:
            if self._installed is not None and module not in self._hooked:
                self._installed.enter_context(hooks(module))
                self._hooked.add(module)


_module_hooks = _ModuleHooks()
_experiments = SharedHooks(_module_hooks.accepting)


@contextmanager
def capturing() -> Iterator[None]:
    """Record the library calls made under an item's step. Any thread may enter, repeatedly."""
    with _experiments:
        for module in _INTEGRATION_OF:
            if not sys.modules.get(module):
                _hook_when_imported(module)
            if sys.modules.get(module):  # Asked again, since another thread may be importing.
                _module_hooks.add(module)
        yield


def instrument(runtime: Runtime) -> None:
    """Trace every installed library into this runtime."""
    for integration in filter(Integration.is_installed, INTEGRATIONS):
        getattr(integration.load(), integration.instrumentor)().instrument(og=runtime)


def uninstrument() -> None:
    """Undo `instrument`."""
    for integration in filter(Integration.is_loaded, INTEGRATIONS):
        getattr(integration.load(), integration.instrumentor)().uninstrument()


@cache
def _hooks_for(module: str) -> Any:
    """Import an integration's `hooks`. A library that is too old is reported, once, and skipped.

    The task may have no use for it. An app that is one of its objects gets the error raised.
    """
    try:
        return _INTEGRATION_OF[module].load("capture").hooks
    except UnsupportedVersionError as error:
        logger.error("Calls to %s can't be recorded. %s", module, error)
        return None


@cache
def _hook_when_imported(module: str) -> None:
    """Watch for a task that imports the module. Outside an experiment the import does nothing."""
    import wrapt

    wrapt.register_post_import_hook(_on_import, module)


def _on_import(module: ModuleType) -> None:
    try:
        _module_hooks.add(module.__name__)
    except Exception:  # Raising would undo the app's import.
        logger.exception("Calls to %s can't be recorded.", module.__name__)
