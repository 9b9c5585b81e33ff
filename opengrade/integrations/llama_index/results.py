"""Getting the answer out of what an app returned, reading any stream to its end."""

from collections.abc import Mapping, Sequence
from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.response.schema import PydanticResponse
from llama_index.core.workflow import Event

from opengrade.integrations.calling import chosen_output, shape_error, texts_so_far
from opengrade.integrations.llama_index.contents import event_fields, outline, text_of
from opengrade.integrations.streams import await_drained, drained, needs_loop
from opengrade.integrations.target import Adapted
from opengrade.models.answers import answer_part
from opengrade.models.plain import dumps
from opengrade.models.streams import spelled_reply


def answer_of(result: Any, adapted: Adapted, *, lenient: bool = False) -> Any:
    """Read the answer. If none stands out, `lenient` gives the whole result, not an error."""
    value = _chosen(result, adapted)
    value = asyncio_run(await_drained(value)) if needs_loop(value) else drained(value)
    return _text(value, adapted, lenient)


async def await_answer_of(
    result: Any, adapted: Adapted, *, lenient: bool = False, events: Sequence[Event] = ()
) -> Any:
    """Do as `answer_of`, on the running loop. A workflow may have answered in its `events`."""
    value = await await_drained(_chosen(result, adapted))
    texts = texts_so_far()
    if events and adapted.output is None and not answer_part(value, texts):
        value = spelled_reply(list(map(_as_chunk, events)), texts) or value
    return _text(value, adapted, lenient)


def _as_chunk(event: Event) -> dict[str, Any]:
    return {"event": type(event).__name__, "fields": event_fields(event)}


def _chosen(result: Any, adapted: Adapted) -> Any:
    if callable(adapted.output):
        return adapted.output(result)
    if isinstance(result, PydanticResponse) and result.response is not None:
        result = result.response
    fields = event_fields(result) if isinstance(result, Event) else result
    if adapted.output is None:
        return fields
    parts = fields if isinstance(fields, Mapping) else getattr(fields, "__dict__", {})
    return parts[adapted.output] if adapted.output in parts else chosen_output(adapted, fields)


def _text(value: Any, adapted: Adapted, lenient: bool) -> Any:
    if (text := text_of(value)) is not None:
        return answer_part(text)
    if adapted.output is not None or value is None:
        return value
    if isinstance(answer := answer_part(value, texts_so_far()), str | int | float):
        return str(answer)
    if answer is not None or (answer := _only_response(value)) is not None:
        return _text(answer, adapted, lenient)
    if lenient:
        return outline(value)
    if isinstance(value, tuple):
        problem = "returned a tuple with no clear answer"
        raise shape_error(type(adapted.app).__name__, problem, "output=lambda result: result[0]")
    if isinstance(value, Mapping):
        problem = f"returned no clear answer (found: {', '.join(map(repr, value))})"
        raise shape_error(type(adapted.app).__name__, problem, "output='the key of the answer'")
    return dumps(value).decode() if hasattr(value, "model_dump") else value


def _only_response(value: Any) -> Any:
    """The one part that is a response of LlamaIndex's, or the only part that there is."""
    if not isinstance(value, Mapping | tuple):
        return None
    parts = list(value.values() if isinstance(value, Mapping) else value)
    found = [part for part in parts if text_of(part) is not None] or parts
    return found[0] if len(found) == 1 else None
