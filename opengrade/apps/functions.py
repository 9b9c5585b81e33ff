"""Plain functions as tasks and retrievers: what they are given, and reading what they return."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NoReturn

from opengrade.apps.arguments import Arguments
from opengrade.apps.service.task import Service
from opengrade.concurrency.loops import wait_for
from opengrade.evidence.calls import is_named
from opengrade.evidence.observe import mark_answer_step
from opengrade.integrations.calling import (
    AppShapeError,
    announce,
    chosen_output,
    config_for,
    texts_so_far,
)
from opengrade.integrations.streams import await_drained, drained, joined, needs_loop
from opengrade.integrations.target import Adapted, Target
from opengrade.models.answers import answer_text
from opengrade.models.documents import to_documents
from opengrade.models.hits import hits_in
from opengrade.models.items import DatasetItemResponse
from opengrade.models.names import DOCUMENT_KEYS
from opengrade.models.secrets import describe_error
from opengrade.models.signatures import read_signature, read_type_hints
from opengrade.tracing.record import RunRecord, current_step

_WEB_APPS = (["scope", "receive", "send"], ["environ", "start_response"])
_RUNS_IN_FULL = (
    "This function runs in full, answers included, since a function can't be stopped part way. "
    "To pay for retrieval alone, pass the function that searches."
)


def function_target(app: Any, retrieval_only: bool) -> Target:
    """Say how to call a plain function, and how to read what it returns."""
    adapted = app if isinstance(app, Adapted) else Adapted(app)
    role = "retriever" if retrieval_only else "task"
    if not callable(adapted.app):
        raise TypeError(
            f"A {type(adapted.app).__name__} is not a {role}. Pass a function of the question, a "
            "LangChain runnable or graph, or a LlamaIndex engine, retriever, workflow or agent."
        )
    arguments = Arguments(adapted.app, adapted.input if isinstance(adapted.input, str) else None)
    start, check = _starter(adapted, arguments), _checker(adapted, arguments, role)
    join = _answer_or_ranking if retrieval_only else joined
    ranks = retrieval_only and not isinstance(adapted.app, Service)

    def finish(result: Any) -> Any:
        if adapted.output is not None:
            result = chosen_output(adapted, result)
        if adapted.answer_step is not None and (root := current_step.get()):
            _mark_if_it_ran(root.record, adapted.answer_step)
        return _record_documents(result) if ranks else result

    def call(item: DatasetItemResponse) -> Any:
        try:
            result = start(item)
            if type(result) is not str:
                result = _read_to_end(result, join)
        except Exception as error:
            _raise_explained(error, arguments)
        return finish(result)

    async def acall(item: DatasetItemResponse) -> Any:
        try:
            result = await await_drained(start(item), join)
        except Exception as error:
            _raise_explained(error, arguments)
        return finish(result)

    name = getattr(adapted.app, "__name__", "<lambda>")
    awaits = is_async(adapted.app)
    note = _RUNS_IN_FULL if retrieval_only and _is_declared_to_answer(adapted) else None
    name = "experiment" if name == "<lambda>" else name
    return Target(name, acall if awaits else call, awaits, check, note)


def _read_to_end(result: Any, join: Callable[[list[Any]], Any]) -> Any:
    """Await a blocking function's result and drain its streams, where it has any."""
    return wait_for(await_drained(result, join)) if needs_loop(result) else drained(result, join)


def _mark_if_it_ran(record: RunRecord, name: str) -> None:
    """A function's steps are not known beforehand, so only other runs show that one was skipped."""
    if any(is_named(step, name) for step in record.steps or ()):
        mark_answer_step(record, name)


def _is_declared_to_answer(adapted: Adapted) -> bool:
    return adapted.answer_step is not None or read_type_hints(adapted.app).get("return") is str


def is_async(function: Any) -> bool:
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )


def parameters_of(function: Callable[..., Any]) -> list[str]:
    """The names of the parameters that can be passed by position. `*args` counts as two."""
    try:
        parameters = read_signature(function).parameters.values()
    except ValueError:  # some built-ins have no signature
        return ["", ""]
    return [
        name
        for p in parameters
        if p.kind <= p.VAR_POSITIONAL
        for name in [p.name] * (2 if p.kind is p.VAR_POSITIONAL else 1)
    ]


def _starter(adapted: Adapted, arguments: Arguments) -> Callable[[DatasetItemResponse], Any]:
    """Make the function that calls the app on an item."""
    function, make_input = adapted.app, adapted.input

    def start(item: DatasetItemResponse) -> Any:
        if callable(make_input):
            return function(make_input(item), **config_for(adapted, item))
        positional, keywords = arguments.for_item(item)
        return function(*positional, **keywords | config_for(adapted, item))

    return start


def _checker(
    adapted: Adapted, arguments: Arguments, role: str
) -> Callable[[DatasetItemResponse], None]:
    """Make the check that an item fills every parameter of the function."""

    def check(item: DatasetItemResponse) -> None:
        if isinstance(adapted.app, Service):
            adapted.app.start()
        if adapted.config is None and (unfilled := arguments.unfilled(item)):
            raise TypeError(
                f"A {role} is called with one argument, the question or the item, and this one "
                f"also needs {', '.join(map(repr, unfilled))}. "
                "Wrap it: lambda question: your_function(question, ...)."
            )

    if parameters_of(adapted.app) in _WEB_APPS:
        raise TypeError("This is a web app. Pass it as opengrade.http(app, path='/its/route').")
    if not parameters_of(adapted.app) and arguments.first is None:
        raise TypeError(f"A {role} is called with one argument, and this one takes none.")
    return check


def _raise_explained(error: Exception, arguments: Arguments) -> NoReturn:
    """Raise the app's error or, if its likely cause is how the app was called, one that says so."""
    if isinstance(error, RuntimeError) and str(error) == "no running event loop":
        raise RuntimeError(f"{error}. Make the function `async def`.") from error
    if (hint := arguments.hint_for(error)) is not None:
        raise AppShapeError(f"{hint} It raised {describe_error(error)}") from error
    raise error


def _answer_or_ranking(chunks: list[Any]) -> Any:
    """Join a retriever's stream only if it is an answer: strings may be ids or documents too."""
    answer = joined(chunks)
    return answer if answer is not chunks and _holds_reply(answer) else chunks


def _holds_reply(result: Any) -> bool:
    """Whether a result holds an answer that a model wrote. A plain list is a ranking."""
    texts = texts_so_far()
    if not texts.replies or type(result) is list:
        return False
    answer = answer_text(result, texts)
    return bool(answer and texts.is_from_reply(answer))


def _record_documents(result: Any) -> Any:
    """Record a retriever's result as its ranking. For None, what it was seen to find stands."""
    root = current_step.get()
    if result is None or root is None:
        return result
    ranking = None if _holds_reply(result) else _ranking_in(result)
    if ranking is not None:
        root.record.documents = to_documents(ranking)
    elif any(step.call is not None for step in root.record.steps or ()):
        announce(_RUNS_IN_FULL)
    elif isinstance(result, str):
        pass  # A fixed refusal, if other runs ask a model. That is settled when they have ended.
    elif root.record.documents is None and not any(
        step.documents is not None or step.input_documents is not None
        for step in root.record.steps or ()
    ):
        raise TypeError(
            f"The retriever returned a {type(result).__name__}. It must return a list of "
            "documents, best first: dicts with 'id' and 'text', strings, Documents or nodes."
        )
    return result


def _ranking_in(result: Any) -> Iterable[Any] | None:
    if isinstance(result, tuple) and answer_text(result) is not None:  # (answer, sources)
        return next((part for part in result if isinstance(part, list)), None)
    if (hits := hits_in(result)) is not None:
        return hits
    if isinstance(result, Mapping):
        return next((result[k] for k in DOCUMENT_KEYS if isinstance(result.get(k), list)), None)
    if hasattr(result, "tolist") and not isinstance(result, str | Set):
        return _ranking_in(result.tolist())
    return None
