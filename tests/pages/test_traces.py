import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opengrade.models.traces import Span, TraceScore
from opengrade.server.pages.charts import fitted
from tests.pages import shop


@pytest.fixture
def write(store):
    project = store.ensure_project("default").id

    def spans(*rows):
        made = [Span("t", id_, parent, f"step-{id_}", 0, 10**6, a) for id_, parent, a in rows]
        store.write_spans(project, made)
        return project

    return spans


def test_a_model_call_shows_its_messages_and_is_counted_once(write, read, store):
    tokens = {"llm.token_count.prompt": 30, "llm.token_count.completion": 12}
    messages = {f"llm.input_messages.{n}.message.content": f"turn {n}" for n in (10, 2)}
    project = write(("a", None, {}), ("b", "a", tokens), ("c", "b", tokens | messages))
    store.write_trace_scores(project, [TraceScore("t", "thumbs", 0, None, "Too vague", "ann")])
    words = read("/traces/t?span=c")
    assert "3 spans 42 tokens" in words
    assert "turn 2 turn 10" in words
    assert "thumbs 0 Too vague from ann" in words


def test_another_programs_odd_spans_are_all_shown(write, read):
    odd = {
        "llm.token_count.total": "many",
        "input.value": 5,
        "output.value": "{not json",
        "retrieval.documents.0.document.score": "high",
        "retrieval.documents.0.document.content": ["a"],
        "retrieval.documents.0.document.metadata": 3,
        "openinference.span.kind": 7,
    }
    write(("a", "b", odd), ("b", "a", {}), ("c", "lost", {}), ("d", "d", {}))
    words = read("/traces/t?span=a")
    assert all(f"step-{id_}" in words for id_ in "abcd")


def test_a_very_deep_trace_comes_in_pages(write, read):
    write(*[(str(n), str(n - 1) if n else None, {}) for n in range(3000)])
    assert "2,751–3,000 of 3,000" in read("/traces/t?span=2999")


def test_adding_to_a_used_dataset_makes_its_next_version(og, client, read, store):
    result = shop.evaluate(og, "shop")
    used = store.get_dataset(result.experiment.dataset_id)
    url = f"/traces/{result.items[0].trace_id}/dataset"
    form = {"dataset": used.name, "question": "Two\r\nlines?"}
    for _ in range(2):
        assert client.post(url, data=form).status_code == 200
    latest, first = store.list_datasets(used.project_id)
    assert (first.n_items, latest.n_items) == (24, 25)
    assert store.get_items(latest.id)[-1].input == "Two\nlines?"
    assert "v2 25 items v1 24 items" in read(f"/datasets/{first.id}")
    assert "already has this input" in client.post(url, data=form | {"reference": "Other"}).text


def test_a_bad_test_case_is_refused_and_makes_no_dataset(write, client, store):
    project = write(("a", None, {}))
    for form in ({"question": " ", "dataset": "d"}, {"question": "Why?", "dataset": " "}):
        assert client.post("/traces/t/dataset", data=form).status_code == 422
    assert store.list_datasets(project) == []


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5))
def test_an_axis_holds_its_values_between_a_few_distinct_ticks(values):
    axis = fitted(values)
    slack = 1e-6 * (axis.high - axis.low)
    assert axis.low - slack <= min(values) <= max(values) <= axis.high + slack
    assert 2 <= len(set(map(axis.label, axis.ticks))) == len(axis.ticks) <= 7


def test_the_list_shows_the_question_of_a_chain_that_takes_a_dict(og, read):
    with og.span("chain", input={"question": "Where is it?", "history": ["Hello"] * 99}):
        pass
    og.flush()
    assert "Started Where is it? " in read("/traces")
