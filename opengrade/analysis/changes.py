"""What changed between two experiments: items, params and code."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opengrade.analysis.pairing import Pairing
from opengrade.analysis.summary import Positions, direction
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.reports import Difference, ExperimentMetricComparison, ItemChange
from opengrade.stats.paired import differences

_VERDICT_WEIGHT = 1000
"""A verdict that flipped outweighs any move of a score."""


def changed_pairs(pairing: Pairing) -> tuple[Positions, Positions]:
    """The pairs that got worse and those that got better, each with the largest change first.

    An item that moved both ways goes by the balance, and counts as worse on a tie.
    """
    ours, theirs = pairing.failed()
    balance = _VERDICT_WEIGHT * np.nan_to_num(theirs - ours)
    fell = balance < 0
    for name in filter(pairing.comparable, pairing.candidate.columns):
        if pairing.candidate.spec(name).only_informs:
            continue
        gain = np.nan_to_num(differences(*pairing.values(name)))
        gain *= direction(pairing.candidate, name) / (np.abs(gain).max(initial=0) or 1)
        balance += gain
        if not pairing.is_open_count(name):
            balance += _VERDICT_WEIGHT * np.nan_to_num(differences(*pairing.passes(name)))
        fell |= gain < 0
    worse = np.flatnonzero((balance < 0) | (fell & (balance == 0)))
    better = np.flatnonzero(balance > 0)
    return (
        worse[np.argsort(balance[worse], kind="stable")],
        better[np.argsort(-balance[better], kind="stable")],
    )


def new_failures(pairing: Pairing, name: str) -> Positions:
    """The pairs that passed in the baseline and don't now, each by the majority of its repeats."""
    ours, theirs = pairing.passes(name)
    crashed = np.isnan(ours) & (pairing.failed()[0] > 0)
    return np.flatnonzero((theirs > 0.5) & ((ours <= 0.5) | crashed))


def pair_ids(pairing: Pairing, pairs: Positions) -> list[str]:
    return pairing.candidate.ids.take(pairing.ours[pairs].tolist())


def describe_pairs(pairing: Pairing, pairs: Positions) -> list[ItemChange]:
    """The scores that moved and the stages of those pairs. Ask for a page at a time."""
    candidate, baseline = pairing.candidate, pairing.baseline
    names = list(filter(pairing.comparable, candidate.columns))
    changes = []
    for ours, theirs in zip(pairing.ours[pairs], pairing.theirs[pairs], strict=True):
        scores = {
            name: (baseline.columns[name].values[theirs], candidate.columns[name].values[ours])
            for name in names
            if name not in pairing.edited or not pairing.edited[name][ours]
        }
        item_id, stage = candidate.ids[ours], candidate.diagnosis_at(ours)
        change = ItemChange(
            item_id=item_id,
            scores={name: (old, new) for name, (old, new) in scores.items() if abs(new - old) > 0},
            diagnosis=stage,
            dropped_by=candidate.dropped_by.get(item_id) if stage == "dropped" else None,
            baseline_diagnosis=baseline.diagnosis_at(theirs),
        )
        changes.append(change)
    return changes


def param_changes(candidate: ExperimentResponse, baseline: ExperimentResponse) -> list[Difference]:
    """Nested params are named by their dotted path."""
    return list(_differences(candidate.experiment_model_config, baseline.experiment_model_config))


def code_changes(candidate: ExperimentResponse, baseline: ExperimentResponse) -> list[Difference]:
    def code(experiment: ExperimentResponse) -> dict[str, Any]:
        git = experiment.git or {}
        facts = {key: git.get(key) for key in ("commit", "branch", "dirty")}
        return {"version": experiment.version, **facts}

    return list(_differences(code(candidate), code(baseline)))


def experiment_metric_changes(
    candidate: ExperimentResponse, baseline: ExperimentResponse
) -> list[ExperimentMetricComparison]:
    ours, theirs = candidate.experiment_metrics, baseline.experiment_metrics
    return [
        ExperimentMetricComparison(
            key=key,
            candidate=ours.get(key),
            baseline=theirs.get(key),
            delta=ours[key] - theirs[key] if key in ours and key in theirs else None,
        )
        for key in ours | theirs
    ]


def _differences(
    ours: Mapping[str, Any], theirs: Mapping[str, Any], prefix: str = ""
) -> Iterator[Difference]:
    for key in {**ours, **theirs}:
        new, old = ours.get(key), theirs.get(key)
        if isinstance(new, Mapping) and isinstance(old, Mapping):
            yield from _differences(new, old, f"{prefix}{key}.")
        elif new != old:
            yield Difference(key=prefix + key, baseline=old, candidate=new)
