"""The options of a run: one object, made from an entry point's arguments and checked once.

To add an option, add a field here and a parameter of the same name to each entry point that takes
it. If running the app needs it, name it in `_NEEDED_BY_WORKERS` too.
"""

import numbers
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from opengrade.client import Client
from opengrade.corpus import CorpusSource
from opengrade.experiments.caching import cache_folder
from opengrade.metrics.ids import field_named
from opengrade.metrics.plan import Metric
from opengrade.models.documents import DocId
from opengrade.models.experiments import ExperimentResponse
from opengrade.pricing import Prices
from opengrade.results.experiment import ExperimentResult
from opengrade.runtime.settings import Settings

Baseline: TypeAlias = str | PathLike[str] | ExperimentResponse | ExperimentResult | None
MAX_REPEATS = 100
_NEEDED_BY_WORKERS = (
    "cache_folder",
    "name",
    "prices",
    "retrieval_k",
    "doc_id",
    "max_concurrency",
    "item_timeout",
)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """All that a user says of a run, but for the dataset and the app. `evaluate` explains each."""

    # Where it is stored
    og: Any = None
    client: Client | None = None
    project: str | None = None

    # What is stored with it
    name: str | None = None
    params: Mapping[str, Any] | None = None
    version: str | None = None
    git: bool | Mapping[str, Any] = True
    task_type: str | None = None
    app_config_id: str | None = None
    app_config_alias: str | None = None

    # How the app is run
    retrieval_k: int | None = None
    """The cutoff of a run that only retrieves. None for a run that answers."""
    repeats: int = 1
    max_concurrency: int = 1
    item_timeout: float | None = None
    raise_on_error: bool = False
    executor: Executor | None = None
    resume: bool = False
    cache: bool = False
    cache_folder: Path | None = None
    """Where `cache=True` keeps calls. `with_settings` sets it, once the instance is known."""

    prices: Prices | None = None
    """The instance's, which `with_settings` sets too."""

    # How it is scored and compared
    metrics: Sequence[Metric] | None = None
    metrics_set_id: str | None = None
    corpus: CorpusSource | None = None
    doc_id: DocId = None
    timeout: float = 600.0
    baseline: Baseline = None
    group_by: str | None = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **more: Any) -> Self:
        """Pick the options, by name, out of an entry point's `locals()`."""
        return cls(**{name: arguments[name] for name in cls.names() if name in arguments}, **more)

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, MAX_REPEATS)
        check_count("max_concurrency", self.max_concurrency)
        check_seconds("timeout", self.timeout)
        check_seconds("item_timeout", self.item_timeout)
        if not isinstance(self.git, bool | Mapping):
            raise TypeError("git takes True, False, or a dict such as {'commit': '...'}.")
        if not isinstance(self.name, str | None):
            raise TypeError(f"name takes a text, not a {type(self.name).__name__}.")
        if not isinstance(self.cache, bool):
            raise TypeError("cache takes True or False. OPENGRADE_HOME says where it is kept.")
        if self.resume and not self.name:
            raise ValueError("resume=True needs name=, which says what to continue.")
        if self.app_config_id and self.app_config_alias:
            raise ValueError("Pass app_config_id or app_config_alias, not both.")
        if not (self.doc_id is None or callable(self.doc_id) or isinstance(self.doc_id, str)):
            raise TypeError("doc_id takes a function of one document, or a metadata key.")
        if not isinstance(self.executor, Executor | None):
            raise TypeError(
                "executor= takes a concurrent.futures.Executor, not a "
                f"{type(self.executor).__name__}. For Dask, pass client.get_executor()."
            )

    @property
    def retrieval_only(self) -> bool:
        return self.retrieval_k is not None

    @property
    def has_app_config(self) -> bool:
        return bool(self.app_config_id or self.app_config_alias)

    @property
    def id_field(self) -> str | None:
        """The documents' field that `doc_id=` names as their id. A function's result is `id`."""
        if self.doc_id is None:
            return None
        return field_named(self.doc_id if isinstance(self.doc_id, str) else "id")

    def with_settings(self, settings: Settings) -> Self:
        """These options with the instance's prices, and its cache's folder if one is asked for."""
        return replace(
            self, cache_folder=cache_folder(settings, self.cache), prices=settings.prices
        )

    def for_workers(self) -> Self:
        """Keep only what another process needs to run the app, since all of it is pickled."""
        return type(self)(**{name: getattr(self, name) for name in _NEEDED_BY_WORKERS})


def check_count(name: str, value: object, most: int | None = None) -> None:
    """Raise ValueError unless the value is a whole number from 1 to `most`."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not 1 <= value <= (most or value):  # type: ignore[operator]
        bounds = f"from 1 to {most}" if most else "of 1 or more"
        raise ValueError(f"{name} must be a whole number {bounds}; got {value!r}.")


def check_seconds(name: str, value: object) -> None:
    """Raise ValueError unless the value is None or a number above 0."""
    if value is not None and not (isinstance(value, int | float) and value > 0):
        raise ValueError(f"{name} must be a number of seconds above 0; got {value!r}.")
