"""Reading prompts, replies and token counts out of any provider's LlamaIndex objects."""

from collections.abc import Mapping
from typing import Any

from opengrade.tracing.record import Message, ModelCall

_SETTINGS = ("temperature", "max_tokens", "max_new_tokens", "top_p", "reasoning_effort")
_PROMPT = (
    "prompt_tokens",
    "input_tokens",
    "prompt_token_count",
    "inputTokens",
    "prompt_eval_count",
)
_COMPLETION = (
    "completion_tokens",
    "output_tokens",
    "candidates_token_count",
    "outputTokens",
    "eval_count",
)
_TOTAL = ("total_tokens", "total_token_count", "totalTokens")
_CACHE_READ = ("cached_tokens", "cache_read_input_tokens", "cached_content_token_count")
_DETAILS = (
    "prompt_tokens_details",
    "input_tokens_details",
    "completion_tokens_details",
    "output_tokens_details",
)


def start_call(llm: Any, prompt: Any) -> ModelCall:
    """Describe a call that is starting. Only known settings are read, never the model's key."""
    fields = vars(llm)
    messages = [Message("user", prompt)] if isinstance(prompt, str) else [*map(to_message, prompt)]
    name = fields.get("model")
    package = type(llm).__module__.split(".")
    return ModelCall(
        messages,
        model=name if isinstance(name, str) else fields.get("model_name"),
        provider=package[2] if package[:2] == ["llama_index", "llms"] else None,
        parameters={key: fields[key] for key in _SETTINGS if fields.get(key) is not None} or None,
    )


def finish_call(call: ModelCall, response: Any) -> str:
    """Fill in the reply and its usage, and return its text."""
    message = vars(response).get("message")
    call.reply = Message("assistant", response.text) if message is None else to_message(message)
    raw = response.raw
    for usage in (_at(raw, "usage"), _at(raw, "usage_metadata"), response.additional_kwargs, raw):
        if usage and (_count([usage], _PROMPT), _count([usage], _COMPLETION)) != (None, None):
            _read_usage(call, usage)
            break
    return call.reply.content


def to_message(message: Any) -> Message:
    """Read a chat message, with the tools that it calls."""
    calls = [
        (block.tool_name, block.tool_kwargs)
        for block in getattr(message, "blocks", ())
        if block.block_type == "tool_call"
    ] or [_tool_call(call) for call in message.additional_kwargs.get("tool_calls") or ()]
    return Message(message.role.value, _text_of(message.content), calls or None)


def _text_of(content: Any) -> str:
    """Read a message's content, which in early versions may be a list of blocks."""
    if isinstance(content, list):
        return "\n".join(_at(block, "text") or "" for block in content)
    return str(content or "")


def _tool_call(call: Any) -> tuple[str, Any]:
    function = _at(call, "function") or call
    arguments = _at(function, "arguments") or _at(function, "input") or _at(function, "args")
    return str(_at(function, "name")), arguments


def _read_usage(call: ModelCall, usage: Any) -> None:
    parts = [usage, *(_at(usage, name) for name in _DETAILS)]
    call.prompt_tokens = _count([usage], _PROMPT)
    call.completion_tokens = _count([usage], _COMPLETION)
    call.total_tokens = _count([usage], _TOTAL)
    call.cache_read_tokens = _count(parts, _CACHE_READ)
    call.cache_write_tokens = _count(parts, ("cache_creation_input_tokens",))
    call.reasoning_tokens = _count(parts, ("reasoning_tokens", "thoughts_token_count"))
    if call.prompt_tokens is not None and _at(usage, "prompt_tokens") is None:
        # Anthropic counts cached input apart from `input_tokens`; everyone else within it.
        cached = _count([usage], ("cache_read_input_tokens",)) or 0
        call.prompt_tokens += cached + (call.cache_write_tokens or 0)


def _count(sources: list[Any], names: tuple[str, ...]) -> int | None:
    values = (_at(source, name) for source in sources if source is not None for name in names)
    return next((value for value in values if type(value) is int), None)


def _at(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
