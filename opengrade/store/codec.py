"""Records as the JSON that a store keeps, and back.

Runs and spans come by the hundred thousand and were valid when written, so they skip validation.
"""

import dataclasses
from itertools import compress
from operator import attrgetter, ne
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel

from opengrade.models.documents import Document, Stage
from opengrade.models.evidence import to_evidence
from opengrade.models.runs import Run
from opengrade.models.scores import ZERO_AND_ONE, Score

Model = TypeVar("Model", bound=BaseModel)
_NOT_OPTIONAL = ("item_id", "repeat", "scores", "stages")
_OPTIONAL = [field.name for field in dataclasses.fields(Run) if field.name not in _NOT_OPTIONAL]
_read_optional = attrgetter(*_OPTIONAL)
_DEFAULTS = _read_optional(Run(item_id=""))


def load_model(kind: type[Model], body: bytes, **overrides: Any) -> Model:
    return kind.model_validate(orjson.loads(body) | overrides)


def from_run(run: Run) -> dict[str, Any]:
    """A run's fields without its stages. Those left out have their default, which must stay."""
    values = _read_optional(run)
    fields = {"item_id": run.item_id, "repeat": run.repeat, "scores": from_scores(run.scores)}
    differs = map(ne, values, _DEFAULTS)
    fields.update(compress(zip(_OPTIONAL, values, strict=True), differs))
    return fields


def from_scores(scores: dict[str, Score]) -> dict[str, Any]:
    """Scores by name. Most have only a value and a label."""
    return {
        name: {"value": s.value, "label": s.label}
        if s.explanation is None and not s.metadata
        else s
        for name, s in scores.items()
    }


def to_run(fields: dict[str, Any]) -> Run:
    run = Run(**fields)
    run.scores = {name: _to_score(score) for name, score in fields["scores"].items()}
    if run.documents:
        run.documents = [Document(**document) for document in fields["documents"]]
    if run.stages:
        run.stages = to_stages(fields["stages"])
    if run.evidence:
        run.evidence = to_evidence(fields["evidence"])
    return run


def _to_score(fields: dict[str, Any]) -> Score:
    if fields.get("explanation") is not None or fields.get("metadata"):
        return Score(**fields)
    return ZERO_AND_ONE.get((fields["value"], fields["label"])) or Score(**fields)


def to_stages(stages: list[dict[str, Any]]) -> list[Stage]:
    for stage in stages:
        stage["documents"] = [Document(**document) for document in stage["documents"]]
    return [Stage(**stage) for stage in stages]
