"""The items that were made from deleted traces: those that scoring made go, test cases stay.

Scoring traces makes a dataset with an item for each, and runs that carry the same trace's id.
A run on a test case has a trace of its own.
"""

import time
from collections import defaultdict
from collections.abc import Sequence

import orjson
from sqlalchemy import Connection, select

from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetResponse
from opengrade.models.runs import run_statistics
from opengrade.store.codec import load_model
from opengrade.store.sql.datasets import remove_items
from opengrade.store.sql.deleting.job import Job
from opengrade.store.sql.deleting.rows import (
    active_period,
    aliased,
    erase_dataset,
    erase_experiment,
)
from opengrade.store.sql.experiments import change_experiment
from opengrade.store.sql.queries import AnyRow, delete_among, rows_among
from opengrade.store.sql.runs import read_runs, touch
from opengrade.store.sql.schema import bindings, datasets, experiments, items, labels, runs

_NOTE = "Some of its traces were deleted, and their runs with them."
_RUNS_TO_LOOK_AT = 20


def delete_scored_runs(job: Job, trace_ids: Sequence[str]) -> None:
    """Delete the items and runs that scoring made of these traces, and list the test cases."""
    with job.database.read() as connection:
        found = _items_made_from(connection, set(trace_ids))
    for dataset_key, sources in found.items():
        with job.step(job.project_id) as connection:
            row = connection.execute(select(datasets).filter_by(key=dataset_key)).one()
            if row.project_key == job.project_key and is_of_scored_traces(connection, dataset_key):
                _cut(job, connection, row, list(sources))
            else:
                job.sources.update(sources.values())
                job.result.keep(
                    f"{len(sources):,} of the test cases in {row.name!r}, version {row.version}",
                    "They were made from the traces, and experiments that ran them hold their "
                    "answers. Delete those experiments and the dataset.",
                )


def is_of_scored_traces(connection: Connection, dataset_key: int) -> bool:
    """Whether the dataset was made by scoring traces, as the runs on it tell."""
    source_of = select(items.c.source_trace_id).filter_by(dataset_key=dataset_key)
    for experiment in _experiments_on(connection, dataset_key):
        some = select(runs.c.item_id).filter_by(experiment_key=experiment.key)
        item_ids = list(connection.scalars(some.limit(_RUNS_TO_LOOK_AT)))
        for run in list(read_runs(connection, experiment.key, item_ids)):
            if run.trace_id and run.trace_id == connection.scalar(
                source_of.filter_by(id=run.item_id)
            ):
                return True
    return False


def _items_made_from(connection: Connection, trace_ids: set[str]) -> dict[int, dict[str, str]]:
    """Each one's trace by the item's id, by the key of their dataset."""
    found: defaultdict[int, dict[str, str]] = defaultdict(dict)
    if trace_ids:
        query = select(items.c.dataset_key, items.c.id, items.c.source_trace_id)
        for key, id_, source in connection.execute(query.where(items.c.source_trace_id != "")):
            if source in trace_ids:
                found[key][id_] = source
    return found


def _experiments_on(connection: Connection, dataset_key: int) -> Sequence[AnyRow]:
    return connection.execute(select(experiments).filter_by(dataset_key=dataset_key)).all()


def _cut(job: Job, connection: Connection, dataset: AnyRow, item_ids: list[str]) -> None:
    """Take the items out of a dataset and its experiments. Those left with nothing go whole."""
    n_left = load_model(DatasetResponse, dataset.body).n_items - len(item_ids)
    on_it = _experiments_on(connection, dataset.key)
    is_empty = not n_left and not _is_needed(connection, job.project_key, on_it)
    for row in on_it:
        theirs = select(runs.c.repeat).filter_by(experiment_key=row.key)
        job.result.count(
            "runs", len(list(rows_among(connection, theirs, runs.c.item_id, item_ids)))
        )
        _note_judging(job, load_model(ExperimentResponse, row.body))
    if is_empty:
        job.result.count("experiments", len(on_it))
        job.emptied.update(row.id for row in on_it)
    if job.is_dry:
        return
    if is_empty:
        for row in on_it:
            erase_experiment(connection, row)
        erase_dataset(connection, dataset.key)
    else:
        for row in on_it:
            _cut_experiment(connection, row, item_ids, n_left)
        remove_items(connection, dataset, item_ids)


def _is_needed(connection: Connection, project_key: int, rows: Sequence[AnyRow]) -> bool:
    """Whether an alias or a baseline refers to one of these experiments, or it has traces."""
    bodies = connection.scalars(select(experiments.c.body).filter_by(project_key=project_key))
    needed = {orjson.loads(body).get("baseline_experiment_id") for body in bodies}
    needed.update(aliased(connection, project_key))
    traced = select(bindings.c.trace_id).limit(1)
    return any(
        row.id in needed or connection.scalar(traced.filter_by(experiment_id=row.id))
        for row in rows
    )


def _cut_experiment(connection: Connection, row: AnyRow, item_ids: list[str], n_left: int) -> None:
    for table in (runs, labels):
        of_experiment = table.delete().filter_by(experiment_key=row.key)
        delete_among(connection, of_experiment, table.c.item_id, item_ids)
    touch(connection, row.id)
    changes = {"n_items": n_left, "means": {}, "notes": {"deleted": _NOTE}}
    change_experiment(
        connection, row.id, changes | {"experiment_metrics": _figures(connection, row)}
    )


def _figures(connection: Connection, row: AnyRow) -> dict[str, float | None]:
    """The error rate and latencies of the runs that are left. None for one that they lack."""
    before = load_model(ExperimentResponse, row.body).experiment_metrics
    left = list(read_runs(connection, row.key, None))
    after = run_statistics(left) if left else {}
    return {name: after.get(name) for name in before if name.startswith("opengrade.")}


def _note_judging(job: Job, experiment: ExperimentResponse) -> None:
    if any(metric.judge for metric in experiment.metrics):
        start, end = active_period(experiment)
        # It may have been scored again since. A prune leaves that to a later one.
        job.result.cache_periods.append((start, end if job.is_prune else time.time_ns()))
        job.result.was_judged = True
