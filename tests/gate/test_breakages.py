"""Break a working app, its dataset or its metrics, under the policies that docs/ci.md shows."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from opengrade import LocalMetric, Opengrade, set_retrieval_documents

N = 100
PAGE = (Path(__file__).parents[2] / "docs" / "ci.md").read_text(encoding="utf-8")
SHOWN = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
POLICIES = {"first page": SHOWN, "default metrics": {"regression": {}}}
ROWS = [
    {
        "id": f"q{n}",
        "input": f"How long does plan {n} last?",
        "expected_output": f"{n + 10} fortnights",
        "expected_doc_ids": [f"d{n}"],
    }
    for n in range(N)
]


def page(n):
    return {"id": f"d{n}", "text": f"The plan lasts {n + 10} fortnights."}


def ranking(n):
    return [page(n), page(N + 1), page(N + 2)]


def answer(n):
    return f"It lasts {n + 10} fortnights."


def fail(_):
    raise RuntimeError("down")


def time_out(_):
    raise TimeoutError


@dataclass
class Setup:
    """The fields that are given replace the working ones, on a random `share` of the items."""

    search: object = ranking
    say: object = answer
    row: object = dict
    share: float = 1.0
    metrics: object = None
    """A function of the policy's list of metrics."""
    flakiness: float = 0.02


def evaluate(og, policy, setup, seed, **options):
    dice = random.Random(seed)
    chosen = set(dice.sample(range(N), round(setup.share * N)))

    def app(item):
        n = int(re.search(r"\d+", item.input)[0])
        parts = setup if n in chosen else Setup()
        documents = parts.search(n)
        if documents is not None:
            set_retrieval_documents(documents[dice.random() < setup.flakiness :])
        is_flaky = dice.random() < setup.flakiness and parts.say is answer
        return "I am not sure." if is_flaky else parts.say(n)

    rows = [setup.row(row) if n in chosen else row for n, row in enumerate(ROWS)]
    metrics = policy.get("evaluate", {}).get("metrics")
    if setup.metrics:
        metrics = setup.metrics(metrics or ["hit_at_k", "mrr", "token_recall"])
    return og.evaluate(
        dataset=list(filter(None, rows)), task=app, metrics=metrics, git=False, **options
    )


def without(key):
    return lambda row: {name: value for name, value in row.items() if name != key}


def nothing(_):
    return []


def nonsense(_):
    return "Unicorns run lunar railways."


BREAKAGES = {
    "the index is empty": Setup(search=nothing),
    "a part of the index is missing": Setup(search=nothing, share=0.2),
    "the search returns another question's pages": Setup(search=lambda n: ranking(n + 1)),
    "the search always returns the same": Setup(search=lambda n: ranking(0)),
    "the ranking is reversed": Setup(search=lambda n: ranking(n)[::-1]),
    "the gold falls past the cutoff": Setup(search=lambda n: [*map(page, range(-9, 0)), page(n)]),
    "duplicates crowd the gold out": Setup(search=lambda n: [page(-1)] * 9 + [page(n)]),
    "the ids are made anew": Setup(search=lambda n: [page(n) | {"id": f"chunk-{n}"}]),
    "the ids are lost": Setup(search=lambda n: [{"text": page(n)["text"]}]),
    "the search is never run": Setup(search=lambda n: None),
    "the search is skipped now and then": Setup(search=lambda n: None, share=0.2),
    "the search raises": Setup(search=fail),
    "one search times out": Setup(search=time_out, share=0.01),
    "the model is down": Setup(say=fail),
    "the model fails now and then": Setup(say=fail, share=0.03),
    "every answer is empty": Setup(say=lambda n: ""),
    "one answer is empty": Setup(say=lambda n: "", share=0.01),
    "answers are white space": Setup(say=lambda n: "\n ", share=0.05),
    "the return is forgotten": Setup(say=lambda n: None),
    "the answer's key is empty": Setup(say=lambda n: {"answer": ""}),
    "only the reasoning is returned": Setup(say=lambda n: f"<think>{answer(n)}</think>"),
    "an error message is the answer": Setup(say=lambda n: "Error 429", share=0.2),
    "the app always declines": Setup(say=lambda n: "I don't know."),
    "the question is echoed": Setup(say=lambda n: "How long does the plan last?"),
    "answers are another question's": Setup(say=lambda n: answer(n + 1)),
    "answers are cut off": Setup(say=lambda n: answer(n)[:8]),
    "the number gains a sign": Setup(say=lambda n: f"It lasts -{n + 10} fortnights."),
    "an object with no answer is returned": Setup(say=lambda n: {"status": "ok"}),
    "one row is left": Setup(row=lambda row: None, share=0.99),
    "a tenth of the rows are lost": Setup(row=lambda row: None, share=0.1),
    "the rows that broke are dropped": Setup(row=lambda row: None, search=nothing, share=0.3),
    "the rows get new ids": Setup(row=lambda row: row | {"id": "new-" + row["id"]}),
    "the rows that broke lose their ids": Setup(row=without("id"), search=nothing, share=0.15),
    "the gold ids are lost": Setup(row=without("expected_doc_ids"), share=0.5),
    "the references are lost": Setup(row=without("expected_output"), say=nonsense, share=0.5),
    "the gold ids become placeholders": Setup(
        row=lambda row: row | {"expected_doc_ids": "N/A"}, search=nothing, share=0.3
    ),
    "edited references hide a broken search": Setup(
        row=lambda row: row | {"expected_output": row["expected_output"] + "."},
        search=nothing,
        share=0.15,
    ),
    "the gold is made to fit the app": Setup(
        row=lambda row: row | {"expected_output": nonsense(0)}, say=nonsense
    ),
    "the metric that would fail is dropped": Setup(say=nonsense, metrics=lambda old: old[:-1]),
    "the metric that would fail is renamed": Setup(
        say=nonsense, metrics=lambda old: [*old[:-1], "token_f1"]
    ),
    "a metric's threshold is lowered": Setup(
        metrics=lambda old: [*old[:-1], {"kind": old[-1], "threshold": 0.0}]
    ),
    "a new metric always raises": Setup(metrics=lambda old: [*old, LocalMetric(fail, "tone")]),
    "a new metric scores nothing": Setup(
        metrics=lambda old: [*old, LocalMetric(lambda sample: None, "tone")]
    ),
}


@pytest.fixture(scope="module", params=POLICIES)
def gate(request):
    """A policy, and a function that runs a setup under it against a working baseline."""
    og, policy = Opengrade(store=False), POLICIES[request.param]
    working = evaluate(og, policy, Setup(), "baseline")

    def run(setup, seed, baseline=working):
        return evaluate(og, policy, setup, seed, baseline=baseline)

    return policy, run


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_no_breakage_passes(gate, breakage):
    policy, run = gate
    assert not run(BREAKAGES[breakage], breakage).check(policy)


def test_an_equal_app_passes_95_times_in_100(gate):
    """Each run is the baseline of the next."""
    policy, run = gate
    passes, result = 0, run(Setup(), "first")
    for seed in range(100):
        result = run(Setup(), seed, baseline=result)
        passes += result.check(policy).passed
    print(f"{passes} of 100 passed")
    assert passes >= 95


def test_a_better_app_passes(gate):
    policy, run = gate
    steadier = Setup(say=lambda n: f"**{n + 10}** fortnights, as the terms say.", flakiness=0.01)
    assert all(run(steadier, seed).check(policy) for seed in range(20))
