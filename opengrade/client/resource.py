"""What the parts of the client share."""

from opengrade.runtime.instance import Runtime
from opengrade.store.protocol import Store


class Resource:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @property
    def _store(self) -> Store:
        return self._runtime.store

    def _project(self, project_id: str | None) -> str:
        """Return the given project's id, or else that of the client's project."""
        return project_id or self._runtime.project.id
