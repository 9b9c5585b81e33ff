"""The providers' wire formats: which requests are model or embedding calls, and how to read them.

A request is told by the end of its path and the keys of its body, never by its host, since a
gateway or a local server may be anywhere.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

from opengrade.integrations.wire.formats import (
    anthropic,
    bedrock,
    embeddings,
    gemini,
    ollama,
    openai,
)
from opengrade.integrations.wire.formats.embeddings import EmbeddingFormat
from opengrade.integrations.wire.formats.parts import ChatFormat, Json

Format = ChatFormat | EmbeddingFormat

_MODEL = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/]+)"
_ROUTES: tuple[tuple[str, Format], ...] = (
    (r"/chat/completions", openai.CHAT),
    (r"/completions", openai.COMPLETIONS),
    (r"/responses", openai.RESPONSES),
    (r"/v1/messages", anthropic.MESSAGES),
    (
        r"/anthropic/models/(?!count-tokens)(?P<model>[^/]+):(?:r|streamR)awPredict",
        anthropic.MESSAGES,
    ),
    (_MODEL + r":(?:g|streamG)enerateContent", gemini.GENERATE),
    (r"/api/chat", ollama.CHAT),
    (r"/api/generate", ollama.GENERATE),
    (r"/model/(?P<model>.+)/converse(?:-stream)?", bedrock.CONVERSE),
    (r"/api/embed", embeddings.OLLAMA),
    (r"/api/embeddings", embeddings.OLLAMA_SINGLE),
    (r"/embeddings", embeddings.OPENAI),
    (_MODEL + r":batchEmbedContents", embeddings.GEMINI),
    (_MODEL + r":embedContent", embeddings.GEMINI_SINGLE),
    (r"/google/models/(?P<model>[^/]*embedding[^/]*):predict", embeddings.VERTEX),
)
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
_PROVIDERS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "googleapis.com": "google",
    "amazonaws.com": "aws",
    "azure.com": "azure",
    "openrouter.ai": "openrouter",
    "mistral.ai": "mistralai",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "x.ai": "xai",
}


@dataclass(frozen=True)
class Route:
    """What a URL says of a request."""

    format: Format
    provider: str
    """A well-known provider's name, or else the host."""
    model: str | None

    def accepts(self, body: Json) -> bool:
        """Whether a request's body is a call in this format.

        An app's own `/api/chat` names no model, and a request that only loads one has no prompt.
        """
        if isinstance(self.format, EmbeddingFormat):
            return bool(body.get(self.format.input_key))
        is_ollama = self.format in (ollama.CHAT, ollama.GENERATE)
        return bool(body.get(self.format.prompt_keys[0])) and (
            "model" in body or not (is_ollama or self.format is openai.RESPONSES)
        )


@lru_cache(maxsize=256)
def route_of(host: str, path: str) -> Route | None:
    """The route of a POST to this path, which has no query; None for any other traffic."""
    for pattern, format_ in _ROUTES:
        if found := re.search(pattern + "/?$", path):
            deployment = _DEPLOYMENT.search(path)
            model = found.groupdict().get("model") or (deployment and deployment[1])
            return Route(format_, _provider(host, path), unquote(model) if model else None)
    return None


def _provider(host: str, path: str) -> str:
    if re.search(r"/api/(chat|generate|embed|embeddings)/?$", path):
        return "ollama"
    return _PROVIDERS.get(".".join(host.split(".")[-2:]), host)
