"""Steps in, a run out: its answer, documents, query and usage, in any framework."""

from dataclasses import dataclass, field
from typing import Any

from opengrade.evidence.documents import Choice, Chooser, answer_checksum
from opengrade.evidence.lists import (
    DocumentList,
    document_lists,
    ended,
    identity,
    is_returned,
    stages_of,
)
from opengrade.evidence.query import search_query
from opengrade.evidence.sources import returned_sources
from opengrade.evidence.tools import tool_calls_of
from opengrade.evidence.usage import USAGE_ATTRIBUTES, usage_of
from opengrade.models.answers import answer_text, stored_output
from opengrade.models.attributes import ANSWER_STEP
from opengrade.models.documents import Document, Stage
from opengrade.models.evidence import RunEvidence, Source
from opengrade.tracing.record import UNSET, RunRecord, Step


@dataclass(frozen=True, slots=True)
class Declared:
    """What the app or its user said about a run. Each wins over what the steps show."""

    documents: list[Document] | None = None
    query: str | None = None
    output: Any = UNSET
    answer_step: str | None = None


@dataclass(slots=True)
class Observation:
    """What one run shows by itself. `evidence.settle` adds what rests on other runs."""

    documents: list[Document] | None
    """What reached the answer. None if no retrieval was seen, or `source` says why not."""
    source: Source | None
    search_query: str | None
    output: Any = None
    stages: list[Stage] = field(default_factory=list)
    """The earlier lists, oldest first, each named for the step that produced it."""
    final_step: str | None = None
    """The step that produced `documents`; None if only the prompt shows them."""
    context: dict[str, Any] = field(default_factory=dict)
    """Tokens, cost and tool calls."""
    answer_calls: list[Step] = field(default_factory=list)
    evidence: RunEvidence | None = None

    @property
    def answer(self) -> str | None:
        """The text of the output."""
        return answer_text(self.output)


def observe(record: RunRecord) -> Observation:
    """Read a finished run, live or made from stored spans."""
    seen = _observe(record)
    # A run that only retrieves keeps no output, so other runs couldn't tell that it answered.
    is_unkept = isinstance(record.output, str) and record.steps and record.steps[0].output is UNSET
    if is_unkept and seen.evidence is None and seen.documents is None:
        seen.evidence = RunEvidence(output=answer_checksum(record.output))
    return seen


def _observe(record: RunRecord) -> Observation:
    steps = record.steps or []
    if not steps or (len(steps) == 1 and _is_bare(steps[0])):
        output = _output(steps) if steps else None
        source: Source | None = None if record.documents is None else "explicit"
        return Observation(record.documents, source, record.search_query, output)
    answer_step = (steps[0].attributes or {}).get(ANSWER_STEP)
    declared = Declared(record.documents, record.search_query, record.output, answer_step)
    return observe_steps(list(steps), declared)


def mark_answer_step(record: RunRecord, name: str) -> None:
    """Declare the step that answers, on the run's first step so that its spans keep it."""
    for root in (record.steps or [])[:1]:
        root.attributes = {**(root.attributes or {}), ANSWER_STEP: name}


def observe_steps(steps: list[Step], declared: Declared) -> Observation:
    """Read a run from its steps, which are in the order that they began. Changes none of them."""
    output = _output(steps, declared.output)
    searched = document_lists(steps)
    lists = searched or returned_sources(steps, output)
    chooser = Chooser(steps, lists, output, declared.answer_step)
    is_explicit = declared.documents is not None
    choice = chooser.declared(declared.documents or []) if is_explicit else chooser.choose()
    calls = [call.step for call in choice.calls]
    answered_at = max((step.start_ns for step in calls), default=None)
    query = declared.query
    if query is None:
        query = search_query(steps, lists, choice.documents or [], answered_at)
    earlier, final_step = _earlier_lists(lists, choice, answered_at)
    context = usage_of(steps)
    if tool_calls := tool_calls_of(steps, output):
        context["tool_calls"] = tool_calls
    if (evidence := chooser.evidence(choice)) is not None:
        evidence.only_returned = bool(lists) and all(is_returned(one.step) for one in searched)
    return Observation(
        choice.documents,
        choice.source,
        query,
        output,
        stages_of(earlier),
        final_step,
        context,
        calls,
        evidence,
    )


def _is_bare(step: Step) -> bool:
    """Whether a run's only step has nothing to read, as with most plain functions."""
    is_empty = step.documents is None and step.call is None and type(step.output) is not list
    return is_empty and USAGE_ATTRIBUTES.isdisjoint(step.attributes or ())


def _output(steps: list[Step], declared: Any = UNSET) -> Any:
    """What the run gave or, where that is not kept, what the last app called in it gave."""
    root = steps[0]
    if declared is not UNSET:
        return stored_output(declared)
    if root.output is not UNSET:
        return root.output
    outputs = [step.output for step in steps if step.parent is root][-1:]
    return next((output for output in outputs if output is not UNSET), None)


def _earlier_lists(
    lists: list[DocumentList], choice: Choice, answered_at: int | None
) -> tuple[list[DocumentList], str | None]:
    """The lists that came before the final one, and the step that first produced that."""
    if choice.documents is None:
        return lists, None
    if len(lists) == 1 and lists[0].documents is choice.documents:
        return [], lists[0].step.name
    keys = [identity(document) for document in choice.documents]
    same = [found.keys == keys for found in lists]
    if not any(same):
        before = [found for found in lists if not answered_at or ended(found.step) <= answered_at]
        return before or lists, None
    first = len(same) - 1 - same[::-1].index(True)
    while first and same[first - 1]:
        first -= 1
    return lists[:first], lists[first].step.name
