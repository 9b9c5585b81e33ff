"""What `estimate` gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opengrade.reporting.usage import dollars, duration
from opengrade.reporting.wording import count
from opengrade.stats.totals import Range

_FORMATS: dict[str, Callable[[float], str]] = {
    "calls": "{:,.0f}".format,
    "tokens": "{:,.0f}".format,
    "cost_usd": dollars,
    "seconds": lambda seconds: duration(seconds * 1000),
}


@dataclass(frozen=True, kw_only=True)
class Amounts:
    """What a run should use. An amount that can't be told is None, never 0."""

    calls: Range | None
    tokens: Range | None
    cost_usd: Range | None
    seconds: Range | None

    def to_dict(self) -> dict[str, Any]:
        """All the fields as plain JSON values."""
        return {name: _plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Amounts):
    """What a whole run should use, with the app's and the judge's shares."""

    app: Amounts
    judge: Amounts
    n_items: int
    n_sampled: int
    notes: list[str] = field(default_factory=list)

    def summary(self) -> str:
        """The amounts as a table, each with its bounds."""
        rows = [["", "Calls", "Tokens", "Cost", "Time"]]
        for name, amounts in (("App", self.app), ("Judge", self.judge), ("Total", self)):
            rows.append([name, *(_cell(getattr(amounts, key), f) for key, f in _FORMATS.items())])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        title = f"Estimate for {count(self.n_items, 'item')}, from {self.n_sampled:,} of them:"
        return "\n".join([title, *table, *self.notes])

    def __repr__(self) -> str:
        return self.summary()


def _plain(value: Any) -> Any:
    if isinstance(value, Amounts):
        return value.to_dict()
    return value._asdict() if isinstance(value, Range) else value


def _cell(amount: Range | None, show: Callable[[float], str]) -> str:
    if amount is None:
        return "unknown"
    expected, low, high = map(show, amount)
    return expected if low == high else f"{expected} ({low} to {high})"
