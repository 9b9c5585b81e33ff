"""Reading a `corpus=` argument: a folder, a BEIR folder, a map of id to text, or a list."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from opengrade.corpus.formats import FORMATS, file_text, is_readable
from opengrade.datasets.table import DatasetError, DatasetNotFound, check_limit
from opengrade.datasets.text import read_json, read_text
from opengrade.models.documents import Document, id_text, to_document
from opengrade.models.plain import digest

MAX_DOCUMENTS = 2_000_000
MAX_CHARACTERS = 500_000_000
_BEIR_CORPUS = "corpus.jsonl"
_SOURCE_KEYS = ("source", "file_path", "file_name", "url")
_GIVE = "Give a folder, a map of id to text, or a list of documents."


@dataclass(eq=False)
class Corpus:
    """An app's documents, whole or in chunks. Each has a text, and several may share an id."""

    documents: list[Document]
    name: str = "The corpus"
    """What a message calls it."""
    notes: list[str] = field(default_factory=list)
    """What was left out, as sentences for a summary."""

    @cached_property
    def content_hash(self) -> str:
        """A hash of the documents' ids and texts, whatever their order."""
        return digest(sorted(digest([each.id, each.text]) for each in self.documents))


CorpusSource: TypeAlias = str | os.PathLike[str] | Mapping[Any, Any] | Iterable[Any] | Corpus


def read_corpus(source: CorpusSource) -> Corpus:
    """Read the documents. A file's id is its path within the folder, with forward slashes.

    Raises DatasetError, which names the file and the remedy, if one can't be read or none has text.
    """
    if isinstance(source, Corpus):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_path(source)
    if isinstance(source, Mapping):
        return _collect(_with_id(_given(value, key), key) for key, value in source.items())
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise DatasetError(f"A {type(source).__name__} is not a corpus. {_GIVE}")
    if hasattr(source, "columns"):
        raise DatasetError("A table is not a corpus. Give dict(zip(table['id'], table['text'])).")
    return _collect(_given(value, position) for position, value in enumerate(source))


def _collect(documents: Iterable[Document], name: str = "The corpus") -> Corpus:
    """Keep the documents that have a text, and stop as soon as they pass a limit."""
    kept: list[Document] = []
    size = 0
    for document in documents:
        if document.text and not document.text.isspace():
            kept.append(document)
            size += len(document.text)
            check_limit(len(kept), MAX_DOCUMENTS, "documents", name)
            check_limit(size, MAX_CHARACTERS, "characters", name)
    if not kept:
        raise DatasetError(f"{name} holds no text. Give the documents that the app searches.")
    return Corpus(kept, name)


def _given(value: Any, place: Any) -> Document:
    """Read one entry of a map or a list. One with no id of its own goes by its source."""
    if isinstance(value, str):
        return Document(None, value)
    if isinstance(value, os.PathLike):
        return _from_file(Path(value), Path(value).as_posix())
    try:
        document = to_document(value)
    except (TypeError, ValueError) as problem:
        raise DatasetError(f"The corpus, at {place!r}: {problem}") from None
    sources = (id_text(document.metadata.get(key)) for key in _SOURCE_KEYS)
    return replace(document, id=document.id or next(filter(None, sources), None))


def _with_id(document: Document, key: Any) -> Document:
    document.id = id_text(key)
    return document


def _from_path(source: str | os.PathLike[str]) -> Corpus:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown user)
    if source == "" or not os.path.exists(path):  # noqa: PTH110 (Path's raises for a long name)
        shown = str(source)[:200]
        raise DatasetNotFound(f"There is no folder {shown!r} (in {Path.cwd()}). {_GIVE}")
    try:
        if (path / _BEIR_CORPUS).is_file():
            path /= _BEIR_CORPUS
        if path.is_dir():
            return _from_folder(path)
        if path.suffix.lower() == ".jsonl":
            return _collect(_from_beir(path), str(path))
        return _collect([_from_file(path, path.name)], str(path))
    except OSError as problem:
        raise DatasetError(
            f"{problem.filename or path} can't be read: {problem.strerror}. Check its "
            "permissions, and close any program that has it open."
        ) from problem


def _from_folder(folder: Path) -> Corpus:
    files = sorted(_files_in(folder))
    readable = [path for path in files if is_readable(path)]
    others = [path.name for path in files if not is_readable(path)]
    if not readable:
        found = f", only others such as {others[0]}" if others else ""
        raise DatasetError(
            f"{folder} holds no {FORMATS} file{found}. Save the documents in one of those "
            "formats, or give a map of id to text."
        )
    documents = (_from_file(path, path.relative_to(folder).as_posix()) for path in readable)
    corpus = _collect(documents, str(folder))
    if others:
        corpus.notes.append(
            f"The corpus leaves out {len(others):,} of the files in {folder}, such as "
            f"{others[0]}: only {FORMATS} is read."
        )
    return corpus


def _files_in(folder: Path) -> Iterator[Path]:
    """Every file at any depth, but for hidden ones and those behind a link to a folder."""

    def fail(problem: OSError) -> None:
        raise problem

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        paths = (Path(parent, name) for name in names if not _is_hidden(name))
        yield from (path for path in paths if path.is_file())


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__", "Thumbs.db")


def _from_file(path: Path, id_: str) -> Document:
    if not (path.is_file() and is_readable(path)):
        raise DatasetError(f"{path} is not a {FORMATS} file. {_GIVE}")
    return Document(unicodedata.normalize("NFC", id_), file_text(path))


def _from_beir(path: Path) -> Iterator[Document]:
    """A title is put before its text, since apps show a model either the text or both."""
    table = read_json(path, read_text(path)[0])
    for index, row in enumerate(table.rows):
        id_ = id_text(row.get("_id", row.get("id")))
        if id_ is None or not isinstance(text := row.get("text"), str):
            raise DatasetError(
                f"{path}, {table.position(index)} lacks an id or a text. Write each document like "
                '{"_id": "refunds", "text": "We refund any order."}.'
            )
        yield Document(id_, f"{row['title']}\n\n{text}" if row.get("title") else text)
