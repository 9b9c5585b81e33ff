"""The lists of documents that a run held, with each document's identity carried through them."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from opengrade.evidence.matching import PASSAGE, SHORT, TextIndex, squash
from opengrade.models.attributes import RETURNED_LIST
from opengrade.models.documents import Document, Stage
from opengrade.tracing.record import Step

_STILL_OPEN = 2**63


@dataclass
class Ranking:
    """Documents, best first."""

    documents: list[Document]

    @cached_property
    def keys(self) -> list[Hashable]:
        return [identity(document) for document in self.documents]


@dataclass
class DocumentList(Ranking):
    """A ranking, and the step that produced it."""

    step: Step
    searched: bool
    """Whether it came straight from an index rather than from other lists."""


def ancestors(step: Step) -> Iterator[Step]:
    """The step and those around it, innermost first."""
    current: Step | None = step
    while current is not None:
        yield current
        current = current.parent


def ended(step: Step) -> int:
    return _STILL_OPEN if step.end_ns is None else step.end_ns


def identity(document: Document) -> Hashable:
    """Equal for two sightings of one document."""
    if document.id is not None:
        return document.id, document.text
    return document.source_id, document.text, _labels(document)


def is_anonymous(document: Document) -> bool:
    return document.id is None and document.source_id is None and not document.metadata


def document_lists(steps: list[Step]) -> list[DocumentList]:
    """The steps' lists, oldest first. With none, what the answer steps were given."""
    producers = [step for step in steps if step.documents is not None]
    producers = [step for step in producers if not _is_outweighed(step, steps)]
    if not producers:
        given = [(step.input_documents, step) for step in steps if step.answers]
        return [DocumentList(found, step, False) for found, step in given if found is not None]
    producers.sort(key=lambda step: (ended(step), -len(list(ancestors(step)))))
    wrappers = {outer for step in producers if step.parent for outer in ancestors(step.parent)}
    lists: list[DocumentList] = []
    earlier = _Earlier()
    for step in producers:
        searched = step.kind in ("RETRIEVER", "TOOL") and step not in wrappers
        documents = step.documents or []
        if lists and not searched:
            documents = earlier.identify(documents, trust_ids=step.kind == "RETRIEVER")
        lists.append(DocumentList(documents, step, searched))
        earlier.add(documents)
    if len(lists) > 1:
        _share_ids(lists)
    return lists


def is_returned(step: Step) -> bool:
    """Whether a step's documents are the sources that a service listed in its reply."""
    return RETURNED_LIST in (step.attributes or ())


def _is_outweighed(step: Step, steps: list[Step]) -> bool:
    """Whether these are a reply's sources, and a search or a prompt tells more.

    Replies often list file names or excerpts, whose absence from a prompt proves nothing.
    """
    if not is_returned(step):
        return False
    if any(other.documents is not None and other.parent and other is not step for other in steps):
        return True
    prompts = [m.content for other in steps if other.call for m in other.call.messages]
    texts = [document.text for document in step.documents or () if len(document.text) >= PASSAGE]
    return bool(prompts) and not any(text in prompt for text in texts for prompt in prompts)


def _share_ids(lists: list[DocumentList]) -> None:
    """Give a document with no id that of its twin: a keyword index often lacks a store's ids."""
    named: dict[str, dict[str, Document]] = {}
    for document in (document for listed in lists for document in listed.documents):
        if document.id is not None:
            named.setdefault(document.text, {})[document.id] = document

    def identified(document: Document) -> Document:
        twins = named.get(document.text, {}).values() if document.id is None else ()
        alike = [twin for twin in twins if _compatible(document, twin)]
        return _inherit(document, alike[0]) if len(alike) == 1 else document

    for listed in lists if named else ():
        listed.documents = list(map(identified, listed.documents))


def stages_of(lists: Iterable[DocumentList]) -> list[Stage]:
    """Turn lists into stages. Searches in a row make one: none dropped what another found."""
    stages: list[Stage] = []
    previous: DocumentList | None = None
    for listed in lists:
        step = listed.step
        if previous and previous.searched and listed.searched:
            stage = stages[-1]
            stage.documents += listed.documents
            if step.name not in stage.name.split(" + "):
                stage.name += f" + {step.name}"
        elif previous is None or listed.keys != previous.keys:
            # A retriever around others does to their lists what a reranker does.
            kind = "RERANKER" if step.kind == "RETRIEVER" and not listed.searched else step.kind
            stages.append(Stage(step.name, kind, list(listed.documents), step.query))
        previous = listed
    return stages


def _labels(document: Document) -> frozenset[tuple[str, Hashable]]:
    """The metadata that can tell documents apart. Scores change from step to step."""
    return frozenset(pair for pair in document.metadata.items() if type(pair[1]) in (str, int))


class _Earlier:
    """The documents seen so far, to look up those that a step copied or rewrote."""

    def __init__(self) -> None:
        self._ids: set[str | None] = set()
        self._by_object: dict[int, Document] = {}
        self._by_text: dict[str, dict[Hashable, Document]] = {}
        self._unread: list[list[Document]] = []
        self._index: tuple[TextIndex, dict[bytes, list[Document]]] | None = None

    def add(self, documents: list[Document]) -> None:
        self._unread.append(documents)

    def identify(self, documents: list[Document], *, trust_ids: bool) -> list[Document]:
        self._read()
        twins: dict[str, deque[Document]] = {}
        identified = []
        for document in documents:
            origin = self._by_object.get(id(document._original))
            if origin is not None:
                own = origin.id == document.id
                identified.append(document if own else _inherit(document, origin))
            elif document.id is not None and (trust_ids or document.id in self._ids):
                identified.append(document)
            else:
                origin = self._same_text(document, twins) or self._rewritten(document)
                identified.append(_inherit(document, origin) if origin else document)
        return identified

    def _read(self) -> None:
        for document in (document for documents in self._unread for document in documents):
            self._ids.add(document.id)
            if document._original is not None:
                self._by_object.setdefault(id(document._original), document)
            if document.text not in self._by_text:
                self._index = None
            self._by_text.setdefault(document.text, {}).setdefault(identity(document), document)
        self._unread.clear()

    def _same_text(self, document: Document, twins: dict[str, deque[Document]]) -> Document | None:
        """Find the earlier document with this text. Several that share it are taken in turn."""
        if document.text not in twins:
            twins[document.text] = deque(self._by_text.get(document.text, {}).values())
        queue = twins[document.text]
        origin = next((other for other in queue if _compatible(document, other)), None)
        if origin is not None and len(queue) > 1:
            queue.remove(origin)
        return origin

    def _rewritten(self, document: Document) -> Document | None:
        """The one earlier document that this is an excerpt, or a summary with its metadata, of."""
        if document.id is not None:
            return None
        if self._index is None:
            by_text: dict[bytes, list[Document]] = {}
            for written, documents in self._by_text.items():
                by_text.setdefault(squash(written), []).extend(documents.values())
            self._index = TextIndex(by_text), by_text
        index, by_text = self._index
        text = squash(document.text)
        sources = [found.text for found in index.parts(text, 0, len(text))]
        if not sources and SHORT // 2 <= len(text) < 5 * SHORT:
            sources = [other for other in by_text if text in other]
        elif len(sources) > 1 and len(set(sources)) > 1 and is_anonymous(document):
            return None
        for source in sources:
            for other in by_text[source]:
                # A longer text with labels of its own is a parent that was looked up.
                is_longer = len(text) >= len(source) + SHORT  # By more than "Source 1:".
                is_parent = is_longer and not _labels(document) <= _labels(other)
                if _compatible(document, other) and not is_parent:
                    return other
        return self._only_one_labelled(document, by_text)

    def _only_one_labelled(
        self, document: Document, by_text: dict[bytes, list[Document]]
    ) -> Document | None:
        if not document.metadata:
            return None
        everything = (other for others in by_text.values() for other in others)
        alike = [other for other in everything if other.metadata == document.metadata]
        return alike[0] if len({other.id for other in alike}) == 1 else None


def _compatible(document: Document, other: Document) -> bool:
    return all(other.metadata.get(key, value) == value for key, value in _labels(document))


def _inherit(document: Document, origin: Document) -> Document:
    if is_anonymous(origin):
        return document
    metadata = origin.metadata | document.metadata
    return replace(origin, text=document.text, score=document.score, metadata=metadata)
