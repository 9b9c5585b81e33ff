"""Texts known from outside a run, which its prompts may hold although it searched for none."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from opengrade.evidence.lists import identity
from opengrade.evidence.matching import TextIndex, squash
from opengrade.models.documents import Document, Stage


class SearchResults:
    """The documents that an experiment's runs found, each once. Add them all before `find`."""

    def __init__(self) -> None:
        self._documents: dict[Hashable, Document] = {}
        self._find = cache(self._search)  # Prompts repeat their templates.

    def __len__(self) -> int:
        return len(self._documents)

    def add(self, documents: Iterable[Document], stages: Iterable[Stage]) -> None:
        """Take in one run's final documents and earlier lists."""
        for found in (documents, *(stage.documents for stage in stages)):
            for document in found:
                self._documents.setdefault(identity(document), document)
        if "_by_text" in vars(self):
            vars(self).pop("_index", None)
            del self._by_text
            self._find.cache_clear()

    def find(self, text: bytes, *, whole: bool) -> Sequence[Sequence[Document]]:
        """For each known text in a squashed text, the documents that have it, with no score.

        Unless `whole` is set, a long stretch of a text counts too.
        """
        return self._find(text, whole)

    def _search(self, text: bytes, whole: bool) -> list[list[Document]]:
        found = self._index.wholes(text) if whole else self._index.find(text)
        texts = dict.fromkeys(stretch.text for stretch in found)
        return [[replace(one, score=None) for one in self._by_text[key]] for key in texts]

    @cached_property
    def _by_text(self) -> dict[bytes, list[Document]]:
        by_text: dict[bytes, list[Document]] = {}
        for document in self._documents.values():
            by_text.setdefault(squash(document.text), []).append(document)
        return by_text

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex(sorted(self._by_text))  # Sorted, so that the order of runs has no say.
