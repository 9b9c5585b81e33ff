"""Spans opened by hand count like a framework's steps, live and when read from the store."""

import pytest

import opengrade
from opengrade.evidence.spans import observe_spans

PAGES = {
    "refunds": "We refund any order within thirty days of delivery.",
    "shipping": "Standard parcels reach most addresses in five working days.",
}
FOUND = [{"id": id_, "text": text} for id_, text in PAGES.items()]
ROWS = [{"input": "Tell me about refunds", "expected_doc_ids": ["refunds"]}]
REPLY = "It takes about a week."


def ids_of(og, app):
    """The run's documents, which its stored spans and a production trace must give too."""
    (run,) = og.evaluate(dataset=ROWS, task=lambda item: app(item.input), metrics=[]).items
    og.trace(app)(ROWS[0]["input"])
    assert og.flush()
    ids = run.documents and [document["id"] for document in run.documents]
    traces = og.traces()
    assert len(traces) == 2
    for trace in traces:
        documents = observe_spans(trace.spans).documents
        assert (documents and [document.id for document in documents]) == ids
    return ids


@pytest.fixture
def search(og):
    return og.trace(kind="RETRIEVER")(lambda query: FOUND)


@pytest.mark.parametrize("declares", [False, True], ids=["returned", "declared in the span"])
def test_the_prompt_of_a_manual_llm_span_decides_the_documents(og, declares):
    @og.trace(kind="RETRIEVER")
    def search(query):
        if declares:
            opengrade.set_retrieval_documents(FOUND)
        return FOUND

    @og.trace(kind="LLM")
    def write(prompt):
        return REPLY

    def app(item):
        return write(f"{search(item.input)[1]['text']}\n{item.input}")

    (run,) = og.evaluate(dataset=ROWS, task=app, metrics=["hit@3"]).items
    assert [document["id"] for document in run.documents or []] == ["shipping"]
    assert run.diagnosis == "dropped"
    assert run.context["search_query"] == ROWS[0]["input"]


@pytest.mark.parametrize(
    "prompt",
    [
        pytest.param([{"role": "system", "content": PAGES["shipping"]}], id="messages"),
        pytest.param(FOUND[1:], id="documents"),
        pytest.param("Some filler. " * 5000 + PAGES["shipping"], id="past 32 KiB"),
    ],
)
def test_a_prompt_may_be_any_argument(og, search, prompt):
    write = og.trace(kind="LLM")(lambda model, prompt: REPLY)
    assert ids_of(og, lambda q: search(q) and write("small", prompt)) == ["shipping"]


@pytest.mark.parametrize("options", [{"capture_input": False}, {"redact": ["context"]}])
def test_a_prompt_that_is_withheld_does_not_show_that_documents_were_dropped(og, search, options):
    write = og.trace(kind="LLM", **options)(lambda question, context: REPLY)
    assert ids_of(og, lambda q: write(q, search(q))) != []


def test_documents_that_were_redacted_are_not_looked_for_in_the_prompt(og):
    def masked(found):
        return [document | {"text": "A text that the redactor masked."} for document in found]

    search = og.trace(kind="RETRIEVER", redact_output=masked)(lambda query: FOUND)
    write = og.trace(kind="LLM")(lambda prompt: REPLY)
    assert ids_of(og, lambda q: write(search(q))) is None


def test_an_embedding_is_no_model_call(og, search):
    embed = og.trace(kind="EMBEDDING")(lambda text: [0.1])
    assert ids_of(og, lambda q: embed(q) and search(q) and REPLY) == list(PAGES)


def test_a_span_around_a_model_call_is_not_a_second_call(og, search):
    inner = og.trace(kind="LLM")(lambda prompt: REPLY)
    outer = og.trace(kind="LLM")(lambda documents: inner(documents[0]["text"]))
    assert ids_of(og, lambda q: outer(search(q))) == ["refunds"]


def test_documents_declared_in_a_tool_describe_that_search_alone(og):
    @og.trace(kind="TOOL")
    def look_up(topic):
        with og.span("inner"):
            opengrade.set_retrieval_documents([{"id": topic, "text": PAGES[topic]}])
        return PAGES[topic]

    write = og.trace(kind="LLM")(lambda prompt: REPLY)
    assert ids_of(og, lambda q: write(look_up("refunds") + look_up("shipping"))) == list(PAGES)


@pytest.mark.parametrize("declared", [FOUND[:1], []], ids=["one", "none"])
def test_the_last_list_declared_outside_a_search_wins(og, search, declared):
    write = og.trace(kind="LLM")(lambda prompt: REPLY)

    def app(question):
        with og.span("draft"):
            opengrade.set_retrieval_documents(FOUND)
        opengrade.set_retrieval_documents(declared)
        return write(search(question)[1]["text"])

    assert ids_of(og, app) == [document["id"] for document in declared]
