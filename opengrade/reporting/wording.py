"""Numbers and findings in the words that every report uses."""

import re
from collections.abc import Sequence
from typing import Any

from opengrade.models.chat import question_of
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import dumps
from opengrade.models.reports import MetricComparison
from opengrade.models.scores import MetricSpec
from opengrade.reporting.blocks import Cell
from opengrade.reporting.names import fit_apart, whole
from opengrade.reporting.text import clean, fit, fit_ends

NONE = "-"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_STAGES = {
    "task_error": "the task raised, timed out or never ran",
    "wrong_tool": "the wrong tool or arguments, or a missing or failed call",
    "bad_rewrite": "the search query lost what the follow-up referred to",
    "not_retrieved": "never retrieved",
    "dropped": "found, then dropped",
    "ranked_too_low": "retrieved, but ranked past the cutoff",
    "bad_answer": "the answer was wrong",
    "ok": "ok",
}
_NO_VERDICT = {
    "config_mismatch": "settings differ",
    "unavailable": "not compared",
    "insufficient_n": "too few items",
}


def number(value: float | None, *, signed: bool = False) -> str:
    """Three decimals for a score, fewer for large numbers, and never 0.000 for what is not 0."""
    if value is None:
        return NONE
    size, sign = abs(value), "+" if signed else ""
    if size and not 0.0005 <= size < 1e9:
        return f"{value:{sign}.1e}"
    return f"{value + 0.0:{sign},.{3 if size < 10 else 1 if size < 1000 else 0}f}"


def score(value: float) -> str:
    """One item's score, without the zeros that only line up a table."""
    return f"{value:.3g}" if abs(value) < 1000 else number(value)


def interval(low: float | None, high: float | None, *, signed: bool = False) -> str:
    if low is None or high is None:
        return NONE
    return f"{number(low, signed=signed)} to {number(high, signed=signed)}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def roughly(n: int) -> str:
    """Rounded up to two digits."""
    step = 10 ** max(len(str(n)) - 2, 0)
    return f"{-(-n // step) * step:,}"


def listed(names: Sequence[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def first_of(phrases: Sequence[str]) -> str:
    return "".join(phrases[:1]) + (f", {len(phrases) - 1} more" if phrases[1:] else "")


def brief(value: Any, columns: int = 40) -> str:
    """Any value on a short line."""
    text = value if isinstance(value, str) else dumps(value).decode()
    return fit(clean(text[: 20 * columns]), columns)


def brief_name(name: str, columns: int = 40) -> str:
    """A name on a short line, with its start and its end."""
    return fit_ends(whole(name), columns)


def item_cells(
    item_id: str, items: Sequence[DatasetItemResponse], url: str | None = None
) -> list[Cell | str]:
    """An item's id and its question. Beside a question, a generated id shows its start only."""
    item = next((item for item in items if item.id == item_id), None)
    if item is None or item.input is None:
        return [Cell(item_id, "faint", url), ""]
    question = brief(question_of(item.input) or item.input, 100)
    return [Cell(_short_id(item_id, items), "faint", url), question]


def _short_id(item_id: str, items: Sequence[DatasetItemResponse]) -> str:
    """Enough of an id to tell it from those that come before and after it in sorted order."""
    alike = [item.id for item in items if item.id.startswith(item_id[:8])]
    if len(alike) == 1 and _UUID.fullmatch(item_id):
        return item_id[:8]
    before = max((id_ for id_ in alike if id_ < item_id), default=item_id)
    after = min((id_ for id_ in alike if id_ > item_id), default=item_id)
    return fit_apart([before, item_id, after], 20)[item_id]


def metric_label(spec: MetricSpec) -> str:
    """A metric's name, with its cutoff where the name doesn't hold it."""
    k = None if spec.kind == "custom" or "@" in spec.name else spec.config.get("k")
    return f"{spec.name} (k={k})" if k else spec.name


def stage(diagnosis: str, dropped_by: str | None = None) -> str:
    is_named = diagnosis == "dropped" and dropped_by
    return _STAGES[diagnosis] + (f" by {brief(dropped_by)}" if is_named else "")


def p_value(p: float) -> str:
    if p < 0.001:
        return "p<0.001"
    return "p<0.05" if 0.0495 <= p < 0.05 else f"p={p:.3f}"


def verdict(row: MetricComparison) -> Cell:
    if row.status in _NO_VERDICT:
        return Cell(_NO_VERDICT[row.status], "warning")
    if row.status == "unchanged" or row.p_value is None:
        return Cell("no clear change" if row.n_worse or row.n_better else "no item changed")
    if row.status == "improved":
        return Cell(f"better, {p_value(row.p_value)}", "good")
    return Cell(f"worse, {p_value(row.p_value)}", "bad")


def percent(share: float | None) -> str:
    """Never 100% unless it is all, nor 0% unless it is none."""
    if share is None:
        return NONE
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
