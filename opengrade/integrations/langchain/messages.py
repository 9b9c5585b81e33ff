"""Reading a model call out of LangChain's messages and results."""

from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from opengrade.tracing.record import Message, ModelCall

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def to_message(message: BaseMessage) -> Message:
    """Convert a LangChain message to the record's."""
    # A missing attribute of a pydantic model is slow to look up.
    fields = vars(message)
    role = fields.get("role") or _ROLES.get(message.type, message.type)
    content = message.content
    calls = fields.get("tool_calls")
    if unreadable := fields.get("invalid_tool_calls"):
        calls = [*(calls or ()), *unreadable]
    return Message(
        role,
        content if type(content) is str else _text_of(content),
        [(call["name"] or "", call["args"]) for call in calls] if calls else None,
        [call.get("id") for call in calls] if calls else None,
        fields.get("tool_call_id"),
        fields.get("status") == "error",
    )


def visible_text(message: BaseMessage) -> str:
    """What a reader sees of a message: its text blocks, with no reasoning or tool calls."""
    if isinstance(message.content, str):
        return message.content
    return "".join(
        block if isinstance(block, str) else block.get("text", "")
        for block in message.content
        if isinstance(block, str) or block.get("type") == "text"
    )


def _text_of(content: Any) -> str:
    """The text blocks, and the text of documents passed as blocks. No reasoning, no images."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    if not isinstance(content, dict) or content.get("type") in ("reasoning", "thinking"):
        return ""
    inline = content.get("data") if content.get("type") == "text" else None
    inner = content.get("text") or inline or content.get("content") or content.get("source")
    return _text_of(inner)


def begin_call(
    messages: list[Message], metadata: dict[str, Any] | None, parameters: dict[str, Any] | None
) -> ModelCall:
    """Describe a call that is about to be made."""
    metadata, parameters = metadata or {}, parameters or {}
    model = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name")
    given = {name: v for name, v in parameters.items() if v is not None and name != "_type"}
    if documents := given.get("documents"):  # Some providers take them beside the messages.
        messages = [Message("system", str(documents)), *messages]
    return ModelCall(messages, None, model, metadata.get("ls_provider"), given or None)


def finish_call(call: ModelCall, result: LLMResult) -> None:
    """Add the reply and its token counts to the call."""
    summary = result.llm_output or {}
    usage = None
    if result.generations and result.generations[0]:
        generation = result.generations[0][0]
        if (message := vars(generation).get("message")) is None:
            call.reply = Message("assistant", generation.text)
        else:
            call.reply = to_message(message)
            usage = vars(message).get("usage_metadata")
            summary = message.response_metadata | summary
    call.model = call.model or summary.get("model_name") or summary.get("model")
    if usage := usage or summary.get("token_usage") or summary.get("usage"):
        _add_usage(call, dict(usage))


def _add_usage(call: ModelCall, usage: dict[str, Any]) -> None:
    call.prompt_tokens = usage.get("input_tokens", usage.get("prompt_tokens"))
    call.completion_tokens = usage.get("output_tokens", usage.get("completion_tokens"))
    call.total_tokens = usage.get("total_tokens")
    if details := usage.get("input_token_details"):
        call.cache_read_tokens = details.get("cache_read")
        call.cache_write_tokens = details.get("cache_creation")
        # ChatAnthropic moves them to keys that name their lifetime, such as `ephemeral_5m_...`.
        if written := sum(n or 0 for key, n in details.items() if key.startswith("ephemeral_")):
            call.cache_write_tokens = written
    if details := usage.get("output_token_details"):
        call.reasoning_tokens = details.get("reasoning")
