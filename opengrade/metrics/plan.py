"""Turning `metrics=[...]` into scorers. Whatever is wrong with the list is refused here."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from opengrade.metrics.entries import (
    DEFAULT_ENTRIES,
    DEFAULT_JUDGED,
    RETRIEVAL_DEFAULTS,
    read_entry,
    split_name,
    with_defaults,
)
from opengrade.metrics.kinds import DEFAULT_K, KINDS, REVISIONS, builtin_scorer
from opengrade.metrics.options import count
from opengrade.metrics.scorer import Scorer
from opengrade.models.catalog import MetricsSetEntry
from opengrade.models.errors import DatasetColumnError, OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, gold_quotes
from opengrade.models.scores import MetricSpec

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession
    from opengrade.metrics.custom import LocalMetric
    from opengrade.metrics.foreign.arguments import Binding, KeyMapping
    from opengrade.metrics.judged import Panel

__all__ = ["DEFAULT_ENTRIES", "Metric", "MetricPlan", "plan_metrics"]

Metric: TypeAlias = str | Mapping[str, Any] | MetricsSetEntry | Callable[..., Any] | object
"""A built-in's name or dict, a function, an `LlmJudge`, or another library's metric object."""

_SWITCH_ON = "Pass Opengrade(judge=Judge('model name')) or set OPENGRADE_JUDGE_MODEL."


class NameTakenError(OpengradeAPIError, ValueError):
    """A user's metric is named like a built-in of the same run. It is a 409 and a ValueError."""

    @classmethod
    def of(cls, name: str) -> "NameTakenError":
        return cls(
            409,
            f"Two metrics are named {name!r}: yours, and a built-in one in the same run. "
            f"Rename the function, or write metric(fn, name='my_{name}').",
        )


class MetricPlan:
    """The scorers that a list of metrics comes to, and how they read an item."""

    def __init__(
        self,
        named: bool,
        columns: Mapping[str, str],
        key_mapping: "KeyMapping",
        output_keys: Collection[str],
    ) -> None:
        self.scorers: list[Scorer] = []
        self.entries: list[MetricsSetEntry] = []
        """The built-in metrics, in a form that plans to the same scorers."""
        self.local: list[LocalMetric] = []
        self.notes: dict[str, str] = {}
        self.named = named
        """False for a default set, of which a dataset may feed only part."""
        self.is_default = False
        """Whether the user chose neither metrics nor a set, so that more may be added."""
        self.maps_output = "output" in key_mapping
        self._columns, self._key_mapping, self._output_keys = columns, key_mapping, output_keys

    @cached_property
    def binding(self) -> "Binding":
        from opengrade.metrics.foreign.arguments import Binding

        return Binding(self._columns, self._key_mapping, self._output_keys)

    def mapped(self, scorer: Scorer) -> Scorer:
        """Make one of our own scorers read the values that the key mapping names."""
        if not self._key_mapping:
            return scorer
        from opengrade.metrics.foreign.mapped import with_mapping

        return with_mapping(scorer, self.binding)

    def check(self, items: Sequence[DatasetItemResponse]) -> None:
        """Raise DatasetColumnError if no item can feed a metric that the user named."""
        for scorer in self.scorers if self.named and items else ():
            if all(map(scorer.lacks, items)):
                raise _column_error(scorer, items)


def plan_metrics(
    metrics: Sequence[Metric] | None,
    *,
    default_entries: Sequence[MetricsSetEntry] | None = None,
    judge: "JudgeSession | None" = None,
    retrieval_k: int | None = None,
    items: Sequence[DatasetItemResponse] = (),
    columns: Mapping[str, str] | None = None,
    key_mapping: "KeyMapping | None" = None,
    output_keys: Collection[str] = (),
    stored: Sequence[MetricSpec] = (),
) -> MetricPlan:
    """Check a list of metrics and make its scorers.

    Args:
        metrics: None for the default set.
        default_entries: The project's default set, also the source of a bare kind's settings.
        judge: What judged metrics ask.
        retrieval_k: The cutoff of a run that only retrieves.
        items: The dataset. If it has quotes, a default set also reports `evidence_share`.
        columns: Our column names to the dataset's own, which Opik-style metrics may use too.
        key_mapping: Opik's `scoring_key_mapping`.
        output_keys: The keys of the stored outputs, when re-scoring.
        stored: The experiment's metrics, when re-scoring. They give a bare kind its cutoff.
    """
    if retrieval_k is not None and not count(None).accepts(retrieval_k):
        raise ValueError(f"k must be a whole number, 1 or more; got {retrieval_k!r}.")
    defaults = DEFAULT_ENTRIES if default_entries is None else default_entries
    plan = MetricPlan(metrics is not None, columns or {}, key_mapping or {}, output_keys)
    planner = _Planner(plan, defaults, judge, retrieval_k)
    planner.cutoffs = _cutoffs_of(stored)
    if metrics is None:
        planner.add_defaults(items)
    elif isinstance(metrics, str | Mapping) or not hasattr(metrics, "__iter__"):
        raise TypeError(f"metrics takes a list. Write metrics=[{metrics!r}].")
    else:
        for index, written in enumerate(metrics):
            planner.add(written, index)
    return plan


def _cutoffs_of(specs: Sequence[MetricSpec]) -> dict[str, int]:
    """The cutoffs of the built-in metrics whose names don't hold them."""
    bare = (spec for spec in specs if spec.name == spec.kind and spec.kind in KINDS)
    return {spec.name: spec.config["k"] for spec in bare if "k" in spec.config}


class _Planner:
    def __init__(
        self,
        plan: MetricPlan,
        defaults: Sequence[MetricsSetEntry],
        judge: "JudgeSession | None",
        retrieval_k: int | None,
    ) -> None:
        self.plan, self.defaults, self.judge, self.retrieval_k = plan, defaults, judge, retrieval_k
        self.cutoffs: dict[str, int] = {}

    @cached_property
    def _panel(self) -> "Panel | None":
        from opengrade.metrics.judged import Panel

        return Panel(self.judge) if self.judge else None

    def add_defaults(self, items: Sequence[DatasetItemResponse]) -> None:
        entries = [entry for entry in self.defaults if entry.enabled]
        if self.retrieval_k is not None:
            entries = [MetricsSetEntry(kind=kind) for kind in RETRIEVAL_DEFAULTS]
        unjudged = [entry for entry in entries if self.judge is None and _needs_judge(entry)]
        for entry in entries:
            if entry not in unjudged:
                self._add_builtin(entry)
        if unjudged:
            names = ", ".join(entry.kind for entry in unjudged)
            self.plan.notes["judge"] = f"Not scored without a judge: {names}. {_SWITCH_ON}"
        if any(map(gold_quotes, items)):
            self._add_evidence_share()

    def add(self, written: Metric, index: int) -> None:
        if isinstance(written, str | Mapping | MetricsSetEntry):
            if (entry := read_entry(written)).enabled:
                self._add_builtin(entry)
        elif _is_llm_judge(written):
            judge: Any = written
            self._append(self.plan.mapped(judge.scorer(self._judge_for(judge.name))))
        else:
            self._add_local(written, index)

    def _add_evidence_share(self) -> None:
        specs = [scorer.spec for scorer in self.plan.scorers if scorer.spec.aspect == "retrieval"]
        if specs and all(spec.kind != "evidence_share" for spec in specs):
            k = specs[0].config.get("k") or DEFAULT_K
            self._add_builtin(MetricsSetEntry(kind="evidence_share", config={"k": k}))

    def _add_builtin(self, written: MetricsSetEntry) -> None:
        k = self.cutoffs.get(written.kind) or self.retrieval_k
        entry = with_defaults(written, self.defaults, k or next(iter(self.cutoffs.values()), None))
        name, (kind, _), config = entry.kind, split_name(entry.kind), entry.config or {}
        if kind in KINDS:
            scorer = builtin_scorer(kind, name=name, threshold=entry.threshold, config=config)
            entry = MetricsSetEntry(
                kind=name, threshold=scorer.spec.threshold, config=scorer.spec.config
            )
        else:
            from opengrade.metrics.judged import judged_scorer

            session = self._judge_for(name) if _needs_judge(entry) else self.judge
            scorer = judged_scorer(
                kind,
                name=name,
                threshold=entry.threshold,
                config=config,
                session=session,
                panel=self._panel,
            )
        scorer.spec.revision = REVISIONS.get(kind, 1)
        if self.retrieval_k is not None and scorer.spec.aspect == "answer":
            raise ValueError(
                f"{name!r} grades an answer, and a retrieval run makes none. "
                "Leave it out, or use evaluate() with a task that answers."
            )
        self._append(self.plan.mapped(scorer))
        self.plan.entries.append(entry)

    def _add_local(self, written: Metric, index: int) -> None:
        from opengrade.metrics.custom import LocalMetric, is_scoring_function
        from opengrade.metrics.local import apply_settings

        local = LocalMetric(written)
        # A factory's functions share a name, but name their own results.
        if local.fn is written and self._is_taken(local.name) and is_scoring_function(written):
            local.name = f"{local.name}_{index}"
        scorer = apply_settings(self._local_scorer(local, f"metric_{index}"), local)
        if self.retrieval_k is not None:
            scorer.spec.aspect = "retrieval"
            scorer = replace(scorer, reads_documents=True)  # they are the output
        scorer.spec.aspect = scorer.spec.under(scorer.spec.name).aspect
        self._append(scorer)
        self.plan.local.append(LocalMetric(local, scorer.spec.name))

    def _local_scorer(self, local: "LocalMetric", fallback_name: str) -> Scorer:
        """Make a scorer of another library's metric or, failing that, of a plain function."""
        from opengrade.metrics.custom import is_scoring_function
        from opengrade.metrics.local import function_scorer

        if isinstance(local.fn, type):
            name = local.fn.__name__
            raise TypeError(f"{name} is a class. Pass an object: {name}().")
        if not inspect.isroutine(local.fn) or is_scoring_function(local.fn):
            from opengrade.metrics.foreign import foreign_scorer

            if scorer := foreign_scorer(local, fallback_name, self.plan.binding):
                return scorer
        return self.plan.mapped(function_scorer(local, fallback_name))

    def _append(self, scorer: Scorer) -> None:
        name = scorer.spec.name
        if self._is_taken(name):
            other = next(one for one in self.plan.scorers if one.spec.name == name)
            if [other.spec.kind, scorer.spec.kind].count("custom") == 1:
                raise NameTakenError.of(name)
            raise ValueError(
                f"Two metrics are named {name!r}, so one would overwrite the other. Name your own "
                "with metric(fn, name=...); for two cutoffs, write 'hit@3' and 'hit@10'."
            )
        scorer.spec.named = self.plan.named
        self.plan.scorers.append(replace(scorer, is_mapped=self.plan.maps_output))

    def _is_taken(self, name: str | None) -> bool:
        return any(scorer.spec.name == name for scorer in self.plan.scorers)

    def _judge_for(self, name: str) -> "JudgeSession":
        if self.judge is None:
            raise ValueError(f"The metric {name!r} needs a judge, and none is set. {_SWITCH_ON}")
        return self.judge


def _needs_judge(entry: MetricsSetEntry) -> bool:
    kind, _ = split_name(entry.kind)
    if kind in KINDS or kind in DEFAULT_JUDGED:
        return kind in DEFAULT_JUDGED
    from opengrade.metrics.judged import needs_judge

    return needs_judge(kind, entry.config or {})


def _is_llm_judge(written: object) -> bool:
    if not hasattr(written, "scorer"):
        return False
    from opengrade.metrics.judged import LlmJudge

    return isinstance(written, LlmJudge)


def _column_error(scorer: Scorer, items: Sequence[DatasetItemResponse]) -> DatasetColumnError:
    column = scorer.lacks(items[0]) or ""
    found = {"input": None}
    for item in items:
        if item.expected_output is not None:
            found["expected_output"] = None
        found |= dict.fromkeys(item.metadata)
    quotes = " (or quotes in 'expected_passages')" if column == "expected_doc_ids" else ""
    return DatasetColumnError(
        missing=[column],
        found=[name for name in found if name != column],
        remedy=(
            f"The metric {scorer.spec.name!r} needs it{quotes}. Add it, leave that metric out, "
            f"or say which column it is: load_dataset(source, columns={{{column!r}: 'yours'}})."
        ),
    )
