"""The pages of 100,000 production traces, from a real server on SQLite and on PostgreSQL.

The traces span four weeks. Each has a score from a metric, and every tenth has feedback.
"""

import os
import random
import statistics
import time
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Row, in_fresh_process, show
from benchmarks.pages import TARGET_MS, fresh_server, timed
from opengrade.models.traces import FEEDBACK, Span, TraceScore
from opengrade.store import open_store
from tests.store.servers import postgres_server

TRACES, BATCH, PERIOD_NS = 100_000, 2000, 28 * 86_400 * 10**9
PAGES = {
    "the list": "/traces",
    "its 1,000th page": "/traces?page=1000",
    "a user": "/traces?user=user-7",
    "thumbs down": f"/traces?failed={FEEDBACK}",
    "errors of a week": "/traces?errors=1&since=7d",
    "a search": "/traces?q=nowhere",
    "a trace": f"/traces/{TRACES // 2:032x}",
    "a session": "/traces/session?id=session-7",
    "charts of a day": "/traces/charts?since=1d",
    "charts of all": "/traces/charts",
    "charts of a search": "/traces/charts?q=word123",
    "what deleting a user takes": "/delete?user=user-7",
    "what a prune of nearly all takes": "/delete?before=1d",
}


def fill(uri: str) -> None:
    random.seed(0)
    first_ns = time.time_ns() - PERIOD_NS
    with closing(open_store(uri or None, home=Path(os.environ["OPENGRADE_HOME"]))) as store:
        project = store.ensure_project("p").id
        for start in range(0, TRACES, BATCH):
            numbers = range(start, start + BATCH)
            store.write_spans(project, [_span(n, first_ns) for n in numbers])
            scores = [_score(n, "groundedness") for n in numbers]
            store.write_trace_scores(project, scores + [_score(n, FEEDBACK) for n in numbers[::10]])


def _span(n: int, first_ns: int) -> Span:
    start = first_ns + n * (PERIOD_NS // TRACES)
    end, error = start + random.randrange(10**9), "Timeout" if n % 100 == 0 else None
    attributes = {"input.value": _words(10), "output.value": _words(40)}
    attributes |= {"user.id": f"user-{n % 1000}", "session.id": f"session-{n // 10}"}
    return Span(f"{n:032x}", "root", None, "app", start, end, attributes, error)


def _words(count: int) -> str:
    return " ".join(f"word{n}" for n in random.choices(range(5000), k=count))


def _score(n: int, name: str) -> TraceScore:
    return TraceScore(f"{n:032x}", name, float(random.random() < 0.9))


def measure(uri: str) -> dict[str, float]:
    """Each page's median of five answers, in milliseconds."""
    fill(uri)
    with fresh_server(uri) as client:
        return {
            name: statistics.median(timed(client, path)[0] for _ in range(5))
            for name, path in PAGES.items()
        }


def _row(database: str, uri: str) -> Row:
    pages = in_fresh_process("trace_pages", "measure", uri)
    slowest = max(pages.values())
    return Row(
        f"Any page, filter or search with 100,000 traces, on {database}",
        ", ".join(f"{name} {ms:.0f} ms" for name, ms in pages.items()),
        f"slowest {slowest:.0f} ms",
        f"under {TARGET_MS} ms",
        slowest < TARGET_MS,
    )


def run() -> list[Row]:
    with postgres_server() as new_database:
        return [_row("SQLite", ""), _row("PostgreSQL", new_database())]


if __name__ == "__main__":
    show(run())
