"""Choosing the query that a run searched with."""

from typing import Any

from opengrade.evidence.calls import texts_in
from opengrade.evidence.lists import DocumentList, ancestors, identity
from opengrade.models.attributes import RETRIEVAL_QUERY
from opengrade.models.documents import Document
from opengrade.tracing.record import Step


def search_query(
    steps: list[Step], lists: list[DocumentList], final: list[Document], answered_at: int | None
) -> str | None:
    """The query of the last search that found all the documents, else of the top one's finder.

    With no search, or one by vector, it is the last text that was embedded before `answered_at`.
    """
    found: dict[Step, list[DocumentList]] = {}
    for listed in lists:
        if (search := _outermost_search(listed.step)) is not None:
            found.setdefault(search, []).append(listed)
    searches = sorted(found, key=lambda step: step.start_ns)
    if len(searches) > 1 and final:
        wanted = [_loosely(document) for document in final]
        ranks = {search: _ranks(found[search]) for search in searches}
        with_all = [search for search in searches if ranks[search].keys() >= set(wanted)]
        with_top = [search for search in searches if wanted[0] in ranks[search]]
        # By rank first, since searches made side by side start in any order.
        with_top.sort(key=lambda search: ranks[search][wanted[0]])
        searches = with_all or with_top[:1] or searches
    searches = searches or [step for step in steps if step.kind == "RETRIEVER"]
    query = _query(searches[-1]) if searches else None
    return _last_embedded(steps, answered_at) if query is None else query


def _last_embedded(steps: list[Step], before: int | None) -> str | None:
    embeddings = [step for step in steps if step.kind == "EMBEDDING"]
    earlier = [step for step in embeddings if before is None or step.start_ns <= before]
    texts = [text for step in earlier for text in texts_in(step.query or step.input)]
    return texts[-1] if texts else None


def _ranks(lists: list[DocumentList]) -> dict[Any, int]:
    return {
        _loosely(document): rank
        for listed in lists
        for rank, document in reversed(list(enumerate(listed.documents)))
    }


def _loosely(document: Document) -> Any:
    return document.id or identity(document)


def _outermost_search(step: Step) -> Step | None:
    """A retriever's query is preferred to that of the tool around it, which may have changed it."""
    around = list(ancestors(step))[::-1]
    stated = (outer for outer in around if RETRIEVAL_QUERY in (outer.attributes or ()))
    retrievers = (
        outer for outer in around if outer.kind == "RETRIEVER" and outer.query is not None
    )
    tools = (outer for outer in around[::-1] if outer.kind == "TOOL" and outer.query is not None)
    return next(stated, None) or next(retrievers, None) or next(tools, None)


def _query(step: Step) -> str | None:
    query = (step.attributes or {}).get(RETRIEVAL_QUERY, step.query)
    return query if isinstance(query, str) else None
