"""Finding the answer calls.

They are the call whose reply became the output, the steps marked as answering, and the calls
whose replies those quote. No rule here reads what a prompt or a reply means.
"""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from opengrade.evidence.calls import Call, parsed, texts_in
from opengrade.evidence.matching import occurrences, squash
from opengrade.models.answers import QUOTABLE, answer_text


def writers(calls: list[Call], output: Any, queries: Collection[bytes] = ()) -> list[Call]:
    """The calls whose replies became the output: one, or several that were pasted together.

    `queries` are the squashed search queries. An output may show one, and is not its rewriter's.
    """
    answer = answer_text(output)
    fields = list(texts_in(parsed(output)))
    if answer is None:
        wholes = fields
    else:
        wholes = [answer, *texts_in(parsed(answer))] if answer else [answer]
    if answer is not None and (found := _whole(calls, [answer])):
        return found
    calls = [call for call in calls if not any(key in queries for key in call.sayings if key)]
    return (
        _pasted(calls, wholes)
        or _whole(calls, wholes)
        or _cut_from(calls, wholes if answer is None else [answer])
        or _pasted(calls, fields)
    )


def answer_calls(calls: list[Call], written_by: list[Call], output: Any) -> list[Call]:
    """The writers and the calls of the marked steps, but for a step whose answer was dropped."""
    marked = [call for call in calls if call.marked is not None]
    last_calls = {call.marked: call for call in marked if call.marked is not None}
    if not marked:
        return written_by
    used = [call.marked for call in written_by if call.marked is not None]
    if not used:
        shown = squash(" ".join(texts_in(output)))
        used = [step for step, call in last_calls.items() if _place(call, shown) >= 0]
    steps = dict.fromkeys(used or list(last_calls)[-1:])
    inside = [call for step in steps for call in marked if call.marked is step]
    return [call for call in written_by if call.marked is None] + inside


def with_quoted(
    seeds: list[Call], calls: list[Call], passes_on: Callable[[Call], bool]
) -> list[Call]:
    """These calls, each after the calls that it quotes. Only one that `passes_on` is quoted."""
    ordered: list[Call] = []
    seen: set[Call] = set()
    pending = [(call, False) for call in reversed(seeds)]
    while pending:
        call, is_expanded = pending.pop()
        if is_expanded:
            ordered.append(call)
        elif call not in seen:
            seen.add(call)
            pending.append((call, True))
            earlier = [other for other in calls[: calls.index(call)] if other not in seen]
            quoted = filter(passes_on, _quoted(call, earlier))
            sources = [mate for other in quoted for mate in _same_step(other, calls)]
            pending += [(source, False) for source in reversed(sources)]
    return ordered


def _whole(calls: list[Call], texts: list[str]) -> list[Call]:
    """The last call that said one of these texts. One that said it to the letter comes first.

    If it was shown that same short reply of an earlier call, as a guard is, neither can be told.
    """
    keys = {squash(text) for text in texts}
    alike = [call for call in calls if not keys.isdisjoint(call.sayings)]
    stripped = {text.strip() for text in texts}
    exact = [call for call in alike if not stripped.isdisjoint(call.sayings.values())]
    found = exact or alike
    if len(found) > 1 and 0 < len(reply := found[-2].said) < QUOTABLE:
        return [] if next(occurrences(reply, found[-1].prompt), None) is not None else found[-1:]
    return found[-1:]


def _pasted(calls: list[Call], texts: list[str]) -> list[Call]:
    """The calls whose replies stand in these texts, in that order. A place has one writer."""
    rest = b" ".join(map(squash, texts))
    places: dict[Call, int] = {}
    sayings = [(saying, call) for call in reversed(calls) for saying in call.quotable]
    for saying, call in sorted(sayings, key=lambda pair: -len(pair[0])):
        if (place := rest.find(saying)) >= 0:
            places.setdefault(call, place)
            rest = rest.replace(saying, b" " * len(saying))
    return sorted(places, key=places.__getitem__)


def _cut_from(calls: list[Call], texts: list[str]) -> list[Call]:
    """The last call whose reply is one of these texts with reasoning around it."""
    for call in reversed(calls):
        for text in filter(None, map(str.strip, texts)):
            if len(text) >= QUOTABLE:
                if (key := squash(text)) and any(key in saying for saying in call.quotable):
                    return [call]
            elif len(call.said) >= QUOTABLE and call.said.endswith((f": {text}", f"\n{text}")):
                return [call]
    return []


def _quoted(call: Call, earlier: list[Call]) -> list[Call]:
    """The earlier calls that a prompt quotes, in its order. Of equal replies, the latest."""
    places: dict[Call, int] = {}
    used: Counter[bytes] = Counter()
    for other in reversed(earlier):
        if other.marked is not None and other.marked is call.marked:
            continue
        if (place := _place(other, call.squashed)) >= 0:
            reply = max((key for key in other.sayings if key in call.squashed), key=len)
            used[reply] += 1
            if used[reply] <= call.squashed.count(reply):
                places[other] = place
    return sorted(places, key=lambda other: (places[other], other.step.start_ns))


def _place(call: Call, squashed: bytes) -> int:
    """Where a text holds a call's reply, or -1. A marked step's reply counts at any length."""
    sayings = call.quotable or ([key for key in call.sayings if key] if call.marked else [])
    return min((place for key in sayings if (place := squashed.find(key)) >= 0), default=-1)


def _same_step(call: Call, calls: list[Call]) -> list[Call]:
    return [other for other in calls if other.marked is call.marked] if call.marked else [call]
