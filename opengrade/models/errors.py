"""Every exception that Opengrade defines. Each names the cause and the remedy."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class OpengradeError(Exception):
    """Base of the errors below."""


class OpengradeAPIError(OpengradeError, RuntimeError):
    """The store refused a request. `status` is the HTTP code, for an embedded store too."""

    def __init__(self, status: int, body: Any, *, detail: Any = None) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = body
        self.detail = body if detail is None else detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.status})"


def if_stored(get: Callable[[str], T], id_: str) -> T | None:
    """What a store's `get` gives, or None for an id that it doesn't know."""
    try:
        return get(id_)
    except OpengradeAPIError as error:
        if error.status != 404:
            raise
        return None


class OpengradeConnectionError(OpengradeError, ConnectionError):
    """The store can't be opened, reached or written."""


class MissingExtraError(OpengradeError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. "
            f'In a clone of Opengrade, run: pip install ".[{extra}]"'
        )


class GenerationError(OpengradeError, RuntimeError):
    """Fewer questions were written than were asked for.

    Attributes:
        items: Those that were written, ready for `save_dataset` or `evaluate`.
        was_stopped: Whether the model could not be asked any more, as in an outage or at a limit.
    """

    def __init__(self, message: str, items: Sequence[Any] = (), was_stopped: bool = False) -> None:
        super().__init__(message)
        self.items = list(items)
        self.was_stopped = was_stopped


class DatasetColumnError(OpengradeError, ValueError):
    """A dataset's header or one of its rows lacks a required column."""

    def __init__(
        self,
        *,
        missing: Sequence[str],
        found: Sequence[str],
        row_index: int | None = None,
        path: str | Path | None = None,
        remedy: str | None = None,
    ) -> None:
        self.missing = list(missing)
        self.found = list(found)
        self.row_index = row_index
        self.path = None if path is None else str(path)
        self.remedy = remedy
        where = self.path or "The dataset"
        if row_index is not None:
            where = f"{where}, row {row_index} (counting from 0),"
        seen = ", ".join(map(repr, self.found)) or "nothing"
        advice = remedy or (
            "Name the column that holds the questions 'input', or say which it is: "
            "load_dataset(source, columns={'input': 'your column'})."
        )
        super().__init__(f"{where} has no {', '.join(self.missing)} (found: {seen}). {advice}")

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **vars(self)), ()


class MissingArgumentsError(OpengradeError, ValueError):
    """A metric's `score` names a value that neither the item nor the task's output has."""

    def __init__(
        self, metric: str, missing: Sequence[str], available: Sequence[str], item_id: str
    ) -> None:
        super().__init__(metric, missing, available, item_id)
        self.metric = metric
        self.missing = list(missing)
        self.available = list(available)
        self.item_id = item_id

    def __str__(self) -> str:
        return (
            f"The metric {self.metric!r} needs {self.missing}, which item {self.item_id!r} and its "
            f"output don't have (available: {self.available}). With evaluate_experiment, say "
            f"which is which: scoring_key_mapping={{{self.missing[0]!r}: 'an available key'}}."
        )


class TrackingUriError(OpengradeConnectionError, ValueError):
    """The store's address is written wrongly, so trying again won't help."""
