"""The pages in a real browser, which may log no error and call no other host."""

import pytest

import opengrade
from tests.pages import shop
from tests.pages.browser import expect

pytestmark = pytest.mark.usefixtures("site")
MARKUP = "</textarea></title>\"'><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7 * 7 }}"


def test_the_four_kinds_of_link_open_what_they_name(og, page):
    result, sweep = shop.evaluate(og, "shop", shop.FATES), shop.sweep(og)
    run = result.items[4]
    page.goto(result.url)
    expect(page.locator(".verdict h2")).to_have_text("12 of 24 items failed at least one metric.")
    page.goto(run.url)
    expect(page.locator("h1")).to_have_text("How long does delivery 4 take?")
    expect(page.locator(".golds")).to_have_text(["gold-4: rank 2", "gold-4: missing"])
    page.goto(run.trace_url)
    page.locator(".span", has_text="search").click()
    expect(page.locator("#span")).to_contain_text("All about gold-4.")
    page.goto(sweep.url)
    expect(page.locator(".verdict h2")).to_have_text("Best: k=4.")


def test_a_sweep_is_plotted_on_any_two_metrics(og, page):
    page.goto(shop.sweep(og).url)
    with page.expect_navigation():
        page.locator("[name=x]").select_option("exact_match")
    expect(page.locator(".scatter .axis")).to_have_text(["exact_match", "hit@3"])
    dots = [dot.bounding_box() for dot in page.locator(".point circle").all()]
    worst, middle, best = dots  # they score 1/4, 1/2 and 1 on both
    assert best["x"] - middle["x"] == pytest.approx(2 * (middle["x"] - worst["x"]), abs=2)
    assert best["y"] < middle["y"] < worst["y"]


def test_two_runs_are_compared_and_the_better_is_promoted(og, page):
    shop.evaluate(og, "old", shop.FATES, params={"k": 1})
    new = shop.evaluate(og, "new", params={"k": 5})
    page.goto("/experiments/compare")
    page.get_by_label("Baseline: old").check()
    page.get_by_label("Candidate: new").check()
    page.get_by_text("Compare these two").click()
    expect(page.locator(".verdict")).to_contain_text("Better than the baseline")
    expect(page.locator(".differences tbody td")).to_have_text(["1", "5"])
    expect(page.locator(".change")).to_have_count(12)
    expect(page.locator(".change").first.locator(".answer")).to_have_text(["No idea", "3 days"])
    page.get_by_text("Promote candidate").click()
    page.get_by_text("Set alias").click()
    expect(page.locator("h1 .tag")).to_have_text("production")
    assert og.get_experiment("alias:production").id == new.id


def test_items_are_labelled_from_the_keyboard_for_calibration(og, page, store):
    result = shop.evaluate(og, "shop", shop.FATES)
    page.goto(f"{result.url}&item=q0&order=dataset")
    for key in "rrwwwj":
        with page.expect_navigation():
            page.keyboard.press(key)
    assert store.get_labels(result.id) == {"q0": 1, "q1": 1, "q2": 0, "q3": 0, "q4": 0}
    # The metric passed both right answers, and failed two of the three wrong ones.
    assert og.calibrate(result, "exact_match").balanced_accuracy == pytest.approx((1 + 2 / 3) / 2)
    for key in "kku":
        with page.expect_navigation():
            page.keyboard.press(key)
    assert "q4" not in store.get_labels(result.id)


def test_a_trace_becomes_a_test_case_that_can_be_run(og, page):
    @og.trace
    def answer(question):
        return "No idea"

    answer("Do you ship to 東京?")
    og.flush()
    page.goto("/traces")
    page.get_by_role("searchbox").fill("東京")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_text("Do you ship").click()
    page.get_by_text("Add to dataset").click()
    page.locator("[name=dataset]").fill("regressions")
    page.get_by_label("The right answer").fill("Yes")
    page.get_by_label("Ids of the right documents").fill("shipping\nasia")
    page.get_by_text("Add test case").click()
    expect(page.get_by_role("status")).to_contain_text("Added")
    result = og.evaluate(dataset="regressions", task=lambda item: "Yes", metrics=["exact_match"])
    [run] = result.items
    assert "Do you ship to 東京?" in str(run.item.input)
    assert run.scores == {"exact_match": 1}
    assert run.item.metadata["expected_doc_ids"] == ["shipping", "asia"]
    assert run.item.source_trace_id == og.traces()[-1].id


def test_a_running_experiment_updates_by_itself(og, page, store):
    done = shop.evaluate(og, "done")
    going = done.experiment.model_copy(update={"id": "going", "status": "running"})
    store.create_experiment(going)
    page.goto("/experiments/going")
    expect(page.locator(".progress")).to_have_text("0 of 24 runs done")
    store.write_runs("going", store.get_runs(done.id)[:9])
    expect(page.locator(".progress")).to_have_text("9 of 24 runs done", timeout=20_000)


def test_markup_stays_text_and_long_text_stays_on_a_narrow_screen(og, page):
    text = MARKUP + "長" * 200 + "w" * 200

    def app(item, params):
        opengrade.set_search_query(MARKUP)
        with opengrade.span(text, kind="RETRIEVER"):
            opengrade.set_retrieval_documents([{"id": text, "text": text, MARKUP: text}])
        if params[MARKUP] == "crash":
            raise ValueError(text)
        return text

    row = {"input": text, "expected_output": text, "expected_passages": [text], "area": text}
    options = {"metrics": ["hit@1", "exact_match"], "name": MARKUP, "group_by": "area"}
    rows = [row | {"id": text}]
    sweep = og.sweep(dataset=rows, task=app, grid={MARKUP: [text, "crash"]}, **options)
    good, bad = sweep.results
    urls = ["/", "/traces?source=all", sweep.url, f"/datasets/{good.experiment.dataset_id}"]
    urls.append(f"/experiments/compare?baseline={good.id}&candidate={bad.id}")
    for result in (good, bad):
        urls += [result.url, result.items[0].url, result.items[0].trace_url]
    page.set_viewport_size({"width": 360, "height": 700})
    for url in urls:
        page.goto(url)
        expect(page.locator("main")).to_contain_text("</textarea></title>")
        assert page.locator("img, body script").count() == 0, url
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url
