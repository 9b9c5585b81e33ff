"""The public face of the store, whether that is a file, a database or a team server."""

from typing import TYPE_CHECKING, Self

from opengrade.client.catalog import AppConfigs, MetricsSets, Projects
from opengrade.client.datasets import Datasets
from opengrade.client.experiments import Experiments
from opengrade.models.secrets import scrub_text
from opengrade.runtime.instance import Runtime
from opengrade.runtime.settings import Settings
from opengrade.store import open_store

if TYPE_CHECKING:
    import httpx


class Client:
    """Reads and writes a store's projects, datasets, experiments, metrics sets and app configs.

    `base_url` is a team server's URL or a SQL URL; by default, the environment's store.
    """

    def __init__(
        self,
        base_url: str | None = None,
        *,
        timeout: float = 30.0,
        transport: "httpx.BaseTransport | None" = None,
        project_id: str | None = None,
        api_key: str | None = None,
    ) -> None:
        settings = Settings.from_env(tracking_uri=base_url, project_id=project_id, api_key=api_key)
        store = open_store(
            settings.tracking_uri,
            home=settings.home,
            api_key=settings.api_key,
            timeout=timeout,
            transport=transport,
        )
        self._attach(Runtime(settings, store=store), names_project=project_id is not None)

    @classmethod
    def of(cls, runtime: Runtime) -> Self:
        """The client of an instance."""
        client = cls.__new__(cls)
        client._attach(runtime, names_project=True)
        return client

    def _attach(self, runtime: Runtime, names_project: bool) -> None:
        self.runtime, self.names_project = runtime, names_project
        self.projects = Projects(runtime)
        self.datasets = Datasets(runtime)
        self.experiments = Experiments(runtime)
        self.metrics_sets = MetricsSets(runtime)
        self.app_configs = AppConfigs(runtime)

    @property
    def base_url(self) -> str:
        settings = self.runtime.settings
        return scrub_text(settings.tracking_uri or settings.home.as_uri())

    def health(self) -> dict[str, str]:
        """Check that the store can be read. Raises OpengradeConnectionError if not."""
        self.runtime.store.health()
        return {"status": "ok"}

    def close(self) -> None:
        self.runtime.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
