"""A run gets the same scores live as when it is re-scored."""

import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from llama_index.core.llms import ChatMessage, ChatResponse
from pydantic import BaseModel

from opengrade import BaseMetric, ScoreResult, set_retrieval_documents
from tests.metrics.helpers import one_run, one_score, with_ids


class Reply:
    def __init__(self, **fields):
        vars(self).update(fields)


class Printable:
    def __str__(self):
        return "Paris"


class City(str, Enum):  # noqa: UP042  # its str() is "City.PARIS"
    PARIS = "Paris"


@dataclass
class Parts:
    parts: list

    @property
    def answer(self):
        return "".join(self.parts)


class Model(BaseModel):
    answer: str


class Same(BaseMetric):
    def score(self, output, reference):
        return ScoreResult(self.name, output == reference)


SHAPES = [
    Reply(answer="Paris", sources=["Rome"]),
    SimpleNamespace(text="Paris"),
    Printable(),
    City.PARIS,
    Parts(["Pa", "ris"]),
    Model(answer="Paris"),
    namedtuple("Result", "answer sources")("Paris", ["Rome"]),
    {"answer": City.PARIS},
    {"answer": Reply(text="Paris")},
    {"output": AIMessage("Paris")},
    {"messages": [HumanMessage("Rome?"), AIMessage("Paris")]},
    [HumanMessage("Rome?"), AIMessage("Paris")],
    AIMessage([{"type": "text", "text": "Paris"}]),
    ChatResponse(message=ChatMessage(content="Paris")),
]


def both_ways(og, rows, task, metrics):
    """Each run's scores, which must not depend on when they were made."""
    live = og.evaluate(dataset=rows, task=task, metrics=metrics, git=False)
    bare = og.evaluate(dataset=rows, task=task, metrics=[], git=False)
    og.evaluate_experiment("", metrics, experiment_id=bare.id, verbose=0)
    later = og.get_experiment(bare.id)
    assert later.metrics == live.metrics
    scores = [[run.scores.get(name) for name in live.metrics] for run in live.items]
    assert [[run.scores.get(name) for name in live.metrics] for run in later.items] == scores
    return scores


def numbered(n, **columns):
    return [{"input": str(number), **columns} for number in range(n)]


def test_the_answer_is_found_in_every_shape(og):
    rows = numbered(len(SHAPES), expected_output="Paris")
    metrics = ["exact_match", "token_f1", Same()]
    scores = both_ways(og, rows, lambda item: SHAPES[int(item.input)], metrics)
    assert scores == [[1, 1, 1]] * len(SHAPES)


@pytest.mark.parametrize(
    ("output", "label"),
    [(("Rome", ["Paris is big."]), "FAIL"), (Reply(said="Rome", seen="Paris"), "ERROR")],
)
def test_sources_are_not_searched_for_the_reference(og, output, label):
    assert one_score(og, "contains", output, expected_output="Paris").label == label


def test_an_objects_credentials_are_not_stored(og):
    result = og.evaluate(dataset=numbered(1), task=lambda item: Reply(text="a", api_key="4711"))
    assert og.get_experiment(result.id).items[0].output == {"text": "a", "api_key": "[hidden]"}


@pytest.mark.parametrize(
    ("output", "expected"),
    [({"city": "Paris"},) * 2, ({"answer": "[1]"},) * 2, ([{"n": 1}],) * 2, ("{}", {})],
)
def test_a_structure_matches_itself(og, output, expected):
    results = one_run(og, ["exact_match", "contains", "token_f1"], output, expected_output=expected)
    assert [score.value for score in results.values()] == [1, 1, 1]


def test_a_run_that_did_not_search_before_one_that_did_has_an_unknown_context(og):
    class Count(BaseMetric):
        def score(self, context):
            return ScoreResult(self.name, len(context))

    def count(dataset_item, task_outputs):
        return len(task_outputs["context"])

    def task(item):
        if item.input == "1":
            set_retrieval_documents(with_ids("a", "b"))
        return {"answer": "x"}

    assert both_ways(og, numbered(2), task, [Count(), count]) == [[None, None], [2, 2]]


def test_the_output_of_a_retrieval_run_is_its_documents_under_their_settled_ids(og):
    def retriever(query):
        return [{"id": "chunk", "text": "t", "metadata": {"source": query}}]

    def first_id(item, output):
        return int(output[0]["id"])

    rows = numbered(3, expected_doc_ids=["2"])
    live = og.evaluate_retrieval(dataset=rows, retriever=retriever, metrics=[first_id])
    og.evaluate_experiment("", [first_id], experiment_id=live.id, verbose=0)
    for result in (live, og.get_experiment(live.id)):
        assert [run.scores["first_id"] for run in result.items] == [0, 1, 2]


def test_one_result_is_not_taken_for_another_that_was_not_given(og):
    def quality(dataset_item, task_outputs):
        extra = [ScoreResult("style", 0.25)] if dataset_item["input"] == "0" else []
        return [ScoreResult("quality", 1), *extra]

    assert both_ways(og, numbered(2), lambda item: "x", [quality]) == [[1, 0.25], [1, None]]


@pytest.mark.parametrize("name", ["check", "cost_check"])
def test_a_crash_improves_no_result_whatever_its_scorer_is_called(og, name):
    def scorer(dataset_item, task_outputs):
        return [ScoreResult("quality", 1), ScoreResult("cost", 3)]

    scorer.__name__ = name
    scores = both_ways(og, numbered(2), lambda item: 1 / int(item.input), [scorer])
    assert scores == [[0, None], [1, 3]]


def test_a_scorer_that_changes_its_arguments_changes_nothing_else(og):
    class Drain(BaseMetric):
        def score(self, tags):
            return ScoreResult(self.name, tags.pop())

    def drain(dataset_item, task_outputs):
        return task_outputs["tags"].pop()

    metrics = [drain, Drain("first"), Drain("second")]
    assert both_ways(og, numbered(1), lambda item: {"tags": [1, 2]}, metrics) == [[2, 2, 2]]


@pytest.mark.parametrize("is_read_back", [False, True])
def test_a_note_on_one_score_reaches_no_other_run_or_experiment(og, is_read_back):
    def scores():
        rows = [{"input": "a", "expected_output": "a"}] * 2 + [{"input": "b"}, {"input": "c"}]
        result = og.evaluate(
            dataset=[{"id": str(n), **row} for n, row in enumerate(rows)],
            task=lambda item: item.input,
            metrics=["exact_match", lambda item, output: 0.5, lambda item, output: None],
        )
        result = og.get_experiment(result.experiment.id) if is_read_back else result
        return [score for run in result.items for score in run.results.values()]

    first = scores()
    for number, score in enumerate(first):
        score.metadata["note"] = number
    assert [score.metadata["note"] for score in first] == list(range(12))
    assert not any("note" in score.metadata for score in scores())


def test_a_note_on_a_score_in_the_manual_loop_stays_to_the_end(og):
    rows = [{"input": "a", "expected_output": "a"}]
    experiment = og.start_experiment(dataset=rows, metrics=[lambda item, output: True])
    with experiment.run(experiment.items()[0]) as run:
        run.log("a")
    run.results["metric_0"].metadata["note"] = "checked"
    assert experiment.finish().items[0].results["metric_0"].metadata == {"note": "checked"}


def test_a_metric_that_changes_the_gold_changes_nothing_else(og):
    def of_item(item, output):
        return item.metadata["numbers"].pop()

    def of_sample(sample):
        return sample.metadata["numbers"].pop()

    def of_row(dataset_item, task_outputs):
        return dataset_item["numbers"].pop()

    metrics = [of_item, of_sample, of_row, lambda sample: len(sample.metadata["numbers"])]
    assert both_ways(og, numbered(1, numbers=[5, 7]), lambda item: "x", metrics) == [[7, 7, 7, 2]]


def test_a_plain_run_loads_no_adapter_for_other_libraries():
    script = (
        "import sys, opengrade;"
        "opengrade.evaluate(dataset=[{'input': 'a'}], task=lambda item: 'a',"
        " metrics=['latency', lambda item, output: 1]);"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unwanted = {"foreign", "opik_style", "quotes", "alignment", "judged", "tokens", "schema"}
    assert {f"opengrade.metrics.{name}" for name in unwanted}.isdisjoint(loaded)
