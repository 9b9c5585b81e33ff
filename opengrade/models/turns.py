"""Reading the turns of a conversation, in whichever form a provider, framework or file has them.

A turn is what the user, the assistant or the system said. A tool's result is none, and neither is
a message that only calls a tool.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from opengrade.models.messages import ROLES, block_kind, field_of, message_text, role_of

Turn = dict[str, str]
"""A `role` and a `content`."""
_EXCHANGES = (("user", "assistant"), ("human", "ai"), ("question", "answer"), ("input", "output"))


class NotATurnError(ValueError):
    """Part of a history is no turn. `value` is that part."""

    def __init__(self, value: Any) -> None:
        super().__init__(
            f"{str(value)[:80]!r} is no chat history. Give a list of turns like "
            '{"role": "user", "content": "..."}; the roles are user, assistant and system.'
        )
        self.value = value


def read_turns(value: Any) -> list[Turn]:
    """Read a list of messages, pairs or exchanges, or a transcript with lines like `User: ...`.

    Raises NotATurnError.
    """
    if isinstance(value, str):
        return _transcript(value)
    if not isinstance(value, list | tuple):
        raise NotATurnError(value)
    if value and all(isinstance(text, str) for text in value):
        return _transcript("\n".join(value))
    return [turn for entry in value for turn in _turns_of(entry)]


def read_turn(message: Any) -> Turn | None:
    """One message as a turn. None if it is no message, or is part of a call to a tool."""
    role, text = role_of(message), message_text(message)
    if role is None or text is None or is_tool_traffic(message):
        return None
    return {"role": role, "content": text}


def is_tool_traffic(message: Any) -> bool:
    """Whether a message is a tool's result, or calls a tool and says nothing."""
    role = role_of(message)
    if role is None or role == "tool" or message_text(message):
        return role == "tool"
    bodies = (message, field_of(message, "data"), field_of(message, "kwargs"))
    if any(field_of(body, key) for body in bodies for key in ("tool_calls", "function_call")):
        return True
    contents = [field_of(body, key) for body in bodies for key in ("content", "parts", "blocks")]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return any(map(_is_tool_block, blocks))


def _is_tool_block(block: Any) -> bool:
    names = [block_kind(block), *(block if isinstance(block, Mapping) else ())]
    return any(str(name).startswith(("tool", "function")) for name in names)


def _turns_of(entry: Any) -> list[Turn]:
    """A turn with its role, or an exchange: what the user said and the reply."""
    if (turn := read_turn(entry)) is not None:
        return [turn]
    if is_tool_traffic(entry) or block_kind(entry) == "reasoning":
        return []
    pair = entry
    if isinstance(entry, Mapping):
        pair = next(([entry[a], entry[b]] for a, b in _EXCHANGES if {a, b} <= entry.keys()), None)
    if not (isinstance(pair, list | tuple) and [type(text) for text in pair] == [str, str]):
        raise NotATurnError(entry)
    if role := _speaker(pair[0]):
        return [{"role": role, "content": pair[1]}]
    return [{"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]}]


def _speaker(name: str) -> str | None:
    role = ROLES.get(name.strip().lower())
    return None if role == "tool" else role


def _transcript(text: str) -> list[Turn]:
    """Read lines like `User: ...`, where a line with no speaker continues the turn."""
    turns: list[tuple[str, list[str]]] = []
    for line in text.strip().splitlines():
        speaker, colon, said = line.partition(":")
        if colon and (role := _speaker(speaker)):
            turns.append((role, [said]))
        elif turns:
            turns[-1][1].append(line)
        else:
            raise NotATurnError(text)
    return [{"role": role, "content": "\n".join(lines).strip()} for role, lines in turns]


def as_exchanges(turns: Sequence[Turn]) -> list[tuple[str, str]]:
    """Group turns into (question, answer) pairs."""
    pairs: list[tuple[str, str]] = []
    for turn in turns:
        if turn["role"] != "assistant":
            pairs.append((turn["content"], ""))
        elif pairs and not pairs[-1][1]:
            pairs[-1] = pairs[-1][0], turn["content"]
        else:
            pairs.append(("", turn["content"]))
    return pairs
