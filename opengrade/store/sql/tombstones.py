"""Erasing traces, and remembering that, so that what arrives late does not bring them back.

A deleted trace is remembered by its id. A user, a session or an experiment is remembered by its
mark and the time: their traces that began before it are refused, and their later ones are kept.
"""

import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import Connection, bindparam, exists, select

from opengrade.models.attributes import EXPERIMENT_ID
from opengrade.models.traces import Span, TraceScore
from opengrade.store.marks import mark_of, marks_of
from opengrade.store.sql import schema
from opengrade.store.sql.inserts import REPLACE, insert_rows
from opengrade.store.sql.queries import delete_among, rows_among
from opengrade.store.sql.schema import deletions, storable, trace_list

_ANY_DELETED = select(exists().where(deletions.c.project_key == bindparam("key")))
PRUNED = "pruned"
"""The cause of the deletion of a trace that was too old."""
_PRUNES_ARE_KEPT_NS = 7 * 86_400 * 10**9
"""A span that comes later still makes a trace of that age, which the next prune takes."""


def remember(connection: Connection, project_key: int, causes: Mapping[str, str]) -> None:
    """Record marks or trace ids as deleted now, each with what selected it."""
    now = time.time_ns()
    rows = [(project_key, storable(mark), cause, now) for mark, cause in causes.items()]
    insert_rows(connection, deletions, rows, REPLACE)


def forget_old_prunes(connection: Connection, project_key: int) -> None:
    """Keep the record of pruned traces from growing for ever."""
    old = deletions.delete().where(deletions.c.deleted_ns < time.time_ns() - _PRUNES_ARE_KEPT_NS)
    connection.execute(old.filter_by(project_key=project_key, cause=PRUNED))


def erase_traces(
    connection: Connection,
    project_key: int,
    causes: Mapping[str, str],
    still_marked: Collection[str] = (),
) -> None:
    """Remove all rows of the traces with these ids, and remember each with its cause.

    Those that are `still_marked` keep the hashes of their users and sessions.
    """
    tables = (schema.span_blocks, schema.scores, schema.stale_traces)
    for column in (trace_list.c.id, *(table.c.trace_id for table in tables)):
        in_project = column.table.delete().filter_by(project_key=project_key)
        delete_among(connection, in_project, column, causes)
    marks = schema.trace_marks.delete().filter_by(project_key=project_key)
    unmarked = [id_ for id_ in causes if id_ not in still_marked]
    delete_among(connection, marks, schema.trace_marks.c.trace_id, unmarked)
    remember(connection, project_key, causes)


def deleted_among(connection: Connection, project_key: int, marks: Iterable[str]) -> dict[str, int]:
    """When each of these marks or trace ids was deleted. `marks` is read only if any ever was."""
    if not connection.scalar(_ANY_DELETED, {"key": project_key}):
        return {}
    query = select(deletions.c.mark, deletions.c.deleted_ns).filter_by(project_key=project_key)
    rows = rows_among(connection, query, deletions.c.mark, marks)
    return {storable(mark): deleted_ns for mark, deleted_ns in rows}


def without_deleted(
    connection: Connection, project_key: int, groups: dict[str, list[Span]]
) -> dict[str, list[Span]]:
    """The groups of spans that may be stored.

    Often only a trace's last span names its user. Its earlier spans are erased when that comes.
    """
    named = (mark for id_, spans in groups.items() for mark in (id_, *_all_marks(spans)))
    deleted = deleted_among(connection, project_key, named)
    if not deleted:
        return groups
    late = {
        id_: mark
        for id_, spans in groups.items()
        for mark in _all_marks(spans) & deleted.keys()
        if id_ not in deleted and min(span.start_ns for span in spans) <= deleted[mark]
    }
    erase_traces(connection, project_key, late)
    return {id_: spans for id_, spans in groups.items() if id_ not in deleted and id_ not in late}


def scores_to_keep(
    connection: Connection, project_key: int, scores: Sequence[TraceScore]
) -> list[TraceScore]:
    """All but those on a deleted trace, or by a user on a trace from before the user's deletion."""
    users = {score.user_id: mark_of("user", score.user_id) for score in scores if score.user_id}
    deleted = deleted_among(
        connection, project_key, {*users.values(), *(s.trace_id for s in scores)}
    )
    if not deleted:
        return list(scores)
    left_ns = {user: deleted[mark] for user, mark in users.items() if mark in deleted}
    starts = select(trace_list.c.id, trace_list.c.start_ns).filter_by(project_key=project_key)
    theirs = {score.trace_id for score in scores if score.user_id in left_ns}
    rows = rows_among(connection, starts, trace_list.c.id, theirs)
    began: dict[str, int] = {row.id: row.start_ns for row in rows}

    def is_late(score: TraceScore) -> bool:
        return began.get(score.trace_id, math.inf) <= left_ns.get(score.user_id or "", -math.inf)

    return [s for s in scores if storable(s.trace_id) not in deleted and not is_late(s)]


def _all_marks(spans: list[Span]) -> set[str]:
    experiments = (span.attributes.get(EXPERIMENT_ID) for span in spans)
    marks = {mark for span in spans for mark in marks_of(span)}
    return marks | {mark_of("experiment", str(id_)) for id_ in experiments if id_}
