"""The table of built-in metrics that need no LLM."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from opengrade.metrics import answers, ranking, resources, retrieval, tools
from opengrade.metrics.options import REQUIRED, Option, count, limit, phrase, settle, switch
from opengrade.metrics.scorer import Case, Scorer
from opengrade.metrics.texts import lacks_reference
from opengrade.models.items import DatasetItemResponse
from opengrade.models.scores import Aspect, MetricSpec
from opengrade.models.tools import lacks_expected_tools

DEFAULT_K = 5


def _lacks_nothing(item: DatasetItemResponse) -> None:
    return None


class Kind(NamedTuple):
    build: Callable[..., Callable[[Case], Any]]
    """Takes the settings by name."""
    options: Mapping[str, Option] = {}
    lacks: Callable[[DatasetItemResponse], str | None] = _lacks_nothing
    aspect: Aspect = "answer"
    threshold: float | None = None
    prompts_suffice: Callable[[DatasetItemResponse], bool] = lambda item: False


def _uncut(measure: retrieval.Measure) -> Kind:
    build = partial(retrieval.over_all, measure)
    return Kind(
        build, {}, retrieval.lacks_gold, "retrieval", 0.8, prompts_suffice=retrieval.has_quotes
    )


def _ranked(measure: retrieval.Measure, threshold: float | None = None) -> Kind:
    build = partial(retrieval.at_cutoff, measure)
    return Kind(build, {"k": count(DEFAULT_K)}, retrieval.lacks_gold, "retrieval", threshold)


def _budget(key: str, setting: str, default: float = REQUIRED) -> Kind:
    return Kind(
        lambda **config: resources.within(key, config[setting]),
        {setting: limit(default)},
        aspect="resource",
    )


def _json_schema(schema: dict[str, Any]) -> Callable[[Case], Any]:
    from opengrade.metrics.schema import json_schema

    return json_schema(schema)


def _lacks_phrases(item: DatasetItemResponse) -> str | None:
    return None if answers.required_phrases(item) else "must_contain"


KINDS: dict[str, Kind] = {
    "hit_at_k": _ranked(ranking.hit, 0.8),
    "recall_at_k": _ranked(ranking.recall, 0.8),
    "hit@all": _uncut(ranking.hit),
    "recall@all": _uncut(ranking.recall),
    "precision_at_k": _ranked(ranking.precision),
    "mrr": _ranked(ranking.reciprocal_rank, 0.5),
    "map": _ranked(ranking.average_precision),
    "ndcg": _ranked(ranking.ndcg),
    # Every score passes a threshold of 0: this one informs, and fails no item.
    "evidence_share": Kind(
        retrieval.evidence_share, {"k": count(DEFAULT_K)}, retrieval.lacks_quotes, "retrieval", 0.0
    ),
    "exact_match": Kind(answers.exact_match, {"case_sensitive": switch(True)}, lacks_reference),
    "contains": Kind(
        answers.contains,
        {"substring": phrase(None), "case_sensitive": switch(True)},
        lacks_reference,
    ),
    "must_contain": Kind(
        answers.must_contain, {"case_sensitive": switch(False)}, _lacks_phrases, threshold=1.0
    ),
    "regex": Kind(answers.regex, {"pattern": phrase(), "ignore_case": switch(False)}),
    "json_schema": Kind(
        _json_schema,
        {
            "schema": Option(
                REQUIRED, lambda value: isinstance(value, Mapping), "a JSON Schema dict"
            )
        },
    ),
    "token_f1": Kind(answers.token_f1, lacks=lacks_reference),
    "token_recall": Kind(answers.token_recall, lacks=lacks_reference, threshold=0.5),
    "context_overlap": Kind(
        answers.context_overlap, threshold=0.5, prompts_suffice=lambda item: True
    ),
    "latency": _budget("latency_ms", "max_ms", 5000),
    "token_usage": _budget("total_tokens", "max_tokens"),
    "cost": _budget("cost_usd", "max_usd"),
    "tool_call_success": Kind(tools.tool_call_success, aspect="tools"),
    "tool_match": Kind(
        tools.tool_match,
        {"ordered": switch(False), "allow_extra": switch(False)},
        lacks_expected_tools,
        "tools",
        1.0,
    ),
}

REVISIONS = {
    "contains": 2,
    "must_contain": 2,
    "token_f1": 2,
    "context_overlap": 2,
    "citation_accuracy": 2,
    "context_precision": 2,
    "context_recall": 2,
    "groundedness": 2,
    "tool_call_success": 2,
}
"""Raise a kind's number when its meaning changes. Any other kind is at 1."""

SHORT_NAMES = {
    "hit": "hit_at_k",
    "recall": "recall_at_k",
    "precision": "precision_at_k",
    "mrr": "mrr",
    "map": "map",
    "ndcg": "ndcg",
    "evidence_share": "evidence_share",
}
"""What may stand before the `@` of `hit@3`."""


def builtin_scorer(
    kind: str, *, name: str, threshold: float | None, config: Mapping[str, Any]
) -> Scorer:
    row = KINDS[kind]
    settings = settle(name, row.options, config)
    spec = MetricSpec(
        name=name,
        kind=kind,
        aspect=row.aspect,
        threshold=row.threshold if threshold is None else threshold,
        config=settings,
        lower_is_better=False,
    )
    return Scorer(
        spec,
        row.build(**settings),
        lacks=_lacks_nothing if settings.get("substring") else row.lacks,
        prompts_suffice=row.prompts_suffice,
        reads_documents=row.aspect == "retrieval" or kind == "context_overlap",
    )
