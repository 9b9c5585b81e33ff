"""One execution of one item: `Run` as it is stored, `ItemRun` as users see it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from opengrade.models.documents import Document, Stage, ranking_in
from opengrade.models.evidence import RunEvidence, unpack_prompt
from opengrade.models.items import DatasetItemResponse
from opengrade.models.scores import Score

Diagnosis = Literal[
    "task_error",
    "wrong_tool",
    "bad_rewrite",
    "not_retrieved",
    "dropped",
    "ranked_too_low",
    "bad_answer",
    "ok",
]
_MISSING: Any = object()
NO_STAGES: Sequence[Stage] = []
"""Most runs have no stages, and share this list. It is never changed in place."""


@dataclass(slots=True)
class RunScores:
    """The part of a run that scoring writes."""

    item_id: str
    repeat: int = 0
    scores: dict[str, Score] = field(default_factory=dict)
    diagnosis: Diagnosis | None = None
    dropped_by: str | None = None
    """For `dropped`: the name of the step that lost the gold."""


@dataclass(slots=True)
class Run(RunScores):
    """A run in plain JSON values. Documents keep their own ids, whatever the id field."""

    output: Any = None
    has_output: bool = False
    is_empty: bool = field(default=False, kw_only=True)
    """Whether the app was to answer and said nothing. This stays when the text is left out."""
    is_converted: bool = field(default=False, kw_only=True)
    """Whether `output` differs from what the task returned, as JSON does from a dataclass."""
    error: str | None = None
    ran: bool = True
    """False for the stand-in of an item that a finished experiment never ran. It has an `error`."""
    trace_id: str | None = None
    latency_ms: float | None = None
    context: dict[str, Any] = field(default_factory=dict)
    """`search_query`, token counts, `cost_usd`, `tool_calls`, and what `ItemRun.log` added."""
    documents: list[Document] | None = None
    """What reached the answer step; None when no retrieval was seen, or it can't be told."""
    documents_source: str | None = None
    """How they were told, or why they can't be: see `models.evidence.Source`."""
    stages: Sequence[Stage] = field(default_factory=lambda: NO_STAGES)
    """The earlier lists, oldest first."""
    sightings: dict[str, dict[str, str]] = field(default_factory=dict)
    """Gold seen in `stages`, for diagnosis: id field, then gold id, then the step after."""
    evidence: RunEvidence | None = None
    """None for a run that called no model, unless it searched and then answered without one."""
    altered: list[str] | None = field(default=None, kw_only=True)
    """Of a stored run, the parts in which a credential was hidden: see `models.scrubbed.Part`."""

    def prompts(self) -> list[str]:
        """The answer prompts, if they are known."""
        packed = self.evidence.prompts if self.evidence else ()
        return [unpack_prompt(prompt, self.documents or ()) for prompt in packed]


@dataclass
class ItemRun:
    """One dataset item, run once."""

    item: DatasetItemResponse
    repeat: int = 0
    output: Any = None
    has_output: bool = False
    error: str | None = None
    trace_id: str | None = None
    latency_ms: float | None = None
    scores: dict[str, float | None] = field(default_factory=dict)
    metric_errors: dict[str, str] = field(default_factory=dict)
    results: dict[str, Score] = field(default_factory=dict)
    documents: list[dict[str, Any]] | None = None
    context: dict[str, Any] = field(default_factory=dict)
    url: str | None = None
    trace_url: str | None = None
    _explicit_output: bool = False
    diagnosis: Diagnosis | None = field(default=None, kw_only=True)
    _ended: bool = field(default=False, init=False, repr=False, compare=False)

    def log(
        self,
        output: Any = _MISSING,
        *,
        documents: Sequence[Mapping[str, Any]] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        """Record the output, the retrieved documents or more context. Each wins over capture."""
        if self._ended:
            raise RuntimeError("This run has ended. Call log() inside `with exp.run(item)`.")
        if output is not _MISSING:
            self.output, self.has_output, self._explicit_output = output, True, True
        if documents is not None:
            self.documents = list(ranking_in(documents))  # read when the run ends
        if context is not None:
            self.context.update(context)


def run_statistics(runs: Sequence[Run]) -> dict[str, float]:
    """The `opengrade.*` scalars. Percentiles are by nearest rank, over successful runs."""
    timed = [run.latency_ms for run in runs if run.error is None]
    statistics = {"opengrade.error_rate": (len(runs) - len(timed)) / len(runs)}
    latencies = sorted(latency for latency in timed if latency is not None)
    # A log may lack the latency of just its slowest runs, so a part says nothing of the whole.
    for percent in (50, 95) if latencies and len(latencies) == len(timed) else ():
        rank = math.ceil(percent * len(latencies) / 100)
        statistics[f"opengrade.latency_p{percent}_ms"] = latencies[rank - 1]
    if cached := [run.context for run in runs if "replayed_calls" in run.context]:
        for name in ("replayed_calls", "sent_calls"):
            statistics[f"opengrade.{name}"] = sum(context.get(name, 0) for context in cached)
    return statistics
