"""The default metrics that depend on the dataset, the baseline or the runs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from opengrade.metrics.kinds import KINDS
from opengrade.metrics.plan import MetricPlan, plan_metrics
from opengrade.metrics.retrieval import has_quotes, lacks_gold
from opengrade.metrics.scorer import Scorer
from opengrade.metrics.texts import lacks_reference
from opengrade.models.catalog import MetricsSetEntry
from opengrade.models.items import DatasetItemResponse
from opengrade.models.scores import MetricSpec
from opengrade.models.tools import lacks_expected_tools
from opengrade.scoring.cases import RunToScore
from opengrade.scoring.settling import saw_retrieval

RECALL_AT_ALL = "recall@all"
_SOMETIMES_DEFAULT = ("token_recall", RECALL_AT_ALL, "evidence_share")


def add_token_recall(plan: MetricPlan, items: Sequence[DatasetItemResponse]) -> None:
    """Have something read the answer, where there are references and no judge."""
    if not all(map(lacks_reference, items)):
        _extend(plan, [MetricsSetEntry(kind="token_recall")])


def add_tool_metrics(plan: MetricPlan, items: Sequence[DatasetItemResponse]) -> None:
    """Check that the right tools were called and worked, where some item says which it expects."""
    if not all(map(lacks_expected_tools, items)):
        _extend(plan, [MetricsSetEntry(kind=kind) for kind in ("tool_match", "tool_call_success")])


def add_defaults_of(baseline: Sequence[MetricSpec], plan: MetricPlan, *, answers: bool) -> None:
    """Give a default plan the baseline's defaults, so that none drops out of the comparison.

    `answers` is False for a run that only retrieves.
    """
    entries = [
        MetricsSetEntry(kind=spec.name, threshold=spec.threshold, config=spec.config)
        for spec in baseline
        if spec.kind in KINDS
        and (spec.named is False or spec.name in _SOMETIMES_DEFAULT)
        and (answers or spec.aspect == "retrieval")
    ]
    _extend(plan, entries)


def uncut_recall(plan: MetricPlan, runs: Collection[RunToScore], *, always: bool) -> Scorer | None:
    """The scorer of `recall@all`, if a default plan lacks it and may miss gold without it."""
    specs = [scorer.spec for scorer in plan.scorers]
    cutoffs = [s.config["k"] for s in specs if s.kind in KINDS and "k" in s.config]
    if not plan.is_default or not cutoffs or any(s.name == RECALL_AT_ALL for s in specs):
        return None
    k = min(cutoffs)
    is_cut = any(len(one.run.documents or ()) > k and not lacks_gold(one.item) for one in runs)
    is_wanted = is_cut or always or _only_prompts_show_gold(runs)
    return uncut_plan().scorers[0] if is_wanted else None


def _only_prompts_show_gold(runs: Collection[RunToScore]) -> bool:
    """Whether no search was seen, but quotes can be looked for in the answer prompts."""
    if any(saw_retrieval(one.run) for one in runs):
        return False
    return any(
        one.run.evidence and one.run.evidence.prompts and has_quotes(one.item) for one in runs
    )


def uncut_plan() -> MetricPlan:
    """A plan of `recall@all` alone, as a default metric."""
    return _as_defaults([MetricsSetEntry(kind=RECALL_AT_ALL)])


def _extend(plan: MetricPlan, entries: Sequence[MetricsSetEntry]) -> None:
    taken = {scorer.spec.name for scorer in plan.scorers}
    if plan.is_default and (new := [entry for entry in entries if entry.kind not in taken]):
        more = _as_defaults(new)
        plan.scorers += more.scorers
        plan.entries += more.entries


def _as_defaults(entries: Sequence[MetricsSetEntry]) -> MetricPlan:
    plan = plan_metrics(None, default_entries=entries)
    plan.scorers = list(map(_as_default, plan.scorers))
    return plan


def _as_default(scorer: Scorer) -> Scorer:
    """Keep `tool_call_success` to the items with gold.

    On the others a run with no call has no score, so an agent's free choice would cost it pairs.
    """
    is_success = scorer.spec.kind == "tool_call_success"
    return replace(scorer, lacks=lacks_expected_tools) if is_success else scorer
