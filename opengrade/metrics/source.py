"""A fingerprint of a metric's code, so that an edited metric is not compared with the old one.

Comments, docstrings, decorators and layout are left out. So are the functions that it calls.
"""

import ast
import copy
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any, cast

from opengrade.models.plain import digest

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def fingerprint(function: Any) -> str | None:
    """None when the source can't be had, as in a bare interpreter."""
    if isinstance(function, partial):
        inner = fingerprint(function.func)
        bound = _constants(dict(enumerate(function.args)) | function.keywords)
        return inner and digest([inner, bound])[:16]
    function = inspect.unwrap(function)
    if not inspect.isroutine(function):
        function = type(function).__call__
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType) or not (node := _definition(function.__code__)):
        return None
    return digest([_normalised(node), _settings(function, node)])[:16]


def _definition(code: CodeType) -> Definition | None:
    try:
        linecache.checkcache(code.co_filename)  # the module may have been edited and reloaded
        lines = linecache.getlines(code.co_filename)
        nodes = list(_definitions(_parse("".join(lines)), code))
    except (SyntaxError, ValueError):
        return None
    if len(nodes) > 1:
        nodes = [node for node in nodes if _holds(node, code)][-1:]
    return nodes[0] if nodes else None


_parse = lru_cache(maxsize=4)(ast.parse)


def _definitions(tree: ast.AST, code: CodeType) -> Iterator[Definition]:
    """Find the functions that have the code's name and first line, outermost first."""
    line = code.co_firstlineno
    for node in ast.iter_child_nodes(tree):
        if hasattr(node, "end_lineno"):
            parts: list[Any] = [node, *getattr(node, "decorator_list", ())]
            first = min(part.lineno for part in parts)
            if not first <= line <= node.end_lineno:
                continue
            is_function = isinstance(node, Definition) and first == line
            if is_function and getattr(node, "name", "<lambda>") == code.co_name:
                yield cast("Definition", node)
        yield from _definitions(node, code)


def _holds(node: Definition, code: CodeType) -> bool:
    """Tells apart lambdas that start on one line."""
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    return all(
        start < (line or 0, column) < end for line, _, column, _ in code.co_positions() if column
    )


def _normalised(node: Definition) -> str:
    if not isinstance(node, ast.Lambda):
        has_docstring = ast.get_docstring(node) is not None
        node = copy.copy(node)
        node.name, node.decorator_list, node.returns = "metric", [], None
        node.body = node.body[has_docstring:]
    return ast.unparse(node)


def _settings(function: FunctionType, node: Definition) -> dict[str, Any]:
    """What a factory closed over, and defaults. A variable that the metric assigns is state."""
    state = {name for n in ast.walk(node) if isinstance(n, ast.Nonlocal) for name in n.names}
    values: dict[Any, Any] = dict(enumerate(function.__defaults__ or ()))
    values |= function.__kwdefaults__ or {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = None if name in state else cell.cell_contents
        except ValueError:
            continue
    return _constants(values)


def _constants(values: dict[Any, Any]) -> dict[str, Any]:
    return {str(key): value for key, value in values.items() if type(value) in (int, float, str)}
