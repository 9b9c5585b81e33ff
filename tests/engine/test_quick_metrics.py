"""A run's quick metrics are called together. None of them may cost the others their scores."""

import threading
import time
from collections import Counter

import pytest

import opengrade
from tests.engine.apps import answer, number, rows

N_RUNS, ODD_ONE = 300, 250
NAMES = ("before", "odd", "after")
pytestmark = pytest.mark.parametrize("threads", [1, 4])


def three_metrics(calls, meanwhile):
    """Metrics that note each call and score 1. The middle one first calls `meanwhile`."""

    def named(name):
        def score(item, output):
            calls.append((name, number(item)))
            if name == "odd":
                meanwhile(number(item))
            return 1

        return opengrade.metric(score, name=name)

    return list(map(named, NAMES))


def each_once():
    return Counter((name, n) for name in NAMES for n in range(N_RUNS))


def evaluate(og, metrics, threads, **options):
    return og.evaluate(
        dataset=rows(N_RUNS), task=answer, metrics=metrics, max_concurrency=threads, **options
    )


def test_a_quick_metric_that_hangs_once_loses_that_score_alone(og, threads):
    calls, release, hung = [], threading.Event(), []

    def hang(n):
        if n == ODD_ONE:
            hung.append(threading.current_thread())
            release.wait(60)

    result = evaluate(og, three_metrics(calls, hang), threads, timeout=0.5)
    release.set()
    hung[0].join(60)  # Once it wakes, it must not go on to the next metric.
    assert Counter(calls) == each_once()
    errors = [(number(run.item), name) for run in result.items for name in run.metric_errors]
    assert errors == [(ODD_ONE, "odd")]
    assert result.items[ODD_ONE].scores == {"before": 1, "odd": None, "after": 1}


def test_a_quick_metric_that_turns_slow_loses_nothing(og, threads):
    calls = []
    metrics = three_metrics(calls, lambda n: n >= ODD_ONE and time.sleep(0.002))
    result = evaluate(og, metrics, threads)
    assert Counter(calls) == each_once()
    assert [run.scores for run in result.items] == [dict.fromkeys(NAMES, 1)] * N_RUNS


def test_ctrl_c_in_a_quick_metric_stops_the_run_and_a_resume_scores_the_rest(og, threads):
    presses = [KeyboardInterrupt()]

    def press(n):
        if n == ODD_ONE and presses:
            raise presses.pop()

    calls = []
    metrics = three_metrics(calls, press)
    with pytest.raises(KeyboardInterrupt):
        evaluate(og, metrics, threads, name="stopped")
    result = evaluate(og, metrics, threads, name="stopped", resume=True)
    assert [run.scores for run in result.items] == [dict.fromkeys(NAMES, 1)] * N_RUNS
    assert calls.count(("before", 0)) == 1


def test_a_metric_that_edits_its_item_changes_no_other_score(og, threads):
    def careless(item, output):
        item.expected_output, item.metadata["seen"] = item.expected_output.upper(), True
        return item.expected_output == output.upper()

    def exact(item, output):
        return item.expected_output == output and not item.metadata

    result = evaluate(og, [careless, exact, "exact_match"], threads, repeats=2)
    assert [result.metrics[name] for name in ("careless", "exact", "exact_match")] == [1, 1, 1]
    assert result.items[0].item.expected_output == "answer 0"
