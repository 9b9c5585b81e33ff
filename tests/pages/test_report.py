"""The HTML report: one file that opens with no server."""

import re

import pytest

from opengrade import Opengrade
from opengrade.server.pages import report
from tests.pages import shop
from tests.pages.browser import expect

pytestmark = pytest.mark.usefixtures("quiet")
MARKUP = '</style></div>"\'><img src=x onerror=alert(1)><script>alert(1)</script> href="report:0"'


@pytest.fixture
def exported(og, page, tmp_path):
    """Exports, and opens the file. It may ask for nothing but itself, and have no dead link."""

    def export(ref, **options):
        path, asked = og.export_experiment(ref, tmp_path / "report.html", **options), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert asked == [path.as_uri()]
        assert page.locator("script, img, select, button, input:visible").count() == 0
        links = page.locator("a[href]").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        assert set(links) == {f"#page-{n}" for n in range(page.locator(".page").count())}
        return page.locator(".page:visible")

    return export


def test_an_experiment_has_its_verdict_and_its_items(og, page, exported):
    old = og.evaluate(dataset=shop.rows(), task=lambda item: "Private", metrics=["exact_match"])
    shown = exported(shop.evaluate(og, "new", shop.FATES, baseline=old))
    expect(shown.locator(".verdict h2")).to_have_text("Better than the baseline on exact_match.")
    shown.get_by_text("delivery 4 take").click()
    expect(shown.locator(".golds")).to_have_text(["gold-4: rank 2", "gold-4: missing"])
    page.go_back()
    expect(shown.locator("h1")).to_have_text("new")
    assert "Private" not in page.content()


def test_a_comparison_is_named_by_its_result_or_by_a_baseline(og, exported):
    old, new = shop.evaluate(og, "old"), shop.evaluate(og, "new", shop.FATES)
    for ref, options in ((og.compare(new, old), {}), ("new", {"baseline": "old"})):
        shown = exported(ref, **options)
        expect(shown.locator(".verdict")).to_contain_text("12 got worse and 0 got better")
        expect(shown.locator(".change").first.locator(".answer")).to_have_text(
            ["3 days", "No idea"]
        )


def test_a_sweep_has_its_leaderboard_and_configurations(og, exported):
    sweep = shop.sweep(og)
    for ref in (sweep, sweep.name, f"sweep:{sweep.name}"):
        shown = exported(ref)
        expect(shown.locator(".verdict h2")).to_contain_text("Best: k=4.")
    shown.locator(".lead a", has_text="k=2").click()
    expect(shown.locator("h1")).to_contain_text("[k=2]")


def test_users_text_stays_text(og, page, exported):
    rows = [{"id": MARKUP, "input": MARKUP, "area": MARKUP}]
    options = {"name": MARKUP, "params": {MARKUP: MARKUP}, "group_by": "area", "metrics": []}
    shown = exported(og.evaluate(dataset=rows, task=lambda item: MARKUP, **options))
    shown.locator(".lead a").click()
    expect(shown.locator(".columns .text").first).to_have_text(MARKUP)


def test_a_large_experiment_is_bounded_and_says_what_is_left_out(og, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_BYTES", 150_000)
    result = shop.evaluate(og, "large", shop.FATES, dataset=shop.rows(300))
    text = og.export_experiment(result, tmp_path / "report.html").read_text("utf-8")
    assert len(text) < 200_000
    assert "150 of 300 items failed" in text
    assert "lists the first 100 of 300" in text
    kept, left_out = map(int, re.findall(r"(\d+) (?:more such )?pages", text))
    assert kept + left_out == 100


def test_an_experiment_without_text_has_a_report_without_it(tmp_path):
    og = Opengrade(capture_content=False)
    path = og.export_experiment(shop.evaluate(og, "private"), tmp_path / "report.html")
    assert "delivery" not in path.read_text("utf-8")


def test_only_a_report_takes_a_sweep_or_a_baseline(og, tmp_path):
    with pytest.raises(ValueError, match="exported as html"):
        og.export_experiment(shop.evaluate(og, "new"), tmp_path / "x.csv", baseline="new")
    with pytest.raises(ValueError, match="no sweep 'gone'"):
        og.export_experiment("sweep:gone", tmp_path / "x.html")
    assert not list(tmp_path.glob("x.*"))


def test_a_key_that_the_store_holds_is_not_in_the_report(og, store, tmp_path):
    key = "sk-proj-" + "aB3dE6gH9" * 5
    result = shop.evaluate(og, "shop", dataset=shop.rows(1))
    [run] = store.get_runs(result.id)
    run.output = f"Use <b>{key}</b>"
    store.write_runs(result.id, [run])
    text = og.export_experiment(result, tmp_path / "report.html").read_text("utf-8")
    assert "Use &lt;b&gt;" in text
    assert key not in text
