"""Copies of items and runs that hold ids and scores but none of the users' text.

They are what `capture_content=False` stores, and what an exported baseline holds.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from opengrade.models.documents import Document, metadata_field
from opengrade.models.evidence import RunEvidence
from opengrade.models.gold import gold_fingerprint
from opengrade.models.items import DatasetItemResponse, metadata_at
from opengrade.models.runs import Run
from opengrade.models.scores import LACKS, Score

CONTENT_NOTE = "content"
"""Key in `ExperimentResponse.notes` of an experiment that was stored without its text."""


def hide_item(item: DatasetItemResponse, keep: Collection[str] = ()) -> DatasetItemResponse:
    """Keep gold ids, flags, numbers, and the metadata at the paths in `keep`."""
    metadata = _numbers(item.metadata)
    for path in ("expected_doc_ids", *keep):
        if (value := metadata_at(item, path)) is not None:
            metadata[path] = value
    return DatasetItemResponse(
        id=item.id,
        dataset_id=item.dataset_id,
        metadata=metadata,
        hidden_gold=gold_fingerprint(item),
    )


def hide_run(run: Run, id_fields: Collection[str]) -> Run:
    """Of a document's metadata, only the keys among `id_fields` stay."""

    def hidden(documents: list[Document]) -> list[Document]:
        return [_hide_document(document, id_fields) for document in documents]

    return replace(
        run,
        output=None,
        error=hide_error(run.error),
        context=_numbers(run.context),
        scores=hide_scores(run.scores),
        documents=None if run.documents is None else hidden(run.documents),
        stages=[replace(s, query=None, documents=hidden(s.documents)) for s in run.stages],
        evidence=run.evidence and _hide_evidence(run.evidence),
    )


def hide_scores(scores: dict[str, Score]) -> dict[str, Score]:
    return {
        name: Score(
            score.value,
            score.label,
            metadata=_numbers(score.metadata)
            | ({LACKS: score.metadata[LACKS]} if LACKS in score.metadata else {}),
        )
        for name, score in scores.items()
    }


def hide_error(error: str | None) -> str | None:
    """A message may quote the question, so only the exception's type stays."""
    return error and error.partition(":")[0]


def _hide_evidence(evidence: RunEvidence) -> RunEvidence:
    calls = [replace(call, prompts=None) for call in evidence.calls]
    return replace(evidence, prompts=[], open_prompts=[], calls=calls, output=None)


def _hide_document(document: Document, id_fields: Collection[str]) -> Document:
    metadata = {k: v for k, v in document.metadata.items() if metadata_field(k) in id_fields}
    is_text = document.source_id == document.text and "source_id" not in id_fields
    return Document(
        document.id, "", document.score, metadata, None if is_text else document.source_id
    )


def _numbers(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if isinstance(value, bool | int | float)}
