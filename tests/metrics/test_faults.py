"""A metric or a task that misbehaves costs only its own score."""

import asyncio

import httpx
import pytest

from opengrade import ScoreResult, metric


def questions(count, **gold):
    return [{"id": str(n), "input": f"Question {n}?", **gold} for n in range(count)]


def test_a_lambda_around_an_async_metric_keeps_one_event_loop(og, endpoint):
    endpoint.reply = lambda request: {"score": 1}
    client = httpx.AsyncClient()

    async def check(sample):
        return (await client.post(endpoint.url, json={})).json()["score"]

    metrics = [metric(lambda sample: check(sample), name="check")]
    result = og.evaluate(dataset=questions(6), task=lambda item: "Yes.", metrics=metrics)
    assert [run.metric_errors for run in result.items] == [{}] * 6


def test_the_task_and_every_form_of_async_metric_share_one_loop(og):
    loops = set()

    async def note(value):
        loops.add(asyncio.get_running_loop())
        return value

    async def direct(sample):
        return await note(1)

    metrics = [
        direct,
        metric(lambda sample: note(1), name="wrapped", requires=["output"]),
        lambda dataset_item, task_outputs: note(ScoreResult("opik", 1)),
    ]
    result = og.evaluate(dataset=questions(3), task=lambda item: note("Yes."), metrics=metrics)
    assert result.metrics == {"direct": 1, "wrapped": 1, "opik": 1}
    assert len(loops) == 1


UNPRINTABLE_ERROR = """
import faulthandler, sys
from opengrade import evaluate

class ApiError(Exception):
    def __str__(self):
        return self.message  # never set

def app(item):
    if item.id == "2":
        faulthandler.dump_traceback_later(10, exit=True)
        raise ApiError
    return "Yes"

rows = [{"id": str(n), "input": f"Question {n}?", "expected_output": "Yes"} for n in range(5)]
result = evaluate(dataset=rows, task=app, metrics=["contains"], max_concurrency=int(sys.argv[1]))
assert result.metrics["contains"] == 0.8
"""


@pytest.mark.parametrize("concurrency", ["1", "4"])
def test_an_exception_that_cannot_be_printed_fails_only_its_item(python, concurrency):
    done = python("-c", UNPRINTABLE_ERROR, concurrency)
    assert done.returncode == 0, done.stderr


class Unprintable(Exception):
    def __str__(self):
        return self.message  # never set


@pytest.mark.parametrize("error", [Unprintable, asyncio.CancelledError])
def test_an_odd_exception_in_a_metric_fails_only_that_score(og, error):
    async def check(sample):
        if sample.item_id == "1":
            raise error
        return 1

    result = og.evaluate(dataset=questions(3), task=lambda item: "Yes.", metrics=[check])
    assert [run.scores["check"] for run in result.items] == [1, None, 1]
    assert error.__name__ in result.items[1].metric_errors["check"]


BACKTRACKING_PATTERN = r"""
import contextlib, faulthandler
from opengrade import evaluate

def app(item):
    faulthandler.dump_traceback_later(10, exit=True)
    return "Refunds are paid within five working days of the parcel reaching our warehouse!"

sentence = {"kind": "regex", "config": {"pattern": r"^(\w+\s?)+\.$"}}
with contextlib.suppress(ValueError):  # the pattern may be refused
    evaluate(dataset=[{"input": "Refunds?"}], task=app, metrics=[sentence], timeout=1)
"""


def test_a_pattern_that_backtracks_is_bound_by_the_timeout(python):
    done = python("-c", BACKTRACKING_PATTERN)
    assert done.returncode == 0, done.stderr


def test_a_search_that_does_not_end_is_an_error(og):
    pattern = {"kind": "regex", "config": {"pattern": "^(a|aa)+$"}}
    result = og.evaluate(dataset=questions(1), task=lambda item: "a" * 99 + "!", metrics=[pattern])
    assert "backtracks" in result.items[0].metric_errors["regex"]
