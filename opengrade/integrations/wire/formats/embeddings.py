"""The embedding APIs. Each takes one input or a list, and gives as many rows."""

import sys
from dataclasses import dataclass
from typing import Any

from opengrade.integrations.wire.formats.gemini import text_of
from opengrade.integrations.wire.formats.parts import Json, count, mapping, text


@dataclass(frozen=True)
class EmbeddingFormat:
    """Where one API's requests have their inputs, and its replies their rows."""

    input_key: str
    rows_key: str
    is_batch: bool = True
    """False where the reply has its one row by itself, and no list."""

    def inputs(self, body: Json) -> list[Any]:
        """What a request embeds: texts, lists of token numbers, or Gemini's contents."""
        given = body[self.input_key]
        is_list = isinstance(given, list) and not (given and isinstance(given[0], int))
        return given if is_list else [given]


OPENAI = EmbeddingFormat("input", "data")
OLLAMA = EmbeddingFormat("input", "embeddings")
OLLAMA_SINGLE = EmbeddingFormat("prompt", "embedding", is_batch=False)
GEMINI = EmbeddingFormat("requests", "embeddings")
GEMINI_SINGLE = EmbeddingFormat("content", "embedding", is_batch=False)
VERTEX = EmbeddingFormat("instances", "predictions")


def embedded_text(given: Any) -> str | None:
    """The text of one input, if it can be told."""
    if isinstance(given, list):
        return _detokenized(given)
    if isinstance(given, dict):
        content = given.get("content", given)
        return text(content) or text(text_of(content))
    return text(given)


def tokens_of(reply: Json) -> int | None:
    """The tokens that a reply says were embedded."""
    usage = mapping(reply.get("usage"))
    stated = usage.get("prompt_tokens", usage.get("total_tokens"))
    return count(reply.get("prompt_eval_count", stated))


def _detokenized(tokens: list[Any]) -> str | None:
    """LangChain sends OpenAI token numbers. Read them with the vocabulary that it has loaded."""
    loaded = getattr(sys.modules.get("tiktoken.registry"), "ENCODINGS", {})
    try:
        return text(loaded["cl100k_base"].decode(tokens))
    except (KeyError, TypeError, OverflowError):
        return None
