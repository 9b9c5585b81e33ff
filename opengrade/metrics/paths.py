"""Matching gold ids that are paths or URLs with the sources of retrieved documents.

Slashes, case, Unicode form, a fragment and a last slash don't matter, and a name matches a source
that ends in it. Numbered pieces of one file stay apart. Any other id matches only the same text.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

Contested = Mapping[str, Sequence[str]]
"""For each gold id that several sources end in, those that it may mean."""

_PATH_LIKE = re.compile(r"[/\\]|\w\.(?:[^\W\d_][^\W_]{0,7}|7z)(?:#|$)")
_SLASHES = re.compile(r"[/\\]")


class Location(NamedTuple):
    """A path or a URL, without the differences that don't matter."""

    parts: tuple[str, ...]
    piece: str
    """A file's fragment if it has a number, as in `guide.md#3`. A URL has none."""

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    def ends_in(self, name: "Location") -> bool:
        """Whether `name` is the end of this path, and names no other piece of the file."""
        if self.piece and name.piece and self.piece != name.piece:
            return False
        return self.parts[-len(name.parts) :] == name.parts


@lru_cache(maxsize=65536)
def locate(id_: str) -> Location | None:
    """Read an id as a path or a URL. None if it has neither a slash nor a file's ending."""
    if not _PATH_LIKE.search(id_):
        return None
    path, mark, fragment = unicodedata.normalize("NFC", id_).casefold().rpartition("#")
    # The mark in `c#/intro.md` or `invoice #3.pdf` is part of the name.
    if not mark or not _PATH_LIKE.search(path) or _PATH_LIKE.search(fragment):
        path, fragment = path + mark + fragment, ""
    if "://" in path:
        path, fragment = unicodedata.normalize("NFC", unquote(path)).casefold(), ""
    parts = tuple(part for part in _SLASHES.split(path) if part not in ("", "."))
    piece = fragment if any(map(str.isdigit, fragment)) else ""
    return Location(parts, piece) if parts else None


class GoldIds:
    """Some gold ids, and which of them a retrieved id means."""

    def __init__(self, gold: Collection[str], contested: Contested | None = None) -> None:
        self._gold, self._contested = gold, contested or {}
        self._by_last_part: dict[str, list[tuple[str, Location]]] = {}
        for id_ in gold:
            if location := locate(id_):
                self._by_last_part.setdefault(location.parts[-1], []).append((id_, location))

    @property
    def has_paths(self) -> bool:
        return bool(self._by_last_part)

    def meant_by(self, id_: str | None) -> list[str]:
        """The gold ids that a retrieved id matches: the same text first, then the longest."""
        if id_ is None:
            return []
        exact = [id_] if id_ in self._gold else []
        if not self._by_last_part or (source := locate(id_)) is None:
            return exact
        near = [
            (-len(name.parts), gold)
            for gold, name in self._by_last_part.get(source.parts[-1], ())
            if gold != id_
            and source.ends_in(name)
            and source.path in self._contested.get(gold, [source.path])
        ]
        return exact + [gold for _, gold in sorted(near)]

    def respell(self, ids: Iterable[str | None]) -> list[str | None]:
        """The retrieved ids, with each that matches gold written as the gold is."""
        if not self._by_last_part:
            return list(ids)
        return [next(iter(self.meant_by(id_)), id_) for id_ in ids]


def contested_among(sources: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
    """Keep the gold ids that several paths matched. A path that is the whole id wins."""
    contested = {}
    for gold, paths in sources.items():
        if len(paths) > 1 and (name := locate(gold)):
            contested[gold] = [name.path] if name.path in paths else sorted(paths)[:3]
    return contested


def why_ambiguous(gold: Iterable[str], contested: Contested) -> str | None:
    """The error of an item whose gold names more than one source."""
    for id_ in gold:
        if len(paths := contested.get(id_, ())) > 1:
            return (
                f"The gold id {id_!r} matches several sources: {', '.join(map(repr, paths))}. "
                "Write enough of its path to tell them apart."
            )
    return None
