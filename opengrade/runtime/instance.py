"""One instance's store, tracer and project, each opened when it is first needed."""

import sys
import threading
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opengrade.models.catalog import ProjectResponse
from opengrade.models.errors import OpengradeAPIError
from opengrade.runtime.settings import Settings

if TYPE_CHECKING:
    from opengrade.store.protocol import Store
    from opengrade.tracing.tracer import Tracer


def _hiding_secrets(store: "Store") -> "Store":
    from opengrade.store.hiding import hiding_secrets

    return hiding_secrets(store)


class Runtime:
    def __init__(
        self,
        settings: Settings,
        judge: Any = None,
        store: "Store | None" = None,
        tracer: "Tracer | None" = None,
    ) -> None:
        self.settings = settings
        self.judge = judge
        """As the user gave it: a Judge, a framework's model, or None."""
        self.handle: Any = None
        """The Opengrade instance that stands for this runtime."""
        self._store = store and _hiding_secrets(store)
        self._project: ProjectResponse | None = None
        self._tracer = tracer
        self._lock = threading.RLock()
        self._said: set[str] = set()

    @property
    def store(self) -> "Store":
        """With `store=False` this lives in memory, and only experiments use it."""
        if self._store is None:
            from opengrade.store import open_store

            settings = self.settings
            uri = settings.tracking_uri if settings.store else "sqlite://"
            with self._lock:
                self._store = self._store or _hiding_secrets(
                    open_store(uri, home=settings.home, api_key=settings.api_key)
                )
        return self._store

    @property
    def project(self) -> ProjectResponse:
        if self._project is None:
            self._project = self._find_project()
        return self._project

    @property
    def tracer(self) -> "Tracer":
        if self._tracer is None:
            with self._lock:
                self._tracer = self._tracer or self._make_tracer()
        return self._tracer

    def say_once(self, sentence: str) -> None:
        """Print a sentence on stderr, unless this instance is quiet or has printed it before."""
        with self._lock:
            is_new = sentence not in self._said
            self._said.add(sentence)
        if is_new and not self.settings.quiet:
            print(f"Opengrade: {sentence}", file=sys.stderr)

    def switch_project(self, name: str) -> None:
        if self._tracer is not None:
            self._tracer.flush()  # what is pending belongs to the old project
        self.settings = self.in_project(name).settings
        self._project = self._tracer = None

    def in_project(self, name: str) -> "Runtime":
        """A runtime for another project in the same store."""
        settings = replace(self.settings, project=name, project_id=None, project_slug=None)
        other = Runtime(settings, self.judge, self.store)
        other.handle = self.handle
        return other

    def _make_tracer(self) -> "Tracer":
        from opengrade.tracing.tracer import Tracer

        settings = self.settings
        return Tracer(
            project=settings.project,
            service_name=settings.service_name,
            capture_content=settings.capture_content,
            enabled=not settings.disabled,
            otlp_endpoint=settings.otlp_endpoint,
            prices=settings.prices,
            write_spans=self._write_spans if settings.store else None,
            write_scores=self._write_scores if settings.store else None,
        )

    def _write_spans(self, spans: Any) -> None:
        self.store.write_spans(self.project.id, spans)

    def _write_scores(self, scores: Any) -> None:
        self.store.write_trace_scores(self.project.id, scores)

    def _find_project(self) -> ProjectResponse:
        id_, slug = self.settings.project_id, self.settings.project_slug
        if not id_ and not slug:
            return self.store.ensure_project(self.settings.project)
        for project in self.store.list_projects():
            if project.id == id_ if id_ else project.slug == slug:
                return project
        raise OpengradeAPIError(
            404, f"There is no project {id_ or slug!r}. Pass project='name' to create one."
        )
