"""Long names that differ only near their end can be told apart in a terminal."""

import pytest

from tests.analysis.scripted import rows_for, run, sweep

PROMPT = "You are the support assistant of a bicycle shop. Answer from the documents alone, and "


@pytest.mark.parametrize(
    "spelling",
    ["{:032x}", "handbook/policies/europe/returns/{}/index.md", "01900000-0000-7000-8000-{:012}"],
)
def test_the_ids_of_the_worst_items(og, spelling):
    ids = [spelling.format(n) for n in range(4)]
    rows = rows_for(ids, input=lambda id_: f"Question {ids.index(id_)}?")
    lines = run(og, dict.fromkeys(ids, 0), rows=rows).summary().splitlines()
    assert len({line.split()[0] for line in lines if "Question" in line}) == 4


def test_groups_and_their_cutoff(og):
    rows = rows_for(
        range(8), topic=lambda i: f"{PROMPT}{i % 2} of 2", expected_doc_ids=lambda i: ["a"]
    )
    result = og.evaluate_retrieval(dataset=rows, retriever=lambda q: ["a"], k=3, group_by="topic")
    table = result.summary().partition("By topic")[2]
    assert "0 of 2" in table
    assert "1 of 2" in table
    assert "hit_at_k (k=3)" in table


def test_a_sweeps_prompts(og):
    styles = {"be brief.": 0, "be kind.": 0, "cite them.": 1}
    ranked = sweep(og, {PROMPT + style: [score] * 12 for style, score in styles.items()})
    _, headline, *rest = ranked.summary().splitlines()
    table, _, effects = " ".join(" ".join(rest).split()).partition("What each parameter does")
    assert "cite them." in headline
    assert all(style in table and style in effects for style in styles)


def test_a_changed_prompt_and_the_experiments_names(og):
    old = run(og, [1] * 6, name=PROMPT + "first", params={"prompt": PROMPT + "be brief."})
    new = run(og, [1] * 6, name=PROMPT + "second", params={"prompt": PROMPT + "be kind."})
    text = str(og.compare(new, old))
    assert all(part in text for part in ("first", "second", "be brief.", "be kind."))
