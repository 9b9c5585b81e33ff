"""The command that scores production traces as they come, and tells of a rise in failures."""

from pathlib import Path
from typing import Annotated

from typer import Option

from opengrade.cli.options import Project, ProjectId, StoreUri


def monitor(
    policy: Annotated[
        Path, Option("--policy", "--config", metavar="FILE", help="A policy with `monitor:`.")
    ],
    once: Annotated[
        bool, Option("--once", help="Check once, and exit with 1 if that raised an alert.")
    ] = False,
    every: Annotated[
        str, Option(metavar="AGE", help="The time between checks, such as 30s or 1h.")
    ] = "1m",
    backlog: Annotated[
        bool, Option("--backlog", help="Also judge the traces from before the first start.")
    ] = False,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """Score new traces, and raise an alert when failures, errors or thumbs-down rise.

    \b
    Example:
      opengrade monitor --policy monitor.yaml --once
    """
    from opengrade.cli.watching import Watcher

    watcher = Watcher(policy, project, project_id, store)
    if once:
        watcher.check_once(backlog=backlog)
    else:
        watcher.keep_checking(every, backlog=backlog)
