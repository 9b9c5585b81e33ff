"""Retrieved documents, whichever framework or shape they come in."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from opengrade.models.hits import hits_in, stored_row

DocId = str | Callable[[Any], Any] | None
"""What `doc_id=` takes: a field's name, or a function of the app's own document."""

OWN_ID = "id"
SOURCE_ID = "source_id"
CORPUS_IDS = "corpus_ids"
"""Metadata key of a stretch of the corpus: the ids of the sources that hold it."""
_METADATA = "metadata."
_TEXT_KEYS = ("text", "page_content", "content")
_READ_KEYS = frozenset({"id", "score", "metadata", *_TEXT_KEYS})
_LABEL_KEY = re.compile(r"title|name|source|path|file|url|head|section|author|query|(^|_)id$", re.I)
_PASSAGE = re.compile(r"(\S+\s+){4}\S|[^\x00-\x7f]{12}")
"""Five words, or as much in a script with no spaces."""


@dataclass(slots=True)
class Document:
    """A copy of one retrieved document, taken when it was seen."""

    id: str | None
    text: str
    score: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    source_id: str | None = None
    """The id of the document that this one was cut from."""
    _original: Any = field(default=None, repr=False, compare=False)
    """The app's own object, which `doc_id=` is given. Never stored."""

    def id_at(self, id_field: str) -> str | None:
        """The value of `id`, `source_id` or `metadata.<key>`, as text.

        A stretch of the corpus gives its id for a field that only the app's own documents have.
        """
        if id_field == OWN_ID:
            return self.id
        key = id_field.removeprefix(_METADATA)
        value = self.source_id if id_field == SOURCE_ID else id_text(self.metadata.get(key))
        return self.id if value is None and CORPUS_IDS in self.metadata else value

    def as_dict(self, id_field: str = OWN_ID) -> dict[str, Any]:
        """The form that `ItemRun.documents` and metrics get."""
        return {
            "id": self.id_at(id_field),
            "text": self.text,
            "score": self.score,
            "metadata": self.metadata,
        }


@dataclass(slots=True)
class Stage:
    """A list of documents that a run held on its way to the answer step."""

    name: str
    kind: str
    documents: list[Document]
    query: str | None = None


def metadata_field(key: str) -> str:
    return _METADATA + key


def id_text(value: Any) -> str | None:
    """Ids are compared as text, and 12.0 is the id 12."""
    if type(value) is str:
        return value or None
    if value is None or isinstance(value, bool | list | dict):
        return None
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return str(value)


def to_documents(found: Any) -> list[Document]:
    """Read a ranking: a list of what `to_document` takes, or a vector store's whole reply."""
    return [to_document(hit) for hit in ranking_in(found)]


def ranking_in(found: Any) -> Iterable[Any]:
    """The members of a ranking, whether it is a store's reply or anything iterable."""
    hits = hits_in(found)
    return found if hits is None else hits


def why_textless(documents: Iterable[Document]) -> str | None:
    """Say so if a document's text could not be found. One that is only an id has none to find."""
    for document in (document for document in documents if not document.text):
        if keys := _passage_keys(document.metadata):
            return (
                f"The text of the document {document.id!r} may be any of {keys}. Say which: "
                f"[{{'id': ..., 'text': hit[{keys[0]!r}]}} for hit in hits]."
            )
        if document.id is None and document.source_id is None and not document.metadata:
            return "A document has no id and no text. Give each as {'id': ..., 'text': ...}."
    return None


def to_document(value: Any) -> Document:
    """Read a string, a dict, a store's hit, a (document, score) pair, or a framework's object.

    Raises TypeError for anything with neither an id nor a text.
    """
    # Looking for an attribute that a pydantic model lacks is slow, so the frameworks' come first.
    fields = getattr(value, "__dict__", {})
    if "page_content" in fields:
        return _from_page(value)
    if "node" in fields:
        return _from_object(value, fields["node"])
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if isinstance(value, str):
        # A bare string may be the text or the id: only the gold can tell.
        return Document(
            None, value, source_id=value if len(value) <= 512 else None, _original=value
        )
    if isinstance(value, Document):
        return value
    if isinstance(value, tuple) and len(value) == 2 and _number(value[1]) is not None:
        document = to_document(value[0])
        document.score = _number(value[1])
        return document
    if hasattr(value, "__index__"):
        return Document(str(value), "", _original=value)
    return _from_object(value, getattr(value, "node", value))


def _from_mapping(row: Mapping[Any, Any]) -> Document:
    text = next((row[key] for key in _TEXT_KEYS if row.get(key) is not None), None)
    if text is None and (stored := stored_row(row)) is not None:
        return _from_row(stored, row)
    return _from_row(row, row)


def _from_row(row: Mapping[Any, Any], original: Any) -> Document:
    metadata = {str(key): value for key, value in row.items() if key not in _READ_KEYS}
    metadata |= _metadata(row.get("metadata"))
    text = next((row[key] for key in _TEXT_KEYS if row.get(key) is not None), None)
    text = _take_text(metadata) if text is None else str(text)
    return Document(
        id_text(row.get("id")), text, _number(row.get("score")), metadata, None, original
    )


def _take_text(metadata: dict[str, Any]) -> str:
    """Take the text out of what was stored with a hit: by its name, or as the only passage."""
    keys = [key for key in _TEXT_KEYS if isinstance(metadata.get(key), str)][:1]
    keys = keys or _passage_keys(metadata)
    return str(metadata.pop(keys[0])) if len(keys) == 1 else ""


def _passage_keys(metadata: dict[str, Any]) -> list[str]:
    texts = ((key, value) for key, value in metadata.items() if isinstance(value, str))
    return [
        key for key, text in texts if _PASSAGE.search(text[:200]) and not _LABEL_KEY.search(key)
    ]


def _from_page(page: Any) -> Document:
    metadata = _metadata(getattr(page, "metadata", None))
    score = metadata.get("score", metadata.get("relevance_score"))
    id_ = id_text(getattr(page, "id", None))
    return Document(id_, page.page_content, _number(score), metadata, None, page)


def _from_object(value: Any, node: Any) -> Document:
    if hasattr(value, "page_content"):
        return _from_page(value)
    metadata = _metadata(getattr(node, "metadata", None))
    score = _number(getattr(value, "score", None))
    if hasattr(node, "node_id"):
        return Document(node.node_id, node.get_content(), score, metadata, node.ref_doc_id, value)
    id_ = id_text(getattr(node, "id", None))
    text = next((getattr(node, key) for key in _TEXT_KEYS if hasattr(node, key)), None)
    if text is None and (stored := stored_row(value)) is not None:
        return _from_row(stored, value)
    if text is None:
        own = getattr(value, "_asdict", lambda: getattr(value, "__dict__", {}))()
        text = _take_text(metadata) or _take_text(_metadata(own)) or None
    if id_ is None and text is None:
        raise TypeError(
            f"A {type(value).__name__} is not a document. Give dicts with 'id' and 'text', "
            "strings, LangChain Documents or LlamaIndex nodes."
        )
    return Document(id_, str(text or ""), score, metadata, None, value)


def _metadata(given: Any) -> dict[str, Any]:
    if type(given) is not dict and not isinstance(given, Mapping):
        return {}
    copy = dict(given)
    for key in copy:
        if type(key) is not str:
            return {str(key): value for key, value in copy.items()}
    return copy


def _number(value: Any) -> float | None:
    if value is None or not hasattr(value, "__float__"):
        return None
    number = float(value)
    return number if math.isfinite(number) else None
