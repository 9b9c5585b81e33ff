"""Looking at stored experiments, and writing them out."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from opengrade.cli.options import REF_HELP, AsJson, Project, ProjectId, StoreUri, open_runtime
from opengrade.cli.output import Output, say

Ref = Annotated[str, Argument(help=REF_HELP)]


def list_experiments(
    search: Annotated[str | None, Argument(help="Part of a name, alias, version or param.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many to show.")] = 20,
    as_json: AsJson = False,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """List experiments, newest first.

    \b
    Example:
      opengrade list reranker --limit 5
    """
    from opengrade.reporting.blocks import Line, Section
    from opengrade.reporting.stored import aliases_of, list_report

    runtime = open_runtime(project, project_id, store)
    here = runtime.project
    found = runtime.store.list_experiments(here.id, search=search, limit=limit)
    aliases = runtime.store.list_aliases(here.id)
    if as_json:
        rows = [
            one.model_dump(by_alias=True) | {"aliases": aliases_of(one, aliases)} for one in found
        ]
        Output().json(rows)
    elif found:
        Output().report(list_report(found, aliases))
    else:
        others = ", ".join(p.name for p in runtime.store.list_projects() if p.id != here.id)
        hint = f" With --project, try: {others}." if others else ""
        Output().report([Section(None, [Line(f"No experiment found in {here.name!r}.{hint}")])])


def show(
    experiment: Ref,
    item: Annotated[
        str | None, Option(metavar="ID", help="Show this item in full. The id's start will do.")
    ] = None,
    items: Annotated[int, Option(min=0, max=100, metavar="N", help="How many items to list.")] = 10,
    as_json: AsJson = False,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """Show an experiment's summary, or one item with its documents.

    \b
    Example:
      opengrade show alias:production
      opengrade show reranker --item q17
    """
    from dataclasses import replace

    from opengrade.reporting.blocks import Line, Section
    from opengrade.reporting.stored import item_report
    from opengrade.results.browse import load_item, load_scores
    from opengrade.results.lookup import find_experiment

    runtime, output = open_runtime(project, project_id, store), Output()
    found = find_experiment(runtime, experiment)
    if item is not None:
        row, runs = load_item(runtime, found, item)
        if as_json:
            return output.json({"item": row, "id_field": found.id_field, "runs": runs})
        return output.report(item_report(found, row, runs))
    from opengrade.reporting.experiment import finding_sections, link_lines

    findings = replace(load_scores(runtime, found).findings(), shown=items)
    if as_json:
        return output.json(findings.to_dict())
    hint = Line(
        f"For one item in full, add --item ID to `opengrade show {shlex.quote(experiment)}`."
    )
    next_steps = Section(None, [hint, *link_lines(findings.url, findings.ui_command)])
    return output.report([*finding_sections(findings), next_steps])


def compare(
    candidate: Ref,
    baseline: Annotated[str, Argument(help="What to compare it with, named the same way.")],
    as_json: AsJson = False,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """Compare two experiments, item by item.

    \b
    Example:
      opengrade compare reranker alias:production
    """
    from opengrade.results import stored
    from opengrade.runtime.active import Activation

    with Activation(open_runtime(project, project_id, store)):
        comparison = stored.compare(candidate, baseline)
    if as_json:
        Output().json(comparison)
    else:
        Output().line(str(comparison))


def export(
    experiment: Ref,
    path: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, stdout.")
    ] = None,
    format: Annotated[
        str | None,
        Option(metavar="json|csv|jsonl|html", help="By default the file's suffix, else json."),
    ] = None,
    include_content: Annotated[
        bool, Option("--include-content", help="Put questions, documents and answers in the json.")
    ] = False,
    baseline: Annotated[
        str | None, Option(metavar="REF", help="For html: compare with this, item by item.")
    ] = None,
    project: Project = None,
    project_id: ProjectId = None,
    store: StoreUri = None,
) -> None:
    """Write an experiment as a baseline file, CSV, JSON Lines or an HTML report.

    The json file, which --baseline takes, holds only ids, scores and settings. CSV and JSON Lines
    have one row a run, with everything. The report opens with no server, shows questions and
    answers, and may also be of a sweep, by its name.

    \b
    Example:
      opengrade export alias:production -o baseline.json
      opengrade export reranker -o runs.csv
      opengrade export reranker --baseline alias:production -o report.html
    """
    from opengrade.exporting import export_bytes, export_experiment
    from opengrade.runtime.active import Activation

    runtime = open_runtime(project, project_id, store)
    if path is None:
        Output().write(
            export_bytes(runtime, experiment, format or "json", include_content, baseline)
        )
        return
    with Activation(runtime):
        export_experiment(
            experiment, path, format=format, include_content=include_content, baseline=baseline
        )
    say(f"Wrote {path}")
