"""One test case of a stored dataset: to read, correct or remove."""

from fastapi import APIRouter, Response

from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, DatasetResponse
from opengrade.server.pages.case_form import Typed, edited, fields_of
from opengrade.server.pages.visit import Visit, Visiting, go_to

router = APIRouter()


@router.get("/datasets/{dataset_id}/case")
def case_page(visit: Visiting, dataset_id: str, item: str) -> Response:
    dataset, found = _find(visit, dataset_id, item)
    return visit.show(
        "case.html",
        dataset=dataset,
        latest=_latest(visit, dataset),
        item=found,
        fields=fields_of(found),
    )


@router.post("/datasets/{dataset_id}/case")
def correct(visit: Visiting, dataset_id: str, item: str, typed: Typed) -> Response:
    found = _find_in_latest(visit, dataset_id, item)
    changed = edited(found, typed)
    changed.dataset_id = found.dataset_id
    if changed != found:
        dataset_id = visit.store.replace_item(dataset_id, item, changed).id
    return go_to(visit.url("datasets", dataset_id, corrected=item))


@router.post("/datasets/{dataset_id}/case/remove")
def remove(visit: Visiting, dataset_id: str, item: str) -> Response:
    _find_in_latest(visit, dataset_id, item)
    saved = visit.store.replace_item(dataset_id, item, None)
    return go_to(visit.url("datasets", saved.id, removed=1))


def _find(visit: Visit, dataset_id: str, item: str) -> tuple[DatasetResponse, DatasetItemResponse]:
    dataset = visit.store.get_dataset(dataset_id)
    visit.enter(dataset.project_id)
    if not (found := visit.store.get_items(dataset_id, [item])):
        where = f"Version {dataset.version} of {dataset.name!r}"
        raise OpengradeAPIError(404, f"{where} has no case {item!r}.")
    return dataset, found[0]


def _find_in_latest(visit: Visit, dataset_id: str, item: str) -> DatasetItemResponse:
    """A change to an older version's case would overwrite the later one, unseen."""
    dataset, found = _find(visit, dataset_id, item)
    if (latest := _latest(visit, dataset)).id != dataset.id:
        message = f"{dataset.name!r} now has version {latest.version}. Change the case there."
        raise OpengradeAPIError(409, message)
    return found


def _latest(visit: Visit, dataset: DatasetResponse) -> DatasetResponse:
    return visit.store.list_datasets(dataset.project_id, dataset.name)[0]
