"""What the pages of production traces show, change and refuse."""

import re
from html import unescape

import numpy as np
import pytest
from fastapi.testclient import TestClient
from scipy import stats

from opengrade.analysis.timeline import timeline
from opengrade.models.traces import ScoreTotals, Span, TraceBucket, TraceScore
from opengrade.server import create_app
from opengrade.stats.intervals import mean_interval
from tests.pages import shop, traffic


@pytest.fixture
def project(store):
    return traffic.write(store)


def listed(client, query):
    return re.findall(r'href="/traces/(\w+)\?[^"]*" dir', client.get(f"/traces?{query}").text)


def test_the_list_is_text_and_leaves_out_experiments(project, og, client, read):
    shop.evaluate(og, "shop", dataset=shop.rows(2))
    words = read("/traces")
    assert "groundedness 0.25 thumbs down User ann Session chat/1" in words
    assert "Do you ship to Oslo? TimeoutError: no reply groundedness skipped" in words
    assert "How do refunds work? We pay you back." in words
    assert "{" not in words
    assert "delivery" not in words
    assert len(listed(client, "source=experiments")) == 2
    assert "Look in experiments' traces too" in read("/traces?q=delivery")


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("q=&user=&since=&errors=&source=&failed=", ["broken", "second", "first", "old"]),
        ("q=fortnight", ["second"]),
        ("user=bob", ["broken"]),
        ("session=chat/1&until=150m", ["first"]),
        ("failed=groundedness", ["second"]),
        ("errors=1", ["broken"]),
        ("errors=0&since=1d", ["second", "first"]),
    ],
)
def test_each_filter_lists_its_traces(project, client, query, ids):
    assert listed(client, query) == ids


def test_a_time_that_cannot_be_read_says_how_to_write_one(project, read):
    assert "Since can't be 'yesterday'. Give an age" in read("/traces?since=yesterday", 422)


def test_what_is_unknown_says_so(store, read):
    store.write_spans(store.ensure_project("p").id, [Span("t", "a", None, "GET /", 5, 9)])
    assert "question unknown" in read("/traces")
    words = read("/traces/t")
    assert "tokens unknown cost unknown" in words
    assert "Answer Unknown" in words
    assert "Final documents Unknown" in words
    assert "Mean cost Unknown" in read("/traces/charts")


def test_a_long_session_is_read_from_its_start(project, store, read):
    for n in range(60):
        store.write_spans(project, traffic.turn(f"t{n}", f"Q{n}?", "A", ago=99 - n, session="s"))
    for page, numbers in [(1, range(50)), (2, range(50, 60))]:
        words = read(f"/traces/session?id=s&page={page}")
        assert re.findall(r"Q(\d+)\?", words) == list(map(str, numbers))


def test_a_charts_intervals_are_those_of_scipy(store):
    project, millis = store.ensure_project("p").id, [900, 1000, 1200, 1500, 1100]
    spans = [Span(str(n), "a", None, "app", 0, ms * 10**6) for n, ms in enumerate(millis)]
    store.write_spans(project, spans)
    scores = [TraceScore(str(n), "passed", float(n > 0)) for n in range(5)]
    scores += [TraceScore(str(n), "stars", ms / 300) for n, ms in enumerate(millis)]
    store.write_trace_scores(project, scores)
    *_, latency, cost, passed, stars = timeline(store.trace_buckets(project, traffic.HOUR))
    low, high = stats.ttest_1samp(millis, 0).confidence_interval()
    assert latency.points[0].interval == pytest.approx((low, high))
    assert stars.points[0].interval == pytest.approx((low / 300, high / 300))
    assert passed.points[0].interval == pytest.approx(stats.binomtest(4, 5).proportion_ci())
    assert cost.overall is None


@pytest.mark.parametrize("n", [1, 5, 50, 500])
@pytest.mark.parametrize("grades", [[0.8], [0.7, 0.9], [0, 0.25, 0.5, 1], [0], [1], [0, 1, 1]])
def test_a_charts_interval_of_graded_scores_is_nearly_an_experiments(n, grades):
    scores = np.resize(np.array(grades, dtype=float), n)
    bucket = TraceBucket(0, n, 0, 1.0, None, None)
    bucket.scores["m"] = ScoreTotals(n, 0, scores.mean(), (scores**2).mean())
    low, high = mean_interval(scores)
    [point] = timeline([bucket])[-1].points
    assert point.interval == pytest.approx((low, high), abs=0.2 * (high - low))


def test_a_mean_rests_only_on_the_traces_that_have_the_figure(project, read):
    words = read("/traces/charts")
    assert "Mean cost known for 1 of 3 traces $0.0200" in words
    assert "groundedness mean of 2, 1 failed 0.625" in words
    assert "Traces 4 " in read("/traces/charts?since=100d")


def test_a_trace_with_a_wrong_clock_leaves_the_charts_alone(project, store, read):
    store.write_spans(project, traffic.turn("ahead", "When?", "Later.", ago=-24 * 365))
    assert "Traces 3 " in read("/traces/charts")


def test_every_link_among_the_traces_opens(project, client):
    pending, seen = ["/traces", "/traces/charts?since=1970-01-01&until=9999-01-01"], set()
    while pending:
        reply = client.get(url := pending.pop())
        assert reply.status_code == 200, url
        assert not re.search(r"\bnan\b|\binf\b|\bNone<| style=", reply.text), url
        for link in map(unescape, re.findall(r'<a [^>]*href="([^"#]*)', reply.text)):
            if (kind := re.sub("=[^&]*", "", link)) not in seen:
                seen.add(kind)
                pending.append(link)
    assert len(seen) > 30


def test_correcting_a_case_keeps_what_the_form_did_not_change(og, client, store):
    row = {"id": "a/b", "input": "Two\r\nlines\x07?", "expected_output": ["Yes", "Sure"]}
    row |= {"expected_doc_ids": {"a": 2, "b": 0}, "expected_passages": ["One\nquote"], "area": "x"}
    used = og.evaluate(dataset=[row], task=lambda item: "Yes", metrics=[]).experiment.dataset_id
    [before], url = store.get_items(used), f"/datasets/{used}/case?item=a/b"
    boxes = re.findall(r'<textarea name="(\w+)"[^>]*>([^<]*)<', client.get(url).text)
    form = {name: re.sub("\r?\n", "\r\n", unescape(text)) for name, text in boxes}
    assert used in str(client.post(url, data=form).url)  # No change, so no new version.
    assert client.post(url, data=form | {"gold": "{"}).status_code == 422
    assert client.post(url, data=form | {"question": ""}).status_code == 422

    latest = client.post(url, data=form | {"reference": '["No"]'}).url.path.split("/")[-1]
    [after] = store.get_items(latest)
    assert (after.input, after.metadata) == (before.input, before.metadata)
    assert after.expected_output == ["No"]
    assert store.get_items(used) == [before]
    assert client.post(url, data=form).status_code == 409


def test_a_trace_with_no_question_is_written_by_hand_or_left_out(project, client, store, read):
    store.write_spans(project, [Span("bare", "a", None, "GET /", 5, 9)])
    assert "write the question yourself" in read("/traces/bare/dataset")
    assert client.post("/traces/bare/dataset", data={"dataset": "d"}).status_code == 422
    reply = client.post(f"/traces/cases?project={project}", data={"dataset": "d"})
    assert "Added 4 cases from 5 traces" in reply.text
    assert "Traces left out: 1" in reply.text


@pytest.mark.parametrize("query", ["", "user=", "user=ann&session=chat/1", "before=30d"])
def test_a_deletion_that_names_no_one_thing_is_refused(project, client, store, query):
    assert client.post(f"/delete?project={project}&{query}").status_code == 422
    assert store.count_traces(project) == 4


def test_another_site_can_change_nothing(project, client, store):
    for path in ("/delete", "/traces/cases", "/traces/first/dataset"):
        url, headers = f"{path}?project={project}&user=ann", {"sec-fetch-site": "cross-site"}
        assert client.post(url, data={"dataset": "d"}, headers=headers).status_code == 403
    assert (store.count_traces(project), store.list_datasets(project)) == (4, [])


def test_over_the_network_only_a_key_made_for_it_may_delete(project, store):
    url = f"/delete?project={project}&user=ann"
    for may_delete, status, left in [(False, 403, 4), (True, 200, 2)]:
        client = TestClient(create_app(store, require_key=True), "http://127.0.0.1")
        client.post("/login", data={"key": store.create_key(f"k{left}", may_delete=may_delete)})
        assert ("Delete" in client.get("/traces").text) == may_delete
        assert client.get(url).status_code == client.post(url).status_code == status
        assert store.count_traces(project) == left


def test_an_experiment_is_deleted_and_then_its_dataset(og, client, store, read):
    made = shop.evaluate(og, "shop", dataset=shop.rows(2)).experiment
    experiment = f"/delete?project={made.project_id}&experiment={made.id}"
    dataset = f"/delete?project={made.project_id}&dataset={made.dataset_id}"
    assert experiment in unescape(client.get(f"/experiments/{made.id}").text)
    assert "Would remain" in read(dataset)
    for url in (experiment, dataset):
        assert "Deleted. Nothing remains." in client.post(url).text
    assert store.list_datasets(made.project_id) == []
