"""What traces take to keep, to find and to upgrade.

`python -m benchmarks.traces 1000` upgrades a store of 1,000 MB in place of 100.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, in_fresh_process, show
from opengrade import Opengrade
from opengrade.models import attributes as names
from opengrade.models.traces import Span, TraceFilter, TraceScore
from opengrade.store import open_store
from tests.store.old_store import PROJECT, prose, spans_of, write_old_store

N_TRACES = 100_000
MINUTE_NS = 60 * 10**9
OLD_TRACE_BYTES = 27_000


def _file() -> Path:
    return Path(os.environ["OPENGRADE_HOME"]) / "opengrade.db"


def _bytes_added(og: Opengrade, work: Callable[[], object]) -> int:
    def size() -> int:
        assert og.flush(60_000)
        og.runtime.store.database.empty_log()
        return _file().stat().st_size

    before = size()
    work()
    return size() - before


def stored_bytes() -> dict[str, float]:
    """Bytes over distinct text. The text is random, so compressing it gains little by itself."""
    from langchain_core.documents import Document
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough

    class Search(BaseRetriever):
        def _get_relevant_documents(self, query: str) -> list[Document]:
            return [Document(prose(f"{query}{n}", 600), id=f"{query}-{n}") for n in range(5)]

    model = FakeListChatModel(responses=["Yes."])
    context = Search() | (lambda found: "\n".join(page.page_content for page in found))
    inputs = {"context": context, "question": RunnablePassthrough()}
    chain = inputs | ChatPromptTemplate.from_template("{context}\n{question}") | model

    def agent(turns: int, item: object) -> str:
        messages = [("user", "Begin.")]
        for turn in range(turns):
            messages += [model.invoke(messages), ("user", prose(f"{turns} {turn}", 8000))]
        return "Done."

    og = Opengrade()
    og.instrument()
    added = _bytes_added(og, lambda: [chain.invoke(f"Question {n}?") for n in range(300)])
    ratios = {"a chain": added / (300 * 5 * 600)}
    for turns in (25, 100):
        task = partial(agent, turns)
        run = partial(og.evaluate, dataset=[{"input": "Begin."}], task=task, metrics=[])
        ratios[f"an agent's item of {turns} turns"] = _bytes_added(og, run) / (turns * 8000)
    return ratios


def _production_trace(n: int, text: str) -> Span:
    at = random.randrange(len(text) - 600)
    attributes = {
        names.INPUT: text[at : at + 80],
        names.OUTPUT: text[at + 80 : at + 580],
        names.USER_ID: f"user {n % 5000}",
        names.SESSION_ID: f"session {n // 4}",
    }
    error = "TimeoutError" if n % 100 == 0 else None
    start = n * MINUTE_NS
    return Span(f"{n:032x}", "1", None, "ask", start, start + 10**9, attributes, error)


def read_milliseconds(uri: str | None = None) -> dict[str, float]:
    """Each trace has an answer of 500 characters and a score, and one in ten has feedback."""
    store, text = open_store(uri, home=_file().parent), prose(0, 10**6)
    project = store.ensure_project("p").id
    for start in range(0, N_TRACES, 2000):
        spans = [_production_trace(n, text) for n in range(start, start + 2000)]
        scores = [TraceScore(s.trace_id, "grounded", float(random.random() > 0.1)) for s in spans]
        scores += [TraceScore(s.trace_id, "user_feedback", 0.0) for s in spans[::10]]
        store.write_spans(project, spans)
        store.write_trace_scores(project, scores)

    def listing(**where: object) -> Callable[[], object]:
        return partial(store.list_traces, project, TraceFilter(live=True, **where))

    reads = {
        "the last page": partial(store.list_traces, project, offset=N_TRACES - 100),
        "a user": listing(user_id="user 7"),
        "a session": listing(session_id="session 7"),
        "a failed score": listing(failed="grounded"),
        "errors": listing(has_error=True),
        "a search that finds nothing": listing(search="each refund"),
        "new arrivals": partial(store.list_arrivals, project, N_TRACES - 1000),
        "a chart of all": partial(store.trace_buckets, project, 1440 * MINUTE_NS),
    }
    return {name: min(_milliseconds(read) for _ in range(3)) for name, read in reads.items()}


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def upgrade(megabytes: int) -> dict[str, float]:
    """Kill the upgrade once it has shown progress, then time a whole one and check every trace."""
    file, count = _file(), megabytes * 10**6 // OLD_TRACE_BYTES
    write_old_store(f"sqlite:///{file}", count)
    before = file.stat().st_size
    code = (
        "import opengrade.store.sql.upgrade_safety as safety; safety._QUIET_SECONDS = 0;"
        "import opengrade; opengrade.traces()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as first_try:
        assert b"Upgrading" in first_try.stderr.readline()
        first_try.kill()
    assert first_try.returncode == -signal.SIGKILL
    start = time.perf_counter()
    store = open_store(None, home=file.parent)
    seconds = time.perf_counter() - start
    assert store.count_traces(PROJECT) == count
    assert all(store.get_traces([f"{n:032x}"])[0].spans == spans_of(n) for n in range(count))
    return {"before": before / 1e6, "after": file.stat().st_size / 1e6, "seconds": seconds}


def run(megabytes: int = 100) -> list[Row]:
    ratios = in_fresh_process("traces", "stored_bytes")
    reads = in_fresh_process("traces", "read_milliseconds")
    moved = in_fresh_process("traces", "upgrade", megabytes)
    return [
        Row(
            "Bytes stored for a trace, against its distinct text",
            ", ".join(f"{name} {ratio:.2f}x" for name, ratio in ratios.items()),
            f"at most {max(ratios.values()):.2f}x",
            "2x or less",
            max(ratios.values()) <= 2,
        ),
        Row(
            "Filters, search and charts with 100,000 traces",
            ", ".join(f"{name} {ms:.0f} ms" for name, ms in reads.items()),
            f"slowest {max(reads.values()):.0f} ms",
            "under 300 ms",
            max(reads.values()) < 300,
        ),
        Row(
            "Upgrading a store of format 0001, after a kill midway",
            "{before:.0f} MB to {after:.0f} MB in {seconds:.1f} s".format(**moved),
            "every span kept",
            "whole",
            met=True,
        ),
    ]


if __name__ == "__main__":
    show(run(*map(int, sys.argv[1:])))
