"""Reading signatures and type hints whose annotations may not be evaluable.

Python 3.14 evaluates annotations when they are read, so reading one that names a type imported
under `TYPE_CHECKING` raises NameError. Here such a name becomes a forward reference.
"""

import inspect
import sys
import typing
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def read_signature(function: Callable[..., Any]) -> inspect.Signature:
        """Return the function's signature. Raises ValueError for a built-in that has none."""
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def _annotations_as_written(annotated: Any) -> dict[str, Any]:
        return get_annotations(annotated, format=Format.FORWARDREF)

else:
    read_signature = inspect.signature
    _annotations_as_written = inspect.get_annotations


def read_type_hints(annotated: Any) -> dict[str, Any]:
    """Return the hints of a function or class, or its bare annotations if one can't be resolved."""
    try:
        return typing.get_type_hints(annotated)
    except Exception:  # An annotation is any expression, and may raise anything.
        has_annotations = isinstance(annotated, type) or inspect.isroutine(annotated)
        return _annotations_as_written(annotated) if has_annotations else {}
