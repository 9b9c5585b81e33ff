"""The zoo's documents, read from spans alone."""

import pytest

from opengrade.evidence.spans import observe_spans
from opengrade.models.traces import Span

langchain_apps = pytest.importorskip("langchain_apps")
llama_index_apps = pytest.importorskip("llama_index_apps")

APPS = {f"langchain-{name}": app for name, app in langchain_apps.APPS.items()}
APPS |= {f"llama_index-{name}": app for name, app in llama_index_apps.APPS.items()}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
UNOBSERVED = {"langchain-vector_store_in_lambda"}
"""OpenInference's instrumentor records no search of a store."""


def ids_of(documents, app):
    field = app.gold_id if app.gold_id.startswith("metadata.") else "id"
    field = "source_id" if app.gold_id == "ref_doc_id" else field
    return None if documents is None else [document.id_at(field) for document in documents]


def call(app, case):
    return (app.native or app.retrieve)(case)


@pytest.mark.parametrize("name", APPS)
def test_an_experiments_stored_spans_give_the_documents_of_its_runs(og, name):
    app = APPS[name]()
    rows = [{"input": case.input, "expected_doc_ids": case.doc_ids} for case in app.cases]
    evaluate = og.evaluate if app.native else og.evaluate_retrieval
    result = evaluate(
        **{"task" if app.native else "retriever": app.target}, dataset=rows, git=False
    )
    traces = {trace.id: trace for trace in og.traces(limit=None)}
    for run, case in zip(result.items, app.cases, strict=True):
        seen = observe_spans(traces[run.trace_id].spans)
        assert ids_of(seen.documents, app) == case.doc_ids
        assert [d.text for d in seen.documents or ()] == [d["text"] for d in run.documents or ()]
        assert seen.search_query == run.context.get("search_query")


@pytest.mark.parametrize("name", APPS)
def test_a_production_trace_gives_the_documents(og, name):
    app = APPS[name]()
    og.instrument()
    try:
        for case in app.cases:
            with og.span("request", input=case.input) as request:
                output = call(app, case)
                request.set_output(output if app.native else None)
            assert og.flush()
            (trace,) = [trace for trace in og.traces() if trace.id == request.trace_id]
            documents = observe_spans(trace.spans).documents
            assert ids_of(documents, app) == case.doc_ids
    finally:
        og.uninstrument()


@pytest.fixture
def openinference(provider):
    """The stock instrumentors, writing to `provider`."""
    instrumentors = [
        pytest.importorskip("openinference.instrumentation.langchain").LangChainInstrumentor(),
        pytest.importorskip("openinference.instrumentation.llama_index").LlamaIndexInstrumentor(),
    ]
    for instrumentor in instrumentors:
        instrumentor.instrument(tracer_provider=provider)
    yield provider
    for instrumentor in instrumentors:
        instrumentor.uninstrument()


def spans_of_request(provider, app, case):
    """One request's spans, under one that holds the question and the answer."""
    with provider.get_tracer("app").start_as_current_span("request") as request:
        request.set_attribute("input.value", case.question)
        output = call(app, case)
        if app.native:
            request.set_attribute("output.value", output)
    return [
        Span(
            f"{span.context.trace_id:032x}",
            f"{span.context.span_id:016x}",
            span.parent and f"{span.parent.span_id:016x}",
            span.name,
            span.start_time,
            span.end_time,
            dict(span.attributes),
        )
        for span in provider.finished()
        if span.context.trace_id == request.get_span_context().trace_id
    ]


# OpenInference does not record the id of the document that a node was cut from.
@pytest.mark.parametrize("name", [name for name in APPS if "ref_doc_id" not in name])
def test_the_stock_openinference_instrumentors_spans_give_the_documents(openinference, name):
    app = APPS[name]()
    for case in app.cases:
        documents = observe_spans(spans_of_request(openinference, app, case)).documents
        assert ids_of(documents, app) == (None if name in UNOBSERVED else case.doc_ids)
