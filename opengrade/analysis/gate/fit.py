"""Whether a policy fits the metrics and the dataset. None of this needs a run."""

from collections.abc import Collection, Sequence

from opengrade.analysis.gate.policy import Bounds, Policy, PolicyError
from opengrade.analysis.gate.reading import suggestion
from opengrade.analysis.groups import check_group_by
from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.items import DatasetItemResponse, metadata_at
from opengrade.models.scores import MetricSpec

OWN_SCALARS = ("opengrade.error_rate", "opengrade.latency_p50_ms", "opengrade.latency_p95_ms")
_UNSET = frozenset({"", "false", "f", "no", "n", "off", "0", "0.0", "none", "null", "-"})


def check_fit(
    policy: Policy,
    specs: Sequence[MetricSpec],
    items: Sequence[DatasetItemResponse],
    *,
    more_to_come: bool = False,
) -> None:
    """Raise PolicyError if not. With `more_to_come`, a metric may yet name scores of its own."""
    by_name = {spec.name: spec for spec in specs}
    for name in policy.named_metrics():
        if name not in by_name and not more_to_come:
            raise PolicyError(
                f"The policy names {name!r}, which is not among the experiment's metrics. "
                + suggestion(name, by_name, Policy.model_fields.keys() - {name})
            )
    for name, bounds in policy.bounds.items():
        if name in by_name:
            _check_direction(by_name[name], bounds)
    own = [key for key in policy.experiment_metrics if key.startswith("opengrade.")]
    check_scalars(own, ())
    _check_groups(policy, items)


def check_scalars(keys: Collection[str], logged: Collection[str]) -> None:
    known = list(dict.fromkeys([*logged, *OWN_SCALARS]))
    for key in keys:
        if key not in known:
            raise PolicyError(
                f"The policy names the experiment metric {key!r}, which was not logged. "
                + suggestion(key, known)
            )


def check_baseline(policy: Policy, baseline: ScoreSheet) -> None:
    """Raise PolicyError if a rule compares something that the baseline doesn't have."""
    logged = baseline.experiment.experiment_metrics
    scored = [name for name, column in baseline.columns.items() if column.mean is not None]
    wanted: list[tuple[str, Collection[str]]] = [
        *((key, logged) for key, rule in policy.experiment_metrics.items() if rule.compares),
        *((name, scored) for name in policy.compared_by_name()),
    ]
    if policy.cost and policy.cost.max_increase_pct is not None:
        wanted.append(("cost_usd", baseline.usage))
    for key, known in wanted:
        if key not in known:
            raise PolicyError(
                f"The policy compares {key!r} with the baseline {baseline.experiment.name!r}, "
                f"which has none. {suggestion(key, known)} "
                "If it is new, pass --allow-missing-baseline once."
            )


def flagged(items: Sequence[DatasetItemResponse], path: str) -> list[int]:
    """The positions of the items whose flag is set. A spreadsheet's "no" is not set."""
    flags = (metadata_at(item, path) for item in items)
    return [at for at, flag in enumerate(flags) if flag and str(flag).strip().lower() not in _UNSET]


def why_none_flagged(items: Sequence[DatasetItemResponse], path: str) -> str:
    fields = dict.fromkeys(key for item in items for key in item.metadata)
    advice = "Flag the items that must pass." if path in fields else suggestion(path, fields)
    return f"No item has {path!r} set. {advice}"


def _check_direction(spec: MetricSpec, bounds: Bounds) -> None:
    """A limit on the good side alone would let the worst app pass."""
    if spec.lower_is_better and bounds.max is None:
        raise PolicyError(f"Lower is better on {spec.name!r}, so its limit is `max`, not `min`.")
    is_higher = not spec.lower_is_better if spec.kind != "custom" else spec.lower_is_better is False
    if is_higher and bounds.min is None:
        raise PolicyError(f"Higher is better on {spec.name!r}, so its limit is `min`, not `max`.")


def _check_groups(policy: Policy, items: Sequence[DatasetItemResponse]) -> None:
    if (rule := policy.groups) is None:
        return
    try:
        check_group_by(items, rule.by)
    except ValueError as error:
        raise PolicyError(f"groups.by: {error}") from None
    if policy.regression is None and rule.max_delta is None:
        idle = [name for name in rule.metrics or () if name not in policy.bounds]
        if idle or not policy.bounds:
            raise PolicyError(
                f"`groups` has no rule to repeat{f' on {idle[0]!r}' if idle else ''}. "
                "Add a `min`, a `regression` rule, or `groups.max_delta`."
            )
