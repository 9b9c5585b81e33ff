"""Search results as vector stores and search engines return them, taken apart into plain rows."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

Row = dict[str, Any]

_LIST_KEYS = ("points", "matches", "hits", "result", "objects")
"""Qdrant's, Pinecone's, Elasticsearch's and Weaviate's names for the way to the hits."""
_BODY_KEYS = ("payload", "_source", "fields", "properties", "entity")
"""Where Qdrant, Elasticsearch, Pinecone, Weaviate and Milvus keep what was stored with a hit."""
_ID_KEYS = ("id", "_id", "uuid")
_SCORE_KEYS = ("score", "_score")
_CHROMA_COLUMNS = {
    "ids": "id",
    "documents": "text",
    "metadatas": "metadata",
    "distances": "distance",
}
_MOST_DEPTH = 4


def hits_in(found: Any, depth: int = _MOST_DEPTH) -> list[Any] | None:
    """The hits of a list, or of a store's whole reply. None if it is neither."""
    if isinstance(found, list | tuple):
        is_one_query = len(found) == 1 and isinstance(found[0], list)  # as Chroma and Milvus give
        return list(found[0] if is_one_query else found)
    if not depth or found is None or isinstance(found, str | bytes):
        return None
    if isinstance(body := _field(found, "body"), Mapping):  # Elasticsearch's client wraps it.
        found = body
    if isinstance(found, Mapping) and isinstance(found.get("ids"), list) and "documents" in found:
        return _chroma_rows(found)
    inner = (hits_in(_field(found, key), depth - 1) for key in _LIST_KEYS)
    return next((hits for hits in inner if hits is not None), None)


def stored_row(hit: Any) -> Row | None:
    """A store's hit as one row of its id, its score and what was stored. None for others."""
    bodies = (_field(hit, key) for key in _BODY_KEYS)
    if (body := next((body for body in bodies if isinstance(body, Mapping)), None)) is None:
        return None
    row, id_ = dict(body), _first(hit, _ID_KEYS)
    if id_ is not None and "id" in row:  # The stored id is often the one that the gold means.
        row["stored_id"] = row.pop("id")
    return row | {"id": row.get("id", id_), "score": _first(hit, _SCORE_KEYS)}


def _chroma_rows(reply: Mapping[str, Any]) -> list[Row]:
    """Chroma gives a list for each field that was asked for, and in it one for each query."""
    given = {
        name: reply[key] for key, name in _CHROMA_COLUMNS.items() if reply.get(key) is not None
    }
    if any(isinstance(ids, list) for ids in given["id"]):
        given = {name: list(chain.from_iterable(lists)) for name, lists in given.items()}
    return [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]


def _first(hit: Any, keys: tuple[str, ...]) -> Any:
    return next((value for key in keys if (value := _field(hit, key)) is not None), None)


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
