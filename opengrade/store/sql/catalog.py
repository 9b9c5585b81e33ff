"""Projects, and what they keep beside experiments: aliases, metrics sets and app configs."""

import re
from itertools import chain, count
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, Table, func, select

from opengrade.models.base import new_id, now
from opengrade.models.catalog import (
    AppConfigAliasResponse,
    AppConfigResponse,
    ExperimentAliasResponse,
    MetricsSetResponse,
    ProjectResponse,
)
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.plain import digest, dumps
from opengrade.store.codec import Model, load_model
from opengrade.store.sql.queries import Part, find, folded, key_of, latest
from opengrade.store.sql.schema import (
    app_config_aliases,
    app_configs,
    experiment_aliases,
    experiments,
    metrics_sets,
    projects,
)

Versioned = TypeVar("Versioned", MetricsSetResponse, AppConfigResponse)


class Catalog(Part):
    def ensure_project(self, name: str, slug: str | None = None) -> ProjectResponse:
        query = select(projects.c.body).where(projects.c.name == name)
        with self.database.read() as connection:
            body = connection.scalar(query)
        if body is None:
            with self.database.write("projects") as connection:
                body = connection.scalar(query) or _add_project(connection, name, slug)
        return load_model(ProjectResponse, body)

    def list_projects(self) -> list[ProjectResponse]:
        with self.database.read() as connection:
            bodies = connection.scalars(select(projects.c.body).order_by(projects.c.key))
            return [load_model(ProjectResponse, body) for body in bodies]

    def set_alias(
        self, project_id: str, alias: str, experiment_id: str, note: str | None = None
    ) -> ExperimentAliasResponse:
        promotion = ExperimentAliasResponse(
            alias=alias, experiment_id=experiment_id, note=note, created_at=now()
        )
        with self.database.write(project_id) as connection:
            project_key = key_of(connection, projects, project_id)
            body = _in_project(connection, experiments, experiment_id, project_key)
            if (status := load_model(ExperimentResponse, body).status) != "completed":
                raise OpengradeAPIError(
                    409, f"The experiment is {status}. An alias can point only to a completed one."
                )
            return _point(connection, experiment_aliases, project_key, alias, promotion)

    def list_aliases(self, project_id: str) -> list[ExperimentAliasResponse]:
        query = _current(experiment_aliases)
        return self._list(ExperimentAliasResponse, experiment_aliases, project_id, query)

    def alias_history(self, project_id: str, alias: str) -> list[ExperimentAliasResponse]:
        query = _newest_first(experiment_aliases).where(experiment_aliases.c.name == alias)
        return self._list(ExperimentAliasResponse, experiment_aliases, project_id, query)

    def save_metrics_set(self, metrics_set: MetricsSetResponse) -> MetricsSetResponse:
        with self.database.write(metrics_set.project_id) as connection:
            project_key = key_of(connection, projects, metrics_set.project_id)
            row = latest(connection, metrics_sets, project_key, metrics_set.name)
            saved = load_model(MetricsSetResponse, row.body) if row else None
            if saved is None or digest(saved.entries) != digest(metrics_set.entries):
                saved = _add_version(connection, metrics_sets, project_key, metrics_set)
            if metrics_set.is_project_default:
                _make_default(connection, project_key, saved.id)
                saved.is_project_default = True
            return saved

    def list_metrics_sets(self, project_id: str) -> list[MetricsSetResponse]:
        return self._list(MetricsSetResponse, metrics_sets, project_id, _newest_first(metrics_sets))

    def save_app_config(self, config: AppConfigResponse) -> AppConfigResponse:
        with self.database.write(config.project_id) as connection:
            project_key = key_of(connection, projects, config.project_id)
            return _add_version(connection, app_configs, project_key, config)

    def list_app_configs(self, project_id: str) -> list[AppConfigResponse]:
        return self._list(AppConfigResponse, app_configs, project_id, _newest_first(app_configs))

    def set_app_config_alias(
        self, project_id: str, alias: str, app_config_id: str
    ) -> AppConfigAliasResponse:
        pointer = AppConfigAliasResponse(name=alias, app_config_id=app_config_id)
        with self.database.write(project_id) as connection:
            project_key = key_of(connection, projects, project_id)
            _in_project(connection, app_configs, app_config_id, project_key)
            return _point(connection, app_config_aliases, project_key, alias, pointer)

    def list_app_config_aliases(self, project_id: str) -> list[AppConfigAliasResponse]:
        query = _current(app_config_aliases)
        return self._list(AppConfigAliasResponse, app_config_aliases, project_id, query)

    def _list(
        self, kind: type[Model], table: Table, project_id: str, query: Select[Any]
    ) -> list[Model]:
        with self.database.read() as connection:
            query = query.where(table.c.project_key == key_of(connection, projects, project_id))
            return [load_model(kind, body) for body in connection.scalars(query)]


def aliased_experiments(connection: Connection, project_key: int, search: str) -> list[str]:
    """The ids of the experiments that an alias with `search` in its name points to."""
    query = _current(experiment_aliases).where(experiment_aliases.c.project_key == project_key)
    aliases = (load_model(ExperimentAliasResponse, body) for body in connection.scalars(query))
    return [one.experiment_id for one in aliases if _fits(one.alias, folded(search))]


def _fits(alias: str, search: str) -> bool:
    return search.removeprefix("alias:") in folded(alias)


def _add_project(connection: Connection, name: str, slug: str | None) -> bytes:
    taken = set(connection.scalars(select(projects.c.slug)))
    if slug in taken:
        raise OpengradeAPIError(409, f"Another project has the slug {slug!r}. Choose another.")
    stem = slug or re.sub(r"\W+", "-", name.lower()).strip("-") or "project"
    slugs = chain([stem], (f"{stem}-{number}" for number in count(2)))
    slug = next(candidate for candidate in slugs if candidate not in taken)
    project = ProjectResponse(id=new_id(), name=name, slug=slug, created_at=now())
    body = dumps(project)
    connection.execute(projects.insert().values(id=project.id, name=name, slug=slug, body=body))
    return body


def _in_project(connection: Connection, table: Table, id_: str, project_key: int) -> bytes:
    row = find(connection, table, id_)
    if row.project_key != project_key:
        raise OpengradeAPIError(404, f"{id_!r} belongs to another project.")
    return bytes(row.body)


def _newest_first(table: Table) -> Select[Any]:
    return select(table.c.body).order_by(table.c.key.desc())


def _current(history: Table) -> Select[Any]:
    last = select(func.max(history.c.key)).group_by(history.c.project_key, history.c.name)
    return _newest_first(history).where(history.c.key.in_(last))


def _point(
    connection: Connection, history: Table, project_key: int, name: str, pointer: Model
) -> Model:
    """Add to an alias's history, unless its last entry says the same, as after a retry."""
    if row := latest(connection, history, project_key, name):
        last = load_model(type(pointer), row.body)
        if len({digest(dict(entry) | {"created_at": None}) for entry in (last, pointer)}) == 1:
            return last
    row_values = {"project_key": project_key, "name": name, "body": dumps(pointer)}
    connection.execute(history.insert().values(row_values))
    return pointer


def _add_version(
    connection: Connection, table: Table, project_key: int, record: Versioned
) -> Versioned:
    body = connection.scalar(select(table.c.body).where(table.c.id == record.id))
    if body is None:
        last = latest(connection, table, project_key, record.name)
        version = last.version + 1 if last else 1
        body = dumps(record.model_copy(update={"version": version}))
        names = {"id": record.id, "project_key": project_key, "name": record.name}
        connection.execute(table.insert().values(**names, version=version, body=body))
    return load_model(type(record), body)


def _make_default(connection: Connection, project_key: int, id_: str) -> None:
    query = select(metrics_sets).where(metrics_sets.c.project_key == project_key)
    for row in connection.execute(query).all():
        stored = load_model(MetricsSetResponse, row.body)
        if stored.is_project_default != (stored.id == id_):
            stored.is_project_default = stored.id == id_
            change = metrics_sets.update().where(metrics_sets.c.key == row.key)
            connection.execute(change.values(body=dumps(stored)))
