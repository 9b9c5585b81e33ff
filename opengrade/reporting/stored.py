"""A list of experiments, and one item in full."""

from collections.abc import Iterator, Sequence
from typing import Any

from opengrade.metrics.paths import GoldIds
from opengrade.models.catalog import ExperimentAliasResponse
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.plain import dumps
from opengrade.models.runs import Run
from opengrade.reporting import wording
from opengrade.reporting.blocks import Cell, Line, Report, Section, Table
from opengrade.reporting.wording import brief, brief_name, number

_SHOWN_MEANS = 3
_DOCUMENT_COLUMNS = 600


def list_report(
    experiments: Sequence[ExperimentResponse], aliases: Sequence[ExperimentAliasResponse]
) -> Report:
    rows: list[list[Cell | str]] = [
        [
            experiment.name,
            " ".join(aliases_of(experiment, aliases)),
            f"{experiment.created_at.astimezone():%Y-%m-%d %H:%M}",
            Cell(experiment.id[:8], "faint"),
            f"{experiment.n_items:,}",
            _outcome(experiment),
        ]
        for experiment in experiments
    ]
    return [
        Section(None, [Table(rows, "~<==>~", ["name", "alias", "started", "id", "items", "means"])])
    ]


def aliases_of(
    experiment: ExperimentResponse, aliases: Sequence[ExperimentAliasResponse]
) -> list[str]:
    return [alias.alias for alias in aliases if alias.experiment_id == experiment.id]


def item_report(
    experiment: ExperimentResponse, item: DatasetItemResponse, runs: Sequence[Run]
) -> Report:
    sections = [
        Section(None, [Line(f"{brief_name(experiment.name)}: item {item.id}", "strong")]),
        _value("Input", item.input),
        _value("Expected", item.expected_output),
        Section("Metadata", [Line(f"{key}: {_text(v)}") for key, v in item.metadata.items()]),
    ]
    for run in runs:
        if experiment.repeats > 1:
            sections.append(Section(None, [Line(f"Repeat {run.repeat}", "strong")]))
        sections += _run_sections(experiment, item, run)
    return sections if runs else [*sections, Section(None, [Line("It has not been run.")])]


def _outcome(experiment: ExperimentResponse) -> Cell:
    if experiment.status != "completed":
        return Cell("stopped" if experiment.is_abandoned else experiment.status, "warning")
    means = [f"{name}={number(m)}" for name, m in experiment.means.items() if m is not None]
    errors = experiment.experiment_metrics.get("opengrade.error_rate")
    crashes = [f"errors={wording.percent(errors)}"] if errors else []
    return Cell(" ".join([*crashes, *means[:_SHOWN_MEANS]]), "warning" if errors else None)


def _run_sections(
    experiment: ExperimentResponse, item: DatasetItemResponse, run: Run
) -> Iterator[Section]:
    yield _value("Output", run.output)
    yield _value("Error", run.error)
    yield _value("Diagnosis", run.diagnosis and wording.stage(run.diagnosis, run.dropped_by))
    scores: list[list[Cell | str]] = [
        [
            name,
            number(score.value),
            Cell(score.label or "", "bad" if score.label in ("FAIL", "ERROR") else None),
            score.explanation or "",
        ]
        for name, score in run.scores.items()
    ]
    yield Section("Scores", [Table(scores, "~>=~")] if scores else [])
    yield _value("Search query", run.context.get("search_query"))
    field, gold = experiment.id_field, GoldIds(gold_grades(item), experiment.contested_ids)
    earlier = [
        [stage.name, ", ".join(d.id_at(field) or wording.NONE for d in stage.documents)]
        for stage in run.stages
    ]
    yield Section("Earlier lists", [Table(earlier, "<~")] if earlier else [])
    if run.documents is not None:
        yield Section("Documents", list(_documents(run, field, gold)) or [Line("None.")])


def _documents(run: Run, id_field: str, gold: GoldIds) -> Iterator[Line]:
    for rank, document in enumerate(run.documents or (), 1):
        id_ = document.id_at(id_field)
        is_gold = bool(gold.meant_by(id_))
        facts = [f"{rank}. {id_ or '(no id)'}", *(["gold"] if is_gold else [])]
        facts += [] if document.score is None else [f"score {number(document.score)}"]
        yield Line(", ".join(facts), "good" if is_gold else "strong")
        if document.text:
            yield Line(brief(document.text, _DOCUMENT_COLUMNS))


def _value(title: str, value: Any) -> Section:
    lines = [] if value is None else _text(value).splitlines()
    return Section(title, [Line(line) for line in lines])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value).decode()
