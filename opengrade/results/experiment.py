"""The outcome of an experiment.

Intervals, tests and reports are computed, and their modules imported, on first use: a run whose
caller reads only the means never pays for SciPy.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from opengrade.analysis.columns import mean_of
from opengrade.analysis.evaluation import evaluation_of, flat_record, run_of
from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.reports import (
    EvaluateResponse,
    EvaluationResultResponse,
    ExperimentCompareResponse,
    ExperimentSummaryResponse,
)
from opengrade.models.runs import ItemRun

if TYPE_CHECKING:
    from opengrade.analysis.gate.reading import PolicyLike
    from opengrade.reporting.blocks import Report
    from opengrade.reporting.experiment import Findings
    from opengrade.reporting.gate import GateReport

T = TypeVar("T")


class _OnFirstRead(Generic[T]):
    """A dataclass field that defaults to None, and is then computed when it is read."""

    def __init__(self, compute: Callable[["ExperimentResult"], T]) -> None:
        self._compute = compute

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: "ExperimentResult | None", owner: type | None = None) -> T:
        if result is None:
            return None  # type: ignore[return-value]  # the default that `dataclass` asks for
        if vars(result).get(self._name) is None:
            vars(result)[self._name] = self._compute(result)
        value: T = vars(result)[self._name]
        return value

    def __set__(self, result: "ExperimentResult", value: T | None) -> None:
        vars(result)[self._name] = value


def _evaluate(result: "ExperimentResult") -> EvaluateResponse:
    return evaluation_of(result.sheet, [run_of(view) for view in result.items])


def _summarize(result: "ExperimentResult") -> ExperimentSummaryResponse:
    from opengrade.analysis.summary import summarize

    return summarize(result.sheet)


def _compare(result: "ExperimentResult") -> ExperimentCompareResponse | None:
    if result.baseline_sheet is None:
        return None
    from opengrade.reporting.comparison import Comparison

    return Comparison.of(
        result.sheet,
        result.baseline_sheet,
        family=result.family,
        find_items=lambda ids: result.dataset_items,
    )


@dataclass(repr=False)
class ExperimentResult:
    """An experiment's runs, means, diagnosis, and comparison with its baseline."""

    experiment: ExperimentResponse
    url: str
    items: list[ItemRun]
    evaluation: _OnFirstRead[EvaluateResponse] = _OnFirstRead(_evaluate)
    server_summary: _OnFirstRead[ExperimentSummaryResponse] = _OnFirstRead(_summarize)
    comparison: _OnFirstRead[ExperimentCompareResponse | None] = _OnFirstRead(_compare)
    baseline_id: str | None = None

    def __post_init__(self) -> None:
        self.baseline_sheet: ScoreSheet | None = None
        self.ui_command: str | None = None
        self.show_link = True
        self.family = 1
        """How many experiments were compared with the baseline along with this one."""

    @classmethod
    def of(
        cls,
        sheet: ScoreSheet,
        items: list[ItemRun],
        *,
        dataset_items: list[DatasetItemResponse],
        url: str,
        baseline: ScoreSheet | None = None,
        ui_command: str | None = None,
        show_link: bool = True,
    ) -> Self:
        result = cls(sheet.experiment, url, items)
        result.sheet, result.dataset_items = sheet, dataset_items
        result.baseline_sheet = baseline
        result.baseline_id = baseline.experiment.id if baseline else None
        result.ui_command, result.show_link = ui_command, show_link
        return result

    @cached_property
    def dataset_items(self) -> list[DatasetItemResponse]:
        """Every item of the dataset, run or not."""
        return list({run.item.id: run.item for run in self.items}.values())

    @cached_property
    def sheet(self) -> ScoreSheet:
        """The scores as columns, which all the analysis reads."""
        return build_sheet(self.experiment, self.dataset_items, [*map(run_of, self.items)])

    @property
    def id(self) -> str:
        return self.experiment.id

    @property
    def status(self) -> str | None:
        return self.experiment.status

    @property
    def errors(self) -> list[ItemRun]:
        """The runs whose task raised or timed out."""
        return [run for run in self.items if run.error is not None]

    @property
    def repeats(self) -> int:
        """Runs per item."""
        return self.experiment.repeats

    @cached_property
    def by_metric(self) -> dict[str, list[EvaluationResultResponse]]:
        """Each metric's results, one an item."""
        return {run.metadata["evaluator_name"]: run.results for run in self.evaluation.runs}

    @cached_property
    def by_item(self) -> dict[str, dict[str, EvaluationResultResponse]]:
        """Each item's results, by item id and then by metric."""
        by_item: dict[str, dict[str, EvaluationResultResponse]] = {}
        for name, results in self.by_metric.items():
            for result in results:
                by_item.setdefault(result.dataset_item_id, {})[name] = result
        return by_item

    @property
    def local_metrics(self) -> dict[str, float | None]:
        """The means of the metrics that are your own code, or another library's."""
        means = self.sheet.means()
        return {name: means[name] for name in means if self.sheet.spec(name).kind == "custom"}

    @property
    def metrics(self) -> dict[str, float | None]:
        """Each metric's mean, in which an item weighs once. None where nothing was scored."""
        means = self.sheet.means()
        if given := vars(self).get("server_summary"):
            means |= {row.evaluator_name: row.mean_score for row in given.evaluators}
        return means

    @property
    def experiment_metrics(self) -> dict[str, float]:
        """What `log_metrics` recorded, and the `opengrade.*` error rate and latencies."""
        given = vars(self).get("server_summary")
        return (given.experiment_metrics if given else {}) | self.experiment.experiment_metrics

    @property
    def groups(self) -> dict[str, dict[str, float | None]]:
        """With `group_by`: each group's mean on each metric."""
        groups, columns = self.sheet.groups, self.sheet.columns
        return {
            value: {name: mean_of(c.values[at] for at in members) for name, c in columns.items()}
            for value, members in (groups.members.items() if groups else ())
        }

    @property
    def flaky(self) -> dict[str, int]:
        """With repeats: for each metric, how many items' verdicts changed between them."""
        return self.sheet.flaky() if self.repeats > 1 else {}

    @property
    def diagnosis(self) -> Counter[str]:
        """How many items failed first at each stage, and how many are `ok`."""
        return self.sheet.diagnosis()

    def to_records(self) -> list[dict[str, Any]]:
        """One flat dict a run, with its scores and the item's metadata: ready for pandas."""
        names = list(self.sheet.columns)
        return [
            flat_record(
                _fields(run),
                score={name: run.scores.get(name) for name in names},
                metadata=run.item.metadata,
            )
            for run in self.items
        ]

    def check(self, policy: "PolicyLike") -> "GateReport":
        """Apply a release gate, given as a dict or a YAML file. The report is false if it fails."""
        from opengrade.analysis.gate.apply import apply_policy
        from opengrade.analysis.gate.reading import read_policy
        from opengrade.reporting.gate import GateReport

        rules = read_policy(policy)
        sheet = replace(self.sheet, experiment=self.experiment)
        outcome = apply_policy(rules, sheet, self.dataset_items, self.baseline_sheet)
        return GateReport(outcome, self.findings)

    def summary(self) -> str:
        """One screen: how good, how sure, better or not, and where the failures were lost."""
        from opengrade.reporting.terminal import to_text

        return to_text(self._report())

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        means = {name: mean and float(f"{mean:.4g}") for name, mean in self.metrics.items()}
        facts = f"status={self.status!r}, runs={len(self.items)}, errors={len(self.errors)}"
        return f"ExperimentResult({self.experiment.name!r}, {facts}, metrics={means})"

    def _repr_html_(self) -> str:
        from opengrade.reporting.notebook import to_html

        return to_html(self._report())

    def _report(self) -> "Report":
        from opengrade.reporting.experiment import experiment_report

        return experiment_report(self.findings())

    def findings(self) -> "Findings":
        """All that its reports are made from."""
        from opengrade.reporting.experiment import Findings

        return Findings(
            self.sheet,
            self.server_summary,
            self.comparison,
            self.baseline_sheet,
            self.dataset_items,
            self.items,
            self.url if self.show_link else None,
            self.ui_command,
        )


def _fields(run: ItemRun) -> dict[str, Any]:
    return {
        "item_id": run.item.id,
        "repeat": run.repeat,
        "input": run.item.input,
        "expected_output": run.item.expected_output,
        "output": run.output,
        "error": run.error,
        "diagnosis": run.diagnosis,
        "doc_ids": None if run.documents is None else [doc.get("id") for doc in run.documents],
        "latency_ms": run.latency_ms,
        "total_tokens": run.context.get("total_tokens"),
        "cost_usd": run.context.get("cost_usd"),
        "trace_id": run.trace_id,
    }
