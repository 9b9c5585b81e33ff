"""A row pairs on each metric whose own gold is unchanged."""

import pytest

from opengrade import set_retrieval_documents
from opengrade.models.gold import gold_fingerprint, is_same_gold
from opengrade.models.items import DatasetItemResponse
from tests.analysis.scripted import rows_for

GOLD = {"expected_output": "Yes", "expected_doc_ids": ["a"], "must_contain": ["Yes"]}
ROWS = [row | GOLD for row in rows_for(range(8))]


def own(item, output):
    return 1


def app(item):
    set_retrieval_documents([{"id": "a", "text": "Yes."}])
    return "Yes."


METRICS = ["hit@1", "contains", "must_contain", "context_overlap", own]


@pytest.mark.parametrize("kept_as", ["stored", "file", "file with content"])
@pytest.mark.parametrize(
    ("edit", "reader"),
    [
        ({"expected_output": "Yes."}, "contains"),
        ({"expected_doc_ids": ["a", "b"]}, "hit@1"),
        ({"must_contain": ["es"]}, "must_contain"),
    ],
)
def test_an_edit_unpairs_only_the_metrics_that_may_read_it(og, tmp_path, kept_as, edit, reader):
    baseline = og.evaluate(dataset=ROWS, task=app, metrics=METRICS)
    if kept_as != "stored":
        whole = kept_as != "file"
        baseline = og.export_experiment(baseline, tmp_path / "b.json", include_content=whole)
    rows = [row | edit for row in ROWS[:3]] + ROWS[3:]
    found = og.evaluate(dataset=rows, task=app, metrics=METRICS, baseline=baseline).comparison
    assert {row.evaluator_name for row in found.metrics if row.n_paired == 5} == {reader, "own"}
    assert {row.n_paired for row in found.metrics} == {5, 8}
    assert (found.n_paired, found.n_gold_changed) == (5, 3)


def test_a_fingerprint_of_the_first_export_format_pairs_on_all_of_the_gold():
    frozen = "2197b26ab02bfacb"

    def fingerprint(reference):
        metadata = {"expected_doc_ids": ["a"]}
        return gold_fingerprint(
            DatasetItemResponse(id="", expected_output=reference, metadata=metadata)
        )

    assert is_same_gold(fingerprint("Rhein"), frozen, ["documents"])
    assert not is_same_gold(fingerprint("Rhein."), frozen, ["documents"])
