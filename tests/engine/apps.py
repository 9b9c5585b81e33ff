"""Small datasets and tasks that the engine's tests share. Workers import them by name."""

import os
import signal
import time
from pathlib import Path

import opengrade


def rows(count, **more):
    return [
        {"id": f"q{n}", "input": f"question {n}", "expected_output": f"answer {n}", **more}
        for n in range(count)
    ]


def number(item):
    return int(item.input.split()[-1])


def answer(item):
    return f"answer {number(item)}"


def right_on(numbers):
    return lambda item: answer(item) if number(item) in numbers else "wrong"


def searching(item):
    opengrade.set_retrieval_documents([{"id": f"d{number(item) % 3}", "text": "text"}])
    opengrade.log_metrics({"seen": 1})
    opengrade.log_score("own", 0.5)
    return {"answer": answer(item), "unpicklable": lambda: None, "pid": os.getpid()}


def with_params(item, params):
    return answer(item) if number(item) < params["right"] else "wrong"


def kills_its_worker_once(item):
    marker = Path(item.metadata["marker"])
    if number(item) == 20 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.005)
    return answer(item)


def always_kills_its_worker(item):
    if number(item) in (7, 20):
        os.kill(os.getpid(), signal.SIGKILL)
    return answer(item)
