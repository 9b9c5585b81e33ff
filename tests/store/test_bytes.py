"""What a trace costs to keep."""

import json
import random
import sqlite3
import string
from contextlib import closing

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough

from opengrade.store import packing
from tests.store.records import span


def prose(seed, length):
    """Text that repeats nothing."""
    return "".join(random.Random(seed).choices(string.ascii_letters + " " * 10, k=length))


@pytest.fixture
def bytes_added_by(og, home):
    """How much the home folder grows while a function runs, not counting SQLite's log."""

    def size():
        assert og.flush(60_000)
        with closing(sqlite3.connect(home / "opengrade.db")) as store:
            query = "select page_count * page_size from pragma_page_count, pragma_page_size"
            (database,) = store.execute(query).fetchone()
        others = [path for path in home.rglob("*") if not path.name.startswith("opengrade.db")]
        return database + sum(path.stat().st_size for path in others if path.is_file())

    def measure(work):
        before = size()
        work()
        return size() - before

    with og.span("opens the store"):
        pass
    return measure


def test_a_trace_takes_at_most_twice_the_bytes_of_its_distinct_text(og, bytes_added_by):
    class Search(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(prose(f"{query}{n}", 2000), id=f"{query}-{n}") for n in range(5)]

    context = Search() | (lambda found: "\n".join(page.page_content for page in found))
    chain = (
        {"context": context, "question": RunnablePassthrough()}
        | ChatPromptTemplate.from_template("{context}\n{question}")
        | FakeListChatModel(responses=["Yes."])
    )
    og.instrument()
    added = bytes_added_by(lambda: [chain.invoke(f"Question {n}?") for n in range(50)])
    assert len(og.traces()) == 51
    assert added / 50 <= 2 * 5 * 2000


def test_the_bytes_of_an_agents_trace_grow_in_line_with_its_turns(og, bytes_added_by):
    model = FakeListChatModel(responses=["Let me search again."])

    def agent(item):
        messages = [("user", item.input)]
        for turn in range(item.metadata["turn_count"]):
            messages += [model.invoke(messages), ("user", prose(f"{item.input}{turn}", 8000))]
        return "Done."

    def size(count):
        rows = [{"input": f"Take {count} turns.", "turn_count": count}]
        return bytes_added_by(lambda: og.evaluate(dataset=rows, task=agent, metrics=[]))

    assert size(50) < 7.5 * size(10)


def test_spans_that_arrive_one_by_one_still_keep_each_text_once(og, bytes_added_by, monkeypatch):
    monkeypatch.setattr(packing, "BLOCK_BYTES", 2**19)
    turns, written = [prose(n, 8000) for n in range(30)], []

    def agent():
        for n in range(len(turns)):
            prompt = {"input.value": json.dumps(turns[: n + 1])}
            for each in (
                span("t", f"tool {n}", start=2 * n),
                span("t", f"{n}", start=2 * n + 1, attributes=prompt),
            ):
                og.runtime.store.write_spans(og.get_project().id, [each])
                written.append(each)

    assert bytes_added_by(agent) <= 2 * len("".join(turns))
    assert og.runtime.store.get_traces(["t"])[0].spans == written
