"""The sources that an app returns beside its answer, as known texts where no search was seen."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from opengrade.evidence.lists import DocumentList
from opengrade.evidence.matching import PASSAGE, squash
from opengrade.models.answers import answer_text
from opengrade.models.documents import Document, to_documents
from opengrade.models.hits import hits_in
from opengrade.models.messages import role_of
from opengrade.models.names import DOCUMENT_KEYS
from opengrade.models.stand_ins import with_stand_in
from opengrade.tracing.record import RunRecord, Step, discard

_MAX_NESTING = 3


def returned_sources(steps: list[Step], output: Any) -> list[DocumentList]:
    """The lists in an output that a prompt confirms, each as a search made before any call.

    Apps often list file names or excerpts, whose absence from a prompt proves nothing.
    """
    calls = [step.call for step in steps if step.call]
    if not calls or not isinstance(output, dict | list) or answer_text(output) is None:
        return []
    if not (lists := list(_lists_in(output, _MAX_NESTING))):
        return []
    prompts = squash("\n".join(message.content for call in calls for message in call.messages))
    search = Step(RunRecord(discard), steps[0], "RETRIEVER", "sources")
    search.start_ns = search.end_ns = steps[0].start_ns
    return [DocumentList(found, search, True) for found in lists if _is_shown(found, prompts)]


def _is_shown(documents: list[Document], prompts: bytes) -> bool:
    texts = (squash(document.text) for document in documents)
    return any(len(text) >= PASSAGE and text in prompts for text in texts)


def _lists_in(output: Any, depth: int) -> Iterator[list[Document]]:
    """Each part that reads as documents. Under a key of no meaning, bare strings may be notes."""
    parts = output.items() if isinstance(output, dict) else (("parts", part) for part in output)
    for key, part in parts:
        hits = hits_in(list(map(_paired, part)) if isinstance(part, list) else part) or []
        may_be_strings = key in DOCUMENT_KEYS or isinstance(output, list)
        if hits and all(_is_hit(hit, may_be_strings) for hit in hits):
            with suppress(TypeError, ValueError):
                yield list(map(with_stand_in, to_documents(hits)))
        elif depth and (isinstance(part, dict) or (key == "parts" and isinstance(part, list))):
            yield from _lists_in(part, depth - 1)


def _paired(hit: Any) -> Any:
    """A document and its score are a list once they are stored."""
    is_pair = isinstance(hit, list) and len(hit) == 2 and type(hit[1]) in (int, float)
    return tuple(hit) if is_pair else hit


def _is_hit(hit: Any, may_be_string: bool) -> bool:
    if isinstance(hit, tuple):
        return _is_hit(hit[0], may_be_string=True)
    if isinstance(hit, str):
        return may_be_string
    return isinstance(hit, dict) and "role" not in hit and role_of(hit) is None
