"""Stored lists of built-in metrics, and the plan that an experiment makes from them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from opengrade.metrics.plan import DEFAULT_ENTRIES, Metric, MetricPlan, plan_metrics
from opengrade.models.base import new_id
from opengrade.models.catalog import MetricsSetEntry, MetricsSetResponse
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import digest
from opengrade.runtime.instance import Runtime
from opengrade.scoring.defaults import add_token_recall, add_tool_metrics

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession

_STOCK_SET = "Default"


def list_sets(runtime: Runtime, project_id: str | None = None) -> list[MetricsSetResponse]:
    """The project's sets. One of them is its default, made here if need be."""
    project_id = project_id or runtime.project.id
    sets = runtime.store.list_metrics_sets(project_id)
    if any(found.is_project_default for found in sets):
        return sets
    return [*sets, save_set(runtime, project_id, _STOCK_SET, DEFAULT_ENTRIES, is_default=True)]


def default_set(runtime: Runtime) -> MetricsSetResponse:
    return next(found for found in list_sets(runtime) if found.is_project_default)


def get_set(runtime: Runtime, set_id: str) -> MetricsSetResponse:
    for project in (runtime.project, *runtime.store.list_projects()):
        for found in runtime.store.list_metrics_sets(project.id):
            if found.id == set_id:
                return found
    raise OpengradeAPIError(
        404, f"There is no metrics set {set_id!r}. og.client.metrics_sets.list() shows them."
    )


def save_set(
    runtime: Runtime,
    project_id: str,
    name: str,
    entries: Sequence[MetricsSetEntry],
    description: str | None = None,
    *,
    is_default: bool = False,
) -> MetricsSetResponse:
    new = MetricsSetResponse(
        id=new_id(),
        project_id=project_id,
        name=name,
        description=description,
        is_project_default=is_default,
        entries=list(entries),
    )
    return runtime.store.save_metrics_set(new)


def set_for(runtime: Runtime, plan: MetricPlan) -> str | None:
    """The id of the set that holds the plan's built-in metrics. Equal lists share one."""
    if not plan.entries:
        return None
    name = f"inline-{digest(plan.entries)[:12]}"
    return save_set(runtime, runtime.project.id, name, plan.entries).id


def make_plan(
    runtime: Runtime,
    metrics: Sequence[Metric] | None,
    set_id: str | None,
    judge: "JudgeSession | None",
    items: Sequence[DatasetItemResponse],
    **options: Any,
) -> MetricPlan:
    """Plan and check the metrics. With `set_id`, that set's are added to the user's own."""
    chosen = default_set(runtime) if set_id is None else get_set(runtime, set_id)
    options |= {"default_entries": chosen.entries, "judge": judge, "items": items}
    plan = plan_metrics(metrics, **options)
    plan.check(items)
    answers = options.get("retrieval_k") is None
    # A run that only retrieves takes no metrics from the project's set.
    is_stock = chosen.name == _STOCK_SET or not answers
    plan.is_default = metrics is None and set_id is None and is_stock
    if judge is None and answers:
        add_token_recall(plan, items)
    if answers:
        add_tool_metrics(plan, items)
    if set_id is None or metrics is None:
        return plan
    if any(isinstance(metric, str | Mapping | MetricsSetEntry) for metric in metrics):
        raise ValueError(
            "metrics_set_id already chooses the built-in metrics. Keep only your own functions "
            "in metrics=, or leave metrics_set_id out."
        )
    from_set = plan_metrics(None, **options)
    plan = plan_metrics([*metrics, *from_set.entries], **options)
    plan.notes |= from_set.notes
    return plan
