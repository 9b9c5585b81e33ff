"""Finding lists of documents in what a step returned."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import orjson
from langchain_core.documents import Document as LangChainDocument
from langchain_core.messages import BaseMessage

from opengrade.models.documents import Document, to_document
from opengrade.tracing.record import RunRecord, Step

_MAX_DEPTH = 5
_MAX_MEMBERS = 200
_LEAVES = frozenset({str, int, float, bool, type(None)})


@dataclass
class _Seen:
    lists: set[tuple[int, ...]] = field(default_factory=set)
    """By the ids of their members and texts, which the record keeps alive."""
    keys: set[str | None] = field(default_factory=set)
    has_objects: bool = False


_seen: WeakKeyDictionary[RunRecord, _Seen] = WeakKeyDictionary()


def retrieved_documents(step: Step, documents: Sequence[Any]) -> list[Document]:
    """Read a retriever's result, and remember that this list has been seen."""
    documents = documents if isinstance(documents, list | tuple) else []
    if step.record.steps is not None:
        seen = _seen.setdefault(step.record, _Seen())
        seen.lists.add(_fingerprint(documents))
        seen.has_objects = True
    return list(map(to_document, documents))


def produced_documents(step: Step, output: Any) -> list[Document] | None:
    """Find the list that a step returned, or the new lists in its result. None if there is none."""
    if isinstance(output, str):
        return [] if not output.strip() and _is_list(step.input) else None
    if not (found := list(_lists_in(output, None, _MAX_DEPTH))):
        return None
    seen = _seen.setdefault(step.record, _Seen())
    filled = [(key, members) for key, members in found if members and _counts(members, seen)]
    if not filled:
        emptied = seen.lists and any(_was_emptied(step, output, key, seen) for key, _ in found)
        return [] if emptied else None
    documents: list[Document] = []
    for key, members in filled:
        seen.keys.add(key)
        fingerprint = _fingerprint(members)
        if fingerprint not in seen.lists or members is output or step.kind == "TOOL":
            seen.lists.add(fingerprint)
            documents += map(_read, members)
    return documents or None


def printed_rows(content: Any) -> Any:
    """Read back what a tool returned, from the JSON or the `repr` that LangChain made of it."""
    with suppress(ValueError, SyntaxError, AttributeError, RecursionError):
        if content.startswith(("[{", "{")):
            return orjson.loads(content)
        if content.startswith("[Document("):
            listed: Any = ast.parse(content, mode="eval").body
            return [{k.arg: ast.literal_eval(k.value) for k in d.keywords} for d in listed.elts]
    return None


def _read(member: Any) -> Document:
    """Convert one hit to a document. The spare fields of an app's own class are its metadata."""
    if (fields := _fields(member)) and "metadata" not in fields:
        return replace(to_document(fields), _original=member)
    return to_document(member)


def is_document_list(value: Any) -> bool:
    """Whether this is a list of one or more Documents, with or without scores."""
    return isinstance(value, list | tuple) and bool(value) and all(map(_is_document, value))


def holds_documents(value: Any) -> bool:
    """Whether a list of documents is anywhere inside this value."""
    return any(members for _, members in _lists_in(value, None, _MAX_DEPTH))


def _lists_in(value: Any, key: str | None, depth: int) -> Iterator[tuple[str | None, Any]]:
    """Each list of documents, and each empty list, with the key that holds it."""
    if type(value) in _LEAVES or not depth:
        return
    if isinstance(value, list | tuple):
        if not value or _is_list(value):
            yield key, value
        else:
            for member in value[-_MAX_MEMBERS:]:
                yield from _lists_in(member, key, depth - 1)
    elif isinstance(value, LangChainDocument):
        yield key, (value,)
    elif isinstance(value, BaseMessage):
        if artifact := vars(value).get("artifact"):
            yield from _lists_in(artifact, "artifact", depth - 1)
    elif len(fields := _fields(value)) <= _MAX_MEMBERS:
        for name, member in list(fields.items()):
            yield from _lists_in(member, str(name), depth - 1)


def _fields(value: Any) -> dict[Any, Any]:
    """The fields of a dict, a pydantic model or a dataclass, such as a state or a `Command`."""
    if isinstance(value, dict):
        return value
    kind = type(value)
    if names := getattr(kind, "__dataclass_fields__", None):
        return {name: getattr(value, name, None) for name in names}
    return vars(value) if hasattr(kind, "__pydantic_fields_set__") else {}


def _is_list(value: Any) -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(map(_is_document, value)) or all(map(_is_row, value))


def _is_document(value: Any) -> bool:
    if type(value) is tuple and len(value) == 2 and hasattr(value[1], "__float__"):
        value = value[0]
    return isinstance(value, LangChainDocument)


def _is_row(value: Any) -> bool:
    """Whether this is a search hit, as a dict or the app's own class, and not a message."""
    if "role" in (value := _fields(value)) or "additional_kwargs" in value:
        return False
    has_text = isinstance(value.get("text", value.get("content")), str) and "type" not in value
    has_label = not value.keys().isdisjoint(("id", "doc_id", "source", "metadata", "url"))
    return "page_content" in value or (has_text and has_label)


def _counts(members: Sequence[Any], seen: _Seen) -> bool:
    """Whether a list counts as documents. Where the app has real ones, rows only cite them."""
    is_rows = not _is_document(members[0])
    seen.has_objects |= not is_rows
    return not (is_rows and seen.has_objects)


def _fingerprint(members: Sequence[Any]) -> tuple[int, ...]:
    documents = [member[0] if type(member) is tuple else member for member in members]
    texts = (getattr(document, "page_content", None) for document in documents)
    return (*map(id, documents), *map(id, texts))


def _was_emptied(step: Step, output: Any, key: str | None, seen: _Seen) -> bool:
    """Whether an empty list is what remains of the documents, and not of something else.

    It is if its key held documents before, or if the step was given documents and returned only it.
    """
    given = _fields(step.input)
    if key is None:
        return holds_documents(step.input) and not any(_is_empty(v) for v in given.values())
    if _is_empty(given.get(key)):
        return False
    return key in seen.keys or (len(_fields(output)) == 1 and holds_documents(step.input))


def _is_empty(value: Any) -> bool:
    return isinstance(value, list) and not value
