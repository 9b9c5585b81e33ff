"""Finding the answer in whatever an app returned: the one reader, for live and stored outputs.

A part that a model wrote is preferred to one that only has a likely name. Where neither tells,
there is no answer to read: nothing here falls back on the whole result.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from opengrade.models.messages import (
    ROLES,
    block_kind,
    content_text,
    field_of,
    fields_of,
    message_text,
    role_of,
    without_reasoning,
)
from opengrade.models.names import (
    NAMES_ANSWER,
    NAMES_TEXT,
    SAYS_NOTHING,
    answer_rank,
    names_decision,
)
from opengrade.models.plain import plain
from opengrade.models.secrets import scrub

QUOTABLE = 20
"""A reply of fewer characters may stand in a text by chance."""
_PROPERTIES = ("answer", "output", "result", "response", "message", "content", "text")
_ALTERNATIVES = ("choices", "candidates", "replies")
_BLOCK_KINDS = ("text", "output_text", "message", "reasoning", "thinking", "tool_use", "tool_call")
_DOCUMENT_FIELDS = frozenset({"id", "metadata", "page_content", "node", "score"})
_STATUS_RANKS = tuple(map(answer_rank, ("output", "result", "response", "message")))
"""The names that apps give to a status as well as to an answer."""
_PAYLOAD_KEYS = ("data", "payload")
_THREAD_RANK = NAMES_TEXT - 1
_MAX_NESTING = 8


@dataclass(frozen=True, slots=True)
class RunTexts:
    """The texts of a run that tell its answer from the other parts of its result."""

    replies: Sequence[str] = ()
    """What models wrote that may be the answer, oldest first, without reasoning."""
    exchanges: Sequence[tuple[str, str]] = ()
    """Each call's reply and prompt, oldest first."""
    asked: Sequence[str] = ()
    """What the app was given: the question, the history, and any other input."""
    early: Sequence[str] = ()
    """The replies that no search came before, such as a router's."""
    has_search: bool = False
    informed: Sequence[str] = ()
    """The replies whose prompt held a document that was found, or another such reply."""

    def has_reply_in(self, text: str) -> bool:
        """Whether a text is one of the replies, or holds one that is long enough to tell."""
        text = text.strip()
        return any(r == text or (len(r) >= QUOTABLE and r in text) for r in self.replies)

    def is_document(self, text: str) -> bool:
        """Whether a text was shown to a model before any model could have written it."""
        for reply, prompt in self.exchanges:
            if len(text) >= QUOTABLE and text in prompt and text.strip() != reply:
                return True
            if reply and RunTexts([reply]).has_reply_in(text):
                break
        return False

    def is_from_reply(self, text: str) -> bool:
        """Whether a text holds one of the replies, or was cut from one."""
        if self.has_reply_in(text):
            return True
        words = rf"(?<!\w){re.escape(text.strip())}(?!\w)"
        return any(text.strip() in reply and re.search(words, reply) for reply in self.replies)


NO_TEXTS = RunTexts()


@dataclass(frozen=True, slots=True)
class _Part:
    """One field or member of a result, with the text or structure that it comes down to."""

    rank: int
    value: Any
    key: str = ""

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""


def answer_text(output: Any, texts: RunTexts = NO_TEXTS) -> str | None:
    """The text of the answer in an output, without reasoning. None if there is none to read."""
    if type(output) is str:
        return without_reasoning(output)
    part = answer_part(output, texts)
    if isinstance(part, bool | int | float):
        return str(part) if part == part else None  # NaN
    return part if isinstance(part, str) else None


def answer_part(output: Any, texts: RunTexts = NO_TEXTS, depth: int = 0) -> Any:
    """The answer in an output: its text, or a structure under an answer's name. Else None."""
    if isinstance(output, Enum):
        output = output.value
    if isinstance(output, str):
        return without_reasoning(output if type(output) is str else "".join(output))
    if output is None or isinstance(output, int | float):
        return output
    if depth > _MAX_NESTING:
        return None
    if isinstance(output, list | tuple) and not hasattr(output, "_asdict"):
        return _in_sequence(output, texts, depth + 1)
    is_message = role_of(output) == "assistant" and field_of(output, "answer") is None
    if is_message and (text := message_text(output)) is not None:
        return without_reasoning(text)
    return _in_fields(_fields(output), texts, depth + 1)


def _fields(output: Any) -> Mapping[Any, Any]:
    """An object's fields, with any property that is named for an answer."""
    fields = fields_of(output)
    if isinstance(output, Mapping):
        return fields
    properties = [name for name in _PROPERTIES if hasattr(type(output), name)]
    return {**{name: field_of(output, name) for name in properties}, **fields}


def _in_sequence(members: Sequence[Any], texts: RunTexts, depth: int) -> Any:
    """Read a message's blocks, a conversation, or parts such as `(answer, sources)`."""
    kinds = [block_kind(member) for member in members if not isinstance(member, str)]
    if all(kinds) and any(kind in _BLOCK_KINDS for kind in kinds):
        shown = (message_text(m) if role_of(m) == "assistant" else content_text(m) for m in members)
        return without_reasoning("".join(filter(None, shown)))
    if _is_thread(members):
        return _last_message(members, texts)
    if all(_DOCUMENT_FIELDS.intersection(fields_of(member)) for member in members):
        return None
    parts = [_Part(SAYS_NOTHING, answer_part(member, texts, depth)) for member in members]
    if written := _written(parts, texts):
        return _only_answer(written, texts)
    beside_sources = any(isinstance(member, list | Mapping) for member in members)
    shown_texts = [part.text for part in parts if isinstance(part.value, str)]
    is_first = bool(members) and (isinstance(members[0], str) or role_of(members[0]))
    if not (beside_sources and is_first and len(shown_texts) == 1):
        return None
    return shown_texts[0] if not texts.replies or texts.is_from_reply(shown_texts[0]) else None


def _is_thread(value: Any) -> bool:
    """Whether this is a list of messages."""
    if not isinstance(value, list | tuple) or not value:
        return False
    last = value[-1]
    is_pair = isinstance(last, list | tuple) and len(last) == 2 and last[0] in tuple(ROLES)
    return bool(is_pair or role_of(last) or isinstance(field_of(last, "role"), str))


def _last_message(thread: Sequence[Any], texts: RunTexts) -> str | None:
    """The text of the last message, unless it is the user's own or only calls a tool."""
    last = thread[-1]
    if isinstance(last, list | tuple):
        last = {"role": last[0], "content": last[1]}
    text = without_reasoning(message_text(last) or "")
    if role_of(last) == "user":  # A graph turns a bare string into a user's message.
        is_added = len(thread) > 1 and bool(texts.asked) and text not in texts.asked
        return text if is_added or texts.has_reply_in(text) else None
    return None if not text and field_of(last, "tool_calls") else text


def _in_fields(fields: Mapping[Any, Any], texts: RunTexts, depth: int) -> Any:
    """Read a dict, a state, a provider's reply or an object of the app's own."""
    parts = [_part(str(key), value, texts, depth) for key, value in fields.items()]
    # Of equal names the later is taken, as the later step of an app wrote it.
    parts = sorted((p for p in reversed(parts) if p.value is not None), key=lambda p: p.rank)
    named = [part for part in parts if part.rank < SAYS_NOTHING]
    if named and named[0].rank < NAMES_ANSWER and named[0].text not in texts.asked:
        return named[0].value
    named.sort(key=lambda part: part.value == "" or part.text in texts.asked)
    if written := _written(parts, texts):
        return _settled(named[0], written[0], texts) if named else _only_answer(written, texts)
    if named:
        return _unless_status(named[0], fields, texts, depth)
    return _in_envelope(fields, texts, depth)


def _unless_status(named: _Part, fields: Mapping[Any, Any], texts: RunTexts, depth: int) -> Any:
    """Read `{"message": "Success", "data": ...}`, where the likely name may hold only a status."""
    payload = next((fields[key] for key in _PAYLOAD_KEYS if key in fields), None)
    if payload is None or named.rank not in _STATUS_RANKS:
        return named.value
    if isinstance(payload, str):
        return named.value if payload in ("", named.text, *texts.asked) else None
    inner = min((answer_rank(str(key)) for key in fields_of(payload)), default=SAYS_NOTHING)
    is_surer = inner < (SAYS_NOTHING if named.rank > NAMES_TEXT else NAMES_ANSWER)
    return answer_part(payload, texts, depth) if is_surer else named.value


def _part(key: str, value: Any, texts: RunTexts, depth: int) -> _Part:
    rank = answer_rank(key)
    if key in _ALTERNATIVES and isinstance(value, list) and value:
        if not isinstance(value[0], str) and _is_alternative(value[0]):
            return _Part(NAMES_ANSWER, answer_part(value[0], texts, depth) or "")
    elif key == "messages" or (texts.asked and _is_thread(value)):
        is_main = key == "messages"
        return _Part(min(rank, _THREAD_RANK + (not is_main)), answer_part(value, texts, depth))
    if rank == SAYS_NOTHING and not texts.replies:
        return _Part(rank, None)
    found = answer_part(value, texts, depth)
    is_hits = isinstance(value, list | tuple) and rank >= NAMES_ANSWER
    return _Part(rank, value if found is None and not is_hits else found, key)


def _is_alternative(value: Any) -> bool:
    """Whether this is one of the replies that a provider offers, as opposed to a search's hit."""
    inner = (field_of(value, "message"), field_of(value, "content"))
    return any(map(role_of, (value, *inner))) or "finish_reason" in fields_of(value)


def _written(parts: list[_Part], texts: RunTexts) -> list[_Part]:
    """The parts that hold a reply, less any document that the reply was copied from."""
    holders = [part for part in parts if part.text and texts.has_reply_in(part.text)]
    return [part for part in holders if not texts.is_document(part.text)]


def _only_answer(written: list[_Part], texts: RunTexts) -> str | None:
    """Choose among unnamed parts that models wrote. None if several could be the answer.

    A verdict of a word or two yields to a longer reply, and a reply that no document informed,
    such as a rewritten question, to one that a document did.
    """
    found = list(dict.fromkeys(part.text for part in written))
    found = [text for text in found if len(text) >= QUOTABLE] or found
    found = list(filter(RunTexts(texts.informed).has_reply_in, found)) or found
    held = {frozenset(reply for reply in texts.replies if reply in text) for text in found}
    return found[-1] if len(held) == 1 else None


def _settled(named: _Part, written: _Part, texts: RunTexts) -> Any:
    """Choose between the part with the surest name and a part that a model wrote.

    A reply wins over a one-word status or a document. A sentence beside it may be a guard's refusal
    or a line of a log, so nothing is chosen, unless it rewords the reply or the reply is a plan.
    """
    is_document = texts.is_document(named.text)
    is_plan = texts.has_search and written.text.strip() in texts.early
    if named.text and not is_document and texts.is_from_reply(named.text):
        return named.value
    if named.rank == _THREAD_RANK and named.text and written.rank == SAYS_NOTHING:
        is_kept = written.text.strip() in texts.early or written.text.strip() in named.text
        return named.value if is_kept else None
    if written.rank == SAYS_NOTHING and len(written.text) < QUOTABLE and named.rank < NAMES_TEXT:
        if is_document:
            return written.value
        # The reply is a route or a verdict, or else a brief answer beside a status.
        is_decision = is_plan or names_decision(written.key)
        return named.value if is_decision or named.rank not in _STATUS_RANKS else None
    is_sentence = " " in named.text.strip() or not named.text.isascii()
    if not is_sentence or is_document or named.rank >= NAMES_TEXT or written.rank < SAYS_NOTHING:
        return written.value
    return named.value if is_plan or _is_reworded(named.text, written.text) else None


def _is_reworded(text: str, reply: str) -> bool:
    """Whether two texts share most of their words, as when code tidies a reply's citations."""
    words, others = (set(re.findall(r"\w+", one.casefold())) for one in (text, reply))
    return 2 * len(words & others) > max(len(words), len(others))


def _in_envelope(fields: Mapping[Any, Any], texts: RunTexts, depth: int) -> Any:
    """Read the one inner record that names an answer, as in `{"data": {"answer": ...}}`."""
    records = [inner for inner in map(fields_of, fields.values()) if _names_answer(inner)]
    return answer_part(records[0], texts, depth) if len(records) == 1 else None


def _names_answer(fields: Mapping[Any, Any]) -> bool:
    keys = map(str, fields)
    return any(answer_rank(key) < NAMES_TEXT or key in _ALTERNATIVES for key in keys)


def stored_output(output: Any, texts: RunTexts = NO_TEXTS) -> Any:
    """A task's output as plain JSON, in which the answer can be found with nothing else to go on.

    Where only the live object or the run's texts show the answer, it is added under `answer`.
    Where they show that a likely name can't be trusted, the output is put out of reach in `parts`.
    """
    if type(output) is str:
        return plain(output)
    data = plain(fields_of(output) if hasattr(output, "_asdict") else output)
    try:
        text = plain(answer_text(output, texts))
        if isinstance(data, str) and data != text and hasattr(output, "__dict__"):
            data = _described(output, has_answer=text is not None) or data
    except Exception:  # a property of the app's object
        return data
    if data is None or text == answer_text(data):
        return data
    if text is None:
        return {"parts": [data]} if texts.replies and isinstance(data, dict) else data
    if isinstance(data, list):
        data = {"parts": data}
    return (data if isinstance(data, dict) else {}) | {"answer": text}


def _described(output: Any, has_answer: bool) -> Any:
    """An object of the app's own class, whose repr must not be graded as its answer."""
    if not has_answer and any("__str__" in vars(cls) for cls in type(output).__mro__[:-1]):
        return plain(str(output))
    return scrub(plain(fields_of(output)))


def acceptable_answers(expected: Any) -> list[Any]:
    """The references to try: each text of a list of texts, else the one reference, else none."""
    if isinstance(expected, list) and all(isinstance(text, str) for text in expected):
        return expected
    return [] if expected is None else [expected]
