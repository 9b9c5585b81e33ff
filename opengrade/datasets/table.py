"""What every reader produces, the limits that it keeps to, and how it reports a fault."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opengrade.models.errors import OpengradeError

MAX_BYTES = 2**30
MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_CELL = 16_000_000
MAX_NESTING = 50
TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep, which is the limit. Flatten it."

Row = dict[str, Any]


class DatasetError(OpengradeError, ValueError):
    """A dataset can't be read, or not without guessing."""


class DatasetNotFound(DatasetError):
    """There is no such file or folder."""


class CellError(ValueError):
    """A value is unusable. The text continues a sentence that begins with where the value is."""


@dataclass
class Table:
    """Rows under the source's own column names. A row may be the caller's: never change one."""

    rows: list[Row]
    path: Path | None = None
    header: list[str] | None = None
    """Every column, the empty ones too, where the source declares them."""
    flat: bool = False
    """Whether the source writes a list as text, as a CSV file must."""
    numbers: Sequence[int] = ()
    """Where each row is, counted in `unit`s from 1, if the source has such a count."""
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    headed: bool = False
    """Whether the names are headings that people typed, whose case and spaces mean nothing."""

    @property
    def label(self) -> str:
        return str(self.path or "The dataset")

    def names(self) -> list[str]:
        if self.header is None:
            self.header = list({name: None for row in self.rows for name in row})
        return self.header

    def position(self, index: int) -> str:
        if self.numbers:
            return f"{self.unit} {self.numbers[index]}"
        return f"row {index} (counting from 0)"

    def check_not_empty(self) -> None:
        if not self.rows:
            raise DatasetError(
                f"{self.label} is empty: it holds no questions. Add at least one row."
            )

    def fault(self, index: int, column: str, problem: object) -> DatasetError:
        return DatasetError(f"{self.label}, {self.position(index)}, column {column!r} {problem}")


def check_limit(count: int, limit: int, what: str, source: object) -> None:
    if count > limit:
        raise DatasetError(
            f"{source or 'The dataset'} holds more than {limit:,} {what}, which is the limit. "
            "Split it, or leave out what the evaluation doesn't need."
        )
