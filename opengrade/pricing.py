"""What a call costs, where its provider doesn't say: by the user's prices, else by a price table.

The table is the one inside `genai-prices`, and is never updated over the network. It is read by
the endpoint, never by a model's name alone: a local server or a gateway may borrow any name.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import urlsplit

Price: TypeAlias = float | Sequence[float]
"""US dollars for a million tokens: prompt, completion, read from the cache, written to it."""
Prices: TypeAlias = Mapping[str, Price]

_TICKS_PER_DOLLAR = 10**10
_MOST_DOLLARS = 10**9
_DATE = re.compile(r"[-@]\d{4}-?\d\d-?\d\d$")
_LOCAL_HOST = re.compile(r"[^.]*|[\d.]+|.*\.(?:local|localhost|internal)")
_RUNS_USERS_OWN_SERVERS = frozenset({"modal"})
_TIER_SETTINGS = ("service_tier", "speed")


@dataclass(frozen=True)
class Tokens:
    """What one call is billed for."""

    prompt: int
    """All of the prompt, with the parts that were read from a cache or written to one."""
    completion: int = 0
    """All that was written, reasoning included."""
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Service:
    """Who a call goes to."""

    model: str | None
    """The name that was asked for."""
    url: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The request's other fields, which may choose a dearer or cheaper tier."""


def cost_of(
    tokens: Tokens, service: Service, prices: Prices, answered_by: str | None = None
) -> float | None:
    """The dollars for one call, or None if unknown. `answered_by` is the model in the reply."""
    if tokens.cache_read + tokens.cache_write > tokens.prompt:
        return None
    for name in (service.model, answered_by, _DATE.sub("", answered_by or "")):
        if name and name in prices:
            return _by_own_price(tokens, prices[name])
    # A deployment may have any name, so the reply's is the one to trust.
    model = answered_by or service.model
    provider = _provider_at(service.url) if service.url and model else None
    return _by_table(tokens, provider, model, service.settings) if provider and model else None


def stated_cost(usage: Mapping[str, Any]) -> float | None:
    """The dollars in a reply's usage, as OpenRouter, Perplexity, DeepInfra and xAI give them."""
    cost = usage.get("cost", usage.get("estimated_cost"))
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    if cost is None and isinstance(ticks := usage.get("cost_in_usd_ticks"), int):
        cost = ticks / _TICKS_PER_DOLLAR if ticks < _MOST_DOLLARS * _TICKS_PER_DOLLAR else None
    if cost is None:
        return None
    parts = [cost]
    if usage.get("is_byok") is True:
        # With the user's own key, OpenRouter's `cost` is only its fee.
        details = usage.get("cost_details")
        parts.append(details.get("upstream_inference_cost") if isinstance(details, dict) else None)
    amounts: list[Any] = [part for part in parts if _is_amount(part)]
    return float(sum(amounts)) if len(amounts) == len(parts) else None


def check_prices(prices: Any) -> None:
    """Raise ValueError unless this maps models' names to prices."""
    if not isinstance(prices, Mapping) or not all(isinstance(name, str) for name in prices):
        raise ValueError(
            "prices maps a model's name to its US dollars for a million prompt tokens and for a "
            f"million completion tokens, such as {{'my-model': (0.4, 1.6)}}; got {prices!r}."
        )
    for price in prices.values():
        check_price(price, fewest=1)


def check_price(price: Any, *, fewest: int) -> None:
    """Raise ValueError unless a price has from `fewest` to four amounts."""
    amounts = price if isinstance(price, tuple | list) else [price]
    if not (fewest <= len(amounts) <= 4 and all(map(_is_amount, amounts))):
        raise ValueError(
            "A price is a pair: US dollars for a million prompt tokens and for a million "
            f"completion tokens, such as prices=(0.15, 0.6); got {price!r}."
        )


def _is_amount(value: Any) -> bool:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return is_number and 0 <= value < _MOST_DOLLARS


def _by_own_price(tokens: Tokens, price: Price) -> float | None:
    """Cached tokens with no price of their own cost what other prompt tokens do."""
    given = list(price) if isinstance(price, Sequence) else [price]
    if len(given) == 1 and tokens.completion:
        return None
    prompt, completion, cache_read, cache_write = given + given[:1] * (4 - len(given))
    fresh = tokens.prompt - tokens.cache_read - tokens.cache_write
    cached = tokens.cache_read * cache_read + tokens.cache_write * cache_write
    return (fresh * prompt + cached + tokens.completion * completion) / 1e6


@lru_cache(maxsize=256)
def _provider_at(url: str) -> str | None:
    """The table's name for the provider at a URL. For a local one, the table is not loaded."""
    parts = urlsplit(url)
    if _LOCAL_HOST.fullmatch(host := parts.hostname or ""):
        return None
    from genai_prices.data_snapshot import get_snapshot

    origin = f"https://{host}"
    for provider in get_snapshot().providers:
        found = re.match(provider.api_pattern, origin + parts.path)
        # A mirror's host may begin with a provider's.
        if found and "." not in origin[found.end() :]:
            return None if provider.id in _RUNS_USERS_OWN_SERVERS else provider.id
    return None


def _by_table(
    tokens: Tokens, provider: str, model: str, settings: Mapping[str, Any]
) -> float | None:
    from genai_prices import Usage, calc_price

    tier = {key: settings[key] for key in _TIER_SETTINGS if isinstance(settings.get(key), str)}
    try:
        usage = Usage(
            input_tokens=tokens.prompt,
            output_tokens=tokens.completion,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        name = model.removeprefix("models/")
        cost = float(calc_price(usage, name, provider_id=provider, price_context=tier).total_price)
    except (LookupError, ValueError, ArithmeticError):
        return None
    # The table also has entries with no price, which it counts as free.
    return cost if 0 < cost < math.inf else None
