"""Scoring new traces in place, with no experiment, and within the judge's daily cap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opengrade.experiments.traces import (
    identity_of,
    is_of_a_library,
    item_of,
    scores_under,
    write_back,
)
from opengrade.judge import Judge, JudgeSession
from opengrade.metrics.plan import Metric
from opengrade.metrics.scorer import Scorer
from opengrade.models.base import new_id, now
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.scores import ERROR
from opengrade.monitoring.arrivals import unscored
from opengrade.monitoring.state import Cursor, State
from opengrade.results.traces import TraceResult
from opengrade.runtime.instance import Runtime
from opengrade.scoring.cases import RunToScore
from opengrade.scoring.coordinator import Coordinator
from opengrade.scoring.metrics_sets import make_plan
from opengrade.scoring.session import open_session_judge
from opengrade.scoring.settling import saw_retrieval

_TURNS = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "."}]
_FULLEST_ITEM = DatasetItemResponse(id="", input={"question": "?", "history": _TURNS})
"""All that a trace can give a metric."""


@dataclass(frozen=True, kw_only=True)
class Watch:
    """What a monitor scores, and what it may spend."""

    metrics: Sequence[Metric]
    sample: float = 1.0
    judge: Judge | None = None
    max_calls_per_day: int | None = None
    max_usd_per_day: float | None = None


@dataclass
class Progress:
    """What one round of scoring did."""

    identities: set[str] = field(default_factory=set)
    scored: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)
    """For each metric that failed on some trace, one of its reasons."""
    is_capped: bool = False
    outage: str | None = None
    """Why the judge stopped, if not for its cap. Its traces are tried again at the next check."""


def score_new(runtime: Runtime, watch: Watch, state: State, *, backlog: bool) -> Progress:
    """Score what has come since the last check. With `backlog`, paid metrics start afresh."""
    runtime.judge = watch.judge and _within_cap(watch.judge, watch, state)
    judge = open_session_judge(runtime)
    try:
        scorers = _plan(runtime, watch, judge)
        progress = Progress({identity_of(scorer.spec) for scorer in scorers})
        judged = [scorer for scorer in scorers if scorer.pace == "remote"]
        foreign = [scorer for scorer in scorers if is_of_a_library(scorer.spec)]
        free = [scorer for scorer in scorers if scorer not in (*judged, *foreign)]
        if _identities(free) != state.free.metrics:
            state.free = Cursor(metrics=_identities(free))
        state.foreign = _paid_cursor(runtime, state.foreign, foreign, backlog)
        state.judged = _paid_cursor(runtime, state.judged, judged, backlog)
        for cursor, group in ((state.free, free), (state.foreign, foreign)):
            for traces in unscored(runtime, cursor, watch.sample) if cursor and group else ():
                _score(runtime, traces, group, None, progress)
        if judge is not None and state.judged is not None:
            _judge_new(runtime, watch, state, state.judged, judged, judge, progress)
        return progress
    finally:
        if judge is not None:
            judge.close()
        state.save(runtime)


def _within_cap(judge: Judge, watch: Watch, state: State) -> Judge:
    left: dict[str, Any] = {}
    if watch.max_calls_per_day is not None:
        left["max_calls"] = max(0, watch.max_calls_per_day - state.calls)
    if watch.max_usd_per_day is not None:
        left["max_usd"] = max(0.0, watch.max_usd_per_day - state.usd)
    return replace(judge, **left)


def _plan(runtime: Runtime, watch: Watch, judge: JudgeSession | None) -> list[Scorer]:
    """Make the scorers. One that could never score a trace, or has no cap, is refused."""
    scorers = make_plan(runtime, watch.metrics, None, judge, ()).scorers
    has_cap = watch.max_calls_per_day is not None or watch.max_usd_per_day is not None
    for scorer in scorers:
        name = scorer.spec.name
        if column := scorer.lacks(_FULLEST_ITEM):
            raise ValueError(f"{name!r} needs {column}, which a trace lacks. Leave it out.")
        if scorer.pace == "remote" and not has_cap:
            raise ValueError(
                f"{name!r} is judged, so the policy needs a daily cap. Under monitor, add "
                "max_calls_per_day: 1000 or max_usd_per_day: 5."
            )
    return scorers


def _identities(scorers: list[Scorer]) -> list[str]:
    return sorted(identity_of(scorer.spec) for scorer in scorers)


def _paid_cursor(
    runtime: Runtime, cursor: Cursor | None, scorers: list[Scorer], backlog: bool
) -> Cursor | None:
    """Where metrics that may cost money go on. At first, that is the newest trace."""
    if not scorers:
        return None
    if backlog or cursor is None:
        cursor = Cursor(after=0 if backlog else runtime.store.last_arrival(runtime.project.id))
    cursor.metrics = _identities(scorers)
    return cursor


def _judge_new(
    runtime: Runtime,
    watch: Watch,
    state: State,
    cursor: Cursor,
    scorers: list[Scorer],
    judge: JudgeSession,
    progress: Progress,
) -> None:
    """Judge batch by batch. Past the cap, traces are passed over, so that no queue builds up."""
    calls, usd = state.calls, state.usd

    def save_bill() -> None:
        used = judge.usage()
        state.calls, state.usd = calls + used.calls, usd + (used.cost_usd or 0)
        if used.cost_usd is None and watch.max_usd_per_day is not None:
            state.usd = watch.max_usd_per_day
        state.save(runtime)

    try:
        for traces in unscored(runtime, cursor, watch.sample):
            _score(runtime, traces, scorers, judge, progress, save_bill)
            if judge.stopped:
                break
    finally:
        save_bill()
    if judge.stopped and "reached max_" in judge.stopped:
        progress.is_capped = True
        cursor.after, cursor.waiting = runtime.store.last_arrival(runtime.project.id), []
    else:
        progress.outage = judge.stopped


def _score(
    runtime: Runtime,
    traces: list[TraceResult],
    scorers: list[Scorer],
    judge: JudgeSession | None,
    progress: Progress,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Give each trace the scores that it lacks, and store them on it.

    `meanwhile` is called twice a second while scores come in.
    """
    spans = {trace.id: trace.spans for trace in traces}
    subjects = [_subject(trace, scorers, runtime) for trace in traces]
    setting = ExperimentResponse(
        id=new_id(), project_id=runtime.project.id, name="monitor", dataset_id="", created_at=now()
    )
    setting.retrieval_seen = any(saw_retrieval(subject.run) for subject in subjects)
    scoring = Coordinator(setting, scorers, load_spans=lambda run: spans[run.item_id], judge=judge)
    try:
        scoring.score_all(subjects, lambda _: meanwhile(), threads=1)
        specs = scoring.finish(subjects)
    finally:
        scoring.background.close()
    runs = [subject.run for subject in subjects]
    for run in runs:
        failed = {name: score for name, score in run.scores.items() if score.label == ERROR}
        if judge is not None and judge.stopped:  # They were never asked.
            run.scores = {name: s for name, s in run.scores.items() if name not in failed}
        else:
            progress.errors |= {name: score.explanation or "" for name, score in failed.items()}
    progress.scored.update(run.item_id for run in runs if run.scores)
    write_back(runtime, runs, specs, {id_: len(found) for id_, found in spans.items()})


def _subject(trace: TraceResult, scorers: list[Scorer], runtime: Runtime) -> RunToScore:
    run = trace.as_run(runtime.settings.prices)
    run.scores = scores_under([scorer.spec for scorer in scorers], trace.scores)
    return RunToScore(item_of(trace), run, run.output, already_scored=frozenset(run.scores))
