"""What a session needs of whatever carries its questions to a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from opengrade.judge.questions import Question
from opengrade.pricing import Service, Tokens, stated_cost

THREAD_NAME = "opengrade-judge"
_CUT_OFF = frozenset({"length", "max_tokens", "max_output_tokens"})
_FILTERED = (
    *("content_filter", "refusal", "guardrail_intervened"),
    *("safety", "prohibited_content", "blocklist", "spii", "recitation"),
)
"""How a reply's end begins when it was blocked: by OpenAI, Anthropic or Bedrock, and by Gemini."""


@dataclass(frozen=True)
class Request:
    question: Question
    prompt: str
    """The question's prompt, with a correction added when it is asked again."""
    room: int = 1
    """How many times the usual number of tokens the reply may take."""

    @property
    def max_tokens(self) -> int:
        return (1000 + 100 * len(self.question.choices)) * self.room


@dataclass(frozen=True)
class Reply:
    text: str
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    """With reasoning, which is billed alike."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    """What the provider states."""
    model: str | None = None
    schema_is_unbilled: bool = False
    """Whether the server only samples by a schema, and puts none of it in the prompt."""

    @property
    def ending(self) -> str:
        """Why the reply ended, in lower case and without the name of an SDK's enum."""
        return str(self.finish_reason).lower().rpartition(".")[2]

    @property
    def is_cut_off(self) -> bool:
        return self.ending in _CUT_OFF

    @property
    def is_filtered(self) -> bool:
        return self.ending.startswith(_FILTERED)

    @property
    def tokens(self) -> Tokens | None:
        if not self.prompt_tokens or self.completion_tokens is None:
            return None
        cached = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        return Tokens(self.prompt_tokens, self.completion_tokens, *cached)

    @classmethod
    def from_completion(cls, completion: Any) -> Self:
        """Read a chat completion in OpenAI's form. Raises a LookupError if it is an error."""
        choice = completion["choices"][0]
        if choice.get("error"):
            raise LookupError("The choice holds an error.")
        # A choice that was blocked has its reason for ending, and may have no message.
        finish = choice.get("finish_reason")
        message = (choice.get("message") or {}) if finish else choice["message"]
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content)
        is_llama_cpp = "timings" in completion
        reply = cls(str(content), finish, schema_is_unbilled=is_llama_cpp)
        return reply.with_usage(completion.get("usage") or {}, completion.get("model"))

    def with_usage(self, usage: Mapping[str, Any], model: Any) -> Self:
        """This reply with the counts and the cost of a `usage` in OpenAI's form."""
        read = token_count(usage.get("prompt_tokens"))
        written = token_count(usage.get("completion_tokens"))
        if read is not None and (total := token_count(usage.get("total_tokens"))) is not None:
            # Some providers bill for thinking, but count it in the total alone.
            written = max(written or 0, total - read)
        details = usage.get("prompt_tokens_details") or {}
        cached = details.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))
        return replace(
            self,
            prompt_tokens=read,
            completion_tokens=written,
            cache_read_tokens=token_count(cached),
            cache_write_tokens=token_count(details.get("cache_write_tokens")),
            cost_usd=stated_cost(usage),
            model=model if isinstance(model, str) else None,
        )


def token_count(value: Any) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None


@dataclass(frozen=True)
class Identity:
    model: str
    settings: str
    """A hash of all else that affects a verdict."""
    instance: str = ""
    """Set when only the very same object can be trusted to give the same verdicts."""


class Backend(Protocol):
    def identify(self, model: str | None, temperature: float | None) -> Identity:
        """Who answers under a metric's own settings. Raises ValueError if no one can."""

    def service(self, model: str | None) -> Service:
        """Who bills for calls to a metric's own model, or with None to the judge's."""

    def send(self, request: Request) -> Reply:
        """Make one call, from any thread. Raises a Failure."""

    def close(self) -> None: ...
