"""Ending a retrieval-only run at `answer_step=`, or at a stock engine's synthesizer.

LlamaIndex's dispatcher swallows whatever a handler raises, and its callback managers are the
app's own objects, some made in mid-run. So while such runs last, `CallbackManager.on_event_start`
is wrapped. The wrapper does nothing for any other call.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from llama_index.core.callbacks import CallbackManager, CBEventType

from opengrade.evidence.lists import ancestors
from opengrade.evidence.observe import mark_answer_step
from opengrade.integrations.calling import RetrievalDone
from opengrade.integrations.hooks import SharedHooks, wrapped_method
from opengrade.integrations.llama_index import roles, stock
from opengrade.integrations.llama_index.frames import Frame, current_frame
from opengrade.tracing.record import RunRecord, Step, current_step, suppressed

_BEFORE_THE_ANSWER = (roles.RETRIEVER, roles.RERANKER, roles.PLANNER)
_ROLE_OF_EVENT = {CBEventType.SYNTHESIZE: roles.SYNTHESIZER, CBEventType.LLM: roles.MODEL}


class _StopWorkflow(Exception):
    """Stands for `RetrievalDone`, since older workflow runtimes hang on a `BaseException`."""


def is_failure(error: BaseException | None) -> bool:
    """Whether a span ended in an error, as opposed to being stopped or cancelled."""
    return isinstance(error, Exception) and not isinstance(error, _StopWorkflow)


class AnswerWatch:
    """Follows one item's run. It marks the step that the user named, and stops there if asked."""

    def __init__(self, answer_step: str | None, *, stops: bool, in_workflow: bool) -> None:
        self.answer_step = answer_step
        self.stops = stops
        self.in_workflow = in_workflow
        self.stopped = False
        self._frames: dict[Step, Frame] = {}
        self._named: set[Step] = set()

    def on_span(self, frame: Frame) -> None:
        """Note a span that has just begun, and mark it if it is the answer step."""
        self._frames[frame.step] = frame
        if self._is_answer_step(frame):
            frame.step.answers = True
            self._named.add(frame.step)

    def on_event(self, event: CBEventType, step: Step) -> None:
        """Raise if the synthesizer or the model call that is starting would write the answer."""
        frame = self._frames.get(step)
        if frame is None or frame.role is not _ROLE_OF_EVENT.get(event):
            return
        if not self.stopped and self._begins_answer(frame):
            self.stopped = step.answers = True
            if frame.role is roles.MODEL and step.parent is not None:
                step.parent.input_documents = None  # The prompt shows which of them it kept.
        if self.stopped:  # Also for later calls, in case the app catches this.
            raise _StopWorkflow if self.in_workflow else RetrievalDone

    def paid_for_answer(self) -> bool:
        """Whether a model replied inside the answer step of a run that was meant to stop there."""
        replied = (step for step in self._frames if step.call and step.call.reply)
        return self.stops and not self.stopped and any(map(self._is_in_answer_step, replied))

    def _is_in_answer_step(self, step: Step) -> bool:
        """Whether the step is inside a span that was marked, or a method that the app traces."""
        return any(
            outer in self._named
            or (outer not in self._frames and outer.name.rpartition(".")[2] == self.answer_step)
            for outer in ancestors(step)
        )

    def _is_answer_step(self, frame: Frame) -> bool:
        if self.answer_step not in _names_of(frame):
            return False
        # An engine's parts may be engines too, with steps of the same name.
        engines = [outer.instance for outer in self._around(frame) if outer.role is roles.ENGINE]
        return self.in_workflow or (bool(engines) and all(map(stock.answers_once, engines[1:])))

    def _begins_answer(self, frame: Frame) -> bool:
        around = self._around(frame)
        if any(outer.role in _BEFORE_THE_ANSWER for outer in around):
            return False
        is_named = self._is_in_answer_step(frame.step)
        if frame.role is roles.SYNTHESIZER:
            is_last = is_named or _only_stock_engines(around)
            return is_last and type(frame.instance) in stock.SHOWS_EVERY_NODE
        if around and type(around[0].instance) in stock.CALLS_ONCE:
            return is_named or _only_stock_engines(around[1:])
        return is_named and _holds_latest_list(frame.step)

    def _around(self, frame: Frame) -> list[Frame]:
        """The spans around this one, innermost first. Steps show them across threads too."""
        return [self._frames[step] for step in ancestors(frame.step) if step in self._frames][1:]


def _names_of(frame: Frame) -> list[str]:
    """The names that `answer_step=` may give a span. `complete` names `astream_complete` too."""
    names = [frame.step.name, *frame.step.name.split(".")[-2:]]
    if frame.role in (roles.MODEL, roles.SYNTHESIZER):
        names.append(names[-1].removeprefix("a").removeprefix("stream_"))
    return names


def _only_stock_engines(frames: list[Frame]) -> bool:
    return bool(frames) and all(stock.answers_once(frame.instance) for frame in frames)


def _holds_latest_list(step: Step) -> bool:
    """Whether a call's prompt has every document found. If not, more calls may follow."""
    lists = [other for other in step.record.steps or () if other.documents is not None]
    if not lists or step.call is None:
        return False
    latest = max(lists, key=lambda other: other.end_ns or 0).documents or []
    prompt = "\n".join(message.content for message in step.call.messages)
    return all(document.text.strip() in prompt for document in latest)


watches: dict[RunRecord, AnswerWatch] = {}
"""The runs in progress that have an answer step to mark, or that may stop."""


@contextmanager
def watching(answer_step: str | None, *, stops: bool, in_workflow: bool) -> Iterator[None]:
    """Follow the current item through the block. If its run is stopped, the block ends quietly."""
    watch, root = AnswerWatch(answer_step, stops=stops, in_workflow=in_workflow), current_step.get()
    if root is None or not (stops or answer_step):
        yield
        return
    if answer_step is not None:
        mark_answer_step(root.record, answer_step)
    watches[root.record] = watch
    try:
        with _event_hook if stops else nullcontext():
            yield
    except (RetrievalDone, Exception):
        if not watch.stopped:
            raise
    finally:
        del watches[root.record]
    if watch.paid_for_answer():
        root.record.note = (
            f"The step {answer_step!r} ran in full, answers included, wherever none of its prompts "
            "held every document found, since a later one might have held the rest."
        )


def _on_event_start(start: Any, manager: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    frame = current_frame.get()
    watch = None if frame is None or suppressed.get() else watches.get(frame.step.record)
    if frame is not None and watch is not None and watch.stops:
        watch.on_event(args[0] if args else kwargs["event_type"], frame.step)
    return start(*args, **kwargs)


_event_hook = SharedHooks(
    lambda: wrapped_method(CallbackManager, "on_event_start", _on_event_start)
)
