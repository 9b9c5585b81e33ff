"""Amazon Bedrock's Converse API."""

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
)
from opengrade.tracing.record import Message, ModelCall


def _read_prompt(body: Json) -> list[Message]:
    messages = system_message(_text_in(body.get("system")))
    for turn in mappings(body["messages"]):
        draft = Draft()
        for block in mappings(turn.get("content")):
            _add_block(draft, block)
        messages += draft.as_turn(turn.get("role"))
    return messages


def _add_block(draft: Draft, block: Json, place: Any = None) -> None:
    """Add a block, or a piece of the one at this place in a stream."""
    if call := mapping(block.get("toolUse")):
        draft.add_tool_call(call.get("toolUseId"), call.get("name"), call.get("input"), place)
    elif result := mapping(block.get("toolResult")):
        content, failed = _text_in(result.get("content")), result.get("status") == "error"
        draft.add_result(result.get("toolUseId"), content, failed=failed)
    elif thought := mapping(block.get("reasoningContent")):
        draft.add_thought(mapping(thought.get("reasoningText") or thought).get("text"))
    else:
        draft.add_text(_text_in(block))


def _text_in(blocks: Any) -> str:
    """The text of blocks, with that of the documents, search results and data among them."""
    texts = []
    for block in mappings(blocks):
        source = mapping(mapping(block.get("document")).get("source"))
        holder = mapping(block.get("searchResult") or block.get("citationsContent")) or source
        guarded = mapping(mapping(block.get("guardContent")).get("text"))
        texts += [part.get("text") for part in (block, source, guarded)]
        texts += [part.get("text") for part in mappings(holder.get("content"))]
        if "json" in block:
            texts.append(as_text(block["json"]))
    return joined(texts)


def _read_reply(events: list[Json], call: ModelCall) -> bool:
    draft, has_ended = Draft(), False
    for event in events:
        message = mapping(mapping(event.get("output")).get("message"))
        for block in mappings(message.get("content") or event.get("start") or event.get("delta")):
            _add_block(draft, block, event.get("contentBlockIndex"))
        if usage := mapping(event.get("usage")):
            has_ended = True
            _read_usage(usage, call)
    call.reply = draft.as_reply()
    return has_ended


def _read_usage(usage: Json, call: ModelCall) -> None:
    """`inputTokens` leaves out what was read from the cache, or written to it."""
    read = call.cache_read_tokens = count(usage.get("cacheReadInputTokens"))
    written = call.cache_write_tokens = count(usage.get("cacheWriteInputTokens"))
    call.prompt_tokens = plus(count(usage.get("inputTokens")), read, written)
    call.completion_tokens = count(usage.get("outputTokens"))


CONVERSE = ChatFormat(("messages", "system"), _read_prompt, _read_reply, ("promptVariables",))
