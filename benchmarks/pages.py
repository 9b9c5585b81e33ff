"""Each page's first and later answers, with 100,000 items in an experiment and a million spans.

A real server is started afresh for each page, so the first request finds nothing cached.
"""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.harness import Row, in_fresh_process, show
from opengrade.analysis.sheet import build_sheet
from opengrade.models import DatasetItemResponse, DatasetResponse, ExperimentResponse, Score, Span
from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID
from opengrade.models.base import new_id, now
from opengrade.models.runs import Run
from opengrade.models.scores import MetricSpec
from opengrade.results.stored import save_sheet
from opengrade.store import open_store

ITEMS, SPANS_AN_ITEM, GROUPS, BATCH = 100_000, 10, 10, 1000
METRICS = ("hit@3", "exact_match", "token_f1")
TARGET_MS = 300
SERVE = """
import os, pathlib, sys
from opengrade.server import serve
from opengrade.store import open_store
store = open_store(sys.argv[1] or None, home=pathlib.Path(os.environ["OPENGRADE_HOME"]))
serve(store, port=0, on_ready=lambda url: print(url, flush=True))
"""


class Large:
    """A baseline and a candidate, which are also a sweep, and one that is still running."""

    def __init__(self) -> None:
        random.seed(0)
        self.store = open_store(None, home=Path(os.environ["OPENGRADE_HOME"]))
        self.shared = {"project_id": self.store.ensure_project("p").id, "created_at": now()}
        self.items = [
            DatasetItemResponse(id=new_id(), input=f"question {n}", metadata={"area": n % GROUPS})
            for n in range(ITEMS)
        ]
        dataset = DatasetResponse(id=new_id(), name="large", **self.shared)
        self.dataset = self.store.save_dataset(dataset, self.items).id
        self.baseline = self._experiment("baseline", None)
        self.candidate = self._experiment("candidate", self.baseline)
        self.running = self._experiment("running", self.baseline, done=ITEMS * 9 // 10)
        for start in range(0, ITEMS, BATCH):
            spans = [span for n in range(start, start + BATCH) for span in self._spans(n)]
            self.store.write_spans(self.shared["project_id"], spans)

    def _experiment(self, name: str, baseline: str | None, done: int = ITEMS) -> str:
        experiment = ExperimentResponse(
            id=new_id(),
            name=name,
            dataset_id=self.dataset,
            model_config={"app": name, "sweep": "apps" if done == ITEMS else None},
            baseline_experiment_id=baseline,
            status="running",
            n_items=ITEMS,
            group_by="area",
            metrics=[MetricSpec(name=metric, kind="custom") for metric in METRICS],
            **self.shared,
        )
        self.store.create_experiment(experiment)
        runs = [self.run(n) for n in range(done)]
        self.store.write_runs(experiment.id, runs)
        if done == ITEMS:
            sheet = build_sheet(self.store.get_experiment(experiment.id), self.items, runs)
            save_sheet(self.store, sheet, {"status": "completed"})
        return experiment.id

    def run(self, n: int) -> Run:
        values = float(random.random() < 0.8), float(random.random() < 0.6), random.random()
        scores = {
            name: Score(value, "PASS" if value > 0.3 else "FAIL")
            for name, value in zip(METRICS, values, strict=True)
        }
        stage = "ok" if min(values) > 0.3 else "bad_answer" if values[0] else "not_retrieved"
        return Run(self.items[n].id, 0, scores, stage, output="answer", trace_id=f"{n:032x}")

    def _spans(self, n: int) -> Iterator[Span]:
        texts = {"input.value": self.items[n].input, "output.value": "answer"}
        bound = {EXPERIMENT_ID: self.candidate, DATASET_ITEM_ID: self.items[n].id}
        yield Span(f"{n:032x}", "root", None, "app", n, n + 99, texts | bound)
        for at in range(1, SPANS_AN_ITEM):
            yield Span(f"{n:032x}", f"{at:016x}", "root", "step", n + at, n + at + 1, texts)

    def pages(self) -> dict[str, str]:
        one = f"/experiments/{self.candidate}"
        two = f"/experiments/compare?baseline={self.baseline}&candidate={self.candidate}"
        return {
            "experiments": "/",
            "an experiment": one,
            "its last failures": f"{one}?show=failed&stage=bad_answer&page=9999",
            "an item": f"{one}?item={self.items[-1].id}",
            "a sweep": "/experiments/compare?sweep=apps",
            "two compared": two,
            "their 1,000th page": f"{two}&page=1000",
            "traces": "/traces?source=all&page=1000",
            "a search of traces": "/traces?source=all&q=nowhere",
            "a trace": f"/traces/{ITEMS // 2:032x}",
            "a dataset": f"/datasets/{self.dataset}?page=2000",
        }


@contextmanager
def fresh_server(uri: str = "") -> Iterator[httpx.Client]:
    server = subprocess.Popen([sys.executable, "-c", SERVE, uri], stdout=subprocess.PIPE, text=True)
    try:
        with httpx.Client(base_url=server.stdout.readline().strip(), trust_env=False) as client:
            client.get("/health")
            yield client
    finally:
        server.kill()
        server.wait()


def timed(client: httpx.Client, path: str) -> tuple[float, str]:
    start = time.perf_counter()
    text = client.get(path).raise_for_status().text
    return (time.perf_counter() - start) * 1e3, text


def follow(large: Large) -> dict[str, float]:
    """Ask every two seconds, as the page itself does, while more runs arrive."""
    with fresh_server() as client:
        start, taken, with_figures = time.perf_counter(), [], []
        while len(with_figures) < 10:
            ms, text = timed(client, f"/experiments/{large.running}")
            taken.append(ms)
            if "Where items were lost" in text:
                with_figures.append(time.perf_counter() - start)
            large.store.write_runs(large.running, [large.run(ITEMS - len(taken))])
            time.sleep(2)
        return {"slowest": max(taken), "seconds": with_figures[0]}


def measure() -> dict[str, object]:
    large, pages = Large(), {}
    for name, path in large.pages().items():
        with fresh_server() as client:
            (first, text), *later = (timed(client, path) for _ in range(4))
        if "data-live" in text and path != "/":  # the list always follows new runs
            raise RuntimeError(f"The page of {name} answered without its figures.")
        pages[name] = first, statistics.median(ms for ms, _ in later)
    return {"pages": pages, "running": follow(large)}


def run() -> list[Row]:
    found = in_fresh_process("pages", "measure")
    pages, running = found["pages"], found["running"]
    slowest = max(map(max, pages.values()))
    return [
        Row(
            "Pages with 100,000 items and a million spans (first request / later ones)",
            ", ".join(f"{name} {a:.0f} / {b:.0f} ms" for name, (a, b) in pages.items()),
            f"slowest {slowest:.0f} ms",
            f"under {TARGET_MS} ms",
            slowest < TARGET_MS,
        ),
        Row(
            "The page of a running experiment with 90,000 runs",
            f"progress at once, and figures after {running['seconds']:.1f} s",
            f"slowest answer {running['slowest']:.0f} ms",
            f"under {TARGET_MS} ms",
            running["slowest"] < TARGET_MS,
        ),
    ]


if __name__ == "__main__":
    show(run())
