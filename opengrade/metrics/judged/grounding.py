"""Whether the documents back the answer."""

from dataclasses import replace
from typing import Any

from opengrade.judge.questions import SCORE, Verdict, Verdicts
from opengrade.metrics.context import with_context
from opengrade.metrics.judged import prompts
from opengrade.metrics.judged.review import (
    ONE_TO_FIVE,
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
from opengrade.metrics.texts import text_to_grade
from opengrade.models.scores import Score

_VERDICTS = ("supported", "unsupported", "contradicted", "no_claim")
_NO_CLAIMS = skipped("The answer makes no claim.")
_NOTHING_RETRIEVED = "Nothing was retrieved."


def groundedness(case: Case, config: Config) -> Review | Score:
    """The share of the answer's claims that the documents support. Skipped if it makes none.

    Whatever else the answer prompts were given counts as one more document.
    """
    case = with_context(case)
    answer = text_to_grade(case.output)
    claims = parts(answer, "S", config["max_claims"])
    if skip := without_documents(case) or (None if claims else _NO_CLAIMS):
        return skip
    pieces = conversation(case) | documents(case.documents or [])
    if config["method"] == "rubric":
        return _by_rubric(pieces | {"answer": answer}, has_documents=bool(case.documents))

    def conclude(verdicts: Verdicts) -> Score:
        if not case.documents:
            verdicts = {label: _with_no_source(verdict) for label, verdict in verdicts.items()}
        return _share_supported(findings(claims, verdicts))

    pieces["answer"] = listed(claims)
    return Review(prompts.GROUNDEDNESS, pieces, dict.fromkeys(claims, _VERDICTS), conclude)


def _with_no_source(verdict: Verdict) -> Verdict:
    return verdict if verdict.choice == "no_claim" else Verdict("unsupported", _NOTHING_RETRIEVED)


def _share_supported(found: list[dict[str, Any]]) -> Score:
    claims = [part for part in found if part["verdict"] != "no_claim"]
    if not claims:
        return _NO_CLAIMS
    faults = [claim for claim in claims if claim["verdict"] != "supported"]
    supported = len(claims) - len(faults)
    explanation = explain(f"The documents support {supported} of {len(claims)} claims.", faults)
    return Score(supported / len(claims), None, explanation, {"claims": claims})


def _by_rubric(pieces: Pieces, *, has_documents: bool) -> Review:
    review = graded(prompts.GROUNDEDNESS_RUBRIC, pieces)

    def conclude(verdicts: Verdicts) -> Score:
        if verdicts[SCORE].choice == 0:
            return _NO_CLAIMS
        return review.conclude(
            verdicts if has_documents else {SCORE: Verdict(1, _NOTHING_RETRIEVED)}
        )

    return replace(review, choices={SCORE: (*ONE_TO_FIVE, 0)}, conclude=conclude)
