"""Giving every configuration of a sweep `recall@all`, once one of them needed it."""

from collections.abc import Sequence

from opengrade.experiments.planning import ExperimentPlan
from opengrade.experiments.rescoring.runs import Rescoring
from opengrade.results.experiment import ExperimentResult
from opengrade.results.stored import load_records, load_result, save_sheet
from opengrade.results.sweep_runs import SweepRun
from opengrade.runtime.instance import Runtime
from opengrade.scoring.defaults import RECALL_AT_ALL, uncut_plan


def share_uncut_recall(plan: ExperimentPlan, runs: Sequence[SweepRun]) -> None:
    """If any of the runs has `recall@all`, score the stored documents of the others with it."""
    if any(one.result and RECALL_AT_ALL in one.result.metrics for one in runs):
        for one in runs:
            if one.result and RECALL_AT_ALL not in one.result.metrics:
                one.result = _with_uncut_recall(plan.runtime, one.result)


def _with_uncut_recall(runtime: Runtime, result: ExperimentResult) -> ExperimentResult:
    records = load_records(runtime.store, runtime.store.get_experiment(result.id))
    sheet = Rescoring(runtime, records, uncut_plan(), None).score(1, lambda: None, resume=False)
    save_sheet(runtime.store, sheet, {}, cache=runtime.settings.capture_content)
    return load_result(runtime, sheet.experiment)
