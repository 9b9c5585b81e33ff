"""What a run's model calls said, and which of them built on which."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import orjson

from opengrade.evidence.lists import ancestors
from opengrade.evidence.matching import SHORT, squash
from opengrade.tracing.record import ModelCall, Step

_NO = frozenset({"no", "false", "irrelevant", "not", "none", "incorrect", "0", "否", "不相关"})
_YES = frozenset({"yes", "true", "relevant", "correct", "ambiguous", "是", "相关"})
_VERDICTS = _NO | _YES
_WORD = re.compile(r"\w+")
_CLAUSE_END = re.compile(r"[.,;\n，。]| - ")
_REASON = re.compile(r"reason|explan|rationale|thought|think|justif", re.IGNORECASE)
# Answer prompts also say "the relevant context" and "if there is not enough".
_GRADING = re.compile(
    r"relevanc|relevant(?! (?!to |or |for )\w)|(?<!not )(?:enough|\bsufficien)|answerable"
    r"|be answered|contains? (?:the|an) answer|\bgrad(?:e|ing)|\b(?:re)?rank|\bscore|grounded"
    r"|supported|hallucinat|相关",
    re.IGNORECASE,
)
_SAMPLE = 1200
_THOUGHTS = re.compile(r"\A.*</think>", re.DOTALL)


def texts_in(value: Any, depth: int = 4) -> Iterator[str]:
    """The strings, numbers and booleans in plain data, as text, less a model's reasons for them."""
    if isinstance(value, str | int | float):
        yield str(value)
    elif depth and isinstance(value, dict):
        for key, member in value.items():
            if not _REASON.search(str(key)):
                yield from texts_in(member, depth - 1)
    elif depth and isinstance(value, list):
        for member in value:
            yield from texts_in(member, depth - 1)


def is_retrieving(step: Step) -> bool:
    """Whether a step is part of a search, as an LLM that rewrites or reranks is."""
    return any(outer.kind in ("RETRIEVER", "RERANKER") for outer in ancestors(step))


class Call:
    """A model call, or an answer step that was given documents and stopped before its call."""

    def __init__(self, step: Step, call: ModelCall) -> None:
        self.step = step
        self.call = call
        marks = [outer for outer in ancestors(step) if outer.answers]
        self.group = marks[-1] if marks else None
        """The outermost marked answer step around it."""

    @cached_property
    def prompt(self) -> str:
        return "\n".join(message.content for message in self.call.messages)

    @cached_property
    def squashed(self) -> bytes:
        return squash(self.prompt)

    @cached_property
    def said(self) -> str:
        """The reply's text, less the model's thoughts."""
        return _THOUGHTS.sub("", self.call.reply.content).strip() if self.call.reply else ""

    @cached_property
    def fields(self) -> list[str]:
        """The reply, or its values if it is JSON or a tool call, as structured output is."""
        reply = self.call.reply
        if reply is None:
            return []
        text = self.said
        values: list[Any] = [arguments for _, arguments in reply.tool_calls or ()]
        if text.startswith(("{", "[", "```")):
            with suppress(ValueError):
                values.append(orjson.loads(text.strip("`").removeprefix("json")))
                text = ""
        return [field for field in texts_in([text, *values]) if field.strip()]

    @cached_property
    def gist(self) -> bytes:
        """The reply's longest field."""
        return max(map(squash, self.fields), key=len, default=b"")

    @cached_property
    def verdicts(self) -> list[str]:
        """The words that make the reply a grade or a ranking rather than prose."""
        verdicts = [_verdict(field) for field in self.fields]
        return verdicts if all(verdicts) else []

    @property
    def accepts(self) -> bool:
        return not _YES.isdisjoint(self.verdicts)

    @property
    def rejects(self) -> bool:
        return bool(self.verdicts) and _NO.issuperset(self.verdicts)

    def is_answer(self, answer: bytes) -> bool:
        return bool(answer) and answer in map(squash, [*self.fields, self.said])

    def is_asked_to_grade(self, besides: Iterable[str]) -> bool:
        """Whether it gave a verdict, and its prompt less these texts speaks of grading."""
        if not self.verdicts:
            return False
        wording = self.prompt
        for text in sorted(besides, key=len, reverse=True):
            wording = wording.replace(text, "")
        # The names in a structured reply say as much: {"relevant": false}.
        return bool(_GRADING.search(f"{wording} {self.call.reply}"))

    def stands_in(self, text: str) -> bool:
        """Whether a text has the reply as a clause: "Answer: No [1]", but not "No hits"."""
        reply = self.said.rstrip(".!。")
        return bool(reply and re.search(rf"(?<!\w){re.escape(reply)}(?! ?\w)", text))

    def is_pasted_into(self, later: "Call") -> bool:
        """A reply of few letters counts only where it ends a line."""
        replies = filter(None, (self.said, max(self.fields, key=len, default="")))
        endings = (rf"(?<!\w){re.escape(reply)}\W*$" for reply in replies)
        return any(re.search(ending, later.prompt, re.MULTILINE) for ending in endings)

    def went_into(self, answer: bytes) -> bool:
        """Whether the run's answer was parsed out of this reply, or holds most of it."""
        gist = self.gist
        if not answer or not gist:
            return False
        if (len(answer) >= SHORT and answer in gist) or gist.endswith(answer):
            return True
        starts = range(0, min(len(gist), _SAMPLE) - SHORT + 1, SHORT)
        return 2 * sum(gist[start : start + SHORT] in answer for start in starts) > len(starts)

    def place_in(self, later: "Call") -> int:
        """Where a later prompt quotes this reply, or -1."""
        if not self.gist or (self.verdicts and self.group is None and len(self.gist) < 2 * SHORT):
            return -1
        if len(self.gist) < SHORT and self.group is None and not self.is_pasted_into(later):
            return -1
        return later.squashed.find(self.gist)


def _verdict(field: str) -> str:
    """`no` for "No." and "No, it is about...", the highest number for "2, 0, 1", else nothing."""
    opening = field[:200].lower()
    words = _WORD.findall(opening)
    if words and all(word.isdigit() for word in words):
        return str(max(words))
    clause = _WORD.findall(_CLAUSE_END.split(opening.lstrip("*# "))[0])
    verdicts = [word for word in clause if word in _VERDICTS]
    is_verdict = bool(verdicts) and len(clause) <= 2 and (len(words) <= 2 or clause[0] in _VERDICTS)
    return str(verdicts[0]) if is_verdict else ""
