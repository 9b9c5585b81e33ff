"""Putting a failed run at the earliest stage that failed, or at none where that can't be told."""

import math
from collections.abc import Mapping, Sequence

from opengrade.metrics.ids import IdField
from opengrade.metrics.paths import Contested, GoldIds
from opengrade.metrics.retrieval import goes_by_quotes
from opengrade.models.conversations import is_follow_up
from opengrade.models.documents import OWN_ID, Document, Stage
from opengrade.models.items import (
    DatasetItemResponse,
    gold_grades,
    gold_groups,
    gold_quotes,
    is_unanswerable,
)
from opengrade.models.runs import Diagnosis, Run
from opengrade.models.scores import ERROR, FAIL, PASS, MetricSpec

_QUOTES = "quotes"
_UNNAMED_STEP = "the code that builds the prompt"
_FIND_EVIDENCE = frozenset({"hit_at_k", "recall_at_k", "mrr", "context_recall"})
"""The kinds whose pass shows that the evidence reached the answer."""
Finding = tuple[Diagnosis | None, str | None]
Ranks = dict[str, int | None]


def find_sightings(
    item: DatasetItemResponse, stages: Sequence[Stage], final_step: str | None, ids: IdField
) -> dict[str, dict[str, str]]:
    """`Run.sightings`: for each piece of gold in an earlier list, the step after its last one."""
    sightings: dict[str, dict[str, str]] = {OWN_ID: {}}
    grades, quotes = gold_grades(item), gold_quotes(item)
    gold = GoldIds(grades)
    for position, stage in enumerate(stages):
        # A later retriever is a search of its own, not something done to this list.
        later = (step.name for step in stages[position + 1 :] if step.kind != "RETRIEVER")
        after = next(later, final_step or _UNNAMED_STEP)
        for document in stage.documents if grades else ():
            for field, id_ in ids.candidates(document):
                for gold_id in gold.meant_by(id_):
                    sightings.setdefault(field, {})[gold_id] = after
        if quotes:
            ranks = _quote_ranks(quotes, stage.documents)
            found = {str(index): after for index, rank in enumerate(ranks) if rank}
            sightings.setdefault(_QUOTES, {}).update(found)
    return sightings


def _quote_ranks(quotes: Sequence[str], documents: Sequence[Document]) -> Sequence[int | None]:
    from opengrade.metrics.quotes import locate_quotes

    return locate_quotes(quotes, [document.text for document in documents]).ranks


def diagnose(
    item: DatasetItemResponse,
    run: Run,
    specs: Mapping[str, MetricSpec],
    id_field: str | None,
    contested: Contested | None = None,
) -> Finding:
    """The stage and, for `dropped`, the step that did it.

    `id_field` is None when the documents can't be matched with the gold.
    """
    if run.error is not None:
        return "task_error", None
    verdicts = {
        score.label
        for name, score in run.scores.items()
        if name in specs and specs[name].aspect != "resource"
    }
    if FAIL not in verdicts:
        return ("ok" if PASS in verdicts and ERROR not in verdicts else None), None
    labels = [(specs[name], score.label) for name, score in run.scores.items() if name in specs]
    failed = [spec for spec, label in labels if label == FAIL and spec.aspect != "resource"]
    if any(spec.aspect == "tools" for spec in failed):
        return "wrong_tool", None
    retrieval = [spec for spec in failed if spec.aspect == "retrieval"]
    ranks, earlier = _final_ranks(item, run, id_field, contested)
    if not ranks and _rests_on_tools(run, labels) and len(failed) > len(retrieval):
        return "bad_answer", None
    finding = _lost_gold(ranks, earlier, retrieval) if ranks else _lost_unseen(item, run, retrieval)
    if finding and finding[0] == "not_retrieved" and _is_badly_rewritten(item, run, retrieval):
        return "bad_rewrite", None
    if finding:
        return finding
    if len(failed) > len(retrieval):
        return ("bad_answer" if _retrieval_worked(item, ranks, labels) else None), None
    return (None if ERROR in verdicts else "ok"), None


def _lost_gold(
    ranks: Ranks, earlier: Mapping[str, str], failed: Sequence[MetricSpec]
) -> Finding | None:
    """Of the gold that missed the cutoff, how far the best placed one got."""
    cutoff = min(map(_cutoff, failed), default=math.inf)
    missing = {gold: rank for gold, rank in ranks.items() if rank is None or rank > cutoff}
    if not missing or (not failed and len(missing) < len(ranks)):
        return None
    if any(missing.values()):
        return "ranked_too_low", None
    step = next((earlier[gold] for gold in missing if gold in earlier), None)
    return ("dropped", step) if step else ("not_retrieved", None)


def _cutoff(spec: MetricSpec) -> float:
    k = spec.config.get("k")
    return k if isinstance(k, int) else math.inf


def _lost_unseen(
    item: DatasetItemResponse, run: Run, failed: Sequence[MetricSpec]
) -> Finding | None:
    """A failure of retrieval that shows with no gold to follow through the lists."""
    if run.documents == [] and not is_unanswerable(item):
        return "not_retrieved", None
    if any(spec.kind in _FIND_EVIDENCE for spec in failed):
        # Only the final list or the prompt was read, and an earlier list may have held the facts.
        return (None if run.sightings else "not_retrieved"), None
    return None


def _is_badly_rewritten(item: DatasetItemResponse, run: Run, failed: Sequence[MetricSpec]) -> bool:
    """Whether a follow-up was searched without what it referred to."""
    if not is_follow_up(item):
        return False
    from opengrade.analysis.rewrites import lacks_needed_words

    is_judged_bad = any(spec.kind == "query_rewrite_faithfulness" for spec in failed)
    return is_judged_bad or lacks_needed_words(item, run.context.get("search_query"))


def _rests_on_tools(run: Run, labels: Sequence[tuple[MetricSpec, str | None]]) -> bool:
    """Whether the run searched nothing, and the right tools were called and worked."""
    calls = run.context.get("tool_calls")
    if not calls or run.documents or run.stages or not all(call.get("success") for call in calls):
        return False
    checks = [(spec, label) for spec, label in labels if spec.kind != "tool_call_success"]
    return any(spec.aspect == "tools" and label == PASS for spec, label in checks)


def _retrieval_worked(
    item: DatasetItemResponse, ranks: Ranks, labels: Sequence[tuple[MetricSpec, str | None]]
) -> bool:
    """Whether the answer step is known to have had what it needed."""
    if is_unanswerable(item) or (ranks and all(ranks.values())):
        return True
    return any(label == PASS and spec.kind in _FIND_EVIDENCE for spec, label in labels)


def _final_ranks(
    item: DatasetItemResponse, run: Run, id_field: str | None, contested: Contested | None
) -> tuple[Ranks, dict[str, str]]:
    """Each piece of gold's rank in the final list, and the earlier sightings. Empty if unknown."""
    documents = run.documents
    if documents is None or id_field is None:
        return {}, {}
    if goes_by_quotes(item, ((doc.id_at(id_field), doc.text) for doc in documents)):
        found = _quote_ranks(gold_quotes(item), documents)
        return {str(at): rank for at, rank in enumerate(found)}, run.sightings.get(_QUOTES, {})
    ranks: Ranks = dict.fromkeys(gold_grades(item))
    ids = GoldIds(ranks, contested).respell(document.id_at(id_field) for document in documents)
    for rank, id_ in enumerate(ids, 1):
        if id_ in ranks and ranks[id_] is None:
            ranks[id_] = rank
    earlier = run.sightings.get(id_field, {})
    if groups := gold_groups(item):
        # The id that got furthest stands for its group.
        furthest = (
            min(group, key=lambda id_: (ranks[id_] or math.inf, id_ not in earlier))
            for group in groups
        )
        ranks = {id_: ranks[id_] for id_ in furthest}
    return ranks, earlier
