"""Applying a `doc_id=` function to a run's documents."""

from collections.abc import Callable
from typing import Any

from opengrade.models.documents import DocId, Document, id_text
from opengrade.models.runs import Run
from opengrade.models.secrets import describe_error
from opengrade.scoring.cases import DOC_ID_ERROR


def detach_documents(run: Run, doc_id: DocId) -> None:
    """Apply `doc_id=` to the app's own objects, then keep only copies without them."""
    function = doc_id if callable(doc_id) else None
    if run.documents is not None:
        run.documents = [_detached(document, function, run.context) for document in run.documents]
    for stage in run.stages:
        # An earlier list may hold another shape, which doc_id= was not written for.
        stage.documents = [_detached(document, function, {}) for document in stage.documents]


def _detached(
    document: Document, doc_id: Callable[[Any], Any] | None, context: dict[str, Any]
) -> Document:
    id_ = document.id
    if doc_id is not None:
        try:
            id_ = id_text(doc_id(document._original))
        except Exception as error:
            id_ = None
            context[DOC_ID_ERROR] = f"doc_id= raised {describe_error(error)}"
    return Document(id_, document.text, document.score, document.metadata, document.source_id)
