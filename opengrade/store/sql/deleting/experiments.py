"""Deleting experiments and datasets, but for those that something else needs."""

from sqlalchemy import func, select

from opengrade.models.errors import OpengradeAPIError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetResponse
from opengrade.store.codec import load_model
from opengrade.store.marks import mark_of
from opengrade.store.sql.datasets import is_used
from opengrade.store.sql.deleting.job import Job
from opengrade.store.sql.deleting.rows import (
    active_period,
    aliased,
    erase_dataset,
    erase_experiment,
)
from opengrade.store.sql.deleting.scored_runs import is_of_scored_traces
from opengrade.store.sql.deleting.traces import delete_traces
from opengrade.store.sql.queries import find
from opengrade.store.sql.schema import bindings, datasets, experiments, runs
from opengrade.store.sql.tombstones import PRUNED, remember
from opengrade.store.sql.trace_writes import traces_scope


def delete_experiments(job: Job) -> None:
    """Delete the selected experiments with their runs and traces."""
    with job.database.read() as connection:
        bodies = connection.scalars(
            select(experiments.c.body).filter_by(project_key=job.project_key)
        )
        stored = [load_model(ExperimentResponse, body) for body in bodies]
        reasons = aliased(connection, job.project_key)
    selected = _selected(job, stored)
    _add_baselines(reasons, stored, {experiment.id for experiment in selected})
    for experiment in selected:
        if reason := reasons.get(experiment.id):
            job.result.keep(f"the experiment {experiment.name!r} ({experiment.id})", reason)
        elif experiment.id not in job.emptied:
            _delete_traces_of(job, experiment.id)
            _delete_experiment(job, experiment)


def delete_dataset(job: Job, name_or_id: str) -> None:
    """Delete the versions that no experiment ran."""
    named = (datasets.c.name == name_or_id) | (datasets.c.id == name_or_id)
    with job.step(job.project_id) as connection:
        query = select(datasets).filter_by(project_key=job.project_key).where(named)
        versions = connection.execute(query.order_by(datasets.c.key)).all()
        if not versions:
            raise OpengradeAPIError(404, f"This project has no dataset {name_or_id!r}.")
        for row in versions:
            users = select(experiments.c.name, experiments.c.id).filter_by(dataset_key=row.key)
            if found := connection.execute(users).all():
                job.result.keep(
                    f"version {row.version} of the dataset {row.name!r}",
                    f"{len(found):,} of the experiments ran it, such as {found[0].name!r} "
                    f"({found[0].id}). Delete them first.",
                )
                continue
            job.result.count("datasets", 1)
            job.result.count("items", load_model(DatasetResponse, row.body).n_items)
            if not job.is_dry:
                erase_dataset(connection, row.key)


def _selected(job: Job, stored: list[ExperimentResponse]) -> list[ExperimentResponse]:
    if (before := job.selection.before_ns) is not None:
        last_seen = {each.id: each.finished_at or each.created_at for each in stored}
        return [each for each in stored if last_seen[each.id].timestamp() * 1e9 < before]
    id_ = job.selection.experiment_id
    if found := [each for each in stored if each.id == id_]:
        return found
    raise OpengradeAPIError(404, f"This project has no experiment with the id {id_!r}.")


def _add_baselines(
    reasons: dict[str, str], stored: list[ExperimentResponse], selected: set[str]
) -> None:
    """Add the baseline of each experiment that stays, and then that one's."""
    by_id = {each.id: each for each in stored}
    staying = [each for each in stored if each.id not in selected or each.id in reasons]
    while staying:
        each = staying.pop()
        if (id_ := each.baseline_experiment_id) in selected and id_ not in reasons:
            reasons[id_] = f"It is the baseline of {each.name!r} ({each.id}). Delete that first."
            staying.append(by_id[id_])


def _delete_traces_of(job: Job, experiment_id: str) -> None:
    mark = mark_of("experiment", experiment_id)
    with job.step(traces_scope(job.project_id)) as connection:
        if not job.is_dry:
            remember(connection, job.project_key, {mark: mark})
        query = select(bindings.c.trace_id).filter_by(experiment_id=experiment_id).distinct()
        ids = list(connection.scalars(query))
    delete_traces(job, ids, PRUNED if job.is_prune else mark)


def _delete_experiment(job: Job, experiment: ExperimentResponse) -> None:
    job.result.cache_periods.append(active_period(experiment))
    job.result.was_judged |= any(metric.judge for metric in experiment.metrics)
    with job.step(experiment.id) as connection:
        row = find(connection, experiments, experiment.id)
        n_runs = connection.scalar(select(func.count()).where(runs.c.experiment_key == row.key))
        job.result.count("experiments", 1)
        job.result.count("runs", n_runs or 0)
        if not job.is_dry:
            holds_traces = is_of_scored_traces(connection, row.dataset_key)
            erase_experiment(connection, row)
            if holds_traces and not is_used(connection, row.dataset_key):
                erase_dataset(connection, row.dataset_key)
