"""The step that records a call: a new one, or the one that a framework has opened for it."""

from opengrade.integrations.destination import Destination
from opengrade.integrations.wire.formats.embeddings import (
    EmbeddingFormat,
    embedded_text,
    tokens_of,
)
from opengrade.integrations.wire.formats.parts import ChatFormat, Json, as_text, mapping
from opengrade.integrations.wire.requests import Request
from opengrade.models import attributes as names
from opengrade.models.secrets import scrub_text
from opengrade.pricing import stated_cost
from opengrade.tracing.record import (
    Message,
    ModelCall,
    RunRecord,
    Step,
    innermost_step,
    unclaimed_calls,
)

_MAX_SHOWN_TEXTS = 20
_FROM_THE_WIRE = (*names.TOKEN_COUNTS, "cost_usd")


class ModelStep:
    """Records one model call."""

    def __init__(self, request: Request, format_: ChatFormat, to: Destination | None) -> None:
        self._format = format_
        self.call = _begin_call(request, format_)
        reported = _claim(self.call)
        self.is_own = reported is None
        self.step = reported or _start("LLM", self.call.model or "Model", to)
        self.step.attributes = {**(self.step.attributes or {}), names.ON_THE_WIRE: True}
        self.step.service = request.service(self.call.parameters)
        if self.is_own:
            self.step.call = self.call
            if earlier_id := request.body.get("previous_response_id"):
                self.call.messages[:0] = _conversation(self.step.record, earlier_id)

    def read(self, events: list[Json]) -> bool:
        """Take the reply, and say whether it came to its end."""
        has_ended = self._format.read_reply(events, self.call)
        self.step.answered_by = self.call.model
        if self.is_own and self.call.reply is not None and self.call.reply.content:
            self.step.output = self.call.reply.content
        return has_ended

    def shows_secret(self, body: bytes) -> bool:
        """Whether the reply has a credential, which a stream may spell in pieces."""
        reply = self.call.reply or Message("assistant", "")
        calls = [as_text(arguments) for _, arguments in reply.tool_calls or ()]
        texts = (reply.content, reply.reasoning or "", *calls, body.decode(errors="replace"))
        return any(scrub_text(text) != text for text in texts)

    def give_up(self) -> None:
        """After a failure, leave a framework's step for the next attempt to claim."""
        if not self.is_own and self.step.end_ns is None:
            unclaimed_calls[self.step] = None

    def complete_report(self) -> None:
        """Add what the provider said to a framework's report, which may lack it or be a guess."""
        if (reported := self.step.call) is None or self.call.reply is None:
            return
        for field in _FROM_THE_WIRE:
            if (amount := getattr(self.call, field)) is not None:
                setattr(reported, field, amount)
        if self.call.completion_tokens is not None:
            reported.total_tokens = self.call.total_tokens
        reported.model = reported.model or self.call.model
        reported.provider = self.call.provider
        reported.reply = reported.reply or self.call.reply
        reported.reply.reasoning = reported.reply.reasoning or self.call.reply.reasoning


class EmbeddingStep:
    """Records one embedding call, with its last text as the query."""

    def __init__(self, request: Request, format_: EmbeddingFormat, parent: Step) -> None:
        self._format = format_
        self.is_own = parent.kind != "EMBEDDING" or parent.end_ns is not None
        self.step = (
            parent.child("EMBEDDING", request.model or "Embedding") if self.is_own else parent
        )
        self.step.service = request.service()
        inputs = format_.inputs(request.body)
        texts = [text for text in map(embedded_text, inputs[-_MAX_SHOWN_TEXTS:]) if text]
        if texts:
            self.step.query = texts[-1]
        if texts and self.is_own:
            self.step.input = texts if len(texts) > 1 else texts[0]
        described = {names.EMBEDDING_MODEL: request.model, names.PROVIDER: request.route.provider}
        self.step.attributes = described | (self.step.attributes or {})

    def read(self, events: list[Json]) -> bool:
        """Take the reply's usage, and say whether it has embeddings."""
        reply = events[0] if events else {}
        attributes = self.step.attributes = {
            **(self.step.attributes or {}),
            names.ON_THE_WIRE: True,
        }
        cost = stated_cost(mapping(reply.get("usage")))
        for name, amount in ((names.EMBEDDING_TOKENS, tokens_of(reply)), (names.COST, cost)):
            if amount is not None:
                attributes[name] = attributes.get(name, 0) + amount
        return bool(reply.get(self._format.rows_key))

    def shows_secret(self, body: bytes) -> bool:
        """An embedding has no text."""
        return False

    def give_up(self) -> None:
        """Nothing was claimed."""

    def complete_report(self) -> None:
        """`read` has written to the step itself."""


def _begin_call(request: Request, format_: ChatFormat) -> ModelCall:
    body = request.body
    parameters = {key: value for key, value in body.items() if key not in format_.prompt_keys}
    call = ModelCall(format_.read_prompt(body), None, request.model, request.route.provider)
    call.parameters = parameters or None
    call.is_redacted = not format_.is_whole(body)
    return call


def _conversation(record: RunRecord, reply_id: object) -> list[Message]:
    """What the provider kept of an earlier call of the run: all but its instructions."""
    for step in record.steps or ():
        if (call := step.call) and call.reply and call.reply_id == reply_id:
            return [*(turn for turn in call.messages if turn.role != "system"), call.reply]
    return []


def _start(kind: str, name: str, destination: Destination | None) -> Step:
    if destination is not None:
        return destination.start(kind, name)
    parent = innermost_step()
    assert parent is not None, "With no destination, only an item's calls are read."
    return parent.child(kind, name)


def _claim(call: ModelCall) -> Step | None:
    """Take the step that a framework has opened for this call, if there is one.

    It is the step that the code is inside, or else an open one of the same trace whose prompt the
    request holds: a framework's stream is read in any context, and LangChain sets none for a model.
    """
    if not unclaimed_calls:
        return None
    inside = innermost_step()
    if inside is not None and inside.call is not None and unclaimed_calls.pop(inside, 0) is None:
        return inside
    candidates = [
        (step, step.call)
        for step in list(unclaimed_calls)
        if step.call is not None and (inside is None or _may_be_beside(step, inside))
    ]
    sent = _letters("".join(message.content for message in call.messages)) if candidates else ""
    matches = [(_shared_length(other, sent), step) for step, other in candidates]
    record = inside and inside.record
    matches.sort(key=lambda pair: (-pair[0], pair[1].record is not record, -pair[1].start_ns))
    for length, step in matches:
        if length and unclaimed_calls.pop(step, 0) is None:
            return step
    return None


def _may_be_beside(step: Step, inside: Step) -> bool:
    """Items never share a call. A production stream may be read under another trace."""
    is_production = step.record.steps is None and inside.record.steps is None
    return is_production or step.record is inside.record


def _shared_length(reported: ModelCall, sent: str) -> int:
    """How much of a reported prompt was sent: 0 unless its last text was."""
    texts = [_letters(message.content) for message in reported.messages if message.content]
    if not texts or texts[-1] not in sent:
        return int(not texts and not sent)
    return sum(len(text) for text in texts if text in sent)


def _letters(text: str) -> str:
    """A text less its line breaks, since readers join a message's blocks in different ways."""
    return text.replace("\n", "")
