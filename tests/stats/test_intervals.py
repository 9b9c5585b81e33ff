import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from opengrade.stats.intervals import mean_interval
from tests.analysis.scripted import run


@pytest.mark.parametrize(("passed", "n"), [(0, 10), (1, 1), (3, 10), (10, 10), (731, 1000)])
def test_pass_fail_scores_get_the_exact_binomial_interval(passed, n):
    scores = np.array([1.0] * passed + [0.0] * (n - passed))
    assert mean_interval(scores) == pytest.approx(proportion_confint(passed, n, method="beta"))


def test_symmetric_scores_of_any_range_get_students_interval():
    scores = np.array([-20.0, 10, 35, 50, 65, 90, 120])
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert mean_interval(scores) == pytest.approx(expected)


def test_a_long_tail_widens_only_its_own_side():
    scores = np.array([2.0, 3, 3, 4, 2, 5, 3, 4, 40])
    low, high = mean_interval(scores)
    student = stats.ttest_1samp(scores, 0).confidence_interval()
    assert low == pytest.approx(student.low)
    assert high > student.high


def test_equal_scores_do_not_claim_certainty():
    unseen = 1 - 0.025 ** (1 / 10)
    assert mean_interval(np.full(10, 0.5)) == pytest.approx((0.5 - unseen / 2, 0.5 + unseen / 2))


@pytest.mark.parametrize("scores", [[], [42.0]])
def test_too_few_scores_have_no_interval(scores):
    assert mean_interval(np.array(scores)) is None


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(0, 1), min_size=2, max_size=30)
    | st.lists(st.floats(-1e200, 1e200), min_size=2, max_size=30)
)
def test_the_interval_is_finite_holds_the_mean_and_stays_in_range(values):
    scores = np.array(values)
    low, high = mean_interval(scores)
    assert np.isfinite([low, high]).all()
    assert low <= scores.mean() <= high
    if scores.min() >= 0 and scores.max() <= 1:
        assert 0 <= low <= high <= 1


@pytest.mark.parametrize("n", [2, 10, 300])
def test_scores_from_0_to_1_get_gaffkes_bounds(n):
    random = np.random.default_rng(n)
    for scores in (random.random(n), random.random(n) ** 8, np.append(np.full(n - 1, 0.25), 1)):
        weights = random.dirichlet(np.ones(n + 1), 30_000)
        low = np.quantile(weights @ np.append(scores, 0), 0.025)
        high = np.quantile(weights @ np.append(scores, 1), 0.975)
        assert mean_interval(scores) == pytest.approx((low, high), abs=0.1 / n + 0.0005)


def test_no_limit_falls_when_a_score_rises():
    random = np.random.default_rng(0)
    for n in random.choice([1, 2, 5, 30, 1000, 20_000], 150):
        even = random.random(n)
        for before in (even, even.round(), even**20, 1 - even**20, np.full(n, even[0])):
            before[0] = random.choice([before[0], random.random()])
            after = before.copy()
            after[0] += (1 - after[0]) * random.choice([1e-4, 0.1, 1])
            low, high = mean_interval(before)
            assert low <= before.mean() <= high
            assert min(np.subtract(mean_interval(after), (low, high))) > -1e-8


def bunched(count):
    return [0.85 + 0.01 * (n % 5 - 2) for n in range(count)]


@pytest.mark.parametrize("count", [10, 30])
def test_an_interval_allows_for_rare_zeros_that_the_sample_missed(og, count):
    """With 5% zeros, 60% of samples of 10 hold none, and 21% of samples of 30."""
    (summary,) = run(og, bunched(count)).server_summary.evaluators
    assert summary.ci_low <= 0.85 * 0.95


def test_an_interval_does_not_fall_when_a_score_rises(og):
    (before,) = run(og, [1] * 73 + [0, 0, 0]).server_summary.evaluators
    (after,) = run(og, [1] * 73 + [0.5, 0, 0]).server_summary.evaluators
    assert after.ci_low >= before.ci_low
    assert after.ci_high >= before.ci_high
