"""What a policy may say. A key that is not here is refused, so that no rule is lost to a typo."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Allowance = Literal[
    "task_errors",
    "empty_answers",
    "low_coverage",
    "changed_dataset",
    "missing_baseline",
    "mixed_commits",
]


class PolicyError(ValueError):
    """The policy can't be read, or doesn't fit the experiment."""


def _no_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_switch)]
Size = Annotated[Number, Field(ge=0)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_no_switch)]
Names = Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Rule(Part):
    @model_validator(mode="before")
    @classmethod
    def _has_values(cls, given: Any) -> Any:
        """`min:` with nothing after it, as an unset variable leaves it, is not "no floor"."""
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise ValueError(f"{key!r} has no value")
        return given


class Limits(Rule):
    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError(f"it has no rule; give it {' or '.join(type(self).model_fields)}")
        return self


class Bounds(Limits):
    min: Number | None = None
    max: Number | None = None


class Latency(Limits):
    p95_max_ms: Size | None = None
    max_increase_pct: Number | None = None
    min: Number | None = None
    """A floor on the metric named `latency`."""


class Cost(Limits):
    max_per_request_usd: Size | None = None
    max_increase_pct: Number | None = None
    min: Number | None = None


class Scalar(Bounds):
    max_increase: Number | None = None
    max_decrease: Size | None = None
    max_increase_pct: Number | None = None
    max_decrease_pct: Size | None = None

    @property
    def compares(self) -> bool:
        """Whether a limit is on the change from the baseline."""
        return bool(self.model_fields_set - {"min", "max"})


class Regression(Rule):
    metrics: Names | None = None
    max_delta: Number | None = None
    max_new_failures: Count | Annotated[dict[str, Count], Field(min_length=1)] | None = None
    non_inferiority_margin: Size | None = None
    max_detectable_delta: Size | None = None


class Critical(Rule):
    by: str = "critical"
    metrics: Names | None = None
    max_failures: Count = 0


class PerGroup(Rule):
    by: str
    min_items: Annotated[Count, Field(ge=1)] = 5
    metrics: Names | None = None
    max_delta: Number | None = None


class JudgeSettings(Part):
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    max_usd: float | None = None


class Evaluation(Part):
    """What `opengrade evaluate` runs. Each of its options overrides the key of that name."""

    task: str | None = None
    retriever: str | None = None
    script: str | None = None
    answer_step: str | None = None
    path: str | None = None
    body: Any = None
    answer: str | None = None
    documents: str | None = None
    headers: dict[str, str] | None = None
    """Each header's value is the name of an environment variable, or a text with `${NAME}`."""
    dataset: str | None = None
    columns: dict[str, str] | None = None
    metrics: Annotated[list[Any], BeforeValidator(_listed)] | None = None
    from_experiment: str | None = None
    k: Count | None = None
    corpus: str | None = None
    doc_id: str | None = None
    name: str | None = None
    params: dict[str, Any] | None = None
    version: str | None = None
    baseline: str | None = None
    require_baseline: bool = False
    promote: str | None = None
    repeats: Count = 1
    group_by: str | None = None
    concurrency: Count = 1
    workers: Count | None = None
    item_timeout: Size | None = None
    resume: bool = False
    cache: bool = False
    judge: JudgeSettings | None = None


class Monitor(Rule):
    """What `opengrade monitor` scores, what its judge may use in a day, and whom it tells."""

    metrics: Annotated[list[Any], BeforeValidator(_listed)]
    sample: Annotated[Number, Field(gt=0, le=1)] = 1.0
    webhook: Annotated[str, Field(min_length=1)] | None = None
    judge: JudgeSettings | None = None
    max_calls_per_day: Count | None = None
    max_usd_per_day: Size | None = None


class Policy(Part):
    """Every other key names a metric. With no rule at all, it holds just the defaults."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Bounds] = Field(init=False)

    latency: Latency | None = None
    cost: Cost | None = None
    experiment_metrics: Annotated[dict[str, Scalar], Field(min_length=1)] = {}
    regression: Regression | None = None
    critical: Critical | None = None
    groups: PerGroup | None = None
    allow: Annotated[list[Allowance], BeforeValidator(_listed)] = []
    evaluate: Evaluation = Field(default_factory=Evaluation)
    monitor: Monitor | None = None
    api_base_url: str | None = None
    base_url: str | None = None
    project: str | None = None
    project_id: str | None = None
    experiment_id: str | None = None
    baseline_experiment_id: str | None = None

    @property
    def bounds(self) -> dict[str, Bounds]:
        """The limits on each metric's mean."""
        usage = {"latency": self.latency, "cost": self.cost}
        floors = {name: rule.min for name, rule in usage.items() if rule and rule.min is not None}
        return self.__pydantic_extra__ | {name: Bounds(min=low) for name, low in floors.items()}

    @property
    def limits_cost(self) -> bool:
        """Whether a rule reads the runs' cost in dollars, and not only the metric named `cost`."""
        return self.cost is not None and self.cost.model_fields_set != {"min"}

    @property
    def has_rules(self) -> bool:
        parts = self.latency, self.cost, self.regression, self.critical, self.groups
        return bool(self.bounds or self.experiment_metrics or any(parts))

    def compared_by_name(self) -> list[str]:
        """The metrics that it names in a rule against the baseline."""
        rule, groups = self.regression, self.groups
        names = list(rule.metrics or ()) if rule else []
        if rule and isinstance(rule.max_new_failures, dict):
            names += rule.max_new_failures
        if groups and (rule or groups.max_delta is not None):
            names += groups.metrics or ()
        return names

    def named_metrics(self) -> list[str]:
        """The metrics that any rule names."""
        names = list(self.bounds)
        names += self.compared_by_name()
        for rule in (self.critical, self.groups):
            names += (rule and rule.metrics) or []
        return list(dict.fromkeys(names))
