"""Scoring stored traces, and how often the monitor's test is wrong."""

import time

import numpy as np

from benchmarks.harness import Row, in_fresh_process, show
from opengrade import Opengrade
from opengrade.monitoring.check import run_check
from opengrade.monitoring.scoring import Watch
from tests.production.support import traffic
from tests.production.test_rises import has_false_alert, is_caught

N_TRACES = 5000
METRICS = ["context_overlap"]


def traces_a_second() -> dict[str, float]:
    """From the store back to the store. Each trace has a root, a search and a model call."""
    og = Opengrade(quiet=True)
    traffic(og, 10)
    og.score(og.traces(), metrics=METRICS)
    run_check(og.runtime, Watch(metrics=METRICS), print)
    works = {
        "monitor": lambda: run_check(og.runtime, Watch(metrics=METRICS), print),
        "og.score": lambda: og.score(og.traces(N_TRACES), metrics=METRICS),
    }
    traffic(og, N_TRACES)
    rates = {}
    for name, work in works.items():
        start = time.perf_counter()
        work()
        rates[name] = N_TRACES / (time.perf_counter() - start)
    return rates


def alert_rates() -> dict[str, float]:
    """Shares of 100 months at each of two steady rates, and of 1,000 rises after 1,000 traces."""
    random = np.random.default_rng(1)
    months = [has_false_alert(random, *load) for load in [(0.02, 20), (0.3, 500)] * 100]
    rises = [is_caught(random, 1000, 200) for _ in range(1000)]
    return {"false": sum(months) / len(months), "caught": sum(rises) / len(rises)}


def run() -> list[Row]:
    rates = in_fresh_process("production", "traces_a_second")
    alerts = in_fresh_process("production", "alert_rates")
    return [
        Row(
            "Scoring stored traces with a free metric",
            ", ".join(f"{name} {rate:,.0f} a second" for name, rate in rates.items()),
            f"at least {min(rates.values()):,.0f} a second",
            "1,000 a second",
            min(rates.values()) >= 1000,
        ),
        Row(
            "Months with a false alert, and rises from 2% to 15% caught within 200 traces",
            "{false:.1%} of months, {caught:.1%} of rises".format(**alerts),
            "simulated",
            "at most 5%, at least 90%",
            alerts["false"] <= 0.05 and alerts["caught"] >= 0.9,
        ),
    ]


if __name__ == "__main__":
    show(run())
