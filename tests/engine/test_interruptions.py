"""Each long job, cut short at random points by kills and outages, and then resumed.

Set INTERRUPTION_SEEDS to a number to try that many.
"""

import json
import os
import random
import subprocess
import sys
import threading
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.provider import Endpoint
from tests.synthesis.scripted import good_reply

ROOT = Path(__file__).parents[2]
SEEDS = range(int(os.environ.get("INTERRUPTION_SEEDS", "1")))
JOBS = ["evaluate", "sweep", "rescore", "score", "generate"]
IN_FLIGHT = 8
"""The most calls that a job here has under way, to its app, its metrics and its judge."""


class Job:
    """One job in a folder of its own, with the bill of all its attempts."""

    def __init__(self, name, folder, endpoint):
        self.name, self.folder, self.endpoint = name, folder, endpoint
        self.bill = folder / "paid"
        folder.mkdir(parents=True)
        self.bill.touch()
        endpoint.reply = self.reply

    def reply(self, request):
        time.sleep(0.06)
        with self.bill.open("a") as bill:
            call = zlib.crc32(json.dumps(request["messages"]).encode())
            bill.write(json.dumps([time.time(), call]) + "\n")
        if self.name == "generate":
            return self.endpoint.completion(json.dumps(good_reply(request)))
        return self.endpoint.approval(request)

    def paid(self):
        """The time and the identity of each paid call."""
        return [json.loads(line) for line in self.bill.read_text().split("\n")[:-1]]

    def start(self):
        command = [sys.executable, "-m", "tests.engine.interrupted_jobs", self.name]
        env = os.environ | {"OPENGRADE_HOME": str(self.folder / "home"), "PYTHONPATH": str(ROOT)}
        output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, self.endpoint.url], cwd=self.folder, env=env, **output)

    def finish(self):
        with self.start() as process:
            errors = process.communicate(timeout=120)[1]
        assert process.returncode == 0, errors
        return json.loads((self.folder / "result").read_text())

    def interrupt(self, how, after_calls, seconds):
        """Run until that many calls are paid for in all. Returns the time of a kill.

        An outage lasts for `seconds`, which may be longer than the job waits.
        """
        with self.start() as process:
            while process.poll() is None and len(self.paid()) < after_calls:
                time.sleep(0.03)
            if how == "kill":
                process.kill()
            else:
                (self.folder / "full").touch()
            ended = time.time()
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            (self.folder / "full").unlink(missing_ok=True)
            errors = process.communicate(timeout=120)[1]
        assert how == "kill" or process.returncode == 0 or "disk is full" in errors, errors
        return ended if how == "kill" else None


@pytest.mark.parametrize("seed", SEEDS)
def test_a_resumed_job_gives_the_same_result_and_repeats_little(seed, tmp_path):
    with ThreadPoolExecutor(len(JOBS)) as pool:  # side by side, since they mostly sleep
        for done in [pool.submit(check_job, name, seed, tmp_path / name) for name in JOBS]:
            done.result()


def check_job(name, seed, folder):
    with Endpoint() as endpoint:
        threading.Thread(target=endpoint.serve_forever, args=(0.05,), daemon=True).start()
        try:
            compare_with_whole(name, seed, folder, endpoint)
        finally:
            endpoint.shutdown()


def compare_with_whole(name, seed, folder, endpoint):
    whole = Job(name, folder / "whole", endpoint)
    expected, n_calls = whole.finish(), len(whole.paid())

    chance, job = random.Random(f"{name} {seed}"), Job(name, folder / "cut", endpoint)
    points = sorted(chance.sample(range(1, n_calls), 2))
    ways, seconds = chance.sample(["kill", "outage"], 2), chance.uniform(0.2, 3)
    ends = [job.interrupt(how, point, seconds) for how, point in zip(ways, points, strict=True)]
    assert job.finish() == expected, name

    times = defaultdict(list)
    for when, call in job.paid():
        times[call].append(when)
    wasted = [when for each in times.values() for when in each[:-1]]
    [killed_at] = filter(None, ends)
    assert len([when for when in wasted if abs(when - killed_at) > 1]) <= IN_FLIGHT, name
    assert len(times) == n_calls, name
