"""Recording the searches that an app makes of a LangChain vector store, with no retriever.

Stores send no callbacks, so their search methods are wrapped, and report as a retriever would.
"""

import inspect
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.caches import BaseCache
from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.vectorstores import VectorStore

from opengrade.integrations.hooks import wrapped_subclasses
from opengrade.integrations.langchain.handler import RecordingHandler, is_in_retriever

logger = logging.getLogger("opengrade")

Handlers = Callable[[], RecordingHandler | None]
Call = tuple[tuple[Any, ...], dict[str, Any]]
Around = AbstractContextManager[list[Any]]
"""Surrounds a call, whose result is put in the list."""

_SEARCH = re.compile(r"a?([a-z]\w*_)?search(_(with|by)_\w+)?")
"""Such as `asearch`, `hybrid_search` and `similarity_search_with_score_by_vector`."""
_LOOKUP = re.compile(r"a?(select_examples|lookup)")

_muted: ContextVar[bool] = ContextVar("opengrade_store_muted", default=False)
"""True inside a search, whose methods call each other, and inside a lookup that is no evidence."""


def store_hooks(handlers: Handlers) -> ExitStack:
    """Report each search to the handler that `handlers` gives then, until the result is exited."""

    def around_search(store: Any, call: Call) -> Around:
        if _muted.get() or is_in_retriever() or (handler := handlers()) is None:
            return nullcontext([])
        return _reported(handler, type(store).__name__, _query(call))

    with ExitStack() as hooks:
        hooks.enter_context(wrapped_subclasses(VectorStore, _SEARCH, partial(_run, around_search)))
        for owner in (BaseExampleSelector, BaseCache):
            hooks.enter_context(wrapped_subclasses(owner, _LOOKUP, partial(_run, _around_lookup)))
        return hooks.pop_all()


def _run(
    around: Callable[[Any, Call], Around],
    method: Any,
    instance: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Call a method, or await it, inside the context that `around` gives."""

    async def awaited() -> Any:
        with around(instance, (args, kwargs)) as results:
            results.append(await method(*args, **kwargs))
        return results[0]

    if inspect.iscoroutinefunction(method):
        return awaited()
    with around(instance, (args, kwargs)) as results:
        results.append(method(*args, **kwargs))
    return results[0]


@contextmanager
def _around_lookup(*_: Any) -> Iterator[list[Any]]:
    token = _muted.set(True)
    try:
        yield []
    finally:
        _muted.reset(token)


@contextmanager
def _reported(handler: RecordingHandler, name: str, query: Any) -> Iterator[list[Any]]:
    run_id = uuid4()
    handler.on_retriever_start(None, query, run_id=run_id, name=name)
    try:
        with _around_lookup() as results:
            yield results
    except BaseException as error:
        handler.on_retriever_error(error, run_id=run_id)
        raise
    try:
        handler.on_retriever_end(_hits(results[0]), run_id=run_id)
    except Exception:  # As with any callback, a failure to record is not the app's.
        logger.exception("A search of %s can't be recorded.", name)


def _query(call: Call) -> str | None:
    """The text that was searched for. A search by vector has none."""
    query = call[1].get("query", next(iter(call[0]), None))
    return query if isinstance(query, str) else None


def _hits(found: Any) -> Any:
    """Some stores put a vector or an id after each document and its score."""
    return (
        [hit[:2] if type(hit) is tuple else hit for hit in found] if type(found) is list else found
    )
