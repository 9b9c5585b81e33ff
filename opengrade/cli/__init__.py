"""The `opengrade` command.

Data goes to stdout and everything else to stderr. A command imports the library only when it
runs, so that `--help` stays fast.
"""

from typing import Annotated

import typer

from opengrade.cli import browsing, deleting, gating, generating, monitoring, scoring, serving
from opengrade.cli.exits import guarded

# Plain help, since laying it out with Rich takes longer than all the rest.
app = typer.Typer(
    name="opengrade", add_completion=False, no_args_is_help=True, rich_markup_mode=None
)
keys = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=serving.KEYS_HELP)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"opengrade {version('opengrade')}")
        raise typer.Exit


@app.callback()
def _opengrade(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out whether a change made your RAG app better, and which stage broke.

    Exit codes: 0 passed, 1 the gate failed, 2 a configuration error, 3 a crash or an outage.

    \b
    Example:
      opengrade demo
    """


app.command("demo")(guarded(serving.demo))
app.command("generate")(guarded(generating.generate))
app.command("evaluate")(guarded(gating.evaluate))
app.command("score")(guarded(scoring.score))
app.command("monitor")(guarded(monitoring.monitor))
app.command("check")(guarded(gating.check))
app.command("list")(guarded(browsing.list_experiments))
app.command("show")(guarded(browsing.show))
app.command("compare")(guarded(browsing.compare))
app.command("export")(guarded(browsing.export))
app.command("delete")(guarded(deleting.delete))
app.command("prune")(guarded(deleting.prune))
app.command("ui")(guarded(serving.ui))
app.command("serve")(guarded(serving.serve))
keys.command("create")(guarded(serving.create_key))
keys.command("list")(guarded(serving.list_keys))
keys.command("revoke")(guarded(serving.revoke_key))
app.add_typer(keys, name="keys")


def main() -> None:
    app(prog_name="opengrade")
