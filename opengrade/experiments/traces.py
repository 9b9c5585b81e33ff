"""Traces as items and runs to be scored, and their scores on the way back to the traces."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from opengrade.datasets import DatasetError, LoadedDataset
from opengrade.datasets.logs import Log, is_sampled
from opengrade.metrics.scorer import Scorer
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import digest
from opengrade.models.runs import Run
from opengrade.models.scores import ERROR, LACKS, MetricSpec, Score
from opengrade.models.traces import Trace, TraceScore
from opengrade.pricing import Prices
from opengrade.results.trace_cases import as_result
from opengrade.results.traces import TraceResult
from opengrade.runtime.instance import Runtime

SPANS_READ = "spans_read"
"""In a trace's score's metadata: how many spans it rests on. Absent if a corpus had a part."""


def read_trace_log(traces: Iterable[Trace], sample: float, prices: Prices | None) -> Log:
    """An item and a run for each sampled trace that shows a call of the app."""
    given = {trace.id: trace for trace in map(as_result, traces)}
    taken = [trace for trace in given.values() if is_sampled(trace.id, sample)]
    if not taken:
        raise DatasetError(f"sample={sample:g} takes none of {len(given):,} traces. Raise it.")
    usable = [trace for trace in taken if can_be_scored(trace)]
    if not usable:
        raise DatasetError(
            f"None of the {len(taken):,} traces shows a question and an answer. Put @og.trace on "
            "the function that answers, and trace with capture_content=True."
        )
    notes = []
    if sample < 1:
        notes.append(f"Scored a sample: {len(taken):,} of {len(given):,} traces.")
    if n_left_out := len(taken) - len(usable):
        notes.append(f"Traces left out, as they show no question or no answer: {n_left_out:,}.")
    dataset = LoadedDataset(map(item_of, usable), notes=notes)
    dataset.name = f"traces-{dataset.content_hash[:12]}"
    return Log(dataset, [trace.as_run(prices) for trace in usable])


def can_be_scored(trace: TraceResult) -> bool:
    """Whether it shows what the app was asked, and its answer or its error."""
    return (trace.answer is not None or trace.error is not None) and trace.input is not None


def item_of(trace: TraceResult) -> DatasetItemResponse:
    """The item that a trace answered. Deleting the trace finds it by `source_trace_id`."""
    return DatasetItemResponse(id=trace.id, input=trace.input, source_trace_id=trace.id)


def stored_scores(runtime: Runtime, trace_ids: Sequence[str]) -> dict[str, list[TraceScore]]:
    """The scores that the traces have now, by trace."""
    found = runtime.store.get_traces(trace_ids)
    return {trace.id: [s for s in trace.scores if _is_current(s, trace)] for trace in found}


def scores_under(specs: Collection[MetricSpec], stored: Sequence[TraceScore]) -> dict[str, Score]:
    """Those of a trace's scores that these very metrics gave, by name.

    An error is none, nor is one of a metric's several results, since the others would be missing.
    """
    given = Counter(score.metric for score in stored)
    wanted = {spec.name: id_ for spec in specs if given[id_ := identity_of(spec)] == 1}
    return {
        score.name: Score(score.value, score.label, score.explanation, _own(score.metadata))
        for score in stored
        if score.metric is not None and score.metric == wanted.get(score.name)
        if score.label != ERROR
    }


def identity_of(spec: MetricSpec) -> str:
    """A hash that is equal for two metrics whose scores can be compared, and for their results."""
    meaning = spec.result_of or spec.name, spec.kind, spec.revision, spec.judge, spec.code
    return digest([*meaning, spec.threshold, spec.config, bool(spec.lower_is_better)])[:16]


def is_of_a_library(spec: MetricSpec) -> bool:
    """Whether it is another library's metric, which may call a model of its own."""
    return spec.kind == "custom" and spec.code is None and "class" in spec.config


def is_reusable(scorer: Scorer) -> bool:
    """Whether its stored scores save a call and can't be stale, as an edited helper makes them."""
    spec = scorer.spec
    has_version = spec.kind == "custom" and "version" in spec.config
    return scorer.pace == "remote" or is_of_a_library(spec) or has_version


def write_back(
    runtime: Runtime, runs: Iterable[Run], specs: Iterable[MetricSpec], n_spans: Mapping[str, int]
) -> None:
    """Store the runs' scores of these metrics on their traces, of `n_spans` spans each."""
    identities = {spec.name: identity_of(spec) for spec in specs}
    keeps_text = runtime.settings.capture_content
    scores = [one for run in runs for one in _on_trace(run, identities, n_spans, keeps_text)]
    if scores:
        runtime.store.write_trace_scores(runtime.project.id, scores)


def _on_trace(
    run: Run, identities: Mapping[str, str], n_spans: Mapping[str, int], keeps_text: bool
) -> Iterator[TraceScore]:
    read = {SPANS_READ: n_spans[run.item_id]} if run.item_id in n_spans else {}
    for name, score in run.scores.items():
        if name in identities and LACKS not in score.metadata:  # No trace has gold.
            reason, details = (score.explanation, score.metadata) if keeps_text else (None, {})
            figures = run.item_id, name, score.value, score.label, reason
            yield TraceScore(*figures, metadata=details | read, metric=identities[name])


def _is_current(score: TraceScore, trace: Trace) -> bool:
    return score.metadata.get(SPANS_READ) == len(trace.spans)


def _own(metadata: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in metadata.items() if key != SPANS_READ}
