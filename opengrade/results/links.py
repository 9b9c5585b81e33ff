"""The addresses of the pages that show an experiment, an item, a trace or a sweep."""

import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

from opengrade.models.secrets import scrub_text
from opengrade.runtime.settings import Settings

LOCAL_UI = "http://127.0.0.1:8000"


class Links:
    def __init__(self, settings: Settings, project_id: str) -> None:
        uri = settings.tracking_uri or ""
        server = None
        if uri.startswith(("http://", "https://")):
            parts = urlsplit(uri)
            server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self.base = (settings.ui_url or server or LOCAL_UI).rstrip("/")
        self.ui_command = None if settings.ui_url or server else _ui_command(settings)
        """What starts the UI that the links lead to; None where one is already running."""
        self._project = f"?project={project_id}"

    def experiments(self) -> str:
        return f"{self.base}/experiments{self._project}"

    def experiment(self, experiment_id: str) -> str:
        return f"{self.base}/experiments/{experiment_id}{self._project}"

    def item(self, experiment_id: str, item_id: str, repeat: int) -> str:
        is_plain = item_id.isascii() and item_id.replace("-", "").isalnum()
        url = f"{self.experiment(experiment_id)}&item={item_id if is_plain else quote(item_id, '')}"
        return f"{url}&repeat={repeat}" if repeat else url

    def trace(self, trace_id: str) -> str:
        return f"{self.base}/traces/{trace_id}{self._project}"

    def traces(self, **filters: str) -> str:
        return f"{self.base}/traces{self._project}&{urlencode(filters)}"

    def sweep(self, name: str) -> str:
        return f"{self.base}/experiments/compare{self._project}&sweep={quote(name, safe='')}"


def _ui_command(settings: Settings) -> str:
    usual, command = Settings.from_env(), f"{_program()} ui"
    if settings.tracking_uri and settings.tracking_uri != usual.tracking_uri:
        return f"{command} --backend-store-uri {shlex.quote(scrub_text(settings.tracking_uri))}"
    if not settings.tracking_uri and settings.home != usual.home:
        return f"OPENGRADE_HOME={shlex.quote(str(settings.home))} {command}"
    return command


def _program() -> str:
    """What starts this installation from the user's shell, whose PATH may not lead to it."""
    script = shutil.which("opengrade", path=sysconfig.get_path("scripts"))
    if script is None:
        return f"{shlex.quote(sys.executable)} -m opengrade"
    if script == shutil.which("opengrade"):
        return "opengrade"
    path = Path(script)
    is_below = Path.cwd() in path.parent.parents
    return shlex.quote(str(path.relative_to(Path.cwd()) if is_below else path))
