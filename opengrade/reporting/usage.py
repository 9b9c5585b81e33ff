"""What an experiment took in time, tokens and money. The judge's share is shown apart."""

from collections.abc import Iterable, Iterator

from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.experiments import JudgeUsage
from opengrade.reporting.blocks import Line
from opengrade.reporting.wording import count, number


def lines(sheet: ScoreSheet, baseline: ScoreSheet | None) -> Iterator[Line]:
    if app := _app(sheet):
        before = baseline and _app(baseline)
        yield Line(f"App: {app}." + (f" Baseline: {before}." if before else ""))
    yield from replayed([sheet])
    if (judge := sheet.experiment.judge_usage) and (judge.calls or judge.cached):
        yield Line(f"Judge: {describe_usage(judge)}.")
    earlier = baseline.experiment.experiment_metrics if baseline else {}
    logged = [
        f"{key} {number(value)}" + (f" (was {number(earlier[key])})" if key in earlier else "")
        for key, value in sheet.experiment.experiment_metrics.items()
        if not key.startswith("opengrade.")
    ]
    if logged:
        yield Line(f"Logged: {', '.join(logged)}.")


def replayed(sheets: Iterable[ScoreSheet]) -> Iterator[Line]:
    """How many of the app's calls `cache=True` answered, if it was on."""
    metrics = [sheet.experiment.experiment_metrics for sheet in sheets]
    if not (cached := [found for found in metrics if "opengrade.replayed_calls" in found]):
        return
    saved = round(sum(found["opengrade.replayed_calls"] for found in cached))
    sent = round(sum(found.get("opengrade.sent_calls", 0) for found in cached))
    how = ", with the latency and cost of the real ones" if saved else ""
    yield Line(f"Cache: {saved:,} of {count(saved + sent, 'call')} replayed{how}.")


def duration(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.1f} s"
    if milliseconds < 0.1:
        return "<0.1 ms"
    return f"{milliseconds:.{0 if milliseconds >= 10 else 1}f} ms"


def describe_usage(usage: JudgeUsage) -> str:
    """A model's calls, tokens and cost, as a phrase."""
    return ", ".join(_judge(usage))


def _app(sheet: ScoreSheet) -> str:
    metrics, facts = sheet.experiment.experiment_metrics, []
    for name in ("p50", "p95"):
        if (latency := metrics.get(f"opengrade.latency_{name}_ms")) is not None:
            facts.append(f"{name} {duration(latency)}")
    if "total_tokens" in sheet.totals:
        facts.append(count(round(sheet.totals["total_tokens"]), "token"))
    if "cost_usd" in sheet.totals:
        facts.append(dollars(sheet.totals["cost_usd"]))
    return ", ".join(facts)


def _judge(usage: JudgeUsage) -> Iterator[str]:
    yield count(usage.calls, "call")
    if usage.cached:
        yield f"{usage.cached:,} from the cache"
    if usage.calls:
        known = [n for n in (usage.prompt_tokens, usage.completion_tokens) if n is not None]
        yield count(sum(known), "token") if known else "tokens unknown"
        yield "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)


def dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 0.1 or not amount else 4 if amount >= 0.0001 else 6}f}"
