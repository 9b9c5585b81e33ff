"""Limits on means, latency, cost and logged values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opengrade.analysis.columns import mean_of
from opengrade.analysis.gate.checks import Check, bounded, figure, unavailable
from opengrade.analysis.gate.policy import Bounds
from opengrade.analysis.gate.subject import Scope, Subject
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats, per_unit

_P95 = "opengrade.latency_p95_ms"


@dataclass(frozen=True)
class _Quantity:
    what: str
    read: Callable[[ScoreSheet], float | None]
    unit: str = ""


def mean_limits(sheet: ScoreSheet, name: str, bounds: Bounds, scope: Scope) -> Iterator[Check]:
    column = sheet.columns[name]
    mean = column.mean
    if scope.positions is not None:
        mean = mean_of(
            per_unit(sheet, floats(column.values)[scope.positions], scope.positions).tolist()
        )
    for side, limit in bounds.model_dump(exclude_none=True).items():
        check = f"{scope.prefix}{name}.{side}"
        if mean is None:
            yield unavailable(check, "nothing was scored", limit)
        else:
            yield bounded(check, "the mean", mean, side, limit)


def usage_limits(subject: Subject) -> Iterator[Check]:
    if latency := subject.policy.latency:
        p95 = _logged(_P95, "the 95th percentile", " ms")
        yield from _limit(subject, "latency.p95", p95, "max", latency.p95_max_ms)
        increase = latency.max_increase_pct
        yield from _limit(subject, "latency.max_increase_pct", p95, "max_increase_pct", increase)
    if (cost := subject.policy.cost) and subject.policy.limits_cost:
        mean = _Quantity("the mean cost", _mean_cost, " USD")
        yield from _limit(subject, "cost.per_request", mean, "max", cost.max_per_request_usd)
        increase = cost.max_increase_pct
        yield from _limit(subject, "cost.max_increase_pct", mean, "max_increase_pct", increase)


def scalar_limits(subject: Subject) -> Iterator[Check]:
    for key, rules in subject.policy.experiment_metrics.items():
        for rule, limit in rules.model_dump().items():
            name = f"experiment_metrics.{key}.{rule}"
            yield from _limit(subject, name, _logged(key, "the value"), rule, limit)


def _logged(key: str, what: str, unit: str = "") -> _Quantity:
    return _Quantity(what, lambda sheet: sheet.experiment.experiment_metrics.get(key), unit)


def _mean_cost(sheet: ScoreSheet) -> float | None:
    return mean_of(sheet.usage.get("cost_usd", ()))


def _limit(
    subject: Subject, name: str, quantity: _Quantity, rule: str, limit: float | None
) -> Iterator[Check]:
    if limit is None:
        return
    ours, pairing = quantity.read(subject.sheet), subject.pairing
    if ours is None:
        yield unavailable(name, f"{quantity.what} was not recorded", limit)
    elif rule in ("min", "max"):
        yield bounded(name, quantity.what, ours, rule, limit, quantity.unit)
    elif isinstance(pairing, str):
        yield unavailable(name, pairing, limit, "missing_baseline")
    elif (theirs := quantity.read(pairing.baseline)) is None:
        yield unavailable(name, "the baseline did not record it", limit, "missing_baseline")
    else:
        yield _change(name, quantity.unit, ours, theirs, rule, limit)


def _change(name: str, unit: str, ours: float, theirs: float, rule: str, limit: float) -> Check:
    is_rise = "increase" in rule
    change = ours - theirs if is_rise else theirs - ours
    what = f"the {'rise' if is_rise else 'fall'} from {figure(theirs)} to {figure(ours)}{unit}"
    if not rule.endswith("_pct"):
        return bounded(name, what, change, "max", limit)
    if theirs == 0 and change > 0:
        return Check(name, None, limit, "failed", f"{what} is more than any percentage")
    return bounded(name, what, 100 * change / abs(theirs) if theirs else 0.0, "max", limit, "%")
