"""How good one experiment is, and how sure that is."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opengrade.analysis.causes import Cause
from opengrade.analysis.columns import ERRORED, LACKING, MISSING, SKIPPED, Numbers
from opengrade.analysis.groups import Groups
from opengrade.analysis.identifiers import derived_id, run_status
from opengrade.analysis.sheet import DIAGNOSES, ScoreSheet
from opengrade.models.reports import (
    ErrorCause,
    EvaluatorSummary,
    ExperimentSummaryResponse,
    GroupSummary,
)
from opengrade.stats.intervals import Floats, is_from_0_to_1, mean_interval

Positions = NDArray[np.intp]


def floats(numbers: Numbers) -> Floats:
    """A column as an array, without a copy."""
    return np.frombuffer(numbers, dtype=np.float64)


def per_unit(sheet: ScoreSheet, values: Floats, positions: Positions | None = None) -> Floats:
    """The independent values among those at `positions`: none that is NaN, one a conversation."""
    known = ~np.isnan(values)
    if sheet.conversations is None:
        return values[known]
    units = np.asarray(sheet.conversations.units)[slice(None) if positions is None else positions]
    _, first, unit_of = np.unique(units[known], return_index=True, return_inverse=True)
    # Averaged around each one's first value, so that equal turns give exactly that.
    starts = values[known][first]
    offsets = np.bincount(unit_of, values[known] - starts[unit_of]) / np.bincount(unit_of)
    means: Floats = starts + offsets
    return means


def summarize(sheet: ScoreSheet, groups: Groups | None = None) -> ExperimentSummaryResponse:
    """`groups` stands in for the experiment's own `group_by`."""
    groups, failed = groups or sheet.groups, floats(sheet.failed)
    chats = sheet.conversations
    return ExperimentSummaryResponse(
        experiment_id=sheet.experiment.id,
        experiment_metrics=sheet.experiment.experiment_metrics,
        evaluators=[summarize_metric(sheet, name) for name in sheet.columns],
        n_items=len(sheet.ids),
        n_missing=int(np.isnan(failed).sum()),
        n_task_errors=int((failed > 0).sum()),
        errors=_causes(sheet.errors),
        diagnosis=sheet.diagnosis(),
        dropped_by=_droppers(sheet),
        group_by=groups.path if groups else None,
        groups=[_group(sheet, *group) for group in groups.members.items()] if groups else [],
        n_conversations=chats.count() if chats else None,
        turns=[_group(sheet, *turn) for turn in chats.by_turn().members.items()] if chats else [],
    )


def summarize_metric(
    sheet: ScoreSheet, name: str, positions: Positions | None = None
) -> EvaluatorSummary:
    """One metric over the items at `positions`, by default all."""
    column, chosen = sheet.columns[name], slice(None) if positions is None else positions
    values, passes = floats(column.values)[chosen], floats(column.passes)[chosen]
    states = np.frombuffer(column.states, dtype=np.uint8)[chosen].tobytes()
    scored = ~np.isnan(values)
    means, passes = per_unit(sheet, values, positions), np.where(scored, passes, np.nan)
    low, high = mean_interval(means, bounded=is_bounded(sheet, name)) or (None, None)
    errors = column.errors if positions is None else []
    return EvaluatorSummary(
        evaluator_id=derived_id(name),
        evaluator_name=name,
        run_id=derived_id(sheet.experiment.id, name),
        status=run_status(
            states, has_errors=bool(errors), all_passed=bool((passes[scored] == 1).all())
        ),
        n_items=len(states),
        n_scored=int(scored.sum()),
        n_error=states.count(ERRORED),
        n_skipped=states.count(SKIPPED) + states.count(LACKING),
        n_lacking=states.count(LACKING),
        n_missing=states.count(MISSING),
        n_flaky=int(((passes > 0) & (passes < 1)).sum()),
        mean_score=column.mean if positions is None else mean(means),
        pass_rate=None if sheet.is_open_count(name) else mean(per_unit(sheet, passes, positions)),
        ci_low=low,
        ci_high=high,
        lower_is_better=sheet.spec(name).prefers_lower,
        errors=_causes(errors),
    )


def is_bounded(sheet: ScoreSheet, name: str) -> bool:
    """Whether a metric's scale is 0 to 1."""
    return is_from_0_to_1(floats(sheet.columns[name].values))


def worst_items(sheet: ScoreSheet) -> Positions:
    """The items that failed anything: those that failed most metrics first, then lowest scores."""
    failures, shortfall = np.zeros(len(sheet.ids)), np.zeros(len(sheet.ids))
    for name, column in sheet.columns.items():
        if column.mean is not None:
            values = floats(column.values) * direction(sheet, name)
            best, worst = np.nanmax(values), np.nanmin(values)
            failures += np.nan_to_num(1 - floats(column.passes))
            shortfall += np.nan_to_num(best - values) / (best - worst or 1)
    failing = np.flatnonzero((failures > 0) | (floats(sheet.failed) > 0))
    # A crash fails everything and has a list of its own, so it would crowd out the rest.
    crashed = floats(sheet.failed)[failing] == 1
    return failing[np.lexsort((-shortfall[failing], -failures[failing], crashed))]


def direction(sheet: ScoreSheet, name: str) -> int:
    return -1 if sheet.spec(name).prefers_lower else 1


def mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None


def _group(sheet: ScoreSheet, value: str, members: Sequence[int]) -> GroupSummary:
    positions = np.array(members, dtype=np.intp)
    evaluators = [summarize_metric(sheet, name, positions) for name in sheet.columns]
    return GroupSummary(value=value, n_items=len(members), evaluators=evaluators)


def _droppers(sheet: ScoreSheet) -> dict[str, int]:
    diagnoses = np.frombuffer(sheet.diagnoses, dtype=np.uint8)
    positions = np.flatnonzero(diagnoses == DIAGNOSES.index("dropped")).tolist()
    steps = Counter(map(sheet.dropped_by.get, sheet.ids.take(positions)))
    return {step: count for step, count in steps.most_common() if step}


def _causes(causes: list[Cause]) -> list[ErrorCause]:
    return [
        ErrorCause(message=c.message, count=c.runs, item_id=c.item_id, varies=c.varies)
        for c in causes
    ]
