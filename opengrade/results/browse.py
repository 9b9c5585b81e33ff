"""Reading as little of a stored experiment as a report needs."""

from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.runs import Run
from opengrade.results.experiment import ExperimentResult
from opengrade.results.lookup import ExperimentNotFound
from opengrade.results.stored import load_sheet, result_of
from opengrade.runtime.instance import Runtime


def load_scores(runtime: Runtime, experiment: ExperimentResponse) -> ExperimentResult:
    """A result that can be summarized and gated, without the cost of reading its runs."""
    store = runtime.store
    return result_of(
        runtime, load_sheet(store, experiment), [], store.get_items(experiment.dataset_id)
    )


def load_item(
    runtime: Runtime, experiment: ExperimentResponse, wanted: str
) -> tuple[DatasetItemResponse, list[Run]]:
    """An item and its runs, by its id or by the start of it, as reports shorten it."""
    store = runtime.store
    found = store.get_items(experiment.dataset_id, [wanted])
    if not found:
        start = wanted.removesuffix("...")
        ids = [id_ for id_ in load_sheet(store, experiment).ids if id_.startswith(start)]
        if len(ids) != 1:
            which = f"{len(ids)} items whose ids start with" if ids else "no item"
            raise ExperimentNotFound(
                f"{experiment.name!r} has {which} {wanted!r}. `opengrade export` lists the ids."
            )
        found = store.get_items(experiment.dataset_id, ids)
    runs = store.get_runs(experiment.id, [found[0].id], stages=True)
    return found[0], sorted(runs, key=lambda run: run.repeat)
