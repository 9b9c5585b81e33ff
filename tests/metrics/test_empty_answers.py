"""An empty answer scores as a crash does, on every metric that reads the answer."""

import pytest

from opengrade import ScoreResult, metric
from tests.metrics.helpers import one_run, with_ids


def polite(sample):
    return "stupid" not in str(sample.output)


def by_item(item, output):
    return True


def n_documents(sample):
    return len(sample.documents)


def error_rate(item, output):
    return 0.0


@metric(lower_is_better=True)
def is_blank(item, output):
    return True


@pytest.mark.parametrize("empty", ["", " \n", {"answer": ""}])
def test_silence_passes_nothing_but_what_never_reads_it(og, empty):
    built_in = ["context_overlap", {"kind": "regex", "config": {"pattern": "^[^!]*$"}}, "hit@1"]
    metrics = [*built_in, polite, by_item, n_documents, error_rate, is_blank]
    results = one_run(og, metrics, empty, with_ids("a", "b"), expected_doc_ids=["a"])
    assert {name: (score.value, score.label) for name, score in results.items()} == {
        "context_overlap": (0, "FAIL"),
        "regex": (0, "FAIL"),
        "polite": (0, "FAIL"),
        "by_item": (0, "FAIL"),
        "error_rate": (None, "SKIPPED"),
        "is_blank": (1, "FAIL"),
        "hit@1": (1, "PASS"),
        "n_documents": (2, "PASS"),
    }


def test_an_empty_answer_counts_under_each_name_that_a_metric_gives(og):
    def checks(dataset_item, task_outputs):
        return [ScoreResult("tone", 1), ScoreResult("style", 1)]

    rows = [{"id": "1", "input": "A?"}, {"id": "2", "input": "B?"}]
    result = og.evaluate(
        dataset=rows, task=lambda item: {"1": "", "2": "Yes"}[item.id], metrics=[checks]
    )
    assert result.metrics == {"tone": 0.5, "style": 0.5}
