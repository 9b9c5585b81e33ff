"""Reading experiments back from the store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.models.experiments import FAILURE_NOTE, ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.reports import ExperimentCompareResponse
from opengrade.models.runs import ItemRun, Run
from opengrade.results.experiment import ExperimentResult
from opengrade.results.links import Links
from opengrade.results.lookup import find_experiment
from opengrade.results.membership import members
from opengrade.results.views import fill_view
from opengrade.runtime.instance import Runtime
from opengrade.scoring.session import runtime_for
from opengrade.store.protocol import Store


@dataclass
class Records:
    """All that is stored of one experiment, in dataset order."""

    experiment: ExperimentResponse
    items: list[DatasetItemResponse]
    runs: list[Run]


def get_experiment(ref: Any, *, project: str | None = None, og: Any = None) -> ExperimentResult:
    """A stored experiment, finished or not, by its id, name, `alias:<name>`, file or result."""
    runtime = runtime_for(og, project=project)
    return load_result(runtime, find_experiment(runtime, ref))


def compare(
    candidate: Any, baseline: Any, *, project: str | None = None, og: Any = None
) -> ExperimentCompareResponse:
    """Compare two stored experiments, item by item. A name means its latest finished one."""
    from opengrade.reporting.comparison import Comparison  # loads SciPy

    runtime = runtime_for(og, project=project)
    ours, theirs = (find_experiment(runtime, ref, finished=True) for ref in (candidate, baseline))
    store = runtime.store
    return Comparison.of(
        load_sheet(store, ours),
        load_sheet(store, theirs),
        find_items=lambda ids: store.get_items(ours.dataset_id, ids),
    )


def load_records(store: Store, experiment: ExperimentResponse, *, stages: bool = False) -> Records:
    items = store.get_items(experiment.dataset_id)
    position = {item.id: index for index, item in enumerate(items)}
    runs = store.get_runs(experiment.id, stages=stages)
    runs.sort(key=lambda run: (position[run.item_id], run.repeat))
    return Records(experiment, items, runs)


def load_sheet(store: Store, experiment: ExperimentResponse) -> ScoreSheet:
    """Read an experiment's score sheet from the cache, or build it from its runs."""
    cached = store.get_sheet(experiment.id)
    sheet = None if cached is None else ScoreSheet.load(experiment, cached)
    if sheet is None:
        records = load_records(store, experiment)
        sheet = build_sheet(experiment, records.items, records.runs)
    return sheet


def save_sheet(
    store: Store, sheet: ScoreSheet, changes: dict[str, Any], cache: bool = True
) -> None:
    """Store the means with `changes` to the experiment, and cache the sheet."""
    experiment_id, revision = sheet.experiment.id, sheet.experiment.revision
    sheet.experiment = store.update_experiment(experiment_id, {"means": sheet.means(), **changes})
    # A sheet that another writer has overtaken must not be served.
    if cache and sheet.experiment.revision == revision + 1:
        store.put_sheet(experiment_id, sheet.dump(), sheet.experiment.revision)


def load_result(runtime: Runtime, experiment: ExperimentResponse) -> ExperimentResult:
    """Read a whole experiment as users see it."""
    records = load_records(runtime.store, experiment)
    sheet = build_sheet(experiment, records.items, records.runs)
    views = list(_take_views(records, Links(runtime.settings, experiment.project_id)))
    result = result_of(runtime, sheet, views, records.items)
    result.family = sweep_size(runtime.store, experiment)
    return result


def _take_views(records: Records, links: Links) -> Iterator[ItemRun]:
    """Empty `records.runs`, freeing each run as its view is made, so that both are never held."""
    items = {item.id: item for item in records.items}
    records.runs.reverse()
    while records.runs:
        if (run := records.runs.pop()).ran:
            view = ItemRun(items[run.item_id], run.repeat)
            yield fill_view(view, run, run.output, records.experiment, links)


def sweep_size(store: Store, experiment: ExperimentResponse) -> int:
    """How many runs of its sweep were compared with a baseline, which each test allows for."""
    sweep = experiment.experiment_model_config.get("sweep")
    if not (experiment.baseline_experiment_id and sweep and isinstance(sweep, str)):
        return 1
    runs = members(store.list_experiments(experiment.project_id, sweep=sweep), experiment)
    compared = [run for run in runs if run.baseline_experiment_id and FAILURE_NOTE not in run.notes]
    return len(compared) or 1


def result_of(
    runtime: Runtime,
    sheet: ScoreSheet,
    views: list[ItemRun],
    items: Sequence[DatasetItemResponse],
) -> ExperimentResult:
    """Make the result of an experiment, with its links and its baseline's scores."""
    experiment, store = sheet.experiment, runtime.store
    links = Links(runtime.settings, experiment.project_id)
    baseline_id = experiment.baseline_experiment_id
    return ExperimentResult.of(
        sheet,
        views,
        dataset_items=list(items),
        url=links.experiment(experiment.id),
        baseline=load_sheet(store, store.get_experiment(baseline_id)) if baseline_id else None,
        ui_command=links.ui_command,
        show_link=not runtime.settings.quiet and runtime.settings.store,
    )
