import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import pytest

import opengrade
from opengrade import Opengrade
from opengrade.tracing.reading import record_of
from tests.tracing.support import KIND, by_name, stored_spans

ROWS = [{"id": "q1", "input": "refunds?", "expected_doc_ids": ["a"]}]
HUNDRED = [
    {"id": "a" if n == 0 else f"d{n}", "text": f"text {n}", "score": 1 / (n + 1), "page": n}
    for n in range(100)
]


def test_a_span_records_what_its_handle_and_the_setters_are_given(og):
    with og.span("search", kind="RETRIEVER", input="q", attributes={"index": "faq"}) as span:
        span.set_attributes({"shards": ["a", "b"]}, filter={"lang": "de"})
        span.set_output("found")
        opengrade.set_attribute("top_k", 3)
        opengrade.set_user(7)
        opengrade.set_session("s1")
        opengrade.set_tags("beta")
        opengrade.set_tags("eu", "beta")
        opengrade.set_metadata(a=1)
        opengrade.set_metadata(b=2)
        opengrade.set_error("index is stale")
        assert opengrade.current_trace_id() == span.trace_id
    (stored,) = stored_spans(og)
    assert (stored.trace_id, stored.span_id) == (span.trace_id, span.span_id)
    assert stored.error == "index is stale"
    assert stored.attributes == {
        KIND: "RETRIEVER",
        "input.value": "q",
        "input.mime_type": "text/plain",
        "output.value": "found",
        "output.mime_type": "text/plain",
        "index": "faq",
        "shards": ["a", "b"],
        "filter": '{"lang":"de"}',
        "top_k": 3,
        "opengrade.retrieval.query": "q",
        "user.id": "7",
        "session.id": "s1",
        "tag.tags": ["beta", "eu"],
        "metadata": '{"a":1,"b":2}',
    }


def test_setters_do_nothing_outside_a_span(og):
    documents = iter([{"id": "a"}])
    opengrade.set_retrieval_documents(documents)
    opengrade.set_output("x")
    assert opengrade.current_trace_id() is None
    assert list(documents) == [{"id": "a"}]
    assert stored_spans(og) == []


@pytest.mark.parametrize("documents", [None, 5, "one text", {"id": "a"}])
def test_what_is_no_list_of_documents_is_logged_and_not_raised(og, documents, caplog):
    with og.span("search"):
        opengrade.set_retrieval_documents(documents)
    assert stored_spans(og)[0].attributes == {KIND: "CHAIN"}
    assert "set_retrieval_documents" in caplog.text


def test_using_attributes_marks_every_span_inside(og):
    with (
        opengrade.using_attributes(user_id="u", tags=["a"]),
        og.span("outer"),
        opengrade.using_attributes(session_id="s", tags=["b"]),
        og.span("inner"),
    ):
        pass
    with og.span("after"):
        pass
    spans = {name: span.attributes for name, span in by_name(stored_spans(og)).items()}
    assert spans["outer"] == {KIND: "CHAIN", "user.id": "u", "tag.tags": ["a"]}
    assert spans["inner"] == spans["outer"] | {"session.id": "s", "tag.tags": ["a", "b"]}
    assert spans["after"] == {KIND: "CHAIN"}


def test_instances_keep_their_own_spans_and_module_functions_follow_the_open_one(tmp_path):
    first, second = Opengrade(), Opengrade(home=tmp_path / "second")
    with first.span("a"), opengrade.span("b"), second.span("c"):
        pass
    assert set(by_name(stored_spans(first))) == {"a", "b"}
    assert set(by_name(stored_spans(second))) == {"c"}


def test_an_abandoned_generator_does_not_disturb_the_request_that_collects_it(og):
    def stream():
        with og.span("stream"):
            yield 1

    pieces = stream()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(next, pieces).result()
    with og.span("request") as request:
        pieces.close()
        assert opengrade.current_trace_id() == request.trace_id


def test_a_generator_left_inside_a_span_does_not_keep_later_spans_in_its_trace(og):
    def stream():
        with og.span("stream"):
            yield 1

    with og.span("request"):
        pieces = stream()
        next(pieces)
    pieces.close()
    assert opengrade.current_trace_id() is None


def test_each_concurrent_item_keeps_its_own_child_span(og):
    async def task(item):
        async with opengrade.span("child", input=item.input):
            await asyncio.sleep(0.001 * (20 - int(item.input)))
        return item.input

    rows = [{"input": str(n)} for n in range(20)]
    result = og.evaluate(dataset=rows, task=task, metrics=[], max_concurrency=8)
    traces = {trace.id: trace.spans for trace in og.traces()}
    assert len(traces) == 20
    for run in result.items:
        root, child = traces[run.trace_id]
        assert (root.parent_id, child.parent_id) == (None, root.span_id)
        assert child.attributes["input.value"] == run.item.input


def test_a_hundred_documents_reach_the_metrics_and_the_span(og):
    result = og.evaluate(
        dataset=ROWS,
        task=lambda item: opengrade.set_retrieval_documents(HUNDRED),
        metrics=["hit_at_k", "recall_at_k", "mrr"],
    )
    assert list(result.metrics.values()) == [1, 1, 1]
    assert [d["id"] for d in result.items[0].documents] == [d["id"] for d in HUNDRED]
    attributes = stored_spans(og)[0].attributes
    assert attributes[KIND] == "CHAIN"
    assert attributes["opengrade.experiment_id"] == result.id
    assert attributes["opengrade.dataset_item_id"] == "q1"
    assert json.loads(attributes["retrieval.documents.99.document.metadata"]) == {"page": 99}


def test_a_document_without_an_id_keeps_its_rank_and_is_skipped_in_the_span(og, caplog):
    documents = [{"text": "nameless"}, {"id": "a", "text": "gold"}]
    result = og.evaluate(
        dataset=ROWS, task=lambda _: opengrade.set_retrieval_documents(documents), metrics=["mrr"]
    )
    assert result.metrics["mrr"] == 0.5
    attributes = stored_spans(og)[0].attributes
    assert attributes["retrieval.documents.0.document.id"] == "a"
    assert "retrieval.documents.1.document.content" not in attributes
    assert [d.text for d in record_of(stored_spans(og)).documents] == ["nameless", "gold"]
    assert "without an id" in caplog.text


@pytest.mark.parametrize("disabled", [False, True])
def test_an_item_takes_what_nested_setters_say_and_not_what_spans_return(disabled):
    og = Opengrade(disabled=disabled)

    @opengrade.trace
    def answer():
        opengrade.set_retrieval_documents([{"id": "stale"}])
        opengrade.set_retrieval_documents([{"id": "a"}])
        opengrade.set_search_query("refund policy")
        opengrade.set_output("thirty days")
        return "returned by a helper"

    def task(item):
        answer()
        with opengrade.span("guard") as guard:
            guard.set_output("passed")

    (run,) = og.evaluate(dataset=ROWS, task=task, metrics=["mrr"]).items
    assert (run.output, run.scores["mrr"]) == ("thirty days", 1)
    assert run.context["search_query"] == "refund policy"
    assert len(stored_spans(og)) == (0 if disabled else 3)


def test_what_a_metric_traces_is_not_the_apps(og):
    @opengrade.trace
    def nosy(sample):
        opengrade.set_retrieval_documents([{"id": "a"}])
        return opengrade.current_trace_id() is None and not opengrade.log_score("s", 1)

    result = og.evaluate(dataset=ROWS, task=lambda item: "x", metrics=[nosy])
    assert (result.metrics["nosy"], result.items[0].documents) == (1, None)
    assert len(stored_spans(og)) == 1


def test_work_in_another_thread_can_be_bound_to_an_item(og):
    def work(experiment_id):
        with og.span("worker") as span:
            opengrade.bind_evaluation(experiment_id=experiment_id, dataset_item_id="q1", repeat=1)
        return span.trace_id

    experiment = og.start_experiment(dataset=ROWS, metrics=[], repeats=2)
    with ThreadPoolExecutor(1) as pool:
        trace_id = pool.submit(work, experiment.id).result()
    assert og.flush()
    assert og.runtime.store.bound_traces(experiment.id, "q1", 1) == [trace_id]


def test_scores_and_feedback_are_kept_with_the_trace(og):
    with og.span("ask") as span:
        assert og.log_score("tone", 0.4, threshold=0.5, explanation="curt", metadata={"v": 2})
    for positive, user in [(True, "ann"), (False, "ann"), (True, "bo")]:
        assert og.log_feedback(positive, trace_id=span.trace_id, user_id=user)
    assert og.flush()
    scores = {(s.name, s.user_id): (s.value, s.label) for s in og.traces()[0].scores}
    assert scores == {
        ("tone", None): (0.4, "FAIL"),
        ("user_feedback", "ann"): (0, None),
        ("user_feedback", "bo"): (1, None),
    }


def test_a_bad_score_is_refused_without_an_exception(og):
    assert not og.log_score("outside a span", 1)
    with og.span("ask"):
        assert not og.log_score("", 1)
        assert not og.log_score("s", float("nan"))
        assert not og.log_score("s", "0.5")
        assert not og.log_score("s", 1, trace_id="nonsense")
        assert not og.log_feedback("no")
    assert og.flush()
    assert og.traces()[0].scores == []


def test_setters_work_on_the_users_own_span_within_its_limit(og, provider):
    with provider.get_tracer("app").start_as_current_span("own", attributes={"route": "/"}) as own:
        opengrade.set_retrieval_documents(HUNDRED)
        opengrade.set_search_query("refund policy")
        assert opengrade.current_trace_id() == f"{own.context.trace_id:032x}"
    (span,) = provider.finished()
    assert span.dropped_attributes == 0
    assert span.attributes["route"] == "/"
    assert span.attributes["opengrade.retrieval.query"] == "refund policy"
    assert span.attributes["retrieval.documents.20.document.id"] == "d20"
    assert sum(name.startswith("retrieval.") for name in span.attributes) % 4 == 0
    assert stored_spans(og) == []


def test_the_last_call_wins_on_the_users_own_span(og, provider):
    with provider.get_tracer("app").start_as_current_span("own"):
        opengrade.set_retrieval_documents(HUNDRED[:3])
        opengrade.set_retrieval_documents([{"id": "z", "text": "last"}])
        opengrade.set_tags("a")
        opengrade.set_tags("b")
        opengrade.set_metadata(a=1)
        opengrade.set_metadata(b=2)
    assert dict(provider.finished()[0].attributes) == {
        "opengrade.retrieval.documents_declared_at": ANY,
        "retrieval.documents.0.document.id": "z",
        "retrieval.documents.0.document.content": "last",
        "tag.tags": ("a", "b"),
        "metadata": '{"a":1,"b":2}',
    }


def test_the_users_own_span_inside_an_item_still_feeds_the_metrics(og, provider):
    def task(item):
        with provider.get_tracer("app").start_as_current_span("search"):
            opengrade.set_retrieval_documents(iter(HUNDRED[:2]))

    with provider.get_tracer("app").start_as_current_span("job"):
        result = og.evaluate(dataset=ROWS, task=task, metrics=["mrr"])
    search, job = provider.finished()
    assert result.metrics["mrr"] == 1
    assert search.attributes["retrieval.documents.1.document.id"] == "d1"
    assert not job.attributes
