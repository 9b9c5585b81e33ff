"""The forms that a citation may take, and brackets that are none."""

import pytest

from opengrade import Opengrade, set_retrieval_documents


@pytest.fixture
def citation_accuracy(endpoint):
    """The score of one answer, from a judge that finds every claim supported."""

    def score(answer):
        def app(item):
            metadata = {"source": "refunds.pdf", "page": 2, "url": "https://example.com/refunds"}
            text = "Refunds take 30 days. Drive at 30 km/h in the yard."
            set_retrieval_documents([{"id": "c1", "text": text, "metadata": metadata}])
            return answer

        og = Opengrade(judge=endpoint.judge())
        result = og.evaluate(dataset=[{"input": "Rules?"}], task=app, metrics=["citation_accuracy"])
        return result.metrics["citation_accuracy"]

    return score


def test_a_file_cited_with_its_page_counts_as_retrieved(citation_accuracy):
    assert citation_accuracy("Refunds take 30 days [refunds.pdf#page=2].") == 1


def test_a_citation_in_chinese_brackets_is_a_citation(citation_accuracy):
    assert citation_accuracy("退款需要30天【1】。") == 1


def test_a_unit_in_square_brackets_is_no_citation(citation_accuracy):
    assert citation_accuracy("The yard limit is 30 [km/h] [1].") == 1


def test_an_invented_source_written_as_a_link_counts_against_the_answer(citation_accuracy):
    answer = "Refunds take 30 days [1]. Returns are free [9](https://example.com/made-up)."
    assert citation_accuracy(answer) < 1


@pytest.mark.parametrize(
    ("citation", "expected"),
    [
        ("[1](https://example.com/refunds)", 1),
        ("[[1]](https://example.com/refunds/#top)", 1),
        ("[our policy](refunds.pdf)", 1),
        ("[refunds.pdf, p. 2]", 1),
        ("[refunds.pdf p. 2]", 1),
        ("[refunds.pdf (page 2)]", 1),
        ("[refunds.pdf:2]", 1),
        ("［１］", 1),
        ("【1†source】", 1),
        ("[kg] [°C] [%] [m²] [mg/dL] [1]", 1),
        ("[1](https://example.com/made-up)", 0),
        ("[our policy](https://example.com/made-up)", 0),
        ("[made-up.pdf#page=2]", 0),
        ("【9】", 0),
        ("[faq] [1]", 0),
        ("[c2] [1]", 0),
    ],
)
def test_a_citation_in_any_form_is_checked(citation_accuracy, citation, expected):
    assert citation_accuracy(f"Refunds take 30 days {citation}.") == expected
