"""Running one function as an item, and reading what was stored of it."""

import asyncio
import inspect


def invoke(function, argument):
    result = function(argument)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def run_one(og, function, question="What is the wait?", **options):
    """The run of a function of the question."""
    task = lambda item: invoke(function, item.input)  # noqa: E731
    (run,) = og.evaluate(dataset=[{"input": question}], task=task, metrics=[], **options).items
    return run


def spans_of(og, kind="LLM"):
    """The spans of one kind in the latest trace."""
    og.flush()
    spans = sorted(og.traces(limit=1)[0].spans, key=lambda span: span.start_ns)
    return [span for span in spans if span.attributes["openinference.span.kind"] == kind]


def stored_bytes(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
