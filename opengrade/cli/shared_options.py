"""The options of every command that ends in a verdict, and of those that make an experiment."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from opengrade.cli.options import REF_HELP, AsJson, Project, ProjectId, StoreUri

Command = Callable[..., None]


def experiment_options(
    name: Annotated[str | None, Option(metavar="TEXT", help="The experiment's name.")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Do only what the last one of this --name lacks.")
    ] = False,
    params: Annotated[
        list[str] | None,
        Option("--param", metavar="KEY=VALUE", help="A setting to store with it. Repeatable."),
    ] = None,
    version: Annotated[str | None, Option(metavar="TEXT", help="By default, the commit.")] = None,
    group_by: Annotated[str | None, Option(metavar="FIELD", help="Report means by this.")] = None,
    promote: Annotated[
        str | None, Option(metavar="ALIAS", help="On a pass, point this alias at the experiment.")
    ] = None,
) -> None:
    """Its parameters say how a new experiment is stored."""


def verdict_options(
    baseline: Annotated[
        str | None, Option("--baseline", "--baseline-experiment-id", metavar="REF", help=REF_HELP)
    ] = None,
    require_baseline: Annotated[
        bool,
        Option(
            "--require-baseline", help="Fail without a comparable baseline, whatever the rules."
        ),
    ] = False,
    allow_missing_baseline: Annotated[
        bool,
        Option(
            "--allow-missing-baseline", help="Set aside the rules that have no comparable baseline."
        ),
    ] = False,
    as_json: AsJson = False,
    report_md: Annotated[
        Path | None, Option(metavar="FILE", help="Write a Markdown report, for a pull request.")
    ] = None,
    junit: Annotated[
        Path | None, Option(metavar="FILE", help="Write the checks as JUnit XML.")
    ] = None,
    shown: Annotated[
        int,
        Option("--show-regressions", min=0, max=100, metavar="N", help="How many items to list."),
    ] = 10,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """Its parameters name the baseline, the reports and the store."""


def also_takes(*groups: Command) -> Callable[[Command], Command]:
    """Give a command these functions' parameters as options. It gets them in its `**shared`."""

    def extend(command: Any) -> Command:
        own = [one for one in _parameters(command) if one.kind is not one.VAR_KEYWORD]
        shared = [one for group in groups for one in _parameters(group)]
        command.__signature__ = inspect.Signature(own + shared)
        command.__annotations__ = {one.name: one.annotation for one in own + shared}
        extended: Command = command
        return extended

    return extend


def _parameters(function: Command) -> list[inspect.Parameter]:
    # `read_signature` is for users' functions, and would have `--help` import the library.
    return list(inspect.signature(function).parameters.values())  # noqa: TID251
