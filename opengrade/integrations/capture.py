"""Switching the hooks on and off, without importing a library that the app does not use."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from opengrade.integrations.hooks import SharedHooks
from opengrade.integrations.imports import HooksOnImport
from opengrade.integrations.pools import steps_follow_thread_pools
from opengrade.integrations.registry import INTEGRATIONS, Integration, UnsupportedVersionError
from opengrade.runtime.instance import Runtime

logger = logging.getLogger("opengrade")

_INTEGRATION_OF = {module: entry for entry in INTEGRATIONS for module in entry.modules}


@contextmanager
def capturing() -> Iterator[None]:
    """Record the library calls made under an item's step. Any thread may enter, repeatedly."""
    with _thread_pools, _libraries:
        yield


def instrument(runtime: Runtime) -> None:
    """Trace every installed library into this runtime."""
    for integration in filter(Integration.is_installed, INTEGRATIONS):
        getattr(integration.load(), integration.instrumentor)().instrument(og=runtime)


def uninstrument() -> None:
    """Undo `instrument`."""
    for integration in filter(Integration.is_loaded, INTEGRATIONS):
        getattr(integration.load(), integration.instrumentor)().uninstrument()


def _hooks_for(module: str) -> AbstractContextManager[Any] | None:
    hooks = _load_hooks(module)
    return None if hooks is None else hooks(module)


@cache
def _load_hooks(module: str) -> Any:
    """Import an integration's `hooks`. A library that is too old is reported, once, and skipped.

    The task may have no use for it. An app that is one of its objects gets the error raised.
    """
    try:
        return _INTEGRATION_OF[module].load("capture").hooks
    except UnsupportedVersionError as error:
        logger.error("Calls to %s can't be recorded. %s", module, error)
        return None


_thread_pools = SharedHooks(steps_follow_thread_pools)
_libraries = HooksOnImport(_INTEGRATION_OF, _hooks_for)
