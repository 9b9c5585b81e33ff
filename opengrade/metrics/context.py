"""What an answer may rest on beside its documents: tools' results, and the rest of its prompt."""

import re
from collections.abc import Iterable
from dataclasses import replace

from opengrade.evidence.matching import SHORT, squash, unescaped
from opengrade.metrics.prompts import given_texts
from opengrade.metrics.scorer import Case
from opengrade.metrics.texts import as_text
from opengrade.models.documents import Document

_WORD = re.compile(r"\w")
_LABEL = re.compile(r"(?:\W*+\w++(?: \w++){0,2}:)*\W*|\W*</?\w+>\W*|\[\d+\]\W*")
"""A line that only frames other text, such as `Context:` or `</documents>`."""


def with_context(case: Case) -> Case:
    """The case with one more document, which holds whatever else the answer prompts were given.

    That is never the question, the history or what the app's own models said. Where the prompts
    are not known, the tools' results stand for it.
    """
    if (prompts := given_texts(case)) is None:
        return with_tool_results(case)
    known = [*(document["text"] for document in case.documents or ()), *case.drafts]
    known = sorted({unescaped(text) for text in known if len(text) >= SHORT}, key=len)[::-1]
    lines = (line.strip() for prompt in prompts for line in _without(prompt, known).splitlines())
    rest = "\n".join(dict.fromkeys(line for line in lines if not _LABEL.fullmatch(line)))
    if case.documents is None and any(map(_WORD.search, prompts)):
        case = replace(case, documents=[])  # An empty frame shows that nothing was given.
    return _extended(case, [Document(None, rest)])


def with_tool_results(case: Case) -> Case:
    """The case with a document for each result that is no search's, under its tool's name."""
    texts = (squash(document["text"]) for document in case.documents or ())
    retrieved = [text for text in texts if text]
    results = (
        Document(str(call.get("name")), as_text(call["result"]))
        for call in case.context.get("tool_calls") or ()
        if call.get("success") and call.get("result") is not None
    )
    return _extended(case, (one for one in results if not _holds_any(one.text, retrieved)))


def _holds_any(text: str, squashed: list[bytes]) -> bool:
    whole = squash(text)
    return any(part in whole for part in squashed)


def _without(prompt: str, texts: list[str]) -> str:
    for text in texts:
        prompt = prompt.replace(text, "\n")
    return prompt


def _extended(case: Case, documents: Iterable[Document]) -> Case:
    """Documents that are ids alone stay as they are: what their texts said is unknown."""
    listed = case.documents or []
    more = [document.as_dict() for document in documents if _WORD.search(document.text)]
    if not more or (listed and not any(document["text"] for document in listed)):
        return case
    return replace(case, documents=[*listed, *more])
