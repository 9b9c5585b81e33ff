"""The stored description of an experiment."""

import re
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from opengrade.models.base import Response, now
from opengrade.models.scores import MetricSpec

Status = Literal["created", "running", "completed", "failed", "cancelled", "stopped"]
"""`cancelled` is by an interruption, and `stopped` by a sweep's `early_stop`."""
HEARTBEAT_SECONDS = 5.0
"""The longest that a live experiment goes without telling the store so."""
_MISSED_BEATS = 6
FAILURE_NOTE = "failure"
"""The key in `ExperimentResponse.notes` of why a sweep's configuration could not be run."""
RESUMED_NOTE = "resumed at "
"""With a commit after it, the key in `ExperimentResponse.notes` of a resume at other code."""
_IMPORTED_NAME = re.compile(r".* \(file [0-9a-f]{8}\)", re.DOTALL)


class JudgeUsage(Response):
    """What judging used, apart from the app. A count that is unknown is None, not 0."""

    calls: int = 0
    cached: int = 0
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost_usd: float | None = None

    def __add__(self, other: "JudgeUsage | None") -> "JudgeUsage":
        if other is None:
            return self
        # A part that made no call adds nothing; one that did may leave a total unknown.
        paid = [usage for usage in (self, other) if usage.calls] or [self]
        totals: dict[str, Any] = {"cached": self.cached + other.cached}
        for name in ("calls", "prompt_tokens", "completion_tokens", "cost_usd"):
            counts = [getattr(usage, name) for usage in paid]
            totals[name] = None if None in counts else sum(counts)
        return JudgeUsage(**totals)

    def __sub__(self, earlier: "JudgeUsage | None") -> "JudgeUsage":
        """What one judge has used since an earlier reading."""
        if earlier is None:
            return self
        if self.calls == earlier.calls:
            cached = self.cached - earlier.cached
            return JudgeUsage(cached=cached, prompt_tokens=0, completion_tokens=0, cost_usd=0.0)
        since: dict[str, Any] = {}
        for name in JudgeUsage.model_fields:
            total, before = getattr(self, name), getattr(earlier, name)
            since[name] = None if total is None or before is None else total - before
        return JudgeUsage(**since)


class ExperimentResponse(Response):
    """An experiment without its runs. It is `completed` once it ran to its end, errors or not."""

    id: str
    project_id: str
    name: str
    dataset_id: str
    experiment_model_config: dict[str, Any] = Field(default_factory=dict, alias="model_config")
    """The params."""
    version: str | None = None
    git: dict[str, Any] | None = None
    """`commit`, `branch`, `dirty` and `remote`."""
    baseline_experiment_id: str | None = None
    app_config_id: str | None = None
    metrics_set_id: str | None = None
    status: Status = "created"
    created_at: datetime
    finished_at: datetime | None = None
    runs_done: int = 0
    """Until it ends: the runs that are made and scored, less any that a resume will make again."""
    alive_at: datetime | None = None
    """Until it ends: when the store last heard from the process that runs it."""
    n_items: int = 0
    repeats: int = 1
    group_by: str | None = None
    retrieval_k: int | None = None
    """The cutoff of an experiment that only retrieves."""
    metrics: list[MetricSpec] = Field(default_factory=list)
    means: dict[str, float | None] = Field(default_factory=dict)
    """Each metric's mean when the experiment was last scored, for lists and trends."""
    experiment_metrics: dict[str, float] = Field(default_factory=dict)
    id_field: str = "id"
    """Which field of a document is its id: see `Document.id_at`."""
    id_conflict: str | None = None
    """Why no field could be chosen, if several match the gold and disagree."""
    contested_ids: dict[str, list[str]] = Field(default_factory=dict)
    """For each gold id that several sources end in, those that it may mean."""
    retrieval_seen: bool | None = None
    """Whether any run showed retrieval; None while none has succeeded."""
    prompts_seen: bool | None = None
    """Whether the documents were read from prompts, or taken from a search; None if neither."""
    judge_usage: JudgeUsage | None = None
    notes: dict[str, str] = Field(default_factory=dict)
    """Sentences for the summary, by topic: how the dataset was read, which id field served."""
    started_with: dict[str, Any] = Field(default_factory=dict)
    """The params and metrics as first given, which a resumed run must match."""
    revision: int = 0
    """Raised by the store at each change to the experiment, its runs or its scores."""

    @property
    def is_open(self) -> bool:
        """Whether no end was recorded: it is running, or its process was killed."""
        return self.status in ("created", "running")

    @property
    def is_abandoned(self) -> bool:
        """Whether it is marked as running, but its process has fallen silent."""
        silence = now() - (self.alive_at or self.created_at)
        limit = _MISSED_BEATS * HEARTBEAT_SECONDS
        return self.status == "running" and silence.total_seconds() > limit

    @property
    def state(self) -> str:
        """The status in a reader's word: `stopped` for one that was interrupted or killed."""
        if self.status == "stopped":
            return "stopped early"
        return "stopped" if self.status == "cancelled" or self.is_abandoned else self.status

    @property
    def commits(self) -> list[str]:
        """The short commit that it started at, then any others that it was resumed at."""
        first = str((self.git or {}).get("commit") or "unknown")[:7]
        notes = (key for key in self.notes if key.startswith(RESUMED_NOTE))
        return [first, *(key.removeprefix(RESUMED_NOTE) for key in notes)]

    @property
    def is_imported(self) -> bool:
        """Whether it is the stored copy of an exported file."""
        return bool(_IMPORTED_NAME.fullmatch(self.name))
