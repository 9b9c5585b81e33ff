"""The list of traces, its filters, charts and what a monitor keeps, on every kind of store."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from opengrade.models import attributes as names
from opengrade.models.base import new_id
from opengrade.models.deletion import Selection
from opengrade.models.traces import Alert, ScoreTotals, TraceBucket, TraceFilter, TraceScore
from opengrade.store import packing
from tests.store.records import span

TOKENS = names.TOKEN_COUNTS["total_tokens"]


def call(id_, span_id, parent, tokens=None, **more):
    attributes = {names.KIND: "LLM", names.OUTPUT: "draft"}
    usage = {} if tokens is None else {TOKENS: tokens, names.COST: tokens / 100}
    return span(id_, span_id, parent, attributes=attributes | usage, **more)


@pytest.mark.parametrize("block_bytes", [packing.BLOCK_BYTES, 64])
def test_the_line_is_the_same_in_whatever_order_spans_come(store, block_bytes, monkeypatch):
    monkeypatch.setattr(packing, "BLOCK_BYTES", block_bytes)
    chain = {names.KIND: "CHAIN", names.INPUT: '{"question": "Why?"}', names.INPUT_TYPE: names.JSON}
    chain |= {names.OUTPUT: "Because.", names.USER_ID: "ann", names.SESSION_ID: "s"}
    for order in permutations(range(3)):
        project, id_ = store.ensure_project(new_id()), new_id()
        batches = [
            [span(id_, "web", None, 0, 5_000_000, "POST /ask")],
            [span(id_, "c", "web", 1, 90, attributes=chain), call(id_, "wrapper", "c", 50)],
            [call(id_, "one", "wrapper", 50), call(id_, "two", "c", 25)],
        ]
        for at in (*order, 2):
            store.write_spans(project.id, batches[at])
        [line] = store.list_traces(project.id)
        assert (line.name, line.question, line.answer) == ("POST /ask", "Why?", "Because.")
        assert (line.user_id, line.session_id, line.latency_ms) == ("ann", "s", 5)
        assert (line.tokens, line.cost_usd) == (75, 0.75)
        assert len(store.get_traces([id_])[0].spans) == 5
    store.write_spans(project.id, [call(id_, "silent", "c")])
    assert [(line.tokens, line.cost_usd) for line in store.list_traces(project.id)] == [
        (None, None)
    ]


def test_filters_combine_and_search_reads_whole_texts_in_any_script(store, project):
    a, b, c = ids = [new_id() for _ in range(3)]
    long = {names.INPUT: "x" * 900 + " Straße cafe\u0301", names.OUTPUT: "y" * 900 + "返金はＯＫ"}
    store.write_spans(
        project.id,
        [
            span(a, start=1, attributes=long | {names.USER_ID: "ann"}),
            span(b, start=2, error="Boom", attributes={names.USER_ID: "ann", names.SESSION_ID: 7}),
            span(c, start=3, attributes={names.EXPERIMENT_ID: "e"}),
        ],
    )
    scores = [TraceScore(a, "user_feedback", 0), TraceScore(b, "user_feedback", 1)]
    scores += [TraceScore(a, "m", None, "ERROR", metric="v1"), TraceScore(b, "m", 0.4, "FAIL")]
    store.write_trace_scores(project.id, scores)
    for where, expected in [
        ({"live": True}, [b, a]),
        ({"live": False}, [c]),
        ({"since_ns": 2, "until_ns": 3}, [b]),
        ({"user_id": "ann", "has_error": False}, [a]),
        ({"session_id": "7"}, [b]),
        ({"user_id": "7"}, []),
        ({"failed": "user_feedback"}, [a]),
        ({"failed": "m"}, [b]),
        ({"search": "STRASSE CAFÉ"}, [a]),
        ({"search": "金はok"}, [a]),
        ({"ids": ids[1:]}, [c, b]),
    ]:
        found = store.list_traces(project.id, TraceFilter(**where))
        assert [line.id for line in found] == expected, where
        assert store.count_traces(project.id, TraceFilter(**where)) == len(expected)
    assert store.list_traces(project.id)[2].scores == [scores[2], scores[0]]
    assert store.list_score_names(project.id) == ["m", "user_feedback"]


def test_a_cursor_misses_no_trace_and_meets_one_again_after_late_spans(store, project):
    a, b = new_id(), new_id()
    assert store.last_arrival(project.id) == 0
    store.write_spans(project.id, [span(a, start=9), span(b, start=1)])
    [first] = store.list_arrivals(project.id, limit=1)
    [second] = store.list_arrivals(project.id, first.arrival)
    assert (first.id, second.id, store.last_arrival(project.id)) == (a, b, second.arrival)
    store.write_spans(project.id, [span(b, "late", "1")])
    assert [line.id for line in store.list_arrivals(project.id, second.arrival)] == [b]


def test_buckets_hold_counts_and_means(store, project):
    a, b, c = (new_id() for _ in range(3))
    hour = 3600 * 10**9
    start = 480_000 * hour
    spans = [
        call(a, "1", None, 100, start=start, end=start + 10**6),
        span(b, start=start + hour - 1, end=start + hour - 1 + 3 * 10**6, error="Boom"),
        span(c, start=start + 2 * hour, end=start + 2 * hour),
    ]
    store.write_spans(project.id, spans)
    scores = [TraceScore(a, "m", 1), TraceScore(b, "m", 0.5, "FAIL"), TraceScore(c, "m", None)]
    store.write_trace_scores(project.id, scores)
    totals = {"m": ScoreTotals(2, 1, 0.75, 0.625)}
    assert store.trace_buckets(project.id, hour) == [
        TraceBucket(start, 2, 1, 2.0, 100, 1.0, 1, pytest.approx(5, rel=1e-3), 1.0, totals),
        TraceBucket(start + 2 * hour, 1, 0, 0.0, mean_square_latency=0.0),
    ]


def test_buckets_of_a_search_hold_only_its_traces_and_their_scores(store, project):
    other, a, b = store.ensure_project(new_id()), new_id(), new_id()
    for owner in (project, other):
        asked = {a: "Any refunds?", b: "Shipping?"}
        spans = [span(id_, attributes={names.INPUT: text}) for id_, text in asked.items()]
        store.write_spans(owner.id, spans)
        store.write_trace_scores(owner.id, [TraceScore(a, "m", 1), TraceScore(b, "m", 0)])
    [bucket] = store.trace_buckets(project.id, 10**15, TraceFilter(search="refund"))
    assert (bucket.count, bucket.scores) == (1, {"m": ScoreTotals(1, 0, 1.0, 1.0)})


@pytest.mark.parametrize("metric", [None, "groundedness:1"])
def test_a_prune_knows_a_metrics_score_from_a_logged_one(store, project, metric):
    id_ = new_id()
    store.write_spans(project.id, [span(id_)])
    score = TraceScore(id_, "m", 1, metadata={"metric": None if metric else "x"}, metric=metric)
    store.write_trace_scores(project.id, [score])
    for dry_run in (True, False):
        result = store.delete(project.id, Selection(before_ns=2**62), dry_run=dry_run)
        assert (result.deleted, result.was_judged) == ({"traces": 1, "scores": 1}, bool(metric))


def test_a_monitor_keeps_its_state_and_each_alert_once(store, project):
    assert store.get_state(project.id, "monitor") is None
    for cursor in (1, 2):
        store.put_state(project.id, "monitor", {"cursor": cursor})
    assert store.get_state(project.id, "monitor") == {"cursor": 2}
    old, new = (Alert(f"a{at}", "errors", "Errors rose.", 1, at, trace_ids=["t"]) for at in (5, 9))
    assert [store.add_alert(project.id, alert) for alert in (old, new, old)] == [True, True, False]
    assert store.list_alerts(project.id) == [new, old]
    assert store.list_alerts(project.id, since_ns=6) == [new]


def test_traces_gives_a_hundred_without_a_filter_and_all_with_one(og):
    starts = [time.time_ns() - hours * 3600 * 10**9 for hours in range(120)]
    texts = {names.INPUT: "Why?", names.OUTPUT: "Because."}
    spans = [span(new_id(), start=start, attributes=texts) for start in starts]
    og.runtime.store.write_spans(og.get_project().id, spans)
    assert [len(found) for found in (og.traces(), og.traces(live=True))] == [100, 120]
    assert len(og.traces(5, live=True)) == 5
    assert len(og.traces(since="1d")) == 24
    assert len(og.traces(until=datetime.now(UTC) - timedelta(hours=99.5))) == 20
    [trace] = og.traces(1, search="because")
    assert (trace.question, trace.answer, trace.documents) == ("Why?", "Because.", None)
    with pytest.raises(ValueError, match="such as '30d'"):
        og.traces(since="yesterday")


def test_spans_with_any_values_in_any_attributes_are_stored_and_listed(store, project):
    rng = random.Random(0)
    keys = [names.KIND, names.INPUT, names.OUTPUT, names.INPUT_TYPE, names.OUTPUT_TYPE, TOKENS]
    keys += [names.COST, names.USER_ID, names.EXPERIMENT_ID, "gen_ai.input.messages"]
    shapes = [[{"role": ["user"]}], [[{}, 1]], {"messages": [{"type": "human", "data": {}}]}]
    shapes += [[{"role": "user", "content": [{"type": "text", "text": 1}]}], {"answer": [None]}]
    values = ["LLM", names.JSON, names.TEXT, "", "{", None, True, -1, 1e308, 2**62, *shapes]
    values += map(json.dumps, shapes)
    ids = [new_id() for _ in range(1000)]
    spans = [
        span(id_, own, rng.choice([None, *"abc"]), attributes={k: rng.choice(values) for k in keys})
        for id_ in ids
        for own in "abc"
    ]
    store.write_spans(project.id, spans)
    assert len(store.list_traces(project.id, limit=None)) == len(ids)
    assert [bucket.count for bucket in store.trace_buckets(project.id, 100)] == [len(ids)]
