"""The texts of a run that show which part of its result is the answer."""

import math
from typing import Any

from opengrade.evidence.calls import is_retrieving, texts_in
from opengrade.models.answers import RunTexts
from opengrade.models.messages import without_reasoning
from opengrade.models.plain import plain
from opengrade.tracing.record import ModelCall, Step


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
    return RunTexts(
        replies=[reply for reply in said.values() if reply and reply not in queries],
        exchanges=[(said.get(step, ""), _prompt(call)) for step, call in calls],
        asked=list(texts_in([*(step.input for step in steps[:1]), plain(given)])),
        early=[reply for step, reply in said.items() if step.start_ns < searched_at],
        has_search=bool(searches),
    )


def _prompt(call: ModelCall) -> str:
    return "\n".join(message.content for message in call.messages)
