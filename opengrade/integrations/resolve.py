"""Finding the integration that can run an app."""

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
