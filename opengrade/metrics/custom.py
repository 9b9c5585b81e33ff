"""Metrics that users write as functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, overload

from opengrade.metrics.options import is_number, suggest
from opengrade.models.signatures import read_signature

REQUIREMENTS = ("output", "expected", "documents", "context")


@dataclass
class LocalMetric:
    """A function, or another library's metric object, with its settings. Callable like `fn`.

    Wrapping another LocalMetric inherits whatever is not overridden.
    """

    fn: Any
    name: str | None = None
    threshold: float | None = None
    config: dict[str, Any] = field(default_factory=dict)
    requires: Sequence[str] = ()
    lower_is_better: bool | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        requires = self.requires
        self.requires = (requires,) if isinstance(requires, str) else tuple(requires or ())
        self.config = dict(self.config or {})
        if isinstance(self.fn, LocalMetric):
            self._inherit(self.fn)
        self._check()
        if self.name is None:
            self.name = function_name(self.fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def _inherit(self, inner: "LocalMetric") -> None:
        self.fn = inner.fn
        self.config = inner.config | self.config
        self.requires = self.requires or inner.requires
        for setting in ("name", "threshold", "lower_is_better"):
            if getattr(self, setting) is None:
                setattr(self, setting, getattr(inner, setting))

    def _check(self) -> None:
        if isinstance(self.fn, str):
            raise TypeError(f"A name goes by keyword: @metric(name={self.fn!r}).")
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise ValueError(f"A metric's name must be some text; got {self.name!r}.")
        if self.threshold is not None and not is_number(self.threshold):
            raise ValueError(f"A threshold must be a finite number; got {self.threshold!r}.")
        for need in self.requires:
            if need not in REQUIREMENTS:
                raise ValueError(
                    f"A metric can't require {need!r}.{suggest(need, REQUIREMENTS)} "
                    f"It can require: {', '.join(REQUIREMENTS)}."
                )


def function_name(function: Any) -> str | None:
    """None for a lambda or an object, which are named when the metrics are planned."""
    if isinstance(function, partial):
        return function_name(function.func)
    name = getattr(function, "__name__", None) if inspect.isroutine(function) else None
    return None if name == "<lambda>" else name


def is_scoring_function(function: Any) -> bool:
    """Whether it is written in Opik's style, which its parameters' names tell."""
    names = read_signature(function).parameters.keys() if callable(function) else set[str]()
    return "task_span" in names or names >= {"dataset_item", "task_outputs"}


@overload
def metric(
    fn: None = None,
    *,
    name: str | None = None,
    threshold: float | None = None,
    version: str | int | None = None,
    config: Mapping[str, Any] | None = None,
    requires: Sequence[str] = (),
    lower_is_better: bool | None = None,
) -> Callable[[Any], LocalMetric]: ...
@overload
def metric(fn: object, **settings: Any) -> LocalMetric: ...
def metric(  # type: ignore[misc]  # the second form takes the keywords of the first
    fn: Any = None,
    *,
    name: str | None = None,
    threshold: float | None = None,
    version: str | int | None = None,
    config: Mapping[str, Any] | None = None,
    requires: Sequence[str] = (),
    lower_is_better: bool | None = None,
) -> Any:
    """Make a metric of a function, or give settings to another library's metric object.

    A function of one parameter gets a `Sample`; one of two gets `(item, output)`. It returns a
    number, a boolean, None to skip, a `Score`, or a dict with `score`.

    Args:
        fn: The function or object. Leave it out to get a decorator.
        name: Its key in the results; by default the function's name.
        threshold: The worst score that passes.
        version: Scores of different versions are never compared. With none, any change to the
            function's code counts as a new version.
        config: Settings to store with the scores.
        requires: Any of `output`, `expected`, `documents`, `context`. A run where one of them is
            empty is skipped.
        lower_is_better: Whether a high score is the bad end.
    """
    settings = dict(config or {}) | ({} if version is None else {"version": version})

    def wrap(function: Any) -> LocalMetric:
        return LocalMetric(
            function, name, threshold, settings, requires, lower_is_better=lower_is_better
        )

    return wrap if fn is None else wrap(fn)
