"""Deleting what the project has stored."""

from typing import Any

from opengrade.models.deletion import Deletion, Selection
from opengrade.models.times import Moment, moment_ns
from opengrade.results.lookup import find_stored_experiment
from opengrade.runtime.active import current_runtime
from opengrade.tracing.tracer import flush_stores


def delete(
    *,
    user_id: str | None = None,
    session_id: str | None = None,
    trace_id: str | None = None,
    experiment: Any = None,
    dataset: Any = None,
    dry_run: bool = False,
) -> Deletion:
    """Delete one thing from the current project, for good. Give exactly one of the first five.

    Args:
        user_id: The traces that name this user, their scores, the runs made by scoring them,
            and the user's feedback.
        session_id: The same for a session's traces.
        trace_id: The same for one trace.
        experiment: An id, a result, or a name, which means its latest. Its runs and traces go too.
        dataset: A name, for all its versions, or one version or its id.
        dry_run: Only say what would go.

    Returns:
        The counts of what was `deleted`, and what is `remaining`, each with its reason.
    """
    given = {"user_id": user_id, "session_id": session_id, "trace_id": trace_id}
    given |= {"experiment_id": experiment, "dataset": dataset}
    ids: dict[str, Any] = {
        name: str(getattr(value, "id", value)) for name, value in given.items() if value is not None
    }
    selection = Selection(**ids)
    if selection.experiment_id is not None:
        found = find_stored_experiment(current_runtime(), selection.experiment_id)
        selection = Selection(experiment_id=found.id)
    return _delete(selection, dry_run)


def prune(older_than: Moment, *, experiments: bool = False, dry_run: bool = False) -> Deletion:
    """Delete the current project's old traces, as `delete` does each.

    Args:
        older_than: An age such as `"30d"`, or a datetime.
        experiments: Also delete the experiments that ended before then, with their traces.
        dry_run: Only say what would go.
    """
    before_ns = moment_ns(older_than, "older_than")
    return _delete(Selection(before_ns=before_ns, experiments=experiments), dry_run)


def _delete(selection: Selection, dry_run: bool) -> Deletion:
    runtime = current_runtime()
    flush_stores()
    return runtime.store.delete(runtime.project.id, selection, dry_run)
