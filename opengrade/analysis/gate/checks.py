"""One check of the gate, and the comparison with a limit that every rule shares."""

import math
from dataclasses import dataclass, field
from typing import Literal

from opengrade.analysis.gate.policy import Allowance

Status = Literal["passed", "failed", "unavailable"]
Waiver = Allowance | Literal["min_items", "untestable", "new_default"] | None
NEVER_ENFORCED: tuple[Waiver, ...] = ("min_items", "untestable", "new_default")
"""Parts of a rule that are listed, and fail nothing, since the rule has other parts that can."""


@dataclass(frozen=True)
class Check:
    metric: str
    """The check's name, such as `hit_at_k.min`."""
    actual: float | None
    threshold: float | None
    status: Status
    detail: str
    item_ids: list[str] = field(default_factory=list)
    """The items at fault, where the rule counts items."""
    allowed_by: Waiver = None
    """What would set this check aside if it doesn't pass."""

    @property
    def passed(self) -> bool:
        return self.status == "passed"


def unavailable(
    name: str,
    why: str,
    threshold: float | None = None,
    allowed_by: Waiver = None,
) -> Check:
    return Check(name, None, threshold, "unavailable", why, allowed_by=allowed_by)


def status_of(is_met: bool) -> Status:
    return "passed" if is_met else "failed"


def at_least(actual: float, limit: float) -> bool:
    """Bounds are inclusive, also where the mean of 0.7 and 0.1 comes to 0.39999999999999997."""
    return actual >= limit or math.isclose(actual, limit, rel_tol=1e-11, abs_tol=1e-14)


def bounded(name: str, what: str, actual: float, side: str, limit: float, unit: str = "") -> Check:
    """`side` is `min` or `max`."""
    is_met = at_least(actual, limit) if side == "min" else at_least(limit, actual)
    relation = {"min": ("under", "at least"), "max": ("over", "at most")}[side][is_met]
    shown = figure(actual, None if is_met else limit)
    detail = f"{what} is {shown}{unit}, {relation} {limit:.12g}{unit}"
    return Check(name, actual, limit, status_of(is_met), detail)


def figure(value: float, beside: float | None = None) -> str:
    """Three digits, or as many more as tell it from a limit that it missed."""
    digits = max(3, len(f"{abs(value):.0f}"))
    while beside is not None and digits < 17 and f"{value:.{digits}g}" == f"{beside:.{digits}g}":
        digits += 1
    return f"{value + 0.0:.{digits}g}"
