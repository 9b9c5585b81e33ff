"""An export in any released format opens whole, and still serves as a baseline."""

import pytest

from opengrade.results.exchange import VERSION
from tests.formats.write import FOLDER, evaluate

VERSIONS = range(1, VERSION + 1)


@pytest.mark.parametrize("kind", ["", "-content"])
@pytest.mark.parametrize("version", VERSIONS)
def test_it_has_its_numbers_and_pairs_with_a_run_of_today(og, version, kind):
    path = FOLDER / f"export-{version}{kind}.json"
    result = og.get_experiment(path)
    assert result.metrics == {"hit@2": 2 / 4, "mrr@2": (1 + 1 / 2) / 4, "contains": 1 / 4}
    assert result.experiment.experiment_model_config == {"top_k": 2}
    assert result.experiment_metrics["opengrade.error_rate"] == 1 / 4
    diagnoses = [run.diagnosis for run in result.items]
    assert diagnoses == ["ok", "bad_answer", "not_retrieved", "task_error"]
    assert [document["id"] for document in result.items[0].documents] == ["a", "b"]
    comparison = evaluate(og, baseline=path).comparison
    # The meaning of `contains` has changed since, so its old scores are not compared.
    assert {row.evaluator_name for row in comparison.config_mismatches} == {"contains"}
    others = [row for row in comparison.metrics if row.evaluator_name != "contains"]
    assert {(row.n_paired, row.delta) for row in others} == {(4, 0)}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_text_is_there_where_it_was_asked_for(og, version):
    first, second, _, crash = og.get_experiment(FOLDER / f"export-{version}-content.json").items
    assert (second.item.input, second.item.expected_output) == ("长江在哪里？", "中国")
    assert (first.output, first.documents[0]["text"]) == ("Am Rhein", "Rhein")
    assert crash.error == "ValueError: no such river"
