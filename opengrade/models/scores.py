"""Scores, what a metric is shown, and the stored description of a metric."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Final, Literal

from pydantic import Field

from opengrade.models.base import Response

PASS: Final = "PASS"
FAIL: Final = "FAIL"
SKIPPED: Final = "SKIPPED"
ERROR: Final = "ERROR"

LACKS: Final = "lacks"
"""Metadata key of a score skipped because of the dataset, not because of what the app did."""

Aspect = Literal["retrieval", "answer", "tools", "resource"]

_RESOURCES = frozenset({"latency", "cost", "costs", "tokens"})


@lru_cache(maxsize=1024)
def name_prefers_lower(name: str) -> bool:
    """The direction of a metric that declares none: latency, cost, errors and tokens go down."""
    return names_a_resource(name) or not {"error", "errors"}.isdisjoint(_words(name))


def names_a_resource(name: str) -> bool:
    words = _words(name)
    return not _RESOURCES.isdisjoint(words) or "token count" in " ".join(words)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@dataclass(frozen=True, slots=True)
class Score:
    """One metric's result on one run. Once graded, `label` is one of the four above."""

    value: float | None = None
    label: str | None = None
    explanation: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


ZERO_AND_ONE: dict[tuple[float, str], Score] = {
    (value, label): Score(value, label) for value in (0.0, 1.0) for label in (PASS, FAIL)
}
"""The commonest scores, by value and label. Runs share these objects."""


@dataclass(frozen=True, slots=True)
class Sample:
    """What a metric of one parameter gets. `context` is the run's, `metadata` the item's."""

    input: Any = None
    output: Any = None
    expected: Any = None
    documents: list[dict[str, Any]] | None = None
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    trace_id: str | None = None
    item_id: str | None = None


class MetricSpec(Response):
    """All that analysis needs to know of a metric, stored with the experiment."""

    name: str
    kind: str
    """A built-in kind, or `custom`."""
    aspect: Aspect = "answer"
    threshold: float | None = None
    config: dict[str, Any] = Field(default_factory=dict)
    """Plain JSON with defaults filled in and no credentials. A cutoff is `k`."""
    lower_is_better: bool | None = None
    """None where no direction was declared."""
    judge: str | None = None
    """What identifies the judge and its prompt, for a judged metric."""
    code: str | None = None
    """A hash of a custom metric's source, unless it declares a version."""
    revision: int = 1
    """Rises when a built-in metric's meaning changes, so that old scores never meet new ones."""
    named: bool | None = None
    """Whether the user listed it, or it came with a default set. None if that was not stored."""
    gives_labels: bool = False
    """Whether a custom metric was seen to say PASS or FAIL itself."""
    result_of: str | None = None
    """The custom metric that gave this as one of its results, if that has another name."""

    @property
    def is_budget(self) -> bool:
        """Whether it is a built-in limit on the time, tokens or money that a run uses."""
        return self.kind in ("latency", "token_usage", "cost")

    @property
    def only_informs(self) -> bool:
        """Whether it is only shown. `evidence_share` falls when larger chunks find more gold."""
        return self.kind == "evidence_share" and not self.named

    @property
    def is_quality(self) -> bool:
        """Whether it says how good the documents or the answers are."""
        return self.aspect != "resource" and not self.only_informs

    @property
    def prefers_lower(self) -> bool:
        """The declared direction, else the one that the name suggests."""
        declared = self.lower_is_better
        return name_prefers_lower(self.name) if declared is None else declared

    def under(self, name: str) -> "MetricSpec":
        """The spec of a custom metric's result of that name."""
        aspect: Aspect = self.aspect if self.aspect in ("retrieval", "tools") else "answer"
        if self.lower_is_better is not False and names_a_resource(name):
            aspect = "resource"
        return self.model_copy(update={"name": name, "aspect": aspect, "result_of": self.name})

    def same_settings(self, other: "MetricSpec") -> bool:
        """Whether scores made under the two can be compared."""
        return self._settings() == other._settings() and (
            self.code is None or other.code is None or self.code == other.code
        )

    def _settings(self) -> tuple[Any, ...]:
        identity = self.kind, self.revision, self.judge
        return *identity, self.threshold, self.config, bool(self.lower_is_better)
