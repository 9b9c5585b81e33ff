"""Plain functions as tasks and retrievers: what they are given, and reading what they return."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from opengrade.concurrency.loops import wait_for
from opengrade.evidence.observe import mark_answer_step
from opengrade.integrations.calling import announce, chosen_output, config_for
from opengrade.integrations.target import Adapted, Target
from opengrade.models.answers import answer_text
from opengrade.models.chat import question_of
from opengrade.models.documents import to_document
from opengrade.models.items import DatasetItemResponse
from opengrade.models.signatures import read_signature, read_type_hints
from opengrade.tracing.record import current_step

_QUESTION_NAMES = {"query", "question", "text", "q"}
_DOCUMENT_KEYS = ("documents", "context", "source_documents", "source_nodes", "docs", "results")
_COMPLETE = (str, dict, list, int, float, type(None))
_RUNS_IN_FULL = (
    "This function runs in full, answers included, since a function can't be stopped part way. "
    "To pay for retrieval alone, pass the function that searches."
)


def function_target(app: Any, retrieval_only: bool) -> Target:
    """Say how to call a plain function, and how to read what it returns."""
    adapted = app if isinstance(app, Adapted) else Adapted(app)
    start = _starter(adapted, retrieval_only)

    def finish(result: Any) -> Any:
        if adapted.output is not None:
            result = chosen_output(adapted, result)
        if adapted.answer_step is not None and (root := current_step.get()):
            mark_answer_step(root.record, adapted.answer_step)
        return _record_documents(result) if retrieval_only else result

    def call(item: DatasetItemResponse) -> Any:
        try:
            result = start(item)
        except RuntimeError as error:
            if str(error) != "no running event loop":
                raise
            raise RuntimeError(f"{error}. Make the function `async def`.") from error
        if not isinstance(result, _COMPLETE):
            if inspect.isawaitable(result) or _async_stream(result):
                result = wait_for(_awaited(result, retrieval_only))
            else:
                result = _drained(result, retrieval_only)
        return finish(result)

    async def acall(item: DatasetItemResponse) -> Any:
        return finish(await _awaited(start(item), retrieval_only))

    name = getattr(adapted.app, "__name__", "<lambda>")
    awaits = is_async(adapted.app)
    note = _RUNS_IN_FULL if retrieval_only and _is_declared_to_answer(adapted) else None
    name = "experiment" if name == "<lambda>" else name
    return Target(name, acall if awaits else call, awaits, note=note)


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


def first_argument(function: Any, retrieval_only: bool) -> Callable[[DatasetItemResponse], Any]:
    """The item, or its question for a retriever whose first parameter is named for one."""
    asks = retrieval_only and _QUESTION_NAMES.intersection(parameters_of(function)[:1])
    return _question if asks else lambda item: item


def _question(item: DatasetItemResponse) -> Any:
    return question_of(item.input) or item.input


def _starter(adapted: Adapted, retrieval_only: bool) -> Callable[[DatasetItemResponse], Any]:
    function, key = adapted.app, adapted.input
    role = "retriever" if retrieval_only else "task"
    if not callable(function):
        raise TypeError(
            f"A {type(function).__name__} is not a {role}. Pass a function of one item, a "
            "LangChain runnable or graph, or a LlamaIndex engine, retriever, workflow or agent."
        )
    first = key if callable(key) else first_argument(function, retrieval_only)
    if adapted.config is None and not isinstance(key, str):
        _check_takes_one_argument(function, role)
        return lambda item: function(first(item))

    def start(item: DatasetItemResponse) -> Any:
        keywords = config_for(adapted, item)
        if isinstance(key, str):
            return function(**{key: _question(item)}, **keywords)
        return function(first(item), **keywords)

    return start


def _check_takes_one_argument(function: Callable[..., Any], role: str) -> None:
    try:
        read_signature(function).bind(None)
    except ValueError:
        return
    except TypeError as error:
        raise TypeError(
            f"A {role} is called with one argument, and this one can't be ({error}). "
            "Wrap it: lambda item: your_function(item.input, ...)."
        ) from None


def _async_stream(result: Any) -> AsyncIterator[Any] | None:
    if isinstance(result, AsyncIterator):
        return result
    if type(result).__name__ == "AsyncStreamingResponse" or getattr(result, "achat_stream", None):
        stream: AsyncIterator[Any] = result.async_response_gen()
        return stream
    return None


async def _awaited(result: Any, as_list: bool) -> Any:
    while inspect.isawaitable(result):
        result = await result
    if isinstance(result, _COMPLETE):
        return result
    if (stream := _async_stream(result)) is not None:
        return _joined([chunk async for chunk in stream], as_list)
    return _drained(result, as_list)


def _drained(result: Any, as_list: bool) -> Any:
    """Read a stream to its end, since it does its work only as it is read."""
    if isinstance(result, Iterator):
        return _joined(list(result), as_list)
    if type(result).__name__ in ("StreamingResponse", "StreamingAgentChatResponse"):
        chunks = list(getattr(result, "response_gen", None) or ())
        return "".join(chunks) if chunks else result
    return result


def _joined(chunks: list[Any], as_list: bool) -> Any:
    texts = [None if isinstance(chunk, int | float) else answer_text(chunk) for chunk in chunks]
    text = "".join(filter(None, texts))
    is_list = not _model_wrote(text) if as_list else chunks and all(t is None for t in texts)
    return chunks if is_list else text


def _model_wrote(text: str) -> bool:
    """Whether a model replied with this text, which tells an answer's tokens from a ranking."""
    steps = root.record.steps if text and (root := current_step.get()) else None
    replies = (step.call.reply for step in steps or () if step.call is not None)
    return any(reply is not None and reply.content.strip() == text.strip() for reply in replies)


def _record_documents(result: Any) -> Any:
    """Record a retriever's result as its ranking. For None, what it was seen to find stands."""
    root = current_step.get()
    if result is None or root is None:
        return result
    ranking = _ranking_in(result)
    if ranking is not None:
        root.record.documents = [to_document(document) for document in ranking]
    elif any(step.call is not None for step in root.record.steps or ()):
        announce(_RUNS_IN_FULL)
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
    if isinstance(result, list | tuple):
        return result
    if isinstance(result, Mapping):
        return next((result[k] for k in _DOCUMENT_KEYS if isinstance(result.get(k), list)), None)
    if hasattr(result, "tolist") and not isinstance(result, str | Set):
        return _ranking_in(result.tolist())
    return None
