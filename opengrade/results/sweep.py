"""The outcome of a sweep: its runs, ranked."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from opengrade.analysis import ranking
from opengrade.analysis.direction import how_to_declare
from opengrade.analysis.evaluation import flat_record
from opengrade.analysis.sheet import ScoreSheet
from opengrade.results.experiment import ExperimentResult
from opengrade.results.params import told_apart
from opengrade.results.sweep_runs import Ranked, SweepRun

if TYPE_CHECKING:
    from opengrade.analysis.effects import Effect
    from opengrade.models.reports import MetricComparison
    from opengrade.reporting.blocks import Report
    from opengrade.reporting.sweep import Leaderboard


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
        for run in self.runs:
            run._find_worse_by = partial(self._worse_by, run)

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

        The direction is the metric's own, else what its name suggests. Where crashing would help,
        runs with task errors come after those with none. Stopped runs follow, and runs with no
        value come last.
        """
        return self._ranked(metric, lower_is_better).all

    def best(
        self, metric: str | None = None, *, lower_is_better: bool | None = None
    ) -> SweepRun | None:
        """The top of `leaderboard(metric)`, or None when nothing can be ranked."""
        return next(iter(self._ranked(metric, lower_is_better).finished), None)

    def tied_with_best(
        self, metric: str | None = None, *, lower_is_better: bool | None = None
    ) -> list[SweepRun]:
        """The runs among which the true best is, 95 times in 100. They may be far from equal."""
        return self._ranked(metric, lower_is_better).tied

    def effects(self, metric: str | None = None) -> "list[Effect]":
        """What each param does to a metric, over the configurations that differ in it alone."""
        from opengrade.analysis.effects import effects

        name, sheets = self._metric(metric) or "", self._sheets()
        lower = bool(ranking.prefers_lower(sheets, name))
        texts = told_apart([run.params for run in self.runs])
        settings = [
            (params, run.result.sheet)
            for params, run in zip(texts, self.runs, strict=True)
            if run.result and run.error is None and name in run.result.sheet.columns
            if not ranking.flattering_errors(run.result.sheet, name, lower)
            if run.result.sheet.ids == sheets[0].ids
        ]
        return effects(settings, name)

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
                    "stopped_after": run.stopped_after,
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

    def _sheets(self) -> list[ScoreSheet]:
        return [result.sheet for result in self.results]

    def _metric(self, metric: str | None) -> str | None:
        if metric is None:
            return ranking.default_metric(self._sheets())
        names = self._scored_names() + self.run_metric_names
        if self.results and metric not in names:
            raise ValueError(f"This sweep has no metric {metric!r}. It has: {', '.join(names)}.")
        return metric

    def _ranked(self, metric: str | None, lower: bool | None, *, refuse: bool = True) -> Ranked:
        """Rank the runs. A metric that was named, and whose direction is unclear, is refused."""
        name = self._metric(metric) or ""
        if lower is None:
            lower = ranking.prefers_lower(self._sheets(), name)
        if lower is None and metric is not None and refuse:
            raise ValueError(f"{how_to_declare(name)} Or pass lower_is_better= here.")
        return Ranked(self.runs, name, lower)

    def _worse_by(self, run: SweepRun) -> float | None:
        return self._ranked(None, None).worse_by(run)

    def _report(self, metric: str | None) -> "Report":
        from opengrade.reporting.sweep import sweep_report

        return sweep_report(self.standings(metric))

    def standings(self, metric: str | None = None) -> "Leaderboard":
        """What the summary and the sweep's page show."""
        from opengrade.reporting.sweep import Entry, Leaderboard

        ranked = self._ranked(metric, None, refuse=False)
        tied = set(map(id, ranked.tied))
        labels = dict(zip(map(id, self.runs), _labels(self.runs), strict=True))
        entries = [
            Entry(
                run.label,
                labels[id(run)],
                run.result.sheet if run.result and run.error is None else None,
                run.error,
                run.result.url if run.result else None,
                id(run) in tied,
                _change(run, ranked.metric),
                ranked.worse_by(run),
                run.stopped_after,
            )
            for run in ranked.all
        ]
        first = next(iter(self.results), None)
        return Leaderboard(
            self.name,
            ranked.metric,
            ranked.lower,
            self._scored_names(),
            entries,
            self.effects(metric),
            self.url if first and first.show_link else None,
            first.ui_command if first else None,
        )


def _labels(runs: list[SweepRun]) -> list[str]:
    """Labels that show where long values differ, in place of a twin's number."""
    texts = told_apart([run.params for run in runs])
    labels = [
        ", ".join(f"{key}={text[str(key)]}" for key in run.params if str(key) in text) or "default"
        for run, text in zip(runs, texts, strict=True)
    ]
    return labels if len(set(labels)) == len(runs) else [run.label for run in runs]


def _change(run: SweepRun, metric: str) -> "MetricComparison | None":
    from opengrade.analysis.pairing import pair
    from opengrade.analysis.verdicts import compare_metric

    if run.result is None or (baseline := run.result.baseline_sheet) is None:
        return None
    if metric not in run.result.sheet.columns | baseline.columns:
        return None
    return compare_metric(pair(run.result.sheet, baseline), metric, family=run.result.family)
