"""Stored datasets."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from opengrade.client.resource import Resource
from opengrade.client.test_sets import DatasetLike, read_test_set, store_test_set
from opengrade.datasets import load_dataset
from opengrade.models.base import new_id, now
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, DatasetResponse
from opengrade.models.traces import Trace
from opengrade.results.trace_cases import are_traces, as_result, case_from_trace, cases_from_traces
from opengrade.results.traces import read_traces


class Datasets(Resource):
    """Stored datasets. Changing a version that an experiment has used makes the next one."""

    def create(
        self,
        project_id: str | None = None,
        *,
        name: str,
        version: int = 1,
        description: str | None = None,
        task_type: str | None = None,
    ) -> DatasetResponse:
        """Create an empty dataset."""
        dataset = DatasetResponse(
            id=new_id(),
            project_id=self._project(project_id),
            name=name,
            version=version,
            description=description,
            task_type=task_type,
            created_at=now(),
        )
        return self._store.save_dataset(dataset, [])

    def create_with_items(
        self,
        project_id: str | None = None,
        *,
        name: str,
        items: DatasetLike,
        version: int = 1,
        description: str | None = None,
        task_type: str | None = None,
    ) -> DatasetResponse:
        """Store rows, a file or traces under a name. Unchanged content gives its old version."""
        self._check_keeps_text()
        loaded = load_dataset(cases_from_traces(items) if are_traces(items) else items)
        test_set = read_test_set(self._runtime, loaded, task_type)
        given = {"name": name, "version": version, "description": description}
        test_set.dataset = test_set.dataset.model_copy(
            update={**given, "project_id": self._project(project_id)}
        )
        store_test_set(self._runtime, test_set)
        return test_set.dataset.model_copy(update={"items": test_set.items})

    def add_item(
        self,
        dataset_id: str,
        *,
        input: Any,
        expected_output: Any = None,
        context: Any = None,
        metadata: Mapping[str, Any] | None = None,
        source_trace_id: str | None = None,
    ) -> DatasetItemResponse:
        """Store an item and return it. Its `dataset_id` is the version that it went into."""
        self._check_keeps_text()
        row = {"input": input, "expected_output": expected_output, "metadata": metadata}
        [item] = load_dataset([row])
        item.context, item.source_trace_id = context, source_trace_id
        item.dataset_id = self._store.append_items(dataset_id, [item]).id
        return item

    def add_trace(
        self,
        dataset_id: str,
        trace: Trace | str,
        *,
        expected_output: Any = None,
        relevant: Sequence[int] = (),
    ) -> DatasetItemResponse:
        """Store the case that repeats a trace's call, with its history, and return it.

        `relevant` has the places in `trace.documents`, from 0, of those that answer the question.
        They become gold that outlasts a new index: their sources' ids, or else quotes.
        """
        self._check_keeps_text()
        if isinstance(trace, str):
            if not (found := read_traces(self._store, self._project(None), [trace])):
                raise OpengradeAPIError(404, f"This store has no trace {trace!r}.")
            [trace] = found
        item = case_from_trace(as_result(trace), expected_output=expected_output, relevant=relevant)
        item.dataset_id = self._store.append_items(dataset_id, [item]).id
        return item

    def get_item(self, dataset_id: str, item_id: str) -> DatasetItemResponse:
        """One item of that version."""
        if not (found := self._store.get_items(dataset_id, [item_id])):
            raise OpengradeAPIError(404, f"The dataset {dataset_id} has no item {item_id!r}.")
        return found[0]

    def update_item(self, dataset_id: str, item: DatasetItemResponse) -> DatasetItemResponse:
        """Store an item that was changed. Its `dataset_id` is the version that it went into."""
        self._check_keeps_text()
        [checked] = load_dataset([item])
        checked.dataset_id = self._store.replace_item(dataset_id, item.id, checked).id
        return checked

    def remove_item(self, dataset_id: str, item_id: str) -> DatasetResponse:
        """Remove an item, and return the version without it. Experiments that ran it keep it."""
        self.get_item(dataset_id, item_id)
        return self._store.replace_item(dataset_id, item_id, None)

    def import_items(
        self, dataset_id: str, *, path: str | os.PathLike[str], format: str | None = None
    ) -> DatasetResponse:
        """Add a file's rows. `format`, if given, must be the file's own ending."""
        self._check_keeps_text()
        if format is not None and not os.fspath(path).lower().endswith(f".{format.lower()}"):
            raise ValueError(
                f"A file's ending tells its format. Rename {path} to end in .{format}."
            )
        return self._store.append_items(dataset_id, load_dataset(path))

    def get(self, dataset_id: str) -> DatasetResponse:
        """The dataset with its `items`."""
        dataset = self._store.get_dataset(dataset_id)
        dataset.items = self._store.get_items(dataset_id)
        return dataset

    def list(self, project_id: str | None = None) -> list[DatasetResponse]:
        return self._store.list_datasets(self._project(project_id))

    def _check_keeps_text(self) -> None:
        if not self._runtime.settings.capture_content:
            raise ValueError(
                "capture_content=False keeps questions out of the store, so it can't hold a "
                "dataset. Pass the file or the rows to evaluate()."
            )
