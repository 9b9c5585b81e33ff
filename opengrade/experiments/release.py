"""The steps of a release pipeline around a run: what can be refused first, and the gate after."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from opengrade.analysis.gate.fit import check_baseline, check_fit, flagged, why_none_flagged
from opengrade.analysis.gate.policy import Policy, PolicyError
from opengrade.client.test_sets import TestSet
from opengrade.experiments.options import RunOptions
from opengrade.experiments.planning import plan_scoring
from opengrade.metrics.plan import Metric
from opengrade.models.experiments import ExperimentResponse
from opengrade.results.lookup import ExperimentNotFound, find_experiment
from opengrade.results.stored import load_sheet
from opengrade.runtime.instance import Runtime
from opengrade.scoring.metrics_sets import get_set


def check_before_running(
    runtime: Runtime,
    policy: Policy,
    test_set: TestSet,
    metrics: Sequence[Metric] | None,
    retrieval_k: int | None,
) -> None:
    """Refuse a policy that could not pass, before a run is paid for."""
    options, items = RunOptions(metrics=metrics, retrieval_k=retrieval_k), test_set.items
    with closing(plan_scoring(runtime, test_set, options)) as planned:
        plan = planned.metrics
    # Metrics in Opik's style name their scores only as they return them.
    more_to_come = any(hasattr(local.fn, "score") for local in plan.local)
    check_fit(policy, [scorer.spec for scorer in plan.scorers], items, more_to_come=more_to_come)
    if policy.critical and not flagged(items, policy.critical.by):
        raise PolicyError(f"critical.by: {why_none_flagged(items, policy.critical.by)}")


def check_against_baseline(runtime: Runtime, policy: Policy, baseline_id: str | None) -> None:
    """Refuse a rule on something that the baseline lacks, before a run is paid for."""
    may_lack = "missing_baseline" in policy.allow and not policy.evaluate.require_baseline
    if baseline_id is not None and not may_lack:
        check_baseline(policy, load_sheet(runtime.store, runtime.store.get_experiment(baseline_id)))


def stored_version(runtime: Runtime, test_set: TestSet) -> str | None:
    """The id of the stored dataset with these rows, whose runs a baseline's name prefers."""
    dataset = test_set.dataset
    if test_set.is_stored:
        return dataset.id
    versions = runtime.store.list_datasets(dataset.project_id, dataset.name)
    return next((one.id for one in versions if one.content_hash == dataset.content_hash), None)


def find_baseline(
    runtime: Runtime, ref: Any, policy: Policy, dataset_id: str | None
) -> ExperimentResponse | None:
    """Find the baseline, or None if the policy lets it be missing. A damaged file raises."""
    try:
        return find_experiment(runtime, ref, finished=True, dataset_id=dataset_id)
    except ExperimentNotFound as error:
        if policy.evaluate.require_baseline:
            raise
        if "missing_baseline" not in policy.allow:
            advice = "On a pipeline's first run, pass --allow-missing-baseline."
            raise ExperimentNotFound(f"{error} {advice}") from None
        return None


def metrics_of(runtime: Runtime, experiment: ExperimentResponse, k: int | None) -> list[Metric]:
    """The metrics that score another run as this one was scored."""
    if own := [spec.name for spec in experiment.metrics if spec.kind == "custom"]:
        raise ValueError(
            f"{experiment.name!r} was scored by your own code ({', '.join(own)}), which is not "
            "stored. List the metrics with --metrics, yours as module:attribute."
        )
    if k is not None and all(spec.config.get("k") != k for spec in experiment.metrics):
        raise ValueError(
            f"{experiment.name!r} was not scored at a cutoff of {k}. Leave out --k, or list the "
            "metrics with --metrics."
        )
    if experiment.metrics_set_id is None:
        return []
    entries = get_set(runtime, experiment.metrics_set_id).entries
    scored = {spec.name for spec in experiment.metrics}
    return [entry for entry in entries if entry.kind in scored]
