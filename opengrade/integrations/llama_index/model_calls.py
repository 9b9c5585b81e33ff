"""One step for each call to a model, however many of its methods the call passes through.

`chat` may call `complete`, `astream_chat` may call `achat` once its first token is asked for, and
a wrapper such as `StructuredLLM` calls another model.
"""

import sys
import weakref
from types import AsyncGeneratorType, FrameType, GeneratorType
from typing import Any

from llama_index.core.instrumentation.events.exception import ExceptionEvent
from llama_index.core.instrumentation.events.llm import (
    LLMChatEndEvent,
    LLMChatInProgressEvent,
    LLMCompletionEndEvent,
    LLMCompletionInProgressEvent,
)

from opengrade.integrations.llama_index.frames import Frame
from opengrade.integrations.llama_index.messages import finish_call, start_call
from opengrade.integrations.llama_index.roles import MODEL
from opengrade.integrations.llama_index.streams import Stream

_PROGRESS = (LLMChatInProgressEvent, LLMCompletionInProgressEvent)
_ENDS = (LLMChatEndEvent, LLMCompletionEndEvent)


class ModelStream(Stream):
    """A model's streamed reply, followed through the events that its generator sends."""

    def __init__(self, frame: Frame, code: FrameType | None) -> None:
        super().__init__()
        self.frame = frame
        self.code = code
        self.latest: Any = None

    def close(self, error: BaseException | None = None) -> None:
        streams.pop(self.frame.id, None)
        _generators.pop(self.code, None)
        call, latest, self.latest = self.frame.step.call, self.latest, None
        try:
            if call is not None and latest is not None:
                self.pieces = [finish_call(call, latest)]
        finally:
            super().close(error)


streams: dict[str, ModelStream] = {}
"""By span id. An entry goes when its stream ends or its generator is collected."""
_generators: dict[FrameType | None, ModelStream] = {}


def enclosing_call(outer: Frame | None) -> Frame | None:
    """The model call that the running code is part of, if any."""
    if outer is not None and outer.role is MODEL:
        return outer
    # A generator runs in its reader's context, so only the stack shows that we are inside it.
    code: FrameType | None = sys._getframe() if _generators else None
    while code is not None:
        if (stream := _generators.get(code)) is not None:
            return stream.frame
        code = code.f_back
    return None


def begin(frame: Frame, arguments: dict[str, Any]) -> None:
    """Record the prompt and the model."""
    prompt = arguments.get("messages", arguments.get("prompt"))
    if prompt is None:
        prompt = next(iter(arguments.values()))
        prompt = prompt[0] if isinstance(prompt, tuple) else prompt
    call = start_call(frame.instance, prompt)
    frame.step.report_call(call)
    call.model = call.model or _model_name(frame.instance)


def finish(frame: Frame, result: Any) -> Stream | None:
    """Record the reply; or return its stream, which will end the step."""
    if isinstance(result, GeneratorType | AsyncGeneratorType):
        return _follow(frame, result)
    if frame.shares_step:
        for stream in [s for s in list(streams.values()) if s.frame.step is frame.step]:
            stream.latest = result
            stream.close()
    elif frame.step.call is not None:
        frame.step.output = finish_call(frame.step.call, result)
    return None


def on_event(event: Any) -> None:
    """Pass a model's event to the stream that it belongs to, if that is being followed."""
    if (stream := streams.get(event.span_id)) is None:
        return
    if isinstance(event, _PROGRESS):
        stream.latest = event.response
    elif isinstance(event, _ENDS):
        stream.close()
    elif isinstance(event, ExceptionEvent):
        stream.close(event.exception)


def _follow(frame: Frame, generator: Any) -> Stream:
    code = generator.gi_frame if isinstance(generator, GeneratorType) else generator.ag_frame
    stream = streams[frame.id] = ModelStream(frame, code)
    _generators[code] = stream
    weakref.finalize(generator, stream.close)
    stream.join(frame.step)
    return stream


def _model_name(llm: Any) -> str | None:
    name: str = llm.metadata.model_name
    return None if name == "unknown" else name
