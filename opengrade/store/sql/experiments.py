"""The descriptions of experiments."""

from typing import Any

import orjson
from pydantic import ValidationError
from sqlalchemy import Connection, exists, select

from opengrade.models.base import now
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.plain import dumps
from opengrade.store.codec import load_model
from opengrade.store.sql.catalog import aliased_experiments
from opengrade.store.sql.queries import AnyRow, Part, find, folded, holds, key_of, page
from opengrade.store.sql.schema import datasets, experiments, projects

_PARAMS = "experiment_model_config"
_MERGED = (_PARAMS, "experiment_metrics", "notes")
_FIXED = {"id", "project_id", "dataset_id", "revision"}


class Experiments(Part):
    def create_experiment(self, experiment: ExperimentResponse) -> None:
        with self.database.write(experiment.project_id) as connection:
            if connection.scalar(select(exists().where(experiments.c.id == experiment.id))):
                return
            row = experiments.insert().values(
                id=experiment.id,
                project_key=key_of(connection, projects, experiment.project_id),
                dataset_key=key_of(connection, datasets, experiment.dataset_id),
                **_columns(experiment),
            )
            connection.execute(row)

    def update_experiment(self, experiment_id: str, changes: dict[str, Any]) -> ExperimentResponse:
        with self.database.write(experiment_id) as connection:
            return change_experiment(connection, experiment_id, changes)

    def get_experiment(self, experiment_id: str) -> ExperimentResponse:
        with self.database.read() as connection:
            return read_experiment(connection, experiment_id)

    def list_experiments(
        self,
        project_id: str,
        name: str | None = None,
        sweep: str | None = None,
        search: str | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[ExperimentResponse]:
        column = experiments.c
        query = select(column.body, column.revision)
        query = query.order_by(column.created_us.desc(), column.key.desc())
        if name is not None:
            query = query.where(column.name == name)
        if sweep is not None:
            query = query.where(column.sweep == sweep)
        with self.database.read() as connection:
            project_key = key_of(connection, projects, project_id)
            query = query.where(column.project_key == project_key)
            if search:
                aliased = column.id.in_(aliased_experiments(connection, project_key, search))
                query = query.where(holds(column.words, search) | aliased)
            return [_load(row) for row in connection.execute(page(query, offset, limit))]


def read_experiment(connection: Connection, id_: str) -> ExperimentResponse:
    return _load(find(connection, experiments, id_, "body", "revision"))


def change_experiment(
    connection: Connection, id_: str, changes: dict[str, Any]
) -> ExperimentResponse:
    before = read_experiment(connection, id_)
    after = _changed(before, orjson.loads(dumps(changes)))
    frozen = "it is completed" if before.status == "completed" else None
    frozen = "they come from an app config" if before.app_config_id else frozen
    if frozen and after.experiment_model_config != before.experiment_model_config:
        raise OpengradeAPIError(409, f"The params of {before.name!r} can't change: {frozen}.")
    if not (before.is_open and after.is_open):
        after.runs_done, after.alive_at = 0, None
    if after.is_open and changes.keys() & {"status", "runs_done"}:
        after.alive_at = now()  # by the store's clock, which the pages share
    after.revision += 1
    connection.execute(experiments.update().where(experiments.c.id == id_).values(_columns(after)))
    return after


def _changed(experiment: ExperimentResponse, changes: dict[str, Any]) -> ExperimentResponse:
    fields = dict(experiment)
    if refused := changes.keys() - (fields.keys() - _FIXED):
        raise OpengradeAPIError(422, f"An experiment has no field {min(refused)!r} to change.")
    for name, value in changes.items():
        if name in _MERGED and isinstance(value, dict):
            value = fields[name] | value
            if name != _PARAMS:  # None takes a note or a figure away.
                value = {key: one for key, one in value.items() if one is not None}
        fields[name] = value
    try:
        return ExperimentResponse.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise OpengradeAPIError(422, f"Can't set {first['loc'][0]}: {first['msg']}.") from error


def _columns(experiment: ExperimentResponse) -> dict[str, Any]:
    params = experiment.experiment_model_config
    pairs = (f"{name}={value}" for name, value in params.items())
    return {
        "name": experiment.name,
        "sweep": None if params.get("sweep") is None else str(params["sweep"]),
        "created_us": round(experiment.created_at.timestamp() * 1e6),
        "revision": experiment.revision,
        "words": folded("\n".join([experiment.name, experiment.version or "", *pairs])),
        "body": dumps(experiment),
    }


def _load(row: AnyRow) -> ExperimentResponse:
    return load_model(ExperimentResponse, row.body, revision=row.revision)
