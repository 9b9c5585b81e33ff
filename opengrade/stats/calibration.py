"""How far scores agree with people's labels, and the mean that people would have given.

The corrected mean is prediction-powered inference with power tuning (PPI++: Angelopoulos, Duchi
and Zrnic, 2023) where the labelled items look like a random sample, and post-stratification by
the metric's verdict where they don't.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from opengrade.stats.intervals import ALPHA, share_interval, t_quantile

_SKEW_ALPHA = 0.01


class Agreement(NamedTuple):
    accuracy: float
    balanced_accuracy: float | None
    """The mean of the hit rates on right and on wrong items; None if people found only one kind."""
    kappa: float | None
    """Cohen's; None where chance alone would agree on everything."""
    false_passes: int
    false_fails: int


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def agreement(labels: Sequence[bool], verdicts: Sequence[bool]) -> Agreement:
    cells = Counter(zip(labels, verdicts, strict=True))
    n, right, passed = len(labels), sum(labels), sum(verdicts)
    accuracy = (cells[True, True] + cells[False, False]) / n
    chance = (right * passed + (n - right) * (n - passed)) / n**2
    balanced = None
    if 0 < right < n:
        balanced = (cells[True, True] / right + cells[False, False] / (n - right)) / 2
    kappa = (accuracy - chance) / (1 - chance) if chance < 1 else None
    return Agreement(accuracy, balanced, kappa, cells[False, True], cells[True, False])


def estimate_mean(
    labels: Sequence[float], scores: Sequence[float], verdicts: Sequence[bool]
) -> tuple[Estimate | None, bool]:
    """The corrected mean, and whether the sample looks random. The labelled items come first.

    A label is 0 or 1, or for a conversation the share of its labelled turns that are right.
    """
    n = len(labels)
    if _is_skewed(scores[:n], scores[n:]):
        return _stratified_mean(labels, verdicts), False
    return corrected_mean(labels, scores[:n], scores[n:]), True


def labels_alone(labels: Sequence[float]) -> Estimate:
    return Estimate(fmean(labels), *share_interval(sum(labels), len(labels)))


def corrected_mean(
    labels: Sequence[float], scores: Sequence[float], other_scores: Sequence[float]
) -> Estimate:
    """The share of items that people would pass, with a 95% interval.

    `scores` are those of the labelled items, in order, and `other_scores` those of the rest. A
    score counts for as much as it predicts the labels, so a useless judge does no harm.
    """
    n, others = len(labels), len(other_scores)
    if others < 2 or len(set(scores)) < 2 or len(set(labels)) < 2:
        return labels_alone(labels)
    every, human = np.array([*scores, *other_scores], float), np.array(labels, float)
    every = (every - every.min()) / np.ptp(every)
    known, rest = every[:n], every[n:]
    weight = np.cov(human, known)[0, 1] / ((1 + n / others) * every.var(ddof=1))
    weight = max(-1.0, min(float(weight), 1.0))
    mean = float(human.mean() + weight * (rest.mean() - known.mean()))
    # Two made-up errors of the judge, one each way, as in Agresti and Coull's interval: a small
    # sample in which it happened to make none would otherwise be taken for proof.
    errors = np.append(human - weight * known, [1 - min(weight, 0), -max(weight, 0)])
    spread = errors.var(ddof=1) / n + weight**2 * rest.var(ddof=1) / others
    margin = t_quantile(n, ALPHA) * math.sqrt(spread)
    return Estimate(*(max(0.0, min(mean + shift, 1.0)) for shift in (0, -margin, margin)))


def _is_skewed(scores: Sequence[float], other_scores: Sequence[float]) -> bool:
    """Whether the labelled items scored too unlike the rest to have been picked at random."""
    if not other_scores or len({*scores, *other_scores}) < 2:
        return False
    return bool(mannwhitneyu(scores, other_scores).pvalue < _SKEW_ALPHA)


def _stratified_mean(labels: Sequence[float], verdicts: Sequence[bool]) -> Estimate | None:
    """The mean label among passes and among fails, each weighed by how common it is.

    The two intervals are joined as Zou and Donner (2008) do. None if either has no label.
    """
    sizes = Counter(verdicts)
    mean = below = above = 0.0
    for verdict, size in sizes.items():
        sample = [label for label, given in zip(labels, verdicts, strict=False) if given == verdict]
        if not sample:
            return None
        part, weight = labels_alone(sample), size / sizes.total()
        mean += weight * part.mean
        below += (weight * (part.mean - part.low)) ** 2
        above += (weight * (part.high - part.mean)) ** 2
    return Estimate(mean, mean - math.sqrt(below), mean + math.sqrt(above))
