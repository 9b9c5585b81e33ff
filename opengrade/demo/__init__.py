"""`opengrade demo`: a chain, a query engine and a plain function over Python's own help text.

The questions and their gold topics are model-labelled.
"""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from opengrade.handle import Opengrade
from opengrade.models.errors import MissingExtraError

QUESTIONS = Path(__file__).with_name("questions.csv")
METRICS = ["hit@3", "mrr@3", "must_contain"]
_INTRODUCTION = """\
Opengrade demo: questions about Python, answered from the help text that ships with it.
The questions and their gold are model-labelled. There is no LLM, key or download: the answer
step is extractive, and quotes the sentences closest to the question."""


def run_demo(og: Opengrade, show: Callable[[str], object] = print) -> None:
    for module in ("langchain_core", "llama_index"):
        if find_spec(module) is None:
            raise MissingExtraError("The demo", "all")
    show(_INTRODUCTION)
    _compare_two_chains(og, show)
    _sweep_an_engine(og, show)
    _evaluate_a_function(og, show)
    _score_a_day(og, show)


def _compare_two_chains(og: Opengrade, show: Callable[[str], object]) -> None:
    from opengrade.demo.chain import build_chain

    show("\n1. A LangChain chain gains a reranker that keeps the shortest passages. Did it help?\n")
    baseline = og.evaluate(
        dataset=QUESTIONS,
        task=build_chain(),
        metrics=METRICS,
        name="bm25",
        params={"top_k": 3, "reranker": None},
        group_by="area",
    )
    og.client.experiments.set_alias("demo", baseline.id)
    candidate = og.evaluate(
        dataset=QUESTIONS,
        task=build_chain(rerank=True),
        metrics=METRICS,
        name="bm25+reranker",
        params={"top_k": 12, "reranker": "shortest_first"},
        baseline=baseline,
    )
    show(candidate.summary())


def _sweep_an_engine(og: Opengrade, show: Callable[[str], object]) -> None:
    from opengrade.demo.engine import build_engine

    show("\n2. A LlamaIndex query engine: which chunk size and how many passages?\n")
    sweep = og.sweep(
        dataset=QUESTIONS,
        task=lambda params: build_engine(**params),
        grid={"chunk_words": [15, 120], "top_k": [1, 3]},
        metrics=METRICS,
        name="chunking",
    )
    show(sweep.summary())


def _evaluate_a_function(og: Opengrade, show: Callable[[str], object]) -> None:
    from opengrade.demo.plain import PAGES, ask

    show("\n3. A plain function with a search of its own. Its documents are found in its prompt.\n")
    result = og.evaluate(
        dataset=QUESTIONS, task=ask, corpus=PAGES, metrics=METRICS, name="no-framework"
    )
    show(result.summary())


def _score_a_day(og: Opengrade, show: Callable[[str], object]) -> None:
    from opengrade.demo.day import record_a_day

    show("\n4. A made-up day in production, with no references. A replica loses its index.\n")
    with og.activate():
        ids = set(record_a_day(og.runtime, [item.input for item in og.load_dataset(QUESTIONS)]))
    day = [trace for trace in og.traces(since="1d", live=True) if trace.id in ids]
    show(og.score(day, metrics=["context_overlap"], name="a-day-in-production").summary())
