"""How an experiment's runs are to be scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opengrade.metrics.plan import Metric, MetricPlan
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import plain
from opengrade.runtime.instance import Runtime
from opengrade.scoring.metrics_sets import make_plan
from opengrade.scoring.session import open_session_judge

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession


@dataclass
class Setup:
    plan: MetricPlan
    judge: "JudgeSession | None"
    timeout: float = 600.0
    id_field: str | None = None
    """The field that `doc_id=` chose."""
    doc_id: Callable[[Any], Any] | None = None
    resumed: bool = False


def set_up_by_hand(
    runtime: Runtime,
    experiment: ExperimentResponse,
    items: Sequence[DatasetItemResponse],
    metrics: Sequence[Metric],
    metrics_set_id: str | None,
    **fields: Any,
) -> Setup:
    """Start an experiment that was created through the client. `fields` are set on it."""
    judge = open_session_judge(runtime)
    plan = make_plan(runtime, metrics, metrics_set_id, judge, items)
    fields |= {"metrics": [scorer.spec for scorer in plan.scorers], "status": "running"}
    runtime.store.update_experiment(experiment.id, plain(fields))
    vars(experiment).update(fields)
    return Setup(plan, judge)
