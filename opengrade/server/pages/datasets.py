"""Datasets and their versions."""

from fastapi import APIRouter, Response

from opengrade.models.items import DatasetResponse
from opengrade.server.pages.visit import Page, PageNumber, Visiting

router = APIRouter()


@router.get("/datasets")
def datasets(visit: Visiting, page: PageNumber = 1) -> Response:
    project = visit.choose_project()
    by_name: dict[str, list[DatasetResponse]] = {}
    for version in visit.store.list_datasets(project) if project else ():
        by_name.setdefault(version.name, []).append(version)
    paging = Page.of(page, len(by_name))
    return visit.show("datasets.html", rows=list(by_name.values())[paging.rows], page=paging)


@router.get("/datasets/{dataset_id}")
def dataset_page(
    visit: Visiting,
    dataset_id: str,
    added: str | None = None,
    corrected: str | None = None,
    removed: bool = False,
    page: PageNumber = 1,
) -> Response:
    store = visit.store
    dataset = store.get_dataset(dataset_id)
    project, paging = visit.enter(dataset.project_id), Page.of(page, dataset.n_items)
    return visit.show(
        "dataset.html",
        dataset=dataset,
        versions=store.list_datasets(project.id, dataset.name),
        items=store.get_items(dataset.id, offset=paging.start, limit=paging.size),
        changed=store.get_items(dataset.id, [id_]) if (id_ := added or corrected) else [],
        change="Added" if added else "Saved",
        removed=removed,
        page=paging,
    )
