"""Removing the rows of one experiment or dataset."""

import time

import orjson
from sqlalchemy import Connection, select

from opengrade.models.experiments import ExperimentResponse
from opengrade.store.sql import schema
from opengrade.store.sql.queries import AnyRow


def erase_experiment(connection: Connection, row: AnyRow) -> None:
    """Remove an experiment with its runs, and its entries in the history of aliases."""
    for table in (schema.runs, schema.sheets, schema.labels):
        connection.execute(table.delete().filter_by(experiment_key=row.key))
    connection.execute(schema.bindings.delete().filter_by(experiment_id=row.id))
    history = schema.experiment_aliases
    for entry in connection.execute(select(history).filter_by(project_key=row.project_key)).all():
        if orjson.loads(entry.body)["experiment_id"] == row.id:
            connection.execute(history.delete().filter_by(key=entry.key))
    connection.execute(schema.experiments.delete().filter_by(key=row.key))


def erase_dataset(connection: Connection, key: int) -> None:
    """Remove a version of a dataset with its items."""
    connection.execute(schema.items.delete().filter_by(dataset_key=key))
    connection.execute(schema.datasets.delete().filter_by(key=key))


def aliased(connection: Connection, project_key: int) -> dict[str, str]:
    """For the id of each experiment that an alias points to, the reason to keep it."""
    history = schema.experiment_aliases
    query = select(history).filter_by(project_key=project_key).order_by(history.c.key)
    current = {row.name: orjson.loads(row.body) for row in connection.execute(query)}
    return {
        entry["experiment_id"]: f"The alias {name!r} points to it. Point that at another first."
        for name, entry in current.items()
    }


def active_period(experiment: ExperimentResponse) -> tuple[int, int]:
    """When it began and ended, in nanoseconds since 1970. One that has not ended runs until now."""
    ended = experiment.finished_at.timestamp() if experiment.finished_at else time.time()
    return int(experiment.created_at.timestamp() * 1e9), int(ended * 1e9)
