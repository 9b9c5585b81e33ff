"""Projects, metrics sets and app configs."""

from collections.abc import Mapping, Sequence
from typing import Any

from opengrade.client.logs import storable_params
from opengrade.client.resource import Resource
from opengrade.metrics.entries import read_entry
from opengrade.models.base import new_id, now
from opengrade.models.catalog import (
    AppConfigAliasResponse,
    AppConfigResponse,
    MetricsSetEntry,
    MetricsSetResponse,
    ProjectResponse,
)
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.plain import digest
from opengrade.scoring.metrics_sets import get_set, list_sets, save_set


class Projects(Resource):
    def create(self, name: str, slug: str | None = None) -> ProjectResponse:
        """The project of that name, created if there is none."""
        return self._store.ensure_project(name, slug)

    def get(self, project_id: str | None = None) -> ProjectResponse:
        wanted = self._project(project_id)
        for project in self.list():
            if project.id == wanted:
                return project
        raise OpengradeAPIError(404, f"There is no project {wanted!r}.")

    def list(self) -> list[ProjectResponse]:
        return self._store.list_projects()


class MetricsSets(Resource):
    def create(
        self,
        project_id: str | None = None,
        *,
        name: str,
        entries: Sequence[str | Mapping[str, Any] | MetricsSetEntry],
        description: str | None = None,
        is_project_default: bool = False,
    ) -> MetricsSetResponse:
        """Store built-in metrics under a name. `metrics=None` uses the project's default."""
        read = [read_entry(entry) for entry in entries]
        project_id = self._project(project_id)
        return save_set(
            self._runtime, project_id, name, read, description, is_default=is_project_default
        )

    def get(self, metrics_set_id: str) -> MetricsSetResponse:
        return get_set(self._runtime, metrics_set_id)

    def list(self, project_id: str | None = None) -> list[MetricsSetResponse]:
        return list_sets(self._runtime, project_id)


class AppConfigs(Resource):
    def create_app_config(
        self,
        project_id: str | None = None,
        name: str | None = None,
        prompt: Any = None,
        model: Any = None,
        retrieval: Any = None,
        description: str | None = None,
    ) -> AppConfigResponse:
        """Store the next version of `name`."""
        if not name:
            raise ValueError("An app config needs name=.")
        content = storable_params({"prompt": prompt, "model": model, "retrieval": retrieval})
        config = AppConfigResponse(
            id=new_id(),
            project_id=self._project(project_id),
            name=name,
            description=description,
            content_hash=digest(content),
            created_at=now(),
            **content,
        )
        return self._store.save_app_config(config)

    def list_app_configs(
        self, project_id: str | None = None, name: str | None = None, latest: bool = False
    ) -> list[AppConfigResponse]:
        """List app configs by name, highest version first. With `latest`, only the highest."""
        configs = self._store.list_app_configs(self._project(project_id))
        configs = [config for config in configs if name in (None, config.name)]
        configs.sort(key=lambda config: (config.name, -config.version))
        newest = {config.name: config for config in reversed(configs)}
        return [config for config in configs if not latest or newest[config.name] is config]

    def set_alias(
        self, project_id: str | None = None, alias: str = "", app_config_id: str = ""
    ) -> AppConfigAliasResponse:
        if not alias or not app_config_id:
            raise ValueError("set_alias needs alias= and app_config_id=.")
        return self._store.set_app_config_alias(self._project(project_id), alias, app_config_id)

    def get_aliases(self, project_id: str | None = None) -> list[AppConfigAliasResponse]:
        return self._store.list_app_config_aliases(self._project(project_id))

    def find(self, app_config_id: str | None = None, alias: str | None = None) -> AppConfigResponse:
        """The app config with that id or, without one, that alias."""
        aliases = {found.name: found.app_config_id for found in self.get_aliases()}
        for config in self.list_app_configs():
            if config.id == (app_config_id or aliases.get(alias or "")):
                return config
        raise OpengradeAPIError(
            404,
            f"There is no app config {app_config_id or alias!r} in this project "
            f"(aliases: {', '.join(aliases) or 'none'}).",
        )
