import errno
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import ANY

import pytest

import opengrade
from opengrade import Opengrade
from opengrade.tracing import channel, tracer
from tests.tracing.support import KIND, attributes_of, by_name, run_script, stored_spans


def test_spans_arrive_over_otlp_alone(collector, home):
    og = Opengrade("shop", otlp_endpoint=collector.url, store=False, service_name="bot")
    with og.span("ask") as outer, og.span("search", kind="RETRIEVER"):
        og.set_retrieval_documents([{"id": "a", "text": "Köln", "score": 0.5}])
        og.set_error("stale")
    assert og.flush()
    spans = by_name(collector.spans)
    assert spans["search"].parent_span_id == spans["ask"].span_id
    assert spans["search"].trace_id.hex() == outer.trace_id
    assert (spans["search"].status.code, spans["search"].status.message) == (2, "stale")
    assert attributes_of(spans["search"]) == {
        KIND: "RETRIEVER",
        "opengrade.retrieval.documents_declared_at": ANY,
        "retrieval.documents.0.document.id": "a",
        "retrieval.documents.0.document.content": "Köln",
        "retrieval.documents.0.document.score": 0.5,
    }
    resource = attributes_of(collector.groups[0].resource)
    assert (resource["openinference.project.name"], resource["service.name"]) == ("shop", "bot")
    assert not home.exists()


def test_an_endpoint_that_is_no_url_is_refused_at_once():
    with pytest.raises(ValueError, match="full URL"):
        Opengrade(otlp_endpoint="localhost:6006")


def test_a_stuck_endpoint_holds_up_no_score_and_its_losses_are_counted(
    collector, monkeypatch, caplog
):
    monkeypatch.setattr(tracer, "MAX_QUEUED_CHARS", 500_000)
    collector.answering.clear()
    og = Opengrade(otlp_endpoint=collector.url)

    def task(item):
        for _ in range(9):
            with opengrade.span("work"):
                pass
        return "yes"

    rows = [{"input": str(n), "expected_output": "yes"} for n in range(1000)]
    result = og.evaluate(dataset=rows, task=task, metrics=["exact_match"])
    assert [run.scores["exact_match"] for run in result.items] == [1] * 1000
    assert sum(len(trace.spans) for trace in og.traces(limit=None)) == 10_000
    collector.answering.set()
    og.flush(timeout_millis=60_000)
    lost = 10_000 - len(collector.spans)
    assert 0 < lost < 10_000
    assert f"({lost} in all)" in caplog.text


def test_a_stuck_endpoint_does_not_starve_the_store(collector):
    collector.answering.clear()
    og = Opengrade(otlp_endpoint=collector.url)
    assert og.traces() == []
    with og.span("ask"):
        pass
    assert not og.flush(timeout_millis=300)
    while not og.traces():
        time.sleep(0.01)
    collector.answering.set()
    assert og.flush()


def test_a_stuck_store_does_not_starve_the_endpoint(collector):
    free = threading.Event()
    slow = tracer.Tracer(otlp_endpoint=collector.url, write_spans=lambda spans: free.wait())
    slow.start("CHAIN", "ask").end()
    while not collector.spans:
        assert not slow.flush(20)
    free.set()
    assert slow.flush()


def test_a_full_disk_is_reported_and_tracing_recovers(caplog):
    written, full = [], True

    def write(spans):
        if full:
            raise OSError(errno.ENOSPC, "No space left on device")
        written.extend(spans)

    own = tracer.Tracer(write_spans=write)
    own.start("CHAIN", "first").end()
    assert not own.flush()
    assert own.lost_spans == 1
    assert "lost 1 spans for the store" in caplog.text
    assert "No space left" in caplog.text
    full = False
    own.start("CHAIN", "second").end()
    assert own.flush()
    assert [span.name for span in written] == ["second"]


def test_a_refusal_is_reported_without_the_key_in_the_url(collector, caplog):
    collector.status = 401
    og = Opengrade(otlp_endpoint=collector.url + "?api_key=hunter2", store=False)
    with og.span("ask"):
        pass
    assert not og.flush()
    assert "401" in caplog.text
    assert "hunter2" not in caplog.text


def test_threads_start_with_the_first_span_and_end_when_idle(monkeypatch):
    monkeypatch.setattr(channel, "_LINGER_SECONDS", 0.005)
    before, written = set(threading.enumerate()), []
    own = tracer.Tracer(write_spans=written.extend)
    assert set(threading.enumerate()) <= before
    for expected in (1, 2):
        own.start("CHAIN", "ask").end()
        while set(threading.enumerate()) - before:
            time.sleep(0.01)
        assert len(written) == expected


def test_no_span_is_stranded_while_threads_end_and_start_again(monkeypatch):
    monkeypatch.setattr(channel, "_LINGER_SECONDS", 0.0001)
    monkeypatch.setattr(channel, "_IDLE_ROUNDS", 1)
    written = []
    own = tracer.Tracer(write_spans=written.extend)

    def work(seed):
        rng = random.Random(seed)
        for n in range(300):
            own.start("CHAIN", f"{seed}-{n}").end()
            time.sleep(rng.random() / 1000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    deadline = time.monotonic() + 20
    while len(written) < 1200 and time.monotonic() < deadline:  # A flush would start a thread.
        time.sleep(0.01)
    assert len(written) == len({span.name for span in written}) == 1200


def test_long_spans_are_delivered_in_order_and_in_bounded_batches(monkeypatch):
    monkeypatch.setattr(tracer, "_BATCH_CHARS", 50_000)
    batches = []
    own = tracer.Tracer(write_spans=batches.append)
    for n in range(100):
        step = own.start("CHAIN", str(n))
        step.output = "word " * 2000
        step.end()
    assert own.flush()
    assert [span.name for batch in batches for span in batch] == [str(n) for n in range(100)]
    assert max(map(len, batches)) == 5


def test_a_flush_is_true_while_other_threads_trace_and_flush_too():
    written = set()
    own = tracer.Tracer(write_spans=lambda spans: written.update(span.name for span in spans))

    def request(number):
        own.start("CHAIN", str(number)).end()
        return own.flush(60_000) and str(number) in written

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(request, range(400)))


def test_while_the_store_is_behind_all_threads_keep_the_same_pause(monkeypatch):
    monkeypatch.setattr(tracer, "MAX_QUEUED_CHARS", 5000)
    monkeypatch.setattr(tracer, "_GIVE_WAY_SECONDS", 0.5)
    free = threading.Event()
    slow = tracer.Tracer(write_spans=lambda spans: free.wait())

    def end(span_id):
        step = slow.start("CHAIN", "ask")
        step.span_id = span_id
        step.end()

    for _ in range(2):  # The first batch sticks in the store, and the second waits behind it.
        for span_id in range(1, 9):
            end(span_id)
        assert not slow.flush(200)
    pauses = []
    monkeypatch.setattr(tracer, "time", SimpleNamespace(monotonic=lambda: 1, sleep=pauses.append))
    end(1)
    assert pauses == []
    end(100)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(end, 1).result()
    assert pauses == [0.5, 0.5]
    free.set()
    slow.flush()


def test_a_main_thread_that_a_ctrl_c_marked_as_ended_still_waits_for_no_store(monkeypatch):
    free = threading.Event()
    slow = tracer.Tracer(write_spans=lambda spans: free.wait())
    slow.start("CHAIN", "before").end()
    with monkeypatch.context() as patch:
        patch.setattr(threading.main_thread(), "is_alive", lambda: False)
        slow.start("CHAIN", "after").end()
    free.set()
    assert slow.flush()


def test_pending_spans_are_written_at_exit(og, collector):
    done = run_script(f"""
        import opengrade
        with opengrade.Opengrade(otlp_endpoint={collector.url!r}).span("last"):
            opengrade.log_score("tone", 1)
    """)
    assert done.stderr == ""
    assert [span.name for span in collector.spans] == ["last"]
    (trace,) = og.traces()
    assert (trace.spans[0].name, trace.scores[0].name) == ("last", "tone")


@pytest.mark.parametrize("before", ["pass", "note('early')"])
def test_spans_made_in_the_apps_own_exit_hook_are_written(og, before):
    done = run_script(f"""
        import atexit, opengrade
        def note(name):
            with opengrade.current().span(name) as span, opengrade.span("inner"):
                pass
            opengrade.log_score("tone", 1, trace_id=span.trace_id)
        atexit.register(note, "late")
        {before}
    """)
    assert done.stderr == ""
    last = og.traces()[0]
    assert ([span.name for span in last.spans], len(last.scores)) == (["late", "inner"], 1)


def test_a_stuck_endpoint_does_not_keep_the_process_alive(collector):
    collector.answering.clear()
    done = run_script(f"""
        import opengrade.tracing.channel
        opengrade.tracing.channel._EXIT_WAIT_SECONDS = 0.3
        with opengrade.Opengrade(otlp_endpoint={collector.url!r}, store=False).span("last"):
            pass
    """)
    assert "lost 1 spans for the OTLP endpoint" in done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_deliver_their_own_spans_once(og, collector):
    run_script(f"""
        import multiprocessing, time, opengrade
        og = opengrade.Opengrade(otlp_endpoint={collector.url!r})
        def work(name):
            with og.span(name):
                pass
        work("parent")
        og.flush(timeout_millis=10)  # so that the forks come while the store is being opened
        work("pending")
        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=work, args=(f"child{{n}}",)) for n in range(2)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
    """)
    expected = ["child0", "child1", "parent", "pending"]
    assert sorted(span.name for span in collector.spans) == expected
    assert sorted(span.name for span in stored_spans(og)) == expected
    assert len(og.traces()) == 4


def test_tracing_to_the_store_imports_no_opentelemetry():
    run_script("""
        import sys, opengrade
        with opengrade.span("ask"):
            opengrade.set_retrieval_documents([{"id": "a"}])
        assert opengrade.flush(timeout_millis=60_000)
        assert not {"opentelemetry", "openinference.instrumentation"} & set(sys.modules)
    """)


def test_flush_is_false_after_the_collector_rejected_a_span(endpoint):
    """https://opentelemetry.io/docs/specs/otlp/#partial-success-1"""
    service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    reply = service.ExportTraceServiceResponse(partial_success={"rejected_spans": 1})
    endpoint.reply = lambda request: reply.SerializeToString()
    og = Opengrade(otlp_endpoint=f"{endpoint.url}/v1/traces")
    with og.span("answer"):
        pass
    flushed = og.flush(30_000)
    assert endpoint.requests
    assert not flushed
