"""Anthropic's Messages API."""

from typing import Any

from opengrade.integrations.wire.formats.parts import (
    ChatFormat,
    Draft,
    Json,
    count,
    joined,
    mapping,
    mappings,
    plus,
    system_message,
    text,
)
from opengrade.pricing import stated_cost
from opengrade.tracing.record import Message, ModelCall

_MAX_DEPTH = 8


def _read_prompt(body: Json) -> list[Message]:
    messages = system_message(_text_in(body.get("system")))
    for turn in mappings(body["messages"]):
        draft = Draft()
        draft.add_text(turn.get("content"))
        for block in mappings(turn.get("content")):
            _add_block(draft, block)
        messages += draft.as_turn(turn.get("role"))
    return messages


def _add_block(draft: Draft, block: Json, place: Any = None) -> None:
    match block.get("type"):
        case "thinking":
            draft.add_thought(block.get("thinking"))
        case "tool_use":
            draft.add_tool_call(block.get("id"), block.get("name"), block.get("input"), place)
        case "tool_result":
            content, failed = _text_in(block.get("content")), block.get("is_error") is True
            draft.add_result(block.get("tool_use_id"), content, failed=failed)
        case "text" | "document" | "search_result":
            draft.add_text(_text_in(block))


def _text_in(content: Any, depth: int = _MAX_DEPTH) -> str:
    """The text of blocks, with that of the documents and search results among them."""
    if isinstance(content, str) or not depth:
        return text(content) or ""
    texts = []
    for block in mappings(content):
        inline = block.get("data") if block.get("type") == "text" else None
        source = block.get("source") if block.get("type") == "document" else None
        texts.append(
            _text_in(block.get("text") or inline or block.get("content") or source, depth - 1)
        )
    return joined(texts)


def _read_reply(events: list[Json], call: ModelCall) -> bool:
    draft, has_ended = Draft(), False
    usage: Json = {}
    for event in events:
        message = mapping(event.get("message")) or event
        call.model = text(message.get("model")) or call.model
        usage |= {key: n for key, n in mapping(message.get("usage")).items() if n is not None}
        for block in mappings(message.get("content") or event.get("content_block")):
            _add_block(draft, block, event.get("index"))
        delta = mapping(event.get("delta"))
        draft.add_text(delta.get("text"))
        draft.add_thought(delta.get("thinking"))
        if "partial_json" in delta:
            draft.add_tool_call(None, None, delta["partial_json"], event.get("index"))
        has_ended = has_ended or event.get("type") in ("message", "message_delta")
    call.reply = draft.as_reply()
    if has_ended:  # A stream opens with a count of the first token alone.
        _read_usage(usage, call)
    return has_ended


def _read_usage(usage: Json, call: ModelCall) -> None:
    """`input_tokens` leaves out what was read from the cache, or written to it."""
    read = call.cache_read_tokens = count(usage.get("cache_read_input_tokens"))
    written = call.cache_write_tokens = count(usage.get("cache_creation_input_tokens"))
    call.prompt_tokens = plus(count(usage.get("input_tokens")), read, written)
    call.completion_tokens = count(usage.get("output_tokens"))
    call.reasoning_tokens = count(
        mapping(usage.get("output_tokens_details")).get("thinking_tokens")
    )
    call.cost_usd = stated_cost(usage)


MESSAGES = ChatFormat(("messages", "system"), _read_prompt, _read_reply)
