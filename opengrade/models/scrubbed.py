"""Copies of items and runs with their credentials hidden, which say what was altered.

A record that holds none is given back as it is. One quick look at a whole batch usually shows that.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, Literal, TypeVar

from opengrade.models.documents import Document
from opengrade.models.evidence import RunEvidence
from opengrade.models.gold import gold_fingerprint
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import dumps
from opengrade.models.runs import Run, RunScores
from opengrade.models.scores import Score
from opengrade.models.secrets import (
    HIDDEN,
    may_hold_secret,
    secret_words,
    without_secrets,
    without_words,
)

Record = TypeVar("Record")
Scored = TypeVar("Scored", bound=RunScores)
Part = Literal[
    "input", "expected", "metadata", "gold", "output", "context", "documents", "texts", "passages"
]
"""What a metric may read: the fields of `Sample`, and three narrower parts.

`gold` is the item's gold ids, quotes and phrases, `passages` the item's own `context`, and `texts`
the text of the run's documents and prompts.
"""
_ITEM_TEXTS = ("input", "expected_output", "actual_output", "context", "metadata")
_GOLD = ("expected_doc_ids", "expected_passages", "must_contain", "expected_tools")
_BATCH = 256


def scrub_items(items: Sequence[DatasetItemResponse]) -> list[DatasetItemResponse]:
    """Hide credentials in items. One that is altered keeps its id and its gold's fingerprint."""
    return _scrub_each(items, _item_texts, _scrub_item)


def scrub_runs(runs: Sequence[Run]) -> list[Run]:
    """Hide credentials in runs, and list in `Run.altered` the parts that had one."""
    return _scrub_each(runs, _run_texts, _scrub_run)


def scrub_scores(updates: Sequence[RunScores]) -> list[RunScores]:
    """Hide credentials in the scores' explanations and metadata."""
    return _scrub_each(updates, _score_texts, _scrub_scores)


def secrets_of(record: DatasetItemResponse | Run) -> set[str]:
    """Return the words of a record's credentials. A score may quote one without what marks it."""
    if isinstance(record, DatasetItemResponse):
        return secret_words(_item_texts(record))
    return secret_words([record.output, record.context, record.documents, record.evidence])


def without_quotes(run: Scored, words: set[str]) -> Scored:
    """Hide the words from `secrets_of` in a run's scores."""

    def hide(score: Score) -> Score:
        texts = without_words([score.explanation, score.metadata], words)
        return Score(score.value, score.label, *texts)

    return replace(run, scores={name: hide(score) for name, score in run.scores.items()})


def altered_parts(item: DatasetItemResponse, run: Run) -> set[str]:
    """Return each `Part` of a stored item and its run in which a credential was hidden."""
    parts: dict[Part, Any] = {}
    if item.hidden_gold:
        parts = {"input": item.input, "expected": item.expected_output, "passages": item.context}
        parts |= {"metadata": item.metadata, "gold": list(map(item.metadata.get, _GOLD))}
    return {*_with_marks(parts), *(run.altered or ())}


def marked_parts(run: Run) -> list[str] | None:
    """Return `Run.altered` for a run that was read from spans, which show only the marks."""
    if HIDDEN.encode() not in dumps(run):
        return None
    texts = [document.text for document in run.documents or ()], run.evidence
    parts: dict[Part, Any] = {"output": run.output, "context": run.context, "texts": texts}
    return _with_marks(parts | {"documents": run.documents}) or None


def _with_marks(parts: dict[Part, Any]) -> list[str]:
    return sorted(part for part, value in parts.items() if HIDDEN.encode() in dumps(value))


def _scrub_each(
    records: Sequence[Record], texts_of: Callable[[Record], Any], scrub: Callable[[Record], Record]
) -> list[Record]:
    scrubbed: list[Record] = []
    for start in range(0, len(records), _BATCH):
        batch = records[start : start + _BATCH]
        if may_hold_secret(list(map(texts_of, batch))):
            batch = [scrub(one) if may_hold_secret(texts_of(one)) else one for one in batch]
        scrubbed += batch
    return scrubbed


def _item_texts(item: DatasetItemResponse) -> Any:
    return item.input, item.expected_output, item.actual_output, item.context, item.metadata


def _scrub_item(item: DatasetItemResponse) -> DatasetItemResponse:
    if changes := _changes(item, _ITEM_TEXTS):
        return item.model_copy(update=changes | {"hidden_gold": gold_fingerprint(item)})
    return item


def _score_texts(run: RunScores) -> list[Any]:
    texts: list[Any] = [run.dropped_by]
    for score in run.scores.values():
        if score.explanation or score.metadata:
            texts += score.explanation, score.metadata
    return texts


def _scrub_scores(run: Scored) -> Scored:
    scores = {name: _scrub_fields(score) for name, score in run.scores.items()}
    return replace(run, scores=scores, dropped_by=without_secrets(run.dropped_by))


def _run_texts(run: Run) -> Any:
    lists = run.documents, run.stages, run.sightings, run.evidence
    return run.output, run.error, run.context, lists, _score_texts(run)


def _scrub_run(run: Run) -> Run:
    changes = _changes(run, ("output", "error", "context", "sightings"))
    hidden = replace(_scrub_scores(run), **changes)
    hidden.documents = run.documents and list(map(_scrub_fields, run.documents))
    hidden.evidence = run.evidence and _scrub_fields(run.evidence)
    hidden.stages = [
        replace(
            stage,
            documents=list(map(_scrub_fields, stage.documents)),
            **_changes(stage, ("name", "query")),
        )
        for stage in run.stages
    ]
    altered = {*(run.altered or ()), *(changes.keys() & {"output", "context"})}
    pairs = zip(run.documents or (), hidden.documents or (), strict=True)
    if changed := [(old, new) for old, new in pairs if new is not old]:
        altered.add("documents")
    if any(old.text != new.text for old, new in changed) or hidden.evidence is not run.evidence:
        altered.add("texts")
    hidden.altered = sorted(altered) or None
    return hidden


Fielded = TypeVar("Fielded", Score, Document, RunEvidence)


def _scrub_fields(record: Fielded) -> Fielded:
    changes = _changes(record, [f.name for f in fields(record) if not f.name.startswith("_")])
    return replace(record, **changes) if changes else record


def _changes(record: object, names: Sequence[str]) -> dict[str, Any]:
    """The new values of those fields that hold a credential."""
    values = {name: getattr(record, name) for name in names}
    hidden = {name: without_secrets(value) for name, value in values.items()}
    return {name: value for name, value in hidden.items() if value is not values[name]}
