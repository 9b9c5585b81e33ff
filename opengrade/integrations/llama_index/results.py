"""Getting the answer out of what an app returned, reading any stream to its end."""

from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    PydanticResponse,
    StreamingResponse,
)
from llama_index.core.chat_engine.types import StreamingAgentChatResponse
from llama_index.core.workflow import Event

from opengrade.integrations.calling import chosen_output, shape_error
from opengrade.integrations.llama_index.contents import event_fields, outline, text_of
from opengrade.integrations.target import Adapted
from opengrade.models.answers import answer_text
from opengrade.models.plain import dumps
from opengrade.tracing.record import current_step

_ANSWER_KEYS = ("answer", "output", "result", "response")


def answer_of(result: Any, adapted: Adapted, *, lenient: bool = False) -> Any:
    """Read the answer. If none stands out, `lenient` gives the whole result, not an error."""
    value = _chosen(result, adapted)
    return _text(asyncio_run(_drained(value)) if _is_async(value) else value, adapted, lenient)


async def await_answer_of(result: Any, adapted: Adapted, *, lenient: bool = False) -> Any:
    """Do as `answer_of`, on the running loop."""
    value = _chosen(result, adapted)
    return _text(await _drained(value) if _is_async(value) else value, adapted, lenient)


def _chosen(result: Any, adapted: Adapted) -> Any:
    if callable(adapted.output):
        return adapted.output(result)
    if isinstance(result, PydanticResponse) and result.response is not None:
        result = result.response
    fields = event_fields(result) if isinstance(result, Event) else result
    if adapted.output is not None:
        parts = fields if isinstance(fields, Mapping) else getattr(fields, "__dict__", {})
        return parts[adapted.output] if adapted.output in parts else chosen_output(adapted, fields)
    if isinstance(fields, Mapping):
        keys = (*_ANSWER_KEYS, *(f"final_{key}" for key in _ANSWER_KEYS), "reply")
        found = [fields[key] for key in keys if fields.get(key) is not None]
        return found[0] if found else _only_answer(list(fields.values()), fields)
    return _only_answer(list(result), result) if type(result) is tuple else result


def _only_answer(values: list[Any], whole: Any) -> Any:
    """Pick the only response, model-written text or value. With several, return the whole."""
    responses = [value for value in values if text_of(value) is not None or _is_stream(value)]
    found = responses or _written_by_a_model(values) or values
    return found[0] if len(found) == 1 else whole


def _written_by_a_model(values: list[Any]) -> list[str]:
    """The texts, other than queries, if there is no doubt that they are a model's replies."""
    root = current_step.get()
    steps = (root and root.record.steps) or []
    queries = {step.query for step in steps}
    texts = [value for value in values if isinstance(value, str) and value not in queries]
    replies = {step.call.reply.content.strip() for step in steps if step.call and step.call.reply}
    return texts if all(text.strip() in replies for text in texts) else []


def _text(value: Any, adapted: Adapted, lenient: bool) -> Any:
    if isinstance(value, StreamingResponse):
        value = value.get_response()
    elif isinstance(value, StreamingAgentChatResponse):
        value = "".join(value.response_gen)
    elif isinstance(value, Iterator):
        value = "".join(map(_token, value))
    if (text := text_of(value)) is not None:
        return text
    if adapted.output is not None or value is None:
        return value
    if (text := answer_text(value)) is not None:
        return text
    if lenient:
        return outline(value)
    if isinstance(value, tuple):
        problem = "returned a tuple with no clear answer"
        raise shape_error(type(adapted.app).__name__, problem, "output=lambda result: result[0]")
    if isinstance(value, Mapping):
        problem = f"returned no clear answer (found: {', '.join(map(repr, value))})"
        raise shape_error(type(adapted.app).__name__, problem, "output='the key of the answer'")
    return dumps(value).decode() if hasattr(value, "model_dump") else value


def _is_async(value: Any) -> bool:
    if isinstance(value, StreamingAgentChatResponse):
        return value.achat_stream is not None
    return isinstance(value, AsyncStreamingResponse | AsyncIterator)


def _is_stream(value: Any) -> bool:
    return _is_async(value) or isinstance(value, StreamingResponse | Iterator)


async def _drained(value: Any) -> str:
    tokens = value if isinstance(value, AsyncIterator) else value.async_response_gen()
    return "".join([_token(token) async for token in tokens])


def _token(token: Any) -> str:
    return token if isinstance(token, str) else getattr(token, "delta", None) or ""
