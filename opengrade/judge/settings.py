"""What a user says about the judge. Nothing here makes a call."""

import math
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from opengrade.pricing import check_price


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


@dataclass(frozen=True, repr=False, eq=False)
class Judge:
    """The LLM that scores judged metrics.

    Args:
        model: A model's name at an OpenAI-compatible endpoint, a LangChain chat model or a
            LlamaIndex LLM. A framework's model brings its own URL, key and temperature.
        base_url: The endpoint, such as `http://localhost:11434/v1`. By default
            `OPENGRADE_JUDGE_BASE_URL`, else `OPENAI_BASE_URL`, else OpenAI's.
        api_key: By default `OPENGRADE_JUDGE_API_KEY`, else `OPENAI_API_KEY` if the endpoint is
            the one that the openai SDK would use.
        max_concurrency: The most calls in flight.
        max_calls: The most requests that one experiment may send, retries included.
        max_usd: The most US dollars that it may spend. Refused if the model's price is unknown.
        timeout: Seconds to wait for one reply.
        max_retries: How often a failed call is tried again.
        prices: US dollars for a million prompt tokens and for a million completion tokens.
            They are for `model` alone, and win over `Opengrade(prices=)` and the price table.
        cache: Whether verdicts are kept on disk and used again.
        temperature: Left out of requests once the endpoint refuses it.
        headers: More HTTP headers, as a gateway may need.
        extra_body: More fields for each request, such as `reasoning_effort`.
    """

    model: Any
    _: KW_ONLY
    base_url: str | None = None
    api_key: str | None = None
    max_concurrency: int = 8
    max_calls: int | None = None
    max_usd: float | None = None
    timeout: float = 120.0
    max_retries: int = 4
    prices: tuple[float, ...] | None = None
    cache: bool = True
    temperature: float = 0.0
    headers: Mapping[str, str] = field(default_factory=dict)
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_number("max_concurrency", self.max_concurrency, least=1, whole=True)
        check_number("max_retries", self.max_retries, whole=True)
        check_number("timeout", self.timeout, least=0.001)
        check_number("temperature", self.temperature)
        if self.max_calls is not None:
            check_number("max_calls", self.max_calls, whole=True)
        if self.max_usd is not None:
            check_number("max_usd", self.max_usd)
        if self.prices is not None:
            check_price(self.prices, fewest=2)
        if not isinstance(self.extra_body, Mapping) or not _is_text_map(self.headers):
            raise ValueError("extra_body must be a dict, and headers a dict of text to text.")
        self._check_model()

    def __repr__(self) -> str:
        """The URL, the headers and a framework's model may all hold a key."""
        shown = repr(self.model) if isinstance(self.model, str) else type(self.model).__name__
        return f"Judge({shown})"

    def _check_model(self) -> None:
        if isinstance(self.model, str):
            if not self.model.strip():
                raise ValueError("The judge's model is empty. Name one, as in Judge('qwen3:8b').")
            return
        for name in ("base_url", "api_key", "temperature", "headers", "extra_body"):
            if getattr(self, name):
                raise ValueError(
                    f"{name}= goes with a model's name. "
                    f"Set it on the {type(self.model).__name__} itself."
                )


def check_number(
    name: str, value: Any, *, least: float = 0, most: float = math.inf, whole: bool = False
) -> None:
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and math.isfinite(value)):
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a {'whole ' * whole}number, {bounds}; got {value!r}.")


def _is_text_map(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(text, str) for text in value.values())
