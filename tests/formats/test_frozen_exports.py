"""An export in any released format opens whole, and still serves as a baseline."""

from copy import deepcopy

import pytest

from opengrade.results.exchange import VERSION
from tests.formats.store.ferries import CHATS, evaluate_chats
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
    # The meaning of `contains` has changed since version 1, so those scores are not compared.
    changed = {"contains"} if version == 1 else set()
    assert {row.evaluator_name for row in comparison.config_mismatches} == changed
    others = [row for row in comparison.metrics if row.evaluator_name not in changed]
    assert {(row.n_paired, row.delta) for row in others} == {(4, 0)}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_text_is_there_where_it_was_asked_for(og, version):
    first, second, _, crash = og.get_experiment(FOLDER / f"export-{version}-content.json").items
    assert (second.item.input, second.item.expected_output) == ("长江在哪里？", "中国")
    assert (first.output, first.documents[0]["text"]) == ("Am Rhein", "Rhein")
    assert crash.error == "ValueError: no such river"


@pytest.mark.parametrize("kind", ["", "-content"])
@pytest.mark.parametrize("version", VERSIONS[1:])
def test_conversations_pair_on_the_gold_that_was_not_edited(og, version, kind):
    path = FOLDER / f"export-{version}-chats{kind}.json"
    result = og.get_experiment(path)
    assert result.metrics == {"hit@1": 1 / 2, "tool_match": 3 / 4}
    assert [run.diagnosis for run in result.items] == ["ok", "ok", "not_retrieved", "wrong_tool"]
    assert "4 items in 2 conversations" in result.summary()
    assert result.items[0].context["cost_usd"] == 0.25
    edited = deepcopy(CHATS)
    edited[1]["turns"][0]["expected_doc_ids"] = ["north.md"]
    rows = evaluate_chats(og, edited, baseline=path).comparison.metrics
    paired = {(row.evaluator_name, row.n_paired, row.delta) for row in rows}
    assert paired == {("hit@1", 1, 0), ("tool_match", 2, 0)}
