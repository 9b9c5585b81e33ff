"""What the name of a key or a parameter says that it holds."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

_QUESTION_WORDS = ("question", "input", "query", "message", "msg", "prompt", "text", "q")
_ASKER_WORDS = frozenset({"user", "human", "original", "initial", "raw", "current", "str"})
_HISTORY_WORDS = frozenset({"history", "conversation", "memory", "turns"})
_ANSWER_WORDS = ("output", "result", "response", "generation", "reply", "completion")
_TEXT_WORDS = ("message", "content", "text", "summary")
_DECISION_WORDS = frozenset({
    "action", "category", "class", "classification", "datasource", "decision", "destination",
    "grade", "grounded", "intent", "is", "label", "needs", "next", "relevance", "relevant",
    "route", "router", "safe", "score", "topic", "type", "verdict",
})  # fmt: skip
_QUALIFIERS = frozenset(
    {"final", "text", "ai", "llm", "assistant", "bot", "agent", "generated", "structured"}
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")

DOCUMENT_KEYS = (
    "documents", "context", "contexts", "source_documents", "source_nodes", "docs", "results",
    "sources", "chunks", "hits", "passages", "retrieved_documents", "retrieved_contexts",
)  # fmt: skip
"""The keys under which apps return their documents, the surest first."""

DECLARES_ANSWER, NAMES_ANSWER, NAMES_TEXT, SAYS_NOTHING = 0, 10, 30, 50
"""Where each kind of name starts in the order of `answer_rank`."""


def words_of(key: str) -> list[str]:
    """The words of a name in snake case or camel case."""
    return [word.lower() for word in _WORD.findall(key)]


def question_key(keys: Collection[str]) -> str | None:
    """The key whose name says that it takes the question: `question`, `user_query` and so on."""
    cores = {key: [word for word in words_of(key) if word not in _ASKER_WORDS] for key in keys}
    for word in _QUESTION_WORDS:
        if named := [key for key in keys if cores[key] == [word]]:
            return min(named, key=len)
    return None


def history_key(keys: Iterable[str]) -> str | None:
    """The key whose name says that it takes the earlier turns."""
    named = [key for key in keys if _HISTORY_WORDS.intersection(words_of(key)[-1:])]
    return max(named, key=lambda key: ("chat" in key, key == "history"), default=None)


def names_decision(key: str) -> bool:
    """Whether a key's name says that it holds a route or a verdict."""
    return not _DECISION_WORDS.isdisjoint(words_of(key))


@lru_cache(maxsize=1024)
def answer_rank(key: str) -> int:
    """How surely a key's name says that it holds the answer. Lower is surer."""
    words = words_of(key)
    core = [word for word in words if word not in _QUALIFIERS]
    word = core[0] if len(core) == 1 else None
    if word == "answer":
        return DECLARES_ANSWER + ("final" not in words)
    if word in _ANSWER_WORDS:
        return DECLARES_ANSWER if "final" in words else NAMES_ANSWER + _ANSWER_WORDS.index(word)
    if words[-1:] in (["answer"], ["response"]) and words[0] not in ("expected", "reference"):
        return NAMES_TEXT
    return NAMES_TEXT + 1 + _TEXT_WORDS.index(key) if key in _TEXT_WORDS else SAYS_NOTHING
