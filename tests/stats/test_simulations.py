"""A quick version of benchmarks/statistics.py."""

import pytest

from benchmarks.simulation import (
    KINDS,
    best_stopped,
    false_winners,
    sampling_error,
    simulate,
    sweep_false_alarms,
)

TRIALS = 600


@pytest.mark.parametrize("n", [10, 30, 100, 1000])
@pytest.mark.parametrize("kind", KINDS)
def test_false_alarms_coverage_and_power_hold(kind, n):
    for shape in KINDS[kind][::2]:
        rates = simulate(shape, n, 0.5, TRIALS)
        assert rates.false_alarms <= 0.05 + sampling_error(0.05, TRIALS)
        assert min(rates.mean_covered, rates.delta_covered) >= 0.95 - sampling_error(0.95, TRIALS)
        assert rates.power >= rates.reference_power - 0.03


@pytest.mark.parametrize("kind", KINDS)
def test_a_sweep_of_twelve_equal_runs_rarely_leaves_a_given_one_out(kind):
    assert max(sweep_false_alarms(KINDS[kind][-1], 50, 200)) <= 0.05 + sampling_error(0.05, 200)


@pytest.mark.parametrize(("runs", "lead"), [(2, 0), (5, 0), (5, 0.05)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_best_is_rarely_stopped_early_even_among_equal_runs(kind, runs, lead):
    assert best_stopped(KINDS[kind][0], runs, lead, trials=100, n=200) <= 0.05


@pytest.mark.parametrize(("runs", "early_stop"), [(2, False), (2, True), (3, True)])
def test_equal_runs_rarely_have_a_clear_winner(runs, early_stop):
    rate = false_winners(KINDS["bell"][0], runs, 200, 600, early_stop)
    assert rate <= 0.05 + sampling_error(0.05, 600)
