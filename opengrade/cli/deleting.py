"""Deleting stored data, after showing what would go."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from opengrade.cli.exits import NOT_ALL_DELETED
from opengrade.cli.options import AsJson, Project, ProjectId, StoreUri, open_runtime
from opengrade.cli.output import Output, say

if TYPE_CHECKING:
    from opengrade.models.deletion import Deletion

DryRun = Annotated[bool, Option("--dry-run", help="Only show what would go.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Don't ask first.")]


def delete(
    user_id: Annotated[
        str | None,
        Option("--user-id", "--user", metavar="ID", help="A user's traces and feedback."),
    ] = None,
    session_id: Annotated[
        str | None, Option("--session-id", "--session", metavar="ID", help="A session's traces.")
    ] = None,
    trace_id: Annotated[
        str | None, Option("--trace-id", "--trace", metavar="ID", help="One trace.")
    ] = None,
    experiment: Annotated[
        str | None, Option(metavar="REF", help="An experiment's name or id.")
    ] = None,
    dataset: Annotated[str | None, Option(metavar="REF", help="A dataset's name or id.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """Delete a user's data, a session, a trace, an experiment or a dataset.

    Exits with 4 if something remains, which it lists.

    \b
    Example:
      opengrade delete --user-id 4711
    """
    from opengrade.results import deleting
    from opengrade.runtime.active import scoped_to

    traces = partial(deleting.delete, user_id=user_id, session_id=session_id, trace_id=trace_id)
    with scoped_to(open_runtime(project, project_id, store)):
        _run(partial(traces, experiment=experiment, dataset=dataset), dry_run, yes, as_json)


def prune(
    older_than: Annotated[str, Argument(metavar="AGE", help="Such as 30d, or a date.")],
    experiments: Annotated[bool, Option("--experiments", help="Old experiments too.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """Delete the traces that are older than an age.

    Exits with 4 if something remains, which it lists.

    \b
    Example:
      opengrade prune 30d
    """
    from opengrade.results import deleting
    from opengrade.runtime.active import scoped_to

    with scoped_to(open_runtime(project, project_id, store)):
        _run(partial(deleting.prune, older_than, experiments=experiments), dry_run, yes, as_json)


def _run(action: "Callable[..., Deletion]", dry_run: bool, yes: bool, as_json: bool) -> None:
    from opengrade.reporting.text import clean_block

    if not dry_run and not yes and (plan := action(dry_run=True)).deleted:
        _ask(plan)
    result = action(dry_run=dry_run)
    if as_json:
        Output().json(
            {"dry_run": dry_run, "deleted": result.deleted, "remaining": result.remaining}
        )
    else:
        Output().line(clean_block(str(result)))
    if result.remaining:
        raise Exit(NOT_ALL_DELETED)


def _ask(plan: "Deletion") -> None:
    say(f"{plan}\nThis can't be undone. Go on? [y/N]")
    answer = sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        say("Nothing was deleted." + ("" if answer else " To delete without asking, pass --yes."))
        raise Exit(NOT_ALL_DELETED)
