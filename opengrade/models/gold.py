"""Fingerprints of an item's gold, which tell whether two rows ask for the same answer.

A fingerprint is a hash of all the gold, then one of each part, joined by colons. Version 1 of the
export holds the first alone, so how that is computed must never change. Add new parts at the end.
"""

from collections.abc import Collection, Mapping
from typing import Any, Literal
from zlib import crc32

from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import digest, dumps_briefly

GoldPart = Literal["reference", "documents", "phrases", "answerable", "tools"]
_PARTS: dict[GoldPart, tuple[str, ...]] = {
    "reference": ("expected_output",),
    "documents": ("expected_doc_ids", "expected_passages"),
    "phrases": ("must_contain",),
    "answerable": ("answerable", "expected_refusal"),
    "tools": ("expected_tools",),
}
_IN_WHOLE = (*_PARTS["documents"], *_PARTS["phrases"], *_PARTS["answerable"])
_PLACES = {part: place for place, part in enumerate(_PARTS, 1)}
_PART_OF = {key: part for part, keys in _PARTS.items() for key in keys}
_NO_PARTS = [""] * len(_PARTS)


def gold_fingerprint(item: DatasetItemResponse) -> str:
    """Hash the item's gold, as a whole and part by part."""
    if item.hidden_gold:
        return item.hidden_gold
    metadata = item.metadata
    gold = {key: metadata[key] for key in _IN_WHOLE if key in metadata} if metadata else {}
    if "expected_doc_ids" in gold:
        gold["expected_doc_ids"] = _grades(gold["expected_doc_ids"])
    hashes = [digest([item.expected_output, gold])[:16], *_NO_PARTS]
    if item.expected_output is not None:
        gold["expected_output"] = item.expected_output
    if "expected_tools" in metadata:
        gold["expected_tools"] = metadata["expected_tools"]
    for part in map(_PART_OF.__getitem__, gold):
        hashes[_PLACES[part]] = _short_hash(list(map(gold.get, _PARTS[part])))
    return ":".join(hashes)


def is_same_gold(ours: str, theirs: str, parts: Collection[GoldPart] | None = None) -> bool:
    """Compare two fingerprints on some parts. The whole decides for None, or if one lacks them."""
    one, other = ours.split(":"), theirs.split(":")
    known = min(len(one), len(other))
    if parts is None or any(_PLACES[part] >= known for part in parts):
        return one[:known] == other[:known]
    return all(one[_PLACES[part]] == other[_PLACES[part]] for part in parts)


def _grades(ids: Any) -> dict[str, float]:
    """The gold ids as they were written, whatever scoring makes of them."""
    if isinstance(ids, Mapping):
        return {str(id_): float(grade) for id_, grade in ids.items() if grade > 0}
    return dict.fromkeys(map(str, ids or ()), 1.0)


def _short_hash(values: list[Any]) -> str:
    return crc32(dumps_briefly(values, sort_keys=True)).to_bytes(4).hex()
