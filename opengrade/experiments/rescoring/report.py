"""What a re-scoring tells the user."""

import warnings
from collections import Counter
from collections.abc import Iterator

from opengrade.analysis.sheet import ScoreSheet
from opengrade.experiments.rescoring.result import EvaluationResult
from opengrade.experiments.rescoring.runs import Rescoring
from opengrade.models.scores import SKIPPED
from opengrade.reporting.blocks import Line, Section, Table
from opengrade.reporting.terminal import to_text
from opengrade.reporting.text import clean
from opengrade.reporting.wording import count, number
from opengrade.results.stored import result_of
from opengrade.runtime.instance import Runtime


def warn_of_unscored(rescoring: Rescoring) -> None:
    """Warn of mappings that found nothing, and of metrics that skipped every run."""
    for name in rescoring.unmapped:
        message = f"scoring_key_mapping[{name!r}] names a key that no item or output has."
        warnings.warn(clean(message), stacklevel=3)
    for spec in rescoring.specs:
        scores = [subject.run.scores[spec.name] for subject in rescoring.successes]
        if all(score.label == SKIPPED for score in scores):
            ((reason, _),) = Counter(score.explanation for score in scores).most_common(1)
            message = f"{spec.name} scored no run. {reason or 'It returned None for each.'}"
            warnings.warn(clean(message), stacklevel=3)


def show(
    runtime: Runtime,
    rescoring: Rescoring,
    sheet: ScoreSheet,
    result: EvaluationResult,
    *,
    with_statistics: bool,
) -> None:
    sections = [Section(None, list(_heading(rescoring, sheet)))]
    if with_statistics:
        sections.append(Section("On the runs that succeeded", [_statistics(result)]))
    print(to_text(sections), end="\n\n")
    print(result_of(runtime, sheet, [], rescoring.items).summary())


def _heading(rescoring: Rescoring, sheet: ScoreSheet) -> Iterator[Line]:
    experiment = sheet.experiment
    started = f"{experiment.created_at.astimezone():%Y-%m-%d %H:%M}"
    yield Line(f"Re-scored {experiment.name} of {started} ({experiment.id})", verbatim=True)
    if rescoring.specs:
        names = ", ".join(spec.name for spec in rescoring.specs)
        yield Line(f"{count(len(rescoring.successes), 'run')} scored with {names}.")
    if redefined := rescoring.writer.redefined(rescoring.specs):
        yield Line(f"Replaced scores of other settings or code: {', '.join(redefined)}.")
    if rescoring.writer.kept:
        kept = count(rescoring.writer.kept, "earlier score")
        yield Line(f"Kept {kept} where the metric failed this time.", "warning")


def _statistics(result: EvaluationResult) -> Table:
    rows = [
        [name, *map(number, (s.mean, s.min, s.max, s.std)), f"{s.failed_count:,}"]
        for name, s in result.aggregate_evaluation_scores().aggregated_scores.items()
    ]
    return Table(rows, "<>>>>>", ["metric", "mean", "min", "max", "deviation", "failed"])
