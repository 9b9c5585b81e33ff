"""Finding the answer in the chunks of a stream: tokens, events, or a graph's states."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from opengrade.models.answers import NO_TEXTS, QUOTABLE, RunTexts, answer_part, answer_text
from opengrade.models.messages import (
    content_text,
    field_of,
    fields_of,
    message_text,
    role_of,
    without_reasoning,
)
from opengrade.models.names import SAYS_NOTHING, answer_rank, words_of

_INNER_CHUNKS = ("choices", "candidates", "contentBlockDelta", "delta", "token", "chunk", "data")
_TAGS = ("type", "event", "langgraph_step")
_ASIDES = frozenset(
    {"reasoning", "thinking", "thought", "status", "progress", "log", "error", "usage"}
    | {"tool", "function", "source", "sources", "citation", "citations", "documents", "context"}
)
_PIECES = frozenset(
    {"token", "delta", "chunk", "text", "content", "message", "answer", "response", "output"}
    | {"data", "stream", "completion", "generation", "reply", "assistant", "ai"}
)
_WHOLES = frozenset({"done", "completed", "final", "end", "stop"})
_MAX_NESTING = 6


def stream_answer(chunks: Sequence[Any], texts: RunTexts = NO_TEXTS) -> Any:
    """What a stream comes to: its text, or its last state. None if its chunks show neither."""
    if all(isinstance(chunk, str | None) for chunk in chunks):
        return without_reasoning(_joined(list(filter(None, chunks)), texts))
    tokens = [token for chunk in chunks if (token := _token(chunk)) is not None]
    text = without_reasoning(_joined(tokens, texts))
    if text.strip() in texts.replies and len(tokens) > 1:
        return text
    state = _last_state(chunks, has_tokens=bool(tokens))
    if state is not None and answer_part(state, texts) is not None:
        return state
    if spelled := spelled_reply(chunks, texts):
        return spelled
    wholes = [answer_text(chunk) for chunk in chunks if _WHOLES & _tag_words(chunk)]
    return text or next(filter(None, reversed(wholes)), text if tokens else state)


def spelled_reply(chunks: Sequence[Any], texts: RunTexts) -> str | None:
    """The text of the one kind of event that spells the latest reply of a model, if any does."""
    if not texts.replies:
        return None
    channels: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for chunk in chunks:
        for place, piece in _strings(chunk, ()):
            channels[place].append(piece)
    spellings = [without_reasoning(_joined(pieces, texts)) for pieces in channels.values()]
    latest_first = texts.replies[::-1]
    for reply in sorted(latest_first, key=lambda reply: len(reply) < QUOTABLE):
        alone = RunTexts([reply])
        if holders := [spelling for spelling in spellings if alone.has_reply_in(spelling)]:
            return min(holders, key=len)
    return None


def _joined(pieces: list[str], texts: RunTexts) -> str:
    """Join tokens. Where each piece is all the text so far, as chat UIs want, take the last."""
    text, filled = "".join(pieces), list(filter(None, pieces))
    if len(filled) < 2 or text.strip() in texts.replies:
        return text
    grows = all(later.startswith(earlier) for earlier, later in pairwise(filled))
    is_certain = len(set(filled)) > 2 or texts.has_reply_in(without_reasoning(filled[-1]))
    return filled[-1] if grows and is_certain else text


def _token(chunk: Any, depth: int = 0) -> str | None:
    """The piece of the answer that a chunk adds, by the names that such pieces go under."""
    if isinstance(chunk, str):
        return chunk
    words = _tag_words(chunk)
    if depth > _MAX_NESTING or words & (_ASIDES | _WHOLES) or (words and not words & _PIECES):
        return None
    if isinstance(chunk, list | tuple):  # A provider's choices, or a message and its metadata.
        return _token(chunk[0], depth + 1) if chunk and not isinstance(chunk[0], str) else None
    if (role := role_of(chunk)) is not None:
        return message_text(chunk) if role == "assistant" else None
    fields = fields_of(chunk)
    named = [key for key in fields if answer_rank(str(key)) < SAYS_NOTHING]
    for key in (*_INNER_CHUNKS, *sorted(named, key=answer_rank)):
        inner = fields.get(key)
        if inner is not None and (token := _token(inner, depth + 1)) is not None:
            return token
    return content_text(fields["parts"]) if fields.get("parts") else None


def _tag_words(chunk: Any) -> set[str]:
    """The words of the type that an event states."""
    tags = (field_of(chunk, key) for key in _TAGS)
    return {word for tag in tags if isinstance(tag, str) for word in words_of(tag)}


def _last_state(chunks: Sequence[Any], has_tokens: bool) -> Mapping[Any, Any] | None:
    """The state at the end of a stream of whole states, or of each node's updates."""
    if not all(isinstance(chunk, Mapping) and not _tag_words(chunk) for chunk in chunks):
        return None
    updates = [update for chunk in chunks for update in chunk.values() if update is not None]
    if not has_tokens and all(isinstance(update, Mapping) for update in updates):
        return {key: value for update in updates for key, value in update.items()}
    keeps_keys = all(earlier.keys() <= later.keys() for earlier, later in pairwise(chunks))
    starts_unanswered = len(chunks) == 1 or not _token(chunks[0])
    ends_answered = not has_tokens or (len(chunks[-1]) > 1 and bool(_token(chunks[-1])))
    is_chunked = any(key in chunks[-1] for key in _INNER_CHUNKS)
    is_states = keeps_keys and starts_unanswered and ends_answered and not is_chunked
    return chunks[-1] if is_states else None


def _strings(value: Any, place: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], str]]:
    """Each string in a chunk, with its place: the keys that lead to it, and the types around it."""
    if isinstance(value, str):
        yield place, value
    elif len(place) > 2 * _MAX_NESTING:
        return
    elif isinstance(value, list | tuple):
        tags = _tags(value[-1]) if isinstance(value, tuple) and value else ()
        for index, member in enumerate(value):
            yield from _strings(member, (*place, tags, index))
    else:
        tags = _tags(value)
        for key, inner in fields_of(value).items():
            yield from _strings(inner, (*place, tags, key))


def _tags(value: Any) -> tuple[str, ...]:
    fields = fields_of(value)
    return type(value).__name__, *(str(fields.get(key)) for key in _TAGS)
