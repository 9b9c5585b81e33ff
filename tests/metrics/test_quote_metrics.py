import random
from math import log2

import pytest

from tests.metrics.helpers import one_run

REFUND = (
    "Orders are refunded in full within thirty days of the date of purchase, no questions asked."
)
SHIPPING = "Parcels leave our warehouse in Rotterdam every weekday before four in the afternoon."
OTHER = "Gift cards never expire."
ALL = ["hit@3", "recall@3", "precision@3", "mrr@3", "map@3", "ndcg@3"]


def values(og, texts, metrics=ALL, **gold):
    documents = [{"id": f"chunk-{n}", "text": text} for n, text in enumerate(texts)]
    return [score.value for score in one_run(og, metrics, "", documents, **gold).values()]


@pytest.mark.parametrize(
    ("texts", "quotes", "expected"),
    [
        ([f"{REFUND} {SHIPPING}"], [REFUND, SHIPPING], [1, 1, 1 / 3, 1, 1, 1]),
        ([REFUND[:45], REFUND[45:]], [REFUND], [1, 1, 2 / 3, 1 / 2, 1, 1 / log2(3)]),
        ([REFUND, REFUND], [REFUND, SHIPPING], [1, 0.5, 1 / 3, 1, 0.5, 1 / (1 + 1 / log2(3))]),
        ([REFUND[:45], OTHER, OTHER, REFUND[45:]], [REFUND], [0] * 6),
        ([], [REFUND], [0] * 6),
    ],
)
def test_quotes_are_found_whatever_the_chunking(og, texts, quotes, expected):
    assert values(og, texts, expected_passages=quotes) == pytest.approx(expected)


def test_whole_documents_score_the_same_by_quote_as_by_id(og):
    rng = random.Random(0)
    corpus = {str(n): " ".join(f"w{rng.getrandbits(30):x}" for _ in range(12)) for n in range(12)}
    rankings = {str(n): rng.choices(list(corpus), k=rng.randint(0, 6)) for n in range(60)}
    gold = {query: rng.sample(list(corpus), rng.randint(1, 5)) for query in rankings}

    def scores(column, value):
        result = og.evaluate_retrieval(
            dataset=[{"input": q, column: [*map(value, ids)]} for q, ids in gold.items()],
            retriever=lambda query: [{"id": id_, "text": corpus[id_]} for id_ in rankings[query]],
            metrics=ALL,
        )
        return [run.scores for run in result.items]

    assert scores("expected_passages", corpus.get) == scores("expected_doc_ids", str)


def test_a_huge_chunk_shows_in_the_share_of_evidence_and_fails_nothing(og):
    def evaluate(text):
        dataset = [{"input": "q", "expected_passages": [REFUND]}]
        return og.evaluate_retrieval(dataset=dataset, retriever=lambda query: [text], k=1)

    padded = f"{OTHER} " * 40 + REFUND
    tight, huge = evaluate(REFUND), evaluate(padded)

    assert tight.metrics == {"hit_at_k": 1, "recall_at_k": 1, "mrr": 1, "evidence_share": 1}
    assert huge.metrics["evidence_share"] == pytest.approx(len(REFUND) / len(padded), abs=0.002)
    assert huge.items[0].diagnosis == "ok"


def test_quotes_win_over_ids_that_rechunking_gave_to_other_text(og):
    gold = {"expected_doc_ids": ["chunk-0"], "expected_passages": [REFUND]}
    assert values(og, [OTHER, REFUND], ["mrr"], **gold) == [0.5]
    assert values(og, ["", ""], ["mrr"], **gold) == [1]


def test_quotes_against_documents_with_no_text_are_an_error_not_a_zero(og):
    score = one_run(og, ["mrr"], "", [{"id": "a"}], expected_passages=[REFUND])["mrr"]
    assert (score.label, score.value) == ("ERROR", None)
    assert "no text" in score.explanation


LONG = "Customers who bought the extended warranty together with a new bicycle in one of our shops"
MORE = "and the workshop will then collect it from their home address without any charge whatever"


def is_found(og, quote, texts):
    rows = [{"input": "q", "expected_passages": [quote]}]
    result = og.evaluate_retrieval(dataset=rows, retriever=lambda query: texts, metrics=["hit@5"])
    return bool(result.metrics["hit@5"])


@pytest.mark.parametrize(
    ("ours", "theirs"), [("30", "45"), ("30", "300"), ("130", "30"), ("1,250", "1,350")]
)
@pytest.mark.parametrize(
    "wording",
    [
        LONG + " may return it within {} days.",
        "{} days are given to " + LONG,
        LONG + " have to pay {}.",
        f"{LONG} and {MORE} may ask within {{}} days {MORE} or {LONG.upper()[::-1]}",
    ],
)
def test_a_long_quote_is_not_found_with_another_figure(og, wording, ours, theirs):
    quote, old = wording.format(ours), f"Terms. {wording.format(theirs)} Thank you."
    assert not is_found(og, quote, [old])
    assert is_found(og, quote, [old, f"Terms. {quote} Thank you."])


def test_a_footnote_or_a_heading_beside_a_figure_is_no_other_figure(og):
    quote = f"{LONG} in 2020 {MORE}."
    assert is_found(og, quote, [f"{LONG} in 2020 [12] {MORE}."])
    assert is_found(og, f"{LONG} in 2020 [12] {MORE}.", [quote])
    assert is_found(og, quote, [f"{LONG} in 2020", f"Chapter 3\n{MORE}."])
    assert is_found(og, quote, [f"{LONG} in 20", f"20 {MORE}."])
    assert is_found(og, f"{LONG} in 2020", [f"{LONG} in 2020. 15 of them agreed."])
