"""The built-in judged metrics: their settings, their defaults, and what each needs of an item."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from opengrade.judge import JudgeSession
from opengrade.metrics.judged import answering, citations, coverage, grounding, prompts
from opengrade.metrics.judged.panel import Member, Panel
from opengrade.metrics.judged.review import Config, Reviewer, judge_identity, scoring
from opengrade.metrics.options import Option, count, is_number, phrase, settle, switch
from opengrade.metrics.scorer import Scorer
from opengrade.metrics.texts import lacks_reference
from opengrade.models.items import DatasetItemResponse, is_unanswerable
from opengrade.models.scores import Aspect, MetricSpec


@dataclass(frozen=True)
class JudgedKind:
    reviewer: Reviewer
    options: Mapping[str, Option]
    threshold: float = 0.7
    aspect: Aspect = "answer"
    lacks: Callable[[DatasetItemResponse], str | None] = lambda item: None
    reads_documents: bool = False
    prompts_suffice: Callable[[DatasetItemResponse], bool] = lambda item: False


def _one_of(*choices: str) -> Option:
    return Option(choices[0], lambda value: value in choices, " or ".join(map(repr, choices)))


def _up_to(most: float) -> Option:
    return Option(None, lambda value: is_number(value) and 0 <= value <= most, f"from 0 to {most}")


def _is_pattern(value: Any) -> bool:
    try:
        return isinstance(value, str) and not re.compile(value).match("")
    except re.error:
        return False


def _are_phrases(value: Any) -> bool:
    texts = value if isinstance(value, list | tuple) else ()
    return bool(texts) and all(isinstance(text, str) and re.search(r"\w", text) for text in texts)


def _lacks_answer(item: DatasetItemResponse) -> str | None:
    """Declining an unanswerable item is right, and there is nothing to retrieve for it."""
    return "answerable question" if is_unanswerable(item) else None


def _lacks_answer_to_find(item: DatasetItemResponse) -> str | None:
    return _lacks_answer(item) or lacks_reference(item)


_MODEL = {"model": phrase(None), "temperature": _up_to(2)}
_METHODS = _MODEL | {"method": _one_of("claims", "rubric")}
_CLAIMS = _METHODS | {"max_claims": count(coverage.MAX_CLAIMS)}
_RUBRIC = _MODEL | {"method": _one_of("rubric")}
_CITATIONS = _MODEL | {
    "pattern": Option(None, _is_pattern, "a regular expression that matches a citation"),
    "require_citations": switch(True),
    "min_coverage": _up_to(1),
}
_REFUSAL = _MODEL | {
    "method": _one_of("llm", "phrases"),
    "refusal_phrases": Option(None, _are_phrases, "a list of phrases"),
}
_of_context = partial(
    JudgedKind, aspect="retrieval", lacks=_lacks_answer_to_find, reads_documents=True
)

JUDGED_KINDS: dict[str, JudgedKind] = {
    "context_precision": _of_context(coverage.context_precision, _METHODS | {"k": count(None)}),
    "context_recall": _of_context(coverage.context_recall, _CLAIMS),
    "groundedness": JudgedKind(
        grounding.groundedness, _CLAIMS, reads_documents=True, prompts_suffice=lambda item: True
    ),
    "correctness": JudgedKind(
        coverage.correctness, _CLAIMS | {"scoring": _one_of("recall", "f1")}, lacks=lacks_reference
    ),
    "answer_relevance": JudgedKind(answering.answer_relevance, _RUBRIC, lacks=_lacks_answer),
    "citation_accuracy": JudgedKind(
        citations.citation_accuracy,
        _CITATIONS,
        reads_documents=True,
        prompts_suffice=lambda item: True,
    ),
    "refusal": JudgedKind(answering.refusal, _REFUSAL, threshold=1.0),
    "query_rewrite_faithfulness": JudgedKind(
        answering.query_rewrite_faithfulness, _RUBRIC, aspect="retrieval"
    ),
    "conversation_consistency": JudgedKind(
        answering.conversation_consistency, _RUBRIC, lacks=answering.lacks_assistant_turn
    ),
}


def needs_judge(kind: str, config: Config | None) -> bool:
    return kind in JUDGED_KINDS and not (kind == "refusal" and _uses_phrases(config or {}))


def judged_scorer(
    kind: str,
    *,
    name: str,
    threshold: float | None,
    config: Config | None,
    session: JudgeSession | None,
    panel: Panel | None,
) -> Scorer:
    """Make a judged metric's scorer. Raises ValueError for a config that is wrong.

    A threshold of None is the kind's own. A metric that reads the documents joins the `panel`.
    """
    judged = JUDGED_KINDS[kind]
    settings = _settle(kind, config or {})
    threshold = judged.threshold if threshold is None else threshold
    spec = MetricSpec(
        name=name, kind=kind, aspect=judged.aspect, threshold=threshold, config=settings
    )
    if not needs_judge(kind, settings):
        return Scorer(spec, partial(answering.refusal_by_phrases, config=settings))
    if session is None or panel is None:
        raise ValueError(f"The metric {name!r} needs a judge: Opengrade(judge=Judge('a model')).")
    told = [
        text for key, text in vars(prompts).items() if key.startswith((kind.upper(), "NO_FACT"))
    ]
    ask = None
    if judged.reads_documents:
        told += [prompts.PREAMBLE_FOR_DOCUMENTS, prompts.TASK_AFTER_DOCUMENTS]
        ask = panel.join(Member(judged.reviewer, settings, judged.lacks))
    spec.judge = judge_identity(session, settings, told)
    score = scoring(judged.reviewer, settings, session, ask)
    return Scorer(
        spec,
        score,
        "remote",
        judged.lacks,
        judged.reads_documents,
        prompts_suffice=judged.prompts_suffice,
    )


def _uses_phrases(config: Config) -> bool:
    method = config.get("method")
    return method == "phrases" or (method is None and config.get("refusal_phrases") is not None)


def _settle(kind: str, config: Config) -> dict[str, Any]:
    if kind == "refusal" and _uses_phrases(config):
        config = {**config, "method": "phrases"}
    options = JUDGED_KINDS[kind].options
    settings = settle(kind, options, config)
    method = settings.get("method", "")
    idle = {"rubric": ("max_claims", "scoring"), "phrases": (*_MODEL,), "llm": ("refusal_phrases",)}
    for key in idle.get(method, ()):
        if key in options and settings[key] != options[key].default:
            raise ValueError(f"{key!r} of the metric {kind!r} has no use with method {method!r}.")
    return settings
