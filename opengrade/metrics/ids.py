"""Settling which field of a retrieved document holds the id that the gold refers to.

One field serves a whole experiment. The evidence grows with each run, so the answer may change
until the last one.
"""

import re
from collections.abc import Iterable, Iterator, Set
from functools import lru_cache
from itertools import product
from typing import Literal

from opengrade.metrics.paths import GoldIds, contested_among, locate
from opengrade.models.documents import (
    CORPUS_IDS,
    OWN_ID,
    SOURCE_ID,
    Document,
    id_text,
    metadata_field,
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_PART = re.compile(r"chunk|segment|split|node|line|row|sentence|paragraph|section|slide|part|seq")
_ID = re.compile(r"(id|key|code|ref|source|doc|document|name|title|sku|pk|article|ticket)$")
_NUMBERED_DOCUMENT = re.compile(r"(doc|document|article|ticket)(no|num|number)$")
_POSITION = re.compile(
    r"page|index|idx|start|end$|offset|pos|rank|order|sheet|depth|level|score|size|length|count"
    r"|tokens|total|year|version|number|num$|ordinal|^(n|i|no|loc)$"
)
_SMALL_DIGITS = 3
_SAMPLED_DOCUMENTS = 200
_SAMPLED_GOLD = 5
_LONGEST_ID = 200


class IdField:
    def __init__(self, gold: Set[str], fixed: str | None = None) -> None:
        """`gold` is every gold id of the dataset; `fixed` is the field that `doc_id=` chose."""
        self.name = fixed or OWN_ID
        self.conflict: str | None = None
        """Set while several fields match and disagree."""
        self.matching: set[str] = set()
        self._gold, self._gold_ids = gold, GoldIds(gold)
        self._exact: set[str] = set()
        """The fields that have held a gold id letter for letter."""
        self._sources: dict[str, dict[str, set[str]]] = {}
        """By field, then by gold id, the paths that matched it."""
        self._values: dict[str, str] = {}
        """While nothing matches: values of the first documents, each with its field."""
        self._sampled = 0
        self._fixed = fixed is not None
        self._patterns: set[frozenset[str]] = set()
        self._contradicted = self._corpus_matched = False
        self._doubtful: set[str] = set()
        """Fields that matched only with small numbers, under a name that doesn't say id."""
        self._sample: Document | None = None

    @property
    def settled(self) -> bool:
        return self._fixed or OWN_ID in self._exact

    @property
    def contested(self) -> dict[str, list[str]]:
        """For each gold id that several sources end in, those that it may mean."""
        return contested_among(self._sources.get(self.name, {}))

    def watch(self, documents: Iterable[Document]) -> None:
        """Take note of which fields of these documents hold gold ids."""
        has_paths = self._gold_ids.has_paths
        if not self._gold or (self.settled and self.matching and not has_paths):
            return
        for document in documents:
            if not self.matching and self._sampled < _SAMPLED_DOCUMENTS:
                self._keep_sample(document)
            own = document.id, document.source_id
            if has_paths or document.metadata or not self._gold.isdisjoint(own):
                self._watch_fields(document)
        self._choose()

    def _watch_fields(self, document: Document) -> None:
        hits: dict[str, set[str]] = {}
        # A stretch of the corpus gives its id for any field, so it has no say in the choice.
        has_say = document.metadata.keys() != {CORPUS_IDS}
        for field, id_ in self.candidates(document):
            if id_ is None or not (meant := self._gold_ids.meant_by(id_)):
                continue
            if self._is_doubtful(field, id_):
                self._doubtful.add(field)
                continue
            hits[field] = set(meant)
            if id_ in self._gold and has_say:
                self._exact.add(field)
            if source := locate(id_):
                for gold in meant:
                    self._sources.setdefault(field, {}).setdefault(gold, set()).add(source.path)
        if hits and not has_say:
            self._corpus_matched = True
        elif hits:
            self._patterns.add(frozenset(hits))
            self._contradicted |= not set.intersection(*hits.values())
            self.matching = self.matching | hits.keys()

    def _keep_sample(self, document: Document) -> None:
        self._sample = self._sample or document
        self._sampled += 1
        for field, value in self.candidates(document):
            if value and len(value) <= _LONGEST_ID:
                self._values.setdefault(value, field)

    def candidates(self, document: Document) -> Iterator[tuple[str, str | None]]:
        """Each field that might yet be the id, with its value."""
        if self.settled:
            yield self.name, document.id_at(self.name)
            return
        yield OWN_ID, document.id
        yield SOURCE_ID, document.source_id
        for key, value in document.metadata.items():
            text = id_text(value)
            if text is not None and not (text.isdigit() and _numbers_at(key) == "position"):
                yield metadata_field(key), text

    def describe(self, *, quote_metadata: bool = True) -> str | None:
        """The summary's sentence on how documents were matched with the gold.

        Without `quote_metadata` it shows no value but a document's own id.
        """
        if self.conflict or self._sample is None:
            return self.conflict
        if self.matching:
            return f"Gold ids were matched against {self._phrase()}."
        if self._corpus_matched:
            return "Gold ids were matched against the corpus's ids."
        values = [v for v, field in self._values.items() if quote_metadata or field == OWN_ID]
        gold, found = min(self._gold), f"and the documents have no {self.name}"
        if values:
            gold, value = _closest(sorted(self._gold)[:_SAMPLED_GOLD], values)
            found = f"and the closest value is {value!r}, in {self._values[value]}"
        keys = ", ".join([key for key in self._sample.metadata if key != CORPUS_IDS][:8])
        return (
            f"No retrieved document has a gold id: gold ids look like {gold!r}, {found}"
            + (f" (metadata keys: {keys})" if keys else "")
            + ". If the id can be derived, pass doc_id=lambda document: ..."
        )

    def _is_doubtful(self, field: str, id_: str | None) -> bool:
        is_small = id_ is not None and id_.isdigit() and len(id_) <= _SMALL_DIGITS
        key = field.removeprefix(metadata_field(""))
        return is_small and not self._fixed and _numbers_at(key) == "unknown"

    def _phrase(self) -> str:
        if self.name == OWN_ID:
            return "the ids from doc_id=" if self._fixed else "each document's own id"
        if self.name == SOURCE_ID and self._sample is not None:
            is_text = self._sample.source_id == self._sample.text
            return "the retrieved strings" if is_text else "the source document's id (ref_doc_id)"
        return self.name

    def _choose(self) -> None:
        if self._fixed:
            return
        if not self.matching:
            if self._doubtful:
                field = min(self._doubtful)
                self.conflict = (
                    f"Only {field} matches gold ids, and its small numbers may do so by chance. "
                    f"Say which field is the id: doc_id={field!r}, or a function of the document."
                )
            return
        # A field that names the same gold wherever any field does leaves nothing to guess.
        always = frozenset.intersection(*self._patterns)
        if OWN_ID in self._exact:
            self.name, self.conflict = OWN_ID, None
        elif always and not self._contradicted:
            best = always & self._exact or always
            self.name = next((field for field in (OWN_ID, SOURCE_ID) if field in best), min(best))
            self.conflict = None
        else:
            fields = sorted(self.matching)
            self.name = OWN_ID
            self.conflict = (
                f"The fields {' and '.join(fields)} each match gold ids, and they disagree. "
                f"Say which is the id: doc_id={fields[0]!r}, or a function of the document."
            )


def _closest(gold: Iterable[str], values: Iterable[str]) -> tuple[str, str]:
    """The gold id and the value that share the most runs of three characters, then of one."""

    def likeness(pair: tuple[str, str]) -> tuple[int, int, int]:
        id_, value = pair[0].casefold(), pair[1].casefold()
        runs = sum(id_[at : at + 3] in value for at in range(len(id_) - 2))
        return runs, -abs(len(id_) - len(value)), len(set(id_) & set(value))

    return max(product(gold, values), key=likeness)


def field_named(name: str) -> str:
    """The field that `doc_id="..."` means: a bare word is a metadata key."""
    if name in (OWN_ID, "node_id"):
        return OWN_ID
    if name in (SOURCE_ID, "ref_doc_id"):
        return SOURCE_ID
    return metadata_field(name.removeprefix(metadata_field("")))


@lru_cache(maxsize=1024)
def _numbers_at(key: str) -> Literal["id", "position", "unknown"]:
    """What the name of a metadata key says of the whole numbers that it holds."""
    name = "".join(_WORD.findall(key)).lower()
    if _NUMBERED_DOCUMENT.search(name):
        return "id"
    if _PART.match(name):
        return "position"
    return "id" if _ID.search(name) else "position" if _POSITION.search(name) else "unknown"
