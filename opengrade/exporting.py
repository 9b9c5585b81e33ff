"""Exporting what is stored: as data, or as a report to send to someone."""

import os
from pathlib import Path
from typing import Any

from opengrade.models.reports import ExperimentCompareResponse
from opengrade.results.export import DATA_FORMATS, data_bytes, write_file
from opengrade.results.lookup import ExperimentNotFound, find_experiment
from opengrade.results.sweep import SweepResult
from opengrade.runtime.instance import Runtime
from opengrade.scoring.session import runtime_for

FORMATS = (*DATA_FORMATS, "html")
_OTHER_FORMATS = ("xlsx", "xls", "parquet", "tsv", "ndjson", "yaml", "yml", "xml", "md", "pdf")
"""These are refused, since JSON in a file of such a name would not open."""
_SWEEP = "sweep:"


def export_experiment(
    ref: Any,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    include_content: bool = False,
    baseline: Any = None,
    project: str | None = None,
    og: Any = None,
) -> Path:
    """Write an experiment to a file, in the `format` that its suffix names by default.

    `json` is what `baseline=` takes: ids, scores and settings, with questions, documents and
    answers only if `include_content`. `csv` and `jsonl` have one row a run, with everything.

    `html` is a report that opens with no server, with questions, documents and answers. Its `ref`
    may also be a sweep or its name, or the result of `compare`. With `baseline`, it compares.
    """
    path = Path(path)
    suffix = path.suffix.lower().removeprefix(".")
    suffix = "html" if suffix == "htm" else suffix
    format = format or (suffix if suffix in FORMATS + _OTHER_FORMATS else "json")
    runtime = runtime_for(og, project=project)
    write_file(path, export_bytes(runtime, ref, format, include_content, baseline))
    return path


def export_bytes(
    runtime: Runtime, ref: Any, format: str, include_content: bool, baseline: Any = None
) -> bytes:
    """Make the content of the file that `export_experiment` writes."""
    if format not in FORMATS:
        raise ValueError(f"The format is one of {', '.join(FORMATS)}; got {format!r}.")
    if format == "html":
        return _report(runtime, ref, baseline)
    if baseline is not None or isinstance(ref, SweepResult | ExperimentCompareResponse):
        raise ValueError(f"A comparison or a sweep is exported as html, not as {format}.")
    return data_bytes(runtime, ref, format, include_content)


def _report(runtime: Runtime, ref: Any, baseline: Any) -> bytes:
    from opengrade.server.pages import report  # needs the `ui` extra

    if isinstance(ref, ExperimentCompareResponse):
        ref, baseline = ref.experiment_id, baseline or ref.baseline_experiment_id
    if sweep := _find_sweep(runtime, ref):
        if baseline is not None:
            raise ValueError("A sweep's report shows the baseline that it ran with, and no other.")
        return report.sweep_report(runtime.store, *sweep)
    if baseline is None:
        return report.experiment_report(runtime.store, find_experiment(runtime, ref))
    ours, theirs = (find_experiment(runtime, one, finished=True) for one in (ref, baseline))
    return report.comparison_report(runtime.store, ours, theirs)


def _find_sweep(runtime: Runtime, ref: Any) -> tuple[str, str] | None:
    """The project's id and the name of the sweep that is meant. An experiment's name wins."""
    store, project = runtime.store, runtime.project
    if isinstance(ref, SweepResult):
        return ref.results[0].experiment.project_id if ref.results else project.id, ref.name
    if not isinstance(ref, str) or store.list_experiments(project.id, name=ref, limit=1):
        return None
    name = ref.removeprefix(_SWEEP)
    if store.list_experiments(project.id, sweep=name, limit=1):
        return project.id, name
    if name != ref:
        raise ExperimentNotFound(f"There is no sweep {name!r} in project {project.name!r}.")
    return None
