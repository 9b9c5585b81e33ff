"""The options that several commands share, and the store that they name."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from opengrade.runtime.instance import Runtime

Project = Annotated[
    str | None,
    Option(metavar="NAME", help="The project. By default OPENGRADE_PROJECT, else 'default'."),
]
ProjectId = Annotated[str | None, Option(metavar="ID", help="The project, by its id.")]
StoreUri = Annotated[
    str | None,
    Option(
        "--backend-store-uri",
        "--base-url",
        metavar="URL",
        help="A SQL URL or a team server's. By default OPENGRADE_TRACKING_URI, else .opengrade/.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
REF_HELP = "An experiment's name or id, alias:NAME, or an exported file."


def open_runtime(
    project: str | None, project_id: str | None, store: str | None, judge: Any = None
) -> "Runtime":
    """Progress and links are for a person at a terminal."""
    from opengrade.runtime.instance import Runtime
    from opengrade.runtime.settings import Settings

    quiet = None if sys.stderr.isatty() else True
    settings = Settings.from_env(
        project=project, project_id=project_id, tracking_uri=store, quiet=quiet
    )
    return Runtime(settings, judge)
