"""Finding the experiment that `resume=True` continues, and refusing one that can't be."""

from typing import Any

from opengrade.models.experiments import FAILURE_NOTE, RESUMED_NOTE, ExperimentResponse
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.models.scores import MetricSpec
from opengrade.results.stored import load_sheet
from opengrade.runtime.instance import Runtime


def find_earlier(runtime: Runtime, wanted: ExperimentResponse) -> ExperimentResponse | None:
    """Find the latest experiment of that name and dataset. Raises if it can't be continued."""
    named = runtime.store.list_experiments(wanted.project_id, name=wanted.name)
    earlier = next((found for found in named if found.dataset_id == wanted.dataset_id), None)
    if earlier is not None and _is_superseded(runtime, earlier, wanted):
        return None
    if earlier is not None:
        obstacle = _difference(earlier, wanted) or _alias_at(runtime, earlier)
    else:
        is_unfinished = bool(named) and named[0].status != "completed"
        obstacle = "its dataset has been edited since it stopped" if is_unfinished else None
    if obstacle:
        raise ValueError(
            f"Can't resume {wanted.name!r}: {obstacle}. Run it under a new name, or without resume."
        )
    return earlier


def reopen(
    runtime: Runtime, earlier: ExperimentResponse, wanted: ExperimentResponse
) -> ExperimentResponse:
    """Mark an earlier experiment as running again, noting a change of commit."""
    notes = {**wanted.notes, FAILURE_NOTE: None}
    changes: dict[str, Any] = {"status": "running", "finished_at": None, "notes": notes}
    changes["group_by"] = wanted.group_by or earlier.group_by
    if wanted.baseline_experiment_id not in (None, earlier.id):
        changes["baseline_experiment_id"] = wanted.baseline_experiment_id
    before, now = earlier.commits, wanted.commits[0]
    if now not in before and _keeps_no_run(runtime, earlier):
        changes |= {"git": wanted.git, "version": wanted.version}
    elif now not in before:
        note = f"Started at commit {before[0]}, and resumed at {now}."
        changes["notes"] = {**notes, RESUMED_NOTE + now: note}
    return runtime.store.update_experiment(earlier.id, changes)


def _keeps_no_run(runtime: Runtime, earlier: ExperimentResponse) -> bool:
    """Whether every item will be run again, so that the new commit is the only one."""
    runs = runtime.store.get_runs(earlier.id)
    return len(earlier.commits) == 1 and all(run.error is not None for run in runs)


def _is_superseded(
    runtime: Runtime, earlier: ExperimentResponse, wanted: ExperimentResponse
) -> bool:
    """Whether it has nothing left to do and other code made it. Resuming would test nothing."""
    if earlier.status != "completed" or _is_same_code(earlier, wanted):
        return False
    sheet = load_sheet(runtime.store, earlier)
    has_errors = sheet.errors or any(column.errors for column in sheet.columns.values())
    return not (has_errors or sheet.why_unfinished())


def _is_same_code(earlier: ExperimentResponse, wanted: ExperimentResponse) -> bool:
    if len(earlier.commits) > 1:  # Its version and edits are those of its first commit.
        return wanted.commits[0] == earlier.commits[-1]
    if (earlier.commits, earlier.version) != (wanted.commits, wanted.version):
        return False
    # A sweep's script is edited to add a configuration, which leaves the others as they were.
    is_sweep = "sweep" in wanted.experiment_model_config
    return is_sweep or earlier.started_with.get("edits") == wanted.started_with["edits"]


def _difference(earlier: ExperimentResponse, wanted: ExperimentResponse) -> str | None:
    """Say what differs between the two that rules out resuming, if anything does."""
    if earlier.repeats != wanted.repeats:
        return f"it has repeats={earlier.repeats}, not {wanted.repeats}"
    old, new = earlier.started_with.get("params", {}), wanted.started_with["params"]
    if changed := sorted(key for key in old | new if old.get(key, ...) != new.get(key, ...)):
        return f"its params differ ({', '.join(changed)})"
    was, now = _specs(earlier), _specs(wanted)
    same = {name for name in was.keys() & now.keys() if was[name].same_settings(now[name])}
    # One that was re-scored with other settings can't take new scores made with the old.
    same -= {s.name for s in earlier.metrics if s.name in now and not s.same_settings(now[s.name])}
    if changed := sorted((was.keys() | now.keys()) - same):
        return f"its metrics differ ({', '.join(changed)})"
    if earlier.started_with.get("doc_id") != wanted.started_with["doc_id"]:
        return "its doc_id= differs"
    if earlier.started_with.get("corpus") != wanted.started_with.get("corpus"):
        return "its corpus= differs"
    if earlier.started_with.get("answers") != wanted.started_with.get("answers"):
        return "it was made from other answers"
    if (CONTENT_NOTE in earlier.notes) != (CONTENT_NOTE in wanted.notes):
        return "its capture_content differs"
    return None


def _specs(experiment: ExperimentResponse) -> dict[str, MetricSpec]:
    specs = experiment.started_with.get("metrics", [])
    return {spec["name"]: MetricSpec.model_validate(spec) for spec in specs}


def _alias_at(runtime: Runtime, experiment: ExperimentResponse) -> str | None:
    for promotion in runtime.store.list_aliases(experiment.project_id):
        if promotion.experiment_id == experiment.id:
            return f"the alias {promotion.alias!r} points to it, so its results must not change"
    return None
