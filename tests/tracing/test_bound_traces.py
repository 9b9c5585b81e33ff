"""A trace linked with `bind_evaluation` gives its item documents and tokens."""

import threading

import pytest

import opengrade
from tests.tracing.support import run_script

PAGES = {
    "refunds": "We refund any order within thirty days of delivery.",
    "shipping": "Standard parcels reach most addresses in five working days.",
}
FOUND = [{"id": id_, "text": text} for id_, text in PAGES.items()]
ROWS = [{"id": id_, "input": f"Tell me about {id_}", "expected_doc_ids": [id_]} for id_ in PAGES]
REPLY = "That is all in the help pages."


def in_thread(function, *arguments):
    """A thread stands for a service that traces to the same store."""
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def answer(og, experiment_id, item_id, used=None):
    with og.span("request", input="question"):
        opengrade.bind_evaluation(experiment_id=experiment_id, dataset_item_id=item_id)
        with og.span("search", kind="RETRIEVER", input=item_id) as search:
            search.set_output(FOUND)
        tokens = {"llm.token_count.prompt": 30, "llm.token_count.completion": 12}
        with og.span("write", "LLM", PAGES[used or item_id], tokens) as write:
            write.set_output(REPLY)


def run_all(og, work, **logged):
    with og.start_experiment("remote", dataset=ROWS, metrics=["hit@1"]) as experiment:
        for item in experiment.items():
            with experiment.run(item) as run:
                work(experiment.id, item.id)
                run.log(REPLY, **logged)
    return experiment.id


def documents_of(og):
    runs = og.get_experiment("remote").items
    return [run.documents and [document["id"] for document in run.documents] for run in runs]


def test_the_documents_of_a_bound_trace_are_scored(og):
    def service(experiment_id, item_id):
        with og.span("search", kind="RETRIEVER"):
            opengrade.bind_evaluation(experiment_id=experiment_id, dataset_item_id=item_id)
            og.set_retrieval_documents([{"id": "refunds", "text": PAGES["refunds"]}])
        og.flush()

    with og.start_experiment("remote", dataset=ROWS[:1], metrics=["hit@3"]) as experiment:
        for item in experiment.items():
            with experiment.run(item) as run:
                in_thread(service, experiment.id, item.id)
                run.log("Thirty days.")
    og.evaluate_experiment("remote", ["hit@3"], verbose=0)
    assert og.get_experiment("remote").metrics["hit@3"] == 1


def test_a_bound_prompt_decides_the_documents_when_the_experiment_ends(og):
    run_all(og, lambda *ids: in_thread(answer, og, *ids, "refunds"))
    result = og.get_experiment("remote")
    assert documents_of(og) == [["refunds"], ["refunds"]]
    assert result.metrics["hit@1"] == 0.5
    assert [run.diagnosis for run in result.items] == ["ok", "dropped"]
    assert [run.context["total_tokens"] for run in result.items] == [42, 42]
    assert [run.context["search_query"] for run in result.items] == list(PAGES)


def test_a_trace_from_another_process_counts(og):
    def service(experiment_id, item_id):
        run_script(f"""
            import opengrade
            with opengrade.span("search", kind="RETRIEVER") as span:
                opengrade.bind_evaluation(
                    experiment_id={experiment_id!r}, dataset_item_id={item_id!r}
                )
                span.set_output([{{"id": {item_id!r}, "text": "Some text."}}])
        """)

    run_all(og, service)
    assert og.get_experiment("remote").metrics["hit@1"] == 1


def test_rescoring_takes_in_traces_that_came_late(og):
    experiment_id = run_all(og, lambda *ids: None)
    assert documents_of(og) == [None, None]
    for item_id in PAGES:
        answer(og, experiment_id, item_id)
    for _ in range(2):
        og.evaluate_experiment("remote", ["hit@1"], verbose=0)
        result = og.get_experiment("remote")
        assert result.metrics["hit@1"] == 1
        assert [run.context["total_tokens"] for run in result.items] == [42, 42]


def test_a_trace_that_serves_several_items_gives_each_its_own_part(og):
    experiment_id = run_all(og, lambda *ids: None)
    with og.span("batch"):
        for item_id in PAGES:
            answer(og, experiment_id, item_id)
    og.evaluate_experiment("remote", ["hit@1"], verbose=0)
    assert documents_of(og) == [["refunds"], ["shipping"]]


def test_what_the_task_logged_wins_over_a_bound_trace(og):
    logged = {"documents": FOUND[1:], "context": {"search_query": "logged"}}
    run_all(og, lambda *ids: in_thread(answer, og, *ids), **logged)
    assert documents_of(og) == [["shipping"], ["shipping"]]
    context = og.get_experiment("remote").items[0].context
    assert (context["search_query"], context["total_tokens"]) == ("logged", 42)


def test_a_trace_bound_to_an_earlier_attempt_does_not_count(og):
    with og.start_experiment("remote", dataset=ROWS[:1], metrics=["hit@1"]) as experiment:
        (item,) = experiment.items()
        for used in ("shipping", "refunds"):
            with experiment.run(item) as run:
                in_thread(answer, og, experiment.id, item.id, used)
                run.log(REPLY)
    assert documents_of(og) == [["refunds"]]
    assert og.get_experiment("remote").items[0].context["total_tokens"] == 42


@pytest.mark.parametrize("doc_id", [lambda hit: hit["id"].upper(), lambda page: page.id.upper()])
def test_a_doc_id_function_names_the_documents_of_a_bound_trace(og, doc_id):
    rows = [{"id": id_, "input": id_, "expected_doc_ids": [id_.upper()]} for id_ in PAGES]
    with og.start_experiment(
        "remote", dataset=rows, metrics=["hit@1"], doc_id=doc_id
    ) as experiment:
        for item in experiment.items():
            with experiment.run(item) as run:
                in_thread(lambda item=item: answer(og, experiment.id, item.id, used=item.input))
                run.log(REPLY)
    assert experiment.result.metrics["hit@1"] == 1


def test_a_task_that_cannot_bind_a_trace_is_not_waited_for(og, monkeypatch):
    monkeypatch.setattr("opengrade.scoring.bound._ARRIVAL_SECONDS", "no wait can take this long")
    assert og.evaluate(dataset=ROWS, task=lambda question: REPLY).metrics is not None
