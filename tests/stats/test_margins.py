"""The bound that non-inferiority rests on."""

import numpy as np
import pytest

from opengrade.stats.margins import items_for_margin, lowest_gain


@pytest.mark.parametrize("n", [10, 30, 200])
def test_it_is_close_to_gaffkes_bound_by_simulation(n):
    random = np.random.default_rng(n)
    for gains in (np.zeros(n), random.normal(0, 0.1, n), random.choice([-1.0, 0, 0, 0, 1], n)):
        means = random.dirichlet(np.ones(n + 1), 20_000) @ np.append(gains, -1)
        assert lowest_gain(gains) == pytest.approx(np.quantile(means, 0.025), rel=0.05, abs=0.002)


@pytest.mark.parametrize("n", [10, 30, 100, 300])
@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_it_allows_for_rare_total_losses(n, rate):
    random = np.random.default_rng(0)
    samples = np.where(random.random((1000, n)) < rate, -0.9, random.normal(0, 0.01, (1000, n)))
    assert np.mean([lowest_gain(gains) <= -0.9 * rate for gains in samples]) >= 0.97


def test_no_number_of_items_shows_a_margin_that_the_mean_misses():
    assert items_for_margin(np.full(20, -0.06), 0.05) is None
