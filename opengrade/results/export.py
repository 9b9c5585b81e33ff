"""Writing an experiment out: as a baseline to commit, or in full for analysis."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opengrade.models.base import new_id
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.plain import dumps
from opengrade.models.secrets import scrub
from opengrade.results.exchange import Batch, write_export
from opengrade.results.experiment import ExperimentResult
from opengrade.results.lookup import find_experiment
from opengrade.results.stored import load_result
from opengrade.runtime.instance import Runtime
from opengrade.store.protocol import Store

DATA_FORMATS = ("json", "csv", "jsonl")
_BATCH = 100
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def data_bytes(runtime: Runtime, ref: Any, format: str, include_content: bool) -> bytes:
    """Write out an experiment in one of `DATA_FORMATS`."""
    experiment = find_experiment(runtime, ref)
    if format != "json":
        rows = list(_rows(load_result(runtime, experiment)))
        return _csv(rows) if format == "csv" else b"".join(dumps(row) + b"\n" for row in rows)
    if experiment.status != "completed":
        raise ValueError(
            f"{experiment.name!r} is not finished ({experiment.status}), so it can't be a "
            "baseline. Resume it, or export what it has as csv or jsonl."
        )
    batches = _batches(runtime.store, experiment)
    return write_export(experiment, batches, include_content=include_content)


def _batches(store: Store, experiment: ExperimentResponse) -> Iterator[Batch]:
    """Read the items in dataset order with their runs, a few at a time to bound memory."""
    items = store.get_items(experiment.dataset_id)
    while batch := items[:_BATCH]:
        del items[:_BATCH]
        yield batch, store.get_runs(experiment.id, [item.id for item in batch])


def write_file(path: Path, data: bytes) -> None:
    """Write a file whole or not at all, so that a full disk leaves the old baseline."""
    if path.is_symlink() or (path.exists() and not path.is_file()):  # these must not be replaced
        path.write_bytes(data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{new_id()}.part")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _rows(result: ExperimentResult) -> Iterator[dict[str, Any]]:
    for run, record in zip(result.items, result.to_records(), strict=True):
        more = {"search_query": run.context.get("search_query"), "documents": run.documents}
        for name, score in run.results.items():
            more |= {f"{name}.label": score.label, f"{name}.explanation": score.explanation}
        taken = {f"run.{key}" if key in record else key: value for key, value in more.items()}
        yield scrub(record | taken)


def _csv(rows: list[dict[str, Any]]) -> bytes:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8


def _cell(value: Any) -> Any:
    """Make a CSV cell. An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, list | dict):
        return dumps(value).decode()
    is_text = isinstance(value, str)
    if is_text and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
