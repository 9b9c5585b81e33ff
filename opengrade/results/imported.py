"""Taking an exported file into the store, so that all else can treat it as any experiment.

The copy's id and name come from the file's content. So a file is stored once, two files never
share a copy, and neither a name nor `resume=True` can mistake a copy for the original.
"""

from itertools import count
from pathlib import Path

from opengrade.analysis.identifiers import derived_id
from opengrade.analysis.sheet import build_sheet
from opengrade.models.errors import if_stored
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetResponse
from opengrade.models.privacy import CONTENT_NOTE, hide_item, hide_run
from opengrade.results.exchange import Export, read_export
from opengrade.runtime.instance import Runtime
from opengrade.store.protocol import Store

_BATCH = 1000
_NO_CONTENT = "Read from an exported file, without questions, documents or answers."


def import_file(runtime: Runtime, path: Path) -> ExperimentResponse:
    export, store = read_export(path), runtime.store
    experiment, is_private = export.experiment, not runtime.settings.capture_content
    if is_private:
        export.items = [hide_item(item, [experiment.group_by or ""]) for item in export.items]
        export.runs = [hide_run(run, ["id"]) for run in export.runs]
    if all(item.input is None for item in export.items):
        experiment.notes[CONTENT_NOTE] = _NO_CONTENT
    experiment.name += f" (file {export.checksum[:8]})"
    experiment.project_id = runtime.project.id
    sheet = build_sheet(experiment, export.items, export.runs).dump()
    # A copy that was re-scored since, or left half written, is passed over for a new one.
    for attempt in count():
        experiment.id = derived_id(
            experiment.project_id, export.checksum, f"{is_private} {attempt}"
        )
        if (copy := if_stored(store.get_experiment, experiment.id)) is None:
            return _store(store, export, sheet)
        if _facts(copy) == _facts(experiment) and store.get_sheet(copy.id) == sheet:
            return copy
    raise AssertionError  # count() has no end


def _facts(experiment: ExperimentResponse) -> tuple[object, ...]:
    return experiment.status, experiment.metrics, experiment.experiment_metrics


def _store(store: Store, export: Export, sheet: bytes) -> ExperimentResponse:
    experiment = export.experiment
    dataset = DatasetResponse(
        id=derived_id(experiment.id, "dataset"),
        project_id=experiment.project_id,
        name=experiment.name,
        created_at=experiment.created_at,
    )
    dataset_id = store.save_dataset(dataset, export.items).id
    store.create_experiment(
        experiment.model_copy(update={"dataset_id": dataset_id, "status": "running"})
    )
    for start in range(0, len(export.runs), _BATCH):
        store.write_runs(experiment.id, export.runs[start : start + _BATCH])
    store.put_sheet(experiment.id, sheet)
    return store.update_experiment(experiment.id, {"status": "completed"})
