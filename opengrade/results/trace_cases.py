"""Making test cases of traces. What the app said and found is offered as gold, never assumed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

from opengrade import datasets
from opengrade.evidence.calls import texts_in
from opengrade.models.items import DatasetItemResponse
from opengrade.models.traces import Trace
from opengrade.results.traces import TraceResult
from opengrade.tracing.values import CUT

_SOURCE_KEYS = ("doc_id", "document_id", "source", "url", "file_name", "file_path", "path")
# A UUID, a hash or a row's number, as an index makes up afresh each time that it is built.
_MADE_BY_INDEX = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}|^[0-9a-f]{16,}$|^\d+$", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_SHORTEST_QUOTE, _LONGEST_QUOTE = 20, 300


@dataclass(frozen=True)
class GoldOffer:
    """Two ways to name one of a trace's documents as gold, which outlast a new index."""

    id: str | None
    """Its source, or its own id unless the index made that up. None if it has neither."""
    quote: str
    """Its sentence that is closest to the question and the answer."""


def gold_offers(trace: TraceResult) -> list[GoldOffer]:
    """One offer for each of the trace's documents, in their order."""
    words = _words(f"{trace.question or ''} {trace.answer or ''}")
    return [
        GoldOffer(_lasting_id(one.id, one.source_id, one.metadata), _quote(one.text, words))
        for one in trace.as_run().documents or ()
    ]


def case_from_trace(
    trace: TraceResult, *, expected_output: Any = None, relevant: Sequence[int] = ()
) -> DatasetItemResponse:
    """Make the test case that repeats a trace's call. Raises DatasetError if none can be made.

    Args:
        trace: One of `og.traces()`.
        expected_output: The right answer.
        relevant: The places in `trace.documents` of those that answer the question, from 0. They
            become gold ids if all have one that lasts, and else quotes.
    """
    if problem := why_no_case(trace):
        raise datasets.DatasetError(f"The trace {trace.id} {problem}. Write the case by hand.")
    row = {"input": trace.input, "expected_output": expected_output}
    [item] = datasets.load_dataset([row | _gold(trace, relevant)])
    item.source_trace_id = trace.id
    return item


def cases_from_traces(traces: Iterable[Trace]) -> datasets.LoadedDataset:
    """One case for each different input. Its `notes` say which traces were left out."""
    cases: dict[str, DatasetItemResponse] = {}
    left_out: dict[str, int] = {}
    for trace in map(as_result, traces):
        if problem := why_no_case(trace):
            left_out[problem] = left_out.get(problem, 0) + 1
        else:
            case = case_from_trace(trace)
            cases.setdefault(case.id, case)
    notes = [f"Traces left out: {count:,}, as each {why}." for why, count in left_out.items()]
    if not cases:
        raise datasets.DatasetError(" ".join(["No test case can be made of these traces.", *notes]))
    return datasets.LoadedDataset(cases.values(), notes=notes)


def why_no_case(trace: TraceResult) -> str | None:
    """Why the trace's call can't be repeated, to follow "The trace"; None if it can."""
    if trace.is_input_cut or any(text.endswith(CUT) for text in texts_in(trace.input)):
        return "has an input that was too large to keep whole"
    if trace.input is None or not (trace.question or "?").strip():
        return "shows no question"
    return None


def are_traces(source: Any) -> TypeGuard[Sequence[Trace]]:
    """Whether a source of test cases or answers is a list of traces."""
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], Trace)


def as_result(trace: Trace) -> TraceResult:
    """The trace, with the properties that read it."""
    if not isinstance(trace, Trace):
        raise TypeError(f"A list of traces can't also hold a {type(trace).__name__}.")
    if isinstance(trace, TraceResult):
        return trace
    return TraceResult(trace.id, trace.spans, trace.scores)


def _gold(trace: TraceResult, relevant: Sequence[int]) -> dict[str, list[str]]:
    if not relevant:
        return {}
    offers = gold_offers(trace)
    if not set(relevant) <= set(range(len(offers))):
        raise datasets.DatasetError(
            f"relevant= counts the trace's {len(offers)} documents from 0; got {list(relevant)}."
        )
    chosen = [offers[place] for place in relevant]
    if all(offer.id for offer in chosen):
        return {"expected_doc_ids": list(dict.fromkeys(offer.id or "" for offer in chosen))}
    return {"expected_passages": [offer.quote for offer in chosen]}


def _lasting_id(own: str | None, source: str | None, metadata: dict[str, Any]) -> str | None:
    names = [*(metadata.get(key) for key in _SOURCE_KEYS), source, own]
    texts = [name for name in names if isinstance(name, str) and name.strip()]
    return next((text for text in texts if not _MADE_BY_INDEX.search(text)), None)


def _quote(text: str, words: set[str]) -> str:
    text = text.removesuffix(CUT).strip()
    sentences = [one for one in _SENTENCE_END.split(text) if len(one) >= _SHORTEST_QUOTE]
    best = max(sentences or [text], key=lambda sentence: len(words & _words(sentence))).strip()
    return best if len(best) <= _LONGEST_QUOTE else best[:_LONGEST_QUOTE].rsplit(" ", 1)[0]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
