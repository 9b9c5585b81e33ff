"""Making a `Target` of whatever was passed as `task=` or `retriever=`."""

import asyncio
import pkgutil
import time
from collections.abc import Mapping
from dataclasses import replace
from inspect import isroutine
from typing import Any

from opengrade.apps.arguments import Arguments
from opengrade.apps.functions import function_target, is_async, parameters_of
from opengrade.apps.service.task import Service, http, is_url
from opengrade.apps.turns import taking_turns
from opengrade.concurrency.loops import wait_for
from opengrade.integrations.calling import announce
from opengrade.integrations.conversation import kept
from opengrade.integrations.resolve import resolve_target
from opengrade.integrations.target import Adapted, Target
from opengrade.models.items import DatasetItemResponse
from opengrade.tracing.record import current_step

_BUILT = "built app"
_ENTRY_METHODS = {"invoke", "query", "retrieve", "chat", "run", "stream", "stream_chat"}


def make_target(app: Any, retrieval_only: bool, params: Mapping[str, Any] | None = None) -> Target:
    """Work out how to call an app or `"module:attribute"`; with `params`, a sweep's function."""
    if isinstance(app, str):
        app = load_object(app)
    elif isinstance(app, Adapted) and isinstance(app.app, str):
        app = replace(app, app=load_object(app.app))
    if params is not None:
        return _configured(app, retrieval_only, params)
    return _framework_target(app, retrieval_only) or function_target(app, retrieval_only)


def load_object(reference: str) -> Any:
    """Import what `module:attribute` names. A URL stands for the service there."""
    if is_url(reference):
        return http(reference)
    if ":" not in reference:
        raise TypeError(
            f"The text {reference!r} is not a task. Pass a function, a chain or an engine, "
            "or name one as 'module:attribute'."
        )
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"Can't load {reference!r}: {error}. Write it as 'module:attribute', for a module "
            "that can be imported from here."
        ) from error


def _framework_target(app: Any, retrieval_only: bool) -> Target | None:
    """Make a target of a framework's object. A method such as `chain.invoke` stands for it."""
    name, owner = getattr(app, "__name__", None), getattr(app, "__self__", None)
    if owner is not None and isinstance(name, str) and name.removeprefix("a") in _ENTRY_METHODS:
        app = owner
    target = resolve_target(app, retrieval_only=retrieval_only)
    return target and taking_turns(target)


def check_sweep_function(function: Any) -> None:
    """Refuse a function that takes neither `(item, params)` nor `(params)`."""
    function = load_object(function) if isinstance(function, str) else function
    if not callable(function) or not parameters_of(function) or hasattr(function, "invoke"):
        raise TypeError(
            f"A sweep needs a function of (item, params), and a {type(function).__name__} can't "
            "take params. Pass a function that builds it: lambda params: build(**params)."
        )
    if parameters_of(function) in (["item"], ["query"], ["question"]):
        raise TypeError(
            "A sweep's function takes (item, params), with the params as one dict, or takes "
            "(params) and returns the app."
        )


def _is_builder(function: Any) -> bool:
    return len(parameters_of(function)) == 1


def _configured(function: Any, retrieval_only: bool, params: Mapping[str, Any]) -> Target:
    """Make a target of a sweep's function and one configuration's params."""
    if _is_builder(function):
        return make_target(function(_copy(params)), retrieval_only)
    arguments, built = Arguments(function), _Built(retrieval_only)

    def start(item: DatasetItemResponse) -> Any:
        positional, keywords = arguments.for_item(item)
        return function(*positional, _copy(params), **keywords)

    def call(item: DatasetItemResponse) -> Any:
        return built.run(_kept_app() or start(item), item)

    async def acall(item: DatasetItemResponse) -> Any:
        return await built.arun(_kept_app() or await start(item), item)

    target = function_target(acall if is_async(function) else call, retrieval_only)
    return replace(target, name=getattr(function, "__name__", "sweep"))


def _kept_app() -> Any:
    """The app that the sweep's function built at an earlier turn of this conversation, if any."""
    built: list[Any] = kept(_BUILT, list)
    return built[0] if built else None


class _Built:
    """Runs the chain or engine that a sweep's function returned for an item."""

    def __init__(self, retrieval_only: bool) -> None:
        self._retrieval_only = retrieval_only
        self._latest: tuple[Any, Target | None] = None, None

    def run(self, returned: Any, item: DatasetItemResponse) -> Any:
        if (target := self._target(returned, item)) is None:
            return returned
        output = wait_for(target.call(item)) if target.is_async else target.call(item)
        return None if self._retrieval_only else output

    async def arun(self, returned: Any, item: DatasetItemResponse) -> Any:
        if (target := self._target(returned, item)) is None:
            return returned
        output = await (
            target.call(item) if target.is_async else asyncio.to_thread(target.call, item)
        )
        return None if self._retrieval_only else output

    def _target(self, returned: Any, item: DatasetItemResponse) -> Target | None:
        if isinstance(returned, str | list | dict | None):
            return None
        app, target = self._latest
        if app is not returned:
            target = _framework_target(returned, self._retrieval_only)
            if target is None and (isinstance(returned, Adapted | Service) or isroutine(returned)):
                target = function_target(returned, self._retrieval_only)
            self._latest = returned, target
        if target is not None:
            kept(_BUILT, list)[:] = [returned]
            target.check(item)
            self._begin(target)
        return target

    def _begin(self, target: Target) -> None:
        """Restart the item's clock, since building the app is not part of its latency."""
        if (step := current_step.get()) is not None:
            announce(target.note)
            step.record.clock_start = time.perf_counter()


def _copy(value: Any) -> Any:
    """Copy the containers and share the objects in them, which may be models or clients."""
    if type(value) is dict:
        return {key: _copy(inner) for key, inner in value.items()}
    return type(value)(map(_copy, value)) if type(value) in (list, set, tuple) else value
