"""The list of experiments, with each metric's trend."""

from collections import Counter

from fastapi import APIRouter, Response

from opengrade.analysis.trends import trends
from opengrade.models.experiments import ExperimentResponse
from opengrade.reporting.wording import metric_label
from opengrade.server.pages.visit import Page, PageNumber, Visiting

_IN_TRENDS = 100
_METRIC_COLUMNS = 5
router = APIRouter()


@router.get("/")
@router.get("/experiments")
def experiments(visit: Visiting, q: str = "", dataset: str = "", page: PageNumber = 1) -> Response:
    project, store, paging = visit.choose_project(), visit.store, Page(page)
    if project is None:
        return visit.show("experiments.html", rows=[], q=q, page=paging, live=True)
    search = q.strip() or None
    rows = store.list_experiments(project, None, None, search, paging.start, paging.size + 1)
    recent = store.list_experiments(project, search=search, limit=_IN_TRENDS)
    datasets = {found.id: found for found in store.list_datasets(project)}
    # An earlier version let an experiment run on the dataset of another project.
    for id_ in {found.dataset_id for found in (*rows, *recent)} - datasets.keys():
        datasets[id_] = store.get_dataset(id_)
    # Means on different datasets don't make one line.
    names = [datasets[found.dataset_id].name for found in recent if found.means]
    dataset = dataset if dataset in names else next(iter(names), "")
    scored = Counter(name for row in rows for name, mean in row.means.items() if mean is not None)
    return visit.show(
        "experiments.html",
        rows=rows,
        q=q,
        page=paging,
        metrics={name: _labels(name, rows) for name, _ in scored.most_common(_METRIC_COLUMNS)},
        datasets=datasets,
        aliases=visit.aliases(),
        live=True,
        trend_dataset=dataset,
        trend_datasets=list(dict.fromkeys(names)),
        trends=trends([found for found in recent if datasets[found.dataset_id].name == dataset]),
    )


def _labels(metric: str, rows: list[ExperimentResponse]) -> set[str]:
    """A metric's name with each cutoff that it has among the rows."""
    return {metric_label(spec) for row in rows for spec in row.metrics if spec.name == metric}
