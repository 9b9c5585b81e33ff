"""Turning whatever a scorer returns, or raises, into labelled scores."""

import math
import reprlib
from asyncio import CancelledError
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from opengrade.concurrency.loops import resolved
from opengrade.metrics.scorer import Case, Scorer, Several
from opengrade.metrics.texts import is_empty_answer
from opengrade.models.answers import answer_text
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import plain
from opengrade.models.scores import (
    ERROR,
    FAIL,
    LACKS,
    PASS,
    SKIPPED,
    MetricSpec,
    Score,
    name_prefers_lower,
)
from opengrade.models.secrets import describe_error, scrub, scrub_text

_LABELS = frozenset({PASS, FAIL, SKIPPED, ERROR})
_NUMBERS = (bool, float, int)
_SKIPPED = Score(None, SKIPPED)
_NO_RESULT = "The task gave no result."
_FAILED = Score(0.0, FAIL, _NO_RESULT)
_NO_VALUE = Score(None, SKIPPED, _NO_RESULT)
_EMPTY = Score(0.0, FAIL, "The answer is empty.")
_EMPTY_NO_VALUE = Score(None, SKIPPED, _EMPTY.explanation)
_ALTERED = Score(
    None,
    ERROR,
    "A credential was hidden in the stored text that this metric reads. "
    "To score the real text, run the app again on the dataset's file.",
)


def grade(scorer: Scorer, case: Case) -> dict[str, Score]:
    """Score one run, and return the results by name. A failure of the scorer is an ERROR.

    Only `instant` scorers may be graded on a thread where tracing is not suppressed.
    """
    if case.altered and not scorer.lacks(case.item):
        return _grade_altered(scorer, case, case.altered)
    if scorer.spec.aspect == "answer" and _is_silent(scorer, case):
        return _grade_silence(scorer, case)
    return _grade_if_known(scorer, case)


def _grade_altered(scorer: Scorer, case: Case, altered: set[str]) -> dict[str, Score]:
    """Score a stored run in which a credential was hidden, unless the metric reads that part."""
    read: set[str] = set()
    unknown, case = {scorer.spec.name: _ALTERED}, replace(case, altered=None, fields_read=read)
    if scorer.spec.kind != "custom":
        return unknown if altered & scorer.parts_read(case.item) else grade(scorer, case)
    scores = grade(scorer, case)
    if "context" in read:  # it holds the documents too
        read.add("documents")
    # A function that gets no `Sample` may have read anything.
    return scores if read and altered.isdisjoint(read) else unknown


def _grade_if_known(scorer: Scorer, case: Case) -> dict[str, Score]:
    """A metric that needs documents is an ERROR where they are unknown."""
    if case.unknown_text and scorer.needs_texts and not scorer.lacks(case.item):
        return {scorer.spec.name: Score(None, ERROR, case.unknown_text)}
    if case.unknown_documents and scorer.reads_documents and not scorer.lacks(case.item):
        if scorer.prompts_suffice(case.item) and case.prompts():
            return _grade(scorer, case)
        # A user's function may never look at the documents, so it gets its chance.
        scores = {} if scorer.needs_documents else _grade(scorer, case)
        if any(score.value is not None for score in scores.values()):
            return scores
        return {scorer.spec.name: Score(None, ERROR, case.unknown_documents)}
    return _grade(scorer, case)


def _is_silent(scorer: Scorer, case: Case) -> bool:
    """Whether the answer is empty. A task may return nothing to a metric of the user's own."""
    output = case.output
    if type(output) is str and output and not output.isspace() and "<" not in output:
        return False
    if scorer.spec.kind == "custom" and not isinstance(answer_text(output), str):
        return False
    return not scorer.is_mapped and not isinstance(output, list) and is_empty_answer(output)


def _grade_silence(scorer: Scorer, case: Case) -> dict[str, Score]:
    """Score an empty answer as a crash, on every metric that reads it."""
    spec = scorer.spec
    if column := scorer.lacks(case.item):
        return {spec.name: _lacking(column)}
    if spec.kind != "custom":
        return {spec.name: _EMPTY}
    read: set[str] = set()
    scores = _grade_if_known(scorer, replace(case, fields_read=read))
    if read and "output" not in read:
        return scores
    if not spec.prefers_lower:
        return {spec.name: _EMPTY}
    # A user's count of faults may be there to count this one.
    return {name: s if s.label == FAIL else _EMPTY_NO_VALUE for name, s in scores.items()}


def _grade(scorer: Scorer, case: Case) -> dict[str, Score]:
    spec = scorer.spec
    try:
        if column := scorer.lacks(case.item):
            return {spec.name: _lacking(column)}
        result = scorer.score(case)
        if type(result) in _NUMBERS:
            return {spec.name: _label_number(result, spec)}
        if scorer.pace == "instant":
            return {spec.name: _label_builtin(result, spec)}
        return _read_results(resolved(result), spec)
    except (Exception, CancelledError) as error:
        return {spec.name: Score(None, ERROR, describe_error(error))}


def grade_failure(scorer: Scorer, item: DatasetItemResponse) -> Score:
    """Score a run that raised or never ran: 0, unless 0 would be a good score."""
    if column := scorer.lacks(item):
        return _lacking(column)
    return _without_result(scorer.spec)


def stands_in(score: Score) -> bool:
    """Whether a score was given in a scorer's place, and so shows nothing of its results' names."""
    return score.value is None or score is _EMPTY


def carry_over(score: Score, spec: MetricSpec) -> Score | None:
    """Turn a score under a scorer's own name into one for `spec`, another of its results.

    A failure or a skip holds for them all. A real score says nothing of the others.
    """
    if score is _FAILED or score is _NO_VALUE:
        return _without_result(spec)
    if score is _EMPTY:
        return _EMPTY_NO_VALUE if spec.prefers_lower else _EMPTY
    return score if score.value is None else None


def _without_result(spec: MetricSpec) -> Score:
    return _NO_VALUE if spec.prefers_lower else _FAILED


@cache
def _lacking(column: str) -> Score:
    return Score(None, SKIPPED, f"The item has no {column}.", {LACKS: column})


def _label_builtin(result: Any, spec: MetricSpec) -> Score:
    """Label a built-in's result. Its value is finite and its metadata plain already."""
    if type(result) is not Score:
        return read_score(result, spec)
    if result.label is None and result.value is not None:
        explanation = result.explanation and scrub_text(result.explanation)
        label = _label_number(result.value, spec).label
        return Score(result.value, label, explanation, result.metadata)
    return result if result.label is not None else read_score(result, spec)


def _read_results(result: Any, spec: MetricSpec) -> dict[str, Score]:
    if isinstance(result, Several):
        return {name: read_score(one, _spec_of_result(spec, name)) for name, one in result.items()}
    return {spec.name: read_score(result, spec)}


def _spec_of_result(spec: MetricSpec, name: str) -> MetricSpec:
    return spec if name_prefers_lower(name) == name_prefers_lower(spec.name) else spec.under(name)


def read_score(result: Any, spec: MetricSpec) -> Score:
    """Make a labelled Score of a number, a boolean, None, a Score or a dict with `score`."""
    if result is None:
        return _SKIPPED
    if isinstance(result, Score):
        return _clean_score(result, spec)
    if type(result) not in _NUMBERS and isinstance(result, Mapping) and "score" in result:
        read = result.get
        score = Score(result["score"], read("label"), read("explanation"), read("metadata", {}))
        return _clean_score(score, spec)
    return _label_number(result, spec)


def _label_number(result: Any, spec: MetricSpec) -> Score:
    number = result if type(result) in _NUMBERS else _as_float(result)
    score = _labelled(number, spec.name, spec.lower_is_better, spec.threshold)
    return score or Score(None, ERROR, _unusable(result))


@lru_cache(maxsize=256, typed=True)
def _labelled(
    number: float, name: str, lower: bool | None, threshold: float | None
) -> Score | None:
    """Label a number, or give None if it isn't finite. Most metrics repeat a few values.

    With no threshold only the bad end of 0..1 fails; a count has no such end. A name alone doesn't
    turn a boolean round: `latency_ok` and `no_errors` pass when true.
    """
    if not math.isfinite(value := _as_float(number)):
        return None
    if lower is None and type(number) is not bool:
        lower = name_prefers_lower(name)
    if not lower:
        passes = number != 0 if threshold is None else number >= threshold
    elif threshold is None:
        passes = number != 1 or type(number) is int
    else:
        passes = number <= threshold
    return Score(value + 0.0, PASS if passes else FAIL)  # -0.0 and 0.0 are one key


def _clean_score(score: Score, spec: MetricSpec) -> Score:
    explanation = None if score.explanation is None else scrub_text(plain(str(score.explanation)))
    metadata = scrub(plain(score.metadata)) if score.metadata else {}
    if not isinstance(metadata, dict):
        metadata = {"value": metadata}
    label = None if score.label is None else str(score.label).upper()
    if label in (SKIPPED, ERROR):
        return Score(None, label, explanation, metadata)
    if label is not None and label not in _LABELS:
        metadata["label"], label = plain(score.label), None
    if label is not None and spec.kind == "custom":
        spec.gives_labels = True
    value = score.value
    if value is None and label is not None:
        value = float((label == PASS) != spec.prefers_lower)
    graded = read_score(value, spec)
    if graded.value is None:
        return Score(None, graded.label, graded.explanation or explanation, metadata)
    if label is None or (label == PASS and spec.threshold is not None):
        label = graded.label
    if label == graded.label and explanation is None and not metadata:
        return graded
    return Score(graded.value, label, explanation, metadata)


def _as_float(result: Any) -> float:
    """NaN for what is no number."""
    try:
        return math.nan if isinstance(result, (str, bytes)) else float(result)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _unusable(result: Any) -> str:
    return scrub_text(
        f"The metric returned {reprlib.repr(result)}. Return a finite number, a boolean, None, "
        "a Score, or a dict with 'score'."
    )
