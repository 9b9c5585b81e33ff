"""Scores that version 0.1.0 made of answers that are read differently now.

It graded thoughts in `<think>` tags, and an empty answer like any other. An experiment with
neither would get the same scores today, so its metrics keep their identity.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from opengrade.metrics.texts import is_empty_answer
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.messages import has_reasoning
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.models.runs import Run
from opengrade.models.scores import MetricSpec


@dataclass(frozen=True, slots=True)
class AnswerFacts:
    """What an experiment's stored answers show."""

    has_thoughts: bool | None
    """None if the answers were not stored."""
    credited_empty: list[str]
    """The metrics of version 0.1.0 that gave an empty answer more than 0."""


def answer_facts(experiment: ExperimentResponse, runs: Sequence[Run]) -> AnswerFacts:
    """Look through the answers, where they were stored."""
    if CONTENT_NOTE in experiment.notes:
        return AnswerFacts(None, [])
    names = [spec.name for spec in experiment.metrics if has_old_reader(spec)]
    empty = [run for run in runs if run.has_output and is_empty_answer(run.output)] if names else []
    credited = [
        name for name in names if any(name in r.scores and r.scores[name].value for r in empty)
    ]
    return AnswerFacts(any(has_reasoning(str(run.output)) for run in runs), credited)


def has_old_reader(spec: MetricSpec) -> bool:
    """Whether it is a built-in answer metric that 0.1.0 scored. Only that version lacks `named`."""
    return spec.named is None and spec.aspect == "answer" and spec.kind != "custom"


def may_be_misread(
    spec: MetricSpec, mean: float | None, old: AnswerFacts, new: AnswerFacts
) -> bool:
    """Whether an old metric's scores may differ from those that the same answers get today."""
    if old.has_thoughts is not None:
        return old.has_thoughts or spec.name in old.credited_empty
    # The answers are gone. Thoughts fail these two, so a pass shows that the app wrote none.
    if spec.kind in ("exact_match", "json_schema") and not mean:
        return True
    # A pattern may have matched thoughts or an empty answer, and its scores wouldn't show it.
    return spec.kind == "regex" or bool(new.has_thoughts)


def may_hide_thoughts(spec: MetricSpec, old: AnswerFacts) -> bool:
    """Whether thoughts that nothing shows any more may have lowered an old metric's scores."""
    return has_old_reader(spec) and old.has_thoughts is None
