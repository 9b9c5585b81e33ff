"""The texts of a run that show which part of its result is the answer."""

import math
from typing import Any

from opengrade.evidence.calls import is_retrieving, texts_in
from opengrade.models.answers import QUOTABLE, RunTexts
from opengrade.models.messages import without_reasoning
from opengrade.models.plain import plain
from opengrade.tracing.record import ModelCall, Step

_OPENING = 60


def run_texts(steps: list[Step], given: Any = None) -> RunTexts:
    """Collect a run's replies, prompts and input. `given` is what the app got beside the item's.

    A reply that served a search, or became its query, is not the answer.
    """
    calls = [(step, step.call) for step in steps if step.call and not is_retrieving(step)]
    queries = {step.query.strip() for step in steps if step.query}
    said = {
        step: without_reasoning(call.reply.content).strip() for step, call in calls if call.reply
    }
    searches = [step.start_ns for step in steps if step.documents is not None]
    searched_at = min(searches, default=math.inf)
    exchanges = [(said.get(step, ""), _prompt(call)) for step, call in calls]
    return RunTexts(
        replies=[reply for reply in said.values() if reply and reply not in queries],
        exchanges=exchanges,
        asked=list(texts_in([*(step.input for step in steps[:1]), plain(given)])),
        early=[reply for step, reply in said.items() if step.start_ns < searched_at],
        has_search=bool(searches),
        informed=_informed(exchanges, steps),
    )


def _informed(exchanges: list[tuple[str, str]], steps: list[Step]) -> list[str]:
    """The replies to prompts that hold the opening of a document, or an earlier such reply."""
    texts = {document.text[:_OPENING] for step in steps for document in step.documents or ()}
    known, informed = [text for text in texts if len(text) >= QUOTABLE], []
    for reply, prompt in exchanges:
        if reply and any(text in prompt for text in known):
            informed.append(reply)
            known += [reply] * (len(reply) >= QUOTABLE)
    return informed


def _prompt(call: ModelCall) -> str:
    return "\n".join(message.content for message in call.messages)
