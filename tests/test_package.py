import subprocess
import sys
from pydoc_data.topics import topics

import opengrade
from opengrade.demo import QUESTIONS, run_demo

QUIET_RUN = """
import sys

events, hook = [], sys.excepthook
sys.addaudithook(lambda name, _: name.startswith("socket.") and events.append(name))
import opengrade

rows = [{"input": "q", "expected_doc_ids": ["a"]}]
result = opengrade.evaluate_retrieval(dataset=rows, retriever=lambda query: ["a"])
assert result.metrics["mrr"] == 1
heavy = "scipy numpy rich httpx alembic langchain_core llama_index fastapi opentelemetry"
assert not sys.modules.keys() & heavy.split(), sys.modules.keys() & heavy.split()
result.summary()
assert not {"socket.connect", "socket.getaddrinfo", "socket.sendto"}.intersection(events), events
assert sys.excepthook is hook
"""


def test_a_plain_run_makes_no_connection_and_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", QUIET_RUN], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_demos_gold_is_in_this_pythons_help():
    items = opengrade.load_dataset(QUESTIONS)
    assert len(items) >= 50
    assert {id_ for item in items for id_ in item.metadata["expected_doc_ids"]} <= topics.keys()


def test_the_demo_finds_the_harmful_reranker_and_ranks_a_sweep(og):
    shown = []
    run_demo(og, shown.append)
    text = "\n".join(shown)
    assert "extractive" in text
    assert "found, then dropped by shortest_first" in text
    assert og.compare("bm25+reranker", "alias:demo").metrics[0].status == "regression"
    assert len(og.client.experiments.list()) == 8
    assert 0 < len(og.traces(failed="context_overlap")) < len(og.traces(live=True)) == 240


def test_every_public_name_has_a_docstring():
    def is_described(name):
        text = getattr(opengrade, name).__doc__
        return text and not text.startswith(f"{name}(")  # what `dataclass` writes by itself

    assert [name for name in opengrade.__all__ if not is_described(name)] == []
