"""Tracing the nodes that an app makes during a run back to the documents they came from.

LlamaIndex gives every new node a random id. Without this, an excerpt, a numbered copy or an inner
engine's answer would be scored as a document that no gold names.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from llama_index.core.indices.list.retrievers import SummaryIndexRetriever

from opengrade.integrations.llama_index import roles
from opengrade.integrations.llama_index.frames import Frame
from opengrade.models.documents import Document

_OPENING = 80
"""The characters of a text's opening by which a copy of it is recognised."""
_END = 12
"""The letters at either end of a piece by which it is found in a longer text."""
_RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def is_reindexed(frame: Frame, documents: list[Document]) -> bool:
    """Whether these are earlier documents, put in a throwaway index under new ids.

    Evaluators, retry engines and corrective workflows do that to hand text to a synthesizer.
    """
    if not isinstance(frame.instance, SummaryIndexRetriever):
        return False
    earlier = _earlier_documents(frame)
    known = {id_ for document in earlier for id_ in (document.id, document.source_id)} - {None}
    if any(document.id in known or document.source_id in known for document in documents):
        return False
    text = "\n".join(document.text for document in documents)
    openings = filter(None, (document.text.strip()[:_OPENING] for document in earlier))
    return any(opening in text for opening in openings)


def traced_to_sources(frame: Frame, documents: list[Document]) -> list[Document]:
    """Return the list with each node that was made during this run traced to its source.

    Such a node loses its random id, so that it can take that of the document it was made from.
    One that holds an engine's answer is left out, since that engine's documents stand for it.
    """
    steps = frame.step.record.steps
    is_plain_search = frame.role is roles.RETRIEVER and not (frame.documents or frame.ran_an_engine)
    if steps is None or is_plain_search:
        return documents
    known = {id_ for document in _earlier_documents(frame) for id_ in _ids_named_by(document)}
    answers = [step.output for step in steps if step.answers and isinstance(step.output, str)]
    kept = []
    for document in documents:
        if not known or document.id in known or not _has_only_a_random_id(document):
            kept.append(document)
        elif not any(answer and answer in document.text for answer in answers):
            kept.append(_as_summary_of_source(document, frame) or replace(document, id=None))
        elif frame.role is roles.RETRIEVER:
            _count_calls_inside_retrievers(frame)
    return kept


def new_list(frame: Frame, given: list[Document]) -> list[Document] | None:
    """The nodes given to a synthesizer, if earlier lists would not explain its prompt."""
    if _has_outside_nodes(frame, given):
        return traced_to_sources(frame, given)
    by_id = {document.id: document for document in given}
    if any(by_id[document.id].text != document.text for document in given):
        return None  # Pieces of a document share its id, and it counts once, as it was found.
    found = {document.id: document.text.strip() for document in _earlier_documents(frame)}
    is_reworded = any(found.get(id_, "") not in document.text for id_, document in by_id.items())
    return traced_to_sources(frame, [*by_id.values()]) if is_reworded else None


def _has_outside_nodes(frame: Frame, documents: list[Document]) -> bool:
    """Whether a synthesizer was given text that no step found or wrote, as a web search gives."""
    steps, earlier = frame.step.record.steps or [], _earlier_documents(frame)
    known = {document.id for document in earlier}
    unknown = [_letters(document.text) for document in documents if document.id not in known]
    if not unknown or all(step.documents is None for step in steps):
        return False
    outputs = [step.output for step in steps if isinstance(step.output, str)]
    sources = [_letters(text) for text in (*outputs, *(document.text for document in earlier))]
    return any(len(text) >= 2 * _END and not _comes_from(text, sources) for text in unknown)


def _comes_from(text: str, sources: list[str]) -> bool:
    """Whether a text holds a source, or is a piece of one with a label at either end."""
    return any(
        text[:_END] in source or text[-_END:] in source or source[:_OPENING] in text
        for source in sources
        if len(source) >= _END
    )


def _as_summary_of_source(document: Document, frame: Frame) -> Document | None:
    """Give a node its source's identity, if a model wrote it in this step from one document."""
    prompts = [
        message.content
        for step in frame.step.record.steps or ()
        if step.parent is frame.step and step.call and step.call.reply
        if step.call.reply.content.strip() == document.text.strip()
        for message in step.call.messages
    ]
    earlier = _earlier_documents(frame) if prompts else []
    shown = {one.id: one for one in earlier if any(one.text in prompt for prompt in prompts)}
    if len(shown) != 1:
        return None
    return replace(shown.popitem()[1], text=document.text, score=document.score)


def _count_calls_inside_retrievers(frame: Frame) -> None:
    """Make plain steps of the retrievers around an engine, whose calls write part of the answer."""
    for outer in (frame, *frame.enclosing()):
        if outer.role is roles.RETRIEVER:
            outer.step.kind = "CHAIN"


def _ids_named_by(document: Document) -> Iterator[str | None]:
    """A document's id, and those of the stored nodes that it points to: a parent, a neighbour."""
    node = getattr(document._original, "node", None)
    yield from (document.id, getattr(node, "index_id", None))
    for related in getattr(node, "relationships", {}).values():
        yield from (info.node_id for info in (related if isinstance(related, list) else [related]))


def _has_only_a_random_id(document: Document) -> bool:
    return document.source_id is None and bool(_RANDOM_ID.fullmatch(document.id or ""))


def _earlier_documents(frame: Frame) -> list[Document]:
    return [document for step in frame.step.record.steps or () for document in step.documents or ()]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
