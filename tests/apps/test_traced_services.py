"""A service in another process, which continues each item's trace into the same store."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import opengrade
from opengrade.server import create_app
from opengrade.store import open_store
from tests.apps.serving import address_of, served

pytest.importorskip("openinference.instrumentation.langchain")

TOPICS = [f"topic{'x' * n}" for n in range(24)]


def rows(topics):
    return [{"input": f"Tell me of {t}", "expected_doc_ids": [f"{t}-b"]} for t in topics]


@contextmanager
def service(how, store=""):
    program = Path(__file__).with_name("traced_service.py")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, program, how, str(listener.fileno()), store]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield opengrade.http(address_of(listener), path="/ask")
            finally:
                process.kill()


def check_each_item(result):
    for topic, run in zip(TOPICS, result.items, strict=False):
        assert [document["id"] for document in run.documents] == [f"{topic}-a", f"{topic}-b"]
        assert run.context["search_query"] == f"Tell me of {topic}"
        assert run.context["completion_tokens"] == len(topic)
        assert run.scores["mrr@5"] == 0.5


def test_our_callback_gives_each_item_its_documents_and_a_lost_trace_is_unknown(og):
    options = {"metrics": ["mrr@5"], "max_concurrency": 8}
    with service("callback") as task:
        result = og.evaluate(dataset=rows([*TOPICS, "untraced"]), task=task, **options)
        found = og.evaluate_retrieval(dataset=rows(TOPICS), retriever=task, **options)

    check_each_item(result)
    check_each_item(found)
    lost = result.items[-1]
    assert (lost.documents, lost.scores.get("mrr@5")) == (None, None)
    assert "not for this one" in str(lost.metric_errors["mrr@5"])


def test_stock_instrumentors_give_each_item_its_documents_through_a_team_server(home):
    store = open_store(f"sqlite:///{home.parent / 'team.db'}", home=home)
    with (
        served(create_app(store)) as team,
        service("openinference", team) as task,
        opengrade.Opengrade(tracking_uri=team) as og,
    ):
        check_each_item(
            og.evaluate(dataset=rows(TOPICS), task=task, metrics=["mrr@5"], max_concurrency=8)
        )
