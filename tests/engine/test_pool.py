"""The pool that tasks, metrics and judges run on."""

import random
import threading
import time
from queue import SimpleQueue

import pytest

from opengrade.concurrency.pool import Pool


def test_a_hung_job_gives_up_its_place_and_its_late_result():
    started, release, finished = threading.Event(), threading.Event(), SimpleQueue()

    def hang():
        started.set()
        release.wait(10)

    pool = Pool(1, lambda job: job(), lambda job, outcome: finished.put(outcome))
    pool.submit(hang, lambda: 1 / 0, lambda: "next")
    started.wait(10)
    assert pool.running() == [hang]
    assert pool.abandon(hang)
    release.set()
    assert isinstance(finished.get(timeout=10), ZeroDivisionError)
    assert finished.get(timeout=10) == "next"
    assert pool.close() == []
    assert finished.empty()
    assert not pool.submit(hang)


@pytest.mark.parametrize("seed", range(5))
def test_every_job_ends_exactly_once(seed):
    rng, ended = random.Random(seed), SimpleQueue()
    jobs = [(number, rng.random() / 2000) for number in range(300)]
    pool = Pool(4, lambda job: time.sleep(job[1]), lambda job, outcome: ended.put(job))
    pool.submit(*jobs)
    while ended.qsize() < 200:
        for job in pool.running():
            if rng.random() < 0.3 and pool.abandon(job):
                ended.put(job)
        time.sleep(0.0002)
    for job in pool.close():
        ended.put(job)
    assert sorted(ended.get(timeout=10) for _ in jobs) == jobs
    assert ended.empty()
