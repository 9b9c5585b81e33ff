"""Finding the stored experiment that a user means."""

import difflib
import os
import re
from pathlib import Path
from typing import Any

from opengrade.models.catalog import ExperimentAliasResponse
from opengrade.models.errors import OpengradeAPIError, if_stored
from opengrade.models.experiments import ExperimentResponse
from opengrade.runtime.instance import Runtime

_ALIAS = "alias:"
_SHORT_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]{0,27}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class ExperimentNotFound(OpengradeAPIError, ValueError):
    def __init__(self, message: str) -> None:
        super().__init__(404, message)

    def __str__(self) -> str:
        return str(self.detail)


def is_uuid(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def find_experiment(
    runtime: Runtime, ref: Any, *, finished: bool = False, dataset_id: str | None = None
) -> ExperimentResponse:
    """The experiment for an id, a name, `alias:<name>`, an exported file, or a result.

    A name means its latest experiment: with `finished`, the latest that ran to its end, and one
    on `dataset_id` before any other. The start of an id will do if it fits only one.
    """
    if isinstance(ref, os.PathLike) or (isinstance(ref, str) and _means_a_file(runtime, ref)):
        return _from_file(runtime, Path(ref))
    text = ref if isinstance(ref, str) else getattr(ref, "id", None)
    if not isinstance(text, str):
        raise TypeError(
            "An experiment is given by its id, its name, 'alias:<name>', a file or its result; "
            f"got {type(ref).__name__}."
        )
    return find_stored_experiment(runtime, text, finished=finished, dataset_id=dataset_id)


def find_stored_experiment(
    runtime: Runtime, text: str, *, finished: bool = False, dataset_id: str | None = None
) -> ExperimentResponse:
    """As `find_experiment`, but never a file."""
    if text.startswith(_ALIAS):
        alias = find_alias(runtime, text.removeprefix(_ALIAS))
        return runtime.store.get_experiment(alias.experiment_id)
    if is_uuid(text) and (found := if_stored(runtime.store.get_experiment, text.lower())):
        return found
    return _by_name(runtime, text, finished, dataset_id)


def find_alias(runtime: Runtime, alias: str) -> ExperimentAliasResponse:
    for promotion in runtime.store.alias_history(runtime.project.id, alias)[:1]:
        return promotion
    raise ExperimentNotFound(
        f"The alias {alias!r} points to no experiment in project {runtime.project.name!r}. "
        f"Set it with og.client.experiments.set_alias({alias!r}, result.id), "
        f"or with opengrade evaluate --promote."
    )


def _means_a_file(runtime: Runtime, text: str) -> bool:
    """Whether a reference is a path. `v2.json` names an experiment if no such file exists."""
    exists, is_json = os.path.isfile(text), text.lower().endswith(".json")  # noqa: PTH113
    if exists == is_json or text.startswith(_ALIAS):
        return exists
    return not runtime.store.list_experiments(runtime.project.id, name=text, limit=1)


def _from_file(runtime: Runtime, path: Path) -> ExperimentResponse:
    from opengrade.results.imported import import_file

    if not path.exists():
        raise ExperimentNotFound(
            f"There is no file {path.absolute()}. `opengrade export` writes one."
        )
    return import_file(runtime, path)


def _by_name(
    runtime: Runtime, name: str, finished: bool, dataset_id: str | None
) -> ExperimentResponse:
    named = runtime.store.list_experiments(runtime.project.id, name=name)
    usable = [found for found in named if found.status == "completed" or not finished]
    if usable:
        return next((found for found in usable if found.dataset_id == dataset_id), usable[0])
    if named:
        raise ExperimentNotFound(
            f"No experiment named {name!r} has finished. Complete it with resume=True."
        )
    is_short_id = _SHORT_ID.fullmatch(name)
    recent = runtime.store.list_experiments(runtime.project.id, limit=None if is_short_id else 200)
    if is_short_id and len(fits := [one for one in recent if one.id.startswith(name)]) == 1:
        return fits[0]
    names = {found.name for found in recent}
    close = difflib.get_close_matches(name, names, n=1)
    raise ExperimentNotFound(
        f"There is no experiment {name!r} in project {runtime.project.name!r}. "
        + (f"Did you mean {close[0]!r}?" if close else "'opengrade list' shows those that exist.")
    )
