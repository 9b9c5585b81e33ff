"""Reading a model call from a span's attributes, or else from its input and output."""

from typing import Any

from opengrade.models import attributes as names
from opengrade.models.answers import answer_text
from opengrade.models.plain import dumps, plain
from opengrade.tracing.reading.fields import Fields, as_dict, as_list, parsed, texts_in
from opengrade.tracing.record import UNSET, Message, ModelCall, Step
from opengrade.tracing.values import CUT

_INCOMPLETE = (CUT, "__REDACTED__")  # the second is how OpenInference hides a text
_THOUGHTS = ("reasoning", "thinking")


def read_call(step: Step, fields: Fields) -> ModelCall:
    """The call that an `LLM` step stands for. It has no messages if its prompt was not seen."""
    call = read_usage(fields)
    call.messages = _prompt(fields) or _messages_in_arguments(step.input)
    call.reply = next(iter(_replies(fields)), None) or _reply_in(step.output)
    call.model = fields.text(names.MODEL, "gen_ai.response.model", "gen_ai.request.model")
    call.provider = fields.text(names.PROVIDER, "gen_ai.provider.name", "gen_ai.system")
    call.parameters = as_dict(fields.value(names.PARAMETERS)) or None
    is_cut = any(message.content.endswith(_INCOMPLETE) for message in call.messages)
    call.is_redacted = is_cut or fields.flag(names.REDACTED)
    return call


def read_usage(fields: Fields) -> ModelCall:
    """A call that holds only the tokens and cost that the attributes state."""
    call = ModelCall([])
    for field in names.TOKEN_COUNTS:
        setattr(call, field, fields.count(*names.USAGE[field]))
    cost = fields.number(*names.USAGE["cost_usd"])
    call.cost_usd = cost if cost is not None and cost >= 0 else None
    return call


def count_calls_once(steps: list[Step]) -> None:
    """Where one `LLM` step wraps others, leave a call only on those that made one.

    `steps` has parents before their children. A wrapper of a single call gives it whatever it
    lacks, such as token counts. A wrapper of several is no call.
    """
    inside: dict[Step | None, list[ModelCall]] = {}
    for step in reversed(steps):
        calls = inside.pop(step, [])
        if step.call is not None and calls:
            if len(calls) == 1:
                _complete(calls[0], step.call)
            step.call = None
        inside.setdefault(step.parent, []).extend([step.call] if step.call else calls)


def _complete(call: ModelCall, wrapper: ModelCall) -> None:
    if not call.prompt_is_known and wrapper.prompt_is_known:
        call.messages, call.is_redacted = wrapper.messages, False
    for field in ("reply", "model", "provider", "cost_usd", *names.TOKEN_COUNTS):
        if getattr(call, field) is None:
            setattr(call, field, getattr(wrapper, field))


def _prompt(fields: Fields) -> list[Message]:
    """The messages that were sent, in the first convention that has any."""
    return (
        [_openinference_message(entry) for entry in fields.entries(names.INPUT_MESSAGES)]
        or _gen_ai_prompt(fields)
        or [_indexed_message(entry) for entry in fields.entries("gen_ai.prompt")]
        or _completion_prompt(fields)
    )


def _replies(fields: Fields) -> list[Message]:
    """The model's reply, and its other choices if it gave several."""
    return (
        [_openinference_message(entry) for entry in fields.entries(names.OUTPUT_MESSAGES)]
        or _messages(fields.value("gen_ai.output.messages"))
        or [_indexed_message(entry) for entry in fields.entries("gen_ai.completion")]
        or [
            Message("assistant", entry.text("completion.text") or "")
            for entry in fields.entries("llm.choices")
        ]
    )


def _openinference_message(fields: Fields) -> Message:
    texts = [fields.text(names.MESSAGE_CONTENT)]
    for part in fields.entries(names.MESSAGE_PARTS):
        if part.text(names.PART_TYPE) not in _THOUGHTS:
            texts.append(part.text(names.PART_TEXT))
    tool_calls = [
        (call.text(names.TOOL_CALL_NAME) or "", parsed(call.value(names.TOOL_CALL_ARGUMENTS)))
        for call in fields.entries(names.TOOL_CALLS)
    ]
    role = fields.text(names.MESSAGE_ROLE) or ""
    ids = [call.text(names.TOOL_CALL_ID) for call in fields.entries(names.TOOL_CALLS)]
    message = Message(role, "\n".join(filter(None, texts)), tool_calls or None)
    message.tool_call_ids = ids if any(ids) else None
    message.tool_call_id = fields.text(names.TOOL_RESULT_ID)
    message.is_error = fields.flag(names.TOOL_RESULT_FAILED)
    return message


def _indexed_message(fields: Fields) -> Message:
    """Read `gen_ai.prompt.N.*` or `gen_ai.completion.N.*`, as OpenLLMetry long wrote them."""
    tool_calls = [
        (call.text("name") or "", parsed(call.value("arguments")))
        for call in fields.entries("tool_calls")
    ]
    content = fields.text("content", "user") or ""
    blocks = [block for block in as_list(content) if isinstance(block, dict) and "type" in block]
    return Message(fields.text("role") or "", _text_of(blocks) or content, tool_calls or None)


def _gen_ai_prompt(fields: Fields) -> list[Message]:
    messages = _messages(fields.value("gen_ai.input.messages"))
    if messages and (instructions := fields.value("gen_ai.system_instructions")):
        return [Message("system", _text_of(as_list(instructions) or [instructions])), *messages]
    return messages


def _completion_prompt(fields: Fields) -> list[Message]:
    texts = texts_in(fields.value(names.PROMPTS, "gen_ai.prompt"))
    texts += [entry.text("prompt.text") or "" for entry in fields.entries(names.PROMPTS)]
    return [Message("user", text) for text in texts]


def _messages(value: Any) -> list[Message]:
    """Read a list of dicts that each have a `role`, and `parts` or `content`."""
    members = as_list(value)
    is_chat = all(isinstance(member, dict) and "role" in member for member in members)
    return [_message(member) for member in members] if is_chat else []


def _message(message: dict[str, Any]) -> Message:
    content = message.get("parts", message.get("content", message.get("blocks")))
    parts = content if isinstance(content, list) else [content]
    tool_calls = [
        (str(part.get("name")), parsed(part.get("arguments")))
        for part in parts
        if isinstance(part, dict) and part.get("type") == "tool_call"
    ]
    return Message(str(message["role"]), _text_of(parts), tool_calls or None)


def _text_of(parts: list[Any]) -> str:
    """Join the text parts of a message and the tools' results in it."""
    texts = []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict) and part.get("type") not in (*_THOUGHTS, "blob"):
            texts += texts_in([part.get(key) for key in ("content", "text", "response", "result")])
    return "\n".join(texts)


def _messages_in_arguments(value: Any) -> list[Message]:
    """Take a function's arguments as its prompt: lists of messages, and every other text."""
    if value is UNSET:
        return []
    value = plain(value)
    messages = []
    for argument in value.values() if isinstance(value, dict) else [value]:
        if isinstance(argument, list) and (chat := _messages(argument)):
            messages += chat
        elif texts := texts_in(argument):
            messages.append(Message("user", "\n".join(texts)))
    return messages


def _reply_in(output: Any) -> Message | None:
    """Take a function's result as the reply. A structure with no answer in it stays JSON."""
    if output is UNSET or output is None:
        return None
    text = answer_text(output)
    if text is None and isinstance(output, dict):
        text = _first_choice(output)
    return Message("assistant", dumps(output).decode() if text is None else text)


def _first_choice(result: dict[str, Any]) -> str | None:
    """The text in OpenAI's `choices` or LangChain's `generations`."""
    choice = plain(result.get("choices") or result.get("generations"))
    while isinstance(choice, list) and choice:
        choice = choice[0]
    text = as_dict(choice).get("text")
    return text if isinstance(text, str) else answer_text(choice)
