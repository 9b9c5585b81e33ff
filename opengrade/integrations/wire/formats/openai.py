"""OpenAI's chat, completions and Responses APIs, which most other providers speak too."""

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
    system_message,
    text,
)
from opengrade.pricing import stated_cost
from opengrade.tracing.record import Message, ModelCall

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def read_messages(messages: Any) -> list[Message]:
    """Read the turns of a chat request."""
    return [message for turn in mappings(messages) for message in _read_turn(turn)]


def add_message(draft: Draft, message: Json, *, is_piece: bool = False) -> None:
    """Add a chat message to a draft. In a piece of a stream, a tool call may go on."""
    content = message.get("content")
    if isinstance(content, list):
        for part in mappings(content):
            draft.add_text(part.get("text") or part.get("refusal"))
    else:
        draft.add_text(content or message.get("refusal"))
    if content and len(message) == 1:  # Most pieces of a stream
        return
    draft.add_thought(message.get("reasoning_content") or message.get("reasoning"))
    for call in mappings(message.get("tool_calls")):
        function = mapping(call.get("function") or call.get("custom"))
        arguments = function.get("arguments", function.get("input"))
        place = call.get("index") if is_piece else None
        draft.add_tool_call(call.get("id"), function.get("name"), arguments, place)
    if function := mapping(message.get("function_call")):
        draft.add_tool_call(None, function.get("name"), function.get("arguments"), -1)


def _read_turn(turn: Json) -> list[Message]:
    role, content = turn.get("role"), turn.get("content")
    if len(turn) == 2 and isinstance(role, str) and isinstance(content, str):
        return [Message(role, content)]
    draft = Draft()
    if role in ("tool", "function"):
        draft.add_result(turn.get("tool_call_id"), _text_in(content))
    else:
        add_message(draft, turn)
    return draft.as_turn(role)


def _text_in(content: Any) -> str:
    if isinstance(content, list):
        return joined(part.get("text") for part in mappings(content))
    return "" if content is None else as_text(content)


def _chat_prompt(body: Json) -> list[Message]:
    documents = body.get("documents")  # Some providers take them beside the messages.
    given = system_message(as_text(documents)) if documents else []
    return given + read_messages(body["messages"])


def _completion_prompt(body: Json) -> list[Message]:
    prompt = body["prompt"]
    return [Message("user", joined(prompt if isinstance(prompt, list) else [prompt]))]


def _read_choices(events: list[Json], call: ModelCall) -> bool:
    """Read a chat's or a completion's reply. Of several choices, the first is the reply."""
    draft, has_ended = Draft(), False
    for event in events:
        for choice in mappings(event.get("choices")):
            if choice.get("index"):
                continue
            if "delta" in choice and "message" not in choice:
                add_message(draft, mapping(choice["delta"]), is_piece=True)
            elif "message" in choice:
                draft, has_ended = Draft(), True
                add_message(draft, mapping(choice["message"]))
            else:
                draft.add_text(choice.get("text"))
            if reason := choice.get("finish_reason"):
                has_ended = reason != "error"
    for event in reversed(events):
        if usage := event.get("usage") or mapping(event.get("x_groq")).get("usage"):
            _read_usage(mapping(usage), call)
            break
    call.model = (text(events[-1].get("model")) if events else None) or call.model
    call.reply = draft.as_reply()
    return has_ended


def _read_usage(usage: Json, call: ModelCall) -> None:
    given = mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    written = mapping(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    call.prompt_tokens = count(usage.get("prompt_tokens", usage.get("input_tokens")))
    call.completion_tokens = count(usage.get("completion_tokens", usage.get("output_tokens")))
    call.total_tokens = count(usage.get("total_tokens"))
    call.cache_read_tokens = count(given.get("cached_tokens", usage.get("prompt_cache_hit_tokens")))
    call.cache_write_tokens = count(given.get("cache_write_tokens"))
    call.reasoning_tokens = count(written.get("reasoning_tokens"))
    call.cost_usd = stated_cost(usage)


def _responses_prompt(body: Json) -> list[Message]:
    messages = system_message(_text_in(body.get("instructions")))
    if isinstance(body["input"], str):
        return [*messages, Message("user", body["input"])]
    for item in mappings(body["input"]):
        if item.get("type") != "reasoning":
            draft = Draft()
            _add_item(draft, item)
            messages += draft.as_turn(item.get("role", "assistant"))
    return messages


def _add_item(draft: Draft, item: Json) -> None:
    match item.get("type"):
        case "function_call" | "custom_tool_call":
            arguments = item.get("arguments", item.get("input"))
            draft.add_tool_call(item.get("call_id"), item.get("name"), arguments)
        case "function_call_output" | "custom_tool_call_output":
            draft.add_result(item.get("call_id"), _text_in(item.get("output")))
        case "reasoning":
            draft.add_thought(_text_in(item.get("content")) or _text_in(item.get("summary")))
        case "message" | None:
            add_message(draft, item)


def _read_response(events: list[Json], call: ModelCall) -> bool:
    """Read a reply of the Responses API. A stream's last event repeats the whole of it."""
    last = next((event for event in reversed(events) if event.get("type") in _LAST_EVENTS), {})
    response = mapping(last.get("response")) or (events[0] if len(events) == 1 else {})
    draft = Draft()
    items = mappings(response.get("output"))
    for item in items:
        _add_item(draft, item)
    for event in () if items else events:
        if event.get("type") == "response.output_text.delta":
            draft.add_text(event.get("delta"))
    _read_usage(mapping(response.get("usage")), call)
    call.model, call.reply_id = text(response.get("model")) or call.model, text(response.get("id"))
    call.reply = draft.as_reply()
    return bool(items) and response.get("status") in (None, "completed", "incomplete")


CHAT = ChatFormat(("messages", "documents"), _chat_prompt, _read_choices, ("data_sources",))
COMPLETIONS = ChatFormat(("prompt", "suffix"), _completion_prompt, _read_choices)
RESPONSES = ChatFormat(("input", "instructions"), _responses_prompt, _read_response, ("prompt",))
