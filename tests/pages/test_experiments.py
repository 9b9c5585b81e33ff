import json
import re
import time
from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest

import opengrade
from opengrade import Opengrade, Score
from opengrade.server.pages import sheets
from tests.pages import shop


def listed(client, url):
    return re.findall(
        r'<td class="tight faint mono wide"><bdi>(.*?)</bdi></td>', client.get(url).text
    )


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/", "No experiments yet"),
        ("/experiments/compare", "Nothing to compare yet"),
        ("/traces", "No traces yet"),
        ("/datasets", "No datasets yet"),
    ],
)
def test_an_empty_store_says_what_to_do(read, store, path, words):
    assert words in read(path)
    store.ensure_project("new")
    assert words in read(path)


def test_a_wrong_address_gets_a_page_and_a_program_gets_json(og, read, client):
    url = shop.evaluate(og, "shop").url
    for wrong in ("/nowhere", "/experiments/x", "/traces/x", "/datasets/x", "/?project=x"):
        assert "Nothing here" in read(wrong, 404)
    assert "has no item 'x'" in read(f"{url}&item=x", 404)
    assert "has no repeat 3" in read(f"{url}&item=q1&repeat=3", 404)
    assert "page:" in read(f"{url}&page=0", 422)
    assert "detail" in client.get("/experiments/x", headers={"accept": "*/*"}).json()


def test_links_open_in_their_own_project_without_being_told_it(og, read):
    result, sweep = shop.evaluate(og, "ours"), shop.sweep(og)
    shop.evaluate(Opengrade("other"), "theirs")
    project = f"project={result.experiment.project_id}"
    assert "theirs" in read("/")
    assert "theirs" not in read("/?project=default")
    for url in (result.url, result.items[0].url, result.items[0].trace_url, sweep.url):
        assert read(url.replace(project, "")) == read(url)


def test_the_page_has_the_figures_and_words_of_the_summary(og, read):
    result = shop.evaluate(og, "new", shop.FATES, baseline=shop.evaluate(og, "old"))
    words, summary = read(result.url), result.summary()
    for phrase in (
        "Worse than the baseline on hit@3 and exact_match.",
        "4 of 12 failures: never retrieved",
        *re.findall(r"[-+]?\d\.\d{3} to [-+]?\d\.\d{3}|worse, p\S+", summary),
    ):
        assert phrase in summary
        assert phrase in words
    assert "Not retrieved −4 Dropped −4 Ranked too low 0 Bad answer −4 OK 12" in words


def test_items_are_filtered_and_paged(og, client):
    url = shop.evaluate(og, "shop", shop.FATES, dataset=shop.rows(30), group_by="area").url
    assert listed(client, f"{url}&stage=dropped") == ["q4", "q10", "q16", "q22", "q28"]
    assert listed(client, f"{url}&metric=hit@3&group=odd") == ["q3", "q9", "q15", "q21", "q27"]
    failed = listed(client, f"{url}&show=failed")
    assert len(failed) == 15
    assert failed[-5:] == ["q5", "q11", "q17", "q23", "q29"]
    assert listed(client, f"{url}&metric=unknown") == []
    for order in ("worst", "dataset", "random"):
        pages = [listed(client, f"{url}&order={order}&page={n}") for n in (1, 2)]
        assert sorted(pages[0] + pages[1]) == sorted(f"q{n}" for n in range(30))


def test_flaky_items_and_their_repeats(og, client, read):
    answers = iter(["0 days", "Never"])
    result = og.evaluate(
        dataset=shop.rows(2),
        task=lambda item: next(answers) if item.id == "q0" else "1 days",
        metrics=["exact_match"],
        repeats=2,
    )
    assert listed(client, f"{result.url}&show=flaky") == ["q0"]
    for run in result.items:
        assert f"Answer {run.output} Reference" in read(run.url)


def test_a_trend_keeps_to_one_dataset_and_one_setting(og, client, read):
    shop.evaluate(og, "other data", dataset=shop.rows(5))
    shop.evaluate(og, "other k", metrics=[{"kind": "hit_at_k", "config": {"k": 1}}])
    for name, fates in (("first", shop.FATES), ("second", ["ok"])):
        shop.evaluate(og, name, fates, metrics=[{"kind": "hit_at_k", "config": {"k": 3}}])
    points = re.findall(r"<title>([^<]*): ([\d.]+),", client.get("/").text)
    assert points == [("first", "0.667"), ("second", "1.000")]
    assert "first" not in read("/?q=SECOND")


@pytest.mark.parametrize("id_", ["a/b?c=d&e#f", "100% + 日本", "two\nlines\r\nthree", "../..", "0"])
def test_any_id_opens_and_takes_a_label(og, client, store, id_):
    rows = [{"id": "first", "input": "One"}, {"id": id_, "input": "Two"}]
    result = og.evaluate(dataset=rows, task=lambda item: "x", metrics=[])
    first, second = result.items

    def label(page):
        [action] = re.findall(r'action="([^"]*/label[^"]*)"', page.text)
        return client.post(action.replace("&amp;", "&"), data={"label": "wrong"})

    following = label(client.get(first.url))
    assert parse_qs(urlsplit(str(following.url)).query)["item"] == [second.item.id]
    assert label(client.get(second.url)).status_code == 200
    assert store.get_labels(result.id) == {"first": 0, second.item.id: 0}


def test_gold_is_marked_by_the_id_field_or_by_its_quote(og, client):
    found = [
        {"id": "c1", "text": "Something else entirely.", "source": "faq"},
        {"id": "c2", "text": "Well: we refund any  order in five days.", "source": "policy"},
    ]
    rows = [
        {"input": "By id", "expected_doc_ids": ["policy"]},
        {"input": "By quote", "expected_passages": ["We refund any order in five days"]},
    ]
    result = og.evaluate_retrieval(dataset=rows, retriever=lambda query: found, k=2)
    by_id, by_quote = (client.get(run.url).text for run in result.items)
    for page in (by_id, by_quote):
        assert re.findall(r'<details class="(document.*?)"', page) == [
            "document",
            "document is-gold",
        ]
    assert "<mark>we refund any  order in five days</mark>" in by_quote


def test_an_item_shows_its_history_query_claims_and_bound_traces(og, read, store):
    def judged(sample):
        claim = {"text": "It is free.", "verdict": "unsupported", "reason": "Nothing says so."}
        return Score(0, None, "One claim.", {"claims": [claim], "documents": ["not a finding"]})

    def app(item):
        opengrade.set_search_query("cost of returns")
        return "It is free."

    chat = {"history": [{"role": "user", "content": "About returns."}], "question": "And cost?"}
    result = og.evaluate(dataset=[{"id": "a", "input": chat}], task=app, metrics=[judged])
    with og.span("elsewhere"):
        opengrade.bind_evaluation(experiment_id=result.id, dataset_item_id="a")
    og.flush()
    words = read(result.items[0].url)
    assert "user About returns. And cost? Searched for cost of returns" in words
    assert "unsupported It is free. Nothing says so." in words
    assert re.search("Bound trace.*elsewhere", words)


def test_an_experiment_stored_without_text_still_has_its_pages(read):
    og = Opengrade(capture_content=False)
    old, new = shop.evaluate(og, "old"), shop.evaluate(og, "new", shop.FATES)
    assert "12 of 24 items failed" in read(new.url)
    assert "gold-4 : rank 2" in read(new.items[4].url)
    pair = f"/experiments/compare?baseline={old.id}&candidate={new.id}"
    for url in (new.items[4].url, pair, f"/datasets/{new.experiment.dataset_id}"):
        assert "Stored without its text." in read(url)


def test_a_large_unfinished_experiment_answers_before_it_is_read(og, read, store, monkeypatch):
    monkeypatch.setattr(sheets, "READ_AT_ONCE", 10)
    done = shop.evaluate(og, "done", shop.FATES)
    store.create_experiment(done.experiment.model_copy(update={"id": "x", "status": "running"}))
    store.write_runs("x", store.get_runs(done.id, ["q0", "q3", "q4"]))
    assert "3 of 24 runs done Reading the runs" in read("/experiments/x")
    assert "has not run yet" in read("/experiments/x?item=q9")
    while "Reading the runs" in (words := read("/experiments/x")):
        time.sleep(0.05)
    assert "2 of 3 items failed" in words
    assert "its figures rest on 3 of 24 runs" in words


def test_only_a_finished_experiment_is_promoted_under_a_name(og, client, store):
    done = shop.evaluate(og, "done")
    store.create_experiment(done.experiment.model_copy(update={"id": "x", "status": "cancelled"}))
    assert client.post("/experiments/x/promote", data={"alias": "live"}).status_code == 409
    assert client.post(f"/experiments/{done.id}/promote", data={"alias": " "}).status_code == 422
    assert store.list_aliases(done.experiment.project_id) == []


def test_scoring_again_shows_at_once(og, read):
    result = shop.evaluate(og, "shop", metrics=["hit@3"])
    assert "token_f1" not in read(result.url)
    opengrade.evaluate_experiment("shop", scoring_metrics=["token_f1"])
    assert "token_f1 24 of 24 1.000" in read(result.url)


def test_a_sweep_counts_its_latest_runs_and_tests_them_as_its_summary_does(og, read):
    baseline = shop.evaluate(og, "old", shop.FATES)
    shop.sweep(og)
    sweep = shop.sweep(og, baseline=baseline)
    words = read(sweep.url)
    assert "A sweep of 3 configurations" in words
    assert re.findall(r"\d (k=\d)(?!\])", words.partition("Leaderboard")[2]) == [
        "k=4",
        "k=2",
        "k=1",
    ]
    changes = re.findall(r"[-+]\d\.\d{3}(?: better| worse)?", " ".join(sweep.summary().split()))
    assert re.findall(r"[-+]\d\.\d{3}(?: better| worse)?", words) == changes != []


def test_every_changed_item_is_on_some_page_of_a_comparison(og, read):
    rows = shop.rows(130)
    old = shop.evaluate(og, "old", dataset=rows)
    new = shop.evaluate(og, "new", ["bad_answer"], dataset=rows)
    url = f"/experiments/compare?baseline={old.id}&candidate={new.id}"
    pages = "".join(read(f"{url}&page={n}") for n in range(1, 7))
    assert re.findall(r"delivery (\d+) take", pages) == [str(n) for n in range(130)]


def test_a_sweeps_run_has_the_verdict_of_its_own_summary(og, read):
    # Six items gained is p=0.031 alone, and no clear change as one of three runs.
    baseline = shop.evaluate(og, "old", ["ok", "ok", "ok", "dropped"])
    best = shop.sweep(og, baseline=baseline).best().result
    words = read(best.url)
    for phrase in (
        "No clear change from the baseline.",
        "The changes allow for the sweep's 3 configurations.",
        *re.findall(r"[-+]\d\.\d{3} to [-+]\d\.\d{3}", best.summary()),
    ):
        assert phrase in best.summary()
        assert phrase in words
    assert "p=0.031" in read(f"/experiments/compare?baseline={baseline.id}&candidate={best.id}")


def test_no_trend_line_joins_two_versions_of_a_dataset(og, client, tmp_path):
    path = tmp_path / "faq.json"
    for n, size in enumerate((4, 4, 6)):
        path.write_text(json.dumps(shop.rows(size)))
        shop.evaluate(og, f"run {n}", dataset=path, metrics=["hit@3"])
    page = client.get("/").text
    assert re.findall('<line class="(path|version)"', page) == ["path", "version"]
    assert "another version of the dataset" in page


def test_a_listed_item_opens_at_the_repeat_that_failed(og, client):
    answers = iter(["0 days", "No idea", "0 days"])
    options = {"metrics": ["exact_match"], "repeats": 3}
    result = og.evaluate(dataset=shop.rows(1), task=lambda item: next(answers), **options)
    [failed] = (run.repeat for run in result.items if run.output == "No idea")
    [link] = re.findall(r'<td class="lead"><a href="(.*?)"', client.get(result.url).text)
    assert parse_qs(urlsplit(unescape(link)).query).get("repeat", ["0"]) == [str(failed)]


def test_runs_that_score_alike_are_all_named_in_the_plot(og, read):
    for name, fates in (("a", ["ok"]), ("b", shop.FATES), ("c", ["ok"])):
        shop.evaluate(og, name, fates)
    assert "1 also 3" in read("/experiments/compare?x=exact_match&y=hit@3")
