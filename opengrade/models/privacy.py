"""Copies of items and runs that hold ids and scores but none of the users' text.

They are what `capture_content=False` stores, and what an exported baseline holds. Each copy is
built from a list of what may stay, so a record's new field is left out until it is listed.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from opengrade.models.conversations import TURN_OF
from opengrade.models.documents import CORPUS_IDS, SOURCE_ID, Document, Stage, metadata_field
from opengrade.models.evidence import CallTrace, RunEvidence
from opengrade.models.gold import gold_fingerprint
from opengrade.models.items import DatasetItemResponse, metadata_at
from opengrade.models.plain import digest
from opengrade.models.runs import Run
from opengrade.models.scores import LACKS, Score
from opengrade.models.traces import TraceScore

CONTENT_NOTE = "content"
"""Key in `ExperimentResponse.notes` of an experiment that was stored without its text."""
is_name = re.compile(r"[A-Za-z_][\w.@-]{0,63}", re.ASCII).fullmatch
"""Whether a key or label is one short word as programs write them, which no sentence is."""
_READ_LATER = (LACKS, "n_quotes")
IsGold = Callable[[str], object]


def hide_item(item: DatasetItemResponse, keep: Collection[str] = ()) -> DatasetItemResponse:
    """Keep the ids of gold and of a conversation, flags, numbers, and the metadata in `keep`."""
    metadata = numbers_of(item.metadata)
    for path in ("expected_doc_ids", TURN_OF, *keep):
        if (value := metadata_at(item, path)) is not None:
            metadata[path] = value
    return DatasetItemResponse(
        id=item.id,
        dataset_id=item.dataset_id,
        metadata=metadata,
        hidden_gold=gold_fingerprint(item),
    )


def hide_run(run: Run, id_fields: Collection[str], is_gold: IsGold = lambda id_: False) -> Run:
    """Keep a run's ids, scores, flags and numbers.

    Of a document's metadata, only the keys among `id_fields` stay. `is_gold` tells a bare string
    that is a gold id from one that is a passage.
    """

    def hidden(documents: list[Document]) -> list[Document]:
        return [_hide_document(document, id_fields, is_gold) for document in documents]

    return Run(
        run.item_id,
        run.repeat,
        hide_scores(run.scores),
        run.diagnosis,
        run.dropped_by,
        has_output=run.has_output,
        is_empty=run.is_empty,
        is_converted=run.is_converted,
        error=hide_error(run.error),
        ran=run.ran,
        trace_id=run.trace_id,
        latency_ms=run.latency_ms,
        context=numbers_of(run.context),
        documents=None if run.documents is None else hidden(run.documents),
        documents_source=run.documents_source,
        stages=[Stage(stage.name, stage.kind, hidden(stage.documents)) for stage in run.stages],
        sightings=run.sightings,
        evidence=run.evidence and _hide_evidence(run.evidence),
    )


def hide_scores(scores: dict[str, Score]) -> dict[str, Score]:
    """Keep each score's value and label, and of its metadata only what Opengrade reads later."""
    return {name: _hide_score(score) for name, score in scores.items()}


def _hide_score(score: Score) -> Score:
    metadata = {key: score.metadata[key] for key in _READ_LATER if key in score.metadata}
    return Score(score.value, score.label, metadata=metadata)


def hide_trace_score(score: TraceScore) -> TraceScore:
    """Keep whose score it is and its value, and its label and numbers if they are names."""
    label = score.label if is_name(score.label or "") else None
    kept = score.trace_id, score.name, score.value, label, None, score.user_id
    return TraceScore(*kept, numbers_of(score.metadata), score.metric)


def hide_error(error: str | None) -> str | None:
    """Keep only the exception's type, since a message may quote the question."""
    kind = error and error.partition(":")[0]
    return kind if not error or is_name(kind or "") else "Error"


def numbers_of(values: dict[str, Any]) -> dict[str, Any]:
    """Keep the numbers and flags whose keys are names. A key may be a claim or a question too."""
    return {k: v for k, v in values.items() if isinstance(v, int | float) and is_name(str(k))}


def _hide_evidence(evidence: RunEvidence) -> RunEvidence:
    return RunEvidence(
        calls=[CallTrace(call.place, call.wording, call.answered) for call in evidence.calls],
        has_answer_call=evidence.has_answer_call,
        only_question=evidence.only_question,
        had_documents=evidence.had_documents,
    )


def _hide_document(document: Document, id_fields: Collection[str], is_gold: IsGold) -> Document:
    metadata = {k: v for k, v in document.metadata.items() if metadata_field(k) in id_fields}
    if CORPUS_IDS in document.metadata:
        metadata[CORPUS_IDS] = document.metadata[CORPUS_IDS]
    hidden = Document(document.id, "", document.score, metadata, document.source_id)
    text = document.text
    if document.source_id != text:
        return hidden
    if SOURCE_ID not in id_fields:
        return replace(hidden, source_id=None)
    # Only the gold can tell an id from a text. A hash ranks and repeats as the string did.
    return hidden if is_gold(text) else replace(hidden, source_id=digest(text))
