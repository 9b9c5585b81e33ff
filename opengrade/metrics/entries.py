"""Reading the built-in metrics of `metrics=[...]`: `"mrr"`, `"hit@3"` or `{"kind": ...}`."""

from collections.abc import Mapping, Sequence
from typing import Any

from opengrade.metrics.kinds import KINDS, SHORT_NAMES
from opengrade.metrics.options import is_number, suggest
from opengrade.models.catalog import MetricsSetEntry

DEFAULT_JUDGED = (
    "context_precision",
    "context_recall",
    "groundedness",
    "correctness",
    "answer_relevance",
)
RETRIEVAL_DEFAULTS = ("hit_at_k", "recall_at_k", "mrr")
DEFAULT_ENTRIES: tuple[MetricsSetEntry, ...] = (
    *(
        MetricsSetEntry(kind=kind, threshold=KINDS[kind].threshold, config={"k": 5})
        for kind in RETRIEVAL_DEFAULTS
    ),
    *(MetricsSetEntry(kind=kind, threshold=0.7, config={}) for kind in DEFAULT_JUDGED),
    MetricsSetEntry(kind="must_contain", threshold=1.0, config={"case_sensitive": False}),
    MetricsSetEntry(kind="latency", config={"max_ms": 5000}),
)

_KEYS = ("kind", "threshold", "config", "enabled")
_OTHER_LIBRARIES = {
    "faithfulness": "groundedness",
    "hallucination": "groundedness",
    "hit_rate": "hit_at_k",
    "f1": "token_f1",
    "equals": "exact_match",
}


def read_entry(written: str | Mapping[str, Any] | MetricsSetEntry) -> MetricsSetEntry:
    if isinstance(written, str):
        return MetricsSetEntry(kind=written)
    fields = dict(written)
    kind, threshold = fields.get("kind"), fields.get("threshold")
    if not isinstance(kind, str):
        raise ValueError(
            f"A metric written as a dict needs a 'kind' (its keys: {list(fields)}). "
            "For example: {'kind': 'hit_at_k', 'config': {'k': 3}}."
        )
    for key in fields:
        if key not in _KEYS:
            hint = suggest(key, _KEYS) or f" Settings go in 'config': {{{key!r}: ...}}."
            raise ValueError(f"The metric {kind!r} has an unknown key {key!r}.{hint}")
    if threshold is not None and not (is_number(threshold) and 0 <= threshold <= 1):
        raise ValueError(f"The threshold of {kind!r} must be from 0 to 1; got {threshold!r}.")
    if not isinstance(fields.get("config") or {}, Mapping):
        raise ValueError(f"The 'config' of {kind!r} must be a dict; got {fields['config']!r}.")
    return MetricsSetEntry(**fields)


def split_name(name: str) -> tuple[str, int | None]:
    """The kind and the cutoff in a name such as `hit@3`. Raises ValueError for an unknown one."""
    if name in KINDS:
        return name, None
    short, at, cutoff = name.partition("@")
    if at and (kind := SHORT_NAMES.get(short.lower().removesuffix("_at_k"))):
        if not (cutoff.isdecimal() and int(cutoff) >= 1):
            raise ValueError(
                f"The cutoff in {name!r} must be a whole number, 1 or more: write '{short}@5'. "
                "Only hit@all and recall@all have none."
            )
        return kind, int(cutoff)
    if name not in DEFAULT_JUDGED:
        _check_judged(name)
    return name, None


def _check_judged(name: str) -> None:
    from opengrade.metrics.judged import JUDGED_KINDS

    if name in JUDGED_KINDS:
        return
    known = [*KINDS, *JUDGED_KINDS]
    cutoff = "".join(filter(str.isdecimal, name)) or 5
    meant = (SHORT_NAMES | _OTHER_LIBRARIES).get(name.lower(), name)
    hint = suggest(meant, [*known, *(f"{short}@{cutoff}" for short in SHORT_NAMES)])
    raise ValueError(
        f"There is no metric {name!r}.{hint} The built-in ones: {', '.join(known)}, "
        "and retrieval metrics with a cutoff, such as 'ndcg@10'."
    )


def with_defaults(
    entry: MetricsSetEntry, defaults: Sequence[MetricsSetEntry], retrieval_k: int | None
) -> MetricsSetEntry:
    """The entry with the project's threshold and config where it has none, and its cutoff."""
    kind, cutoff = split_name(entry.kind)
    default = next(
        (other for name in (entry.kind, kind) for other in defaults if other.kind == name), entry
    )
    given = entry.config or {}
    config = dict((default.config or {}) if entry.config is None else given)
    if cutoff is not None and given.get("k", cutoff) != cutoff:
        raise ValueError(f"{entry.kind!r} names one cutoff and its config another. Keep one.")
    if cutoff is not None:
        config["k"] = cutoff
    elif retrieval_k is not None and "k" not in given and kind in SHORT_NAMES.values():
        config["k"] = retrieval_k
    threshold = default.threshold if entry.threshold is None else entry.threshold
    return MetricsSetEntry(kind=entry.kind, threshold=threshold, config=config)
