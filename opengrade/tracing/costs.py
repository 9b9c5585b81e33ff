"""Putting a price on the calls whose cost nobody stated."""

from opengrade.models import attributes as names
from opengrade.pricing import Prices, Service, Tokens, cost_of
from opengrade.tracing.record import Step


def put_price(step: Step, prices: Prices | None) -> None:
    """Note on an ended call what it cost by `prices` or the price table, if either knows.

    It is kept apart from a stated cost, which wins even if it is on a step around this one.
    """
    if step.service is None and not prices:
        return
    attributes = step.attributes or {}
    tokens = _billed_tokens(step)
    if names.PRICED_COST in attributes or (tokens is None and step.kind != "EMBEDDING"):
        return
    named = attributes.get(names.MODEL) or attributes.get(names.EMBEDDING_MODEL)
    model = (step.call and step.call.model) or named
    service = step.service or Service(model if isinstance(model, str) else None)
    cost = cost_of(tokens or Tokens(1), service, prices or {}, step.answered_by or service.model)
    # Some embedders count no tokens, and only a free one has a cost then.
    if cost is not None and (tokens is not None or cost == 0):
        step.attributes = {**attributes, names.PRICED_COST: cost}


def _billed_tokens(step: Step) -> Tokens | None:
    if step.kind == "EMBEDDING":
        count = (step.attributes or {}).get(names.EMBEDDING_TOKENS) or _count(step, "prompt_tokens")
        return Tokens(count) if isinstance(count, int) and count > 0 else None
    prompt, completion = _count(step, "prompt_tokens"), _count(step, "completion_tokens")
    if not prompt or completion is None:
        return None
    # Some providers bill for thinking, but count it in the total alone.
    written = max(completion, (_count(step, "total_tokens") or 0) - prompt)
    cached = _count(step, "cache_read_tokens") or 0, _count(step, "cache_write_tokens") or 0
    return Tokens(prompt, written, *cached)


def _count(step: Step, field: str) -> int | None:
    stated = map((step.attributes or {}).get, names.USAGE[field])
    for count in (getattr(step.call, field, None), *stated):
        if isinstance(count, int) and 0 <= count < 2**53:
            return count
    return None
