"""Scoring answers that exist already. No app is run.

A source becomes a test set and a run for each item. `score_runs` then gives those to an experiment,
which scores, stores and compares them as it does the runs of a task.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from opengrade.client import Client
from opengrade.client.test_sets import TestSet, as_test_set
from opengrade.corpus import CorpusSource
from opengrade.datasets import DatasetError
from opengrade.datasets.logs import read_log
from opengrade.experiments.opening import open_experiment
from opengrade.experiments.options import Baseline, RunOptions
from opengrade.experiments.planning import ExperimentPlan, default_name, plan_experiment
from opengrade.experiments.traces import (
    is_reusable,
    read_trace_log,
    scores_under,
    stored_scores,
    write_back,
)
from opengrade.metrics.plan import Metric
from opengrade.models.documents import DocId
from opengrade.models.items import gold_grades
from opengrade.models.plain import digest
from opengrade.models.runs import Run
from opengrade.results.experiment import ExperimentResult
from opengrade.results.trace_cases import are_traces
from opengrade.runtime.instance import Runtime
from opengrade.scoring.cases import DOC_ID_ERROR
from opengrade.scoring.session import runtime_for

LogLike: TypeAlias = str | os.PathLike[str] | Iterable[Any]
"""A file, a data frame or rows of logged answers, or a list of traces."""
_PROSE = re.compile(r"[.!?](\s|$)|。|\n")
_NO_IDS = (
    "The gold is ids, but the logged documents have none. Pass corpus= to find their sources, or "
    "name a column of ids: columns={'document_ids': 'your column'}."
)


@dataclass
class Answered:
    """A test set, and the runs that were once made of its items, in the same order."""

    test_set: TestSet
    runs: list[Run]
    n_spans: dict[str, int] = field(default_factory=dict)
    """Where the runs were read from traces: how many spans each had, by its id."""


def score(
    source: LogLike,
    *,
    metrics: Sequence[Metric] | None = None,
    name: str | None = None,
    baseline: Baseline = None,
    columns: Mapping[str, str | None] | None = None,
    group_by: str | None = None,
    corpus: CorpusSource | None = None,
    sample: float = 1.0,
    encoding: str | None = None,
    doc_id: DocId = None,
    params: Mapping[str, Any] | None = None,
    version: str | None = None,
    git: bool | Mapping[str, Any] = True,
    max_concurrency: int = 1,
    timeout: float = 600.0,
    resume: bool = False,
    project: str | None = None,
    og: Any = None,
    client: Client | None = None,
) -> ExperimentResult:
    """Score answers that were logged earlier, store them, and compare them with a baseline.

    Args:
        source: A file, a data frame or rows, each with a question and the app's answer; or
            traces, which then show their scores too.
        columns: Our names (`answer`, `documents`, `input`, `expected_output`, ...) to the log's.
        corpus: The app's documents. A logged text with no id takes that of its source.
        sample: The share of the rows to score. The same questions, or traces, are taken
            every time.
        encoding: That of a text file. By default it is detected.
        max_concurrency: How many of your own metrics run at once.

    The other arguments are those of `evaluate`.
    """
    options = RunOptions.from_arguments(locals())
    runtime = runtime_for(og, client, project)
    answered = read_answers(runtime, source, columns=columns, encoding=encoding, sample=sample)
    return score_runs(runtime, answered, options)


def read_answers(
    runtime: Runtime,
    source: LogLike,
    *,
    columns: Mapping[str, str | None] | None,
    encoding: str | None,
    sample: float,
) -> Answered:
    """Read and check a source of `score`. Nothing is stored or paid for yet."""
    if isinstance(sample, bool) or not isinstance(sample, int | float) or not 0 < sample <= 1:
        raise ValueError(f"sample is a share above 0 and up to 1, such as 0.1; got {sample!r}.")
    if isinstance(source, list) and not source:
        raise DatasetError("There is nothing to score: the list of rows or traces is empty.")
    if are_traces(source):
        if columns or encoding:
            raise ValueError("columns= and encoding= are for logs. Traces need neither.")
        log = read_trace_log(source, sample, runtime.settings.prices)
        n_spans = {one.id: len(one.spans) for one in source}
        return Answered(as_test_set(runtime, log.dataset), log.runs, n_spans)
    log = read_log(source, columns=columns, encoding=encoding).sampled(sample)
    return Answered(as_test_set(runtime, log.dataset), log.runs)


def _mark_missing_ids(answered: Answered) -> None:
    """Where only passages were kept, whether one of them has a gold id is unknown, and not 0."""
    documents = [document for run in answered.runs for document in run.documents or ()]
    if any(document.id or document.metadata for document in documents):
        return
    if any(_PROSE.search(document.text) for document in documents):
        for item, run in zip(answered.test_set.items, answered.runs, strict=True):
            if run.documents and gold_grades(item):
                run.context[DOC_ID_ERROR] = _NO_IDS


def score_runs(runtime: Runtime, answered: Answered, options: RunOptions) -> ExperimentResult:
    """Make an experiment of runs that exist already."""
    test_set = answered.test_set
    options = replace(options, name=options.name or default_name(test_set.dataset.name))
    if options.corpus is None and options.doc_id is None:
        _mark_missing_ids(answered)
    plan = plan_experiment(runtime, test_set, options)
    plan.answers_hash = _hash_of(answered.runs)
    n_spans = answered.n_spans if options.corpus is None else {}
    if n_spans:
        _take_over_scores(plan, answered.runs)
    with open_experiment(plan, test_set, options) as experiment:
        experiment._take_finished(answered.runs)
        result = experiment.finish(timeout=options.timeout)
    if answered.n_spans:
        scored = (Run(one.item.id, scores=one.results) for one in result.items)
        write_back(runtime, scored, result.experiment.metrics, n_spans)
    return result


def _hash_of(runs: list[Run]) -> str:
    """What tells these answers from others to the same questions."""
    return digest([digest([run.output, run.error, run.documents, run.context]) for run in runs])


def _take_over_scores(plan: ExperimentPlan, runs: list[Run]) -> None:
    """Give runs the scores that the same metrics gave their traces, on whichever machine."""
    specs = [scorer.spec for scorer in plan.metrics.scorers if is_reusable(scorer)]
    stored = stored_scores(plan.runtime, [run.item_id for run in runs]) if specs else {}
    for run in runs if stored else ():
        run.scores = scores_under(specs, stored.get(run.item_id, ()))
