"""The runs of experiments, with their scores and labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import orjson
from sqlalchemy import Connection, func, null, select, tuple_

from opengrade.models.errors import OpengradeAPIError
from opengrade.models.plain import dumps
from opengrade.models.runs import Run, RunScores
from opengrade.models.scores import MetricSpec
from opengrade.store.codec import to_run, to_stages
from opengrade.store.sql import schema
from opengrade.store.sql.experiments import change_experiment, read_experiment
from opengrade.store.sql.inserts import REPLACE, OnConflict, insert_rows
from opengrade.store.sql.queries import AnyRow, Part, Query, find, key_of, page, rows_among
from opengrade.store.sql.schema import experiments, labels, sheets, storable

_REPLACE_BODY = OnConflict(replace=("body",))
_UPDATES_PER_BATCH = 2048


class Runs(Part):
    def write_runs(self, experiment_id: str, runs: Sequence[Run]) -> None:
        # Encoded before the lock is taken. Of two with one key the last stays.
        # In key order, the rows touch each page of the index once.
        encoded = sorted({row[:2]: row for row in map(_encode, runs)}.values())
        with self.database.write(experiment_id) as connection:
            key = _touch(connection, experiment_id)
            insert_rows(connection, schema.runs, [(key, *row) for row in encoded], REPLACE)

    def write_scores(
        self, experiment_id: str, updates: Sequence[RunScores], metrics: Sequence[MetricSpec] = ()
    ) -> None:
        with self.database.write(experiment_id) as connection:
            key = _touch(connection, experiment_id)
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
            return [_decode(*row) for row in _read(connection, key, item_ids, stages)]

    def get_run_page(
        self, experiment_id: str, after: tuple[str, int] | None, limit: int, stages: bool = False
    ) -> list[Run]:
        order = schema.runs.c.item_id, schema.runs.c.repeat
        with self.database.read() as connection:
            query = _bodies(key_of(connection, experiments, experiment_id), stages)
            if after is not None:
                query = query.where(tuple_(*order) > tuple(after))
            rows = connection.execute(page(query.order_by(*order), 0, limit))
            return [_decode(*row) for row in rows]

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


def _touch(connection: Connection, experiment_id: str) -> int:
    """Raise the experiment's revision and drop its sheet. Returns its key."""
    key = key_of(connection, experiments, experiment_id)
    raised = experiments.update().values(revision=experiments.c.revision + 1)
    connection.execute(raised.where(experiments.c.key == key))
    connection.execute(sheets.delete().where(sheets.c.experiment_key == key))
    return key


def _encode(run: Run) -> tuple[str, int, bytes, bytes | None]:
    """Make a run's row. The stages go apart, since they are large and few readers want them."""
    body, stages = (replace(run, stages=[]), dumps(run.stages)) if run.stages else (run, None)
    return storable(run.item_id), run.repeat, dumps(body), stages


def _decode(body: bytes, stages: bytes | None) -> Run:
    run = to_run(orjson.loads(body))
    if stages:
        run.stages = to_stages(orjson.loads(stages))
    return run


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
    bodies = (orjson.loads(row.body) for row in rows)
    stored = {(storable(run["item_id"]), run["repeat"]): run for run in bodies}
    changed = {}
    for update in updates:
        identity = (storable(update.item_id), update.repeat)
        if identity not in stored:
            raise OpengradeAPIError(
                404, f"Item {update.item_id!r} has no run with repeat {update.repeat} to score."
            )
        run = changed[identity] = stored[identity]
        run["scores"].update(update.scores)
        run.update(diagnosis=update.diagnosis, dropped_by=update.dropped_by)
    merged = [(key, *identity, dumps(run), None) for identity, run in changed.items()]
    insert_rows(connection, schema.runs, merged, _REPLACE_BODY)
