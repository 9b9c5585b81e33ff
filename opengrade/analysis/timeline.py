"""Traces over time: a series of points with intervals for each figure, from a store's buckets.

A bucket in which a figure is unknown has no point. It is never drawn as 0.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from opengrade.models.traces import TraceBucket
from opengrade.stats.intervals import Interval, interval_from_sums, share_interval

_MINUTE, _HOUR, _DAY = 60 * 10**9, 3600 * 10**9, 86_400 * 10**9
_WIDTHS = {
    _MINUTE: "minute",
    5 * _MINUTE: "5 minutes",
    15 * _MINUTE: "15 minutes",
    _HOUR: "hour",
    3 * _HOUR: "3 hours",
    12 * _HOUR: "12 hours",
    _DAY: "day",
    7 * _DAY: "week",
    30 * _DAY: "30 days",
    365 * _DAY: "365 days",
}
_MOST_BUCKETS = 64
_FEW = 10


@dataclass(frozen=True)
class Point:
    """One figure in one bucket."""

    start_ns: int
    value: float
    n: int
    """How many traces or scores it rests on."""
    interval: Interval | None = None
    failed: int = 0


@dataclass(frozen=True)
class Series:
    """One figure over time."""

    kind: Literal["volume", "errors", "latency", "cost", "score"]
    name: str
    points: list[Point]

    @property
    def n(self) -> int:
        return sum(point.n for point in self.points)

    @property
    def overall(self) -> float | None:
        """The figure for the whole period."""
        if not self.points:
            return None
        if self.kind == "volume":
            return self.n
        return sum(point.value * point.n for point in self.points) / self.n

    @property
    def extent(self) -> list[float]:
        """The values that its axis must hold. A few traces' wide interval may run off it."""
        firm = [point for point in self.points if point.n >= _FEW] or self.points
        ends = [end for point in firm for end in point.interval or ()]
        return [0, *ends, *(point.value for point in self.points)]


def bucket_width(period_ns: int) -> tuple[int, str]:
    """The shortest round width that cuts a period into few enough buckets, and its name."""
    width = next((each for each in _WIDTHS if period_ns <= each * _MOST_BUCKETS), max(_WIDTHS))
    return width, _WIDTHS[width]


def timeline(buckets: Sequence[TraceBucket]) -> list[Series]:
    """Volume, errors, latency and cost, then each score by name."""
    names = sorted({name for bucket in buckets for name in bucket.scores})
    return [
        Series("volume", "Traces", [Point(b.start_ns, b.count, b.count) for b in buckets]),
        Series("errors", "Errors", [_errors(bucket) for bucket in buckets]),
        Series("latency", "Mean latency", [_latency(bucket) for bucket in buckets]),
        Series("cost", "Mean cost", list(_costs(buckets))),
        *(Series("score", name, list(_scores(buckets, name))) for name in names),
    ]


def _errors(bucket: TraceBucket) -> Point:
    errors, n = bucket.errors, bucket.count
    return Point(bucket.start_ns, errors / n, n, share_interval(errors, n), errors)


def _latency(bucket: TraceBucket) -> Point:
    return _amount(bucket, bucket.count, bucket.mean_latency_ms, bucket.mean_square_latency)


def _costs(buckets: Sequence[TraceBucket]) -> Iterator[Point]:
    for bucket in buckets:
        if bucket.mean_cost_usd is not None:
            yield _amount(bucket, bucket.n_with_cost, bucket.mean_cost_usd, bucket.mean_square_cost)


def _amount(bucket: TraceBucket, n: int, mean: float, mean_square: float | None) -> Point:
    """The mean of something that can't be negative."""
    found = None if mean_square is None else interval_from_sums(n, mean, mean_square)
    return Point(bucket.start_ns, mean, n, found and (max(found[0], min(mean, 0)), found[1]))


def _scores(buckets: Sequence[TraceBucket], name: str) -> Iterator[Point]:
    totals = {bucket.start_ns: bucket.scores[name] for bucket in buckets if name in bucket.scores}
    # Squaring makes no score from 0 to 1 larger, so one bucket can show that the range is wider.
    is_unit = all(each.mean_square <= each.mean + 1e-9 for each in totals.values())
    for start_ns, each in totals.items():
        found = interval_from_sums(each.count, each.mean, each.mean_square, bounded=is_unit)
        yield Point(start_ns, each.mean, each.count, found, each.failed)
