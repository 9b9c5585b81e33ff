"""The pages of production traces in a real browser, on SQLite and on PostgreSQL."""

from contextlib import closing

import pytest

from opengrade.store import open_store
from tests.pages import traffic
from tests.store.servers import postgres_server

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "</textarea></title>\"'><img src=x onerror=alert(1)>{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def new_postgres():
    with postgres_server() as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, home):
    uri = request.getfixturevalue("new_postgres")() if request.param == "postgresql" else None
    with closing(open_store(uri, home=home)) as store:
        yield store


@pytest.fixture(autouse=True)
def project(store):
    return traffic.write(store)


def questions(page):
    return page.locator(".traces .lead > a")


def test_a_thumbs_down_is_found_and_read_in_its_conversation(page):
    page.goto("/traces")
    expect(questions(page)).to_have_count(4)
    page.get_by_label("Failed").select_option("user_feedback")
    page.get_by_role("button", name="Filter").click()
    expect(questions(page)).to_have_text(["How soon?"])
    page.go_back()
    expect(page.get_by_label("Failed")).to_have_value("")
    page.get_by_role("searchbox").fill("FORTNIGHT")
    page.keyboard.press("Enter")
    expect(questions(page)).to_have_text(["How soon?"])
    questions(page).click()
    expect(page.locator("#exchange")).to_contain_text("We pay you back.")
    expect(page.locator("#documents")).to_contain_text(traffic.POLICY)
    page.get_by_role("link", name="chat/1").click()
    expect(page.locator(".by-user")).to_have_text(["How do refunds work?", "How soon?"])
    expect(page.locator("article").last).to_contain_text("Feedback: That is wrong")


def test_charts_and_alerts_lead_to_their_traces(page):
    page.goto("/traces/charts?since=1d")
    score = page.locator("figure", has_text="groundedness")
    expect(score.locator(".alerted")).to_have_count(1)
    passed, failed = (dot.bounding_box() for dot in score.locator("circle").all())
    assert passed["x"] < failed["x"]
    assert passed["y"] < failed["y"]
    score.locator("svg a").last.click()
    expect(questions(page)).to_have_text(["How soon?"])
    page.goto("/traces")
    page.get_by_text("All that failed since").click()
    expect(questions(page)).to_have_text(["How soon?"])
    page.go_back()
    page.locator(".alert .tag").click()
    expect(page.locator("h1")).to_have_text("How soon?")


def test_a_case_is_made_corrected_and_removed(page, store, project):
    def cases():
        return store.get_items(store.list_datasets(project)[0].id)

    page.goto("/traces/second")
    page.get_by_text("Add to dataset").click()
    page.get_by_label("Dataset").fill("regressions")
    page.get_by_role("checkbox", name="refunds.md").check()
    page.get_by_text("Add test case").click()
    page.get_by_role("status").get_by_role("link").click()
    expect(page.get_by_label("Earlier, assistant")).to_have_value("We pay you back.")
    page.get_by_label("The right answer").fill("In 30 days.\nAt most.")
    page.get_by_text("Save").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    [case] = cases()
    assert [turn["role"] for turn in case.input["history"]] == ["user", "assistant"]
    assert case.expected_output == "In 30 days.\nAt most."
    assert case.metadata == {"expected_doc_ids": ["refunds.md"]}

    page.goto("/traces?user=ann")
    page.get_by_text("Add all to a dataset").click()
    page.get_by_label("Dataset").fill("regressions")
    page.get_by_text("Add test cases").click()
    expect(page.get_by_role("status")).to_contain_text("Added 1 case from 2 traces.")
    page.get_by_text("Open regressions").click()
    page.get_by_text("How soon?").click()
    page.get_by_text("Remove…").click()
    page.get_by_text("Remove the case").click()
    expect(page.get_by_role("status")).to_contain_text("removed")
    assert [case.input for case in cases()] == ["How do refunds work?"]


def test_deleting_asks_first_and_lists_what_remains(page, client, store, project):
    client.post("/traces/first/dataset", data={"dataset": "regressions"})
    page.goto("/traces?user=ann")
    page.get_by_text("Delete this user").click()
    expect(page.locator("#going")).to_contain_text("2 traces")
    assert store.count_traces(project) == 4
    page.get_by_text("Delete for good").click()
    expect(page.get_by_role("status")).to_have_text("Deleted, but something remains.")
    expect(page.locator("#remaining")).to_contain_text("regressions")

    page.goto("/delete")
    page.get_by_label("Older than").fill("30d")
    page.keyboard.press("Enter")
    page.get_by_text("Delete for good").click()
    page.get_by_text("Back to the traces").click()
    expect(questions(page)).to_have_text(["Do you ship to Oslo?"])


def test_markup_stays_text_and_long_text_stays_on_a_narrow_screen(page, client, store, project):
    text = MARKUP + "w" * 300
    spans = traffic.turn("odd", text, text, history=[("user", text)], user=text, session=text)
    store.write_spans(project, spans)
    added = client.post("/traces/odd/dataset", data={"dataset": MARKUP}).url
    case = f"{added.path}/case?item={added.params['added']}"
    session = client.get("/traces/session", params={"id": text}).url.raw_path.decode()
    page.set_viewport_size({"width": 360, "height": 700})
    urls = ["/traces", "/traces/odd", "/traces/odd/dataset", session, case]
    for url in [*urls, session.replace("/traces/session?id", "/delete?user")]:
        page.goto(url)
        expect(page.locator("main")).to_contain_text("</textarea></title>")
        assert page.locator("img").count() == 0, url
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url
