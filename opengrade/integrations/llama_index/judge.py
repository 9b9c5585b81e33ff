"""A LlamaIndex LLM as the judge."""

from collections.abc import Collection
from typing import Any

from llama_index.core.llms import LLM, ChatMessage, ChatResponse

from opengrade.judge.backend import Reply, Request, token_count
from opengrade.judge.borrowed import BorrowedModel
from opengrade.judge.dialect import FORMATS, messages, response_format
from opengrade.models.plain import plain
from opengrade.tracing.record import suppressed

_PROMPT_KEYS = ("prompt_tokens", "input_tokens", "prompt_token_count", "inputTokens")
_COMPLETION_KEYS = ("completion_tokens", "output_tokens", "candidates_token_count", "outputTokens")
_TOTAL_KEYS = ("total_tokens", "total_token_count")
_CACHE_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_CACHE_WRITE_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens")
"""Anthropic and Bedrock leave these out of their count of the prompt."""
_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


def backend_for(model: Any) -> "LlamaIndexJudge | None":
    """The judge's backend for an LLM, and None for any other object."""
    return LlamaIndexJudge(model) if isinstance(model, LLM) else None


class LlamaIndexJudge(BorrowedModel):
    """Asks the judge's questions through the LLM's `chat`."""

    ladders = (FORMATS, ("system",))

    def __init__(self, model: LLM) -> None:
        name = model.metadata.model_name
        super().__init__(model, None if name == "unknown" else name)
        # LlamaIndex's own structured output drops the reply's text and its token counts.
        speaks_openai = any(kind.__name__ == "OpenAI" for kind in type(model).__mro__)
        if not (speaks_openai and model.metadata.is_chat_model):
            self.dialect.refuse(*FORMATS)

    def call(self, request: Request, features: Collection[str]) -> Reply:
        suppressed.set(True)
        question = request.question
        turns = messages(question.instructions, request.prompt, features)
        chat = [ChatMessage(role=turn["role"], content=turn["content"]) for turn in turns]
        return _reply(self.with_room(request).chat(chat, **response_format(question, features)))


def _reply(response: ChatResponse) -> Reply:
    raw = plain(response.raw)
    raw = raw if isinstance(raw, dict) else {}
    places = [raw, raw.get("usage"), raw.get("usage_metadata"), *(raw.get("choices") or [])[:1]]
    places += [response.additional_kwargs, response.message.additional_kwargs]

    def first(keys: tuple[str, ...]) -> Any:
        values = (place.get(key) for place in places if isinstance(place, dict) for key in keys)
        return next((value for value in values if value is not None), None)

    reply = Reply(response.message.content or "", first(_FINISH_KEYS))
    model, usage = first(("model", "model_version")), raw.get("usage")
    if isinstance(usage, dict) and "prompt_tokens" in usage:
        return reply.with_usage(usage, model)
    read = token_count(first(_CACHE_READ_APART)) or 0
    written = token_count(first(_CACHE_WRITE_APART)) or 0
    prompt = token_count(first(_PROMPT_KEYS))
    cached = read or first(("cached_content_token_count",))
    usage = {
        "prompt_tokens": prompt and prompt + read + written,
        "completion_tokens": first(_COMPLETION_KEYS),
        "total_tokens": first(_TOTAL_KEYS),
        "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
    }
    return reply.with_usage(usage, model)
