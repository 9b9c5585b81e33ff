"""Checking a metric against people's labels on some of an experiment's items."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from opengrade.models.conversations import by_conversation
from opengrade.models.documents import id_text
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.runs import Run
from opengrade.models.scores import PASS, Score
from opengrade.results.lookup import find_experiment
from opengrade.scoring.session import runtime_for

_FEWEST_LABELS = 2


@dataclass(frozen=True)
class Calibration:
    """How far a metric agrees with people. A figure that can't be told is None."""

    metric: str
    n_items: int
    """The items that have a score. All figures are about these."""
    n_labelled: int
    n_unscored: int
    """Labelled items that have no score, and so were left out."""
    accuracy: float
    balanced_accuracy: float | None
    kappa: float | None
    false_passes: int
    false_fails: int
    disagreements: list[str]
    """The ids of the items on which the metric and people differ."""
    mean: float
    """The metric's own mean."""
    human_mean: float
    """The mean of the labels alone."""
    corrected_mean: float | None
    """The share of all items that people would pass, with a 95% interval."""
    ci_low: float | None
    ci_high: float | None
    looks_random: bool
    """False when the labelled items scored too unlike the rest to be a random sample."""

    def summary(self) -> str:
        rows = {
            "balanced accuracy": _shown(self.balanced_accuracy),
            "kappa": _shown(self.kappa),
            "wrongly passed": str(self.false_passes),
            "wrongly failed": str(self.false_fails),
            "the metric's mean": _shown(self.mean),
            "corrected mean": self._corrected(),
        }
        title = f"{self.metric} against {self.n_labelled} labels, of {self.n_items} scored items"
        table = [f"  {name:<18} {value}" for name, value in rows.items()]
        return "\n".join([title, *table, *self._notes()])

    __str__ = summary

    def _corrected(self) -> str:
        if self.corrected_mean is None:
            return "-"
        return f"{self.corrected_mean:.3f} (95% interval {self.ci_low:.3f} to {self.ci_high:.3f})"

    def _notes(self) -> list[str]:
        notes = []
        if self.n_unscored:
            notes.append(f"Labelled items left out for having no score: {self.n_unscored}.")
        if not self.looks_random:
            done = "gives no mean" if self.corrected_mean is None else "was weighed by verdict"
            notes.append(
                f"The sample scored unlike the other items, so it {done}. Label items at random."
            )
        return notes


class _Scored(NamedTuple):
    value: float
    passed: bool


def calibrate(
    experiment: Any, metric: str, labels: Mapping[Any, Any] | None = None, *, og: Any = None
) -> Calibration:
    """Compare a metric's verdicts with people's, and correct its mean for its errors.

    Args:
        experiment: An id, a name, `alias:<name>` or a result.
        metric: The name of any of its metrics.
        labels: Item id to 1 (right) or 0 (wrong), for items picked at random. By default, the
            labels given in the UI.
    """
    runtime = runtime_for(og)
    found = find_experiment(runtime, experiment)
    runs = runtime.store.get_runs(found.id)
    scored = _by_item(found, runs, metric)
    given = runtime.store.get_labels(found.id) if labels is None else labels
    checked = _read_labels(given, {run.item_id for run in runs})
    usable = {item_id: label for item_id, label in checked.items() if item_id in scored}
    if len(usable) < _FEWEST_LABELS:
        raise ValueError(
            f"Calibration needs labels on at least {_FEWEST_LABELS} items that have a score for "
            f"{metric!r}, and has {len(usable)}. Pass labels={{item id: 0 or 1}}, or label items "
            "in 'opengrade ui'. About 100 give a useful interval."
        )
    conversations = by_conversation(runtime.store.get_items(found.dataset_id))
    units = [ids for turns in conversations if (ids := [t.id for t in turns if t.id in scored])]
    return _calibration(metric, scored, usable, len(checked) - len(usable), units)


def _calibration(
    metric: str,
    scored: Mapping[str, _Scored],
    labels: Mapping[str, bool],
    n_unscored: int,
    units: list[list[str]],
) -> Calibration:
    """`units` are the ids of each conversation's turns, or of one item. Each counts once."""
    from opengrade.stats import calibration as stats

    labelled_first = sorted(units, key=labels.keys().isdisjoint)
    given = ([labels[id_] for id_ in unit if id_ in labels] for unit in labelled_first)
    human = [fmean(of_unit) for of_unit in given if of_unit]
    together = (_averaged([scored[id_] for id_ in unit]) for unit in labelled_first)
    values, verdicts = zip(*together, strict=True)
    estimate, looks_random = stats.estimate_mean(human, values, verdicts)
    corrected, low, high = estimate or (None, None, None)
    return Calibration(
        metric=metric,
        n_items=len(scored),
        n_labelled=len(labels),
        n_unscored=n_unscored,
        **stats.agreement(list(labels.values()), [scored[id_].passed for id_ in labels])._asdict(),
        disagreements=[id_ for id_, label in labels.items() if label != scored[id_].passed],
        mean=fmean(values),
        human_mean=fmean(human),
        corrected_mean=corrected,
        ci_low=low,
        ci_high=high,
        looks_random=looks_random,
    )


def _by_item(experiment: ExperimentResponse, runs: list[Run], metric: str) -> dict[str, _Scored]:
    """Reduce runs to items: repeats are averaged, and an item passes if most of them do."""
    names = [spec.name for spec in experiment.metrics]
    if metric not in names:
        raise ValueError(
            f"The experiment {experiment.name!r} has no metric {metric!r}. "
            f"Its metrics: {', '.join(names) or 'none'}."
        )
    repeats: dict[str, list[_Scored]] = {}
    for run in runs:
        score = run.scores.get(metric, Score())
        if score.value is not None:
            repeats.setdefault(run.item_id, []).append(_Scored(score.value, score.label == PASS))
    return {item_id: _averaged(scores) for item_id, scores in repeats.items()}


def _averaged(scores: list[_Scored]) -> _Scored:
    return _Scored(fmean(s.value for s in scores), fmean(s.passed for s in scores) > 0.5)


def _read_labels(labels: Mapping[Any, Any], item_ids: set[str]) -> dict[str, bool]:
    if not hasattr(labels, "items"):
        raise TypeError(f"labels maps item ids to 0 or 1; got a {type(labels).__name__}.")
    checked: dict[str, bool] = {}
    for key, label in labels.items():
        item_id = id_text(key)
        if item_id is None or item_id not in item_ids:
            raise ValueError(
                f"The experiment has no item {key!r}. Key labels by run.item.id, "
                f"such as {min(item_ids, default='')!r}."
            )
        if label not in (0, 1):
            raise ValueError(
                f"The label of item {key!r} is {label!r}. Give 1 (right) or 0 (wrong)."
            )
        if checked.setdefault(item_id, bool(label)) != bool(label):
            raise ValueError(f"Item {item_id!r} has two labels that differ. Keep one.")
    return checked


def _shown(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:.3f}"
