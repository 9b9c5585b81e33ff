"""A candidate beside its baseline."""

from opengrade.analysis import changes
from opengrade.analysis.groups import Groups
from opengrade.analysis.pairing import Pairing, pair
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.verdicts import MIN_PAIRS, compare_metric
from opengrade.models.reports import ExperimentCompareResponse, GroupComparison, MetricComparison

DESCRIBED_ITEMS = 100
_SUBSETS = {
    "regressions": "regression",
    "improved": "improved",
    "unchanged": "unchanged",
    "config_mismatches": "config_mismatch",
    "insufficient_n": "insufficient_n",
}


def compare_sheets(
    candidate: ScoreSheet, baseline: ScoreSheet, groups: Groups | None = None, family: int = 1
) -> ExperimentCompareResponse:
    """Compare item by item.

    `groups`, made from the candidate's items, stands in for its own `group_by`. `family` is the
    number of such comparisons that are read together, as in a sweep.
    """
    pairing = pair(candidate, baseline)
    worse, better = changes.changed_pairs(pairing)
    items = {
        "worse_ids": changes.pair_ids(pairing, worse),
        "better_ids": changes.pair_ids(pairing, better),
        "worse": changes.describe_pairs(pairing, worse[:DESCRIBED_ITEMS]),
        "better": changes.describe_pairs(pairing, better[:DESCRIBED_ITEMS]),
    }
    return compare_figures(pairing, groups, family).model_copy(update=items)


def compare_figures(
    pairing: Pairing, groups: Groups | None = None, family: int = 1
) -> ExperimentCompareResponse:
    """All of a comparison but its lists of the items that got worse and better."""
    candidate, baseline = pairing.candidate, pairing.baseline
    groups = groups or candidate.groups
    rows = _rows(pairing, list(candidate.columns | baseline.columns), family)
    shared, n_gold_changed = len(pairing.ours), pairing.n_gold_changed
    experiments = candidate.experiment, baseline.experiment
    return ExperimentCompareResponse(
        experiment_id=candidate.experiment.id,
        baseline_experiment_id=baseline.experiment.id,
        metrics=rows,
        experiment_metrics=changes.experiment_metric_changes(*experiments),
        n_paired=shared - n_gold_changed,
        n_only_candidate=len(candidate.ids) - shared,
        n_only_baseline=len(baseline.ids) - shared,
        n_gold_changed=n_gold_changed,
        params=changes.param_changes(*experiments),
        code=changes.code_changes(*experiments),
        group_by=groups.path if groups else None,
        groups=_compare_groups(pairing, groups, family) if groups else [],
        family=family,
    ).model_copy(update=_subsets(rows))


def _rows(pairing: Pairing, names: list[str], family: int) -> list[MetricComparison]:
    rows, alike = [], pairing.candidate.pass_or_fail & pairing.baseline.pass_or_fail
    for name in names:
        means = compare_metric(pairing, name, "mean_score", family)
        if name in alike and not means.lower_is_better:
            rows += [means, means.model_copy(update={"metric": "pass_rate"})]
        else:
            rows += [means, compare_metric(pairing, name, "pass_rate", family)]
    return rows


def _subsets(rows: list[MetricComparison]) -> dict[str, list[MetricComparison]]:
    return {field: [r for r in rows if r.status == status] for field, status in _SUBSETS.items()}


def _compare_groups(pairing: Pairing, groups: Groups, family: int) -> list[GroupComparison]:
    parts = {value: pairing.within(members) for value, members in groups.members.items()}
    tested = sum(len(part.ours) >= MIN_PAIRS for part in parts.values())
    names = list(pairing.candidate.columns)
    return [
        GroupComparison(
            value=value,
            n_items=len(groups.members[value]),
            metrics=_rows(part, names, family * max(tested, 1)),
        )
        for value, part in parts.items()
    ]
