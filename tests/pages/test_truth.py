"""In a browser: the pages say what is so of runs that are unfinished, unknown or judged."""

import subprocess
import sys
import threading

import pytest

import opengrade
from opengrade import Opengrade
from opengrade.models import experiments
from tests.pages import shop
from tests.pages.browser import expect, press

pytestmark = pytest.mark.usefixtures("site", "quiet")
HANGS = """
import opengrade, time
def app(item):
    if item.id == "q3":
        print(flush=True)
        time.sleep(600)
    return "x"
rows = [{"id": f"q{n}", "input": f"Question {n}"} for n in range(6)]
opengrade.evaluate(dataset=rows, task=app, name="nightly", metrics=[], git=False)
"""


def crashes_on(*ids):
    def app(item):
        if item.id in ids:
            raise ValueError("down")
        return shop.app(item)

    return app


def test_another_projects_dataset_is_refused_and_breaks_no_page(og, page, store):
    theirs = shop.evaluate(og, "theirs").experiment
    other = Opengrade("B")
    with pytest.raises(ValueError, match=r"belongs to project 'default'.*project='default'"):
        shop.evaluate(other, "ours", dataset=theirs.dataset_id)
    shop.evaluate(other, "there", dataset=theirs.dataset_id, project="default")
    shop.evaluate(other, "copy", dataset=other.load_dataset(theirs.dataset_id))
    # As an earlier version stored it.
    changes = {"id": "old", "name": "borrowed", "project_id": other.get_project().id}
    store.create_experiment(theirs.model_copy(update=changes))
    page.goto("/?project=B")
    expect(page.locator("td.lead")).to_have_text(["copy", "borrowed"])


def test_an_unknown_dataset_name_is_not_reported_as_a_file_alone(og):
    known = og.client.datasets.get(shop.evaluate(og, "shop").experiment.dataset_id).name
    with pytest.raises(ValueError, match=f"no dataset 'regresions' in project 'default'.*{known}"):
        shop.evaluate(og, "typo", dataset="regresions")
    with pytest.raises(ValueError, match=r"^There is no file"):
        shop.evaluate(og, "typo", dataset="gone.csv")


def test_a_killed_experiment_is_stopped_and_says_how_to_resume(page, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", HANGS], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            page.goto("/")
            page.get_by_role("link", name="nightly").click()
            expect(page.locator(".progress")).to_have_text("3 of 6 runs done")
        finally:
            process.kill()
    monkeypatch.setattr(experiments, "HEARTBEAT_SECONDS", 0.01)
    expect(page.locator(".stopped h2")).to_have_text("Stopped at 3 of 6 runs")
    expect(page.locator(".stopped code")).to_have_text("name='nightly', resume=True")
    page.goto("/")
    expect(page.locator("td.lead .tag")).to_have_text("stopped")


@pytest.mark.parametrize("slow", ["task", "metric"])
def test_progress_counts_the_work_that_remains(og, page, slow):
    release, ids = threading.Event(), ("q0", "q1")

    def checked(sample):
        return slow == "task" or sample.item_id not in ids or release.wait()

    def fixed(item):
        if slow == "task":
            release.wait()
        return shop.app(item)

    options = {"dataset": shop.rows(6), "metrics": [checked], "name": "shop", "git": False}
    release.set()
    url = og.evaluate(task=crashes_on(*ids), **options).url
    release.clear()
    options |= {"task": fixed, "resume": True, "max_concurrency": 4}
    thread = threading.Thread(target=og.evaluate, kwargs=options)
    thread.start()
    try:
        page.goto("/")
        expect(page.locator("td.lead .tag").first).to_have_text("running")
        page.goto(url)
        expect(page.locator(".progress")).to_have_text("4 of 6 runs done")
    finally:
        release.set()
        thread.join()
    expect(page.locator(".progress")).to_have_count(0)


def test_a_label_goes_with_the_answer_that_it_judged(og, page, store):
    options = {"dataset": shop.rows(3), "metrics": ["exact_match"], "name": "shop", "git": False}
    result = og.evaluate(task=crashes_on("q0"), **options)
    page.goto(f"{result.url}&item=q0&order=dataset")
    press(page, "wr")
    assert store.get_labels(result.id) == {"q0": 0, "q1": 1}
    og.evaluate(task=shop.app, resume=True, **options)
    page.goto(result.items[0].url)
    expect(page.locator("[aria-pressed=true]")).to_have_count(0)
    assert store.get_labels(result.id) == {"q1": 1}


def test_a_judged_item_shows_each_claim_with_its_verdict_and_reason(page, endpoint):
    og = Opengrade(judge=endpoint.judge())
    metrics = ["groundedness", "correctness", "context_precision"]
    [run] = shop.evaluate(og, "judged", dataset=shop.rows(1), metrics=metrics).items
    page.goto(run.url)
    expect(page.locator(".scores tr > th")).to_contain_text(metrics)
    expect(page.locator(".scores td.tight > .tag")).to_have_text(["pass"] * 3)
    [claim] = run.results["groundedness"].metadata["claims"]
    shown = page.locator(".scores tr", has_text="groundedness").locator(".claims li")
    expect(shown.locator(".tag")).to_have_text("supported")
    expect(shown).to_contain_text(claim["text"])
    expect(page.locator("[aria-label=Documents] li")).to_have_count(2)


def test_unknown_documents_and_stages_are_called_unknown(og, page):
    rows = [{"id": id_, "input": f"Why {id_}?", "expected_output": "Yes"} for id_ in "abc"]
    answers = zip(rows, ["No", "Yes", ""], [None, ["A passage."], ["A passage."]], strict=True)
    log = [row | {"answer": answer, "documents": found} for row, answer, found in answers]
    result = og.score(log, metrics=["exact_match", "context_overlap"], git=False)
    page.goto(result.url)
    expect(page.locator(".verdict")).to_contain_text("at an unknown stage. Gold documents")
    expect(page.locator(".verdict")).to_contain_text("The answer is empty on 1 item.")
    expect(page.locator("main")).not_to_contain_text("p50")
    page.locator("[name=stage]").select_option("unknown")
    page.get_by_text("Why a?").click()
    expect(page.locator(".asked .meta")).to_have_text("failed at an unknown stage")
    expect(page.locator(".verdict")).to_contain_text("The log's cell for them is empty.")
    page.goto("/experiments/compare")
    expect(page.locator("main")).not_to_contain_text("latency")


def test_a_cutoff_stands_beside_its_metric_everywhere(og, page):
    metrics = [{"kind": "hit_at_k", "config": {"k": 1}}, "recall@all"]
    old, new = (shop.evaluate(og, name, metrics=metrics) for name in ("old", "new"))
    pair = f"/experiments/compare?baseline={old.id}&candidate={new.id}"
    places = {new.url: ".items th.named", new.items[0].url: ".scores th", pair: ".metrics th.wrap"}
    places["/"] = "th.named"
    for url, names in places.items():
        page.goto(url)
        expect(page.locator(names)).to_contain_text(["hit_at_k (k=1)", "recall@all"])


def test_the_counts_of_failures_add_up(og, page):
    def app(item):
        opengrade.set_retrieval_documents([shop.document("other"), shop.document("gold-0")])

    strict = {"kind": "precision_at_k", "config": {"k": 2}, "threshold": 0.9}
    result = og.evaluate(dataset=shop.rows(3), task=app, metrics=[strict], git=False)
    page.goto(result.url)
    expect(page.locator(".verdict")).to_contain_text("2 of 2 failures")
    expect(page.locator(".verdict")).to_contain_text("which makes 3 failed in all")
    expect(page.locator(".tabs")).to_contain_text("Failed 3")


def sweep(og, depths, **options):
    def task(item, params):
        return shop.app(item, ["ok"] * params["k"] + ["dropped"] * (4 - params["k"]))

    options = {"task": task, "metrics": ["hit@3"], "name": "depth", "git": False} | options
    return og.sweep(dataset=shop.rows(), grid={"k": depths}, **options)


def test_a_sweep_run_again_with_another_grid_has_the_terminals_winner(og, page):
    sweep(og, [4, 2])
    again = sweep(og, [0, 3])
    page.goto(again.url)
    expect(page.locator(".runs .lead > a")).to_have_text(["k=3", "k=0"])
    expect(page.locator(".verdict h2")).to_have_text("Best: k=3.")
    assert "Best: k=3." in again.summary()


def test_a_configuration_that_cannot_be_built_is_listed_as_failed(og, page):
    def build(params):
        if params["k"] == 2:
            raise ValueError("no such index")
        return lambda query: ["gold-0"]

    page.goto(sweep(og, [4, 2], task=None, retriever=build).url)
    row = page.locator(".runs tr", has_text="k=2")
    expect(row).to_contain_text("failed")
    expect(row).to_contain_text("no such index")
