"""In a browser: keys, filters, Back and refreshes keep the reader's place."""

from collections import Counter

import pytest

import opengrade
from opengrade import Opengrade
from tests.pages import shop
from tests.pages.browser import expect, press

pytestmark = pytest.mark.usefixtures("site", "quiet")
LONG = "handbook/regions/europe/policies/returns/" * 5


def test_a_label_in_a_random_sample_can_be_taken_back(og, page, store):
    result = shop.evaluate(og, "shop")
    page.goto(result.url)
    page.goto(page.get_by_text("Label a random sample").get_attribute("href"))
    first = page.locator("h1").inner_text()
    for back in (lambda: press(page, "k"), page.go_back):
        press(page, "r")
        back()
        expect(page.locator("h1")).to_have_text(first)
        expect(page.locator("[aria-pressed=true]")).to_contain_text("Right")
        press(page, "u")
        assert store.get_labels(result.id) == {}
    press(page, "ru")
    expect(page.locator("h1")).to_have_text(first)
    assert store.get_labels(result.id) == {}


def test_controls_match_the_page_after_back(og, page):
    result = shop.evaluate(og, "shop", shop.FATES)
    places = [(result.url, "stage", "dropped"), ("/experiments/compare", "y", "exact_match")]
    for url, name, other in places:
        page.goto(url)
        before = page.locator(f"[name={name}]").input_value()
        with page.expect_navigation():
            page.locator(f"[name={name}]").select_option(other)
        page.go_back()
        expect(page.locator(f"[name={name}]")).to_have_value(before)


def test_arrow_keys_in_a_filter_wait_for_enter(og, page):
    page.goto(url := shop.evaluate(og, "shop", shop.FATES).url)
    page.locator("[name=stage]").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    assert page.url == url
    press(page, ["Enter"])
    expect(page.locator(".items .tag")).to_have_text(["dropped"] * 4)


def test_the_next_failure_opens_at_the_repeat_that_failed(og, page):
    calls = Counter()

    def app(item):
        calls[item.id] += 1
        return "No idea" if calls[item.id] == 3 else item.expected_output

    result = og.evaluate(dataset=shop.rows(3), task=app, metrics=["exact_match"], repeats=3)
    page.goto(f"{result.url}&show=failed")
    page.goto(page.locator(".lead a").first.get_attribute("href"))
    for key in "jwk":
        press(page, key)
        expect(page.locator(".tabs [aria-current]")).to_contain_text("Repeat 3")


def test_j_and_k_go_through_every_failing_repeat(og, page):
    calls = Counter()

    def app(item):
        calls[item.id] += 1
        return item.expected_output if calls[item.id] == 2 else "No idea"

    result = og.evaluate(dataset=shop.rows(2), task=app, metrics=["exact_match"], repeats=3)
    page.goto(f"{result.url}&show=failed")
    page.goto(page.locator(".lead a").first.get_attribute("href"))
    for key, item, repeat in [("j", 1, 3), ("j", 2, 1), ("j", 2, 3), ("k", 2, 1)]:
        press(page, key)
        expect(page.locator(".tabs [aria-current]")).to_contain_text(f"Repeat {repeat}")
        expect(page.get_by_label("Items")).to_contain_text(f"{item} of 2")


def test_long_names_are_told_apart_and_can_be_read_whole(og, page):
    names = [LONG + "a.md", LONG + "b.md", LONG + "c" + LONG, LONG + "d" + LONG]
    rows = [
        {"id": name, "input": "Why?", "area": name, "expected_doc_ids": names} for name in names
    ]
    metrics = [opengrade.metric(name=f"{'long_' * 12}{n}")(lambda sample: 1) for n in "ab"]
    result = og.evaluate(
        dataset=rows,
        task=lambda item: opengrade.set_retrieval_documents([shop.document(names[0])]),
        metrics=[*metrics, "hit@1"],
        group_by="area",
    )
    in_list = [".items td.mono", "[name=group] option", "[name=metric] option", ".items th.named"]
    for url, selectors in ((result.url, in_list), (result.items[0].url, [".golds .tag bdi"])):
        page.goto(url)
        for selector in selectors:
            shown = page.locator(selector).all_text_contents()
            assert len(set(shown)) == len(shown) > 2, selector
    expect(page.locator(".document .id")).to_contain_text(names[0])
    expect(page.locator(".crumbs bdi")).to_have_attribute("title", names[0])


def test_a_group_with_a_line_break_can_be_chosen(og, page):
    areas = ["two\nlines", "two\r\nlines", "two lines"]
    rows = [row | {"area": area} for row, area in zip(shop.rows(3), areas, strict=True)]
    result = shop.evaluate(og, "shop", dataset=rows, group_by="area")
    page.goto(result.url)
    seen = set()
    for index in (1, 2, 3):
        with page.expect_navigation():
            page.locator("[name=group]").select_option(index=index)
        seen.add(page.locator(".items td.mono").inner_text())
    assert seen == {"q0", "q1", "q2"}


def test_the_breadcrumb_leads_to_the_page_of_the_list_that_has_the_item(og, page):
    page.goto(shop.evaluate(og, "shop", dataset=shop.rows(30)).url + "&page=2")
    page.get_by_text("delivery 27").click()
    page.locator(".crumbs a").click()
    expect(page.locator(".pager")).to_contain_text("26\u201330 of 30")


def test_the_project_is_remembered_even_from_an_error_page(og, page):
    shop.evaluate(Opengrade("older"), "theirs")
    shop.evaluate(og, "ours")
    page.goto("/")
    with page.expect_navigation():
        page.get_by_label("Project").select_option(label="older")
    page.goto("/experiments/nowhere")
    page.get_by_label("Sections").get_by_text("Experiments").click()
    expect(page.locator("td.lead")).to_have_text("theirs")


def test_promoting_says_what_it_replaces_and_an_alias_can_be_searched(og, page):
    og.client.experiments.set_alias("production", shop.evaluate(og, "old").id)
    page.goto(shop.evaluate(og, "new").url)
    page.locator("summary", has_text="Promote").click()
    expect(page.locator(".popover .warning")).to_contain_text("production now points to old")
    page.goto("/?q=PRODUCT")
    expect(page.locator("td.lead > a")).to_have_text("old")


def test_the_list_of_experiments_updates_and_keeps_the_focus(og, page):
    shop.evaluate(og, "first")
    page.goto("/")
    page.locator("td.lead a").focus()
    shop.evaluate(og, "second")
    expect(page.locator("td.lead")).to_have_text(["second", "first"])
    expect(page.locator("td.lead a", has_text="first")).to_be_focused()


def test_a_refresh_keeps_an_open_list_the_scroll_and_the_picked_runs(og, page, store):
    done = shop.evaluate(og, "done", shop.FATES, params={"sweep": "s", "k": 1})
    changes = {"id": "going", "name": "going", "status": "running"}
    changes["experiment_model_config"] = {"sweep": "s", "k": 2}
    store.create_experiment(done.experiment.model_copy(update=changes))
    store.write_runs("going", store.get_runs(done.id)[:9])
    page.set_viewport_size({"width": 360, "height": 500})
    page.goto("/experiments/going")
    page.locator("[name=order]").focus()
    scroll = "document.querySelector('#list .scroll').scrollLeft"
    page.evaluate(f"{scroll} = 20")
    store.write_runs("going", store.get_runs(done.id)[:12])
    expect(page.locator(".progress")).to_have_text("12 of 24 runs done")
    expect(page.locator("[name=order]")).to_be_focused()
    assert page.evaluate(scroll) == 20

    page.goto("/experiments/compare?sweep=s")
    page.get_by_label("Candidate: going").check()
    store.update_experiment("going", {"status": "cancelled"})
    expect(page.locator(".runs")).to_contain_text("stopped")
    expect(page.get_by_label("Candidate: going")).to_be_checked()


def test_a_question_keeps_its_lines_and_stays_in_view_after_a_long_history(og, page):
    history = [{"role": role, "content": "Well. " * 60} for role in ("user", "assistant") * 20]
    rows = [{"input": {"history": history, "question": "One\nTwo"}}]
    page.goto(og.evaluate(dataset=rows, task=lambda item: "x", metrics=[]).items[0].url)
    assert page.locator("h1").inner_text() == "One\nTwo"
    expect(page.locator("h1")).to_be_in_viewport()
    expect(page.locator(".messages > div").last).to_be_in_viewport()


def test_a_long_answer_in_a_comparison_opens(og, page):
    old = shop.evaluate(og, "old", dataset=shop.rows(1))
    long = "Well. " * 200 + "The end."
    new = og.evaluate(dataset=shop.rows(1), task=lambda item: long, metrics=["exact_match"])
    page.goto(f"/experiments/compare?baseline={old.id}&candidate={new.id}")
    expect(page.get_by_text("The end.")).to_be_hidden()
    page.locator(".answer summary").click()
    expect(page.get_by_text("The end.")).to_be_visible()


def test_a_sweeps_long_prompts_are_told_apart_and_open(og, page):
    prompts = [f"{LONG} Be {manner}. {LONG}" for manner in ("brief", "kind")]
    grid = {"prompt": prompts}
    page.goto(og.sweep(dataset=shop.rows(2), task=lambda item, params: "x", grid=grid).url)
    expect(page.locator(".param summary")).to_contain_text(["Be brief.", "Be kind."])
    page.locator(".param summary").last.click()
    expect(page.locator(".param .text:visible")).to_have_text(prompts[1])
