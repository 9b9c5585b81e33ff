"""The conversation is the unit of every mean, interval and test."""

import numpy as np
import pytest

from opengrade import load_dataset
from opengrade.analysis.contest import Contest
from opengrade.analysis.effects import effects
from opengrade.analysis.pairing import pair
from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.analysis.summary import summarize_metric
from opengrade.analysis.verdicts import compare_metric
from opengrade.models.base import now
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.runs import Run
from opengrade.models.scores import Score

EXPERIMENT = ExperimentResponse(id="e", project_id="p", name="e", dataset_id="d", created_at=now())


def conversations(lengths):
    turns = [{"input": "Well?", "expected_output": "yes"}]
    return [{"id": n, "turns": turns * length} for n, length in enumerate(lengths)]


def sheet_of(items, values):
    scores = [Score(float(value), "PASS" if value else "FAIL") for value in values]
    runs = [Run(item.id, scores={"m": score}) for item, score in zip(items, scores, strict=True)]
    return build_sheet(EXPERIMENT, items, runs)


def false_alarms(items, lengths, trials):
    """The share of trials that call two equal systems different. A chat goes well or badly."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(trials):
        chances = np.repeat(rng.beta(0.4, 0.3, (2, len(lengths))), lengths, axis=1)
        sheets = [sheet_of(items, side) for side in rng.random(chances.shape) < chances]
        alarms += compare_metric(pair(*sheets), "m").status != "unchanged"
    return alarms / trials


@pytest.mark.parametrize("lengths", [[6] * 8, [2, 5, 9] * 10])
def test_equal_systems_with_correlated_turns_are_seldom_called_different(lengths):
    items = load_dataset(conversations(lengths))
    assert false_alarms(items, lengths, 1000) <= 0.05
    apart = load_dataset([{"input": str(n)} for n in range(len(items))])
    assert false_alarms(apart, lengths, 100) > 0.15


def test_a_conversation_counts_once_however_long_it_is():
    long = sheet_of(load_dataset(conversations([9, 1, 1])), [1] * 9 + [0, 0])
    long = ScoreSheet.load(EXPERIMENT, long.dump())
    short = sheet_of(load_dataset([{"input": text} for text in "abc"]), [1, 0, 0])
    figures = {"mean_score", "pass_rate", "ci_low", "ci_high"}
    ours, theirs = (summarize_metric(s, "m").model_dump(include=figures) for s in (long, short))
    assert ours == theirs


def test_an_exported_baseline_and_the_gate_count_conversations(og, tmp_path):
    options = {"dataset": conversations([20] * 8), "metrics": ["exact_match"]}
    og.evaluate(**options, task=lambda item: "yes", name="before")
    og.export_experiment("before", tmp_path / "baseline.json")

    def one_chat_fails(item):
        return "no" if item.metadata["turn_of"] == "0" else "yes"

    result = og.evaluate(**options, task=one_chat_fails, baseline=tmp_path / "baseline.json")
    row = result.comparison.metrics[0]
    assert (row.n_paired, row.n_worse, row.status) == (8, 1, "unchanged")
    assert result.check({"regression": {}}).passed
    worse = og.evaluate(**options, task=lambda item: "no", baseline="before")
    assert not worse.check({"regression": {}}).passed


def test_a_sweep_stops_early_between_conversations_and_ties_by_them(og):
    def task(item, params):
        return "no" if int(item.metadata["turn_of"]) < params["failing"] else "yes"

    options = {"task": task, "metrics": ["exact_match"], "early_stop": True}
    result = og.sweep(dataset=conversations([7] * 40), grid={"failing": [0, 2, 40]}, **options)
    assert [run.stopped_after for run in result.runs] == [None, None, 7 * 20]
    assert result.tied_with_best() == result.runs[:2]


def test_a_sweeps_ties_and_effects_are_as_cautious_as_a_comparison():
    items, rng = load_dataset(conversations([3] * 8)), np.random.default_rng(1)
    for _ in range(100):
        worse, best = (sheet_of(items, rng.random(24) < chance) for chance in (0.45, 0.75))
        status = compare_metric(pair(worse, best), "m").status
        [effect] = effects([({"k": "1"}, best), ({"k": "2"}, worse)], "m")
        assert effect.is_clear == (status != "unchanged")
        assert Contest("m", lower=False, n_runs=2).is_tied(worse, best) or status == "regression"


def test_calibration_counts_a_conversation_once(og):
    def calibrated(lengths):
        def task(item):
            return "yes" if int(item.metadata["turn_of"]) % 3 else "no"

        result = og.evaluate(dataset=conversations(lengths), task=task, metrics=["exact_match"])
        chats = {run.item.id: int(run.item.metadata["turn_of"]) for run in result.items}
        labels = {id_: chat % 3 > 0 and chat != 1 for id_, chat in chats.items() if chat < 9}
        found = og.calibrate(result, "exact_match", labels)
        assert found.mean == pytest.approx(result.metrics["exact_match"])
        return found.corrected_mean, found.ci_low, found.ci_high

    assert calibrated([9, 2, 5] * 7) == pytest.approx(calibrated([1] * 21))


def test_an_estimate_runs_whole_conversations(og):
    lengths = []

    def ask(question, history):
        lengths.append(len(history))
        return "yes"

    estimate = og.estimate(dataset=conversations([3] * 10), task=ask, items=2)
    assert (lengths, estimate.n_items, estimate.n_sampled) == ([0, 2, 4] * 2, 30, 6)
