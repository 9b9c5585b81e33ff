"""Choosing and ordering an experiment's items for a person to read."""

import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opengrade.analysis.columns import ERRORED
from opengrade.analysis.sheet import DIAGNOSES, ScoreSheet
from opengrade.analysis.summary import Positions, floats, worst_items
from opengrade.models.runs import Diagnosis, Run
from opengrade.models.scores import FAIL

Show = Literal["all", "failed", "flaky", "unscored", "empty", "unlabelled", "labelled"]
Order = Literal["worst", "dataset", "random"]
Mask = NDArray[np.bool_]
_RETRIEVAL_STAGES = ("not_retrieved", "dropped", "ranked_too_low")


@dataclass(frozen=True)
class Selection:
    show: Show = "all"
    stage: Diagnosis | Literal["unknown"] | None = None
    """`unknown` is for the items that failed where the stage can't be told."""
    metric: str | None = None
    """Only the items that failed this metric."""
    group: str | None = None
    order: Order = "worst"


class FunnelStep(NamedTuple):
    stage: str
    reached: int
    """The items that no earlier stage lost."""
    items: int


def masks(sheet: ScoreSheet, labelled: Collection[str]) -> dict[Show, Mask]:
    """The items of each kind. One that has not run yet is of none."""
    errors = floats(sheet.failed)
    ran, failed, flaky = ~np.isnan(errors), errors > 0, (errors > 0) & (errors < 1)
    unscored, empty, has_label = np.zeros_like(ran), np.zeros_like(ran), np.zeros_like(ran)
    empty[sheet.empty] = True
    for column in sheet.columns.values():
        passes = floats(column.passes)
        failed |= passes < 1
        flaky |= (passes > 0) & (passes < 1)
        unscored |= np.frombuffer(column.states, dtype=np.uint8) == ERRORED
    if labelled:
        has_label = np.fromiter(map(labelled.__contains__, sheet.ids), bool, len(ran))
    return {
        "all": ran,
        "failed": failed,
        "flaky": flaky,
        "unscored": unscored,
        "empty": empty,
        "unlabelled": ran & ~has_label,
        "labelled": has_label,
    }


def narrowed(sheet: ScoreSheet, selection: Selection) -> Mask:
    """The items at the selection's stage, metric and group. An unknown name matches none."""
    chosen = np.ones(len(sheet.ids), dtype=bool)
    stages = np.frombuffer(sheet.diagnoses, dtype=np.uint8)
    if selection.stage == "unknown":
        chosen &= (stages == DIAGNOSES.index(None)) & masks(sheet, ())["failed"]
    elif selection.stage:
        chosen &= stages == DIAGNOSES.index(selection.stage)
    if selection.metric:
        column = sheet.columns.get(selection.metric)
        chosen &= floats(column.passes) < 1 if column else False
    if selection.group:
        members = np.zeros_like(chosen)
        members[sheet.groups.members.get(selection.group, []) if sheet.groups else []] = True
        chosen &= members
    return chosen


def in_order(sheet: ScoreSheet, order: Order) -> Positions:
    """Every item. The random order is always the same for one experiment."""
    everything = np.arange(len(sheet.ids))
    if order == "random":
        seed = zlib.crc32(sheet.experiment.id.encode())
        return np.random.default_rng(seed).permutation(everything)
    if order == "dataset":
        return everything
    worst = worst_items(sheet)
    return np.concatenate([worst, np.delete(everything, worst)])


def telling_run(repeats: Sequence[Run], metric: str | None = None) -> Run:
    """Choose the repeat to read: one that failed, on `metric` if any, at the earliest stage."""
    return min(repeats, key=lambda run: _telling_order(run, metric))


def repeats_shown(repeats: Iterable[Run], selection: Selection) -> list[int]:
    """The repeats that failed as a list of failures asks, the most telling first. Else none."""
    if not (selection.show in ("failed", "flaky") or selection.metric or selection.stage):
        return []
    metric, stage = selection.metric, selection.stage
    return [
        run.repeat
        for run in sorted(repeats, key=lambda run: _telling_order(run, metric))
        if (metric in _failed(run) if metric else _has_failed(run))
        if stage is None or stage == (run.diagnosis or "unknown")
    ]


def _telling_order(run: Run, metric: str | None) -> tuple[bool, bool, int, int]:
    stage = DIAGNOSES.index(run.diagnosis)
    return metric not in _failed(run), not _has_failed(run), stage, run.repeat


def _failed(run: Run) -> set[str]:
    return {name for name, score in run.scores.items() if score.label == FAIL}


def _has_failed(run: Run) -> bool:
    return run.error is not None or bool(_failed(run))


def funnel(sheet: ScoreSheet) -> list[FunnelStep]:
    """The diagnosed items through the stages, without those stages that nothing measured."""
    counts, experiment = sheet.diagnosis(), sheet.experiment
    aspects = {sheet.spec(name).aspect for name, c in sheet.columns.items() if c.mean is not None}
    measured = {"task_error", "ok", *(["bad_answer"] if "answer" in aspects else [])}
    if "tools" in aspects:
        measured.add("wrong_tool")
    if experiment.retrieval_seen and "retrieval" in aspects:
        measured.update(_RETRIEVAL_STAGES)
    steps, reached = [], counts.total()
    for stage in DIAGNOSES if counts else ():
        if stage and (stage in measured or counts[stage]):
            steps.append(FunnelStep(stage, reached, counts[stage]))
            reached -= counts[stage]
    return steps
