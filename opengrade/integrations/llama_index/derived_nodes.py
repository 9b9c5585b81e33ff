"""Keeping drafts, and copies of documents, from being taken for the answer and its sources."""

import re
from collections.abc import Iterator
from dataclasses import replace

from llama_index.core.indices.list.retrievers import SummaryIndexRetriever

from opengrade.integrations.llama_index import roles
from opengrade.integrations.llama_index.frames import Frame
from opengrade.models.documents import Document

_OPENING = 80
_END = 12
_RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def is_reindexed(frame: Frame, documents: list[Document]) -> bool:
    """Whether these are earlier documents, put in a throwaway index under new ids.

    Evaluators, retry engines and corrective workflows do that to hand text to a synthesizer.
    """
    if not isinstance(frame.instance, SummaryIndexRetriever):
        return False
    earlier = _earlier(frame)
    known = {id_ for d in earlier for id_ in (d.id, d.source_id)} - {None}
    if any(d.id in known or d.source_id in known for d in documents):
        return False
    text = "\n".join(document.text for document in documents)
    openings = filter(None, (document.text.strip()[:_OPENING] for document in earlier))
    return any(opening in text for opening in openings)


def without_made_up(frame: Frame, documents: list[Document]) -> list[Document]:
    """The list, with the nodes that were made during this run traced to their sources.

    Such a node has a random id, which is dropped so that it can take that of the document it was
    made from. If it holds an engine's answer, that engine's documents stand for it.
    """
    steps = frame.step.record.steps
    if steps is None or (
        frame.role is roles.RETRIEVER and not (frame.documents or frame.ran_an_engine)
    ):
        return documents
    known = {id_ for document in _earlier(frame) for id_ in _ids_named_by(document)}
    answers = [s.output for s in steps if s.answers and isinstance(s.output, str) and s.output]
    kept = []
    for document in documents:
        if not known or document.id in known or not _is_made_up(document):
            kept.append(document)
        elif not any(answer in document.text for answer in answers):
            kept.append(_summarised(document, frame) or replace(document, id=None))
        elif frame.role is roles.RETRIEVER:
            _mark_as_answering(frame)
    return kept


def _summarised(document: Document, frame: Frame) -> Document | None:
    """With the identity of its source, if a model wrote it in this step from one document."""
    prompts = [
        message.content
        for step in frame.step.record.steps or ()
        if step.parent is frame.step and step.call and step.call.reply
        if step.call.reply.content.strip() == document.text.strip()
        for message in step.call.messages
    ]
    earlier = _earlier(frame) if prompts else []
    shown = {d.id: d for d in earlier if any(d.text in prompt for prompt in prompts)}
    if len(shown) != 1:
        return None
    return replace(shown.popitem()[1], text=document.text, score=document.score)


def has_outside_nodes(frame: Frame, documents: list[Document]) -> bool:
    """Whether a synthesizer was given text that no step found or wrote, as a web search gives."""
    steps, earlier = frame.step.record.steps or [], _earlier(frame)
    known = {document.id for document in earlier}
    unknown = [_letters(document.text) for document in documents if document.id not in known]
    if not unknown or all(step.documents is None for step in steps):
        return False
    outputs = [step.output for step in steps if isinstance(step.output, str)]
    texts = [_letters(text) for text in (*outputs, *(document.text for document in earlier))]
    openings = [text[:_OPENING] for text in texts if len(text) >= _END]
    seen = " ".join(texts)
    # A piece that was cut out for a citation has a label at one end.
    return any(
        text[:_END] not in seen and text[-_END:] not in seen
        for text in unknown
        if len(text) >= 2 * _END and not any(opening in text for opening in openings)
    )


def _mark_as_answering(frame: Frame) -> None:
    """Model calls inside a retriever usually only help the search. Here they write answers."""
    for outer in (frame, *frame.enclosing()):
        if outer.role is roles.RETRIEVER:
            outer.step.kind = "CHAIN"


def _ids_named_by(document: Document) -> Iterator[str | None]:
    """Its own id, and those of the stored nodes that it points to: a parent, a neighbour."""
    node = getattr(document._original, "node", None)
    yield from (document.id, getattr(node, "index_id", None))
    for related in getattr(node, "relationships", {}).values():
        yield from (info.node_id for info in (related if isinstance(related, list) else [related]))


def _is_made_up(document: Document) -> bool:
    return document.source_id is None and bool(_RANDOM_ID.fullmatch(document.id or ""))


def _earlier(frame: Frame) -> list[Document]:
    return [document for step in frame.step.record.steps or () for document in step.documents or ()]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
