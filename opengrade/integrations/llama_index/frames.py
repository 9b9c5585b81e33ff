"""Where the running code is among LlamaIndex's spans.

The open spans live in a context variable, so they follow tasks and LlamaIndex's own threads,
and go away with them: there is no table to grow.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from opengrade.integrations.llama_index.roles import Role
from opengrade.integrations.llama_index.streams import Stream
from opengrade.models.documents import Document
from opengrade.tracing.record import Step


class Frame:
    """One open span, and the step that records it."""

    stream: Stream | None = None
    """The latest stream that began directly inside."""
    documents: list[Document] | None = None
    """The latest list that was produced directly inside."""
    ran_an_engine = False
    """Whether an engine was asked directly inside."""
    shares_step = False
    """True for the inner half of one model call, such as the `complete` behind a `chat`."""

    def __init__(self, id_: str, role: Role, instance: Any, step: Step, scope: Step | None) -> None:
        self.id = id_
        self.role = role
        self.instance = instance
        self.step = step
        self.scope = scope
        """What `current_step` was when the span began."""
        self.outer = current_frame.get()
        self.generation = _generation

    def enclosing(self) -> Iterator["Frame"]:
        """The frames of the same trace around this one, innermost first."""
        frame = self.outer
        while frame is not None and frame.step.record is self.step.record:
            yield frame
            frame = frame.outer


current_frame: ContextVar[Frame | None] = ContextVar("opengrade_llama_frame", default=None)
_generation = 0


def latest_frame() -> Frame | None:
    """The current frame, unless it has been forgotten."""
    frame = current_frame.get()
    if frame is not None and frame.generation != _generation:
        current_frame.set(None)
        return None
    return frame


def forget_open_frames() -> None:
    """Forget the spans that are open in any thread. With the handlers off, their ends go unseen."""
    global _generation
    _generation += 1
