"""The runs of experiments, with their scores and labels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

import orjson
from sqlalchemy import Connection, func, null, select, tuple_

from opengrade.models.errors import OpengradeAPIError
from opengrade.models.plain import dumps
from opengrade.models.runs import Run, RunScores
from opengrade.models.scores import MetricSpec
from opengrade.store.codec import from_run, from_scores, to_run, to_stages
from opengrade.store.packing import compress_each, decompress_each
from opengrade.store.sql import schema
from opengrade.store.sql.experiments import change_experiment, read_experiment
from opengrade.store.sql.inserts import REPLACE, OnConflict, insert_rows
from opengrade.store.sql.queries import (
    AnyRow,
    Part,
    Query,
    delete_among,
    find,
    key_of,
    page,
    rows_among,
)
from opengrade.store.sql.schema import experiments, labels, sheets, storable
from opengrade.store.sql.tombstones import deleted_among

_REPLACE_BODY = OnConflict(replace=("body",))
_UPDATES_PER_BATCH = 256
_ROWS_AT_ONCE = 128
_item_id = itemgetter(0)
_Encoded = tuple[str, int, bytes, bytes]
"""A run's item id and repeat, its JSON, and that of its stages."""


class Runs(Part):
    def write_runs(self, experiment_id: str, runs: Sequence[Run]) -> None:
        # Encoded before the lock is taken. Of two with one key the last stays.
        # In key order, the rows touch each page of the index once.
        encoded = list(map(_encode, runs))
        if len(set(map(_item_id, encoded))) < len(encoded):
            encoded = list({row[:2]: row for row in encoded}.values())
        encoded.sort(key=_item_id)
        with self.database.write(experiment_id) as connection:
            key = touch(connection, experiment_id)
            if gone := _deleted_items(connection, experiment_id, runs):
                encoded = [run for run in encoded if run[0] not in gone]
            _drop_outdated_labels(connection, key, encoded)
            insert_rows(connection, schema.runs, _rows(key, encoded), REPLACE)

    def write_scores(
        self, experiment_id: str, updates: Sequence[RunScores], metrics: Sequence[MetricSpec] = ()
    ) -> None:
        with self.database.write(experiment_id) as connection:
            key = touch(connection, experiment_id)
            for start in range(0, len(updates), _UPDATES_PER_BATCH):
                _merge_scores(connection, key, updates[start : start + _UPDATES_PER_BATCH])
            if metrics:
                known = read_experiment(connection, experiment_id).metrics
                merged = {metric.name: metric for metric in (*known, *metrics)}
                change_experiment(connection, experiment_id, {"metrics": list(merged.values())})

    def get_runs(
        self, experiment_id: str, item_ids: Sequence[str] | None = None, stages: bool = False
    ) -> list[Run]:
        with self.database.read() as connection:
            key = key_of(connection, experiments, experiment_id)
            return list(_decode(_read(connection, key, item_ids, stages)))

    def get_run_page(
        self, experiment_id: str, after: tuple[str, int] | None, limit: int, stages: bool = False
    ) -> list[Run]:
        order = schema.runs.c.item_id, schema.runs.c.repeat
        with self.database.read() as connection:
            query = _bodies(key_of(connection, experiments, experiment_id), stages)
            if after is not None:
                query = query.where(tuple_(*order) > tuple(after))
            rows = connection.execute(page(query.order_by(*order), 0, limit))
            return list(_decode(rows))

    def count_runs(self, experiment_id: str) -> int:
        with self.database.read() as connection:
            mine = schema.runs.c.experiment_key == key_of(connection, experiments, experiment_id)
            return connection.execute(select(func.count()).where(mine)).scalar_one()

    def put_sheet(self, experiment_id: str, sheet: bytes, revision: int | None = None) -> None:
        with self.database.write(experiment_id) as connection:
            key, current = find(connection, experiments, experiment_id, "key", "revision")
            if revision in (None, current):
                insert_rows(connection, sheets, [(key, sheet)], REPLACE)

    def get_sheet(self, experiment_id: str) -> bytes | None:
        with self.database.read() as connection:
            mine = sheets.c.experiment_key == key_of(connection, experiments, experiment_id)
            sheet: bytes | None = connection.scalar(select(sheets.c.body).where(mine))
            return sheet

    def set_label(self, experiment_id: str, item_id: str, label: int | None) -> None:
        if label not in (0, 1, None):
            raise OpengradeAPIError(422, f"A label is 1, 0 or None, not {label!r}.")
        with self.database.write(experiment_id) as connection:
            key = key_of(connection, experiments, experiment_id)
            where = {"experiment_key": key, "item_id": item_id}
            connection.execute(labels.delete().filter_by(**where))
            if label is not None:
                connection.execute(labels.insert().values(**where, label=int(label)))

    def get_labels(self, experiment_id: str) -> dict[str, int]:
        with self.database.read() as connection:
            mine = labels.c.experiment_key == key_of(connection, experiments, experiment_id)
            return {
                row.item_id: row.label for row in connection.execute(select(labels).where(mine))
            }


def touch(connection: Connection, experiment_id: str) -> int:
    """Raise the experiment's revision and drop its sheet. Returns its key."""
    key = key_of(connection, experiments, experiment_id)
    raised = experiments.update().values(revision=experiments.c.revision + 1)
    connection.execute(raised.where(experiments.c.key == key))
    connection.execute(sheets.delete().where(sheets.c.experiment_key == key))
    return key


def _deleted_items(connection: Connection, experiment_id: str, runs: Sequence[Run]) -> set[str]:
    """The items that went with their traces while those were being scored."""
    row = find(connection, experiments, experiment_id, "project_key", "dataset_key")
    gone = deleted_among(connection, row.project_key, (run.trace_id or "" for run in runs))
    if not gone:
        return set()
    ids = {storable(run.item_id) for run in runs if run.trace_id in gone}
    query = select(schema.items.c.id).filter_by(dataset_key=row.dataset_key)
    return ids - {storable(id_) for (id_,) in rows_among(connection, query, schema.items.c.id, ids)}


def _drop_outdated_labels(connection: Connection, key: int, encoded: Sequence[_Encoded]) -> None:
    """Remove the label of each item whose stored answer is about to be replaced by another."""
    mine = labels.c.experiment_key == key
    labelled = {storable(id_) for id_ in connection.scalars(select(labels.c.item_id).where(mine))}
    if not labelled:
        return
    new = {run[:2]: to_run(orjson.loads(run[2])) for run in encoded if run[0] in labelled}
    outdated = [
        old.item_id
        for old in read_runs(connection, key, [id_ for id_, _ in new])
        if _answer(old) != _answer(new.get((storable(old.item_id), old.repeat), old))
    ]
    delete_among(connection, labels.delete().where(mine), labels.c.item_id, outdated)


def _answer(run: Run) -> tuple[Any, str | None]:
    """What a label judges. Where no output is stored, only the trace tells two runs apart."""
    return run.trace_id if run.output is None else run.output, run.error


def _encode(run: Run) -> _Encoded:
    """The stages go apart, since they are large and few readers want them."""
    stages = dumps(run.stages) if run.stages else b""
    return storable(run.item_id), run.repeat, dumps(from_run(run)), stages


def _rows(key: int, encoded: Sequence[_Encoded]) -> Iterator[tuple[Any, ...]]:
    bodies = compress_each([run[2] for run in encoded])
    stages = iter(compress_each(run[3] for run in encoded if run[3]))
    for run, body in zip(encoded, bodies, strict=True):
        yield key, run[0], run[1], body, next(stages) if run[3] else None


def _decode(rows: Iterable[AnyRow]) -> Iterator[Run]:
    for body, stages in _decompressed(rows):
        run = to_run(orjson.loads(body))
        if stages:
            run.stages = to_stages(orjson.loads(stages))
        yield run


def _decompressed(rows: Iterable[AnyRow]) -> Iterator[tuple[bytes, bytes]]:
    """The JSON of each row's run, and of its stages if any were read."""
    rest = iter(rows)
    while some := list(islice(rest, _ROWS_AT_ONCE)):
        bodies = decompress_each([body for body, _ in some])
        yield from zip(bodies, decompress_each([stages or b"" for _, stages in some]), strict=True)


def read_runs(connection: Connection, key: int, item_ids: Sequence[str] | None) -> Iterator[Run]:
    """An experiment's runs of those items or of all, without their stages."""
    return _decode(_read(connection, key, item_ids, stages=False))


def _bodies(key: int, stages: bool) -> Query:
    column = schema.runs.c
    query = select(column.body, column.stages if stages else null())
    return query.where(column.experiment_key == key)


def _read(
    connection: Connection, key: int, item_ids: Sequence[str] | None, stages: bool
) -> Iterable[AnyRow]:
    if item_ids is None:
        return connection.execute(_bodies(key, stages))
    return rows_among(connection, _bodies(key, stages), schema.runs.c.item_id, item_ids)


def _merge_scores(connection: Connection, key: int, updates: Sequence[RunScores]) -> None:
    rows = _read(connection, key, [update.item_id for update in updates], stages=False)
    bodies = (orjson.loads(body) for body, _ in _decompressed(rows))
    stored = {(storable(run["item_id"]), run["repeat"]): run for run in bodies}
    changed = {}
    for update in updates:
        identity = (storable(update.item_id), update.repeat)
        if identity not in stored:
            raise OpengradeAPIError(
                404, f"Item {update.item_id!r} has no run with repeat {update.repeat} to score."
            )
        run = changed[identity] = stored[identity]
        run["scores"].update(from_scores(update.scores))
        run.update(diagnosis=update.diagnosis, dropped_by=update.dropped_by)
    merged = [(*identity, dumps(run), b"") for identity, run in changed.items()]
    insert_rows(connection, schema.runs, _rows(key, merged), _REPLACE_BODY)
