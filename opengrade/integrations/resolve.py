"""Finding the integration that can run an app."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from opengrade.integrations.registry import integrations_for
from opengrade.integrations.target import Adapted, Target


def resolve_target(app: Any, *, retrieval_only: bool) -> Target | None:
    """How to run a chain, graph, engine or workflow. None for a function or any other object."""
    adapted = app if isinstance(app, Adapted) else Adapted(app)
    for integration in integrations_for(adapted.app):
        make_target = integration.load("targets").make_target
        target: Target | None = make_target(adapted, retrieval_only=retrieval_only)
        if target is not None:
            return target
    return None


def lazy_wording(app: Any) -> Callable[[], set[str]]:
    """For `RunRecord.wording`. The app is read once, and only if a run needs it."""

    @cache
    def read() -> set[str]:
        texts: set[str] = import_module(f"{__package__}.langchain.wording").wording_of(app)
        return texts

    return lambda: read() if sys.modules.get("langchain_core") else set()
