"""Reading a trace as a run, and keeping the test cases that are made of it."""

import asyncio
import copy
import re
import uuid
from contextlib import nullcontext
from pathlib import Path

import pytest

import opengrade

pytestmark = pytest.mark.usefixtures("quiet")
POLICY = "We are open on weekdays. Refunds take thirty days at most."


def traced_answer(og, documents, question="How long do refunds take?"):
    with og.span("ask", input=question):
        og.set_retrieval_documents(documents)
        og.set_output("Thirty days.")
    return og.traces(limit=1)[0]


def test_the_app_is_read_under_a_web_frameworks_span_and_not_its_neighbours(og):
    with og.span("POST /chat"):
        og.trace(lambda token: "alice")("a-token")
        with og.span("chain", input={"question": "Refunds?"}):
            with og.span("search", kind="RETRIEVER", input="Refunds?"):
                og.set_retrieval_documents([{"id": "a", "text": POLICY}, {"id": "b", "text": "No"}])
            with og.span("model", kind="LLM", input=f"{POLICY} Refunds?"):
                og.set_output("Refunds take thirty days.")
            og.set_output({"answer": "Refunds take thirty days."})
        og.trace(lambda: "saved")()
    [trace] = og.traces()
    assert (trace.question, trace.answer) == ("Refunds?", "Refunds take thirty days.")
    assert [document["id"] for document in trace.documents] == ["a"]
    assert copy.deepcopy(trace).input == "Refunds?"


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("framework", ["fastapi", "flask"])
def test_a_streamed_response_is_part_of_its_routes_trace(og, framework, fails):
    web = pytest.importorskip(framework)

    def events(question):
        with og.span("model", kind="LLM", input=question):
            og.set_output("Thirty days.")
        yield "data: Thirty days.\n\n"
        if fails:
            raise TimeoutError

    if framework == "flask":
        app, respond = web.Flask("app"), web.Response
        client = app.test_client()
    else:
        app, respond = web.FastAPI(), pytest.importorskip("fastapi.responses").StreamingResponse
        client = pytest.importorskip("fastapi.testclient").TestClient(app)

    @app.get("/<question>" if framework == "flask" else "/{question}")
    @og.trace
    def route(question: str):
        return respond(events(question))

    with pytest.raises(TimeoutError) if fails else nullcontext():
        assert client.get("/Refunds").text == "data: Thirty days.\n\n"
    [trace] = og.traces()
    assert (trace.question, trace.answer) == ("Refunds", None if fails else "Thirty days.")
    assert bool(trace.error) == fails


@pytest.mark.parametrize(
    ("document", "gold"),
    [
        ({"id": "refunds"}, {"expected_doc_ids": ["refunds"]}),
        ({"id": str(uuid.uuid4()), "metadata": {"source": "a.md"}}, {"expected_doc_ids": ["a.md"]}),
        ({"id": str(uuid.uuid4())}, {"expected_passages": ["Refunds take thirty days at most."]}),
    ],
)
def test_gold_outlasts_a_new_index(og, document, gold):
    trace = traced_answer(og, [{"id": "other", "text": "Hello."}, {"text": POLICY, **document}])
    dataset = og.client.datasets.create(name="seen")
    case = og.client.datasets.add_trace(dataset.id, trace.id, relevant=[1])
    assert (case.metadata, case.source_trace_id, case.expected_output) == (gold, trace.id, None)
    fresh = {**document, "text": POLICY, "id": re.sub(".{36}", "new", document["id"])}
    result = og.evaluate_retrieval(dataset="seen", retriever=lambda q: [fresh], metrics=["hit@1"])
    assert result.items[0].scores == {"hit@1": 1}


def test_a_question_asked_twice_is_one_case_and_one_too_large_is_none(og):
    for question in ("Refunds?", "Refunds?", "Why? " * 300_000):
        traced_answer(og, [], question)
    cases = opengrade.load_dataset(og.traces())
    assert [case.input for case in cases] == ["Refunds?"]
    assert "too large" in cases.notes[0]


def test_a_case_is_opened_corrected_and_removed_and_experiments_keep_theirs(og):
    datasets = og.client.datasets
    first = datasets.create_with_items(name="seen", items=[{"input": "A?"}, {"input": "B?"}])
    og.evaluate(dataset="seen", task=lambda question: "Yes.", metrics=[])
    case = datasets.get_item(first.id, first.items[0].id)
    case.expected_output = "No."
    second = datasets.update_item(first.id, case).dataset_id
    assert [item.expected_output for item in opengrade.load_dataset("seen")] == ["No.", None]
    assert datasets.remove_item(second, first.items[1].id).id == second
    assert [item.input for item in opengrade.load_dataset("seen")] == ["A?"]
    assert [item.expected_output for item in datasets.get(first.id).items] == [None, None]


def test_added_cases_follow_every_edit_of_the_file_until_they_are_removed(og):
    def run(*questions):
        Path("golden.csv").write_text("\n".join(["question", *questions]))
        return og.evaluate(dataset="golden.csv", task=lambda question: "Yes.", metrics=[])

    added = og.client.datasets.add_item(run("A?").experiment.dataset_id, input="Seen?")
    run("A?", "B?")
    result = run("B?")
    assert [one.item.input for one in result.items] == ["B?"]
    assert "dataset='golden'" in result.summary()
    kept = opengrade.load_dataset("golden")
    assert [item.input for item in kept] == ["B?", "Seen?"]
    og.client.datasets.remove_item(kept[0].dataset_id, added.id)
    run("C?")
    assert [item.input for item in opengrade.load_dataset("golden")] == ["C?"]


def test_a_route_and_the_generator_that_it_streams_are_one_trace(og):
    responses = pytest.importorskip("starlette.responses")

    @og.trace(name="answer")
    async def answer():
        for part in ["30 ", "days"]:
            yield part

    @og.trace(name="route")
    async def route():
        return responses.StreamingResponse(answer())

    async def request():
        return [part async for part in (await route()).body_iterator]

    assert asyncio.run(request()) == ["30 ", "days"]
    og.flush()
    assert [{span.name for span in trace.spans} for trace in og.traces()] == [{"route", "answer"}]


def test_an_added_case_outlives_an_edit_of_the_file_or_its_loss_is_announced(og, caplog, recwarn):
    def run(dataset):
        return og.evaluate(dataset=dataset, task=lambda item: "Yes.", metrics=[])

    path = Path("golden.csv")
    path.write_text("question,ground_truth\nRefunds?,Yes\n")
    dataset_id = run(path).experiment.dataset_id
    og.client.datasets.add_item(dataset_id, input="Seen in production?", expected_output="No")
    path.write_text("question,ground_truth\nRefunds?,Yes\nShipping?,Yes\n")
    said = "\n".join([run(path).summary(), caplog.text, *(str(one.message) for one in recwarn)])
    is_kept = "Seen in production?" in [one.item.input for one in run("golden").items]
    assert is_kept or re.search(r"(?i)\badded\b|left (out|behind)|Seen in production", said)
