"""Reading one chat message, as an object or as data, in the form of any provider or framework."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "bot", "chatbot", "model", "gpt"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call", "function_call_output"), "tool"),
}
"""Our name for each name that a speaker goes by."""

_ROLE_KEYS = ("role", "speaker", "from", "type")
_CONTENT_KEYS = ("content", "text", "value", "message", "blocks", "parts")
_TEXT_BLOCKS = (None, "text", "input_text", "output_text", "text_delta", "refusal")
_THINK_TAG = re.compile(r"<(/?)think(?:ing)?>\s*")


def has_reasoning(text: str) -> bool:
    """Whether a text has a `<think>` tag."""
    return "think" in text and _THINK_TAG.search(text) is not None


def without_reasoning(text: str) -> str:
    """Remove what stands between `<think>` tags.

    A chat template may have written the opening tag, and a reply that was cut has no closing one.
    """
    if "think" not in text:
        return text
    shown, *rest = _THINK_TAG.split(text)
    kept, is_open = [shown], False
    for slash, after in zip(rest[::2], rest[1::2], strict=True):
        if slash and not is_open:
            kept.clear()
        is_open = not slash
        if slash:
            kept.append(after)
    before = "".join(kept)
    if is_open and before.strip():  # A tag that the answer only mentions.
        return before + text[text.rindex("<think") :]
    return before.lstrip() if rest else text


def fields_of(value: Any) -> Mapping[Any, Any]:
    """A mapping as it is, and the public fields of any other object."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else {}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        fields = getattr(value, "__dict__", {})
    fields = {**fields, **(getattr(value, "__pydantic_extra__", None) or {})}
    return {name: inner for name, inner in fields.items() if not name.startswith("_")}


def field_of(value: Any, name: str) -> Any:
    """A key or an attribute, or None. A method is no field."""
    inner = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return None if callable(inner) and not isinstance(inner, str) else inner


def role_of(message: Any) -> str | None:
    """`user`, `assistant`, `system` or `tool`; None for what is not a message."""
    if isinstance(message, str | list | tuple):
        return None
    body = _body(message)
    names = [field_of(body, key) for key in _ROLE_KEYS]
    if body is not message:
        path = message.get("id")
        names.append(path[-1] if isinstance(path, list) and path else message.get("type"))
    name = next(filter(None, names), "")
    name = str(getattr(name, "value", name)).strip().lower()
    return ROLES.get(name.removesuffix("chunk").removesuffix("message"))


def message_text(message: Any) -> str | None:
    """The text that a message shows, with no reasoning blocks or tool calls. None for no text."""
    body = _body(message)
    for key in _CONTENT_KEYS:
        if (content := field_of(body, key)) is not None:
            return content_text(content)
    return None


def content_text(content: Any) -> str | None:
    """The text of a message's content: a string, or the text among its blocks."""
    if isinstance(content, str | int | float):
        return "".join(str(content))  # A plain `str`, whatever subclass it was.
    if isinstance(content, list | tuple):
        return "".join(content_text(block) or "" for block in content)
    if block_kind(content) not in _TEXT_BLOCKS or field_of(content, "thought"):
        return None
    text = field_of(content, "text") or field_of(content, "refusal")
    return text if isinstance(text, str) else None


def block_kind(block: Any) -> Any:
    """The type that a content block states, if any."""
    return field_of(block, "type") or field_of(block, "block_type")


def _body(message: Any) -> Any:
    """LangChain saves a message's fields under `data`, or under `kwargs`."""
    if isinstance(message, Mapping) and "type" in message:
        for key in ("data", "kwargs"):
            if isinstance(body := message.get(key), Mapping):
                return body
    return message
