"""Metrics that compare the answer or the documents with the references.

Several references are alternatives: each is scored alone, and the best one counts.
"""

from collections.abc import Mapping
from typing import Any

from opengrade.judge.questions import Choice, Verdicts
from opengrade.metrics.judged import prompts
from opengrade.metrics.judged.review import (
    Config,
    Pieces,
    Review,
    conversation,
    documents,
    explain,
    findings,
    graded,
    listed,
    parts,
    skipped,
    without_documents,
)
from opengrade.metrics.scorer import Case
from opengrade.metrics.texts import as_text, references, text_to_grade
from opengrade.models.scores import Score

MAX_CLAIMS = 30
_CREDIT = {"covered": 1.0, "partly": 0.5, "missing": 0.0}
_NOTHING_RETRIEVED = Score(0.0, None, "Nothing was retrieved.")
EMPTY_ANSWER = Score(0.0, None, "The answer is empty.")


class _Facts:
    """The item's references, each split into labelled parts."""

    def __init__(self, case: Case, most: int) -> None:
        self._references = [
            parts(text, f"R{n}_", most) or {f"R{n}_1": text}
            for n, text in enumerate(_whole(case).values(), 1)
        ]
        self.pieces = {f"reference-R{n}": listed(r) for n, r in enumerate(self._references, 1)}

    def choices(self, *verdicts: str) -> dict[str, tuple[Choice, ...]]:
        return {
            label: verdicts if len(reference) == 1 else (*verdicts, "no_fact")
            for reference in self._references
            for label in reference
        }

    def best(self, verdicts: Verdicts, subject: str) -> Score:
        scores = [_covered(findings(facts, verdicts), subject) for facts in self._references]
        return max(scores, key=lambda score: -1 if score.value is None else score.value)


def correctness(case: Case, config: Config) -> Review | Score:
    """The share of a reference's facts that the answer covers; 0 if it contradicts one."""
    answer = text_to_grade(case.output)
    if not answer.strip():
        return EMPTY_ANSWER
    if config["method"] == "rubric":
        pieces = conversation(case) | _whole(case) | {"answer": answer}
        return graded(prompts.CORRECTNESS_RUBRIC, pieces)
    facts = _Facts(case, config["max_claims"])
    claims = parts(answer, "S", config["max_claims"]) if config["scoring"] == "f1" else {}
    task = prompts.CORRECTNESS + prompts.NO_FACT + (prompts.CORRECTNESS_OF_ANSWER if claims else "")
    choices = facts.choices(*_CREDIT, "contradicted")
    choices |= dict.fromkeys(claims, ("in_reference", "extra", "no_claim"))

    def conclude(verdicts: Verdicts) -> Score:
        recall = facts.best(verdicts, "The answer covers")
        return _f1(recall, findings(claims, verdicts)) if claims else recall

    pieces = conversation(case) | facts.pieces | {"answer": listed(claims) or answer}
    return Review(task, pieces, choices, conclude)


def context_recall(case: Case, config: Config) -> Review | Score:
    """The share of a reference's facts that the documents hold."""
    if not case.documents or without_documents(case):
        return without_documents(case) or _NOTHING_RETRIEVED
    pieces = conversation(case) | documents(case.documents)
    if config["method"] == "rubric":
        return graded(prompts.CONTEXT_RECALL_RUBRIC, pieces | _whole(case))
    facts = _Facts(case, config["max_claims"])
    return Review(
        prompts.CONTEXT_RECALL + prompts.NO_FACT,
        pieces | facts.pieces,
        facts.choices(*_CREDIT),
        lambda verdicts: facts.best(verdicts, "The documents cover"),
    )


def context_precision(case: Case, config: Config) -> Review | Score:
    """The mean of the precision at the rank of each relevant document; 0 if there is none."""
    if not case.documents or without_documents(case):
        return without_documents(case) or _NOTHING_RETRIEVED
    ranked = {f"D{rank}": one for rank, one in enumerate(case.documents[: config["k"]], 1)}
    pieces = conversation(case) | documents(list(ranked.values()))
    if config["method"] == "rubric":
        return graded(prompts.CONTEXT_PRECISION_RUBRIC, pieces | _whole(case))
    # Laid out as for context_recall, so that the two can share a request.
    pieces |= _Facts(case, MAX_CLAIMS).pieces
    choices = dict.fromkeys(ranked, ("relevant", "irrelevant"))
    return Review(prompts.CONTEXT_PRECISION, pieces, choices, lambda v: _precision(ranked, v))


def _whole(case: Case) -> Pieces:
    return {f"reference-R{n}": as_text(one) for n, one in enumerate(references(case.item), 1)}


def _covered(found: list[dict[str, Any]], subject: str) -> Score:
    facts = [part for part in found if part["verdict"] != "no_fact"]
    if not facts:
        return skipped("The reference states no fact.")
    if conflicts := [fact for fact in facts if fact["verdict"] == "contradicted"]:
        explanation = explain("The answer contradicts the reference.", conflicts)
        return Score(0.0, None, explanation, {"claims": facts})
    credit = sum(_CREDIT[fact["verdict"]] for fact in facts)
    faults = [fact for fact in facts if fact["verdict"] != "covered"]
    explanation = explain(f"{subject} {credit:g} of {len(facts)} reference facts.", faults)
    return Score(credit / len(facts), None, explanation, {"claims": facts})


def _f1(recall: Score, found: list[dict[str, Any]]) -> Score:
    if not recall.value:
        return recall
    claims = [part for part in found if part["verdict"] != "no_claim"]
    extra = [claim for claim in claims if claim["verdict"] == "extra"]
    precision = 1 - len(extra) / len(claims) if claims else 0.0
    summary = f"{recall.explanation} {len(extra)} of its {len(claims)} claims go beyond them."
    details = {"recall": recall.value, "precision": precision, "answer_claims": claims}
    value = 2 * precision * recall.value / (precision + recall.value)
    return Score(value, None, explain(summary, extra), recall.metadata | details)


def _precision(ranked: Mapping[str, Mapping[str, Any]], verdicts: Verdicts) -> Score:
    found = [
        {"rank": rank, "verdict": verdicts[label].choice, "reason": verdicts[label].reason}
        for rank, label in enumerate(ranked, 1)
    ]
    ranks = [rank for rank, label in enumerate(ranked, 1) if verdicts[label].choice == "relevant"]
    value = sum(hits / rank for hits, rank in enumerate(ranks, 1)) / len(ranks) if ranks else 0.0
    where = f", at rank {', '.join(map(str, ranks))}" if ranks else ""
    explanation = f"Relevant documents: {len(ranks)} of {len(ranked)}{where}."
    return Score(value, None, explanation, {"documents": found})
