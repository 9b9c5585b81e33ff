"""Long jobs that write down each paid call. The arguments are a job's name and the judge's URL.

Every one may be repeated until it ends. While the file `full` exists, SQLite can't write.
"""

import json
import sqlite3
import sys
import time
import zlib
from pathlib import Path

from sqlalchemy import Engine, event

import opengrade
from opengrade import BaseMetric, Judge, Opengrade, ScoreResult
from opengrade.store import open_store
from tests.synthesis.scripted import handbook

N_ITEMS, THREADS = 60, 2
ROWS = [
    {"id": f"q{n}", "input": f"Question {n}?", "expected_output": "Yes", "expected_doc_ids": ["d0"]}
    for n in range(N_ITEMS)
]


def pay(*what, seconds=0.06):
    """Take some time, note the call, and return a number that depends on it alone."""
    time.sleep(seconds)
    with Path("paid").open("a") as bill:
        bill.write(json.dumps([time.time(), str(what)]) + "\n")
    return zlib.crc32(str(what).encode()) // 7


def app(item, params=None):
    number = pay("app", item.id, params)
    opengrade.set_retrieval_documents([{"id": f"d{number % 2}", "text": "Refunds take a week."}])
    if number % 13 == 0:
        return {"answer": "Yes", "sources": []}
    return "Yes" if number % 3 else "No"


def tone(item, output):
    return pay("tone", item.id, output, seconds=0.02) % 5 / 4


class Style(BaseMetric):
    def score(self, input, output, **_):
        number = pay("style", input, output, seconds=0.04)
        return [ScoreResult("brevity", number % 2), ScoreResult("clarity", number % 3 / 2)]


def essentials(og, experiment):
    stored = og.get_experiment(experiment)
    runs = [(r.item.id, r.output, r.error, r.scores, r.diagnosis) for r in stored.items]
    return stored.status, stored.metrics, sorted(stored.experiment.notes), runs


def evaluate(og):
    setup = {"name": "x", "resume": True, "max_concurrency": THREADS}
    metrics = ["contains", "hit@1", tone, Style(name="style")]
    return essentials(og, og.evaluate(dataset=ROWS, task=app, metrics=metrics, **setup).id)


def sweep(og):
    setup = {"name": "x", "resume": True, "max_concurrency": THREADS, "grid": {"k": [1, 2, 3]}}
    og.sweep(dataset=ROWS[:20], task=lambda i, p: app(i, p["k"]), metrics=["hit@1"], **setup)
    stored = sorted(og.client.experiments.list(), key=lambda experiment: experiment.name)
    return [essentials(og, experiment.id) for experiment in stored]


def rescore(og):
    og.evaluate(dataset=ROWS, task=lambda item: item.input, metrics=[], name="x", resume=True)
    metrics = ["contains", tone, Style(name="style")]
    og.evaluate_experiment("x", metrics, scoring_threads=THREADS, verbose=0, resume=True)
    return essentials(og, "x")


def score(og):
    log = [row | {"answer": f"Answer {row['id']}."} for row in ROWS]
    setup = {"name": "x", "resume": True, "max_concurrency": THREADS}
    return essentials(og, og.score(log, metrics=["correctness", tone], **setup).id)


def generate(og):
    items = og.generate_dataset(handbook(30), n=40)
    return [(item.input, item.expected_output) for item in items]


def refuse_while_full(cursor, statement, *_):
    if statement == "BEGIN IMMEDIATE" and Path("full").exists():
        error = sqlite3.OperationalError("database or disk is full")
        error.sqlite_errorname = "SQLITE_FULL"
        raise error


if __name__ == "__main__":
    event.listen(Engine, "do_execute", refuse_while_full)
    open_store.__kwdefaults__["timeout"] = 0.4
    judge = Judge("small", base_url=sys.argv[2], api_key="none", max_concurrency=THREADS)
    Path("result").write_text(json.dumps(globals()[sys.argv[1]](Opengrade(judge=judge))))
