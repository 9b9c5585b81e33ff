"""Spans and traces, on every kind of store."""

from dataclasses import replace
from itertools import permutations

from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID, REPEAT
from opengrade.models.base import new_id
from opengrade.models.traces import Trace, TraceFilter, TraceScore, TraceSummary
from tests.store.records import span


def test_spans_make_one_trace_in_any_order_and_however_often_they_are_sent(store):
    for order in permutations(range(3)):
        project, id_ = store.ensure_project(new_id()), new_id()
        attributes = {"input.value": "Why?", EXPERIMENT_ID: "e", "tag.tags": ["a"], "n": 1.5}
        spans = [
            span(id_, "c", "r", 5, 15, "on a clock that is behind"),
            span(id_, "r", None, 10, 30, "root", "ValueError: no", attributes=attributes),
            span(id_, "g", "c", 10, 12, "grandchild"),
        ]
        for at in (*order, order[0]):
            store.write_spans(project.id, [spans[at]])
        assert store.get_traces([id_]) == [Trace(id_, spans)]
        [line] = store.list_traces(project.id)
        expected = TraceSummary(id_, "root", 10, 30, "Why?", None, "ValueError: no", "e")
        assert replace(line, arrival=0, arrived_ns=0) == expected


def test_a_trace_that_began_elsewhere_is_listed_by_its_first_span(store, project):
    id_ = new_id()
    store.write_spans(project.id, [span(id_, "c", "top", 10, 15, "inner")])
    store.write_spans(project.id, [span(id_, "top", "elsewhere", 10, 20, "outer")])
    store.write_spans(project.id, [span(id_, "d", "top", 16, 25, "late")])
    assert [line.name for line in store.list_traces(project.id)] == ["outer"]


def test_traces_are_listed_newest_first_and_searched(store, project):
    ids = [new_id() for _ in range(150)]
    spans = [span(id_, start=at) for at, id_ in enumerate(ids)]
    spans[3].attributes = {"input.value": "Где Кёльн? " + "x" * 5000, "output.value": "Am Rhein"}
    spans[4].error = "TimeoutError: 100% late"
    store.write_spans(project.id, spans)

    def listed(search=None, **options):
        lines = store.list_traces(project.id, TraceFilter(search=search), **options)
        return [line.id for line in lines]

    assert listed(limit=None) == ids[::-1]
    assert listed() == ids[::-1][:100]
    assert listed(offset=148) == [ids[1], ids[0]]
    assert listed(search="кёльн") == listed(search="RHEIN") == listed(search=ids[3]) == [ids[3]]
    assert listed(search="%") == [ids[4]]
    assert len(store.list_traces(project.id, TraceFilter(search="кёльн"))[0].question) == 200
    assert store.list_traces(store.ensure_project(new_id()).id) == []
    assert [trace.id for trace in store.get_traces([ids[9], "absent", ids[2]])] == [ids[9], ids[2]]


def test_a_trace_keeps_one_score_for_each_name_and_user(store, project):
    id_ = new_id()
    ann, bob = (TraceScore(id_, "user_feedback", 1.0, user_id=user) for user in ("ann", "bob"))
    store.write_trace_scores(project.id, [TraceScore(id_, "quality", 0.1), ann])
    store.write_spans(project.id, [span(id_)])
    better = TraceScore(id_, "quality", 0.9, "PASS", "good", None, {"by": "judge"})
    store.write_trace_scores(project.id, [bob, ann, ann, better])
    assert store.get_traces([id_])[0].scores == [better, ann, bob]


def test_any_span_binds_its_trace_to_a_run(store, project):
    experiment, (own, other, again) = new_id(), sorted(new_id() for _ in range(3))
    bound = {EXPERIMENT_ID: experiment, DATASET_ITEM_ID: "7"}
    spans = [
        span(own, attributes=bound),
        span(own, "2", "1", attributes=bound | {REPEAT: 0}),
        span(other, "2", "1", attributes=bound | {DATASET_ITEM_ID: 7}),
        span(again, attributes=bound | {REPEAT: 2}),
        span(new_id(), attributes=bound | {DATASET_ITEM_ID: ["7"], REPEAT: "often"}),
    ]
    store.write_spans(project.id, spans)
    assert store.bound_traces(experiment, "7") == [own, other]
    assert store.bound_traces(experiment, "7", 2) == [again]
    assert store.bound_traces(experiment, "8") == []
    assert store.list_bindings(experiment) == [("7", 0, own), ("7", 0, other), ("7", 2, again)]
    every_one = [own, other, again, spans[-1].trace_id]
    assert sorted(store.list_bound_trace_ids(experiment)) == sorted(every_one)


def test_odd_characters_in_spans_lose_nothing(store, project):
    odd, id_ = "a\0b\ud800", new_id()
    attributes = {"input.value": odd, odd: 1, EXPERIMENT_ID: project.id, DATASET_ITEM_ID: odd}
    spans = [span(id_, name=odd, error=odd, attributes=attributes), span(id_ + odd)]
    store.write_spans(project.id, spans)
    store.write_trace_scores(project.id, [TraceScore(id_, odd, 1.0, user_id=odd)])
    lines = store.list_traces(project.id, TraceFilter(search=odd))
    assert [line.question for line in lines] == ["a\0b?"]
    traces = store.get_traces([line.id for line in store.list_traces(project.id)])
    assert sorted((t.spans[0].name, len(t.scores)) for t in traces) == [("a\0b?", 1), ("root", 0)]
    assert store.bound_traces(project.id, odd) == [id_]
