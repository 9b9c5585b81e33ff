"""Reading a step's lists of documents from a span's attributes, or else from its output."""

from typing import Any

from opengrade.models import attributes as names
from opengrade.models.documents import SOURCE_ID, Document, id_text, to_document
from opengrade.tracing.reading.fields import Fields, as_dict, parsed, texts_in
from opengrade.tracing.record import Step

_SEARCHES = ("RETRIEVER", "RERANKER")
_MAX_DEPTH = 3


def read_documents(step: Step, fields: Fields) -> list[Document] | None:
    """The list that a step produced, or None if it shows none."""
    if fields.flag(names.NO_DOCUMENTS):
        return []
    listed = _numbered(fields, names.ALL_DOCUMENTS, names.DOCUMENTS, names.RERANKER_OUTPUT)
    if listed:
        return listed
    if (stated := fields.value("gen_ai.retrieval.documents")) is not None:
        return documents_returned(parsed(stated))
    if step.kind in _SEARCHES:
        return None if fields.flag(names.REDACTED) else documents_returned(step.output)
    return (_pages_in(step.output, _MAX_DEPTH) or None) if step.kind != "LLM" else None


def read_input_documents(fields: Fields) -> list[Document] | None:
    """The list that a reranker or an answer step was given."""
    if fields.flag(names.NO_INPUT_DOCUMENTS):
        return []
    return _numbered(fields, names.RERANKER_INPUT, names.INPUT_DOCUMENTS) or None


def documents_returned(output: Any) -> list[Document] | None:
    """Read a search's result as a list of documents. None if it is something else."""
    if isinstance(output, dict):
        output = output.get("documents")
    if not isinstance(output, list | tuple):
        return None
    try:
        documents = [to_document(member) for member in output]
    except Exception:  # the members are the app's own objects, or any JSON
        return None
    return documents if all(document.id or document.text for document in documents) else None


def query_in(arguments: Any) -> str | None:
    """The `query` argument of a search, or else its first that is a text."""
    if isinstance(arguments, dict):
        texts = (arguments.get("query"), *arguments.values())
        return next((text for text in texts if isinstance(text, str)), None)
    return next(iter(texts_in(arguments)), None)


def _numbered(fields: Fields, *lists: str) -> list[Document]:
    """The first of these lists that has entries."""
    found = [[_document(entry) for entry in fields.entries(name)] for name in lists]
    return next(filter(None, found), [])


def _document(fields: Fields) -> Document:
    metadata = as_dict(fields.value(names.DOCUMENT_METADATA))
    return Document(
        id_text(fields.value(names.DOCUMENT_ID)),
        fields.text(names.DOCUMENT_CONTENT) or "",
        fields.number(names.DOCUMENT_SCORE),
        metadata,
        id_text(metadata.get(SOURCE_ID)),
    )


def _pages_in(value: Any, depth: int) -> list[Document]:
    """The LangChain documents in a chain's result, such as a graph node's update."""
    if isinstance(value, list) and all(isinstance(m, dict) and "page_content" in m for m in value):
        return documents_returned(value) or []
    if isinstance(value, dict) and depth:
        return [page for member in value.values() for page in _pages_in(member, depth - 1)]
    return []
