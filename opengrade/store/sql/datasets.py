"""Versions of datasets, and their items."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import BigInteger, Connection, exists, literal, select

from opengrade.models.base import new_id, now
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, DatasetResponse
from opengrade.models.plain import digest, dumps
from opengrade.store.codec import load_model
from opengrade.store.sql import schema
from opengrade.store.sql.inserts import insert_rows
from opengrade.store.sql.queries import (
    AnyRow,
    Part,
    check_page,
    find,
    key_of,
    latest,
    rows_among,
)
from opengrade.store.sql.schema import datasets, experiments, projects, storable
from opengrade.store.sql.tombstones import deleted_among

_ITEMS_PER_BATCH = 2048


class Datasets(Part):
    def save_dataset(
        self, dataset: DatasetResponse, items: Sequence[DatasetItemResponse]
    ) -> DatasetResponse:
        # Without a hash nothing says that two are equal, but a retry has the same id.
        same = datasets.c.id == dataset.id
        if dataset.content_hash:
            same = datasets.c.content_hash == dataset.content_hash
        with self.database.write(dataset.project_id) as connection:
            project_key = key_of(connection, projects, dataset.project_id)
            _refuse_deleted_traces(connection, project_key, items)
            named = (datasets.c.project_key == project_key, datasets.c.name == dataset.name)
            if body := connection.scalar(select(datasets.c.body).where(*named, same)):
                return load_model(DatasetResponse, body)
            last = latest(connection, datasets, project_key, dataset.name)
            row = _add_version(connection, project_key, dataset, n_items=len(items), n_added=0)
            _insert_items(connection, row.key, 0, items)
            if last is not None and items:
                _carry_over_added(connection, last, row, {item.id for item in items})
            return load_model(DatasetResponse, row.body)

    def append_items(
        self, dataset_id: str, items: Sequence[DatasetItemResponse]
    ) -> DatasetResponse:
        with self.database.write(self.get_dataset(dataset_id).project_id) as connection:
            row = find(connection, datasets, dataset_id)
            if is_used(connection, row.key) and _new_items(connection, row, items):
                row = latest(connection, datasets, row.project_key, row.name) or row
            if new := _new_items(connection, row, items):
                writable = _copy(connection, row) if is_used(connection, row.key) else row
                return _add_items(connection, writable, new)
            return load_model(DatasetResponse, row.body)

    def replace_item(
        self, dataset_id: str, item_id: str, item: DatasetItemResponse | None
    ) -> DatasetResponse:
        with self.database.write(self.get_dataset(dataset_id).project_id) as connection:
            row = find(connection, datasets, dataset_id)
            if is_used(connection, row.key):
                row = latest(connection, datasets, row.project_key, row.name) or row
            if not (bodies := _bodies_by_id(connection, row.key, [item_id])):
                if item is None:
                    return load_model(DatasetResponse, row.body)
                raise OpengradeAPIError(404, f"The dataset {row.name!r} has no item {item_id!r}.")
            writable = _copy(connection, row) if is_used(connection, row.key) else row
            corrected = item and item.model_copy(update={"id": item_id})
            if corrected and not _source(corrected):  # Deleting the trace must still find it.
                corrected.source_trace_id = _source(load_model(DatasetItemResponse, bodies[0]))
            return _rewrite(connection, writable, {item_id: corrected})

    def get_dataset(self, dataset_id: str) -> DatasetResponse:
        with self.database.read() as connection:
            return load_model(DatasetResponse, find(connection, datasets, dataset_id).body)

    def list_datasets(self, project_id: str, name: str | None = None) -> list[DatasetResponse]:
        query = select(datasets.c.body).order_by(datasets.c.key.desc())
        if name is not None:
            query = query.where(datasets.c.name == name)
        with self.database.read() as connection:
            query = query.where(datasets.c.project_key == key_of(connection, projects, project_id))
            return [load_model(DatasetResponse, body) for body in connection.scalars(query)]

    def get_items(
        self,
        dataset_id: str,
        ids: Sequence[str] | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[DatasetItemResponse]:
        check_page(offset, limit)
        with self.database.read() as connection:
            key = key_of(connection, datasets, dataset_id)
            if ids is None:
                column = schema.items.c
                query = select(column.body).where(column.dataset_key == key)
                query = query.where(column.position >= offset).order_by(column.position)
                bodies = connection.scalars(query.limit(limit)).all()
            else:
                bodies = _bodies_by_id(connection, key, ids)[offset:][:limit]
        return [load_model(DatasetItemResponse, body, dataset_id=dataset_id) for body in bodies]


def remove_items(connection: Connection, row: AnyRow, item_ids: Sequence[str]) -> None:
    """Take items out of the version in `row`, and close the gaps in its order."""
    _rewrite(connection, row, dict.fromkeys(item_ids))


def _refuse_deleted_traces(
    connection: Connection, project_key: int, items: Sequence[DatasetItemResponse]
) -> None:
    """Scoring traces that were read before their deletion would store their text again."""
    scored = (item.id for item in items if item.id == item.source_trace_id)
    if gone := deleted_among(connection, project_key, scored):
        raise OpengradeAPIError(
            409, f"{len(gone):,} of these traces have been deleted. Get them again with traces()."
        )


def _rewrite(
    connection: Connection, row: AnyRow, changes: Mapping[str, DatasetItemResponse | None]
) -> DatasetResponse:
    """Write a version's items again, with some replaced or, for None, left out."""
    dataset, before = load_model(DatasetResponse, row.body), _items_from(connection, row.key, 0)
    after = [changes.get(item.id, item) for item in before]
    added = after[len(after) - dataset.n_added :]
    dataset.n_items, dataset.content_hash = 0, ""
    dataset.n_added = sum(item is not None for item in added)
    connection.execute(schema.items.delete().filter_by(dataset_key=row.key))
    return _extend(connection, row.key, dataset, [item for item in after if item is not None])


def _items_from(connection: Connection, key: int, position: int) -> list[DatasetItemResponse]:
    column = schema.items.c
    query = select(column.body).where(column.dataset_key == key, column.position >= position)
    bodies = connection.scalars(query.order_by(column.position))
    return [load_model(DatasetItemResponse, body) for body in bodies]


def _carry_over_added(connection: Connection, last: AnyRow, new: AnyRow, ids: set[str]) -> None:
    """Follow the `new` version, whose items have these ids, with one that keeps the added cases."""
    before = load_model(DatasetResponse, last.body)
    added = _items_from(connection, last.key, before.n_items - before.n_added)
    if missing := [item for item in added if item.id not in ids]:
        _add_items(connection, _copy(connection, new), missing)


def _add_items(
    connection: Connection, row: AnyRow, items: Sequence[DatasetItemResponse]
) -> DatasetResponse:
    dataset = load_model(DatasetResponse, row.body)
    dataset.n_added += len(items)
    return _extend(connection, row.key, dataset, items)


def _bodies_by_id(connection: Connection, key: int, ids: Sequence[str]) -> list[bytes]:
    column = schema.items.c
    query = select(column.position, column.body).where(column.dataset_key == key)
    return [body for _, body in sorted(map(tuple, rows_among(connection, query, column.id, ids)))]


def _add_version(
    connection: Connection, project_key: int, dataset: DatasetResponse, **changes: Any
) -> AnyRow:
    last = latest(connection, datasets, project_key, dataset.name)
    version = max(last.version + 1 if last else 1, dataset.version)
    dataset = dataset.model_copy(update=changes | {"version": version, "items": []})
    if connection.scalar(select(exists().where(datasets.c.id == dataset.id))):
        raise OpengradeAPIError(409, f"Another dataset has the id {dataset.id!r}.")
    columns = dataset.model_dump(include={"id", "name", "version", "content_hash"})
    connection.execute(
        datasets.insert().values(**columns, project_key=project_key, body=dumps(dataset))
    )
    return find(connection, datasets, dataset.id)


def _insert_items(
    connection: Connection, key: int, first: int, items: Sequence[DatasetItemResponse]
) -> None:
    ids = [storable(item.id) for item in items]
    if len(set(ids)) < len(ids):
        raise _taken(Counter(ids).most_common(1)[0][0])
    for start in range(0, len(items), _ITEMS_PER_BATCH):
        batch = enumerate(items[start : start + _ITEMS_PER_BATCH], start)
        rows = ((key, first + at, ids[at], dumps(vars(item)), _source(item)) for at, item in batch)
        insert_rows(connection, schema.items, rows)


def _source(item: DatasetItemResponse) -> str | None:
    """The trace that the item was made from. A saved file gives it back in the metadata."""
    source = item.source_trace_id or item.metadata.get("source_trace_id")
    return storable(str(source)) if source else None


def is_used(connection: Connection, key: int) -> bool:
    """Whether an experiment ran the version with that key."""
    return bool(connection.scalar(select(exists().where(experiments.c.dataset_key == key))))


def _new_items(
    connection: Connection, row: AnyRow, items: Sequence[DatasetItemResponse]
) -> list[DatasetItemResponse]:
    bodies = _bodies_by_id(connection, row.key, [item.id for item in items])
    stored = (load_model(DatasetItemResponse, body) for body in bodies)
    known = {storable(item.id): _content(item) for item in stored}
    new = []
    for item in items:
        id_, content = storable(item.id), _content(item)
        if id_ not in known:
            new.append(item)
        if known.setdefault(id_, content) != content:
            raise _taken(item.id)
    return new


def _content(item: DatasetItemResponse) -> str:
    return digest(item.__dict__ | {"dataset_id": None})


def _taken(id_: str) -> OpengradeAPIError:
    return OpengradeAPIError(409, f"Two items have the id {id_!r}. Give each an id of its own.")


def _copy(connection: Connection, row: AnyRow) -> AnyRow:
    dataset = load_model(DatasetResponse, row.body)
    copy = _add_version(connection, row.project_key, dataset, id=new_id(), created_at=now())
    column = schema.items.c
    rows = select(literal(copy.key, BigInteger), *list(column)[1:])
    rows = rows.where(column.dataset_key == row.key)
    connection.execute(schema.items.insert().from_select(list(column), rows))
    return copy


def _extend(
    connection: Connection, key: int, dataset: DatasetResponse, items: Sequence[DatasetItemResponse]
) -> DatasetResponse:
    _insert_items(connection, key, dataset.n_items, items)
    dataset.n_items += len(items)
    dataset.content_hash = digest([dataset.content_hash or dataset.id, *map(_content, items)])
    change = datasets.update().where(datasets.c.key == key)
    connection.execute(change.values(content_hash=dataset.content_hash, body=dumps(dataset)))
    return dataset
