"""Opening an experiment from its plan: a new one, or the one that is resumed."""

from opengrade.client import Client
from opengrade.client.test_sets import TestSet
from opengrade.experiments.experiment import Experiment
from opengrade.experiments.options import RunOptions
from opengrade.experiments.planning import ExperimentPlan, describe_experiment
from opengrade.experiments.resume import find_earlier, reopen
from opengrade.experiments.running import CheckedApp
from opengrade.results.experiment import ExperimentResult


def open_experiment(plan: ExperimentPlan, test_set: TestSet, options: RunOptions) -> Experiment:
    """Store a new experiment, or reopen the one that `resume=True` continues."""
    runtime, experiment = plan.runtime, describe_experiment(plan, test_set, options)
    if options.resume and (earlier := find_earlier(runtime, experiment)):
        experiment = reopen(runtime, earlier, experiment)
    else:
        runtime.store.create_experiment(experiment)
    return Experiment(
        client=Client.of(runtime),
        experiment=experiment,
        items=test_set.items,
        metrics_set_id=experiment.metrics_set_id,
        score_on_server=bool(plan.metrics.entries),
        local_metrics=plan.metrics.local,
        baseline_id=experiment.baseline_experiment_id,
        repeats=options.repeats,
        group_by=experiment.group_by,
        plan=plan,
        options=options,
    )


def run_experiment(
    plan: ExperimentPlan, test_set: TestSet, app: CheckedApp, options: RunOptions
) -> ExperimentResult:
    """Open an experiment, run the app on every item, and finish."""
    with open_experiment(plan, test_set, options) as experiment:
        experiment._run_app(app, options)
        return experiment.finish(timeout=options.timeout)
