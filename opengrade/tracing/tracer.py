"""One instance's tracer: it starts steps, and sends their spans to the store and over OTLP.

The app's thread only queues ended steps. One thread builds spans, and each destination has its
own queue and thread, so that a slow one holds up neither the app nor the other.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from opengrade.models.privacy import hide_trace_score
from opengrade.models.traces import Span, TraceScore
from opengrade.pricing import Prices
from opengrade.tracing.channel import Channel, all_channels, drain, finish_if_exiting, log
from opengrade.tracing.costs import put_price
from opengrade.tracing.foreign import foreign_span
from opengrade.tracing.record import RunRecord, Step, discard, innermost_step, suppressed
from opengrade.tracing.span_channel import SpanChannel
from opengrade.tracing.spans import to_span

MAX_QUEUED_STEPS = 50_000
MAX_QUEUED_CHARS = 64_000_000
_BATCH_STEPS = 2000
_BATCH_CHARS = 8_000_000
_BUILT_AT_ONCE = 64
_GIVE_WAY_EVERY = 100
_GIVE_WAY_SECONDS = 0.003
_MAX_WARNINGS = 100


class Tracer:
    def __init__(
        self,
        *,
        project: str = "default",
        service_name: str = "opengrade-app",
        capture_content: bool = True,
        enabled: bool = True,
        otlp_endpoint: str | None = None,
        prices: Prices | None = None,
        write_spans: Callable[[Sequence[Span]], object] | None = None,
        write_scores: Callable[[Sequence[TraceScore]], object] | None = None,
    ) -> None:
        self.capture_content = capture_content
        self.enabled = enabled
        self._prices = prices
        self._warned: set[str] = set()
        self._resume_at = 0.0
        """When the app's threads may go on after giving way, by `time.monotonic`."""
        self._steps = Channel("spans", self._build, capacity=MAX_QUEUED_STEPS, batch=_BATCH_STEPS)
        self._store = self._otlp = self._scores = None
        if write_spans is not None:
            self._store = _span_channel("spans for the store", write_spans, writes_to_store=True)
        if otlp_endpoint and enabled:
            from opengrade.tracing.otlp import OtlpSender

            send = OtlpSender(otlp_endpoint, project, service_name)
            self._otlp = _span_channel("spans for the OTLP endpoint", send, endpoint=otlp_endpoint)
        if write_scores is not None:
            self._scores = Channel[TraceScore](
                "scores", write_scores, capacity=10_000, batch=_BATCH_STEPS, writes_to_store=True
            )
        self._destinations = [channel for channel in (self._store, self._otlp) if channel]
        self._sink: Callable[[Step], None] = self._enqueue if self._destinations else discard

    @property
    def lost_spans(self) -> int:
        """How many spans did not arrive, counted once for each destination that missed them."""
        return self._steps.lost + sum(channel.lost for channel in self._destinations)

    def start(self, kind: str, name: str) -> Step:
        """A step under the current one, else the root of a new record. The caller ends it.

        A root continues the trace of the user's current OpenTelemetry span. Within an experiment
        the step always joins the item's record, even with tracing off, since scoring reads it.
        """
        if suppressed.get():
            return Step(RunRecord(discard), None, kind, name)
        parent = innermost_step()
        if parent is not None and self._joins(parent.record):
            return Step(parent.record, parent, kind, name)
        record = RunRecord(self._sink if self.enabled else discard)
        self._continue_trace(record, parent)
        return Step(record, None, kind, name)

    def spans_of(self, record: RunRecord) -> list[Span]:
        """The spans of an experiment's record. A step that is still open ends now."""
        if not self.enabled:
            return []
        return [self._span_of(step) for step in tuple(record.steps or ())]

    def export(self, spans: Sequence[Span]) -> None:
        """Queue spans for the OTLP endpoint, if there is one."""
        if self._otlp is not None:
            self._otlp.put_all(spans)

    def add_score(self, score: TraceScore) -> bool:
        """Queue a score for the store. False if there is no store or no room."""
        if self._scores is None or not self.enabled:
            return False
        if not self.capture_content:
            score = hide_trace_score(score)
        is_queued = self._scores.put(score)
        finish_if_exiting()
        return is_queued

    def flush(self, timeout_millis: float = 5000) -> bool:
        """Wait for pending writes. False if time ran out, or any were lost since the last flush.

        It waits for other tracers that may share a destination too, since a callback with no
        arguments uses the active instance, which need not be the one that is flushed.
        """
        shared = (None, self._otlp and self._otlp.endpoint)
        late = drain([c for c in all_channels() if c.endpoint in shared], timeout_millis / 1000)
        own: list[Channel[Any] | None] = [self._steps, self._store, self._scores, self._otlp]
        confirmed = [channel.confirm() and channel not in late for channel in own if channel]
        return all(confirmed)

    def warn(self, message: str) -> None:
        """Log a problem once, since it is likely to come back with every request."""
        if message not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(message)
            log.warning("Opengrade: %s", message)

    def _enqueue(self, step: Step) -> None:
        """An app that does little but make spans keeps the GIL from the threads that write them.

        So while those are far behind, about one step in a hundred starts a short pause. Every
        thread that ends a step keeps it, or the others would take the time that one gave up.
        """
        self._steps.put(step)
        if step.parent is None:
            finish_if_exiting()
        if step.span_id % _GIVE_WAY_EVERY == 0 and (
            self._steps.is_behind or (self._store and self._store.is_behind)
        ):
            self._resume_at = time.monotonic() + _GIVE_WAY_SECONDS
        if self._resume_at and (seconds := self._resume_at - time.monotonic()) > 0:
            time.sleep(seconds)

    def _joins(self, record: RunRecord) -> bool:
        """Work inside a step that goes to the user's provider goes there too, unless private."""
        is_open = record.mirror_of is not None and self.capture_content and self.enabled
        return is_open or record.sink in (None, self._sink)

    def _continue_trace(self, record: RunRecord, parent: Step | None) -> None:
        if parent is not None and parent.record.sink is not discard:
            record.trace_id, record.outer_span_id = parent.ids()
        elif (span := foreign_span()) is not None:
            context = span.get_span_context()
            record.trace_id, record.outer_span_id = context.trace_id, context.span_id

    def _span_of(self, step: Step) -> Span:
        try:
            return to_span(step, self.capture_content)
        except Exception as error:
            self.warn(f"a span was recorded without its details ({type(error).__name__}).")
            bare = Step(RunRecord(discard), step.parent, step.kind, str(step.name))
            bare.record, bare.span_id = step.record, step.span_id
            bare.start_ns, bare.end_ns = step.start_ns, step.end_ns
            return to_span(bare, content=False)

    def _build(self, steps: list[Step]) -> None:
        for start in range(0, len(steps), _BUILT_AT_ONCE):
            spans = []
            for step in steps[start : start + _BUILT_AT_ONCE]:
                put_price(step, self._prices)
                spans.append(self._span_of(step))
            for channel in self._destinations:
                channel.put_all(spans)


def flush_stores(timeout_millis: float = 5000) -> None:
    """Wait for what any tracer in the process has yet to write to a store."""
    drain([channel for channel in all_channels() if not channel.endpoint], timeout_millis / 1000)


def _span_channel(what: str, deliver: Callable[[list[Span]], object], **sort: Any) -> SpanChannel:
    return SpanChannel(what, deliver, capacity=MAX_QUEUED_CHARS, batch=_BATCH_CHARS, **sort)
