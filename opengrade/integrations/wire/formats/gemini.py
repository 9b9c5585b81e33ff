"""Gemini's `generateContent`, from Google AI or Vertex AI."""

from typing import Any

from opengrade.integrations.wire.formats.parts import (
    ChatFormat,
    Draft,
    Json,
    as_text,
    count,
    joined,
    mapping,
    mappings,
    plus,
    system_message,
    text,
)
from opengrade.tracing.record import Message, ModelCall


def text_of(content: Any) -> str:
    """The text in a content's parts."""
    return joined(part.get("text") for part in mappings(mapping(content).get("parts")))


def _read_prompt(body: Json) -> list[Message]:
    instruction = body.get("systemInstruction") or body.get("system_instruction")
    messages = system_message(text_of(instruction))
    for turn in mappings(body["contents"]):
        draft = Draft()
        _add_parts(draft, turn)
        messages += draft.as_turn("assistant" if turn.get("role") == "model" else "user")
    return messages


def _add_parts(draft: Draft, content: Json) -> None:
    """A call that has no id goes by its tool's name, as its result does."""
    for part in mappings(content.get("parts")):
        if part.get("thought"):
            draft.add_thought(part.get("text"))
        elif call := mapping(part.get("functionCall") or part.get("function_call")):
            draft.add_tool_call(
                call.get("id") or call.get("name"), call.get("name"), call.get("args")
            )
        elif result := mapping(part.get("functionResponse") or part.get("function_response")):
            response = result.get("response")
            failed = mapping(response).keys() == {"error"}
            draft.add_result(
                result.get("id") or result.get("name"), as_text(response), failed=failed
            )
        else:
            draft.add_text(part.get("text"))


def _read_reply(events: list[Json], call: ModelCall) -> bool:
    draft, has_ended = Draft(), False
    usage: Json = {}
    for event in events:
        for candidate in mappings(event.get("candidates")):
            if not candidate.get("index"):
                _add_parts(draft, mapping(candidate.get("content")))
                has_ended = has_ended or bool(candidate.get("finishReason"))
        usage = mapping(event.get("usageMetadata")) or usage
        call.model = text(event.get("modelVersion")) or call.model
    call.reply = draft.as_reply()
    if has_ended:  # Until then a stream's counts are those so far.
        _read_usage(usage, call)
    return has_ended


def _read_usage(usage: Json, call: ModelCall) -> None:
    """Thoughts are paid for as output, and counted apart from it. A count of 0 is left out."""
    thoughts = call.reasoning_tokens = count(usage.get("thoughtsTokenCount"))
    from_tools = count(usage.get("toolUsePromptTokenCount"))
    call.prompt_tokens = plus(count(usage.get("promptTokenCount")), from_tools)
    if call.prompt_tokens is not None:
        call.completion_tokens = plus(count(usage.get("candidatesTokenCount", 0)), thoughts)
    call.total_tokens = count(usage.get("totalTokenCount"))
    call.cache_read_tokens = count(usage.get("cachedContentTokenCount"))


GENERATE = ChatFormat(
    ("contents", "systemInstruction", "system_instruction"),
    _read_prompt,
    _read_reply,
    ("cachedContent", "cached_content"),
)
