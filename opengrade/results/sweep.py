"""The outcome of a sweep: its runs, ranked."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from opengrade.analysis import ranking
from opengrade.analysis.evaluation import flat_record
from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.plain import plain
from opengrade.models.secrets import scrub
from opengrade.results.experiment import ExperimentResult

if TYPE_CHECKING:
    from opengrade.models.reports import MetricComparison
    from opengrade.reporting.blocks import Report
    from opengrade.reporting.sweep import Leaderboard


@dataclass
class SweepRun:
    """One configuration of a sweep: its params, and its experiment or why there is none."""

    params: dict[str, Any]
    result: ExperimentResult | None = None
    error: str | None = None
    twin: int = field(default=1, kw_only=True, repr=False)
    """Which of several configurations that would have the same label this is."""

    @property
    def label(self) -> str:
        """Such as `model=a, top_k=3`. Keys are hidden, and a model object is shown by its name."""
        shown = scrub({str(key): _brief(value) for key, value in self.params.items()})
        label = ", ".join(f"{key}={_shorten(str(value))}" for key, value in shown.items())
        return (label or "default") + (f" #{self.twin}" if self.twin > 1 else "")

    def value(self, metric: str) -> float | None:
        """The mean of a metric, or an experiment metric such as `opengrade.latency_p95_ms`."""
        return None if self.result is None else ranking.value_of(self.result.sheet, metric)


def _brief(value: Any) -> Any:
    stand_in = plain(value)
    if isinstance(value, dict | list | tuple) or not isinstance(stand_in, dict):
        return stand_in
    names = (stand_in.get(key) for key in ("model", "model_name", "name"))
    return next((name for name in names if isinstance(name, str)), type(value).__name__)


def _shorten(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


@dataclass(repr=False)
class SweepResult:
    """All runs of a sweep. `leaderboard()` ranks them, and `url` opens them side by side."""

    name: str
    runs: list[SweepRun]
    url: str
    metric_names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Among many runs, one would beat the baseline by luck unless each test allowed for all.
        compared = [result for result in self.results if result.baseline_sheet]
        for result in compared:
            result.family, result.comparison = len(compared), None

    @property
    def run_metric_names(self) -> list[str]:
        """The experiment metrics of any run: the `opengrade.*` ones, then `log_metrics` keys."""
        names = dict.fromkeys(key for result in self.results for key in result.experiment_metrics)
        return sorted(names, key=lambda name: not name.startswith("opengrade."))

    @property
    def results(self) -> list[ExperimentResult]:
        return [run.result for run in self.runs if run.result is not None]

    @property
    def errors(self) -> list[SweepRun]:
        """The configurations that failed to run."""
        return [run for run in self.runs if run.error is not None]

    def leaderboard(
        self, metric: str | None = None, *, lower_is_better: bool | None = None
    ) -> list[SweepRun]:
        """The runs, best first on `metric`, by default the first that was scored.

        The direction is the metric's own, else what its name suggests. Runs with no value come
        last, and where lower is better, runs with task errors come after those with none.
        """
        name, lower = self._ranked_by(metric, lower_is_better)
        ranked = [run for run, _ in self._contenders(name, lower)]
        placed = set(map(id, ranked))
        return ranked + [run for run in self.runs if id(run) not in placed]

    def best(
        self, metric: str | None = None, *, lower_is_better: bool | None = None
    ) -> SweepRun | None:
        """The top of `leaderboard(metric)`, or None when nothing was scored."""
        ranked = self._contenders(*self._ranked_by(metric, lower_is_better))
        return ranked[0][0] if ranked else None

    def tied_with_best(
        self, metric: str | None = None, *, lower_is_better: bool | None = None
    ) -> list[SweepRun]:
        """The best run and those that can't be told from it, allowing for their number."""
        name, lower = self._ranked_by(metric, lower_is_better)
        ranked = self._contenders(name, lower)
        return [
            run
            for run, sheet in ranked
            if ranking.is_tied(sheet, ranked[0][1], name, lower, len(ranked))
        ]

    def to_records(self) -> list[dict[str, Any]]:
        """One flat dict a run, with its params, means and experiment metrics: ready for pandas."""
        names = [*self._scored_names(), *self.run_metric_names]
        return [
            flat_record(
                {name: run.value(name) for name in names},
                run={
                    "experiment_id": run.result.id if run.result else None,
                    "url": run.result.url if run.result else None,
                    "error": run.error,
                },
                params=run.params,
            )
            for run in self.runs
        ]

    def summary(self, metric: str | None = None) -> str:
        """The leaderboard as text: a row a configuration, best first, with ties marked."""
        from opengrade.reporting.terminal import to_text

        return to_text(self._report(metric))

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        best = self.best()
        facts = f"runs={len(self.runs)}, errors={len(self.errors)}"
        return f"SweepResult({self.name!r}, {facts}, best={best.label if best else None!r})"

    def _repr_html_(self) -> str:
        from opengrade.reporting.notebook import to_html

        return to_html(self._report(None))

    def _scored_names(self) -> list[str]:
        found = (name for result in self.results for name in result.sheet.columns)
        return list(dict.fromkeys([*self.metric_names, *found]))

    def _metric(self, metric: str | None) -> str | None:
        names = self._scored_names()
        if metric is None:
            # A cutoff hides what a larger top_k finds, so a default that has none goes first.
            uncut = [n for n in names if n == "recall@all" and self._is_default(n)]
            ordered = [*uncut, *names]
            scored = (n for n in ordered if any(run.value(n) is not None for run in self.runs))
            return next(scored, None)
        names += self.run_metric_names
        if self.results and metric not in names:
            raise ValueError(f"This sweep has no metric {metric!r}. It has: {', '.join(names)}.")
        return metric

    def _is_default(self, metric: str) -> bool:
        return any(result.sheet.spec(metric).named is False for result in self.results)

    def _ranked_by(self, metric: str | None, lower_is_better: bool | None) -> tuple[str, bool]:
        name = self._metric(metric) or ""
        if lower_is_better is None:
            lower_is_better = ranking.prefers_lower([r.sheet for r in self.results], name)
        return name, lower_is_better

    def _contenders(self, metric: str, lower: bool) -> list[tuple[SweepRun, ScoreSheet]]:
        """The runs that worked and have a value, best first."""
        runs = [
            (run, run.result.sheet)
            for run in self.runs
            if run.result and run.error is None and run.value(metric) is not None
        ]
        return sorted(runs, key=lambda run: ranking.standing(run[1], metric, lower))

    def _report(self, metric: str | None) -> "Report":
        from opengrade.reporting.sweep import sweep_report

        return sweep_report(self.standings(metric))

    def standings(self, metric: str | None = None) -> "Leaderboard":
        """What the summary and the sweep's page show."""
        from opengrade.reporting.sweep import Entry, Leaderboard

        name, lower = self._ranked_by(metric, None)
        tied = set(map(id, self.tied_with_best(metric)))
        entries = [
            Entry(
                run.label,
                run.result.sheet if run.result and run.error is None else None,
                run.error,
                run.result.url if run.result else None,
                id(run) in tied,
                _change(run, name),
            )
            for run in self.leaderboard(metric)
        ]
        first = next(iter(self.results), None)
        return Leaderboard(
            self.name,
            name,
            lower,
            self._scored_names(),
            entries,
            self.url if first and first.show_link else None,
            first.ui_command if first else None,
        )


def _change(run: SweepRun, metric: str) -> "MetricComparison | None":
    from opengrade.analysis.pairing import pair
    from opengrade.analysis.verdicts import compare_metric

    if run.result is None or (baseline := run.result.baseline_sheet) is None:
        return None
    if metric not in run.result.sheet.columns | baseline.columns:
        return None
    return compare_metric(pair(run.result.sheet, baseline), metric, family=run.result.family)
