"""Hooks are on only while they are needed, and a framework that is too old is named."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from opengrade.integrations.hooks import wrapped_method
from opengrade.integrations.registry import INTEGRATIONS

REQUIREMENTS = [entry.requirement for entry in INTEGRATIONS if entry.requirement]


def run(python, code):
    done = python("-c", code)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("needed", REQUIREMENTS, ids=lambda needed: needed.extra)
def test_a_framework_that_is_too_old_is_named_and_a_plain_function_still_runs(
    python, tmp_path, needed
):
    package = tmp_path.joinpath("old", *needed.module.split("."))
    package.mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "__init__.py").write_text("__version__ = '0.2.43'\nclass App: ...")
    done = run(
        python,
        f"""
import sys
sys.path.insert(0, {str(tmp_path / "old")!r})
import {needed.module} as framework
from opengrade import Opengrade, OpengradeError

og, rows = Opengrade(), [{{"input": "Hi"}}]
print(og.evaluate(dataset=rows, task=lambda item: "It ran.").items[0].output)
try:
    og.evaluate(dataset=rows, task=framework.App())
except OpengradeError as error:
    print(error)
""",
    )

    message = f"needs {needed.distribution} {needed.minimum} or later, and 0.2.43 is installed"
    assert "It ran." in done.stdout
    assert message in done.stdout
    assert done.stderr.count(message) == 1


def test_a_framework_that_the_task_imports_is_recorded_and_its_hooks_come_off(python):
    pytest.importorskip("llama_index.core")
    run(
        python,
        """
import sys
from types import SimpleNamespace
from opengrade import Opengrade

def task(item):
    from llama_index.core import SummaryIndex
    from llama_index.core.schema import TextNode

    SummaryIndex([TextNode(id_="a", text="Some text.")]).as_retriever().retrieve(item.input)

og, rows = Opengrade(), [{"input": "Hi"}]
og.evaluate(dataset=rows, task=lambda item: "Hello")
assert "llama_index.core" not in sys.modules
assert og.evaluate(dataset=rows, task=task).items[0].documents[0]["id"] == "a"

from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.objects import ObjectRetriever

def is_hooked():
    handlers = [*get_dispatcher().span_handlers, *get_dispatcher().event_handlers]
    ours = any(type(handler).__module__.startswith("opengrade") for handler in handlers)
    assert ours == hasattr(ObjectRetriever.retrieve, "__wrapped__")
    return ours

assert not is_hooked()
og.instrument()
og.instrument()
og.evaluate(dataset=rows, task=task)
assert is_hooked()
og.uninstrument()
assert not is_hooked()

# A call that outlives the tracing is not the parent of later ones.
@get_dispatcher().span
def switch_off():
    og.uninstrument()

og.instrument()
switch_off()
og.instrument()
task(SimpleNamespace(input="Hi"))
og.flush()
assert [span.parent_id for span in og.traces(limit=1)[0].spans] == [None]
""",
    )


def test_thread_pools_are_as_they_were_after_an_experiment(og):
    before = vars(ThreadPoolExecutor)["submit"]

    og.evaluate(dataset=[{"input": "Hi"}], task=lambda item: "Hello")

    assert vars(ThreadPoolExecutor)["submit"] is before


def test_a_hook_under_another_librarys_goes_quiet_and_leaves_that_one_on():
    class Client:
        def send(self):
            return "sent"

    with wrapped_method(Client, "send", lambda send, *_: f"ours {send()}"):
        hooked = Client.send
        Client.send = lambda client: f"theirs {hooked(client)}"
        assert Client().send() == "theirs ours sent"

    assert Client().send() == "theirs sent"
