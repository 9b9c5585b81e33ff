"""The in-memory record of one run, which every integration writes and scoring reads.

Callbacks only fill in steps. Spans are made from them later, off the caller's thread.
"""

import os
import random
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from opengrade.models.documents import Document
from opengrade.pricing import Service
from opengrade.tracing import strays

UNSET: Any = object()
_NO_UUID = ~(1 << 63)
"""Clears a bit that every UUID has set, so that no id of ours is taken for a run id."""

# Not the module's generator: an app that seeds it would repeat trace ids.
_ids = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


@dataclass(slots=True)
class Message:
    role: str
    content: str
    tool_calls: list[tuple[str, Any]] | None = None
    """Each call's tool name and arguments."""
    tool_call_ids: list[str | None] | None = None
    """The ids of `tool_calls`, in their order, where the provider gives any."""
    tool_call_id: str | None = None
    """In a tool's result: the id of the call that it answers."""
    is_error: bool = False
    """In a tool's result: whether it is marked as a failure."""
    reasoning: str | None = None
    """In a reply: the model's thinking, which is no part of `content`."""


@dataclass(slots=True)
class ModelCall:
    """One call to a language model. A completion prompt is one `user` message."""

    messages: list[Message]
    reply: Message | None = None
    model: str | None = None
    provider: str | None = None
    parameters: dict[str, Any] | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    """What the provider or the app states that the call cost."""
    is_redacted: bool = False
    """Whether some of the prompt was withheld, or cut for its size."""
    reply_id: str | None = None
    """The provider's id of the reply, where a later call may go on from it."""

    @property
    def prompt_is_known(self) -> bool:
        """Whether the whole prompt was seen. If not, a text's absence from it proves nothing."""
        return not self.is_redacted and any(message.content for message in self.messages)


class Step:
    """One span's worth of work. Fields that were never set read as the defaults below."""

    input: Any = UNSET
    output: Any = UNSET
    error: str | None = None
    end_ns: int | None = None
    attributes: dict[str, Any] | None = None
    query: str | None = None
    """What a retriever, a reranker or a search tool was asked."""
    documents: list[Document] | None = None
    """The ranked list that this step produced or passed on."""
    input_documents: list[Document] | None = None
    call: ModelCall | None = None
    history: Any = None
    """The earlier turns that the step took from a memory, in a form that `read_turns` reads."""
    service: Service | None = None
    """Where the step's request went, if it was seen on the wire."""
    answered_by: str | None = None
    """The model that the reply to that request names."""
    answers: bool = False
    """Whether the framework or the user marks this step as one that writes the answer."""
    documents_declared_at: int | None = None
    """When `set_retrieval_documents` was last called here, in nanoseconds."""
    query_declared_at: int | None = None
    """When `set_search_query` was."""
    given_documents: list[Document] | None = None
    """From `set_retrieval_documents`. The span shows these, whatever the step goes on to return."""
    mirror: Any = None
    """The span that stands for this step on the user's own tracer provider."""
    _before_end: Sequence[Callable[[], None]] = ()

    def __init__(self, record: "RunRecord", parent: "Step | None", kind: str, name: str) -> None:
        self.record = record
        self.parent = parent
        self.kind = kind
        """An OpenInference span kind."""
        self.name = name
        self.span_id = _ids.getrandbits(64)
        self.start_ns = time.time_ns()
        self.inherited = shared_attributes.get()
        if record.steps is not None:
            record.steps.append(self)

    def child(self, kind: str, name: str) -> "Step":
        return Step(self.record, self, kind, name)

    def report_call(self, call: ModelCall) -> None:
        """Record a framework's model call. Its request, if it is seen too, adds to this step."""
        self.call = call
        unclaimed_calls[self] = None
        if self.record.steps is None:
            strays.note_call()

    def before_end(self, callback: Callable[[], None]) -> None:
        """Have something that can't raise called when the step is about to end."""
        vars(self).setdefault("_before_end", []).append(callback)

    def declare_documents(self, documents: list[Document]) -> None:
        """Record a list that the user named: a search's result inside one, else the run's."""
        search: Step | None = self
        while search is not None and search.kind not in ("RETRIEVER", "TOOL"):
            search = search.parent
        if search is None:
            self.record.documents = documents
        step = search if search is not None and search.end_ns is None else self
        step.documents = step.given_documents = documents
        step.documents_declared_at = time.time_ns()

    def ids(self) -> tuple[int, int]:
        """The trace id and span id under which the step will be found."""
        if self.record.mirror_of is None:
            return self.record.trace_id, self.span_id
        context = self.record.mirror_of(self).get_span_context()
        return context.trace_id, context.span_id

    def end(self, error: str | None = None) -> None:
        """Close the step, once. It may end after its parent, as a stream does."""
        if self.end_ns is None:
            if unclaimed_calls:
                unclaimed_calls.pop(self, None)
            if self._before_end:
                for callback in vars(self).pop("_before_end", ()):
                    callback()
            self.end_ns = time.time_ns()
            if error is not None:
                self.error = error
            if self.given_documents is not None:
                self.documents = self.given_documents
            if self.record.sink is not None:
                self.record.sink(self)


class RunRecord:
    """One trace.

    With a `sink`, as in production, each step is handed over as it ends and none is kept.
    Without one, as in an experiment, `steps` holds them all in the order that they began.
    """

    documents: list[Document] | None = None
    """From `set_retrieval_documents`; like the next two, it wins over anything captured."""
    search_query: str | None = None
    output: Any = UNSET
    clock_start = 0.0
    """When an item's latency and time limit began to count, by `time.perf_counter`."""
    time_limit: float | None = None
    """The seconds after which the run fails, if there is an `item_timeout`."""
    note: str | None = None
    """A sentence for the experiment's summary."""
    cache: Any = None
    """With `cache=True`, the `RunCache` that answers the run's calls."""
    awaits_spans = False
    """Whether a service was asked to continue this trace."""
    outer_span_id: int | None = None
    """The span, recorded elsewhere, whose trace this record continues."""
    mirror_of: Callable[[Step], Any] | None = None
    """Set where the record goes to the user's own provider: gives a step's span there."""

    def __init__(self, sink: Callable[[Step], None] | None = None) -> None:
        # Ids in order of time are cheap to index. W3C asks only that the last 7 bytes be random.
        self.trace_id = time.time_ns() // 1_000_000 << 80 | _ids.getrandbits(80) & _NO_UUID
        self.sink = sink
        self.steps: list[Step] | None = [] if sink is None else None


current_step: ContextVar[Step | None] = ContextVar("opengrade_step", default=None)
"""The innermost item run, `span` or `trace` that the running code is inside."""

suppressed: ContextVar[bool] = ContextVar("opengrade_suppressed", default=False)
"""True while a metric or a judge runs, whose work is not the app's."""

shared_attributes: ContextVar[dict[str, Any] | None] = ContextVar("opengrade_shared", default=None)
"""From `using_attributes`: what every step that begins here carries."""

unclaimed_calls: dict[Step, None] = {}
"""The open steps of frameworks' model calls for which no request has been seen yet."""

step_finders: list[Callable[[], Step | None]] = []
"""Each gives the open step of one framework that the running code is inside, if there is one."""


def innermost_step() -> Step | None:
    """The current step, or a framework's step that began inside it."""
    step = current_step.get()
    for find in step_finders:
        found = find()
        if found is not None and (step is None or found.start_ns >= step.start_ns):
            step = found
    return step


def discard(step: Step) -> None:
    """The sink of a record that nobody wants."""
