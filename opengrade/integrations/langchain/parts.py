"""What an app is made of, read without running it. Only langchain_core is imported for this."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.prompts import BasePromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableGenerator, RunnableLambda
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.fallbacks import RunnableWithFallbacks
from langchain_core.vectorstores import VectorStore

from opengrade.integrations.bytecode import names_in

_MAX_MEMBERS = 100
_MAX_PARTS = 20_000
_LEAVES = (BaseLanguageModel, VectorStore, Embeddings, BasePromptTemplate, type, ModuleType)
_SCALARS = (str, bytes, int, float, type(None))
_MIDDLEWARE_HOOKS = ("wrap_model_call", "wrap_tool_call")
_SYNC_METHODS = {
    "BaseRetriever": "_get_relevant_documents",
    "BaseTool": "_run",
    "BaseChatModel": "_generate",
    "Runnable": "invoke",
}
_FRAMEWORK_PACKAGES = frozenset(
    {"langchain", "langchain_classic", "langchain_community", "langchain_core", "langgraph"}
)


def is_a(value: Any, *class_names: str) -> bool:
    """Check for a LangChain class by its name, since its package may not be installed."""
    return any(
        base.__name__ in class_names and _package_of(base) in _FRAMEWORK_PACKAGES
        for base in type(value).__mro__
    )


def is_stock(value: Any) -> bool:
    """Whether this object's class is LangChain's own, and not a subclass of the app's."""
    return _package_of(type(value)) in _FRAMEWORK_PACKAGES


def is_app_function(value: Any) -> bool:
    """Whether this is a Python function from outside LangChain, Opengrade and Python itself."""
    if not isinstance(value, FunctionType | MethodType) or not hasattr(value, "__code__"):
        return False
    package = _package_of(value)
    return package not in _FRAMEWORK_PACKAGES and not _is_never_opened(package)


def _package_of(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _is_never_opened(package: str) -> bool:
    return package in sys.stdlib_module_names or package == "opengrade"


def wrapped(runnable: Any) -> Any:
    """What `bind`, `with_config`, `with_retry` or their like was called on; else None."""
    if isinstance(runnable, RunnableBindingBase):
        return runnable.bound
    if isinstance(runnable, RunnableWithFallbacks):
        return runnable.runnable
    return runnable.default if isinstance(runnable, DynamicRunnable) else None


def core_of(runnable: Any) -> Any:
    """The runnable inside all such wrappers."""
    while not is_a(runnable, "RunnableWithMessageHistory") and wrapped(runnable) is not None:
        runnable = wrapped(runnable)
    return runnable


def function_of(runnable: Any) -> Any:
    """The function of a lambda step or a graph's node."""
    fields = vars(runnable)
    names = ("func", "afunc", "_transform", "_atransform")
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def references(function: Callable[..., Any]) -> dict[str, Any]:
    """The objects that a function names: from its closure, its module, its defaults or `self`."""
    owner = function.__self__ if isinstance(function, MethodType) else None
    plain = inspect.unwrap(getattr(function, "__func__", function))
    if not isinstance(plain, FunctionType):
        return {}
    code, names = plain.__code__, names_in(plain.__code__)
    found = {name: plain.__globals__[name] for name in names if name in plain.__globals__}
    for name, cell in zip(code.co_freevars, plain.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    positional = code.co_varnames[: code.co_argcount]
    found |= dict(zip(reversed(positional), reversed(plain.__defaults__ or ()), strict=False))
    for holder in (owner, *(v for v in found.values() if isinstance(v, ModuleType))):
        found |= attributes_named(holder, names)
    return found


def attributes_named(holder: Any, names: list[str]) -> dict[str, Any]:
    """Look up these attributes of an object without running any property."""
    found = {}
    for name in names if holder is not None else ():
        value = inspect.getattr_static(holder, name, None)
        is_method = isinstance(value, FunctionType) and name not in getattr(holder, "__dict__", ())
        if value is not None:
            found[name] = MethodType(value, holder) if is_method else value
    return found


def parts_of(app: Any, closed: tuple[type, ...] = ()) -> Iterator[Any]:
    """The app, and all that it holds or its functions name. Models and stores aren't opened."""
    pending = [app]
    seen: dict[object, Any] = {}
    while pending and len(seen) < _MAX_PARTS:
        part = pending.pop()
        # A bound method is a new object each time that it is looked up.
        key = (id(part.__func__), id(part.__self__)) if isinstance(part, MethodType) else id(part)
        if not isinstance(part, _SCALARS) and key not in seen:
            seen[key] = part
            yield part
            pending += [] if isinstance(part, closed) else _members(part)


def _members(part: Any) -> list[Any]:
    if isinstance(part, dict | list | tuple):
        members = part.values() if isinstance(part, dict) else part
        return list(members) if len(part) <= _MAX_MEMBERS else []
    if isinstance(part, partial):
        return [part.func, part.args, part.keywords]
    if isinstance(part, _LEAVES) or _is_never_opened(_package_of(part)):
        return []
    if isinstance(part, FunctionType | MethodType):
        return _named_by(part)
    members = list(getattr(part, "__dict__", {}).values())
    if isinstance(part, Runnable):
        members += filter(is_app_function, (part.invoke, part.ainvoke))
    return members


def _named_by(function: FunctionType | MethodType) -> list[Any]:
    """The objects that a function refers to. For LangChain's own, only those it was given."""
    if is_app_function(function):
        return list(references(function).values())
    plain = getattr(function, "__func__", function)
    scope = getattr(plain, "__globals__", {})
    given = [value for name, value in references(plain).items() if name not in scope]
    return [getattr(function, "__self__", None), getattr(plain, "__wrapped__", None), *given]


def holds_model(app: Runnable[Any, Any]) -> bool:
    """Whether the app holds or names a language model, outside its retrievers."""
    kinds = (p if isinstance(p, type) else type(p) for p in parts_of(app, (BaseRetriever,)))
    return any(issubclass(kind, BaseLanguageModel) for kind in kinds)


def is_async_only(app: Runnable[Any, Any]) -> bool:
    """Whether some part of the app can only be awaited."""
    return any(map(_lacks_sync, parts_of(app)))


def _lacks_sync(part: Any) -> bool:
    if isinstance(part, RunnableLambda) or is_a(part, "RunnableCallable"):
        return vars(part).get("func") is None
    if isinstance(part, RunnableGenerator):
        return "_transform" not in vars(part)
    if is_a(part, "StructuredTool", "Tool"):
        return part.func is None
    if is_a(part, "AgentMiddleware"):
        bases = [base for base in type(part).__mro__ if base.__name__ != "AgentMiddleware"]
        own = {name for base in bases for name in vars(base)}
        return any(f"a{hook}" in own and hook not in own for hook in _MIDDLEWARE_HOOKS)
    method = next((name for kind, name in _SYNC_METHODS.items() if is_a(part, kind)), "")
    return _only_raises(getattr(type(part), method, None))


def _only_raises(method: Any) -> bool:
    names: tuple[str, ...] = getattr(getattr(method, "__code__", None), "co_names", ())
    return len(names) == 1 and names[0].endswith("Error")
