"""What a run's record says of its documents, its search query and its cost, in any framework."""

from dataclasses import dataclass, field
from typing import Any

from opengrade.evidence.final import Choice, choose
from opengrade.evidence.lists import Held, ancestors, ended, held_lists, identity, stages_of
from opengrade.evidence.usage import USAGE_ATTRIBUTES, usage_of
from opengrade.models.documents import Document, Stage
from opengrade.models.traces import RETRIEVAL_QUERY
from opengrade.tracing.record import RunRecord, Step


@dataclass(slots=True)
class Observation:
    documents: list[Document] | None
    """What reached the answer step; None when no retrieval was seen."""
    source: str | None
    """`explicit`, `prompt`, `last_list`, `inferred` or `unverified`."""
    stages: list[Stage]
    """The earlier lists, oldest first, each named for the step that produced it."""
    final_step: str | None
    """The step that produced `documents`; None if only the prompt shows them."""
    search_query: str | None
    context: dict[str, Any]
    answer_calls: list[Step] = field(default_factory=list)


def observe(record: RunRecord, *, answer_step: str | None = None) -> Observation:
    """Read a finished run. `answer_step` names the step that wrote the answer."""
    steps = record.steps or []
    if len(steps) == 1 and _is_bare(steps[0]):
        source = None if record.documents is None else "explicit"
        return Observation(record.documents, source, [], None, record.search_query, {})
    if answer_step is not None:
        mark_answer_step(record, answer_step)
    return observe_steps(record, list(steps))


def _is_bare(step: Step) -> bool:
    return step.documents is None and USAGE_ATTRIBUTES.isdisjoint(step.attributes or ())


def mark_answer_step(record: RunRecord, name: str) -> None:
    """Of a step that ran more than once, the last run gave the answer. No later call did."""
    steps = record.steps or []
    for named in [step for step in steps if step.name == name][-1:]:
        named.answers = True
        for step in steps:
            if step.call is not None and step.start_ns > ended(named):
                step.discarded = True


def observe_steps(record: RunRecord, steps: list[Step]) -> Observation:
    """Read a run as if it had only these steps."""
    lists = held_lists(steps)
    choice = _choice(record, steps, lists)
    query = record.search_query
    if query is None:
        query = _search_query(steps, lists, choice.documents if choice else [])
    if choice is None:
        return Observation(None, None, [], None, query, usage_of(steps))
    earlier, final_step = _history(lists, choice)
    return Observation(
        choice.documents,
        choice.source,
        stages_of(earlier),
        final_step,
        query,
        usage_of(steps),
        choice.calls,
    )


def _choice(record: RunRecord, steps: list[Step], lists: list[Held]) -> Choice | None:
    if record.documents is not None:
        return Choice(record.documents, "explicit")
    if lists:
        return choose(steps, lists)
    given = [s.input_documents for s in steps if s.answers and s.input_documents is not None]
    return Choice(given[-1], "last_list") if given else None


def _history(lists: list[Held], choice: Choice) -> tuple[list[Held], str | None]:
    """The lists that came before the final one, and the step that first produced that."""
    if len(lists) == 1 and lists[0].documents is choice.documents:
        return [], lists[0].step.name
    keys = [identity(document) for document in choice.documents]
    same = [held.keys == keys for held in lists]
    if not any(same):
        start = max((step.start_ns for step in choice.calls), default=None)
        return [held for held in lists if not start or ended(held.step) <= start] or lists, None
    first = len(same) - 1 - same[::-1].index(True)
    while first and same[first - 1]:
        first -= 1
    return lists[:first], lists[first].step.name


def _search_query(steps: list[Step], lists: list[Held], final: list[Document]) -> str | None:
    """The query of the last search that found all the documents, else of the top one's finder."""
    found: dict[Step, list[Held]] = {}
    for held in lists:
        if (search := _outermost_search(held.step)) is not None:
            found.setdefault(search, []).append(held)
    searches = sorted(found, key=lambda step: step.start_ns)
    if len(searches) > 1 and final:
        wanted = [_loosely(document) for document in final]
        ranks = {search: _ranks(found[search]) for search in searches}
        with_all = [search for search in searches if ranks[search].keys() >= set(wanted)]
        with_top = [search for search in searches if wanted[0] in ranks[search]]
        # By rank first, since searches made side by side start in any order.
        with_top.sort(key=lambda search: ranks[search][wanted[0]])
        searches = with_all or with_top[:1] or searches
    searches = searches or [step for step in steps if step.kind == "RETRIEVER"]
    return _query(searches[-1]) if searches else None


def _ranks(lists: list[Held]) -> dict[Any, int]:
    return {
        _loosely(document): rank
        for held in lists
        for rank, document in reversed(list(enumerate(held.documents)))
    }


def _loosely(document: Document) -> Any:
    return document.id or identity(document)


def _outermost_search(step: Step) -> Step | None:
    """A retriever's query is preferred to that of the tool around it, which may have changed it."""
    around = list(ancestors(step))[::-1]
    stated = (outer for outer in around if RETRIEVAL_QUERY in (outer.attributes or ()))
    retrievers = (
        outer for outer in around if outer.kind == "RETRIEVER" and outer.query is not None
    )
    tools = (outer for outer in around[::-1] if outer.kind == "TOOL" and outer.query is not None)
    return next(stated, None) or next(retrievers, None) or next(tools, None)


def _query(step: Step) -> str | None:
    query = (step.attributes or {}).get(RETRIEVAL_QUERY, step.query)
    return query if isinstance(query, str) else None
