"""From whatever was passed as `dataset=` to a stored version and its items."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from opengrade import datasets
from opengrade.datasets.table import DatasetNotFound
from opengrade.models.base import new_id, now
from opengrade.models.errors import if_stored
from opengrade.models.items import TASK_TYPES, DatasetItemResponse, DatasetResponse
from opengrade.models.plain import digest
from opengrade.models.privacy import hide_item
from opengrade.reporting.wording import listed
from opengrade.results.lookup import is_uuid
from opengrade.results.trace_cases import are_traces, cases_from_traces
from opengrade.runtime.instance import Runtime
from opengrade.scoring.session import runtime_for

DatasetLike: TypeAlias = DatasetResponse | str | os.PathLike[str] | Iterable[Any]
"""A file, a folder, rows, a data frame, or a stored dataset, its name or its id."""
WRITTEN_BY_MODEL = "written_by_model"
"""The metadata key that names the model which wrote an item."""


@dataclass
class TestSet:
    """A dataset's record and its items, read but perhaps not yet stored."""

    dataset: DatasetResponse
    items: list[DatasetItemResponse]
    is_stored: bool
    notes: list[str] = field(default_factory=list)

    def describe(self) -> str | None:
        """The summary's sentences on how the source was read, and on items that a model wrote."""
        read = ", ".join(f"{theirs!r} as {ours}" for ours, theirs in self.dataset.columns.items())
        sentences = [f"Read {read}." if read else "", *self.notes, self._authorship()]
        return " ".join(filter(None, sentences)) or None

    def _authorship(self) -> str:
        written = sum(bool(item.metadata.get(WRITTEN_BY_MODEL)) for item in self.items)
        if not written:
            return ""
        return (
            f"Model-written items: {written:,} of {len(self.items):,}. They show a change better "
            "than they show how real questions will fare."
        )


def load_dataset(
    source: DatasetLike, *, columns: Mapping[str, str] | None = None, encoding: str | None = None
) -> list[DatasetItemResponse]:
    """The items of a file, a folder, rows, a data frame, traces or a stored dataset.

    `columns` maps our names (`input`, `expected_output`, `expected_doc_ids`, ...) to the source's.
    `encoding` is that of a text file, such as `"cp1250"`. By default it is detected.
    """
    runtime = None
    if isinstance(source, str | DatasetResponse) and not _is_path(source):
        runtime = runtime_for()
        if (stored := _find(runtime, source)) is not None:
            if columns:
                raise ValueError("columns= is for files and rows; a stored dataset has our names.")
            return runtime.store.get_items(stored.id)
    return _load(source, runtime, columns=columns, encoding=encoding)


def save_dataset(dataset: DatasetLike, path: str | os.PathLike[str]) -> None:
    """Write a dataset as a file that `load_dataset` reads back as the same items.

    `dataset` is anything that `load_dataset` takes. `path` ends in `.csv`, `.jsonl` or `.yaml`.
    A CSV file can be edited in a spreadsheet: no text in it becomes a formula, number or date.
    """
    from opengrade.datasets.saving import dataset_bytes
    from opengrade.results.export import write_file

    target = Path(path).expanduser()
    write_file(target, dataset_bytes(load_dataset(dataset), target))


def read_test_set(runtime: Runtime, source: Any, task_type: str | None = None) -> TestSet:
    """Read and check the source. Nothing is stored yet."""
    if task_type is not None and task_type not in TASK_TYPES:
        raise ValueError(f"task_type is one of {', '.join(TASK_TYPES)}; got {task_type!r}.")
    if isinstance(source, TestSet):  # the command line reads it early
        return source
    if isinstance(source, str | DatasetResponse) and (stored := _find(runtime, source)):
        _check_project(runtime, stored)
        return TestSet(stored, _runnable_items(runtime, stored), is_stored=True)
    return as_test_set(runtime, _load(source, runtime), task_type)


def as_test_set(
    runtime: Runtime, loaded: datasets.LoadedDataset, task_type: str | None = None
) -> TestSet:
    """Make the record of items that were just read."""
    dataset = DatasetResponse(
        id=new_id(),
        project_id=runtime.project.id,
        name=loaded.name,
        task_type=task_type or loaded.task_type,
        created_at=now(),
        content_hash=loaded.content_hash,
        columns=loaded.columns,
    )
    if dataset.task_type != loaded.task_type:
        dataset.content_hash = digest([loaded.content_hash, task_type])
    return TestSet(dataset, list(loaded), is_stored=False, notes=loaded.notes)


def store_test_set(runtime: Runtime, test_set: TestSet, group_by: str | None = None) -> None:
    """Store the dataset, or find the version with the same content, and give the items its id."""
    if test_set.is_stored:
        return
    dataset, items = test_set.dataset, test_set.items
    if not runtime.settings.capture_content:
        dataset.content_hash = digest([dataset.content_hash, "without text", group_by])
        items = [hide_item(item, keep=[group_by] if group_by else []) for item in items]
    test_set.dataset, test_set.is_stored = runtime.store.save_dataset(dataset, items), True
    test_set.dataset.columns = dataset.columns
    for item in test_set.items:
        vars(item)["dataset_id"] = test_set.dataset.id
    test_set.notes = [*test_set.notes, *_notes_on_added(runtime, test_set.dataset)]


def _notes_on_added(runtime: Runtime, dataset: DatasetResponse) -> list[str]:
    """Say so if cases were added to the stored dataset, which its file or rows lack."""
    latest = runtime.store.list_datasets(dataset.project_id, dataset.name)[0]
    if not latest.n_added:
        return []
    return [
        f"Cases that were added to the stored dataset and are not run here: {latest.n_added:,}. "
        f"Pass dataset={dataset.name!r} to run them too."
    ]


def _load(source: Any, runtime: Runtime | None, **options: Any) -> datasets.LoadedDataset:
    """Read a file, rows or traces. A name that is no file may have meant a stored dataset."""
    if are_traces(source):
        source = cases_from_traces(source)
    try:
        return datasets.load_dataset(source, **options)
    except DatasetNotFound as error:
        if not (runtime and isinstance(source, str)) or _is_path(source) or Path(source).suffix:
            raise
        project = runtime.project
        names = list(dict.fromkeys(one.name for one in runtime.store.list_datasets(project.id)))
        known = f"It has {listed([repr(name) for name in names], 8)}." if names else "It has none."
        raise DatasetNotFound(
            f"There is no dataset {source!r} in project {project.name!r}. {known} {error}"
        ) from None


def _check_project(runtime: Runtime, dataset: DatasetResponse) -> None:
    """Refuse another project's dataset, since an experiment lives beside its dataset."""
    if dataset.project_id != runtime.project.id:
        owner = next(p.name for p in runtime.store.list_projects() if p.id == dataset.project_id)
        raise ValueError(
            f"The dataset {dataset.name!r} belongs to project {owner!r}, not to "
            f"{runtime.project.name!r}. Run it there, with project={owner!r}, or copy it here "
            f"with dataset=og.load_dataset({dataset.id!r})."
        )


def _is_path(source: object) -> bool:
    return isinstance(source, str) and os.path.exists(source)  # noqa: PTH110  # takes any text


def _find(runtime: Runtime, source: str | DatasetResponse) -> DatasetResponse | None:
    """Find the stored dataset that is meant: by id or, unless it is a file, by name."""
    if isinstance(source, DatasetResponse):
        return runtime.store.get_dataset(source.id)
    if is_uuid(source) and (found := if_stored(runtime.store.get_dataset, source.lower())):
        return found
    if _is_path(source):
        return None
    versions = runtime.store.list_datasets(runtime.project.id, source)
    return max(versions, key=lambda version: version.version, default=None)


def _runnable_items(runtime: Runtime, dataset: DatasetResponse) -> list[DatasetItemResponse]:
    items = runtime.store.get_items(dataset.id)
    if not items:
        raise ValueError(f"The dataset {dataset.name!r} is empty. Add items to it first.")
    if items[0].hidden_gold and items[0].input is None:
        raise ValueError(
            f"The dataset {dataset.name!r} was stored without its text. Pass the file or the rows."
        )
    return items
