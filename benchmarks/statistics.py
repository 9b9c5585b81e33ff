"""False alarms, coverage and power of the statistics, in seeded simulations."""

from benchmarks.harness import Row, show
from benchmarks.simulation import (
    KINDS,
    best_stopped,
    false_winners,
    sampling_error,
    simulate,
    sweep_false_alarms,
)

SIZES = (10, 30, 100, 1000)
CORRELATIONS = (0.0, 0.7)
TRIALS = 2000
SWEEP_SIZES = (10, 100)
SWEEP_TRIALS = 500
STOPPING_TRIALS = 300


def run() -> list[Row]:
    rows = [_kind(kind, n) for kind in KINDS for n in SIZES]
    rows += [_sweep(kind, n) for kind in KINDS for n in SWEEP_SIZES]
    return rows + [row(kind) for row in (_stopping, _winners) for kind in KINDS]


def _kind(kind: str, n: int) -> Row:
    """Each figure is the worst over the kind's settings."""
    found = [simulate(shape, n, rho, TRIALS) for shape in KINDS[kind] for rho in CORRELATIONS]
    alarms = max(rates.false_alarms for rates in found)
    mean, delta = min(r.mean_covered for r in found), min(r.delta_covered for r in found)
    lost = max(rates.reference_power - rates.power for rates in found)
    floor = 0.93
    return Row(
        f"Statistics: {kind} scores, {n:,} items",
        f"intervals cover {mean:.1%} of means and {delta:.1%} of changes",
        f"{alarms:.1%} false alarms, {100 * lost:.1f} points of power lost",
        f"5% within sampling error, {floor:.0%} covered, 3 points",
        alarms <= 0.05 + sampling_error(0.05, TRIALS)
        and min(mean, delta) >= floor
        and lost <= 0.03,
    )


def _sweep(kind: str, n: int) -> Row:
    shape = KINDS[kind][2 if kind == "pass/fail" else 0]
    from_best, from_baseline = sweep_false_alarms(shape, n, SWEEP_TRIALS)
    worst = max(from_best, from_baseline)
    return Row(
        f"A sweep of 12 equal runs: {kind} scores, {n:,} items",
        f"one out of the tie in {from_best:.1%}, any unlike the baseline in {from_baseline:.1%}",
        f"{worst:.1%} false alarms",
        "5% within sampling error",
        worst <= 0.05 + sampling_error(0.05, SWEEP_TRIALS),
    )


def _stopping(kind: str) -> Row:
    """The worst of 2 and 8 runs, of which the best is level with the rest or just ahead."""
    shape = KINDS[kind][2 if kind == "pass/fail" else 0]
    equal, close = (
        max(best_stopped(shape, runs, lead, STOPPING_TRIALS) for runs in (2, 8))
        for lead in (0, 0.05)
    )
    return Row(
        f"Stopping early: {kind} scores, 500 items",
        f"the best is stopped in {equal:.1%} among equal runs, {close:.1%} among close ones",
        f"{max(equal, close):.1%}",
        "5%",
        max(equal, close) <= 0.05,
    )


def _winners(kind: str) -> Row:
    """Two runs are the hardest case: with more, a winner must beat them all."""
    shape = KINDS[kind][2 if kind == "pass/fail" else 0]
    whole, early = (false_winners(shape, 2, 200, TRIALS, stops) for stops in (False, True))
    return Row(
        f"A sweep of 2 equal runs: {kind} scores, 200 items",
        f"a clear winner in {whole:.1%}, and with early_stop in {early:.1%}",
        f"{max(whole, early):.1%}",
        "5%",
        max(whole, early) <= 0.05,
    )


if __name__ == "__main__":
    show(run())
