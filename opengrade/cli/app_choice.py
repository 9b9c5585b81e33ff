"""The app that `opengrade evaluate` runs: code that it imports, or a service that it calls."""

import os
from string import Template
from typing import Any

from opengrade.analysis.gate.policy import Evaluation
from opengrade.apps.service.task import Service, http, is_url
from opengrade.cli import user_code
from opengrade.experiments.planning import default_name
from opengrade.integrations.target import Adapted, adapt

_HTTP_KEYS = {"path", "body", "answer", "documents", "headers"}


class AppChoice:
    """What the settings name as the app. Nothing of the user's is run until `load`."""

    def __init__(self, settings: Evaluation) -> None:
        script = settings.script and f"{settings.script}:task"
        named = list(filter(None, [settings.task, settings.retriever, script]))
        if len(named) != 1:
            raise ValueError("Name the app with one of --task, --retriever and --script.")
        self._reference = named[0] if is_url(named[0]) else user_code.importable(named[0])
        self._settings = settings
        self._http = settings.model_dump(include=_HTTP_KEYS, exclude_none=True)
        if settings.headers:
            self._http["headers"] = {n: _header(n, text) for n, text in settings.headers.items()}

    def name(self) -> str:
        """The experiment's default name."""
        if is_url(self._reference):
            return default_name(self._service().__name__)
        return default_name(self._reference.partition(":")[2])

    def load(self) -> Any:
        """The task. With workers it holds only the app's name, and each loads that for itself."""
        app: Any = self._reference
        loaded = None if is_url(app) else user_code.load(app)
        if is_url(app) or self._http:
            app = self._service()
        elif self._settings.workers is None:
            app = loaded
        step = self._settings.answer_step
        if step is not None and isinstance(loaded, Adapted):
            raise ValueError(f"{self._reference} is made by adapt(). Pass answer_step= to that.")
        return app if step is None else adapt(app, answer_step=step)

    def _service(self) -> Service:
        return http(self._reference, **self._http)


def _header(name: str, written: str) -> str:
    """Read `TOKEN` or `Bearer ${TOKEN}` from the environment. A policy never holds the value."""
    template = Template(f"${written}" if written.isidentifier() else written)
    variables = template.get_identifiers()
    if not variables or not template.is_valid():
        raise ValueError(
            f"evaluate.headers.{name} must name an environment variable, as API_KEY or "
            "'Bearer ${API_KEY}' does."
        )
    for variable in variables:
        if not os.environ.get(variable):
            shown = variable if variable.isupper() else "A variable"  # Else it may be the key.
            raise ValueError(f"{shown} is not set, and the header {name} is read from it.")
    return template.substitute(os.environ)
