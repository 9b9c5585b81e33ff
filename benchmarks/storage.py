"""Writing to the store, and the reads behind a page, with 100,000 items and a million spans."""

import os
import random
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Row, in_fresh_process, show
from opengrade.models import DatasetItemResponse, DatasetResponse, ExperimentResponse, Score, Span
from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID
from opengrade.models.base import new_id, now
from opengrade.models.plain import digest
from opengrade.models.runs import Run
from opengrade.models.traces import TraceFilter
from opengrade.store import open_store

BATCH = 512
METRICS = ("exact_match", "contains", "token_f1")


class Filled:
    """A store with one experiment of `count` items. `seconds` is the CPU that the store used."""

    def __init__(self, count: int, spans_per_item: int) -> None:
        self.store = store = open_store(None, home=Path(os.environ["OPENGRADE_HOME"]))
        self.project, self.dataset, self.experiment = (
            store.ensure_project("p").id,
            new_id(),
            new_id(),
        )
        self.seconds = 0.0
        self.items = [
            DatasetItemResponse(id=digest(n), input=f"question {n}") for n in range(count)
        ]
        self.traces = [f"{n // 10 << 80 | random.getrandbits(80):032x}" for n in range(count)]
        shared = {"project_id": self.project, "name": "benchmark", "created_at": now()}
        self._time(store.save_dataset, DatasetResponse(id=self.dataset, **shared), self.items)
        experiment = ExperimentResponse(id=self.experiment, dataset_id=self.dataset, **shared)
        store.create_experiment(experiment)
        self.template = experiment
        for start in range(0, count, BATCH):
            batch = range(start, min(start + BATCH, count))
            self._time(store.write_runs, self.experiment, [self._run(n) for n in batch])
            spans = [self._span(n, at) for n in batch for at in range(spans_per_item)]
            self._time(store.write_spans, self.project, spans)

    def _time(self, write: Callable[..., object], *arguments: object) -> None:
        start = time.process_time()
        write(*arguments)
        self.seconds += time.process_time() - start

    def _run(self, n: int) -> Run:
        scores = {name: Score(1.0, "PASS") for name in METRICS}
        return Run(self.items[n].id, 0, scores, "ok", output="answer", trace_id=self.traces[n])

    def _span(self, n: int, at: int) -> Span:
        attributes = {"input.value": self.items[n].input, "output.value": "answer"}
        if not at:
            attributes |= {EXPERIMENT_ID: self.experiment, DATASET_ITEM_ID: self.items[n].id}
        parent = f"{1:016x}" if at else None
        return Span(self.traces[n], f"{at + 1:016x}", parent, "step", n, n + 1, attributes)


def write_microseconds(count: int) -> float:
    return Filled(count, 1).seconds / count * 1e6


def read_milliseconds() -> dict[str, float]:
    filled = Filled(100_000, 10)
    store, project = filled.store, filled.project
    for _ in range(1000):
        store.create_experiment(filled.template.model_copy(update={"id": new_id()}))
    ids = [item.id for item in random.sample(filled.items, 100)]
    reads: dict[str, Callable[[], object]] = {
        "a page of traces": lambda: store.list_traces(project, offset=50_000),
        "a search of all traces": lambda: store.list_traces(project, TraceFilter(search="none")),
        "100 traces": lambda: store.get_traces(random.sample(filled.traces, 100)),
        "a run's traces": lambda: store.bound_traces(filled.experiment, ids[0]),
        "1,000 experiments": lambda: store.list_experiments(project),
        "100 items": lambda: store.get_items(filled.dataset, ids),
        "100 runs": lambda: store.get_runs(filled.experiment, ids),
        "the count of runs": lambda: store.count_runs(filled.experiment),
    }
    taken = {}
    for name, read in reads.items():
        start = time.perf_counter()
        read()
        taken[name] = (time.perf_counter() - start) * 1e3
    return taken


def run() -> list[Row]:
    small, large = (in_fresh_process("storage", "write_microseconds", n) for n in (10**4, 10**5))
    reads = in_fresh_process("storage", "read_milliseconds")
    return [
        Row(
            "Storing an item, its run and its root span",
            f"{small:.0f} µs of CPU at 10,000 items, {large:.0f} µs at 100,000",
            f"{large / small:.2f}x an item",
            "no worse",
            large <= small,
        ),
        Row(
            "Store reads with 100,000 items and a million spans",
            ", ".join(f"{name} {ms:.0f} ms" for name, ms in reads.items()),
            f"slowest {max(reads.values()):.0f} ms",
            "under 300 ms",
            max(reads.values()) < 300,
        ),
    ]


if __name__ == "__main__":
    show(run())
