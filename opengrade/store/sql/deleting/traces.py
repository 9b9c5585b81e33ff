"""Deleting the traces of a user, a session, an id or an age."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, LargeBinary, case, exists, func, select

from opengrade.models.deletion import Selection
from opengrade.models.traces import TraceFilter
from opengrade.store.marks import mark_of
from opengrade.store.sql.deleting.job import Job
from opengrade.store.sql.deleting.scored_runs import delete_scored_runs
from opengrade.store.sql.queries import Query, rows_among
from opengrade.store.sql.schema import (
    bindings,
    deletions,
    experiments,
    items,
    projects,
    scores,
    storable,
    trace_list,
    trace_marks,
)
from opengrade.store.sql.tombstones import PRUNED, erase_traces, forget_old_prunes, remember
from opengrade.store.sql.trace_list import conditions
from opengrade.store.sql.trace_writes import traces_scope

_TRACES_AT_ONCE = 900
_NO_METRIC = b'"metric":null}'
"""How the body of a score that the app logged ends, since `metric` is its last field."""


def delete_selected_traces(job: Job) -> None:
    """Delete the traces, their scores, and the runs that were made by scoring them."""
    if job.is_prune and job.is_dry:
        _preview_prune(job)
        return
    cause = _cause(job.selection)
    with job.step(traces_scope(job.project_id)) as connection:
        if not job.is_dry:
            _close_the_door(job, connection, cause)
        ids = _selected(job, connection, cause)
        if not job.is_prune:
            job.result.trace_ids = list(dict.fromkeys([*ids, *_earlier(job, connection, cause)]))
            _list_other_projects(job, connection, cause)
        _list_experiments(job, connection, job.result.trace_ids)
    delete_scored_runs(job, ids if job.is_prune else job.result.trace_ids)
    delete_traces(job, ids, cause)
    if job.selection.user_id is not None:
        _delete_feedback(job, job.selection.user_id, set(ids))


def _preview_prune(job: Job) -> None:
    """Count what a prune would take. With nothing to lock, one pass is far quicker than batches."""
    old = _old(job)
    with job.database.read() as connection:
        has_sources = connection.scalar(select(exists().where(items.c.source_trace_id != "")))
        ids = connection.scalars(old).all() if has_sources else []
    delete_scored_runs(job, ids)
    with job.database.read() as connection:
        _count(job, connection, old, old)


def delete_traces(job: Job, ids: Sequence[str], cause: str) -> None:
    """Delete these traces with their scores, a batch at a time."""
    for start in range(0, len(ids), _TRACES_AT_ONCE):
        batch = ids[start : start + _TRACES_AT_ONCE]
        with job.step(traces_scope(job.project_id)) as connection:
            listed = select(trace_list.c.id).filter_by(project_key=job.project_key)
            _count(job, connection, listed.where(trace_list.c.id.in_(batch)), batch)
            if not job.is_dry:
                # A later deletion of their user must still find the test cases.
                causes = dict.fromkeys(batch, cause)
                erase_traces(connection, job.project_key, causes, still_marked=job.sources)


def _cause(selection: Selection) -> str:
    if selection.user_id is not None:
        return mark_of("user", selection.user_id)
    if selection.session_id is not None:
        return mark_of("session", selection.session_id)
    return PRUNED if selection.trace_id is None else storable(selection.trace_id)


def _close_the_door(job: Job, connection: Connection, cause: str) -> None:
    """Refuse late spans first, so that none slips in between the batches."""
    if job.is_prune:
        forget_old_prunes(connection, job.project_key)
    else:
        remember(connection, job.project_key, {cause: cause})


def _selected(job: Job, connection: Connection, cause: str) -> list[str]:
    wanted = job.selection
    if wanted.trace_id is not None:
        return [wanted.trace_id]  # its scores may have come before it
    if job.is_prune:
        return list(connection.scalars(_old(job)).all())
    marked = select(trace_marks.c.trace_id).filter_by(project_key=job.project_key, mark=cause)
    return list(connection.scalars(marked))


def _old(job: Job) -> Query:
    """The ids of the traces that a prune takes."""
    where = TraceFilter(live=True, until_ns=job.selection.before_ns)
    return select(trace_list.c.id).where(*conditions(job.project_key, where)).correlate(None)


def _earlier(job: Job, connection: Connection, cause: str) -> list[str]:
    """The traces that the same request deleted before, so that what remains is listed again."""
    query = select(deletions.c.mark).filter_by(project_key=job.project_key, cause=cause)
    return list(connection.scalars(query.where(deletions.c.mark != cause)))


def _count(job: Job, connection: Connection, listed: Query, ids: "Sequence[str] | Query") -> None:
    """Count the listed traces and the scores of `ids`, and note when a judge may have read them."""
    totals = listed.with_only_columns(func.count(), func.min(trace_list.c.start_ns))
    n_traces, began = connection.execute(totals).one()
    theirs = scores.c.project_key == job.project_key, scores.c.trace_id.in_(ids)
    by_no_user = scores.c.user_id == ""
    of_a_metric = by_no_user & (_ending(scores.c.body, len(_NO_METRIC)) != _NO_METRIC)
    last_written = func.max(case((by_no_user, scores.c.written_ns)))
    written = select(func.count(), last_written, func.count(case((of_a_metric, 1))))
    n_scores, ended, n_of_metrics = connection.execute(written.where(*theirs)).one()
    job.result.count("traces", n_traces)
    job.result.count("scores", n_scores)
    if n_of_metrics:
        job.result.cache_periods.append((began or 0, ended))
        job.result.was_judged = True


def _ending(body: ColumnElement[bytes], size: int) -> ColumnElement[bytes]:
    return func.substr(body, func.length(body) - (size - 1), type_=LargeBinary)


def _delete_feedback(job: Job, user_id: str, counted: set[str]) -> None:
    """Delete what the user said about other people's traces."""
    mine = {"project_key": job.project_key, "user_id": user_id}
    with job.step(traces_scope(job.project_id)) as connection:
        on_traces = connection.scalars(select(scores.c.trace_id).filter_by(**mine))
        job.result.count("scores", sum(id_ not in counted for id_ in on_traces))
        if not job.is_dry:
            connection.execute(scores.delete().filter_by(**mine))


def _list_other_projects(job: Job, connection: Connection, cause: str) -> None:
    listed = select(trace_list.c.project_key)
    keys = {key for (key,) in rows_among(connection, listed, trace_list.c.id, job.result.trace_ids)}
    marked = select(trace_marks).filter_by(project_key=projects.c.key, mark=cause).exists()
    query = select(projects.c.name).where(projects.c.key != job.project_key)
    for name in connection.scalars(query.where(marked | projects.c.key.in_(keys))):
        job.result.keep(
            f"traces in the project {name!r}", "A deletion stays in one project. Run it there too."
        )


def _list_experiments(job: Job, connection: Connection, ids: Sequence[str]) -> None:
    """List those whose own traces these are, or that ran an app on the items made to score them."""
    query = select(experiments.c.name, experiments.c.id).distinct()
    query = query.join(bindings, bindings.c.experiment_id == experiments.c.id)
    for name, id_ in rows_among(connection, query, bindings.c.trace_id, ids):
        job.result.keep(
            f"runs of the experiment {name!r}",
            f"Its scores rest on them. Delete the experiment {id_}.",
        )
    for name, id_ in rows_among(connection, query, bindings.c.item_id, ids):
        job.result.keep(
            f"traces of the experiment {name!r}",
            f"It asked the same questions again. Delete the experiment {id_}.",
        )
