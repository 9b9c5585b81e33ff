"""The steps of an app that `answer_step=` can name."""

import inspect
from typing import Any

from llama_index.core.workflow import Workflow

from opengrade.integrations.llama_index import roles, stock
from opengrade.integrations.llama_index.versions import WORKFLOW_AGENTS
from opengrade.integrations.target import Adapted


def check_answer_step(adapted: Adapted) -> None:
    """Raise, with the names to choose from, if the app has no step of the name that was given."""
    if adapted.answer_step is None:
        return
    if adapted.answer_step not in (names := answer_step_names(adapted.app)):
        raise ValueError(
            f"{type(adapted.app).__name__} has no step {adapted.answer_step!r} "
            f"(found: {', '.join(map(repr, names)) or 'none'})."
        )


def answer_step_names(app: Any) -> list[str]:
    """List an agent's tools, a workflow's steps, or the parts of an engine that can answer."""
    if isinstance(app, WORKFLOW_AGENTS):
        agents = getattr(app, "agents", None) or {"": app}
        return [tool.metadata.get_name() for agent in agents.values() for tool in agent.tools or ()]
    if isinstance(app, Workflow):
        return [name for name in app._get_steps() if not name.startswith("_")]
    names = (name for engine in stock.answering_engines(app) for name in _engine_steps(engine))
    return list(dict.fromkeys(names))


def _engine_steps(engine: Any) -> list[str]:
    is_custom = not _is_stock(type(engine))
    if not (is_custom or stock.answers_once(engine) or "_response_synthesizer" in vars(engine)):
        return []
    can_answer = roles.SYNTHESIZER.classes + roles.MODEL.classes
    parts = [type(part).__name__ for part in vars(engine).values() if isinstance(part, can_answer)]
    own = ["complete", "chat", *_decorated_methods(type(engine))] if is_custom else []
    return ["synthesize", *parts, *own]


def _decorated_methods(engine_class: type) -> list[str]:
    """The methods that the app added to its engine and decorated, as with `opengrade.trace`."""
    stock_names = {name for base in filter(_is_stock, engine_class.__mro__) for name in dir(base)}
    return [
        name
        for base in engine_class.__mro__
        for name, member in vars(base).items()
        if name not in stock_names and inspect.isfunction(member) and hasattr(member, "__wrapped__")
    ]


def _is_stock(kind: type) -> bool:
    return kind.__module__.startswith("llama_index.")
