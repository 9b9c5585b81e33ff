"""What a corpus adds to a run: the stretches in its prompts, and ids for documents with none."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from opengrade.evidence.documents import asked_in
from opengrade.evidence.matching import PASSAGE, Found, TextIndex, blanked, squash
from opengrade.models.documents import CORPUS_IDS, Document
from opengrade.models.evidence import pack_prompt
from opengrade.models.runs import Run

if TYPE_CHECKING:
    from opengrade.corpus.stretches import StretchFinder

_LONGEST_LABEL = 200
_SHARED_BY = "same_text_in"
"""Metadata key of a listed document whose text several of the corpus's sources hold."""


def add_corpus(
    run: Run, item_input: Any, finder: "StretchFinder", is_gold: Callable[[str], bool]
) -> None:
    """Give a run, in place, what the corpus shows. Declared documents only gain ids.

    A passage that a few sources share stands for any of them, so it takes an id that `is_gold`.
    """
    prompts = run.prompts()
    documents = None if run.documents is None else [_named(one, finder) for one in run.documents]
    for stage in run.stages:
        stage.documents = [_named(document, finder) for document in stage.documents]
    if prompts and run.documents_source != "explicit":
        # The query is not left out: where it is only the last text embedded, it may be a chunk.
        asked = asked_in(item_input)
        # An app may return only the sources that it cites, under ids of its own making.
        is_returned = run.evidence is not None and run.evidence.only_returned
        if is_returned and (stretches := _with_stretches([], "\n".join(prompts), asked, finder)):
            documents, run.stages = stretches, []
        elif merged := _with_stretches(documents or [], "\n".join(prompts), asked, finder):
            documents, run.documents_source = merged, "prompt"
    set_documents(run, documents and _preferring(is_gold, documents), prompts)


def is_stretch(document: Document) -> bool:
    """Whether a document is known from the corpus alone."""
    return CORPUS_IDS in document.metadata


def set_documents(run: Run, documents: list[Document] | None, prompts: list[str]) -> None:
    """Change a run's documents. Its packed prompts refer to them, so they are packed again."""
    run.documents = documents
    if run.evidence is not None:
        packed = [pack_prompt(prompt, documents or ()) for prompt in prompts]
        run.evidence = replace(run.evidence, prompts=packed)


def _named(document: Document, finder: "StretchFinder") -> Document:
    """Give a document with no id that of the corpus's, if most of its text is from one source."""
    if document.id is not None or not document.text:
        return document
    found = [stretch.document for stretch in finder.find(squash(document.text))]
    best = max(found, key=lambda stretch: len(stretch.text), default=None)
    if best is None or best.id is None:
        return document
    if 2 * sum(len(one.text) for one in found if one.id == best.id) < len(document.text):
        return document
    ids = best.metadata[CORPUS_IDS]
    shared = {_SHARED_BY: ids} if len(ids) > 1 else {}
    return replace(document, id=best.id, metadata=document.metadata | shared)


def _with_stretches(
    listed: list[Document], prompt: str, asked: list[str], finder: "StretchFinder"
) -> list[Document]:
    """The listed documents, and the stretches that add a passage to them, in the prompt's order.

    A stretch may hold listed documents, as when an app shows the page around each hit.
    """
    squashed, texts = squash(prompt), [squash(document.text) for document in listed]
    stretches = finder.find(squashed, map(squash, asked))
    if not listed:
        return [stretch.document for stretch in stretches]
    values = (value for document in listed for value in document.metadata.values())
    labels = [value for value in values if isinstance(value, str) and len(value) < _LONGEST_LABEL]
    places = TextIndex([*texts, *map(squash, labels)]).find(squashed)
    rest = blanked(squashed, places)
    new = [(start, document) for start, end, document in stretches if _adds(rest[start:end])]
    if not new:
        return listed
    merged = sorted([*_placed(listed, texts, places), *new], key=itemgetter(0))
    return [document for _, document in merged]


def _adds(rest: bytes) -> bool:
    """Whether a stretch is apart from the listed texts, which are blank, or adds a passage."""
    return b" " not in rest or len(rest.replace(b" ", b"")) >= PASSAGE


def _placed(
    listed: list[Document], texts: list[bytes], places: list[Found]
) -> list[tuple[int, Document]]:
    """Each listed document at its first place. One that has none follows the one before it."""
    first = {found.text: found.start for found in reversed(places)}
    placed, start = [], 0
    for document, text in zip(listed, texts, strict=True):
        start = first.get(text, start)
        placed.append((start, document))
    return placed


def _preferring(is_gold: Callable[[str], bool], documents: list[Document]) -> list[Document]:
    chosen: list[Document] = []
    for document in documents:
        ids = document.metadata.get(CORPUS_IDS) or document.metadata.get(_SHARED_BY) or ()
        if len(ids) > 1 and (gold := list(filter(is_gold, ids))):
            taken = {one.id for one in chosen}
            document = replace(document, id=min(gold, key=taken.__contains__))
        chosen.append(document)
    return chosen
