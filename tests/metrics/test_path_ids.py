"""Gold ids that are paths or URLs."""

import uuid

import pytest

from opengrade import Opengrade


def searched(og, sources):
    """`sources` maps each question's gold id to the source of the chunk that is retrieved."""
    rows = [{"input": gold, "expected_doc_ids": [gold]} for gold in sources]

    def search(query):
        id_ = str(uuid.uuid5(uuid.NAMESPACE_URL, query))
        return [{"id": id_, "text": "Some text.", "metadata": {"source": sources[query]}}]

    return og.evaluate_retrieval(dataset=rows, retriever=search, metrics=["hit@1"])


def hit_rate(og, sources):
    return searched(og, sources).metrics["hit@1"]


def test_a_gold_file_name_matches_whatever_its_case(og):
    assert hit_rate(og, {"shipping.pdf": "shipping.pdf", "Refunds.PDF": "refunds.pdf"}) == 1


def test_a_gold_file_name_matches_the_one_source_that_ends_in_it(og):
    assert hit_rate(og, {"refunds.pdf": "data/help/refunds.pdf"}) == 1


@pytest.mark.parametrize(
    ("gold", "source", "expected"),
    [
        ("help/refunds.pdf", "C:\\data\\help\\refunds.pdf", 1),
        ("./help/refunds.pdf", "help//refunds.pdf", 1),
        ("K\u00f6ln.md", "docs/Ko\u0308ln.md", 1),
        ("https://example.com/help/", "https://Example.com/help#top", 1),
        ("https://example.com/help#refunds", "https://example.com/help/", 1),
        ("price list.pdf", "https://example.com/price%20list.pdf", 1),
        ("refunds.pdf", "refunds.pdf#page=2", 1),
        ("refunds.pdf", "no-refunds.pdf", 0),
        ("2024/refunds.pdf", "2023/refunds.pdf", 0),
        ("https://example.com/help#refunds", "https://example.com/help#top", 1),
        ("https://example.com/help#step-3", "https://example.com/help/#step-7", 1),
        ("guide.md#install", "docs/guide.md#usage", 1),
        ("guide.md#3", "guide.md#7", 0),
        ("guide.md#chunk-3", "docs/guide.md#chunk-7", 0),
        ("docs/invoice #3.pdf", "docs/invoice #4.pdf", 0),
        ("https://example.com/p?id=1", "https://example.com/p?id=2", 0),
        ("Refunds", "refunds", 0),
        ("refunds", "help/refunds", 0),
    ],
)
def test_only_the_differences_that_do_not_matter_are_ignored(og, gold, source, expected):
    assert hit_rate(og, {gold: source}) == expected


def test_a_name_that_two_sources_end_in_is_an_error_also_when_scored_again(og):
    result = searched(og, {"faq.md": "2023/faq.md", "tax.md": "2024/faq.md", "a.md": "x/a.md"})
    assert [run.scores["hit@1"] for run in result.items] == [None, 0, 1]
    assert "'2023/faq.md', '2024/faq.md'" in result.items[0].metric_errors["hit@1"]
    assert [run.diagnosis for run in result.items] == [None, "not_retrieved", "ok"]
    og.evaluate_experiment(result.experiment.name, ["mrr"], verbose=0)
    assert og.get_experiment(result.experiment.name).items[0].results["mrr"].label == "ERROR"


def test_a_source_that_is_the_whole_name_wins(og):
    result = searched(og, {"faq.md": "old/faq.md", "tax.md": "faq.md"})
    assert [run.scores["hit@1"] for run in result.items] == [0, 0]


def test_where_nothing_matches_the_summary_shows_the_closest_value(og):
    summary = " ".join(searched(og, {"refunds": "data/help/refunds.pdf"}).summary().split())
    assert "'data/help/refunds.pdf', in metadata.source" in summary


def test_no_metadata_is_quoted_where_content_is_not_stored():
    result = searched(Opengrade(capture_content=False), {"refunds": "Ann's refunds"})
    assert "Ann" not in str(result.experiment.notes)
