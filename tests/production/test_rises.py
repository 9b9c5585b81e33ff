"""How often the monitor's test is wrong, in seeded simulations of hourly checks."""

import numpy as np
import pytest

from opengrade.stats.rises import find_rise, level_of_a_check

HOURS, PAST = 720, 10_000
LEVEL = level_of_a_check(3)


def has_false_alert(random, rate, an_hour):
    failed = random.random(HOURS * an_hour) < rate
    ends = range(an_hour, len(failed) + 1, an_hour)
    return any(find_rise(failed[:end][-PAST - an_hour :], LEVEL, an_hour) for end in ends)


def is_caught(random, n_before, an_hour):
    failed = np.concatenate([random.random(n_before) < 0.02, random.random(200) < 0.15])
    ends = range(n_before + an_hour, len(failed) + 1, an_hour)
    return any(find_rise(failed[:end], LEVEL, an_hour) for end in ends)


@pytest.mark.parametrize(("rate", "an_hour"), [(0.02, 20), (0.3, 500)])
def test_a_steady_rate_raises_a_false_alert_in_at_most_one_month_of_twenty(rate, an_hour):
    random = np.random.default_rng(0)
    assert sum(has_false_alert(random, rate, an_hour) for _ in range(20)) <= 1


@pytest.mark.parametrize(("n_before", "an_hour"), [(500, 20), (1000, 200), (PAST, 50)])
def test_a_rise_from_2_to_15_percent_is_caught_within_200_traces(n_before, an_hour):
    random = np.random.default_rng(0)
    assert sum(is_caught(random, n_before, an_hour) for _ in range(200)) >= 180


def test_a_rise_is_placed_where_it_began_and_a_fall_is_none():
    failed = [False] * 300 + [True, False] * 30
    rise = find_rise(failed, LEVEL)
    assert (rise.start, rise.rate, rise.usual_rate) == (300, 0.5, 0)
    assert find_rise(failed[::-1], LEVEL) is None
    assert find_rise([], LEVEL) is None
